//! The log manager opens one core's logs, and does the work that follows from their journals.
//!
//! It has no task and no clock. Each kind of work has a call that waits until it is due and one that does it, and the
//! host runs those in tasks of its own.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    path::PathBuf,
    rc::{Rc, Weak},
};

use futures_util::{StreamExt, stream};
use tokio::sync::Mutex;

use crate::{
    Disk, JournalConfig, JournalMode, JournalUsage, JournalWrite, Log, LogConfig, LogError, LogFiles, LogId,
    error::AtPath,
    journal::{Journal, JournalContents, Sequence, journal_file_owner, replay},
    journals::Journals,
    tail::Tails,
};

/// A checkpoint of few logs syncs this many at a time, so that the journal's own writes never queue behind much. Many logs
/// have little to write each, and their syncs must overlap more to keep up with the journal.
const MIN_CONCURRENT_SYNCS: usize = 4;
const LOGS_PER_CONCURRENT_SYNC: usize = 32;

pub struct LogManager<D: Disk> {
    files: Rc<LogFiles<D>>,
    journal_directory: PathBuf,
    journals: Rc<Journals<D, Log<D>>>,
    /// A log that has been closed lives on here for as long as a journal has its records.
    logs: RefCell<BTreeMap<LogId, Weak<Log<D>>>>,
    checkpoint_locks: [Mutex<()>; 2],
    spare_locks: [Mutex<()>; 2],
    /// A replay holds this lock, since both journals may have records of one failed log, and its topic may be deleted.
    replay_lock: Mutex<()>,
    /// Checkpoints have found these logs failed since the host last asked.
    failed_logs: Cell<Vec<LogId>>,
}

impl<D: Disk> LogManager<D> {
    /// All cores' journals share `journal_directory`, which must exist.
    pub fn new(files: Rc<LogFiles<D>>, journal_directory: PathBuf, core: usize, config: JournalConfig) -> Self {
        let journal = |mode| Journal::new(files.clone(), journal_directory.clone(), core, mode, config);
        let journals = Journals {
            config,
            by_mode: JournalMode::ALL.map(journal),
            tails: Tails::default(),
            last_of_closed_logs: Default::default(),
            is_active: Cell::new(false),
            became_active: Default::default(),
        };
        Self {
            files,
            journal_directory,
            journals: Rc::new(journals),
            logs: RefCell::default(),
            checkpoint_locks: Default::default(),
            spare_locks: Default::default(),
            replay_lock: Mutex::default(),
            failed_logs: Cell::default(),
        }
    }

    /// Replays and deletes the journals that an earlier process has left, and returns the bytes replayed.
    /// `is_wanted` chooses the journals by their core, and all must be gone before any core opens a log. `directory_of`
    /// returns `None` for a deleted log.
    pub async fn replay_journals(
        &self,
        is_wanted: impl Fn(usize) -> bool,
        directory_of: impl Fn(LogId) -> Option<PathBuf>,
    ) -> Result<u64, LogError> {
        let directory = &self.journal_directory;
        let mut by_owner = BTreeMap::<_, Vec<_>>::new();
        for name in self.files.disk.list(directory).await.at(directory)?.into_keys() {
            if let Some(owner) = journal_file_owner(&name).filter(|(core, _)| is_wanted(*core)) {
                by_owner.entry(owner).or_default().push(directory.join(name));
            }
        }
        let mut bytes = 0;
        for ((_, mode), paths) in by_owner {
            let contents = JournalContents::scan(&self.files, paths, mode).await?;
            bytes += replay(&self.files, &contents, mode, &directory_of).await?;
            for path in contents.paths() {
                self.files.remove_if_exists(path).await?;
                self.files.sync_directory(directory).await?;
            }
        }
        // The earlier process may have died between deleting a file and syncing that.
        self.files.sync_directory(directory).await?;
        Ok(bytes)
    }

    /// Opens a log as [`Log::open`] does, with this core's journals. If it has been open in this process before,
    /// [`Self::release_closed_logs`] must have succeeded since.
    pub async fn open_log(
        &self,
        directory: PathBuf,
        id: LogId,
        leader_epoch: i32,
        config: LogConfig,
        now_ms: i64,
    ) -> Result<Rc<Log<D>>, LogError> {
        let log = Log::open(self.files.clone(), directory, id.topic_id, leader_epoch, config, now_ms).await?;
        let log = log.with_journals(id, self.journals.clone());
        self.logs.borrow_mut().insert(id, Rc::downgrade(&log));
        Ok(log)
    }

