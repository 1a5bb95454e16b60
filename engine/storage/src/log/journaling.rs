//! This module puts a log's appends and truncations into its core's journals.

use std::rc::Rc;

use logwheel_protocol::Offset;

use super::{
    Log, OffsetPosition,
    handle::JournalLink,
    progress::Sequences,
    state::{Health, LogState},
};
use crate::{
    Disk, LogError,
    error::{AtPath, out_of_space},
    journal::{JournalMode, Record, RecordKind, Sequence, WriteStatus},
};

impl<D: Disk> Log<D> {
    /// Chooses the journal that later appends go through.
    pub fn set_journal_mode(&self, mode: JournalMode) {
        self.state.borrow_mut().journal_mode = mode;
    }

    /// Whether an append of this size, or a truncation if it is 0, should first wait for [`Self::until_journal_has_room`].
    pub fn is_journal_pushing_back(&self, bytes: usize) -> bool {
        self.link_for_append(&self.state.borrow(), bytes)
            .is_some_and(|link| link.journals.journal(self.state.borrow().journal_mode).is_pushing_back(bytes))
    }

    /// An append that does not wait is still safe, but may have to write and sync its own segment.
    pub async fn until_journal_has_room(&self, bytes: usize) {
        let mode = self.state.borrow().journal_mode;
        if let Some(link) = &self.link {
            link.journals.journal(mode).until_room(bytes).await;
        }
    }

    /// Whether some records are not yet as safe as their journal entries will make them.
    pub fn awaits_journal(&self) -> bool {
        self.state.borrow().progress.awaits_journal()
    }

    /// Advances the written and the flushed offset by the journal writes that have ended. A failed one fails the log,
    /// since its records have their offsets, and followers may have fetched them.
    pub fn on_journal_write(&self) {
        let Some(link) = &self.link else { return };
        let mut state = self.state.borrow_mut();
        if state.health == Health::Healthy
            && !state.progress.on_journal_write(|mode, sequence| link.journals.journal(mode).status(sequence))
        {
            state.health = Health::Failed;
        }
        if state.health != Health::Healthy {
            state.progress.stop_awaiting();
        }
    }

    fn link_for_append(&self, state: &LogState, bytes: usize) -> Option<&JournalLink<D>> {
        self.link.as_ref().filter(|link| bytes <= link.journals.config.max_append_bytes[state.journal_mode as usize])
    }

    /// Whether the log's journal takes an append of this size now.
    pub(super) fn may_journal(&self, state: &LogState, bytes: usize) -> bool {
        self.link_for_append(state, bytes).is_some_and(|link| link.journals.has_room(state.journal_mode, bytes))
    }

    /// Adds the batches between `start` and the log end to the log's journal, and to the cached one too if that is asked
    /// for and has room. [`Self::may_journal`] must hold.
    pub(super) fn journal_append(
        &self,
        state: &mut LogState,
        start: OffsetPosition,
        batches: &[impl AsRef<[u8]>],
        is_also_cached: bool,
    ) -> Sequences {
        let link = self.link.as_ref().expect("the log has a journal");
        let end = state.log_end();
        let length = end.position - start.position;
        let mut sequences = [None; 2];
        for mode in JournalMode::ALL {
            let is_cached_copy = mode == JournalMode::Cached && is_also_cached;
            if mode == state.journal_mode || (is_cached_copy && link.journals.has_room(mode, length as usize)) {
                let flushed_offset = match mode {
                    JournalMode::Synced => state.progress.flushed_offset_with_journal(end.offset),
                    JournalMode::Cached => 0,
                };
                let record = Record { length: length as u32, flushed_offset, ..link.record_at(start, end.offset) };
                sequences[mode as usize] = Some(link.add(state, mode, record, batches));
            }
        }
        sequences
    }

    /// Notes in the synced journal how far the log is flushed, which saves a sync of the flush point. Returns whether the
    /// journal had room.
    pub(super) fn journal_flushed_offset(&self) -> bool {
        let state = &mut *self.state.borrow_mut();
        let Some(link) = self.link.as_ref().filter(|link| link.journals.has_room(JournalMode::Synced, 0)) else {
            return false;
        };
        let end = state.log_end();
        let flushed_offset = state.progress.flushed_offset_with_journal(end.offset);
        link.add(state, JournalMode::Synced, Record { flushed_offset, ..link.record_at(end, end.offset) }, NO_BATCHES);
        true
    }

