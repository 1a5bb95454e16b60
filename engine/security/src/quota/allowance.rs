//! What clients have used of their quotas on this broker. All cores share it.
//!
//! An allowance is one time: that at which its quota will have paid for all that has been used. While that lies ahead, its
//! clients pause.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use super::{Quota, QuotaKey};

/// A client that has been quiet may use this much of its quota at once.
pub const BURST: Duration = Duration::from_secs(1);
/// No pause is longer, however small the quota.
const MAX_PAUSE: Duration = Duration::from_secs(3_600);
const MIN_SIZE_TO_PRUNE: usize = 1_024;

/// The time is kept with the burst added, so that it is never before the start of the clock.
type PaidUntil = Arc<Mutex<Instant>>;

#[derive(Default)]
pub struct Allowances {
    hasher: RandomState,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The key is a hash, so that long client ids take no memory here.
    by_hash: HashMap<u64, PaidUntil>,
    size_to_prune: usize,
}

#[derive(Clone)]
pub struct Allowance {
    pub per_second: f64,
    burst: Duration,
    paid_until: PaidUntil,
}

impl Allowances {
    /// A quota that has been changed starts afresh.
    pub fn of(&self, quota: &Quota, now: Instant) -> Allowance {
        let hash = self.hasher.hash_one((quota.key, quota.value.to_bits(), &quota.shared_by));
        let state = &mut *self.state.lock().unwrap();
        if state.by_hash.len() >= state.size_to_prune {
            state
                .by_hash
                .retain(|_, paid_until| Arc::strong_count(paid_until) > 1 || *paid_until.lock().unwrap() > now);
            state.size_to_prune = (2 * state.by_hash.len()).max(MIN_SIZE_TO_PRUNE);
        }
        let paid_until = state.by_hash.entry(hash).or_insert_with(|| Arc::new(Mutex::new(now))).clone();
        // Request time is counted in seconds, and 100 percent is one core.
        let per_second = if quota.key == QuotaKey::RequestPercentage { quota.value / 100.0 } else { quota.value };
        Allowance { per_second, burst: BURST, paid_until }
    }
}

impl Allowance {
    pub fn new(per_second: f64, now: Instant) -> Self {
        Self::with_burst(per_second, BURST, now)
    }

    pub fn with_burst(per_second: f64, burst: Duration, now: Instant) -> Self {
        Self { per_second, burst, paid_until: Arc::new(Mutex::new(now)) }
    }

    /// Counts the amount, and returns how long the client must now pause.
    pub fn spend(&self, amount: f64, now: Instant) -> Duration {
        let cost = Duration::from_secs_f64((amount / self.per_second).min(MAX_PAUSE.as_secs_f64()));
        let mut paid_until = self.paid_until.lock().unwrap();
        *paid_until = (paid_until.max(now) + cost).min(now + self.burst + MAX_PAUSE);
        paid_until.saturating_duration_since(now + self.burst)
    }

    /// Returns how long the client must pause for what has been counted already.
    pub fn debt(&self, now: Instant) -> Duration {
        self.spend(0.0, now)
    }
}