    /// Ensures that no replay writes to the directory of a deleted topic's log, whether that is open or not. The directory
    /// may soon belong to a topic of the same name.
    pub async fn discard(&self, id: LogId) {
        let _replay_guard = self.replay_lock.lock().await;
        if let Some(log) = self.logs.borrow_mut().remove(&id).and_then(|log| log.upgrade()) {
            log.discard();
        }
    }

    /// Puts the records of the logs that were closed without a flush into their segments, and takes them out of the
    /// journals. Only then may such a log be opened again, or its directory be replaced.
    pub async fn release_closed_logs(&self) -> Result<(), LogError> {
        for mode in JournalMode::ALL {
            self.free_through(mode, self.journals.last_of_closed_logs[mode as usize].get()).await?;
        }
        Ok(())
    }

    /// Empties the journals and deletes their files. Every log must be closed, and entries must still be written.
    pub async fn close(&self) -> Result<(), LogError> {
        for journal in &self.journals.by_mode {
            self.free_through(journal.mode, journal.last_sequence()).await?;
            let _spare_guard = self.spare_locks[journal.mode as usize].lock().await;
            journal.delete_unused_files().await?;
        }
        Ok(())
    }

    pub fn usage(&self, mode: JournalMode) -> JournalUsage {
        self.journals.journal(mode).usage()
    }

    pub fn tail_memory_bytes(&self) -> usize {
        self.journals.tails.memory_bytes.get()
    }

    pub async fn until_entry_ready(&self, mode: JournalMode) {
        self.journals.journal(mode).until_entry_ready().await;
    }

    /// Returns the size of a journal's entries whose writes have not begun.
    pub fn queued_bytes(&self, mode: JournalMode) -> usize {
        self.journals.journal(mode).queued_bytes()
    }

    /// Writes a journal's next entry. The host must then call [`Log::on_journal_write`] for the logs that await one.
    pub async fn write_next_entry(&self, mode: JournalMode) -> JournalWrite {
        self.journals.journal(mode).write_next().await
    }

    /// Waits until a journal needs its next file, and prepares that. After an error appends do without the journal, until
    /// the next upkeep has it tried again.
    pub async fn prepare_next_file(&self, mode: JournalMode) -> Result<(), LogError> {
        let journal = self.journals.journal(mode);
        journal.until_spare_needed().await;
        let _spare_guard = self.spare_locks[mode as usize].lock().await;
        if journal.needs_spare() { journal.prepare_spare().await } else { Ok(()) }
    }

    /// Returns how many calls of [`Self::write_next_tail`] should run at once, each of which holds a file open.
    pub fn max_concurrent_writes(&self) -> usize {
        self.journals.config.max_concurrent_syncs.max(1)
    }

    /// Waits until some log's tail is due, and writes it to its segment. Several calls may run at once.
    pub async fn write_next_tail(&self) {
        let tails = &self.journals.tails;
        let mut due = None;
        let take_if_due = || {
            due = self.take_due_tail();
            due.is_some()
        };
        tails.write_due.until(take_if_due).await;
        let log = due.expect("a tail is due");
        if log.write_behind().await.is_err() && log.is_writable() {
            tails.failed.borrow_mut().push(log);
            self.journals.mark_active();
        }
        self.files.disk.pause().await;
    }

    fn take_due_tail(&self) -> Option<Rc<Log<D>>> {
        let tails = &self.journals.tails;
        if let Some(log) = tails.large.borrow_mut().pop_front() {
            return Some(log);
        }
        if tails.overdue.get() == 0 && !self.journals.is_tail_memory_short() {
            return None;
        }
        tails.overdue.update(|count| count.saturating_sub(1));
        tails.by_age.borrow_mut().pop_front().inspect(|log| log.unlist_tail())
    }

    pub async fn until_upkeep_needed(&self) {
        self.journals.became_active.until(|| self.journals.is_active.get()).await;
    }

    /// Makes all tails due, and tries again what has failed. Once upkeep is needed, the host calls this at an interval
    /// until it returns that the core has gone idle.
    pub fn do_upkeep(&self) -> bool {
        let tails = &self.journals.tails;
        tails.large.borrow_mut().extend(tails.failed.take());
        tails.overdue.set(tails.by_age.borrow().len());
        tails.write_due.notify();
        let was_active = self.journals.is_active.take();
        if was_active {
            for journal in &self.journals.by_mode {
                journal.allow_growth();
            }
        }
        self.journals.journal(JournalMode::Synced).confirm_last_entry();
        let is_idle = !was_active && self.journals.by_mode.iter().all(Journal::is_idle);
        if is_idle {
            self.journals.by_mode.iter().for_each(Journal::release_buffers);
        }
        is_idle
    }

