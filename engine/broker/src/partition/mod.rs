//! A partition on its core: its log, its queue of appends, its high watermark, and who waits for that to move.
//! An idle partition has no task and no timer.

mod lifecycle;
mod sync_debt;
mod upkeep;
mod waiters;
mod writing;

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
    time::Duration,
};

use bytes::BytesMut;
pub(crate) use lifecycle::Arrival;
use logwheel_protocol::{ErrorCode, batch::Batch};
use logwheel_runtime::Signal;
use logwheel_storage::{Log, LogError, Mark, RingDisk};
pub(crate) use waiters::{Alarm, Outcomes, Receipt};

use self::{sync_debt::SyncDebt, waiters::Waiters};
use crate::config::TopicConfig;

pub(crate) struct Partition {
    pub log: Log<RingDisk>,
    leader_epoch: Cell<i32>,
    config: Cell<TopicConfig>,
    /// Batches that wait for the write in flight, and will share the next.
    queue: RefCell<Vec<(Batch<BytesMut>, Receipt)>>,
    /// Consumers see what is below it, and producers are acknowledged when it passes their batch.
    high_watermark: Cell<Mark>,
    sync_debt: SyncDebt,
    waiters: Waiters,
    is_writing: Cell<bool>,
    is_syncing: Cell<bool>,
    is_checkpointing: Cell<bool>,
    /// Only the periodic round tries again.
    has_checkpoint_failed: Cell<bool>,
    rounds_without_checkpoint: Cell<u8>,
    /// The delay of the timer that is running.
    flush_timer: Cell<Option<Duration>>,
    /// Notified when writing or syncing ends.
    went_quiet: Signal,
}

impl Partition {
    fn new(log: Log<RingDisk>, leader_epoch: i32, config: TopicConfig) -> Self {
        Self {
            leader_epoch: leader_epoch.into(),
            config: config.into(),
            queue: RefCell::default(),
            high_watermark: log.written().into(),
            sync_debt: SyncDebt::default(),
            waiters: Waiters::default(),
            is_writing: false.into(),
            is_syncing: false.into(),
            is_checkpointing: false.into(),
            has_checkpoint_failed: false.into(),
            rounds_without_checkpoint: 0.into(),
            flush_timer: None.into(),
            went_quiet: Signal::default(),
            log,
        }
    }

    pub fn leader_epoch(&self) -> i32 {
        self.leader_epoch.get()
    }

    pub fn config(&self) -> TopicConfig {
        self.config.get()
    }

    pub fn high_watermark(&self) -> Mark {
        self.high_watermark.get()
    }

    /// Rings the alarm when the high watermark next moves, or the partition goes.
    pub fn watch(&self, alarm: &Arc<Alarm>) {
        self.waiters.add_fetch(alarm);
    }

    /// Logs a failure that is news, and returns what a client is told of it. Both codes make it ask again.
    pub fn failed(&self, action: &str, error: &LogError) -> ErrorCode {
        match error {
            LogError::Gone => return ErrorCode::NotLeaderOrFollower,
            LogError::SyncFailed => {}
            _ => tracing::error!(folder = %self.log.directory().display(), %error, "cannot {action}"),
        }
        ErrorCode::KafkaStorageError
    }
}
