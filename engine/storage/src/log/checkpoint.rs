//! This module writes a log's recovery point.

use super::{Log, OffsetPosition, position::SegmentKey, state::LogState};
use crate::{
    Disk, DiskFile, LogError,
    error::AtPath,
    file_names::{FileKind, RECOVERY_POINT},
    recovery_point::RecoveryPoint,
    segment::Segment,
    segment_list::SegmentList,
};

/// When a recovery point would hold more segments than this, the sealed ones move to the segment list.
const MAX_SEGMENTS_IN_POINT: usize = 16;

/// This recovery point has been taken from the state in memory. The data that it lists must be synced before it is
/// stored.
struct PendingRecoveryPoint {
    position: OffsetPosition,
    point: RecoveryPoint,
    snapshot: Option<Vec<u8>>,
    /// The indexes of these segments may have grown since the previous recovery point.
    changed: Vec<(SegmentKey, &'static [FileKind])>,
    /// These bytes end the segment list that the recovery point names, and are not in its file yet.
    new_list_lines: Vec<u8>,
}

impl<D: Disk> Log<D> {
    /// Returns the number of bytes that recovery would have to scan after a crash now.
    pub fn bytes_past_recovery_point(&self) -> u64 {
        let state = self.state.borrow();
        let point = state.recovery_point;
        let skipped = |base_offset| if base_offset == point.segment { point.position } else { 0 };
        state.segments_from(point).map(|segment| segment.size - skipped(segment.base_offset)).sum()
    }

    pub fn has_unrecorded_deletion(&self) -> bool {
        self.state.borrow().has_unrecorded_deletion
    }

    pub fn has_rolled_since_recovery_point(&self) -> bool {
        let state = self.state.borrow();
        state.active().base_offset > state.recovery_point.segment
    }

    /// Syncs everything and records that, so that recovery starts from here.
    pub async fn checkpoint_recovery_point(&self) -> Result<(), LogError> {
        let _maintenance_guard = self.maintenance_lock.lock().await;
        self.write_recovery_point(None).await
    }

    /// The caller holds `maintenance_lock`. If `cleaned` is given, the recovery point lists it instead of the segments
    /// that it replaces.
    pub(super) async fn write_recovery_point(&self, cleaned: Option<&Segment>) -> Result<(), LogError> {
        let append_guard = self.append_lock.lock().await;
        self.state.borrow().check_writable()?;
        self.store_indexes().await?;
        let pending = self.prepare_recovery_point(cleaned);
        drop(append_guard);
        self.store_recovery_point(pending, cleaned.is_some()).await
    }

    /// As [`Self::write_recovery_point`], for a caller that also holds `append_lock`.
    pub(super) async fn write_recovery_point_without_appends(&self) -> Result<(), LogError> {
        self.store_indexes().await?;
        self.store_recovery_point(self.prepare_recovery_point(None), false).await
    }

    async fn store_recovery_point(&self, pending: PendingRecoveryPoint, commits_swap: bool) -> Result<(), LogError> {
        let PendingRecoveryPoint { position, point, snapshot, changed, new_list_lines } = pending;
        self.sync_batches().await?;
        for (segment, kinds) in changed {
            self.sync_files(&[segment], kinds).await?;
        }
        if let Some(snapshot) = snapshot {
            self.files.replace(&self.path(FileKind::Snapshot, position.offset), snapshot).await?;
            self.sync_directory(&self.directory).await?;
        }
        if let Some(list) = point.segment_list
            && !new_list_lines.is_empty()
        {
            self.append_to_segment_list(list, new_list_lines).await?;
        }
        self.files.replace(&self.directory.join(RECOVERY_POINT), point.to_bytes()).await?;
        let previous_list = {
            let mut state = self.state.borrow_mut();
            state.is_segment_list_current = true;
            std::mem::replace(&mut state.segment_list, point.segment_list)
        };
        let synced = self.sync_directory(&self.directory).await;
        // If the sync failed, the swap may or may not be committed, so the log takes no writes until recovery has found
        // out.
        if commits_swap { self.fail_log_on_error(synced) } else { synced }?;

        let snapshot_offset = point.has_snapshot.then_some(position.offset);
        let outdated = {
            let mut state = self.state.borrow_mut();
            state.recovery_point = position;
            state.has_unrecorded_deletion = false;
            state.stored_log_start_offset = point.log_start_offset;
            std::mem::replace(&mut state.snapshot_offset, snapshot_offset).filter(|old| Some(*old) != snapshot_offset)
        };
        // The recovery point is valid even if these fail, and the next start removes the old files.
        if let Some(offset) = outdated {
            let _ = self.files.remove_if_exists(&self.path(FileKind::Snapshot, offset)).await;
        }
        if let Some(previous) = previous_list
            && point.segment_list.is_none_or(|list| list.generation != previous.generation)
        {
            let _ = self.files.remove_if_exists(&self.directory.join(previous.file_name())).await;
        }
        Ok(())
    }

