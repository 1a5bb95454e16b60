//! One connection's quotas. A response that exceeds one leaves at once with the pause in it, and the connection is then not
//! read for that long (KIP-219).

use std::{
    cell::{Cell, RefCell},
    future::poll_fn,
    pin::Pin,
    time::{Duration, Instant},
};

use logwheel_cluster::MetadataImage;
use logwheel_protocol::decode_string;
use logwheel_runtime::now;
use logwheel_security::quota::{Allowance, Allowances, BURST, QuotaKey, QuotaSet};

const KEYS: [QuotaKey; 3] = [QuotaKey::ProducerByteRate, QuotaKey::ConsumerByteRate, QuotaKey::RequestPercentage];

#[derive(Default)]
pub(crate) struct ClientQuotas {
    /// This is `None` while the cluster has no quota.
    found: RefCell<Option<Found>>,
    /// The request has taken this much of its core's time, which has not been counted yet.
    request_time: Cell<Duration>,
    pause_end: Cell<Option<Instant>>,
    was_refused_a_fetch: Cell<bool>,
    /// The current request is outside the quotas. The next request clears the flag when it looks up its own.
    is_exempt: Cell<bool>,
}

struct Found {
    quotas: QuotaSet,
    client_id: Vec<u8>,
    allowances: [Option<Allowance>; KEYS.len()],
}

impl ClientQuotas {
    /// Each request names its client id, and the quotas are looked up again only when that or any quota has changed.
    pub fn look_up<'a>(
        &self,
        image: &MetadataImage,
        all: &Allowances,
        user: &str,
        client_id: impl FnOnce() -> &'a [u8],
    ) {
        self.is_exempt.set(false);
        let mut found = self.found.borrow_mut();
        let quotas = &image.security.quotas;
        if quotas.0.is_empty() {
            *found = None;
            return;
        }
        let client_id = client_id();
        if found.as_ref().is_none_or(|found| !found.quotas.0.ptr_eq(&quotas.0) || found.client_id != client_id) {
            let name = decode_string(client_id);
            let allowances = KEYS.map(|key| Some(all.of(&quotas.of_client(key, user, &name)?, now())));
            *found = Some(Found { quotas: quotas.clone(), client_id: client_id.to_vec(), allowances });
        }
    }

    pub fn is_current(&self, image: &MetadataImage) -> bool {
        self.found.borrow().as_ref().is_some_and(|found| found.quotas.0.ptr_eq(&image.security.quotas.0))
    }

    /// What brokers ask of each other is outside the quotas.
    pub fn exempt_request(&self) {
        self.is_exempt.set(true);
    }

    fn with_allowance<T>(&self, key: QuotaKey, use_it: impl FnOnce(&Allowance) -> T) -> Option<T> {
        if self.is_exempt.get() {
            return None;
        }
        self.found.borrow().as_ref()?.allowances[key as usize].as_ref().map(use_it)
    }

    /// Runs the work, and notes for how long it has had the core. The time in which it waits is not its own.
    pub async fn timed<F: Future>(&self, mut work: Pin<&mut F>) -> F::Output {
        let is_timed = self.with_allowance(QuotaKey::RequestPercentage, |_| ()).is_some();
        poll_fn(|context| {
            let start = is_timed.then(Instant::now);
            let polled = work.as_mut().poll(context);
            self.request_time.update(|time| time + start.map_or(Duration::ZERO, |start| start.elapsed()));
            polled
        })
        .await
    }

    /// Returns how many bytes a fetch may have. That is none while the quota is used up, but never twice in a row, or quicker
    /// connections that share the quota would take it all.
    pub fn fetch_room(&self) -> Option<usize> {
        self.with_allowance(QuotaKey::ConsumerByteRate, |allowance| {
            self.was_refused_a_fetch.update(|was_refused| !was_refused && !allowance.debt(now()).is_zero());
            if self.was_refused_a_fetch.get() {
                0
            } else {
                (allowance.per_second * BURST.as_secs_f64()).ceil() as usize
            }
        })
    }

    /// Counts the request's time and these bytes, and returns the pause for its response.
    pub fn throttle(&self, bytes: Option<(QuotaKey, usize)>) -> Duration {
        if self.found.borrow().is_none() {
            return Duration::ZERO;
        }
        let time = (QuotaKey::RequestPercentage, self.request_time.take().as_secs_f64());
        let amounts = bytes.map(|(key, bytes)| (key, bytes as f64)).into_iter().chain([time]);
        let pauses =
            amounts.filter_map(|(key, amount)| self.with_allowance(key, |allowance| allowance.spend(amount, now())));
        let pause = pauses.max().unwrap_or_default();
        self.pause_end.set((!pause.is_zero()).then(|| now() + pause));
        pause
    }

    pub fn take_pause(&self) -> Option<Instant> {
        self.request_time.take();
        self.pause_end.take()
    }
}
