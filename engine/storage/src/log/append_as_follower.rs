//! This module appends as follower: the leader's batches keep their offsets and their leader epochs.

use bytes::Bytes;
use logwheel_protocol::{
    Offset,
    batch::{Batch, whole_batches},
};

use super::{Log, append::PendingWrite};
use crate::{Disk, LogError};

impl<D: Disk> Log<D> {
    /// Appends the whole batches in `fetched`, which a leader in `leader_epoch` sent for this log's end offset. After
    /// an error, some of them may have been appended.
    pub async fn append_as_follower(
        &self,
        fetched: &Bytes,
        leader_epoch: i32,
        leaders_high_watermark: Offset,
        now_ms: i64,
    ) -> Result<(), LogError> {
        // A fully truncated log starts at the leader's log start offset, which may lie inside a batch.
        if self.log_start_offset() == self.log_end_offset()
            && let Some(first) = whole_batches(fetched).next().filter(Batch::has_valid_crc)
            && (first.base_offset() + 1..=first.last_offset()).contains(&self.log_end_offset())
        {
            Box::pin(self.truncate_to(first.base_offset())).await?;
        }
        let _append_guard = self.append_lock.lock().await;
        let batches = self.validate_fetched(fetched, leader_epoch, leaders_high_watermark)?;
        if !self.state.borrow().is_truncation_durable {
            // The previous process may have died between deleting a segment and syncing the directory.
            Box::pin(self.sync_directory(&self.directory)).await?;
            Box::pin(self.make_truncation_durable()).await?;
        }
        let mut rest = &batches[..];
        let config = self.config.get();
        while !rest.is_empty() {
            let mut pending = PendingWrite::<(), ()>::at(self.log_end());
            let fits = |batch: &Batch<Bytes>, bytes| {
                self.state.borrow().active().has_room(
                    self.log_end().position + bytes,
                    batch.base_offset(),
                    batch,
                    &config,
                    now_ms,
                )
            };
            let unwritten = rest;
            while let Some(batch) = rest.first().filter(|batch| fits(batch, pending.bytes)) {
                pending.push(batch.clone().into_inner());
                rest = &rest[1..];
            }
            if pending.bytes == 0 {
                Box::pin(self.roll()).await?;
                continue;
            }
            self.write(&pending, now_ms).await?;
            let mut state = self.state.borrow_mut();
            for batch in &unwritten[..unwritten.len() - rest.len()] {
                state.producers.record(batch, now_ms);
            }
        }
        self.store_indexes_if_due().await;
        Ok(())
    }

    /// Checks that the fetched batches continue this log, and returns the batches to append. A gap that the leader's
    /// compaction has left is filled with an empty batch, because recovery treats a gap in the unsynced part of a log
    /// as damage.
    fn validate_fetched(
        &self,
        fetched: &Bytes,
        leader_epoch: i32,
        leaders_high_watermark: Offset,
    ) -> Result<Vec<Batch<Bytes>>, LogError> {
        let mut batches = Vec::new();
        let mut end = self.log_end_offset();
        let mut epoch = self.leader_epochs().last().map_or(0, |(epoch, _)| *epoch);
        let mut fetched_batches = whole_batches(fetched).peekable();
        while let Some(batch) = fetched_batches.next() {
            // A damaged base offset looks like a gap. The next batch would show it, and the leader checks a first batch.
            if batch.base_offset() > end && !batches.is_empty() && fetched_batches.peek().is_none() {
                break;
            }
            let is_empty = batch.record_count() == 0;
            let next_offset = batch.last_offset().saturating_add(1);
            // Only committed records are compacted, so no gap ends above the high watermark.
            let may_start_there =
                batch.base_offset() <= end.max(leaders_high_watermark) && (batch.base_offset() >= end || is_empty);
            let follows = next_offset > end && may_start_there;
            if !(batch.has_valid_crc() && follows && (epoch..=leader_epoch).contains(&batch.leader_epoch())) {
                return Err(LogError::InvalidLeaderBatch { offset: end });
            }
            epoch = batch.leader_epoch();
            let gap_end = if batch.base_offset() < end { next_offset } else { batch.base_offset() };
            while end < gap_end {
                let empty_batch =
                    Batch::empty(end..gap_end.min(end + Offset::from(i32::MAX)), epoch, batch.max_timestamp());
                end = empty_batch.last_offset() + 1;
                batches.push(empty_batch);
            }
            if end < next_offset {
                batches.extend(Batch::new(fetched.slice_ref(batch.bytes())));
                end = next_offset;
            }
        }
        Ok(batches)
    }
}
