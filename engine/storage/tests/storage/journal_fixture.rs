//! This fixture runs a log manager on the faulty disk, and does its journals' work as a host would.

use std::{
    cell::Cell,
    path::PathBuf,
    pin::{Pin, pin},
    rc::Rc,
    task::{Context, Poll, Waker},
};

use logwheel_faulty_disk::FaultyDisk;
use logwheel_protocol::batch::Batch;
use logwheel_storage::{
    CleanerSetup, JournalConfig, JournalMode, Log, LogConfig, LogError, LogFiles, LogId, LogManager,
};
use uuid::Uuid;

use crate::fixture::{checking_at, is_next};

pub type TestManager = LogManager<FaultyDisk>;
pub type JournaledLog = Rc<Log<FaultyDisk>>;

/// With these sizes a few dozen batches fill a journal.
pub const SMALL_JOURNAL: JournalConfig = JournalConfig {
    block_bytes: 128,
    max_entry_bytes: 1_024,
    max_append_bytes: [500, 300],
    min_file_bytes: 1_024,
    max_file_bytes: 2_048,
    max_bytes: [16 << 10, 8 << 10],
    disk_divisor: 8,
    write_behind_bytes: 600,
    tail_memory_bytes: 4_000,
    max_concurrent_syncs: 2,
    secret: 7,
};

pub fn log_id(partition: i32) -> LogId {
    LogId { topic_id: Uuid::from_u128(1), partition }
}

pub fn directory_of(id: LogId) -> PathBuf {
    format!("/data/t-{}", id.partition).into()
}

/// This stands for one run of the broker. Dropping it is kill -9.
pub struct Process {
    pub disk: FaultyDisk,
    pub logs: Rc<TestManager>,
    pub entries_written: Rc<Cell<usize>>,
    tasks: Vec<Pin<Box<dyn Future<Output = ()>>>>,
}

impl Process {
    /// Entries are written and files prepared. Tails are written and checkpoints made only if a test asks.
    pub fn start(disk: &FaultyDisk, core: usize) -> Self {
        let files = LogFiles::with_cleaner(disk.clone(), 3, CleanerSetup { reserve: None, hash_secret: [7; 16] });
        let logs = Rc::new(LogManager::new(files, "/data/journal".into(), core, SMALL_JOURNAL));
        let mut process = Self { disk: disk.clone(), logs, entries_written: Rc::default(), tasks: Vec::new() };
        for mode in [JournalMode::Synced, JournalMode::Synced, JournalMode::Cached] {
            let entries_written = process.entries_written.clone();
            process.repeat(async move |logs| {
                logs.write_next_entry(mode).await;
                entries_written.update(|count| count + 1);
            });
        }
        for mode in JournalMode::ALL {
            process.repeat(async move |logs| drop(logs.prepare_next_file(mode).await));
        }
        process
    }

    pub fn repeat(&mut self, work: impl AsyncFn(&TestManager) + 'static) {
        let logs = self.logs.clone();
        self.tasks.push(Box::pin(async move {
            loop {
                work(&logs).await;
            }
        }));
    }

    /// Returns `None` if the disk crashes first.
    pub fn run<T>(&mut self, future: impl Future<Output = T>) -> Option<T> {
        let mut future = pin!(future);
        let context = &mut Context::from_waker(Waker::noop());
        for _ in 0..1_000_000 {
            if self.disk.0.borrow().has_crashed {
                return None;
            }
            if let Poll::Ready(output) = future.as_mut().poll(context) {
                return Some(output);
            }
            self.tasks.retain_mut(|task| task.as_mut().poll(context).is_pending());
        }
        panic!("the future never ends");
    }

    pub fn replay(&mut self) -> Option<Result<u64, LogError>> {
        let logs = self.logs.clone();
        self.run(logs.replay_journals(|_| true, |id| Some(directory_of(id))))
    }

    pub fn open(&mut self, partition: i32, epoch: i32, config: LogConfig) -> Option<Result<JournaledLog, LogError>> {
        let logs = self.logs.clone();
        let id = log_id(partition);
        self.run(logs.open_log(directory_of(id), id, epoch, config, 0))
    }
}

/// Appends as a replica does, and returns whether that succeeded.
pub async fn append(log: &JournaledLog, mut batch: Batch<bytes::BytesMut>, epoch: i32, is_also_cached: bool) -> bool {
    if log.try_append_as_leader(&mut batch, epoch, 0, is_also_cached, is_next).is_some() {
        return true;
    }
    log.until_journal_has_room(batch.size()).await;
    let mut is_appended = false;
    log.append_as_leader([(batch, ())].into_iter(), epoch, 0, checking_at(0), |(), result| {
        is_appended = result.is_ok()
    })
    .await;
    is_appended
}

pub async fn until_journaled(log: &JournaledLog) {
    std::future::poll_fn(|_| {
        log.on_journal_write();
        if log.awaits_journal() { Poll::Pending } else { Poll::Ready(()) }
    })
    .await;
}

/// Lets the process's other tasks run for a while.
pub async fn pass_polls(count: usize) {
    let mut polls = 0..count;
    std::future::poll_fn(|_| if polls.next().is_some() { Poll::Pending } else { Poll::Ready(()) }).await;
}
