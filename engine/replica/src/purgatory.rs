//! The produces that wait for their acknowledgements, and the fetches that wait for records.

use std::{
    cell::RefCell,
    sync::{Arc, Weak},
    time::Instant,
};

use logwheel_protocol::{ErrorCode, Offset};
use logwheel_storage::BatchOffsets;

use crate::{
    delayed_fetch::DelayedFetch,
    effects::{Acknowledgement, Effects},
};

/// What an acknowledgement waits for. With `acks=0` the host merely sends none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    /// The leader must have handed the batch to the kernel.
    Leader,
    /// The batch must be durable on the leader, and the high watermark must pass it, by this deadline.
    All { deadline: Instant },
}

/// How far a fetch may read: a consumer reads to the high watermark, or with `read_committed` to the last stable offset,
/// and a follower to the log end offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FetchIsolation {
    LastStable,
    HighWatermark,
    LogEnd,
}

struct DelayedProduce<W> {
    offsets: BatchOffsets,
    acks: Acks,
    waiter: W,
}

pub(crate) struct Purgatory<W> {
    produces: RefCell<Vec<DelayedProduce<W>>>,
    fetches: RefCell<Vec<(FetchIsolation, Weak<DelayedFetch>)>>,
}

impl<W> Purgatory<W> {
    pub fn new() -> Self {
        Self { produces: RefCell::default(), fetches: RefCell::default() }
    }

    pub fn add_produce(&self, offsets: BatchOffsets, acks: Acks, waiter: W) {
        self.produces.borrow_mut().push(DelayedProduce { offsets, acks, waiter });
    }

    pub fn has_produces(&self) -> bool {
        !self.produces.borrow().is_empty()
    }

    /// Acknowledges the produces that lie below the offset for their `acks`.
    pub fn complete_produces(
        &self,
        offset_for_leader_acks: Offset,
        offset_for_all_acks: Offset,
        log_start_offset: Offset,
        effects: &mut Effects<W>,
    ) {
        let is_complete = |produce: &mut DelayedProduce<W>| match produce.acks {
            Acks::Leader => produce.offsets.next_offset <= offset_for_leader_acks,
            Acks::All { .. } => produce.offsets.next_offset <= offset_for_all_acks,
        };
        for DelayedProduce { offsets, waiter, .. } in self.produces.borrow_mut().extract_if(.., is_complete) {
            let BatchOffsets { base_offset, append_time_ms, .. } = offsets;
            effects.replies.push((waiter, Ok(Acknowledgement { base_offset, append_time_ms, log_start_offset })));
        }
    }

    pub fn fail_produces(&self, should_fail: impl Fn(Acks) -> bool, code: ErrorCode, effects: &mut Effects<W>) {
        for produce in self.produces.borrow_mut().extract_if(.., |produce| should_fail(produce.acks)) {
            effects.replies.push((produce.waiter, Err(code.into())));
        }
    }

    pub fn add_fetch(&self, isolation: FetchIsolation, fetch: &Arc<DelayedFetch>) {
        // Records become stable only when the high watermark moves.
        let isolation = if isolation == FetchIsolation::LastStable { FetchIsolation::HighWatermark } else { isolation };
        let mut fetches = self.fetches.borrow_mut();
        // Fetches that have timed out would pile up on a partition that nobody writes to.
        if fetches.len() == fetches.capacity() {
            fetches.retain(|(_, fetch)| fetch.strong_count() > 0);
        }
        fetches.push((isolation, Arc::downgrade(fetch)));
    }

    /// Wakes the fetches that wait for this limit to move.
    pub fn wake_fetches(&self, moved: FetchIsolation) {
        self.take_fetches(moved, DelayedFetch::wake);
    }

    /// Makes followers' long polls end at once.
    pub fn complete_follower_fetches(&self) {
        self.take_fetches(FetchIsolation::LogEnd, DelayedFetch::complete);
    }

    fn take_fetches(&self, isolation: FetchIsolation, complete: impl Fn(&DelayedFetch)) {
        for (_, fetch) in self.fetches.borrow_mut().extract_if(.., |(waits_for, _)| *waits_for == isolation) {
            if let Some(fetch) = fetch.upgrade() {
                complete(&fetch);
            }
        }
    }

    /// Fails every produce, and makes every fetch look again.
    pub fn fail_all(&self, code: ErrorCode, effects: &mut Effects<W>) {
        self.fail_produces(|_| true, code, effects);
        self.wake_all_fetches();
    }

    pub fn wake_all_fetches(&self) {
        self.wake_fetches(FetchIsolation::HighWatermark);
        self.wake_fetches(FetchIsolation::LogEnd);
    }

    /// An idle partition keeps no buffer.
    pub fn release_memory(&self) {
        self.produces.borrow_mut().shrink_to_fit();
        self.fetches.borrow_mut().shrink_to_fit();
    }
}
