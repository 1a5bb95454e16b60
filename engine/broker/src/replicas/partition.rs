//! A replica on its core, which carries out the replica's effects. An idle partition has no task and no timer.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use async_lock::Semaphore;
use logwheel_replica::{CheckpointReason, Effects, FetchPosition, LeaderResponse, Replica, TICK_INTERVAL};
use logwheel_runtime::{Signal, TaskQueue, now, prefetch, sleep, spawn, spawn_into, yield_if_due};
use logwheel_storage::RingDisk;
use rustc_hash::FxHashSet;
use tokio::sync::Notify;

use super::{
    append_scheduler::{AppendScheduler, Appendable},
    produce_waiter::ProduceWaiter,
};
use crate::{
    clock::now_ms,
    metadata::{MetadataView, PartitionKey},
    metrics::CoreMetrics,
};

/// A core scans this much in about a tenth of a second, so it is a fair amount to leave to a start after a crash.
const HEAVY_LOAD_BYTES: usize = 256 << 20;
/// Syncs that are in flight together share the file system's journal commits. This many leave half of a ring's workers
/// to appends.
pub(super) const MAX_CONCURRENT_MAINTENANCE: usize = 32;

pub(super) struct Partition {
    pub replica: Replica<RingDisk, ProduceWaiter>,
    /// This is the index of the log's directory in `log.dirs`.
    pub log_dir: usize,
    executor: &'static EffectExecutor,
    /// This is notified whenever a write or a flush ends.
    work_ended: Signal,
    is_damage_counted: Cell<bool>,
}

/// The partitions of one core share this in order to carry out their effects.
pub(super) struct EffectExecutor {
    metadata: &'static MetadataView,
    pub metrics: &'static CoreMetrics,
    append_scheduler: AppendScheduler<Partition>,
    /// Each append or sync in flight holds a file open, so their number is bounded like the file cache's.
    file_permits: Semaphore,
    /// Deletions and recovery points take one of these first, so that they never hold more than half of the file permits.
    maintenance_permits: Semaphore,
    awaiting_journal: RefCell<Vec<Rc<Partition>>>,
    /// This counts the appends that wait for room in a journal.
    pushed_back: Cell<usize>,
    due_for_tick: RefCell<Vec<Rc<Partition>>>,
    /// These partitions may have a command for the controller, which the lifecycle is told through `command_ready`.
    pub with_commands: RefCell<FxHashSet<PartitionKey>>,
    command_ready: Arc<Notify>,
    /// The core has appended this much since the cleaner last took the count.
    appended_bytes: Cell<usize>,
    load_is_heavy: Signal,
}

/// The state of a thousand partitions does not fit in the CPU's cache, so a loop over many loads those that lie ahead.
pub(crate) struct Prefetcher(pub(super) Vec<Rc<Partition>>);

impl Prefetcher {
    /// A partition is loaded in three steps, one for each pointer that must be followed.
    pub fn prefetch_after(&self, index: usize) {
        if let Some(partition) = self.0.get(index + 3) {
            prefetch(Rc::as_ptr(partition));
        }
        if let Some(partition) = self.0.get(index + 2) {
            partition.replica.prefetch_log();
        }
        if let Some(partition) = self.0.get(index + 1) {
            partition.replica.prefetch_log_end();
        }
    }
}

impl EffectExecutor {
    pub fn new(
        metadata: &'static MetadataView,
        metrics: &'static CoreMetrics,
        max_busy_files: usize,
        command_ready: Arc<Notify>,
    ) -> Self {
        Self {
            metadata,
            metrics,
            append_scheduler: AppendScheduler::new(),
            file_permits: Semaphore::new(max_busy_files),
            maintenance_permits: Semaphore::new((max_busy_files / 2).clamp(1, MAX_CONCURRENT_MAINTENANCE)),
            awaiting_journal: RefCell::default(),
            pushed_back: Cell::new(0),
            due_for_tick: RefCell::default(),
            with_commands: RefCell::default(),
            command_ready,
            appended_bytes: Cell::new(0),
            load_is_heavy: Signal::default(),
        }
    }

