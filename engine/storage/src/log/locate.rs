//! This module translates an offset into a range of a segment file.

use std::io;

use bytes::Bytes;
use logwheel_protocol::{
    Offset,
    batch::{Batch, HEADER_BYTES},
    fetch::AbortedTransaction,
};

use super::{Log, OffsetPosition, position::SegmentKey, state::Health, write_behind::SegmentReader};
use crate::{
    Disk, DiskFile, LogError, error::AtPath, file_names::FileKind, index::OffsetEntry, reader::BatchReader,
    segment::Segment,
};

/// One read of this size covers the batch headers between two index entries, at the default `index.interval.bytes`.
pub(super) const HEADER_SCAN_BYTES: usize = 4096 + HEADER_BYTES;
/// Up to this size, copying a range costs less than the two trips through a worker thread that a splice takes. So the read that
/// finds its first batch takes all of it.
pub const MAX_COPIED_RANGE_BYTES: usize = 32 << 10;

/// A range starts at the batch that holds the offset that was asked for. It keeps its file open.
#[derive(Clone, Debug)]
pub struct SegmentRange<F> {
    pub file: F,
    pub position: u64,
    /// The range holds at least the first batch, even if that exceeds the limit (KIP-74). The last batch may be
    /// incomplete, as Kafka allows.
    pub length: usize,
    pub first_batch_bytes: usize,
    /// The flag is set if more batches follow before the limit.
    pub has_more: bool,
    /// Only [`Log::locate_with_aborts`] lists these.
    pub aborted_transactions: Vec<AbortedTransaction>,
    pub(super) segment: SegmentKey,
    /// The file holds this many bytes from `position` on, and `from_memory` those that follow.
    file_bytes: usize,
    from_memory: Bytes,
}

pub(super) struct FoundBatch {
    pub position: u64,
    size: usize,
    /// The search has read these bytes, from the batch's start on.
    bytes_read: Bytes,
}

impl<F: DiskFile> SegmentRange<F> {
    /// Returns how many of the range's bytes must come from its file, and the rest, which are in memory. A caller may shorten
    /// `length` first.
    pub fn split(&self) -> (usize, Bytes) {
        let file_bytes = self.file_bytes.min(self.length);
        (file_bytes, self.from_memory.slice(..self.length - file_bytes))
    }

    pub fn memory_bytes(&self) -> usize {
        self.from_memory.len()
    }

    pub async fn read(&self) -> io::Result<Bytes> {
        let (file_bytes, from_memory) = self.split();
        let mut bytes = self.file.read_at(self.position, file_bytes).await?;
        if bytes.len() == file_bytes {
            bytes.extend_from_slice(&from_memory);
        }
        Ok(bytes.into())
    }
}

impl<D: Disk> Log<D> {
    /// Returns about `max_bytes` of one segment, from `offset` or the first batch after it. Returns `None` if no such
    /// batch lies before `limit`, or if the log now starts after `offset`.
    pub async fn locate(
        &self,
        offset: Offset,
        max_bytes: usize,
        limit: OffsetPosition,
    ) -> Result<Option<SegmentRange<D::File>>, LogError> {
        self.retry_if_segment_gone(async || self.try_locate(offset, max_bytes, limit).await).await
    }

    /// Returns the position of `offset`, if it is known without reading.
    pub fn cached_position_of(&self, offset: Offset) -> Option<OffsetPosition> {
        let state = self.state.borrow();
        let recent = state.recent_writes.starts();
        [state.log_end(), state.progress.flushed].into_iter().chain(recent).find(|position| position.offset == offset)
    }

    /// Returns the position of the batch that holds `offset`, or of the first batch after it.
    pub async fn position_of(&self, offset: Offset) -> Result<OffsetPosition, LogError> {
        let find = async || {
            let offset = offset.max(self.log_start_offset());
            self.check_readable(offset, self.log_end())?;
            let Some((key, end)) = self.segment_to_read(offset, self.log_end()) else { return Ok(self.log_end()) };
            let file = self.reader(key).await?;
            let path = || self.path(FileKind::Log, key.base_offset);
            let position = self.find_batch(key, &file, offset, end, 0).await?.position;
            let header = BatchReader::new(&file, position, end, HEADER_BYTES).header().await.at_with(path)?;
            let offset = header.map_or(offset, |batch| batch.base_offset().min(offset));
            Ok(OffsetPosition { offset, position, ..OffsetPosition::end_of(self.state.borrow().segment(key)?) })
        };
        self.retry_if_segment_gone(find).await
    }

