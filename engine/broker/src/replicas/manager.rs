//! The replica manager: one core's partitions, as the rest of the broker sees them.

use std::sync::Arc;

use bytes::BytesMut;
use logwheel_cluster::{Command, MetadataImage, PartitionId};
use logwheel_protocol::batch::{Batch, ProducerSequence};
use logwheel_replica::{Acks, AppendOrigin};
use logwheel_runtime::PerCore;
use logwheel_storage::{
    CleanerSetup, CloseOutcome, JournalConfig, JournalMode, JournalTasks, JournalUsage, LogError, LogFiles, LogId,
    LogManager, RingDisk,
};
use rustc_hash::FxHashMap;
use tokio::sync::Notify;

use super::{
    cleaner::start_cleaner,
    journal_host::CorePartitions,
    log_dirs::{LogDir, LogDirs, start_probing},
    partition::{EffectExecutor, Prefetcher},
    partition_table::{PartitionTable, RoutedBatch, Slot, SlotState},
    produce_waiter::ProduceWaiter,
    reconciler::{Reconciler, StoredLog},
    scrubber::start_scrubber,
};
use crate::{
    clock::now_ms,
    config::{BrokerConfig, IoMode},
    file_limits::FileLimits,
    metadata::{CachedTopic, LocalReplica, MetadataDelta, MetadataView, PartitionKey, Route},
    metrics::{CoreMetrics, LogSnapshot, PartitionCounts},
};

/// In `hybrid` mode, larger appends still go through the ring, where its worker thread costs next to nothing.
const INLINE_WRITE_BYTES: usize = 256 << 10;

pub(crate) struct ReplicaManagerSetup {
    pub core: usize,
    pub all_cores: PerCore<ReplicaManager>,
    pub config: &'static BrokerConfig,
    pub metadata: &'static MetadataView,
    pub metrics: &'static CoreMetrics,
    pub log_dirs: Arc<LogDirs>,
    pub file_limits: FileLimits,
    /// This is notified when a partition has a new command for the controller.
    pub command_ready: Arc<Notify>,
}

pub(crate) struct ReplicaManager {
    pub core: usize,
    pub all_cores: PerCore<Self>,
    pub log_dirs: Arc<LogDirs>,
    pub(super) config: &'static BrokerConfig,
    pub(super) metadata: &'static MetadataView,
    pub(super) file_limits: FileLimits,
    pub(super) table: &'static PartitionTable,
    executor: &'static EffectExecutor,
    /// Each log directory has a manager, at the same index as in `log_dirs.all`.
    logs: &'static [LogManager<RingDisk>],
    pub(super) reconciler: Reconciler,
}

