//! Decides when a record is durable, and when the log must be flushed for that.
//!
//! A record is durable once it is as safe on this broker as its topic asks: on disk by default, and in the page cache with
//! `write.caching`, unless `flush.messages` calls for a flush. Nothing is acknowledged with `acks=all`, shown to a consumer
//! or relied on by a leader sooner. Most records reach the disk through the journal, and need no flush of their own log.

use std::{cell::Cell, time::Duration};

use logwheel_protocol::Offset;
use logwheel_storage::{JournalMode, LogProgress};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FlushPolicy {
    /// A record is durable in the page cache, as in Kafka. It is `write.caching`.
    pub write_caching: bool,
    /// An append that leaves this many records unflushed is durable only after a flush. It is `flush.messages`.
    pub messages: i64,
    /// A record may stay unflushed for this long, which holds back no acknowledgement. It is `flush.ms`.
    pub interval: Option<Duration>,
}

impl FlushPolicy {
    pub const DEFAULT: Self = Self { write_caching: false, messages: i64::MAX, interval: None };
    pub const NEVER: Self = Self { write_caching: true, ..Self::DEFAULT };

    pub fn flushes_every_record(self) -> bool {
        !self.write_caching || self.messages == 1
    }

    pub(crate) fn journal_mode(self) -> JournalMode {
        if self.flushes_every_record() { JournalMode::Synced } else { JournalMode::Cached }
    }
}

/// A follower that is catching up leaves at most this much unflushed, so that no flush holds up the disk for long.
const MAX_DEFERRED_BYTES: usize = 16 << 20;

/// The bytes that a follower has appended in one leader epoch without flushing them.
#[derive(Clone, Copy)]
struct Deferred {
    leader_epoch: i32,
    bytes: usize,
}

pub(crate) struct FlushState {
    policy: Cell<FlushPolicy>,
    /// For `flush.messages`, the log must be flushed up to this offset before anything past the flushed offset counts.
    required_offset: Cell<Offset>,
    is_flush_scheduled: Cell<bool>,
    /// This is the delay of the `flush.ms` timer that is running. A timer from before `flush.ms` changed does nothing.
    timer: Cell<Option<Duration>>,
    deferred: Cell<Option<Deferred>>,
}

impl FlushState {
    pub fn new(policy: FlushPolicy) -> Self {
        Self {
            policy: policy.into(),
            required_offset: 0.into(),
            is_flush_scheduled: false.into(),
            timer: None.into(),
            deferred: None.into(),
        }
    }

    pub fn set_policy(&self, policy: FlushPolicy) {
        if self.policy.replace(policy).interval != policy.interval {
            self.timer.set(None);
        }
    }

    /// Every record below this offset is durable.
    pub fn durable_offset(&self, log: LogProgress) -> Offset {
        if self.policy.get().write_caching { self.offset_for_leader_acks(log) } else { log.flushed_offset }
    }

    /// Every record below this offset may be acknowledged with `acks=1`.
    pub fn offset_for_leader_acks(&self, log: LogProgress) -> Offset {
        if self.has_reached_flush_messages(log) { log.flushed_offset } else { log.written_offset }
    }

    /// Whether `acks=1` may be answered before the log's journal has written the record.
    pub fn are_leader_acks_early(&self) -> bool {
        let policy = self.policy.get();
        !policy.write_caching && policy.messages > 1
    }

    pub fn has_flush_messages(&self) -> bool {
        self.policy.get().messages < i64::MAX
    }

    /// Whether records wait for a flush of the log itself.
    pub fn is_flush_required(&self, log: LogProgress) -> bool {
        log.needs_sync && (!self.policy.get().write_caching || self.has_reached_flush_messages(log))
    }

    /// Each call counts the writes up to that moment, since a flush can end between two writes of one append.
    fn has_reached_flush_messages(&self, log: LogProgress) -> bool {
        let uncovered = log.log_end_offset - log.flushed_offset.max(self.required_offset.get());
        if uncovered >= self.policy.get().messages {
            self.required_offset.set(log.log_end_offset);
        }
        self.required_offset.get() > log.flushed_offset
    }