    pub(super) async fn try_locate(
        &self,
        offset: Offset,
        max_bytes: usize,
        limit: OffsetPosition,
    ) -> Result<Option<SegmentRange<D::File>>, LogError> {
        self.check_readable(offset, limit)?;
        let Some((segment, end)) = self.segment_to_read(offset, limit) else { return Ok(None) };
        let file = self.reader(segment).await?;
        let recent = self.state.borrow().recent_writes.find(segment, offset);
        let FoundBatch { position, size: first_batch_bytes, bytes_read } = match recent {
            Some((position, size)) => FoundBatch { position, size, bytes_read: Bytes::new() },
            None => self.find_batch(segment, &file, offset, end, max_bytes).await?,
        };
        let first_batch_end = position + first_batch_bytes as u64;
        let damaged_position = self.state.borrow().next_damaged_position(segment, position);
        let readable_end = damaged_position.map_or(end, |damaged| damaged.min(end));
        if readable_end < first_batch_end {
            let path = self.path(FileKind::Log, segment.base_offset);
            return Err(LogError::Damaged { path, position, problem: "the batch fails its checks" });
        }
        let mut range_end = (position + max_bytes as u64).clamp(first_batch_end, readable_end);
        if first_batch_end < range_end && range_end < readable_end {
            // A partial batch would be fetched again, so the range ends on a batch boundary if the index has one.
            let (last, _) = self.search_offsets(segment, |_, entry| u64::from(entry.position) <= range_end).await?;
            range_end = last.filter(|boundary| *boundary >= first_batch_end).unwrap_or(range_end);
        }
        let has_more = range_end < end || segment.base_offset < limit.segment;
        let state = self.state.borrow();
        // A truncation or a close meanwhile may have taken the tail.
        state.segment(segment)?;
        let length = (range_end - position) as usize;
        let (file_bytes, from_memory) = if length <= bytes_read.len() {
            // Only the range counts towards a response's memory, so a short one must not keep a long read alive.
            let is_short = length < HEADER_SCAN_BYTES.max(bytes_read.len() / 2);
            (0, if is_short { Bytes::copy_from_slice(&bytes_read[..length]) } else { bytes_read.slice(..length) })
        } else {
            let (file_bytes, from_tail) = state.split_at_tail(segment, position..range_end);
            (file_bytes, from_tail.into())
        };
        Ok(Some(SegmentRange {
            file: file.file,
            position,
            length,
            first_batch_bytes,
            has_more,
            aborted_transactions: Vec::new(),
            segment,
            file_bytes,
            from_memory,
        }))
    }

    /// After a failed sync the unsynced batches cannot be read, which must not pass for the end of the log.
    fn check_readable(&self, offset: Offset, limit: OffsetPosition) -> Result<(), LogError> {
        let has_failed = self.state.borrow().health == Health::Failed;
        if has_failed && (self.synced().offset..limit.offset).contains(&offset) {
            Err(LogError::Failed)
        } else {
            Ok(())
        }
    }

    /// Returns the first segment with a batch at or after `offset`, and the position up to which it may be read.
    pub(super) fn segment_to_read(&self, offset: Offset, limit: OffsetPosition) -> Option<(SegmentKey, u64)> {
        let state = self.state.borrow();
        // After a failed sync, the files may not hold what was written past the last good one.
        let limit = if state.health == Health::Failed { limit.min(state.progress.synced) } else { limit };
        let first = state.segments.partition_point(|segment| segment.next_offset <= offset);
        let segment = state.segments.range(first..).find(|segment| segment.size > 0)?;
        // A segment that has been compacted since `limit` was taken is wholly committed.
        let holds_limit = (segment.base_offset, segment.generation) == (limit.segment, limit.generation);
        let end = if holds_limit { limit.position.min(segment.size) } else { segment.size };
        (offset >= state.log_start_offset && offset.max(segment.base_offset) < limit.offset)
            .then(|| (segment.into(), end))
    }

