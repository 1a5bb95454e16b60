//! This module finds offsets by timestamp, for ListOffsets (KIP-79).

use logwheel_protocol::{
    Offset,
    batch::{Batch, Records},
};

use super::{Log, OffsetPosition, position::SegmentKey};
use crate::{
    Disk, LogError,
    error::AtPath,
    file_names::FileKind,
    index::TimeEntry,
    reader::{BatchReader, MAX_DECOMPRESSED_BYTES},
    segment::NO_TIMESTAMP,
};

const SCAN_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimestampAndOffset {
    pub offset: Offset,
    pub timestamp: i64,
}

impl<D: Disk> Log<D> {
    /// Returns the first record before `limit` whose timestamp is at least `timestamp`.
    pub async fn offset_for_timestamp(
        &self,
        timestamp: i64,
        limit: OffsetPosition,
    ) -> Result<Option<TimestampAndOffset>, LogError> {
        self.retry_if_segment_gone(async || self.search_segments(timestamp, limit).await).await
    }

    async fn search_segments(
        &self,
        timestamp: i64,
        limit: OffsetPosition,
    ) -> Result<Option<TimestampAndOffset>, LogError> {
        let mut from = self.log_start_offset();
        while let Some((segment, end)) = self.segment_to_read(from, limit) {
            let (max_timestamp, next_offset) =
                self.state.borrow().segment(segment).map(|segment| (segment.max_timestamp, segment.next_offset))?;
            if max_timestamp >= timestamp
                && let Some(found) = self.search_segment(segment, timestamp, from, limit.offset, end).await?
            {
                return Ok(Some(found));
            }
            from = next_offset.max(self.log_start_offset());
        }
        Ok(None)
    }

    /// Returns the first record before `limit` that has the largest timestamp (KIP-734). As in Kafka, that is the first of
    /// all if none has a timestamp.
    pub async fn offset_of_max_timestamp(&self, limit: OffsetPosition) -> Result<Option<TimestampAndOffset>, LogError> {
        match self.offset_for_timestamp(self.largest_timestamp(), limit).await? {
            // The record with the log's largest timestamp has been deleted, or is not committed yet.
            None => self.retry_if_segment_gone(async || self.bisect_max_timestamp(limit).await).await,
            found => Ok(found),
        }
    }

    fn largest_timestamp(&self) -> i64 {
        self.state.borrow().segments.iter().map(|segment| segment.max_timestamp).fold(NO_TIMESTAMP, i64::max)
    }

    /// Finds the largest timestamp by bisection, since the time index can only say whether any record is at least as
    /// late as a given time.
    async fn bisect_max_timestamp(&self, limit: OffsetPosition) -> Result<Option<TimestampAndOffset>, LogError> {
        let mut highest = self.largest_timestamp();
        let mut latest = self.search_segments(NO_TIMESTAMP, limit).await?;
        while let Some(found) = latest.filter(|found| found.timestamp < highest) {
            let middle = (found.timestamp + 1).midpoint(highest);
            match self.search_segments(middle, limit).await? {
                None => highest = middle - 1,
                later => latest = later,
            }
        }
        Ok(latest)
    }

    async fn search_segment(
        &self,
        segment: SegmentKey,
        timestamp: i64,
        from: Offset,
        limit: Offset,
        end: u64,
    ) -> Result<Option<TimestampAndOffset>, LogError> {
        let (earlier, _) = self
            .search_index(segment, FileKind::TimeIndex, |entries| {
                entries.around(|entry: TimeEntry| entry.timestamp < timestamp)
            })
            .await?;
        let from = from.max(segment.base_offset + earlier.map_or(0, |entry| entry.relative_offset.into()));
        if from >= limit {
            return Ok(None);
        }
        let file = self.reader(segment).await?;
        let path = self.path(FileKind::Log, segment.base_offset);
        let start = self.find_batch(segment, &file, from, end, 0).await?.position;
        let mut reader = BatchReader::new(&file, start, end, SCAN_BYTES);
        while let Some(header) = reader.header().await.at(&path)? {
            if header.max_timestamp() >= timestamp {
                let position = reader.position;
                let damaged = || LogError::Damaged { path: path.clone(), position, problem: "the batch is unreadable" };
                let batch = reader.valid_batch().await.at(&path)?.ok_or_else(damaged)?;
                if let Some(found) = search_batch(&batch, timestamp, from).ok_or_else(damaged)? {
                    return Ok(Some(found));
                }
            }
            reader.advance(header.size());
        }
        self.check_scanned_to(segment, reader.position, end)?;
        Ok(None)
    }
}

/// Returns `None` if the records do not decompress, and `Some(None)` if none of them matches.
fn search_batch(batch: &Batch<&[u8]>, timestamp: i64, from: Offset) -> Option<Option<TimestampAndOffset>> {
    let mut scratch = Vec::new();
    let uncompressed = batch.codec()?.decompress(batch.body(), MAX_DECOMPRESSED_BYTES, &mut scratch).ok()?;
    let mut records = Records::new(uncompressed).flatten().map(|record| TimestampAndOffset {
        offset: batch.base_offset() + Offset::from(record.offset_delta),
        timestamp: batch.record_timestamp(record.timestamp_delta),
    });
    Some(records.find(|record| record.timestamp >= timestamp && record.offset >= from))
}
