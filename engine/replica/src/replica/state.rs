//! What a replica holds, and opening one.

use std::{
    cell::{Cell, RefCell, RefMut},
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use bytes::BytesMut;
use logwheel_cluster::{BrokerEpoch, NodeId, PartitionId, PartitionState};
use logwheel_protocol::{ErrorCode, Offset, batch::Batch};
use logwheel_storage::{Disk, Log, LogConfig, LogError, LogId, LogManager};

use crate::{
    checkpoint::CheckpointState,
    flush::{FlushPolicy, FlushState},
    health::LogHealth,
    isr::LeaderState,
    offsets::HighWatermark,
    purgatory::{Acks, Purgatory},
    transactions::AppendOrigin,
    truncation::LeaderEpochs,
};

/// The process that holds the replica.
#[derive(Clone, Copy, Debug)]
pub struct LocalBroker {
    pub node: NodeId,
    pub epoch: BrokerEpoch,
    /// A follower that is behind for this long leaves the ISR.
    pub max_follower_lag: Duration,
}

#[derive(Clone, Copy, Debug)]
pub struct ReplicaConfig {
    pub log: LogConfig,
    pub flush: FlushPolicy,
}

/// What the cluster's metadata says of the partition.
#[derive(Clone, Debug)]
pub struct ReplicaMetadata {
    pub state: Arc<PartitionState>,
    pub min_isr: usize,
}

pub(super) enum Role {
    Leader(LeaderState),
    Follower {
        leader_epoch: i32,
    },
    /// The partition has no leader.
    Leaderless,
    /// The replica has given up its last role, and takes the next when its write in flight has ended.
    Changing,
    /// The replica is being closed or deleted, and producers are told this code.
    Stopped(ErrorCode),
}

pub(super) struct QueuedBatch<W> {
    pub batch: Batch<BytesMut>,
    pub origin: AppendOrigin,
    pub acks: Acks,
    pub waiter: W,
}

/// Any of the operations may run at once on one core, and their futures must be run to the end.
///
/// `W` is whatever the host needs to reply to a producer. It comes in with a batch, and goes back in the effects.
pub struct Replica<D: Disk, W> {
    pub(super) id: PartitionId,
    pub(super) broker: LocalBroker,
    pub(super) log: Rc<Log<D>>,
    pub(super) metadata: RefCell<ReplicaMetadata>,
    pub(super) role: RefCell<Role>,
    pub(super) high_watermark: HighWatermark,
    pub(super) flush: FlushState,
    pub(super) checkpoint: CheckpointState,
    pub(super) health: LogHealth,
    pub(super) purgatory: Purgatory<W>,
    /// These batches wait for the next append, and will share its write. This is group commit.
    pub(super) queue: RefCell<Vec<QueuedBatch<W>>>,
    pub(super) scheduled: Scheduled,
    /// The log end offset is being moved, by an append or a truncation.
    pub(super) is_writing: Cell<bool>,
    /// This is set after a failed append as follower, so that the error is logged once.
    pub(super) is_follower_failing: Cell<bool>,
    /// This is set after a follower has failed to delete records, so that its retries log nothing.
    pub(super) is_deletion_failing: Cell<bool>,
    /// A follower takes the offset that all replicas hold from its leader's last reply.
    pub(super) leaders_offset_on_all_replicas: Cell<Offset>,
    /// This is from the same reply, and is never above the follower's own high watermark.
    pub(super) leaders_log_start_offset: Cell<Offset>,
}

/// The work that the host has been asked for and has not finished, so that it is asked only once.
#[derive(Default)]
pub(super) struct Scheduled {
    pub append: Cell<bool>,
    pub await_journal: Cell<bool>,
    pub tick: Cell<bool>,
    pub follow_log_start: Cell<bool>,
}

impl<D: Disk, W> Replica<D, W> {
    /// Opens and recovers the log in `directory`, or starts an empty one there. The replica has no role until
    /// [`Self::apply_metadata`] is called.
    pub async fn open(
        logs: &LogManager<D>,
        directory: PathBuf,
        id: PartitionId,
        broker: LocalBroker,
        metadata: ReplicaMetadata,
        config: ReplicaConfig,
        now_ms: i64,
    ) -> Result<Self, LogError> {
        let log_id = LogId { topic_id: id.topic_id, partition: id.index };
        let log = logs.open_log(directory, log_id, metadata.state.leader_epoch, config.log, now_ms).await?;
        log.set_journal_mode(config.flush.journal_mode());
        // As leader, a replica without its first segments would make its followers delete those records too.
        if log.has_lost_first_segments() && metadata.state.replicas.len() > 1 {
            log.close_without_flush().await;
            let path = log.directory().to_owned();
            return Err(LogError::Damaged { path, position: 0, problem: "its first segments are missing" });
        }
        // What has survived in the page cache alone must not be acknowledged to a producer that retries.
        if (!config.flush.write_caching || config.flush.messages < i64::MAX) && log.needs_sync() {
            log.flush().await?;
        }
        Ok(Self {
            id,
            broker,
            log,
            metadata: metadata.into(),
            role: Role::Changing.into(),
            high_watermark: HighWatermark::default(),
            flush: FlushState::new(config.flush),
            checkpoint: CheckpointState::default(),
            health: LogHealth::default(),
            purgatory: Purgatory::new(),
            queue: RefCell::default(),
            scheduled: Scheduled::default(),
            is_writing: false.into(),
            is_follower_failing: false.into(),
            is_deletion_failing: false.into(),
            leaders_offset_on_all_replicas: 0.into(),
            leaders_log_start_offset: 0.into(),
        })
    }

    pub fn id(&self) -> &PartitionId {
        &self.id
    }

    pub fn directory(&self) -> &Path {
        self.log.directory()
    }

    pub fn log_start_offset(&self) -> Offset {
        self.log.log_start_offset()
    }

    /// A follower reports the log start offset that is on its disk, since its leader acknowledges DeleteRecords by that.
    pub fn durable_log_start_offset(&self) -> Offset {
        self.log.durable_log_start_offset()
    }

    pub fn high_watermark(&self) -> Offset {
        self.log.high_watermark()
    }

    pub fn log_end_offset(&self) -> Offset {
        self.log.log_end_offset()
    }

    pub fn leader_epoch_at(&self, offset: Offset) -> Option<i32> {
        self.log.leader_epoch_at(offset)
    }

    pub fn size_bytes(&self) -> u64 {
        self.log.size_bytes()
    }

    pub fn is_compacted(&self) -> bool {
        self.log.is_compacted()
    }

    /// After a failed sync the log takes no more writes.
    pub fn has_failed(&self) -> bool {
        !self.log.is_writable()
    }

    /// Whether segments had to be deleted before a recovery point could say so.
    pub fn has_unrecorded_deletion(&self) -> bool {
        self.log.has_unrecorded_deletion()
    }

    pub fn is_damaged(&self) -> bool {
        self.health.is_damaged.get()
    }

    /// Whether no append, journal write or required flush is queued or in flight.
    pub fn is_idle(&self) -> bool {
        let Scheduled { append, await_journal, .. } = &self.scheduled;
        !(self.is_writing.get() || append.get() || await_journal.get() || self.flush.is_flush_scheduled())
    }

    pub fn is_leader_in(&self, leader_epoch: i32) -> bool {
        self.leader_in(leader_epoch).is_ok()
    }

    pub fn is_under_min_isr(&self) -> bool {
        self.leader().is_some_and(|leader| leader.is_under_min_isr())
    }

    pub(super) fn leader(&self) -> Option<RefMut<'_, LeaderState>> {
        RefMut::filter_map(self.role.borrow_mut(), |role| match role {
            Role::Leader(leader) => Some(leader),
            _ => None,
        })
        .ok()
    }

    pub(super) fn leader_in(&self, leader_epoch: i32) -> Result<RefMut<'_, LeaderState>, ErrorCode> {
        self.leader().filter(|leader| leader.leader_epoch == leader_epoch).ok_or(ErrorCode::NotLeaderOrFollower)
    }

    pub(super) fn with_leader_epochs<T>(&self, read: impl FnOnce(LeaderEpochs<'_>) -> T) -> T {
        let offsets = self.log.log_start_offset()..self.log.log_end_offset();
        read(LeaderEpochs { offsets, epochs: &self.log.leader_epochs() })
    }

    /// Takes note of a failure, logs it unless it has been logged before, and returns its code. Both codes make a client
    /// ask again.
    pub(super) fn storage_error(&self, action: &str, error: &LogError) -> ErrorCode {
        match error {
            LogError::Gone => return ErrorCode::NotLeaderOrFollower,
            LogError::Failed => {}
            LogError::Damaged { .. } if self.health.is_damaged.replace(true) => {}
            _ => tracing::error!(directory = %self.directory().display(), %error, "cannot {action}"),
        }
        ErrorCode::KafkaStorageError
    }
}