    /// Returns the positions in the last index entry for which `is_before` is true, and in the first for which it is
    /// false.
    pub(super) async fn search_offsets(
        &self,
        segment: SegmentKey,
        is_before: impl Fn(Offset, OffsetEntry) -> bool,
    ) -> Result<(Option<u64>, Option<u64>), LogError> {
        let position = |entry: Option<OffsetEntry>| entry.map(|entry| u64::from(entry.position));
        let last_offset = |entry: OffsetEntry| segment.base_offset + Offset::from(entry.relative_offset);
        let (before, after) = self
            .search_index(segment, FileKind::OffsetIndex, |entries| {
                entries.around(|entry| is_before(last_offset(entry), entry))
            })
            .await?;
        Ok((position(before), position(after)))
    }

    /// Finds the first batch that ends at or after `offset`. The caller is about to read up to `wanted_bytes` from there.
    pub(super) async fn find_batch(
        &self,
        segment: SegmentKey,
        file: &SegmentReader<'_, D>,
        offset: Offset,
        end: u64,
        wanted_bytes: usize,
    ) -> Result<FoundBatch, LogError> {
        let path = || self.path(FileKind::Log, segment.base_offset);
        let (before, after) = self.search_offsets(segment, |last_offset, _| last_offset < offset).await?;
        let before = before.unwrap_or(0);
        // A sector that cannot be read must not hide the batches before it.
        let is_damaged = self.state.borrow().next_damaged_position(segment, before).is_some();
        let reader_at = |start: u64, scan_bytes: usize| {
            let wanted_bytes = wanted_bytes.min(end.saturating_sub(start) as usize);
            let read_ahead_bytes = if wanted_bytes <= MAX_COPIED_RANGE_BYTES && !is_damaged { wanted_bytes } else { 0 };
            BatchReader::new(file, start, end, scan_bytes + read_ahead_bytes)
        };
        let found = |reader: BatchReader<'_, _>, size| FoundBatch {
            position: reader.position,
            size,
            bytes_read: reader.into_buffered(),
        };
        // Index entries that are far apart mean large batches that each have an entry, so the later entry probably
        // points at the wanted batch.
        if let Some(after) = after.filter(|after| *after > before + 2 * HEADER_SCAN_BYTES as u64) {
            let mut reader = reader_at(after, HEADER_BYTES);
            if let Some(batch) = reader.header().await.at_with(path)?
                && batch.base_offset() <= offset
            {
                return Ok(found(reader, batch.size()));
            }
        }
        let mut reader = reader_at(before, HEADER_SCAN_BYTES);
        while let Some(batch) = reader.header().await.at_with(path)? {
            // No CRC covers the base offset, and a reader would take a damaged one for a gap that compaction has left.
            if batch.base_offset() > offset.max(segment.base_offset)
                && !self.may_follow_gap(segment, file, &batch, reader.position).await?
            {
                break;
            }
            if batch.last_offset() >= offset {
                return Ok(found(reader, batch.size()));
            }
            reader.advance(batch.size());
        }
        Err(self.no_batch_at(segment, reader.position))
    }

    /// Whether the batch at `position` is in a compacted segment, and ends before whatever comes next.
    async fn may_follow_gap(
        &self,
        key: SegmentKey,
        file: &SegmentReader<'_, D>,
        batch: &Batch<[u8; HEADER_BYTES]>,
        position: u64,
    ) -> Result<bool, LogError> {
        let Segment { generation, size, next_offset, .. } = *self.state.borrow().segment(key)?;
        if generation == 0 {
            return Ok(false);
        }
        let mut reader = BatchReader::new(file, position + batch.size() as u64, size, HEADER_BYTES);
        let next = reader.header().await.at_with(|| self.path(FileKind::Log, key.base_offset))?;
        Ok(batch.last_offset() < next.map_or(next_offset, |next| next.base_offset().min(next_offset)))
    }

    /// A scan that meets no valid header before `end` has met damage, which must not pass for the end of the segment.
    pub(super) fn check_scanned_to(&self, segment: SegmentKey, position: u64, end: u64) -> Result<(), LogError> {
        if position >= end { Ok(()) } else { Err(self.no_batch_at(segment, position)) }
    }

    fn no_batch_at(&self, segment: SegmentKey, position: u64) -> LogError {
        // A truncation meanwhile is no damage.
        if let Err(gone) = self.state.borrow().segment(segment) {
            return gone;
        }
        LogError::Damaged {
            path: self.path(FileKind::Log, segment.base_offset),
            position,
            problem: "no batch starts there",
        }
    }
}
