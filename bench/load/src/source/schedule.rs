//! When each record is meant to be sent. The schedule never waits for the broker, so a stall shows in the latency.

use rand::{Rng, SeedableRng, rngs::SmallRng};
use rand_distr::Exp1;

use crate::{Arrivals, clock::Nanos};

/// At high rates a wake-up for each record would cost more than the records do.
const MIN_SLEEP: Nanos = 50_000;

pub struct Schedule {
    start: Nanos,
    /// In mean gaps since the start.
    elapsed: f64,
    mean_gap_ns: f64,
    arrivals: Arrivals,
    random: SmallRng,
}

impl Schedule {
    pub fn new(records_per_sec: f64, arrivals: Arrivals, start: Nanos, seed: u64) -> Self {
        let random = SmallRng::seed_from_u64(seed);
        Self { start, elapsed: 0.0, mean_gap_ns: 1e9 / records_per_sec, arrivals, random }
    }

    /// The next record's time.
    #[inline]
    pub fn due(&self) -> Nanos {
        self.start.saturating_add((self.elapsed * self.mean_gap_ns) as Nanos)
    }

    #[inline]
    pub fn advance(&mut self) {
        self.elapsed += match self.arrivals {
            Arrivals::Uniform => 1.0,
            Arrivals::Poisson => self.random.sample(Exp1),
        };
    }

    /// When to wake up for the next record.
    pub fn next_call(&self, now: Nanos) -> Nanos {
        self.due().max(now + MIN_SLEEP)
    }

    /// About how many records are overdue.
    pub(crate) fn behind(&self, now: Nanos) -> u64 {
        (now.saturating_sub(self.due()) as f64 / self.mean_gap_ns) as u64
    }
}