impl ReplicaManager {
    /// The manager lives as long as its core, which is until the process ends.
    pub fn start(setup: ReplicaManagerSetup) -> &'static Self {
        let ReplicaManagerSetup { core, all_cores, config, metadata, metrics, log_dirs, file_limits, command_ready } =
            setup;
        let table = &*Box::leak(Box::default());
        let executor = EffectExecutor::new(metadata, metrics, file_limits.busy_files_per_core, command_ready);
        let executor = &*Box::leak(Box::new(executor));
        let inline_write_bytes = if config.io_mode == IoMode::Hybrid { INLINE_WRITE_BYTES } else { 0 };
        let directory_count = log_dirs.all.len();
        let new_manager = |directory: &LogDir| {
            let cleaner = CleanerSetup::new(Some(directory.reserve.clone()));
            let cached_files = file_limits.cached_files_per_core / directory_count;
            let files = LogFiles::with_cleaner(RingDisk { inline_write_bytes }, cached_files, cleaner);
            let mut journal_config = JournalConfig::for_cores(all_cores.core_count());
            let max_syncs = (file_limits.busy_files_per_core / 2 / directory_count).max(1);
            journal_config.max_concurrent_syncs = journal_config.max_concurrent_syncs.min(max_syncs);
            LogManager::new(files, directory.journal_directory(), core, journal_config)
        };
        let logs = &*Vec::from_iter(log_dirs.all.iter().map(new_manager)).leak();
        for logs in logs {
            JournalTasks { logs, host: CorePartitions { table, executor } }.start();
        }
        let reconciler = Reconciler::new(core, config, metadata, table, executor, log_dirs.clone(), logs);
        start_cleaner(table, executor, config);
        start_scrubber(table, metrics, config, all_cores.core_count());
        all_cores.install(Self {
            core,
            all_cores,
            log_dirs,
            config,
            metadata,
            file_limits,
            table,
            executor,
            logs,
            reconciler,
        })
    }

    /// Replays this core's share of the journals that an earlier process has left, into the partitions that `image` knows.
    /// Every core must have done so before any is given a delta. Returns the bytes replayed.
    pub async fn replay_journals(&self, image: &MetadataImage) -> Result<u64, LogError> {
        let topics: FxHashMap<_, _> = image.topics.values().map(|topic| (topic.id, topic)).collect();
        let is_own = |core| core % self.all_cores.core_count() == self.core;
        let mut bytes = 0;
        for (place, (directory, logs)) in self.log_dirs.all.iter().zip(self.logs).enumerate() {
            let directory_of = |id: LogId| {
                let topic = topics.get(&id.topic_id)?;
                let is_kept = topic.partitions.get(id.partition as usize)?.keeps_log_on(self.config.node_id);
                is_kept.then(|| directory.partition_directory(&PartitionId::of(topic, id.partition)))
            };
            match logs.replay_journals(is_own, directory_of).await {
                Ok(replayed) => bytes += replayed,
                Err(error) if place == 0 => return Err(error),
                Err(error) => directory.keep_offline(&error),
            }
        }
        Ok(bytes)
    }

    /// From now on, a directory that fails takes the logs in it offline on every core.
    pub fn start_probing_log_dirs(&self) {
        let all_cores = self.all_cores;
        start_probing(&self.log_dirs, move |place| {
            for core in 0..all_cores.core_count() {
                all_cores.send(core, move |replicas| replicas.fail_logs_in(place));
            }
        });
    }

    fn fail_logs_in(&self, place: usize) {
        for partition in self.table.all_online().iter().filter(|partition| partition.log_dir == place) {
            partition.run(partition.replica.fail_log());
        }
    }

    /// Open replicas have their new roles on return. New ones are still opening, and deleted ones being deleted.
    pub async fn apply_delta(&'static self, delta: &MetadataDelta) {
        self.reconciler.apply(delta).await;
    }

    /// The core's cache must be without these topics by now, so that no late response counts for them again.
    pub fn forget_traffic_of(&self, deleted_topics: &[Arc<CachedTopic>]) {
        for cached in deleted_topics {
            self.executor.metrics.topic_bytes.remove(cached.topic.id);
        }
    }

    /// The waiter is completed when the batch has been acknowledged or rejected.
    pub fn append(
        &self,
        route: Route,
        batch: Batch<BytesMut>,
        origin: AppendOrigin,
        acks: Acks,
        waiter: ProduceWaiter,
        now_ms: i64,
    ) {
        match self.table.online(route.key) {
            Ok(partition) => {
                self.executor.count_appended(batch.size());
                partition.run(partition.replica.produce(route.leader_epoch, batch, origin, acks, waiter, now_ms));
            }
            Err(code) => match self.table.slot(route.key).as_deref_mut() {
                Some(Slot { state: SlotState::Opening(early), .. }) => {
                    early.waiting.push(RoutedBatch { leader_epoch: route.leader_epoch, batch, origin, acks, waiter });
                }
                _ => waiter.complete(Err(code.into())),
            },
        }
    }

    /// Looks up the partitions that a request is about to append to, unless there is only one, which prefetching cannot help.
    pub fn prefetcher(&self, keys: impl ExactSizeIterator<Item = PartitionKey>) -> Prefetcher {
        Prefetcher(if keys.len() > 1 {
            keys.filter_map(|key| self.table.online(key).ok()).collect()
        } else {
            Vec::new()
        })
    }

    /// Tells a partition of a batch that was rejected before it could get there, so that no later batch overtakes its retry.
    pub fn expect_sequence(&self, key: PartitionKey, sequence: ProducerSequence) {
        let Some(mut slot) = self.table.slot(key) else { return };
        match &mut slot.state {
            SlotState::Online(partition) => partition.replica.expect_sequence(sequence, now_ms()),
            SlotState::Opening(early) => early.rejected.record(sequence),
            SlotState::Offline(_) | SlotState::Deleting { .. } => {}
        }
    }

    pub fn is_offline(&self, key: PartitionKey) -> bool {
        self.table.slot(key).is_some_and(|slot| matches!(slot.state, SlotState::Offline(_)))
    }

    pub fn is_under_min_isr(&self, key: PartitionKey) -> bool {
        self.table.online(key).is_ok_and(|partition| partition.replica.is_under_min_isr())
    }

    /// Returns what this core's partitions want of the controller now. It visits only those that have asked.
    pub fn controller_commands(&self) -> Vec<Command> {
        let mut commands = Vec::new();
        self.executor.with_commands.borrow_mut().retain(|key| {
            let command = self.reconciler.controller_command(*key);
            let still_has_one = command.is_some();
            commands.extend(command);
            still_has_one
        });
        commands
    }

    /// A leader that is about to stop does this, so that its followers learn the high watermark.
    pub fn complete_follower_fetches(&self) {
        for partition in self.table.all_online() {
            partition.replica.complete_follower_fetches();
        }
    }

    /// Flushes and closes every log and empties the journals. Returns how each log has closed.
    pub async fn close_all(&self) -> Vec<Result<CloseOutcome, LogError>> {
        let mut closed = self.reconciler.close_all().await;
        for (directory, logs) in self.log_dirs.all.iter().zip(self.logs) {
            if directory.is_offline() {
                continue;
            }
            let emptied = logs.close().await.inspect_err(|error| tracing::error!(%error, "cannot empty the journal"));
            // A log that has failed is the likely cause, and has been counted.
            if closed.iter().all(Result::is_ok) {
                closed.extend(emptied.err().map(Err));
            }
        }
        closed
    }

    pub fn journal_usage(&self) -> [JournalUsage; 2] {
        JournalMode::ALL.map(|mode| self.logs.iter().map(|logs| logs.usage(mode)).sum())
    }

    pub fn tail_memory_bytes(&self) -> usize {
        self.logs.iter().map(LogManager::tail_memory_bytes).sum()
    }

    pub fn stored_logs(&self) -> Vec<StoredLog> {
        self.reconciler.stored_logs()
    }

    pub fn log_snapshots(&self) -> Vec<LogSnapshot> {
        let partitions = self.table.all_online();
        let snapshots = partitions.iter().map(|partition| &partition.replica).map(|replica| LogSnapshot {
            topic: replica.id().topic.clone(),
            partition: replica.id().index,
            bytes: replica.size_bytes(),
            high_watermark: replica.high_watermark(),
            last_stable_offset: replica.last_stable_offset(),
        });
        snapshots.collect()
    }

    pub fn partition_counts(&self) -> PartitionCounts {
        let cache = self.metadata.cache();
        let mut counts = PartitionCounts {
            offline: self.table.offline_count(),
            damaged: self.table.damaged_count(),
            ..PartitionCounts::default()
        };
        for key in self.table.keys() {
            let Some(LocalReplica { state, .. }) = cache.local_replica(key) else { continue };
            if state.leader == Some(self.config.node_id) {
                counts.led += 1;
                counts.under_min_isr += usize::from(self.is_under_min_isr(key));
                counts.under_replicated += usize::from(state.is_under_replicated());
            }
        }
        counts
    }
}