    /// Ensures that no replay brings back what lies from `end` on, or any record if `end` is `None`. The caller holds
    /// `append_lock`. If this fails and the log is still writable, nothing has changed.
    pub(super) async fn journal_truncation(&self, end: Option<OffsetPosition>) -> Result<(), LogError> {
        let Some(link) = &self.link else { return Ok(()) };
        let last_sequences = self.state.borrow().last_sequences;
        let journals =
            link.journals.by_mode.iter().filter(|journal| journal.holds(last_sequences[journal.mode as usize]));
        if !journals.clone().all(|journal| link.journals.has_room(journal.mode, 0)) {
            return Err(out_of_space()).at(&self.directory);
        }
        let end = end.unwrap_or(OffsetPosition { offset: 0, segment: -1, position: 0, generation: 0 });
        let record = Record { kind: RecordKind::Truncation, ..link.record_at(end, end.offset) };
        let added: Vec<_> = journals
            .map(|journal| (journal, link.add(&mut self.state.borrow_mut(), journal.mode, record, NO_BATCHES)))
            .collect();
        for (journal, sequence) in added {
            journal.until_ended(sequence).await;
            if journal.status(sequence) == WriteStatus::Failed {
                return self.fail_log_on_error(Err(LogError::Failed));
            }
        }
        self.on_journal_write();
        self.state.borrow().check_writable()
    }

    /// Puts the log's records so far where they are safe without this journal. Later ones list the log there again.
    pub(crate) async fn release_journal(&self, mode: JournalMode) -> Result<(), LogError> {
        self.state.borrow_mut().is_listed_in_journal[mode as usize] = false;
        if self.is_discarded() {
            return Ok(());
        }
        let released = match mode {
            JournalMode::Cached => self.write_behind().await,
            JournalMode::Synced => self.flush_for_checkpoint().await,
        };
        // Files that are lost would hold up the journal for good, whereas a failed log is restored from it.
        if released.as_ref().is_err_and(LogError::is_unreadable_file) && self.is_writable() {
            return self.fail_log_on_error(released);
        }
        released.and(self.state.borrow().check_writable())
    }

    /// Takes the log's place in the journal's list again, after a release that has failed.
    pub(crate) fn list_in_journal(self: &Rc<Self>, mode: JournalMode, first_sequence: Sequence) {
        self.state.borrow_mut().is_listed_in_journal[mode as usize] = true;
        if let Some(link) = &self.link {
            link.journals.journal(mode).logs.borrow_mut().push_front((first_sequence, self.clone()));
        }
    }

    /// For a log that has failed or is closed, this waits for the work in flight, and returns whether its segments may
    /// lack records that only a journal has.
    pub(crate) async fn needs_replay(&self) -> bool {
        let _maintenance_guard = self.maintenance_lock.lock().await;
        let _append_guard = self.append_lock.lock().await;
        self.synced() < self.log_end()
    }

    pub(crate) fn discard(&self) {
        self.state.borrow_mut().is_discarded = true;
    }

    pub(crate) fn is_discarded(&self) -> bool {
        self.state.borrow().is_discarded
    }
}

const NO_BATCHES: &[&[u8]] = &[];

impl<D: Disk> JournalLink<D> {
    fn record_at(&self, at: OffsetPosition, end_offset: Offset) -> Record {
        Record {
            log: self.id,
            kind: RecordKind::Append,
            segment: at.segment,
            position: at.position as u32,
            length: 0,
            end_offset,
            flushed_offset: 0,
        }
    }

    fn add(&self, state: &mut LogState, mode: JournalMode, record: Record, batches: &[impl AsRef<[u8]>]) -> Sequence {
        let journal = self.journals.journal(mode);
        let sequence = journal.add(record, batches);
        state.last_sequences[mode as usize] = sequence;
        if !std::mem::replace(&mut state.is_listed_in_journal[mode as usize], true) {
            journal.logs.borrow_mut().push_back((sequence, self.log()));
        }
        sequence
    }
}
