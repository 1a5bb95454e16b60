//! The storage engine as the broker runs it: logs that share a core's journals, written behind and with checkpoints.

use std::{
    cell::Cell,
    convert::Infallible,
    rc::Rc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use async_lock::Mutex;
use bytes::BytesMut;
use logwheel_protocol::{
    Codec, Offset,
    batch::{Batch, BatchBuilder, HEADER_BYTES, record_bytes},
    timestamp_ms,
};
use logwheel_runtime::Signal;
use logwheel_storage::{
    JournalConfig, JournalHost, JournalMode, JournalTasks, Log, LogConfig, LogFiles, LogId, LogManager, RingDisk,
    partition_directory,
};
use uuid::Uuid;

use crate::{job::Job, writers::Layer};

const LEADER_EPOCH: i32 = 0;
/// Each log has a segment and two indexes.
const FILES_PER_LOG: usize = 3;

pub(crate) struct Engine {
    partitions: Vec<Partition>,
    progress: &'static JournalProgress,
    batch: Vec<u8>,
    is_synced: bool,
    now_ms: i64,
}

struct Partition {
    log: Rc<Log<RingDisk>>,
    /// The writes that wait for a flush share one, as the broker's do.
    flush_lock: Mutex<()>,
}

#[derive(Default)]
struct JournalProgress {
    /// It is notified whenever an append may have become safe.
    changed: Signal,
    journaled_bytes: Cell<u64>,
}

impl JournalHost for &'static JournalProgress {
    fn on_journal_write(self, bytes: usize, _: Option<Duration>) {
        self.journaled_bytes.update(|sum| sum + bytes as u64);
        self.changed.notify();
    }

    fn journaled_bytes(self) -> u64 {
        self.journaled_bytes.get()
    }

    fn on_log_failed(self, _: LogId) {
        self.changed.notify();
    }
}

impl Engine {
    pub async fn start(job: &Job) -> Result<Self> {
        let journal_directory = job.directory.join("journal");
        std::fs::create_dir(&journal_directory)?;
        let files = LogFiles::new(RingDisk { inline_write_bytes: 0 }, job.params.partitions * FILES_PER_LOG);
        let logs = &*Box::leak(Box::new(LogManager::new(files, journal_directory, 0, JournalConfig::for_cores(1))));
        let progress = &*Box::leak(Box::<JournalProgress>::default());
        JournalTasks { logs, host: progress }.start();

        let now_ms = timestamp_ms(SystemTime::now());
        let topic_id = Uuid::new_v4();
        let mut partitions = Vec::new();
        for partition in 0..job.params.partitions as i32 {
            let directory = partition_directory(&job.directory, "bench", partition);
            let log = logs
                .open_log(directory, LogId { topic_id, partition }, LEADER_EPOCH, LogConfig::KAFKA_DEFAULTS, now_ms)
                .await?;
            log.set_journal_mode(if job.is_synced() { JournalMode::Synced } else { JournalMode::Cached });
            partitions.push(Partition { log, flush_lock: Mutex::new(()) });
        }
        let batch = batch_of_size(job.params.write_size, now_ms);
        let engine = Self { partitions, progress, batch, is_synced: job.is_synced(), now_ms };
        // A log's first append makes its files.
        for partition in 0..job.params.partitions {
            engine.write(partition).await?;
        }
        Ok(engine)
    }

    /// Returns the log end offset after the batch.
    async fn append(&self, log: &Log<RingDisk>) -> Result<Offset> {
        // The copy stands for the one that the broker makes from a socket.
        let mut batch = Batch::new(BytesMut::from(&self.batch[..])).expect("the batch is whole");
        let mut offsets = log.try_append_as_leader(&mut batch, LEADER_EPOCH, self.now_ms, false, |_, _| true);
        if offsets.is_none() {
            if log.is_journal_pushing_back(self.batch.len()) {
                log.until_journal_has_room(self.batch.len()).await;
            }
            let report = |(), result: Result<_, _>| offsets = result.ok();
            log.append_as_leader(
                [(batch, ())].into_iter(),
                LEADER_EPOCH,
                self.now_ms,
                |_, _, _| Ok::<_, Infallible>(None),
                report,
            )
            .await;
        }
        Ok(offsets.context("an append failed")?.next_offset)
    }
}

impl Layer for Engine {
    async fn write(&self, partition: usize) -> Result<()> {
        let Partition { log, flush_lock } = &self.partitions[partition];
        let end = self.append(log).await?;
        let is_safe = || end <= if self.is_synced { log.flushed_offset() } else { log.written_offset() };
        let needs_flush = || self.is_synced && log.needs_sync();
        let has_moved = || {
            log.on_journal_write();
            is_safe() || needs_flush() || !log.is_writable()
        };
        while !is_safe() {
            self.progress.changed.until(has_moved).await;
            ensure!(log.is_writable(), "a write or a sync failed");
            if !is_safe() {
                let _flush_guard = flush_lock.lock().await;
                if !is_safe() && needs_flush() {
                    log.flush().await?;
                    self.progress.changed.notify();
                }
            }
        }
        Ok(())
    }

    fn grows(&self) -> bool {
        true
    }
}

/// Returns a batch of one random record. It may be a byte short, where a length's varint would grow by one.
fn batch_of_size(size: usize, now_ms: i64) -> Vec<u8> {
    let mut value = vec![0; size - HEADER_BYTES];
    fastrand::fill(&mut value);
    let mut builder = BatchBuilder::new(Vec::new(), now_ms);
    while HEADER_BYTES + record_bytes(&builder.next_record(now_ms, None, Some(&value))) > size {
        value.pop();
    }
    builder.push(&builder.next_record(now_ms, None, Some(&value)));
    let mut batch = builder.finish(Codec::None);
    batch.update_crc();
    batch.into_inner()
}
