//! The high watermark. Nothing outside this module advances it.
//!
//! A replica's offsets keep this order: log start offset, last stable offset, high watermark, log end offset. The last
//! stable offset follows the high watermark as far as the first undecided transaction. Appends move the log end offset,
//! and `flush` says how much of the log is durable. The log stores the high watermark in its recovery point, so
//! that a restart does not hide what was committed long ago, and only a truncation lowers it.

use std::cell::Cell;

use logwheel_protocol::Offset;
use logwheel_storage::{Disk, Log, LogError, OffsetPosition};

use crate::isr::LeaderState;

#[derive(Default)]
pub(crate) struct HighWatermark {
    /// These are the last positions that had to be read from the files.
    cached_position: Cell<Option<OffsetPosition>>,
    cached_last_stable_position: Cell<Option<OffsetPosition>>,
}

impl HighWatermark {
    /// A leader advances the high watermark to the least durable offset in the ISR. Returns whether it moved.
    pub fn advance_as_leader<D: Disk>(&self, log: &Log<D>, leader: &LeaderState, own_durable_offset: Offset) -> bool {
        // Eligible leader replicas hold every committed record only if a small ISR commits nothing (KIP-966).
        if leader.is_under_min_isr() {
            return false;
        }
        // A follower that has not fetched in this leader epoch may hold nothing.
        let least = leader.maximal_isr_offsets().try_fold(own_durable_offset, |least, offset| Some(least.min(offset?)));
        let before = log.high_watermark();
        log.raise_high_watermark(least.unwrap_or(before));
        log.high_watermark() > before
    }

    /// A follower takes the high watermark from its leader's reply, as far as its own log reaches. Returns whether it moved.
    pub fn advance_as_follower<D: Disk>(&self, log: &Log<D>, leader_high_watermark: Offset) -> bool {
        let before = log.high_watermark();
        log.raise_high_watermark(leader_high_watermark);
        log.high_watermark() > before
    }

    /// Returns where the high watermark is in the log's files.
    pub async fn position<D: Disk>(&self, log: &Log<D>) -> Result<OffsetPosition, LogError> {
        position_of(log, log.high_watermark(), &self.cached_position).await
    }

    /// Returns where the last stable offset is in the log's files.
    pub async fn last_stable_position<D: Disk>(&self, log: &Log<D>) -> Result<OffsetPosition, LogError> {
        position_of(log, log.last_stable_offset(), &self.cached_last_stable_position).await
    }

    /// After a truncation the same offset may come to lie at another position.
    pub fn on_truncation(&self) {
        self.cached_position.set(None);
        self.cached_last_stable_position.set(None);
    }
}

async fn position_of<D: Disk>(
    log: &Log<D>,
    offset: Offset,
    cache: &Cell<Option<OffsetPosition>>,
) -> Result<OffsetPosition, LogError> {
    let cached = cache.get().filter(|position| position.offset == offset);
    if let Some(position) = log.cached_position_of(offset).or(cached) {
        return Ok(position);
    }
    let position = Box::pin(log.position_of(offset)).await?;
    cache.set(Some(position));
    Ok(position)
}
