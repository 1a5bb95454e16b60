//! This module truncates a follower's log where it diverges from its leader's (KIP-101). A crash may undo a truncation,
//! but never mixes truncated batches with those that were appended afterwards.

use logwheel_protocol::Offset;

use super::{
    Log, OffsetPosition, locate::HEADER_SCAN_BYTES, position::SegmentKey, recent_writes::RecentWrites, state::LogState,
};
use crate::{
    Disk, DiskFile, LogError,
    error::AtPath,
    file_names::{FileKind, temporary_path},
    index::{AbortEntry, OffsetEntry, TimeEntry},
    reader::BatchReader,
    segment::Segment,
    transaction_state::TransactionState,
};

/// Syncing more than this after a truncation would delay a failover.
const MAX_SYNCED_BYTES: u64 = 16 << 20;
const COPY_BYTES: usize = 1 << 20;

impl<D: Disk> Log<D> {
    /// Truncates the log to `offset`, or to the start of the batch or the compacted segment that holds it. If `offset`
    /// is outside the log, the log is emptied and starts there.
    pub async fn truncate_to(&self, offset: Offset) -> Result<(), LogError> {
        let _maintenance_guard = self.maintenance_lock.lock().await;
        let _append_guard = self.append_lock.lock().await;
        self.state.borrow().check_writable()?;
        if offset == self.log_end_offset() {
            return Ok(());
        }
        self.write_behind().await?;
        let containing = if offset < self.log_end_offset() {
            self.state.borrow().segments.iter().rfind(|segment| segment.base_offset <= offset).cloned()
        } else {
            None
        };
        let last = match &containing {
            Some(containing) if containing.generation == 0 => self.truncated_segment(containing, offset).await?,
            Some(compacted) => Segment::empty(self.files.new_segment_id(), compacted.base_offset),
            None => Segment::empty(self.files.new_segment_id(), offset),
        };
        if containing.is_none() && self.has_unrecorded_deletion() {
            // After a crash, the old recovery point would take the new segment for a deleted one that has lost its batches.
            self.write_recovery_point_without_appends().await?;
        }
        let transactions = match containing {
            Some(_) => self.transactions_before(last.next_offset).await?,
            None => TransactionState::default(),
        };
        self.journal_truncation(containing.is_some().then(|| OffsetPosition::end_of(&last))).await?;
        if containing.is_none() {
            // A failure here may leave a stray segment that the log could later grow up to, so the log takes no more
            // writes.
            self.fail_log_on_error(self.create_segment_files(offset).await)?;
        }
        // From here on the files lag behind the state in memory, so after a failure the log takes no more writes.
        self.fail_log_on_error(self.replace_end(last, transactions, containing.is_none()).await)
    }

    /// Empties the log and makes it start at `offset`. Its leader epochs and producer state are dropped, since they may
    /// not match the leader's.
    pub async fn truncate_fully_and_start_at(&self, offset: Offset) -> Result<(), LogError> {
        // The first truncation may end before `offset`, and the second then moves the log forward to it.
        while self.log_end_offset() != offset {
            self.truncate_to(offset).await?;
        }
        if self.log_start_offset() == offset && self.leader_epochs().is_empty() {
            return Ok(());
        }
        self.delete_records_before(offset).await?;
        {
            let state = &mut *self.state.borrow_mut();
            (state.epochs, state.producers, state.transactions) = Default::default();
        }
        // Without a new recovery point, a restart would restore the old epochs and producers, so after a failure the
        // log takes no more writes.
        self.fail_log_on_error(self.checkpoint_recovery_point().await)
    }

    /// Returns the segment as it is without the batches from `offset` on. It starts from the last index entry that
    /// remains, and adds the batches after that entry again.
    async fn truncated_segment(&self, segment: &Segment, offset: Offset) -> Result<Segment, LogError> {
        let key = SegmentKey::from(segment);
        let id = self.files.new_segment_id();
        if offset == segment.base_offset {
            return Ok(Segment::empty(id, offset));
        }
        let file = self.reader(key).await?;
        let path = self.path(FileKind::Log, key.base_offset);
        let size = self.find_batch(key, &file, offset, segment.size, 0).await?.position;
        let remains = |entry: OffsetEntry| u64::from(entry.position) < size;
        let offsets = self.search_index(key, FileKind::OffsetIndex, |entries| entries.prefix(remains)).await?;
        let remains = |entry: TimeEntry| offsets.1.is_some_and(|last| entry.relative_offset <= last.relative_offset);
        let times = self.search_index(key, FileKind::TimeIndex, |entries| entries.prefix(remains)).await?;
        let mut truncated = segment.truncated_to_index_entry(id, offsets, times);
        let mut reader = BatchReader::new(&file, truncated.size, size, HEADER_SCAN_BYTES);
        while let Some(batch) = reader.header().await.at(&path)? {
            truncated.add(&batch, self.config.get().index_interval_bytes, segment.last_append_ms);
            reader.advance(batch.size());
        }
        self.check_scanned_to(key, truncated.size, size)?;
        let remains = |entry: AbortEntry| entry.last_offset < truncated.next_offset;
        let (aborts, _) = self.search_index(key, FileKind::TransactionIndex, |entries| entries.prefix(remains)).await?;
        *truncated.index_mut(FileKind::TransactionIndex) =
            segment.index(FileKind::TransactionIndex).truncated_to(&aborts);
        Ok(truncated)
    }

