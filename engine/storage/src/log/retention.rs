//! This module advances the log start offset, for retention and for DeleteRecords, and deletes the segments before it.

use logwheel_protocol::Offset;

use super::{Log, OffsetPosition, state::LogState};
use crate::{Disk, LogConfig, LogError, file_names::FileKind};

impl<D: Disk> Log<D> {
    /// Deletes the oldest segments that `retention.ms` or `retention.bytes` no longer covers, as far as `limit`.
    pub async fn enforce_retention(&self, now_ms: i64, limit: OffsetPosition) -> Result<(), LogError> {
        let _maintenance_guard = self.maintenance_lock.lock().await;
        let start = self.state.borrow().retention_start_offset(&self.config.get(), now_ms, limit);
        match start {
            Some(start) => self.increment_log_start_offset(start).await,
            None => self.delete_segments_before_start().await,
        }
    }

    /// Advances the log start offset to `offset`, which must not be past the log end (KIP-107). The change is durable
    /// on return.
    pub async fn delete_records_before(&self, offset: Offset) -> Result<(), LogError> {
        let _maintenance_guard = self.maintenance_lock.lock().await;
        self.increment_log_start_offset(offset).await
    }

    async fn increment_log_start_offset(&self, offset: Offset) -> Result<(), LogError> {
        if offset <= self.log_start_offset() && self.state.borrow().is_log_start_durable {
            return self.state.borrow().check_writable();
        }
        self.state.borrow_mut().is_log_start_durable = false;
        self.store_start_and_delete(offset).await?;
        self.state.borrow_mut().is_log_start_durable = true;
        Ok(())
    }

    async fn store_start_and_delete(&self, offset: Offset) -> Result<(), LogError> {
        if self.advance_start(offset).await.is_err() {
            // Emptying the log takes a new segment, and on a full disk the sealed ones must make room for it.
            self.state.borrow_mut().start_at_active_segment(offset)?;
            self.delete_segments_before_start().await?;
            self.advance_start(offset).await?;
        }
        if self.write_recovery_point(None).await.is_ok() {
            return self.delete_unlisted_segments().await;
        }
        // On a full disk, deleting is what makes room for the recovery point.
        self.delete_segments_before_start().await?;
        self.write_recovery_point(None).await
    }

    pub fn expire_producers_silent_since(&self, time_ms: i64) {
        // If an append is in flight, its rollback may restore a producer that expires here, which does no harm.
        self.state.borrow_mut().producers.remove_idle_since(time_ms);
    }

    async fn advance_start(&self, offset: Offset) -> Result<(), LogError> {
        let _append_guard = self.append_lock.lock().await;
        self.state.borrow().check_writable()?;
        // The log may have been truncated since the caller chose `offset`.
        let log_end = self.log_end();
        let offset = offset.min(self.log_end_offset());
        if offset == log_end.offset && log_end.position > 0 {
            self.roll().await?;
        }
        let mut state = self.state.borrow_mut();
        state.log_start_offset = state.log_start_offset.max(offset);
        Ok(())
    }

    /// Deletes the segments oldest first and syncs after each, so that a crash leaves no gap.
    async fn delete_segments_before_start(&self) -> Result<(), LogError> {
        // Freeing the disk comes first, so the deletion goes on even if the flush point cannot record it.
        if self.has_segment_to_delete() && self.sync_batches().await.is_ok() {
            let _ = self.store_flush_point().await;
        }
        while self.has_segment_to_delete() {
            self.state.borrow_mut().has_unrecorded_deletion = true;
            self.delete_first_segment(true).await?;
        }
        Ok(())
    }

    /// Deletes the segments before a log start offset that is on disk. Recovery ignores whichever of them a crash brings
    /// back, so only the last needs a sync.
    async fn delete_unlisted_segments(&self) -> Result<(), LogError> {
        while self.has_segment_to_delete() {
            let is_last = self.state.borrow().segments_before_start() == 1;
            self.delete_first_segment(is_last).await?;
        }
        Ok(())
    }

    fn has_segment_to_delete(&self) -> bool {
        self.is_writable() && self.state.borrow().segments_before_start() > 0
    }

    async fn delete_first_segment(&self, must_sync: bool) -> Result<(), LogError> {
        let segment = self.state.borrow_mut().segments.pop_front().expect("a segment lies before the log start offset");
        self.files.evict(segment.id);
        let mut deleted = self.remove_segment_files(segment.base_offset).await;
        if must_sync || deleted.is_err() {
            deleted = deleted.and(self.sync_directory(&self.directory).await);
        }
        deleted.inspect_err(|_| self.state.borrow_mut().segments.push_front(segment))
    }

    pub(super) async fn remove_segment_files(&self, base_offset: Offset) -> Result<(), LogError> {
        for kind in FileKind::OF_SEGMENT {
            self.files.remove_if_exists(&self.path(kind, base_offset)).await?;
        }
        Ok(())
    }
}

impl LogState {
    fn start_at_active_segment(&mut self, limit: Offset) -> Result<(), LogError> {
        self.check_writable()?;
        self.log_start_offset = self.log_start_offset.max(self.active().base_offset.min(limit));
        Ok(())
    }

    /// Returns the end offset of the last segment that retention may delete, if there is one.
    fn retention_start_offset(&self, config: &LogConfig, now_ms: i64, limit: OffsetPosition) -> Option<Offset> {
        let mut size = self.size_bytes();
        let expired = self.segments.iter().take_while(|segment| {
            size -= segment.size;
            let is_old =
                config.retention_ms.is_some_and(|ms| now_ms.saturating_sub(segment.largest_timestamp_ms()) > ms);
            let exceeds_size = config.retention_bytes.is_some_and(|bytes| size >= bytes);
            (is_old || exceeds_size) && segment.next_offset <= limit.offset
        });
        expired.filter(|segment| segment.size > 0).last().map(|segment| segment.next_offset)
    }
}
