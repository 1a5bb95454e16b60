//! This module holds the two sweeps, for overdue transactions and for idle transactional ids.

use logwheel_coordinator::{Name, Now};

use crate::{TransactionCoordinator, TransactionRecord, TransactionState};

/// An id that has been used within this time is never removed to make room for a new one.
const MIN_IDLE_MS_BEFORE_EVICTION: i64 = 3_600_000;

impl TransactionCoordinator {
    /// Returns the ids whose transactions have been aborted.
    pub fn abort_timed_out_transactions(&mut self, now: Now) -> Vec<Name> {
        let is_overdue = |(id, start_ms): &(&Name, &i64)| {
            let metadata = &self.transactions[*id];
            metadata.state == TransactionState::Ongoing && now.monotonic_ms - *start_ms > metadata.timeout_ms.into()
        };
        let overdue: Vec<_> = self.unfinished.iter().filter(is_overdue).map(|(id, _)| id.clone()).collect();
        for id in &overdue {
            self.fence_and_abort(now, id, self.transactions[id].clone());
        }
        overdue
    }

    pub fn remove_expired_ids(&mut self, now: Now) {
        self.remove_ids_idle_since(now.wall_ms - self.config.id_expiration_ms, usize::MAX);
    }

    /// Makes room in a full table. Flink takes new ids at every checkpoint, and would fill it long before they expire.
    pub(crate) fn remove_oldest_idle_ids(&mut self, now: Now) {
        self.remove_ids_idle_since(now.wall_ms - MIN_IDLE_MS_BEFORE_EVICTION, self.config.max_ids.div_ceil(100));
    }

    fn remove_ids_idle_since(&mut self, time_ms: i64, max_count: usize) {
        let idle =
            self.list().filter(|(_, metadata)| !metadata.state.is_unfinished() && metadata.last_update_ms <= time_ms);
        let mut idle = Vec::from_iter(idle.map(|(id, metadata)| (metadata.last_update_ms, id.clone())));
        idle.sort_unstable();
        for (_, transactional_id) in idle.into_iter().take(max_count) {
            self.write(TransactionRecord { transactional_id, value: None });
        }
    }
}