    async fn append_to_segment_list(&self, list: SegmentList, lines: Vec<u8>) -> Result<(), LogError> {
        let path = self.directory.join(list.file_name());
        let position = list.size - lines.len() as u64;
        let disk = &self.files.disk;
        let file = if position == 0 { disk.create(&path).await } else { disk.open(&path).await }.at(&path)?;
        file.write_all_at(position, &[lines.into()]).await.at(&path)?;
        file.sync_data().await.at(&path)?;
        if position == 0 { self.sync_directory(&self.directory).await } else { Ok(()) }
    }

    fn prepare_recovery_point(&self, cleaned: Option<&Segment>) -> PendingRecoveryPoint {
        let mut state = self.state.borrow_mut();
        let (segment_list, new_list_lines, segments) = state.list_segments(cleaned);
        let point = RecoveryPoint {
            log_start_offset: state.log_start_offset,
            offset: state.log_end().offset,
            high_watermark: state.high_watermark,
            has_snapshot: !state.producers.is_empty(),
            clean_to: state.first_dirty_offset,
            epochs: state.epochs.clone(),
            transactions: state.transactions.clone(),
            segment_list,
            segments,
        };
        let snapshot = point.has_snapshot.then(|| state.producers.to_snapshot(&state.transactions));
        // Recovery reads neither an empty index nor one that lies before the log start offset.
        let first_live = state.segments[state.segments_before_start()].base_offset;
        let changed = state.segments_from(state.recovery_point).filter(|segment| {
            segment.base_offset >= first_live && FileKind::INDEXES.iter().any(|kind| segment.index(*kind).bytes() > 0)
        });
        let changed = changed.map(|segment| (segment.into(), segment.index_kinds())).collect();
        PendingRecoveryPoint { position: state.log_end(), point, snapshot, changed, new_list_lines }
    }
}

impl LogState {
    /// Returns the next segment list, the bytes that it adds to its file, and the later segments, which the recovery point
    /// holds itself.
    fn list_segments(&mut self, cleaned: Option<&Segment>) -> (Option<SegmentList>, Vec<u8>, Vec<Segment>) {
        // Retention and compaction leave obsolete lines. The list is written anew once about half of it is obsolete, which
        // costs a constant for each line.
        let max_lines = 2 * self.segments.len() + MAX_SEGMENTS_IN_POINT;
        let mut list = self.segment_list.filter(|list| self.is_segment_list_current && list.lines <= max_lines);
        let listed_below = list.map_or(0, |list| list.end_offset);
        let mut appended = Vec::from_iter(cleaned.filter(|cleaned| cleaned.base_offset < listed_below).cloned());
        let first_unlisted = self.segments.partition_point(|segment| segment.base_offset < listed_below);
        let mut unlisted: Vec<_> =
            self.segments.range(first_unlisted..).filter_map(|segment| segment.after_swap(cleaned)).collect();
        if unlisted.len() > MAX_SEGMENTS_IN_POINT {
            appended.extend(unlisted.drain(..unlisted.len() - 1));
        }
        if list.is_none() && !appended.is_empty() {
            list = Some(SegmentList::empty(self.new_list_generation()));
        }
        let lines = list.as_mut().map(|list| list.append(&appended)).unwrap_or_default();
        (list, lines, unlisted)
    }

    fn new_list_generation(&mut self) -> u64 {
        self.last_list_generation += 1;
        self.last_list_generation
    }
}
