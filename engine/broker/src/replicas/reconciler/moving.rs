//! Moves a replica to another of this broker's log directories (KIP-113).
//!
//! Each round seals the active segment and copies the sealed ones, while the replica goes on. Once little is left, the log is
//! closed, the rest is copied, and the log is opened in its new place. Produces wait meanwhile.

use std::{io, rc::Rc, sync::Arc, time::Duration};

use logwheel_protocol::{ErrorCode, Offset};
use logwheel_runtime::{TaskQueue, sleep, spawn_into, unblock};
use logwheel_storage::LogError;

use super::state::{LogMove, Reconciler};
use crate::{
    clock::now_ms,
    metadata::{PartitionKey, Throttling},
    replicas::{
        log_dirs::{FutureLog, SwapError},
        partition::Partition,
        partition_table::SlotState,
    },
};

const MAX_STEP_BYTES: usize = 4 << 20;
/// The log is closed once about this little is left to copy.
const MAX_BYTES_COPIED_WHILE_CLOSED: u64 = 16 << 20;
/// A file's time of change is only as fine as the kernel's tick, so a round begins this long after the sealing.
const ROUND_DELAY: Duration = Duration::from_millis(20);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// A log, or the future log of one that is moving, as DescribeLogDirs shows it.
#[derive(Clone)]
pub(crate) struct StoredLog {
    pub log_dir: usize,
    pub topic: Arc<str>,
    pub index: i32,
    pub bytes: u64,
    pub is_future: bool,
    pub offset_lag: Offset,
}

#[derive(Debug, thiserror::Error)]
enum MoveError {
    #[error("it has been cancelled")]
    Cancelled,
    #[error(transparent)]
    Copy(#[from] io::Error),
    #[error(transparent)]
    Log(#[from] LogError),
}

struct MoveJob {
    reconciler: &'static Reconciler,
    partition: Rc<Partition>,
    log_move: Rc<LogMove>,
    /// This is `None` before the future log has been made, and while a helper thread works on it.
    future: Option<FutureLog>,
}

impl Reconciler {
    /// A target that the log is in already cancels its move.
    pub fn start_move(&'static self, key: PartitionKey, target: usize) -> Result<(), ErrorCode> {
        let mut moves = self.moves.by_partition.borrow_mut();
        if moves.get(&key).is_some_and(|log_move| log_move.target == target) {
            return Ok(());
        }
        // Kafka's tool asks again after this code, until the replica has been made.
        let not_open = |code| if code == ErrorCode::KafkaStorageError { code } else { ErrorCode::ReplicaNotAvailable };
        let partition = self.table.online(key).map_err(not_open)?;
        moves.remove(&key);
        if partition.log_dir != target {
            let copied_offset = partition.replica.log_start_offset().into();
            let log_move =
                Rc::new(LogMove { partition: partition.clone(), target, copied_bytes: 0.into(), copied_offset });
            moves.insert(key, log_move.clone());
            drop(moves);
            spawn_into(TaskQueue::Background, MoveJob { reconciler: self, partition, log_move, future: None }.run());
        }
        Ok(())
    }

    pub fn stored_logs(&self) -> Vec<StoredLog> {
        let moves = self.moves.by_partition.borrow();
        let swapping = moves.values().map(|log_move| log_move.partition.clone());
        let mut logs = Vec::new();
        for partition in self
            .table
            .all_online()
            .into_iter()
            .chain(swapping.filter(|partition| self.table.online(partition.key()).is_err()))
        {
            let replica = &partition.replica;
            let current = StoredLog {
                log_dir: partition.log_dir,
                topic: replica.id().topic.clone(),
                index: replica.id().index,
                bytes: replica.size_bytes(),
                is_future: false,
                offset_lag: 0,
            };
            if let Some(log_move) = moves.get(&partition.key()).filter(|log_move| log_move.target != partition.log_dir)
            {
                logs.push(StoredLog {
                    log_dir: log_move.target,
                    bytes: log_move.copied_bytes.get().min(current.bytes),
                    is_future: true,
                    offset_lag: (replica.log_end_offset() - log_move.copied_offset.get()).max(0),
                    ..current.clone()
                });
            }
            logs.push(current);
        }
        logs
    }
}

impl MoveJob {
    async fn run(mut self) {
        let moves = &self.reconciler.moves;
        let _permit = moves.permits.acquire().await;
        let outcome = self.copy_and_swap().await;
        let id = self.partition.replica.id();
        let topic = &*id.topic;
        let target = self.reconciler.log_dirs.all[self.log_move.target].path().display();
        match outcome {
            Ok(()) => {
                tracing::info!(topic, partition = id.index, %target, "a replica has moved to another log directory")
            }
            Err(MoveError::Cancelled) => {}
            Err(error) => {
                tracing::error!(topic, partition = id.index, %target, %error, "cannot move a replica to another log directory")
            }
        }
        if self.is_listed() {
            moves.by_partition.borrow_mut().remove(&self.partition.key());
        }
        if let Some(future) = self.future
            && let Err(error) = unblock(move || future.clean_up()).await
        {
            tracing::error!(%error, "cannot delete what a move between log directories has left");
        }
    }

    fn is_listed(&self) -> bool {
        let moves = self.reconciler.moves.by_partition.borrow();
        moves.get(&self.partition.key()).is_some_and(|listed| Rc::ptr_eq(listed, &self.log_move))
    }

    /// A log that has failed, or is being repaired, is not what has been copied any more.
    fn check_is_wanted(&self) -> Result<(), MoveError> {
        let online = self.reconciler.table.online(self.partition.key());
        if !self.is_listed() || !online.is_ok_and(|online| Rc::ptr_eq(&online, &self.partition)) {
            return Err(MoveError::Cancelled);
        }
        if self.partition.replica.has_failed() { Err(LogError::Failed.into()) } else { Ok(()) }
    }

    async fn on_helper_thread<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut FutureLog) -> T + Send + 'static,
    ) -> T {
        let mut future = self.future.take().expect("the future log has been made");
        let (outcome, future) = unblock(move || (work(&mut future), future)).await;
        self.future = Some(future);
        outcome
    }