    pub fn announce_command(&self, key: PartitionKey) {
        if self.with_commands.borrow_mut().insert(key) {
            self.command_ready.notify_one();
        }
    }

    pub fn count_appended(&self, bytes: usize) {
        let before = self.appended_bytes.replace(self.appended_bytes.get() + bytes);
        if before < HEAVY_LOAD_BYTES && self.appended_bytes.get() >= HEAVY_LOAD_BYTES {
            self.load_is_heavy.notify();
        }
    }

    /// Returns `delay` after the core has appended enough for an extra round of checkpoints, and starts the count again.
    pub async fn until_heavy_load(&self, delay: Duration) {
        self.load_is_heavy.until(|| self.appended_bytes.get() >= HEAVY_LOAD_BYTES).await;
        sleep(delay).await;
        self.appended_bytes.set(0);
    }

    pub fn on_journal_write(&self) {
        let awaiting = Prefetcher(self.awaiting_journal.take());
        self.awaiting_journal.borrow_mut().reserve(awaiting.0.len());
        for (index, partition) in awaiting.0.iter().enumerate() {
            awaiting.prefetch_after(index);
            partition.run(partition.replica.on_journal_write());
            partition.work_ended.notify();
        }
    }

    /// All the partitions that ask within one interval share a task and a timer.
    fn schedule_tick(&'static self, partition: Rc<Partition>) {
        let mut due = self.due_for_tick.borrow_mut();
        due.push(partition);
        if due.len() > 1 {
            return;
        }
        spawn_into(TaskQueue::Background, async move {
            sleep(TICK_INTERVAL).await;
            for partition in self.due_for_tick.take() {
                partition.run(partition.replica.tick(now()));
                yield_if_due().await;
            }
        });
    }
}

impl Partition {
    pub fn new(
        replica: Replica<RingDisk, ProduceWaiter>,
        log_dir: usize,
        executor: &'static EffectExecutor,
    ) -> Rc<Self> {
        Rc::new(Self { replica, log_dir, executor, work_ended: Signal::default(), is_damage_counted: false.into() })
    }

    pub fn key(&self) -> PartitionKey {
        PartitionKey { topic_id: self.replica.id().topic_id, index: self.replica.id().index }
    }

    /// Replies are sent at once, and all other work is scheduled.
    pub fn run(self: &Rc<Self>, effects: Effects<ProduceWaiter>) {
        let Effects {
            replies,
            append,
            await_journal,
            flush,
            flush_timer,
            checkpoint,
            follow_log_start,
            probe,
            check_whole_log,
            tick,
            controller_command,
            flushes,
            has_appended,
        } = effects;
        for (waiter, result) in replies {
            waiter.complete(result);
        }
        if append {
            self.executor.append_scheduler.schedule(self.clone());
        }
        if await_journal {
            self.executor.awaiting_journal.borrow_mut().push(self.clone());
        }
        if has_appended {
            // Batches that wait for the same write count as one append.
            self.executor.metrics.appends.add(await_journal.into());
            self.executor.metrics.appended_batches.add(1);
        }
        if flush {
            self.start_flush();
        }
        if let Some(delay) = flush_timer {
            self.start_flush_timer(delay);
        }
        if checkpoint {
            self.in_background(async |replica| replica.checkpoint(CheckpointReason::SegmentRoll).await);
        }
        if follow_log_start {
            self.in_background(async |replica| replica.follow_log_start().await);
        }
        if check_whole_log {
            self.in_background(async |replica| replica.check_whole_log().await);
        }
        if probe {
            let partition = self.clone();
            spawn_into(TaskQueue::Background, async move {
                partition.run_with_file(async || partition.replica.probe().await).await;
            });
        }
        if tick {
            self.executor.schedule_tick(self.clone());
        }
        if controller_command {
            self.executor.announce_command(self.key());
        }
        if self.replica.is_damaged() && !self.is_damage_counted.replace(true) {
            self.executor.metrics.damaged_logs.add(1);
        }
        self.executor.metrics.syncs.add(flushes.into());
    }

