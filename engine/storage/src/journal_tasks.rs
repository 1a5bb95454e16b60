//! These tasks write a core's journals, write its logs' tails to their segments, and make the journals' checkpoints.

use std::time::{Duration, Instant};

use logwheel_runtime::{TaskQueue, next_turn, now, release_free_memory, sleep, spawn, spawn_into, timeout};

use crate::{JournalMode, JournalWrite, LogId, LogManager, RingDisk};

/// While one synced write waits for the disk, the next can already gather and start.
const SYNCED_WRITES_IN_FLIGHT: usize = 2;
/// A small entry of the cached journal waits this many turns of the core for more records. With one record in each
/// request, one turn saved a tenth of the CPU, and three a little more.
const MAX_GATHERING_TURNS: usize = 3;
const ENOUGH_GATHERED_BYTES: usize = 64 << 10;
/// A record waits about this long at most before it is written to its segment.
const UPKEEP_INTERVAL: Duration = Duration::from_millis(500);
/// A load of less than this has left too little free memory to be worth giving back.
const MIN_BYTES_FOR_RELEASE: u64 = 2 << 20;
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// A burst is left to the journal and the page cache, and does not have to share the disk with a checkpoint.
const CHECKPOINT_DELAY: Duration = Duration::from_secs(5);
/// A checkpoint syncs each of its logs, so it waits until there is this much to write for each, or this long for each.
const CHECKPOINT_BYTES_PER_LOG: u64 = 256 << 10;
const CHECKPOINT_DELAY_PER_LOG: Duration = Duration::from_millis(5);
/// A load counts as sustained if it fills another file within this time of a checkpoint.
const SUSTAINED_LOAD_GAP: Duration = Duration::from_secs(1);
/// A journal that has filled no file for this long gives its free files back to the disk.
const SHRINK_DELAY: Duration = Duration::from_secs(600);

/// The host owns a core's logs, and the tasks tell it what has happened.
pub trait JournalHost: Copy + 'static {
    /// An entry's write has ended, well or badly. Only a synced write has a latency.
    fn on_journal_write(self, bytes: usize, sync_latency: Option<Duration>);
    /// Returns the sum of the bytes that [`Self::on_journal_write`] has been given.
    fn journaled_bytes(self) -> u64;
    /// A checkpoint has found this log failed.
    fn on_log_failed(self, id: LogId);
}

#[derive(Clone, Copy)]
pub struct JournalTasks<H> {
    pub logs: &'static LogManager<RingDisk>,
    pub host: H,
}

impl<H: JournalHost> JournalTasks<H> {
    pub fn start(self) {
        for _ in 0..SYNCED_WRITES_IN_FLIGHT {
            spawn(self.write_entries(JournalMode::Synced));
        }
        spawn(self.write_entries(JournalMode::Cached));
        for mode in JournalMode::ALL {
            spawn(self.prepare_files(mode));
            spawn(self.make_checkpoints(mode));
        }
        // Each write takes a turn of the core, so a few at a time could not keep up with a thousand small tails.
        for _ in 0..self.logs.max_concurrent_writes() {
            spawn(async move {
                loop {
                    self.logs.write_next_tail().await;
                }
            });
        }
        spawn_into(TaskQueue::Background, self.do_upkeep());
    }

    /// Runs upkeep at an interval while the journals are in use, so that an idle core has no timer.
    async fn do_upkeep(self) {
        let journaled_bytes = || self.host.journaled_bytes();
        let mut journaled_bytes_at_release = 0;
        loop {
            self.logs.until_upkeep_needed().await;
            sleep(UPKEEP_INTERVAL).await;
            while !self.logs.do_upkeep() {
                sleep(UPKEEP_INTERVAL).await;
            }
            if journaled_bytes() - journaled_bytes_at_release >= MIN_BYTES_FOR_RELEASE {
                journaled_bytes_at_release = journaled_bytes();
                release_free_memory();
            }
        }
    }

    /// A writer runs after the connections that are runnable when it is woken, so their batches join its entry.
    async fn write_entries(self, mode: JournalMode) {
        loop {
            let turn_of_last_write = now();
            self.logs.until_entry_ready(mode).await;
            if mode == JournalMode::Cached && now() == turn_of_last_write {
                self.gather_more(mode).await;
            }
            let start = Instant::now();
            let JournalWrite { bytes, result } = self.logs.write_next_entry(mode).await;
            if let Err(error) = result {
                tracing::error!(%error, "cannot write the journal, so the partitions that waited for it must be recovered");
            }
            self.host.on_journal_write(bytes, (mode == JournalMode::Synced).then(|| start.elapsed()));
        }
    }

    /// A write to the page cache takes the CPU from the core, and handing it to the kernel's worker costs as much as several small
    /// requests. So under load the responses leave first, and the requests that follow them join the entry.
    async fn gather_more(self, mode: JournalMode) {
        for _ in 0..MAX_GATHERING_TURNS {
            if self.logs.queued_bytes(mode) >= ENOUGH_GATHERED_BYTES {
                break;
            }
            next_turn().await;
        }
    }

    async fn prepare_files(self, mode: JournalMode) {
        let mut is_failing = false;
        loop {
            let prepared = self.logs.prepare_next_file(mode).await;
            let was_failing = std::mem::replace(&mut is_failing, prepared.is_err());
            if !was_failing && let Err(error) = prepared {
                tracing::warn!(%error, "cannot grow the journal, so appends may have to write their own segments");
            }
        }
    }

    async fn make_checkpoints(self, mode: JournalMode) {
        let mut is_failing = false;
        let mut last_end = None;
        loop {
            self.until_checkpoint_due(mode, last_end).await;
            let freed = self.logs.checkpoint(mode).await;
            last_end = Some(now());
            for id in self.logs.take_failed_logs() {
                self.host.on_log_failed(id);
            }
            let was_failing = std::mem::replace(&mut is_failing, freed.is_err());
            if let Err(error) = freed {
                if !was_failing {
                    tracing::error!(%error, "cannot free the journal");
                }
                sleep(RETRY_INTERVAL).await;
            }
        }
    }

    /// Under a sustained load checkpoints follow one another closely, since a large one would stall the producers.
    async fn until_checkpoint_due(self, mode: JournalMode, last_end: Option<Instant>) {
        let until_used = |bytes| self.logs.until_checkpoint_due(mode, bytes);
        if last_end.is_some() && timeout(SHRINK_DELAY, until_used(0)).await.is_none() {
            // The files stay free if this fails, and the next start deletes them.
            let _ = self.logs.shrink(mode).await;
        }
        until_used(0).await;
        let usage = self.logs.usage(mode);
        let delay = CHECKPOINT_DELAY_PER_LOG * usage.logs as u32;
        if mode == JournalMode::Synced && last_end.is_some_and(|end| now() - end < SUSTAINED_LOAD_GAP) {
            timeout(delay, until_used((CHECKPOINT_BYTES_PER_LOG * usage.logs as u64).min(usage.limit_bytes / 2))).await;
        } else {
            timeout(delay.max(CHECKPOINT_DELAY), until_used(u64::MAX)).await;
        }
    }
}