    async fn copy_and_swap(&mut self) -> Result<(), MoveError> {
        self.check_is_wanted()?;
        let all = &self.reconciler.log_dirs.all;
        let id = self.partition.replica.id().clone();
        let from = &all[self.partition.log_dir];
        let to = &all[self.log_move.target];
        self.future = Some(unblock(move || FutureLog::create(&id, from, to)).await?);
        let mut sealed_bytes = self.copy_round().await?;
        loop {
            self.check_is_wanted()?;
            let replica = &self.partition.replica;
            let is_being_repaired =
                self.reconciler.table.slot(self.partition.key()).is_some_and(|slot| slot.is_open_scheduled);
            if replica.size_bytes().saturating_sub(sealed_bytes) > MAX_BYTES_COPIED_WHILE_CLOSED {
                sealed_bytes = self.copy_round().await?;
            } else if is_being_repaired || replica.controller_command().is_some() {
                // The replica that is opened would not know of an ISR expansion that this one has proposed.
                sleep(POLL_INTERVAL).await;
            } else {
                return self.swap_and_reopen().await;
            }
        }
    }

    /// Returns how large the log was when the round began.
    async fn copy_round(&mut self) -> Result<u64, MoveError> {
        let end = self.partition.maintain(async |replica| replica.seal_segments().await).await?;
        let sealed_bytes = self.partition.replica.size_bytes();
        sleep(ROUND_DELAY).await;
        self.on_helper_thread(move |future| future.begin_round(Some(end))).await?;
        loop {
            let reconciler = self.reconciler;
            let _turn = reconciler.moves.copy_turn.lock().await;
            self.check_is_wanted()?;
            let throttle = self.reconciler.cache.borrow().throttles.log_dirs.clone();
            let mut step_bytes = MAX_STEP_BYTES;
            if let Some(throttle) = &throttle {
                if !throttle.pause().is_zero() {
                    sleep(throttle.pause().min(POLL_INTERVAL)).await;
                    continue;
                }
                step_bytes = step_bytes.min(throttle.step_bytes());
            }
            let Some(bytes) = self.on_helper_thread(move |future| future.copy_some(step_bytes as u64)).await? else {
                break;
            };
            self.log_move.copied_bytes.update(|copied| copied + bytes);
            if let Some(throttle) = throttle {
                throttle.count(Throttling::Limited, bytes as usize);
            }
        }
        self.log_move.copied_offset.set(end);
        Ok(sealed_bytes)
    }

    /// Whatever becomes of the swap, the log is opened again where it then is.
    async fn swap_and_reopen(&mut self) -> Result<(), MoveError> {
        let reconciler = self.reconciler;
        let key = self.partition.key();
        let id = self.partition.replica.id().clone();
        let cache = reconciler.cache.borrow().clone();
        let replica = cache.local_replica(key).ok_or(MoveError::Cancelled)?;
        let _work = reconciler.log_dirs.opening.begin(&id.topic);
        {
            let mut slot = reconciler.table.slot(key).expect("the partition is online");
            slot.state = SlotState::Opening(Default::default());
            slot.is_in_use_by_job = true;
            slot.is_open_scheduled = true;
        }
        reconciler.fetchers.remove(key);
        let swapped = self.close_and_swap().await;
        let reopen = async || {
            reconciler.release_closed_logs(&id).await?;
            reconciler.open_log(&cache, replica, id.clone()).await
        };
        let opened = reopen().await;
        reconciler.end_job(key, &id, opened).await;
        swapped
    }

    async fn close_and_swap(&mut self) -> Result<(), MoveError> {
        let reconciler = self.reconciler;
        let partition = self.partition.clone();
        let target = self.log_move.target;
        partition.until_idle().await;
        partition.run(partition.replica.stop(ErrorCode::NotLeaderOrFollower, now_ms()));
        partition.until_idle().await;
        partition.replica.close().await?;
        // Replay would otherwise make the log again in the directory that it has left.
        reconciler.logs[partition.log_dir].release_closed_logs().await?;
        self.on_helper_thread(FutureLog::complete).await?;
        let from = &reconciler.log_dirs.all[partition.log_dir];
        let to = &reconciler.log_dirs.all[target];
        let id = partition.replica.id().clone();
        let swapped = self.on_helper_thread(move |future| future.swap(&id, from, to)).await;
        let id = partition.replica.id();
        match swapped {
            Ok(()) => reconciler.log_dirs.set_place(id, Some(target)),
            Err(SwapError::NotBegun(error)) => return Err(error.into()),
            Err(SwapError::HalfDone(error)) => {
                reconciler.log_dirs.mark_half_swapped(id);
                return Err(error.into());
            }
        }
        Ok(())
    }
}
