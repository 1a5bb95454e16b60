//! This module holds what a log keeps in memory.

use std::{collections::VecDeque, ops::Range};

use logwheel_protocol::Offset;

use super::{OffsetPosition, position::SegmentKey, progress::Progress, recent_writes::RecentWrites};
use crate::{
    LogError,
    journal::{JournalMode, Sequence},
    leader_epoch_cache::LeaderEpochCache,
    log_files::SegmentId,
    producer_state::ProducerState,
    segment::Segment,
    segment_list::SegmentList,
    tail::Tail,
    transaction_state::TransactionState,
};

pub(super) struct LogState {
    /// The oldest segment comes first, and the last is the active one. The list is never empty.
    pub(super) segments: VecDeque<Segment>,
    pub(super) log_start_offset: Offset,
    /// A recovery point has this log start offset, whereas a deletion raises `log_start_offset` before it is stored.
    pub(super) stored_log_start_offset: Offset,
    /// The flag is set once a deletion has stored the log start offset, so that repeating it needs no sync.
    pub(super) is_log_start_durable: bool,
    /// The log keeps the high watermark so that the recovery point can store it. Otherwise a restart would hide
    /// committed records.
    pub(super) high_watermark: Offset,
    pub(super) producers: ProducerState,
    pub(super) transactions: TransactionState,
    /// Every replica has the log up to this offset, so compaction may remove the markers below it.
    pub(super) offset_on_all_replicas: Offset,
    pub(super) epochs: LeaderEpochCache,
    pub(super) recent_writes: RecentWrites,
    /// This is the size of the active segment's file, including the preallocated zeros.
    pub(super) allocated_bytes: u64,
    /// The flag is false if preallocation failed, so that the disk has not reserved `allocated_bytes`.
    pub(super) allocation_is_reserved: bool,
    /// A failed write may have left bytes after the log end, which must be truncated before the next write.
    pub(super) has_failed_write: bool,
    /// The flag is false while a truncation by recovery or by the previous process may not be on disk. A leader may
    /// append regardless, since recovery tells its batches from the truncated ones by their newer epoch. A follower may
    /// not, since its batches can have an older epoch than the truncated ones.
    pub(super) is_truncation_durable: bool,
    pub(super) progress: Progress,
    pub(super) tail: Tail,
    /// These say whether the log is in its core's lists of tails, by age and as a large one.
    pub(super) is_tail_listed: bool,
    pub(super) is_tail_large: bool,
    /// The tail takes no more until it has been written, so that appends fail while the segment cannot be written.
    pub(super) has_write_behind_failed: bool,
    pub(super) journal_mode: JournalMode,
    /// For each `JournalMode`, the log's last record is in this entry.
    pub(super) last_sequences: [Sequence; 2],
    pub(super) is_listed_in_journal: [bool; 2],
    /// The log's topic has been deleted, so its records in the journals are not needed.
    pub(super) is_discarded: bool,
    /// Files have been created since the directory was last synced.
    pub(super) directory_needs_sync: bool,
    /// The recovery point on disk covers the log up to here.
    pub(super) recovery_point: OffsetPosition,
    pub(super) snapshot_offset: Option<Offset>,
    /// The recovery point on disk names this list.
    pub(super) segment_list: Option<SegmentList>,
    /// The flag is false once a listed segment has been truncated or rebuilt, and the list must then be written anew.
    pub(super) is_segment_list_current: bool,
    pub(super) last_list_generation: u64,
    pub(super) is_topic_id_durable: bool,
    /// These parts of segments have failed their checks, and are not served.
    pub(super) damaged_ranges: Vec<(SegmentId, Range<u64>)>,
    /// The recovery point still lists segments that were deleted to make room for the next one.
    pub(super) has_unrecorded_deletion: bool,
    /// The first segments were missing when the log was opened, though nothing had recorded their deletion.
    pub(super) has_lost_first_segments: bool,
    /// Compaction has seen all keys below this offset.
    pub(super) first_dirty_offset: Offset,
    pub(super) blocked_pass: Option<BlockedPass>,
    /// Compaction gave this generation to the last segment that it began to write.
    pub(super) last_generation: u64,
    /// The flag is set after a failed append, so that a run of failures is logged once.
    pub(super) last_append_failed: bool,
    pub(super) health: Health,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Health {
    Healthy,
    Failed,
    Closed,
}

/// This pass of compaction had no space for some of its work and freed none, so repeating it would only read the log again.
#[derive(Clone, Copy, Debug)]
pub(super) struct BlockedPass {
    pub(super) time_ms: i64,
    pub(super) end_offset: Offset,
    /// The smallest piece of the work needs the disk to have this much space.
    pub(super) needed_bytes: u64,
}

impl LogState {
    #[inline]
    pub(super) fn active(&self) -> &Segment {
        self.segments.back().expect("a log has a segment")
    }

    #[inline]
    pub(super) fn active_mut(&mut self) -> &mut Segment {
        self.segments.back_mut().expect("a log has a segment")
    }

    #[inline]
    pub(super) fn log_end(&self) -> OffsetPosition {
        OffsetPosition::end_of(self.active())
    }

    pub(super) fn segment(&self, key: SegmentKey) -> Result<&Segment, LogError> {
        let found = self.segments.binary_search_by_key(&key.base_offset, |segment| segment.base_offset);
        let segment = found.ok().map(|number| &self.segments[number]);
        segment.filter(|segment| segment.id == key.id && self.health != Health::Closed).ok_or(LogError::Gone)
    }

    pub(super) fn segments_from(&self, position: OffsetPosition) -> impl Iterator<Item = &Segment> {
        self.segments.range(self.segments.partition_point(|segment| segment.base_offset < position.segment)..)
    }

    pub(super) fn size_bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.size).sum()
    }

    /// Returns the number of segments that lie wholly before the log start offset, and are still to be deleted.
    pub(super) fn segments_before_start(&self) -> usize {
        self.segments.partition_point(|segment| segment.base_offset <= self.log_start_offset).saturating_sub(1)
    }

    #[inline]
    pub(super) fn check_writable(&self) -> Result<(), LogError> {
        match self.health {
            Health::Healthy => Ok(()),
            Health::Failed => Err(LogError::Failed),
            Health::Closed => Err(LogError::Gone),
        }
    }
}