    /// Passes the result of a read through. A read may have found damage, which the controller must hear of.
    pub fn after_read<T, E>(self: &Rc<Self>, result: Result<T, E>) -> Result<T, E> {
        result.inspect_err(|_| self.run(self.replica.after_log_error()))
    }

    /// Runs an operation that writes or syncs, and so holds a file open.
    async fn run_with_file(self: &Rc<Self>, operation: impl AsyncFnOnce() -> Effects<ProduceWaiter>) {
        let _permit = self.executor.file_permits.acquire().await;
        self.run(operation().await);
        self.work_ended.notify();
    }

    /// Runs an operation that deletes records or writes a recovery point. Any number may be started at once.
    pub async fn maintain<T>(&self, operation: impl AsyncFnOnce(&Replica<RingDisk, ProduceWaiter>) -> T) -> T {
        let _maintenance_permit = self.executor.maintenance_permits.acquire().await;
        let _file_permit = self.executor.file_permits.acquire().await;
        operation(&self.replica).await
    }

    /// A full journal pushes back here. Producers then wait too, since their requests hold the connections' memory.
    async fn until_journal_has_room(&self, bytes: usize) {
        if !self.replica.is_journal_pushing_back(bytes) {
            return;
        }
        let EffectExecutor { pushed_back, metrics, .. } = self.executor;
        if pushed_back.replace(pushed_back.get() + 1) == 0 {
            metrics.journal_push_back.start();
        }
        self.replica.until_journal_has_room(bytes).await;
        if pushed_back.replace(pushed_back.get() - 1) == 1 {
            metrics.journal_push_back.stop();
        }
    }

    fn start_flush(self: &Rc<Self>) {
        let partition = self.clone();
        spawn(async move { partition.run_with_file(async || partition.replica.flush().await).await });
    }

    fn start_flush_timer(self: &Rc<Self>, delay: Duration) {
        // A long `flush.ms` must not keep a deleted partition alive.
        let partition = Rc::downgrade(self);
        spawn(async move {
            sleep(delay).await;
            if let Some(partition) = partition.upgrade() {
                partition.run_with_file(async || partition.replica.flush_on_timer(delay).await).await;
            }
        });
    }

    fn in_background(
        self: &Rc<Self>,
        operation: impl AsyncFnOnce(&Replica<RingDisk, ProduceWaiter>) -> Effects<ProduceWaiter> + 'static,
    ) {
        let partition = self.clone();
        spawn_into(TaskQueue::Background, async move { partition.run(partition.maintain(operation).await) });
    }

    /// Returns whether the follower took the response in.
    pub async fn process_leader_response(
        self: &Rc<Self>,
        leader_epoch: i32,
        position: FetchPosition,
        response: &LeaderResponse,
    ) -> bool {
        if !response.records.is_empty() || response.divergence.is_some() {
            self.until_journal_has_room(response.records.len()).await;
        }
        // Most replies bring no records, and must not wait for a permit behind those that do.
        let _permit = if response.records.is_empty() { None } else { Some(self.executor.file_permits.acquire().await) };
        let (is_processed, effects) =
            self.replica.process_leader_response(leader_epoch, position, response, now_ms()).await;
        self.executor.count_appended(response.records.len());
        self.run(effects);
        self.work_ended.notify();
        is_processed
    }

    /// Returns once a follower's journal has written what it fetched, or it has another role.
    pub async fn until_fetched_is_journaled(&self, leader_epoch: i32) {
        self.work_ended.until(|| !(self.replica.awaits_journal() && self.replica.is_follower_in(leader_epoch))).await;
    }

    pub async fn until_idle(&self) {
        self.work_ended.until(|| self.replica.is_idle()).await;
    }
}

impl Appendable for Partition {
    async fn append_queued(self: &Rc<Self>) {
        let EffectExecutor { metadata, metrics, .. } = self.executor;
        let append = async || {
            metrics.appends.add(1);
            metrics.appended_batches.add(self.replica.queued_batches());
            self.replica.append_queued(now_ms(), || metadata.may_be_stale()).await
        };
        self.until_journal_has_room(self.replica.queued_bytes()).await;
        self.run_with_file(append).await;
    }
}
