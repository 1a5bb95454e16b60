//! Retention, compaction, DeleteRecords and recovery points. None of them touches a record above the high watermark.

use logwheel_protocol::{ErrorCode, Offset};
use logwheel_storage::{Disk, LogError};

use super::state::Replica;
use crate::{checkpoint::CheckpointReason, effects::Effects};

impl<D: Disk, W> Replica<D, W> {
    pub async fn enforce_retention(&self, now_ms: i64) -> Effects<W> {
        let enforce = async || self.log.enforce_retention(now_ms, self.high_watermark.position(&self.log).await?).await;
        let log_start_offset = self.log.log_start_offset();
        let enforced = enforce().await;
        if self.log.log_start_offset() != log_start_offset {
            self.purgatory.wake_all_fetches();
        }
        self.finish_background_work("apply retention", enforced)
    }

    /// Compaction stops at the last stable offset. Only one call may run at a time.
    pub async fn compact(&self, now_ms: i64) -> Effects<W> {
        self.log.set_offset_on_all_replicas(self.offset_on_all_replicas());
        let compact =
            async || self.log.compact(now_ms, self.high_watermark.last_stable_position(&self.log).await?).await;
        self.finish_background_work("compact", compact().await)
    }

    /// Writes a recovery point, if one is due for this reason.
    pub async fn checkpoint(&self, reason: CheckpointReason) -> Effects<W> {
        if reason == CheckpointReason::PeriodicRound {
            self.purgatory.release_memory();
        }
        if !self.checkpoint.begin(reason, &self.log) {
            return Effects::default();
        }
        let written = self.log.checkpoint_recovery_point().await;
        self.checkpoint.finish(written.is_err());
        self.finish_background_work("write a recovery point", written)
    }

    /// Returns the base offset of a segment before which no append changes a file, so that those can be copied.
    pub async fn seal_segments(&self) -> Result<Offset, LogError> {
        self.log.roll_unless_empty().await
    }

    pub fn expire_producers_silent_since(&self, time_ms: i64) {
        self.log.expire_producers_silent_since(time_ms);
    }

    /// Makes `offset`, or else the high watermark, the log start offset, and returns that once it is on disk (KIP-107).
    pub async fn delete_records(
        &self,
        leader_epoch: i32,
        offset: Option<Offset>,
    ) -> (Result<Offset, ErrorCode>, Effects<W>) {
        let delete = async || {
            self.leader_in(leader_epoch)?;
            let offset = offset.unwrap_or(self.log.high_watermark());
            if !(0..=self.log.high_watermark()).contains(&offset) {
                return Err(ErrorCode::OffsetOutOfRange);
            }
            let deleted = self.log.delete_records_before(offset).await;
            // A fetch session tells its follower the new log start offset only if it looks at the partition again.
            self.purgatory.wake_all_fetches();
            deleted.map(|()| self.log.log_start_offset()).map_err(|error| self.storage_error("delete records", &error))
        };
        (delete().await, self.make_progress(Effects::default()))
    }

    /// DeleteRecords is answered only once this holds.
    pub fn have_followers_deleted_before(&self, leader_epoch: i32, offset: Offset) -> Result<bool, ErrorCode> {
        Ok(self.leader_in(leader_epoch)?.have_followers_deleted_before(offset))
    }

    /// Background work has nobody to tell of a failure but the broker's log, and is tried again in its next round.
    pub(super) fn finish_background_work(&self, action: &str, result: Result<(), LogError>) -> Effects<W> {
        if let Err(error) = result {
            self.storage_error(action, &error);
        }
        self.make_progress(Effects::default())
    }
}
