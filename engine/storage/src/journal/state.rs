//! This module defines `Journal`, and what it keeps in memory.

use std::{cell::RefCell, collections::VecDeque, iter::Sum, ops::Range, path::PathBuf, rc::Rc};

use bytes::BytesMut;
use logwheel_runtime::Signal;

use super::{
    config::{JournalConfig, JournalMode},
    entry::EntryBuilder,
};
use crate::{Disk, LogFiles};

/// This is the number of an entry. The first is 1, so that 0 comes before all.
pub(crate) type Sequence = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WriteStatus {
    Pending,
    /// The entry and all before it have been written.
    Written,
    Failed,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct JournalUsage {
    /// These bytes cannot be reused before a checkpoint.
    pub used_bytes: u64,
    pub size_bytes: u64,
    /// The files may grow to this size together. It follows the disk's free space.
    pub limit_bytes: u64,
    /// A checkpoint would visit this many logs.
    pub logs: usize,
}

impl Sum for JournalUsage {
    fn sum<I: Iterator<Item = Self>>(journals: I) -> Self {
        journals.fold(Self::default(), |total, journal| Self {
            used_bytes: total.used_bytes + journal.used_bytes,
            size_bytes: total.size_bytes + journal.size_bytes,
            limit_bytes: total.limit_bytes + journal.limit_bytes,
            logs: total.logs + journal.logs,
        })
    }
}

/// A file goes from spare to current to sealed to free, and then is the spare again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct JournalFile {
    pub number: u32,
    pub size: u64,
}

pub(super) struct OpenFile<F> {
    pub file: JournalFile,
    pub handle: F,
    pub salt: u32,
}

pub(super) struct QueuedEntry<F> {
    pub sequence: Sequence,
    pub file: Rc<OpenFile<F>>,
    pub position: u64,
    /// The entry may grow to this size, which is a number of blocks.
    pub capacity: usize,
    pub builder: EntryBuilder,
    pub must_sync: bool,
}

/// `L` is the type of the logs, of which the journal knows nothing else.
pub(crate) struct Journal<D: Disk, L> {
    pub(super) files: Rc<LogFiles<D>>,
    pub(super) directory: PathBuf,
    pub(super) core: usize,
    pub mode: JournalMode,
    pub(super) config: JournalConfig,
    pub(super) state: RefCell<JournalState<D::File>>,
    /// These logs have records that their segments may lack, each from the entry with that number on.
    pub logs: RefCell<VecDeque<(Sequence, Rc<L>)>>,
    /// This is notified when a write may begin.
    pub(super) entry_ready: Signal,
    /// This is notified when a write has ended.
    pub(super) write_ended: Signal,
    /// This is notified when a file changes its role, or is found to be unavailable.
    pub(super) files_changed: Signal,
    /// This is notified whenever an append that waits might go on.
    pub(super) room_changed: Signal,
}

pub(super) struct JournalState<F> {
    pub last_sequence: Sequence,
    /// The last entry that has records has this number.
    pub last_with_records: Sequence,
    /// The entries up to this one have been written, except those in `failed`.
    pub confirmed: Sequence,
    /// The files that held the entries up to this one have been freed.
    pub freed: Sequence,
    /// These entries were lost to a failed write.
    pub failed: Vec<Range<Sequence>>,
    /// After a failed write the journal takes no entry until all its files are deleted, so that no entry follows a gap.
    pub is_broken: bool,
    /// These entries wait to be written. Only the last still takes records.
    pub queued: VecDeque<QueuedEntry<F>>,
    /// Each write in flight gets its outcome here, since they may end in any order.
    pub in_flight: VecDeque<(Sequence, Option<bool>)>,
    pub buffers: Vec<BytesMut>,
    pub current: Option<Rc<OpenFile<F>>>,
    /// The current file's entries that have left the queue end here.
    pub current_position: u64,
    pub spare: Option<Rc<OpenFile<F>>>,
    /// Each full file comes with its last entry's number.
    pub sealed: VecDeque<(JournalFile, Sequence)>,
    pub free: Vec<JournalFile>,
    pub size_bytes: u64,
    pub limit_bytes: u64,
    /// This counts the files that have been made the spare, and gives each a salt and each new one a number of its own.
    pub spares_prepared: u32,
    /// A journal that was never asked for room has no file.
    pub is_wanted: bool,
    /// The journal is as large as it may be, or the disk has refused it another file.
    pub cannot_grow: bool,
    pub has_checkpoint_failed: bool,
    /// The last full file's entries had this size on average.
    pub mean_entry_bytes: u64,
}

impl<D: Disk, L> Journal<D, L> {
    pub fn new(
        files: Rc<LogFiles<D>>,
        directory: PathBuf,
        core: usize,
        mode: JournalMode,
        config: JournalConfig,
    ) -> Self {
        let state = JournalState {
            last_sequence: 0,
            last_with_records: 0,
            confirmed: 0,
            freed: 0,
            failed: Vec::new(),
            is_broken: false,
            queued: VecDeque::new(),
            in_flight: VecDeque::new(),
            buffers: Vec::new(),
            current: None,
            current_position: 0,
            spare: None,
            sealed: VecDeque::new(),
            free: Vec::new(),
            size_bytes: 0,
            limit_bytes: config.max_bytes[mode as usize],
            spares_prepared: 0,
            is_wanted: false,
            cannot_grow: false,
            has_checkpoint_failed: false,
            mean_entry_bytes: 0,
        };
        Self {
            files,
            directory,
            core,
            mode,
            config,
            state: state.into(),
            logs: RefCell::default(),
            entry_ready: Signal::default(),
            write_ended: Signal::default(),
            files_changed: Signal::default(),
            room_changed: Signal::default(),
        }
    }

    pub fn status(&self, sequence: Sequence) -> WriteStatus {
        let state = self.state.borrow();
        if state.failed.iter().rev().take_while(|range| range.end > sequence).any(|range| range.start <= sequence) {
            WriteStatus::Failed
        } else if sequence <= state.confirmed {
            WriteStatus::Written
        } else {
            WriteStatus::Pending
        }
    }

    pub fn last_sequence(&self) -> Sequence {
        self.state.borrow().last_sequence
    }

    /// Whether a replay would still find the entry.
    pub fn holds(&self, sequence: Sequence) -> bool {
        sequence > self.state.borrow().freed
    }

    pub fn usage(&self) -> JournalUsage {
        let state = self.state.borrow();
        let in_current = if state.current.is_some() { state.current_position } else { 0 };
        JournalUsage {
            used_bytes: state.sealed.iter().map(|(file, _)| file.size).sum::<u64>() + in_current,
            size_bytes: state.size_bytes,
            limit_bytes: state.limit_bytes,
            logs: self.logs.borrow().len(),
        }
    }

    pub(super) fn notify_files_changed(&self) {
        self.files_changed.notify();
        self.room_changed.notify();
    }
}

impl<F> JournalState<F> {
    pub fn seal_current(&mut self) {
        if let Some(current) = self.current.take() {
            let previous = self.sealed.back().map_or(self.freed, |(_, last)| *last);
            self.mean_entry_bytes = self.current_position / (self.last_sequence - previous).max(1);
            self.sealed.push_back((current.file, self.last_sequence));
        }
    }

    pub fn is_current(&self, file: &Rc<OpenFile<F>>) -> bool {
        self.current.as_ref().is_some_and(|current| Rc::ptr_eq(current, file))
    }
}