    /// Gives back to the disk the files that a journal needs only under load.
    pub async fn shrink(&self, mode: JournalMode) -> Result<(), LogError> {
        self.journals.journal(mode).delete_free_files().await
    }

    /// Returns once a checkpoint would free a file, and either `used_bytes` are in use or the journal is short of room.
    pub async fn until_checkpoint_due(&self, mode: JournalMode, used_bytes: u64) {
        self.journals.journal(mode).until_checkpoint_due(used_bytes).await;
    }

    /// Makes the records in a journal's full files safe in their segments, and frees those files.
    pub async fn checkpoint(&self, mode: JournalMode) -> Result<(), LogError> {
        self.free_through(mode, self.journals.journal(mode).last_sealed_sequence()).await
    }

    /// A checkpoint's sync may fail a log, and the host must then report that.
    pub fn take_failed_logs(&self) -> Vec<LogId> {
        self.failed_logs.take()
    }

    /// Frees a journal's files, oldest first, up to the one that holds the entry `sequence`.
    async fn free_through(&self, mode: JournalMode, sequence: Sequence) -> Result<(), LogError> {
        let journal = self.journals.journal(mode);
        if !journal.holds(sequence) {
            return Ok(());
        }
        let _checkpoint_guard = self.checkpoint_locks[mode as usize].lock().await;
        journal.seal_through(sequence);
        let free = async || {
            while journal.holds(sequence)
                && let Some(last_in_file) = journal.oldest_sealed_sequence()
            {
                self.release_logs(journal, last_in_file).await?;
                // The entries that say how far those logs are flushed must be written before the older ones go.
                journal.until_ended(journal.last_sequence()).await;
                journal.free_oldest().await?;
            }
            Ok(())
        };
        let freed = free().await;
        journal.set_checkpoint_failed(freed.is_err());
        freed
    }

    /// Makes safe without the journal every log that has records in the entries up to `sequence`.
    async fn release_logs(&self, journal: &Journal<D, Log<D>>, sequence: Sequence) -> Result<(), LogError> {
        let next_log = || journal.logs.borrow_mut().pop_front_if(|(first, _)| *first <= sequence);
        let release = async |(_, log): (Sequence, Rc<Log<D>>)| {
            log.release_journal(journal.mode).await.err().map(|error| (log, error))
        };
        let wanted = (journal.usage().logs / LOGS_PER_CONCURRENT_SYNC).max(MIN_CONCURRENT_SYNCS);
        let concurrency = wanted.min(self.journals.config.max_concurrent_syncs);
        let releases = stream::iter(std::iter::from_fn(next_log)).map(release).buffer_unordered(concurrency);
        let mut logs_to_replay = Vec::new();
        let mut outcome = Ok(());
        for (log, error) in releases.collect::<Vec<_>>().await.into_iter().flatten() {
            if log.is_writable() {
                log.list_in_journal(journal.mode, sequence);
                outcome = Err(error);
            } else if log.needs_replay().await {
                logs_to_replay.push(log);
            }
        }
        if !logs_to_replay.is_empty()
            && let Err(error) = self.replay_into(journal, &logs_to_replay).await
        {
            for log in logs_to_replay {
                log.list_in_journal(journal.mode, sequence);
            }
            outcome = Err(error);
        }
        outcome
    }

    /// A failed sync may have dropped records from the page cache, so these logs get theirs from the journal.
    async fn replay_into(&self, journal: &Journal<D, Log<D>>, logs: &[Rc<Log<D>>]) -> Result<(), LogError> {
        let _replay_guard = self.replay_lock.lock().await;
        let kept = logs.iter().filter(|log| !log.is_discarded());
        let directories: BTreeMap<_, _> = kept.filter_map(|log| Some((log.id()?, log.directory()))).collect();
        let mut failed = self.failed_logs.take();
        failed.extend(directories.keys());
        self.failed_logs.set(failed);

        let last_sequence = journal.last_sequence();
        journal.seal_through(last_sequence);
        let paths = journal.sealed_paths();
        journal.until_ended(last_sequence).await;
        let contents = JournalContents::scan(&self.files, paths, journal.mode).await?;
        let directory_of = |id| directories.get(&id).map(|directory| directory.to_path_buf());
        replay(&self.files, &contents, journal.mode, directory_of).await.map(drop)
    }
}

impl<D: Disk> Drop for LogManager<D> {
    /// The journals' lists and their logs refer to each other, so neither would be freed unless the lists are emptied.
    fn drop(&mut self) {
        let Journals { by_mode, tails, .. } = &*self.journals;
        drop((tails.by_age.take(), tails.large.take(), tails.failed.take()));
        for journal in by_mode {
            journal.logs.take();
        }
    }
}
