//! A consumer's connections. It keeps at most one fetch in flight to each leader.

use std::collections::BTreeMap;

use logwheel_client::{
    Admin, BrokerLink, ClientError, ConsumerConfig, LEADER_TIMEOUT, MILLISECOND, Nanos, OutageLimits, Poller, Router,
    fetch_request, nanos,
};
use logwheel_protocol::{
    ErrorCode, Offset,
    client::TopicRoutes,
    messages::{FetchRequest, FetchResponse},
};

use crate::{error::LoadError, recorder::Recorder, workload::Clients};

const ERROR_BACKOFF: Nanos = 20 * MILLISECOND;

pub(super) struct Fetcher {
    pub config: ConsumerConfig,
    router: Router,
    poller: Poller,
    outage_limits: OutageLimits,
    timeout: Nanos,
    links: Vec<BrokerLink<SentFetch>>,
    /// The count of fetches rotates the order of partitions, since the first ones may fill the response.
    fetches: usize,
    /// Fetches up to this count asked for offsets that no longer apply.
    outdated_fetches: usize,
    /// Set when the metadata or the partitions change, so that a leader without a link is looked for.
    may_have_new_leader: bool,
    resume_at: Nanos,
}

#[derive(Clone, Copy)]
struct SentFetch {
    number: usize,
    at: Nanos,
}

impl Fetcher {
    pub fn new(admin: &mut Admin, topic: &str, clients: &Clients, poller: &Poller) -> Result<Self, LoadError> {
        Ok(Self {
            config: clients.consumer.clone(),
            router: Router::new(admin, topic, LEADER_TIMEOUT)?,
            poller: poller.clone(),
            outage_limits: clients.outage_limits(),
            timeout: nanos(clients.consumer.fetch_max_wait) + nanos(clients.producer.request_timeout),
            links: Vec::new(),
            fetches: 0,
            outdated_fetches: 0,
            may_have_new_leader: true,
            resume_at: 0,
        })
    }

    /// Blocks until the partitions' leaders are connected.
    pub fn connect(&mut self, partitions: impl Iterator<Item = usize>) -> Result<(), LoadError> {
        for broker in self.router.by_leader(partitions).into_keys() {
            let link = BrokerLink::find_or_add(&mut self.links, broker);
            self.links[link].dial(&self.router, &self.poller)?;
        }
        Ok(())
    }

    pub fn topic(&self) -> &TopicRoutes {
        self.router.topic()
    }

    /// Drops the responses to the fetches in flight, since a partition may now be read from another offset.
    pub fn on_assigned(&mut self) {
        self.may_have_new_leader = true;
        self.outdated_fetches = self.fetches;
    }

    /// Returns the responses that have arrived.
    pub fn receive(&mut self, recorder: &mut Recorder<'_>) -> Result<Vec<FetchResponse>, LoadError> {
        let now = recorder.clock.now();
        let mut responses = Vec::new();
        for link in &mut self.links {
            let Some(connection) = link.connection() else { continue };
            match connection.flush().and_then(|_| connection.next_reply::<FetchRequest>()) {
                Ok(Some((sent, response))) => {
                    connection.throttle(response.throttle_time_ms, now);
                    if sent.number > self.outdated_fetches {
                        responses.push(response);
                    }
                }
                Ok(None) => {
                    let last_progress = connection.last_progress(now);
                    recorder.unpublished.partial_reads +=
                        u64::from(connection.has_partial_reply() && last_progress == now);
                    if connection.in_flight().any(|sent| now >= last_progress.max(sent.at) + self.timeout) {
                        link.disconnect(&mut self.router, now);
                    }
                }
                Err(_) => drop(link.disconnect(&mut self.router, now)),
            }
        }
        for response in &responses {
            let partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
            for code in partitions.map(|data| data.error_code).chain([response.error_code]) {
                self.check(code, now)?;
            }
        }
        self.may_have_new_leader |= self.router.refresh(now);
        self.router.check_outage(now, self.outage_limits)?;
        Ok(responses)
    }

    fn check(&mut self, code: i16, now: Nanos) -> Result<(), LoadError> {
        match ErrorCode::try_from_code(code) {
            None => {}
            Some(error) if error.is_retriable() => {
                self.router.invalidate();
                self.resume_at = now + ERROR_BACKOFF;
            }
            Some(error) => {
                let hint = "retention may have deleted records before they were read";
                let hint = (error == ErrorCode::OffsetOutOfRange).then_some(hint);
                let action = format!("read topic {}", self.router.topic().name.as_str());
                return Err(ClientError::refused(action, error, hint).into());
            }
        }
        Ok(())
    }

    /// Fetches from each leader that has no fetch in flight, and returns when to call again.
    pub fn fetch(&mut self, offsets: &BTreeMap<usize, Offset>, now: Nanos) -> Result<Nanos, LoadError> {
        let mut next_call = self.router.next_call(now);
        if now < self.resume_at {
            return Ok(next_call.min(self.resume_at));
        }
        let is_busy = |link: &mut BrokerLink<SentFetch>| link.connection().is_some_and(|up| up.in_flight().len() > 0);
        if !std::mem::take(&mut self.may_have_new_leader) && self.links.iter_mut().all(is_busy) {
            return Ok(next_call);
        }
        for (broker, mut partitions) in self.router.by_leader(offsets.keys().copied()) {
            let link = BrokerLink::find_or_add(&mut self.links, broker);
            next_call = next_call.min(self.links[link].maintain(&mut self.router, &self.poller, now)?);
            let Some(connection) = self.links[link].connection().filter(|idle| idle.in_flight().len() == 0) else {
                continue;
            };
            if now < connection.throttled_until() {
                next_call = next_call.min(connection.throttled_until());
                continue;
            }
            self.fetches += 1;
            let first = self.fetches % partitions.len();
            partitions.rotate_left(first);
            let positions = partitions.iter().map(|partition| (*partition, offsets[partition]));
            let request = connection.encode(&fetch_request(self.router.topic(), &self.config, positions))?;
            connection.queue(request, Some(SentFetch { number: self.fetches, at: now }));
            if connection.flush().is_err() {
                self.links[link].disconnect(&mut self.router, now);
            }
        }
        Ok(next_call)
    }
}
