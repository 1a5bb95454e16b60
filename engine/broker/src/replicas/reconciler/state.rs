//! What the reconciler holds, how it takes in a delta, and its jobs.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::Arc,
};

use async_lock::{Mutex, Semaphore};
use futures_util::{StreamExt, stream};
use logwheel_cluster::{Command, PartitionId, min_isr};
use logwheel_protocol::{ErrorCode, Offset};
use logwheel_replica::{LocalBroker, Repair, ReplicaMetadata, report_command};
use logwheel_runtime::{TaskQueue, spawn_into, yield_if_due};
use logwheel_storage::{CloseOutcome, LogError, LogManager, RingDisk};
use rustc_hash::FxHashMap;

use crate::{
    clock::now_ms,
    config::BrokerConfig,
    metadata::{LocalReplica, MetadataCache, MetadataDelta, MetadataView, PartitionKey},
    replicas::{
        fetcher::ReplicaFetchers,
        job_queue::JobQueue,
        log_dirs::{LogDirs, TopicWorkGuard},
        partition::{EffectExecutor, Partition},
        partition_table::{PartitionTable, Slot, SlotState},
    },
};

/// This many jobs keep a disk busy, with few files open.
const MAX_CONCURRENT_JOBS: usize = 16;
/// Small logs spend most of a move between directories waiting, so this many move at a time.
const MAX_CONCURRENT_MOVES: usize = 8;

pub(in crate::replicas) struct Reconciler {
    core: usize,
    pub(super) config: &'static BrokerConfig,
    pub(super) table: &'static PartitionTable,
    pub(super) executor: &'static EffectExecutor,
    pub(super) log_dirs: Arc<LogDirs>,
    pub(super) logs: &'static [LogManager<RingDisk>],
    pub(super) fetchers: ReplicaFetchers,
    /// The partitions are in line with this cache, which is ahead of the one that requests are routed by.
    pub(super) cache: RefCell<Arc<MetadataCache>>,
    jobs: RefCell<JobQueue<Job>>,
    worker_count: Cell<usize>,
    last_generation: Cell<u64>,
    pub(super) awaiting_retry: RefCell<Vec<Opening>>,
    pub(super) moves: LogMoves,
}

/// A replica's move to another log directory.
pub(super) struct LogMove {
    pub partition: Rc<Partition>,
    pub target: usize,
    pub copied_bytes: Cell<u64>,
    /// The copy holds the segments before this offset.
    pub copied_offset: Cell<Offset>,
}

pub(super) struct LogMoves {
    /// A move stops once it is no longer listed here.
    pub by_partition: RefCell<FxHashMap<PartitionKey, Rc<LogMove>>>,
    pub permits: Semaphore,
    /// Moves take turns at one helper thread, which leaves the other to the rest of the core's work.
    pub copy_turn: Mutex<()>,
}

#[derive(Clone, Copy)]
pub(super) struct Opening {
    pub key: PartitionKey,
    pub generation: u64,
    /// With a repair, the log is first closed if it is open.
    pub repair: Option<Repair>,
}

pub(super) enum Job {
    Open(Opening, TopicWorkGuard),
    Delete(PartitionKey),
}

impl Reconciler {
    pub fn new(
        core: usize,
        config: &'static BrokerConfig,
        metadata: &'static MetadataView,
        table: &'static PartitionTable,
        executor: &'static EffectExecutor,
        log_dirs: Arc<LogDirs>,
        logs: &'static [LogManager<RingDisk>],
    ) -> Self {
        Self {
            core,
            config,
            table,
            executor,
            log_dirs,
            logs,
            fetchers: ReplicaFetchers::new(config, metadata),
            cache: RefCell::default(),
            jobs: JobQueue::new().into(),
            worker_count: Cell::new(0),
            last_generation: Cell::new(0),
            awaiting_retry: RefCell::default(),
            moves: LogMoves {
                by_partition: RefCell::default(),
                permits: Semaphore::new(MAX_CONCURRENT_MOVES),
                copy_turn: Mutex::new(()),
            },
        }
    }

    pub async fn apply(&'static self, delta: &MetadataDelta) {
        // The first delta lists the partitions that the broker had before it started. All later ones are new.
        let is_first = self.cache.replace(delta.cache.clone()).image.offset == 0;
        let mut jobs = Vec::new();
        for replica in delta.deleted_replicas().filter(|replica| replica.route.core == self.core) {
            jobs.extend(self.begin_deleting(replica.route.key, ErrorCode::UnknownTopicOrPartition));
            yield_if_due().await;
        }
        for (key, _) in delta.removed_replicas().filter(|(_, core)| *core == self.core) {
            jobs.extend(self.begin_deleting(key, ErrorCode::NotLeaderOrFollower));
            yield_if_due().await;
        }
        let mut after_deletion = Vec::new();
        for replica in delta.changed_replicas().filter(|replica| replica.route.core == self.core) {
            let key = replica.route.key;
            let topic = &replica.cached.topic;
            if self.table.slot(key).is_some() {
                self.update(key);
            } else {
                let job = self.add_slot(replica, is_first);
                if self.log_dirs.deleting.is_pending(&topic.name) {
                    after_deletion.push((topic.name.clone(), job));
                } else {
                    jobs.push(job);
                }
            }
            yield_if_due().await;
        }
        self.start_jobs(jobs);
        if !after_deletion.is_empty() {
            self.start_jobs_after_deletion(after_deletion);
        }
    }