    /// Takes note of a follower's append, and returns whether its flush may wait. A leader relies on no offset below its high
    /// watermark, so a follower that is still below that can let many appends share a flush.
    pub fn defer_flush(
        &self,
        log: LogProgress,
        leader_epoch: i32,
        leaders_high_watermark: Offset,
        bytes: usize,
    ) -> bool {
        let bytes = bytes + self.deferred.get().map_or(0, |deferred| deferred.bytes);
        let may_wait =
            self.is_flush_required(log) && log.log_end_offset < leaders_high_watermark && bytes < MAX_DEFERRED_BYTES;
        self.deferred.set(may_wait.then_some(Deferred { leader_epoch, bytes }));
        may_wait
    }

    pub fn is_deferred_in(&self, leader_epoch: i32) -> bool {
        self.deferred.get().is_some_and(|deferred| deferred.leader_epoch == leader_epoch)
    }

    /// A truncated log may no longer reach the offset that was required.
    pub fn on_truncation(&self) {
        self.required_offset.set(0);
        self.deferred.set(None);
    }

    /// Returns true if a flush must start. One is in flight at a time, and the appends that end meanwhile share the next.
    pub fn schedule_flush(&self, log: LogProgress) -> bool {
        self.is_flush_required(log) && !self.is_flush_scheduled.replace(true)
    }

    pub fn is_flush_scheduled(&self) -> bool {
        self.is_flush_scheduled.get()
    }

    pub fn on_flush_ended(&self) {
        self.is_flush_scheduled.set(false);
    }

    /// Returns the delay of the timer to start, if `flush.ms` needs one and none is running.
    pub fn schedule_timer(&self, log: LogProgress) -> Option<Duration> {
        if self.timer.get().is_some() || !log.needs_sync || self.policy.get().flushes_every_record() {
            return None;
        }
        self.timer.set(self.policy.get().interval);
        self.timer.get()
    }

    pub fn is_current_timer(&self, delay: Duration) -> bool {
        self.timer.get() == Some(delay)
    }

    pub fn on_timer_ended(&self, delay: Duration) {
        if self.is_current_timer(delay) {
            self.timer.set(None);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn durable(state: &FlushState, log_end_offset: Offset, flushed_offset: Offset) -> Offset {
        state.durable_offset(LogProgress {
            log_end_offset,
            written_offset: log_end_offset,
            flushed_offset,
            needs_sync: true,
        })
    }

    #[test]
    fn a_write_that_lands_during_a_flush_waits_for_the_next_one() {
        let state = FlushState::new(FlushPolicy { messages: 1, ..FlushPolicy::NEVER });
        assert_eq!([durable(&state, 5, 0), durable(&state, 6, 5), durable(&state, 6, 6)], [0, 5, 6]);
    }

    #[test]
    fn by_default_only_what_is_on_disk_is_durable_and_acks_1_waits_for_the_kernel_alone() {
        let log = LogProgress { log_end_offset: 9, written_offset: 7, flushed_offset: 4, needs_sync: false };
        let offsets = |policy| {
            [FlushState::durable_offset, FlushState::offset_for_leader_acks]
                .map(|offset| offset(&FlushState::new(policy), log))
        };
        assert_eq!(offsets(FlushPolicy::DEFAULT), [4, 7]);
        assert_eq!(offsets(FlushPolicy::NEVER), [7, 7]);
        assert_eq!(offsets(FlushPolicy { messages: 1, ..FlushPolicy::DEFAULT }), [4, 4]);
    }

    #[test]
    fn a_follower_defers_its_flush_only_below_the_high_watermark_and_up_to_a_limit() {
        let state = FlushState::new(FlushPolicy::DEFAULT);
        let log = LogProgress { log_end_offset: 9, written_offset: 9, flushed_offset: 0, needs_sync: true };
        assert_eq!([10, 9].map(|high_watermark| state.defer_flush(log, 3, high_watermark, 1)), [true, false]);
        let half = MAX_DEFERRED_BYTES / 2;
        assert_eq!([half; 3].map(|bytes| state.defer_flush(log, 3, 10, bytes)), [true, false, true]);
        assert_eq!([3, 4].map(|leader_epoch| state.is_deferred_in(leader_epoch)), [true, false]);
    }

    #[test]
    fn only_the_write_that_reaches_flush_messages_waits() {
        let state = FlushState::new(FlushPolicy { messages: 10, ..FlushPolicy::NEVER });
        assert_eq!([9, 10, 12].map(|end| durable(&state, end, 0)), [9, 0, 0]);
        assert_eq!(durable(&state, 19, 10), 19);
        state.set_policy(FlushPolicy::NEVER);
        assert_eq!(durable(&state, i64::MAX - 1, 10), i64::MAX - 1);
    }
}
