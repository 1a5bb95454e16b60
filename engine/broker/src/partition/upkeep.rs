//! A shard's background rounds over its partitions: recovery points, retention, compaction, and the expiry of
//! producers and acknowledgements.

use std::{rc::Rc, time::Duration};

use logwheel_protocol::ErrorCode;
use logwheel_runtime::{Queue, now, sleep, spawn_into, yield_if_due};
use logwheel_storage::LogError;

use super::Partition;
use crate::{
    now_ms,
    shard::{Shard, Slot},
};

/// Less than this is scanned faster than a recovery point is written.
const MIN_CHECKPOINT_BYTES: u64 = 8 << 20;
/// But until it has one, damage cannot be told from a torn tail.
const MAX_ROUNDS_WITHOUT_CHECKPOINT: u8 = 10;
const ACK_EXPIRY_INTERVAL: Duration = Duration::from_millis(250);

impl Shard {
    pub fn start_upkeep(&'static self) {
        self.every(self.config.checkpoint_interval, async |partition| {
            let bytes = partition.log.bytes_past_recovery_point();
            partition.rounds_without_checkpoint.update(|rounds| if bytes > 0 { rounds + 1 } else { 0 });
            if bytes >= MIN_CHECKPOINT_BYTES
                || partition.rounds_without_checkpoint.get() > MAX_ROUNDS_WITHOUT_CHECKPOINT
            {
                partition.rounds_without_checkpoint.set(0);
                partition.checkpoint().await;
            }
            partition.waiters.shrink();
        });
        self.every(self.config.retention_interval, async |partition| {
            let enforce = async || partition.log.enforce_retention(now_ms(), partition.committed().await?).await;
            partition.report("apply retention", enforce().await);
        });
        self.every(self.config.compaction_interval, async |partition| {
            let compact = async || partition.log.compact(now_ms(), partition.committed().await?).await;
            partition.report("compact", compact().await);
        });
        if !self.config.cluster.is_lone() {
            self.every(ACK_EXPIRY_INTERVAL, async |partition| {
                let is_replicated = partition.leadership().is_some_and(|leadership| leadership.has_followers());
                partition
                    .waiters
                    .fail_replicated(|deadline| is_replicated && deadline <= now(), ErrorCode::RequestTimedOut);
            });
        }
        self.every(self.config.producer_expiry_interval, async |partition| {
            partition.log.forget_producers_silent_since(now_ms() - self.config.producer_expiry_ms);
        });
    }

    fn every(&'static self, interval: Duration, visit: impl AsyncFn(&Partition) + 'static) {
        spawn_into(Queue::Background, async move {
            loop {
                sleep(interval).await;
                for partition in self.online_partitions() {
                    visit(&partition).await;
                    yield_if_due().await;
                }
            }
        });
    }

    pub(super) fn online_partitions(&self) -> Vec<Rc<Partition>> {
        self.partitions.borrow().values().filter_map(Slot::online).collect()
    }
}

impl Slot {
    pub fn online(&self) -> Option<Rc<Partition>> {
        match self {
            Self::Online(partition) => Some(partition.clone()),
            Self::Offline { .. } => None,
        }
    }
}

impl Partition {
    pub(super) async fn checkpoint(&self) {
        if !self.is_checkpointing.replace(true) {
            let written = self.log.checkpoint().await;
            self.has_checkpoint_failed.set(written.is_err());
            self.report("write a recovery point", written);
            self.is_checkpointing.set(false);
        }
    }

    /// Background work has nobody to tell but the log, and tries again in its next round.
    pub(super) fn report(&self, action: &str, result: Result<(), LogError>) {
        if let Err(error) = result {
            self.failed(action, &error);
        }
    }
}
