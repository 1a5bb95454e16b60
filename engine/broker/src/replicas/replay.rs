//! Replays the log of a partition that this core leads, from which a coordinator loads its state.

use std::sync::Arc;

use logwheel_protocol::{ErrorCode, Offset};
use logwheel_replica::{DelayedFetch, FetchIsolation};

use super::{manager::ReplicaManager, partition_table::SlotState};
use crate::metadata::Route;

impl ReplicaManager {
    /// Waits until a partition of this core has opened and taken its role, and returns whether it leads in the route's epoch.
    pub async fn until_leader(&self, route: Route) -> bool {
        let is_opening = || self.table.slot(route.key).is_some_and(|slot| matches!(slot.state, SlotState::Opening(_)));
        self.table.state_changed.until(|| !is_opening()).await;
        let Ok(partition) = self.table.online(route.key) else { return false };
        partition.until_idle().await;
        partition.replica.is_leader_in(route.leader_epoch)
    }

    /// Gives `replay` the whole log of a partition that this core leads, in pieces that each start with a whole batch, and
    /// `replay` returns the offset to go on from. This returns once all of the log is committed, so that nothing that
    /// was replayed can be missing at a later leader.
    pub async fn replay_log(
        &self,
        route: Route,
        chunk_bytes: usize,
        mut replay: impl AsyncFnMut(&[u8]) -> Result<Offset, ErrorCode>,
    ) -> Result<(), ErrorCode> {
        let partition = self.table.online(route.key)?;
        let replica = &partition.replica;
        let end = replica.log_end_offset();
        let mut offset = replica.log_start_offset();
        while offset < end
            && let Some(range) = partition
                .after_read(replica.read(replica.plan_read(offset, FetchIsolation::LogEnd), chunk_bytes).await)?
        {
            offset = replay(&range.read().await.map_err(|_| ErrorCode::KafkaStorageError)?).await?;
        }
        while replica.is_leader_in(route.leader_epoch) {
            if replica.high_watermark() >= end {
                return Ok(());
            }
            let delayed = Arc::<DelayedFetch>::default();
            replica.watch(replica.plan_read(end, FetchIsolation::HighWatermark), &delayed);
            delayed.woken().await;
        }
        Err(ErrorCode::NotLeaderOrFollower)
    }
}
