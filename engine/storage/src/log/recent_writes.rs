//! A log remembers where its last few writes began. A consumer that keeps up fetches from exactly those offsets, and
//! then needs neither the index nor a read.

use std::collections::VecDeque;

use logwheel_protocol::Offset;
use logwheel_runtime::prefetch;

use super::{OffsetPosition, position::SegmentKey};

const RECENT_WRITES_KEPT: usize = 8;

/// Each entry is the start of a write and the size of its first batch. The newest comes first.
#[derive(Default)]
pub(super) struct RecentWrites(VecDeque<(OffsetPosition, usize)>);

impl RecentWrites {
    pub fn push(&mut self, start: OffsetPosition, first_batch_bytes: usize) {
        self.0.truncate(RECENT_WRITES_KEPT - 1);
        self.0.push_front((start, first_batch_bytes));
    }

    /// Once the list is full, the next entry takes the place of the oldest.
    pub fn prefetch_next(&self) {
        if let Some(oldest) = self.0.back() {
            prefetch(oldest);
        }
    }

    pub fn starts(&self) -> impl Iterator<Item = OffsetPosition> {
        self.0.iter().map(|(start, _)| *start)
    }

    /// Returns the position and the size of the batch that starts at `offset`, if a recent write began with it.
    pub fn find(&self, segment: SegmentKey, offset: Offset) -> Option<(u64, usize)> {
        let write = self.0.iter().find(|(start, _)| (start.offset, start.segment) == (offset, segment.base_offset));
        write.map(|(start, first_batch_bytes)| (start.position, *first_batch_bytes))
    }
}
