//! Decides when a log gets a recovery point, which bounds what a start after a crash must scan.

use std::cell::Cell;

use logwheel_storage::{Disk, Log};

/// A start scans this much of a log in less time than it takes to write a recovery point.
const MIN_CHECKPOINT_BYTES: u64 = 8 << 20;
/// A smaller log still gets a recovery point in the end, since without one damage cannot be told from a torn tail.
const MAX_ROUNDS_WITHOUT_CHECKPOINT: u8 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckpointReason {
    /// The replica has asked for it, because a segment has rolled.
    SegmentRoll,
    /// `log.flush.offset.checkpoint.interval.ms` has passed.
    PeriodicRound,
    /// The host's logs together have grown by much.
    HeavyLoad,
}

#[derive(Default)]
pub(crate) struct CheckpointState {
    is_scheduled: Cell<bool>,
    is_running: Cell<bool>,
    /// After a failure only the periodic round tries again, so that a full disk does not fill the broker's log.
    has_failed: Cell<bool>,
    rounds_without_checkpoint: Cell<u8>,
}

impl CheckpointState {
    /// Returns true if the host must be asked for a checkpoint.
    pub fn schedule_after_roll<D: Disk>(&self, log: &Log<D>) -> bool {
        log.has_rolled_since_recovery_point()
            && !self.is_running.get()
            && !self.has_failed.get()
            && !self.is_scheduled.replace(true)
    }

    /// Returns true if a checkpoint is due and none is running. [`Self::finish`] must then follow.
    pub fn begin<D: Disk>(&self, reason: CheckpointReason, log: &Log<D>) -> bool {
        let bytes = log.bytes_past_recovery_point();
        let is_due = match reason {
            CheckpointReason::SegmentRoll => self.is_scheduled.replace(false),
            CheckpointReason::HeavyLoad => bytes >= MIN_CHECKPOINT_BYTES && !self.has_failed.get(),
            CheckpointReason::PeriodicRound => {
                let rounds = if bytes > 0 { self.rounds_without_checkpoint.get() + 1 } else { 0 };
                let is_due = bytes >= MIN_CHECKPOINT_BYTES
                    || rounds > MAX_ROUNDS_WITHOUT_CHECKPOINT
                    || log.has_unrecorded_deletion();
                self.rounds_without_checkpoint.set(if is_due { 0 } else { rounds });
                is_due
            }
        };
        is_due && !self.is_running.replace(true)
    }

    pub fn finish(&self, has_failed: bool) {
        self.has_failed.set(has_failed);
        self.is_running.set(false);
    }
}
