//! Decides when each transaction ends, and whether it commits.

use logwheel_protocol::batch::TransactionResult;
use rand::{Rng, SeedableRng, rngs::SmallRng};

use crate::{
    clock::{NEVER, Nanos, nanos},
    config::TransactionConfig,
};

pub(super) struct Boundaries {
    size: u64,
    interval: Nanos,
    abort_share: f64,
    /// Each transaction adds the share, and an abort takes 1 away, so aborts are evenly spread and their share is
    /// exact.
    owed_aborts: f64,
    records: u64,
    /// When the open transaction's interval is up.
    pub ends_at: Nanos,
    /// How the open transaction is to end, or else the next one.
    pub result: TransactionResult,
}

impl Boundaries {
    pub fn new(config: &TransactionConfig, seed: u64) -> Self {
        let mut boundaries = Self {
            size: config.size.map_or(u64::MAX, u64::from),
            interval: config.interval.map_or(NEVER, nanos),
            abort_share: config.abort_share,
            // A random start keeps producers from aborting in step.
            owed_aborts: SmallRng::seed_from_u64(seed).random(),
            records: 0,
            ends_at: NEVER,
            result: TransactionResult::Commit,
        };
        boundaries.plan_next();
        boundaries
    }

    pub fn is_open(&self) -> bool {
        self.records > 0
    }

    /// Counts a record, and returns whether it is the transaction's last.
    #[inline]
    pub fn add_record(&mut self, now: Nanos) -> bool {
        if self.records == 0 {
            self.ends_at = now.saturating_add(self.interval);
        }
        self.records += 1;
        self.records >= self.size || now >= self.ends_at
    }

    pub fn plan_next(&mut self) {
        self.records = 0;
        self.ends_at = NEVER;
        self.owed_aborts += self.abort_share;
        self.result = if self.owed_aborts >= 1.0 { TransactionResult::Abort } else { TransactionResult::Commit };
        self.owed_aborts = self.owed_aborts.fract();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_transaction_ends_at_its_size_or_its_interval_whichever_comes_first() {
        let config =
            TransactionConfig { size: Some(3), interval: Some(Duration::from_nanos(10)), ..Default::default() };
        let mut boundaries = Boundaries::new(&config, 1);
        assert_eq!([100, 101, 102].map(|now| boundaries.add_record(now)), [false, false, true]);
        boundaries.plan_next();
        assert_eq!([200, 210].map(|now| boundaries.add_record(now)), [false, true]);
    }

    #[test]
    fn the_share_of_aborts_is_exact() {
        for (abort_share, expected) in [(0.0, 0), (0.25, 25), (1.0, 100)] {
            let mut boundaries = Boundaries::new(&TransactionConfig { abort_share, ..Default::default() }, 7);
            let mut aborts = 0;
            for _ in 0..100 {
                aborts += u32::from(boundaries.result == TransactionResult::Abort);
                boundaries.plan_next();
            }
            assert_eq!(aborts, expected);
        }
    }
}