    /// Makes `last` the active segment, in memory and then on disk, and deletes the segments that it replaces.
    async fn replace_end(
        &self,
        last: Segment,
        transactions: TransactionState,
        is_full_truncation: bool,
    ) -> Result<(), LogError> {
        let key = SegmentKey::from(&last);
        let end = OffsetPosition::end_of(&last);
        // The recovery point must be rewritten if it may list data that is about to be removed.
        let needs_recovery_point = is_full_truncation || self.synced() > end;
        let was_shown_to_consumers = !is_full_truncation && end.offset < self.high_watermark();
        let replaced = self.state.borrow_mut().replace_end(last, transactions, is_full_truncation);
        for segment in &replaced {
            self.files.evict(segment.id);
        }
        self.store_flush_point().await?;
        if needs_recovery_point {
            self.write_recovery_point_without_appends().await?;
        } else if self.state.borrow().directory_needs_sync {
            // The recovery point that was loaded may not be durable yet, and the one before it may list more data.
            self.sync_directory(&self.directory).await?;
        }
        // The newest segment is deleted first, so that a crash leaves no gap.
        for segment in replaced.iter().rev().filter(|segment| segment.base_offset != key.base_offset) {
            self.remove_segment_files(segment.base_offset).await?;
            self.sync_directory(&self.directory).await?;
        }
        if was_shown_to_consumers {
            self.replace_file_with_prefix(key, end.position).await?;
        }
        for kind in FileKind::OF_SEGMENT {
            let stored_bytes = self.state.borrow().active().index(kind).stored_bytes;
            let size = if kind == FileKind::Log { end.position } else { stored_bytes as u64 };
            let path = self.path(kind, key.base_offset);
            if kind == FileKind::TransactionIndex && size == 0 {
                self.files.remove_if_exists(&path).await?;
            } else {
                self.file(key, kind).await?.truncate(size).await.at(path)?;
            }
        }
        self.make_truncation_durable().await
    }

    /// A response in flight refers to the file's pages until its client has read them, and consumers may not check CRCs. So
    /// records that consumers could see are not truncated in place: the segment gets a new file, and they keep the old one.
    async fn replace_file_with_prefix(&self, key: SegmentKey, size: u64) -> Result<(), LogError> {
        let path = self.path(FileKind::Log, key.base_offset);
        let temporary = temporary_path(&path);
        let old = self.file(key, FileKind::Log).await?;
        let new = self.files.disk.create(&temporary).await.at(&temporary)?;
        for position in (0..size).step_by(COPY_BYTES) {
            let bytes = old.read_at(position, COPY_BYTES.min((size - position) as usize)).await.at(&path)?;
            new.write_all_at(position, &[bytes.into()]).await.at(&temporary)?;
        }
        new.sync_data().await.at(&temporary)?;
        let rename_guard = self.rename_lock.write().await;
        self.files.disk.rename(&temporary, &path).await.at(path)?;
        self.files.evict(key.id);
        drop(rename_guard);
        self.sync_directory(&self.directory).await
    }

    /// Ensures that a power cut cannot bring back truncated batches after the next ones to be appended. The caller
    /// holds `append_lock`.
    pub(super) async fn make_truncation_durable(&self) -> Result<(), LogError> {
        if self.log_end().position > 0 && self.bytes_past_recovery_point() > MAX_SYNCED_BYTES {
            // If the truncation is lost, the new segment no longer follows the old one, and recovery drops it.
            self.roll().await?;
        } else {
            let key = SegmentKey::from(self.state.borrow().active());
            let synced = self.file(key, FileKind::Log).await?.sync_data().await;
            self.fail_log_on_error(synced.at(self.path(FileKind::Log, key.base_offset)))?;
        }
        self.state.borrow_mut().is_truncation_durable = true;
        Ok(())
    }
}

impl LogState {
    /// Returns the segments that `last` replaces.
    fn replace_end(&mut self, last: Segment, transactions: TransactionState, is_full_truncation: bool) -> Vec<Segment> {
        let end = OffsetPosition::end_of(&last);
        let old_end = self.log_end();
        let remaining =
            self.segments.partition_point(|segment| !is_full_truncation && segment.base_offset < last.base_offset);
        let replaced = self.segments.split_off(remaining).into();
        self.is_segment_list_current &=
            !is_full_truncation && self.segment_list.is_none_or(|list| list.end_offset <= last.base_offset);
        self.segments.push_back(last);
        if end.offset > old_end.offset {
            // The log has jumped forward, and the epochs of the skipped offsets are unknown.
            self.epochs = Default::default();
        }
        if is_full_truncation {
            // Producer state is dropped even if the log moved back, since it would expect sequences that follow batches
            // that the log never held.
            self.producers = Default::default();
        }
        self.epochs.truncate_from(end.offset);
        self.producers.truncate_from(end.offset);
        self.producers.set_open_transactions(&transactions);
        self.transactions = transactions;
        self.log_start_offset = if is_full_truncation { end.offset } else { self.log_start_offset.min(end.offset) };
        self.high_watermark = self.high_watermark.clamp(self.log_start_offset, end.offset);
        self.progress.on_truncation(end);
        self.recovery_point = self.recovery_point.min(end);
        self.first_dirty_offset = self.first_dirty_offset.min(end.offset);
        self.allocated_bytes = self.active().size;
        self.recent_writes = RecentWrites::default();
        self.has_failed_write = false;
        self.directory_needs_sync |= is_full_truncation;
        replaced
    }
}
