//! This module tells how far a log's transactions are decided, and which of them were aborted (KIP-98).

use std::ops::Range;

use logwheel_protocol::{Offset, fetch::AbortedTransaction};

use super::{Log, OffsetPosition, SegmentRange, position::SegmentKey};
use crate::{
    Disk, LogError,
    error::AtPath,
    file_names::FileKind,
    index::{AbortEntry, Entries, OffsetEntry},
    reader::BatchReader,
    transaction_state::TransactionState,
};

const SCAN_BYTES: usize = 256 << 10;

/// This is what DescribeProducers says of a producer (KIP-664).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ActiveProducer {
    pub id: i64,
    pub epoch: i16,
    pub last_sequence: i32,
    pub last_timestamp_ms: i64,
    pub coordinator_epoch: i32,
    pub transaction_start_offset: Option<Offset>,
}

impl<D: Disk> Log<D> {
    /// Every record below this offset is below the high watermark, and so is the marker of its transaction.
    pub fn last_stable_offset(&self) -> Offset {
        let state = self.state.borrow();
        let first_unstable = state.transactions.first_unstable_offset().unwrap_or(Offset::MAX);
        first_unstable.min(state.high_watermark).max(state.log_start_offset)
    }

    /// Compaction removes no marker at or after this offset, since a replica that missed it would never end its transaction.
    pub fn set_offset_on_all_replicas(&self, offset: Offset) {
        self.state.borrow_mut().offset_on_all_replicas = offset;
    }

    pub fn active_producers(&self) -> Vec<ActiveProducer> {
        let state = self.state.borrow();
        let producers = state.producers.iter().filter(|(_, producer)| producer.has_appended);
        let described = producers.map(|(id, producer)| ActiveProducer {
            id,
            epoch: producer.epoch,
            last_sequence: producer.batches().last().map_or(-1, |last| last.last_sequence()),
            last_timestamp_ms: producer.last_seen_ms(),
            coordinator_epoch: producer.coordinator_epoch.unwrap_or(-1),
            transaction_start_offset: state.transactions.first_offset_of(id),
        });
        described.collect()
    }

    /// As [`Self::locate`], with the range's aborted transactions filled in. `limit` must not be past the last stable offset.
    pub async fn locate_with_aborts(
        &self,
        offset: Offset,
        max_bytes: usize,
        limit: OffsetPosition,
    ) -> Result<Option<SegmentRange<D::File>>, LogError> {
        let locate = async || {
            let Some(mut range) = self.try_locate(offset, max_bytes, limit).await? else { return Ok(None) };
            if offset < self.state.borrow().transactions.aborts_below {
                let end_offset = Box::pin(self.offset_bound_of(&range)).await?.min(limit.offset);
                let entries = Box::pin(self.abort_entries(offset..end_offset)).await?;
                // Had compaction replaced the range's segment meanwhile, entries for the old file could be gone.
                self.state.borrow().segment(range.segment)?;
                let describe =
                    |AbortEntry { producer_id, first_offset, .. }| AbortedTransaction { producer_id, first_offset };
                range.aborted_transactions = entries.into_iter().map(describe).collect();
            }
            Ok(Some(range))
        };
        self.retry_if_segment_gone(locate).await
    }

    /// Returns an offset that lies above all of the range's records, and not far above.
    async fn offset_bound_of(&self, range: &SegmentRange<D::File>) -> Result<Offset, LogError> {
        let end = range.position + range.length as u64;
        let search = |entries: Entries<'_>| entries.around(|entry: OffsetEntry| u64::from(entry.position) < end).1;
        Ok(match self.search_index(range.segment, FileKind::OffsetIndex, search).await? {
            Some(after) => range.segment.base_offset + Offset::from(after.relative_offset),
            None => self.state.borrow().segment(range.segment)?.next_offset,
        })
    }

    /// Returns the aborted transactions that overlap `offsets`, in the order of their markers. One that ended earlier must
    /// not be listed, since a client would drop its producer's next transaction.
    pub(super) async fn abort_entries(&self, offsets: Range<Offset>) -> Result<Vec<AbortEntry>, LogError> {
        let mut found = Vec::new();
        let mut from = offsets.start;
        while let Some((segment, next_offset)) = self.next_segment_with_aborts(from) {
            let collect = |entries: Entries<'_>| {
                for entry in entries.after(|entry: AbortEntry| entry.last_offset < from) {
                    if entry.first_offset < offsets.end {
                        found.push(entry);
                    }
                    if entry.last_stable_offset >= offsets.end {
                        return true;
                    }
                }
                false
            };
            let is_complete = self.search_index(segment, FileKind::TransactionIndex, collect).await?;
            if is_complete {
                break;
            }
            from = next_offset;
        }
        Ok(found)
    }

    /// Returns the segment with the offset at which it ends now.
    fn next_segment_with_aborts(&self, from: Offset) -> Option<(SegmentKey, Offset)> {
        let state = self.state.borrow();
        if from >= state.transactions.aborts_below {
            return None;
        }
        let first = state.segments.partition_point(|segment| segment.next_offset <= from);
        let segment = state.segments.range(first..).find(|segment| segment.has_aborts())?;
        Some((segment.into(), segment.next_offset))
    }

    /// Returns the transaction state as it was when the log ended at `end`. The caller holds `maintenance_lock` and
    /// `append_lock`.
    pub(super) async fn transactions_before(&self, end: Offset) -> Result<TransactionState, LogError> {
        if let Some(transactions) = self.state.borrow().transactions.truncated_to(end) {
            return Ok(transactions);
        }
        // Only an unclean election cuts a marker that was below the high watermark, so this scan is rare.
        let mut transactions = TransactionState::default();
        let mut from = self.log_start_offset();
        while from < end
            && let Some((segment, size)) = self.segment_to_read(from, self.log_end())
        {
            let file = self.reader(segment).await?;
            let path = self.path(FileKind::Log, segment.base_offset);
            let mut reader = BatchReader::new(&file, 0, size, SCAN_BYTES);
            while let Some(header) = reader.header().await.at(&path)? {
                if header.base_offset() >= end {
                    return Ok(transactions);
                } else if !header.is_control() {
                    transactions.record(&header);
                } else if let Some(marker) = reader.valid_batch().await.at(&path)? {
                    transactions.record(&marker);
                    transactions.on_high_watermark(end);
                } else {
                    break;
                }
                reader.advance(header.size());
                self.files.disk.pause().await;
            }
            self.check_scanned_to(segment, reader.position, size)?;
            from = self.state.borrow().segment(segment)?.next_offset;
        }
        Ok(transactions)
    }
}