    /// Returns the job that opens the new slot's log.
    pub(super) fn add_slot(&self, replica: LocalReplica<'_>, owns_directory: bool) -> Job {
        let key = replica.route.key;
        let id = PartitionId::of(&replica.cached.topic, key.index);
        let work = self.log_dirs.opening.begin(&id.topic);
        self.last_generation.update(|generation| generation + 1);
        let generation = self.last_generation.get();
        let slot = Slot {
            has_damaged_copy: owns_directory && self.log_dirs.had_damaged_copy(&id),
            id,
            generation,
            state: SlotState::Opening(Default::default()),
            owns_directory,
            is_in_use_by_job: false,
            is_open_scheduled: true,
        };
        self.table.insert(key, slot);
        Job::Open(Opening { key, generation, repair: None }, work)
    }

    /// A topic that has been deleted and created again needs the directories of its predecessor, on whichever cores.
    fn start_jobs_after_deletion(&'static self, jobs: Vec<(Arc<str>, Job)>) {
        spawn_into(TaskQueue::Background, async move {
            for (topic, _) in &jobs {
                self.log_dirs.deleting.until_finished(topic).await;
            }
            self.start_jobs(jobs.into_iter().map(|(_, job)| job).collect());
        });
    }

    /// Hands a partition the latest metadata. One that is still opening gets it when it has opened.
    pub(super) fn update(&'static self, key: PartitionKey) {
        let cache = self.cache.borrow();
        let Some(replica) = cache.local_replica(key) else { return };
        match self.table.online(key) {
            Ok(partition) => {
                let metadata = self.replica_metadata(&cache, replica);
                partition.run(partition.replica.apply_metadata(metadata, replica.cached.config.replica, now_ms()));
                self.fetchers.assign(&partition, replica.state, &cache.image);
            }
            Err(ErrorCode::KafkaStorageError) => self.executor.announce_command(key),
            Err(_) => return,
        }
        self.maybe_repair(key, replica.state);
    }

    pub(super) fn replica_metadata(&self, cache: &MetadataCache, replica: LocalReplica<'_>) -> ReplicaMetadata {
        let min_isr = min_isr(&cache.image, &replica.cached.topic, replica.state, self.config.node_id);
        ReplicaMetadata { state: replica.state.clone(), min_isr }
    }

    pub(super) fn local_broker(&self) -> LocalBroker {
        let node = self.config.node_id;
        let epoch = self.cache.borrow().image.brokers[&node].epoch;
        LocalBroker { node, epoch, max_follower_lag: self.config.cluster.max_lag }
    }

    /// Returns what the partition wants of the controller now.
    pub fn controller_command(&self, key: PartitionKey) -> Option<Command> {
        let slot = self.table.slot(key)?;
        match &slot.state {
            SlotState::Online(partition) => partition.replica.controller_command(),
            SlotState::Offline(fault) => report_command(
                &slot.id,
                self.cache.borrow().local_replica(key)?.state,
                self.local_broker(),
                fault.clone(),
            ),
            SlotState::Opening(_) | SlotState::Deleting { .. } => None,
        }
    }

    pub(super) fn start_jobs(&'static self, jobs: Vec<Job>) {
        let new_workers = jobs.len().min(MAX_CONCURRENT_JOBS - self.worker_count.get());
        self.jobs.borrow_mut().push_batch(jobs);
        self.worker_count.update(|count| count + new_workers);
        for _ in 0..new_workers {
            spawn_into(TaskQueue::Background, async move {
                let next_job = || self.jobs.borrow_mut().pop();
                while let Some(job) = next_job() {
                    match job {
                        Job::Open(opening, work) => self.open(opening, work).await,
                        Job::Delete(key) => self.delete(key).await,
                    }
                    yield_if_due().await;
                }
                self.worker_count.update(|count| count - 1);
            });
        }
    }

    /// Waits for the jobs and appends that have begun, and flushes every log. No delta may follow.
    pub async fn close_all(&self) -> Vec<Result<CloseOutcome, LogError>> {
        self.log_dirs.deleting.until_all_finished().await;
        self.log_dirs.opening.until_all_finished().await;
        self.fetchers.stop_all();
        let close = async |partition: Rc<Partition>| {
            partition.until_idle().await;
            partition.run(partition.replica.stop(ErrorCode::NotLeaderOrFollower, now_ms()));
            partition.replica.close().await.inspect_err(|error| {
                tracing::error!(directory = %partition.replica.directory().display(), %error, "cannot close");
            })
        };
        stream::iter(self.table.take_online()).map(close).buffer_unordered(MAX_CONCURRENT_JOBS).collect().await
    }
}
