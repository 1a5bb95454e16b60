//! A log's records become written and flushed in two ways: through their segment, or through a journal. This module
//! joins the two, and is the only place that advances those offsets.

use logwheel_protocol::Offset;
use smallvec::SmallVec;

use super::OffsetPosition;
use crate::journal::{JournalMode, Sequence, WriteStatus};

/// This has an entry's number for each `JournalMode`, or `None` where that journal is not involved.
pub(super) type Sequences = [Option<Sequence>; 2];

/// This says how far a log has got. A record that is written or flushed may be in its segment or in a journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogProgress {
    pub log_end_offset: Offset,
    pub written_offset: Offset,
    pub flushed_offset: Offset,
    /// Some records bypassed the synced journal, so only a sync of their segments flushes them.
    pub needs_sync: bool,
}

/// The appends up to `end` wait for these entries.
struct AwaitedEntries {
    end: OffsetPosition,
    sequences: Sequences,
    is_written: bool,
}

pub(super) struct Progress {
    /// The kernel has everything below this offset, so it survives kill -9.
    pub written_offset: Offset,
    /// The disk has everything before this position, so it survives a power cut.
    pub flushed: OffsetPosition,
    /// The segments alone have everything before this position on the disk.
    pub synced: OffsetPosition,
    /// The last append that the synced journal lacks ends at this offset.
    unjournaled_end: Offset,
    /// The last append that the synced journal has written ends here.
    journaled: OffsetPosition,
    awaited: SmallVec<[AwaitedEntries; 2]>,
}

impl Progress {
    pub fn new(synced: OffsetPosition, log_end_offset: Offset) -> Self {
        Self {
            written_offset: log_end_offset,
            flushed: synced,
            synced,
            unjournaled_end: log_end_offset,
            journaled: synced,
            awaited: SmallVec::new(),
        }
    }

    #[inline]
    pub fn up_to(&self, log_end_offset: Offset) -> LogProgress {
        LogProgress {
            log_end_offset,
            written_offset: self.written_offset,
            flushed_offset: self.flushed.offset,
            needs_sync: self.needs_sync(),
        }
    }

    /// Whether some records will be flushed only by a sync of their segments.
    pub fn needs_sync(&self) -> bool {
        self.synced.offset < self.unjournaled_end
    }

    pub fn awaits_journal(&self) -> bool {
        !self.awaited.is_empty()
    }

    /// Returns how far a log that ends at `log_end_offset` is flushed, once the synced journal has written what it holds.
    pub fn flushed_offset_with_journal(&self, log_end_offset: Offset) -> Offset {
        if self.needs_sync() { self.flushed.offset } else { log_end_offset }
    }

    /// Takes note of an append. Returns false if it shares its journal entries with the one before it.
    #[inline]
    pub fn on_append(&mut self, end: OffsetPosition, sequences: Sequences, is_in_segment: bool) -> bool {
        if is_in_segment {
            self.written_offset = end.offset;
        }
        if sequences[JournalMode::Synced as usize].is_none() {
            self.unjournaled_end = end.offset;
        }
        match self.awaited.last_mut() {
            _ if sequences == [None; 2] => {}
            Some(last) if last.sequences == sequences && !last.is_written => {
                last.end = end;
                return false;
            }
            _ => self.awaited.push(AwaitedEntries { end, sequences, is_written: false }),
        }
        true
    }

    pub fn on_sync(&mut self, end: OffsetPosition) {
        self.synced = end;
        self.written_offset = self.written_offset.max(end.offset);
        self.advance_flushed();
    }

    /// Returns false if an entry that holds some of the log's records has failed.
    pub fn on_journal_write(&mut self, status: impl Fn(JournalMode, Sequence) -> WriteStatus) -> bool {
        let mut are_earlier_written = true;
        for awaited in &mut self.awaited {
            for (mode, sequence) in JournalMode::ALL.into_iter().zip(&mut awaited.sequences) {
                match sequence.map(|sequence| status(mode, sequence)) {
                    None | Some(WriteStatus::Pending) => continue,
                    Some(WriteStatus::Failed) => return false,
                    Some(WriteStatus::Written) if mode == JournalMode::Synced => self.journaled = awaited.end,
                    Some(WriteStatus::Written) => {}
                }
                *sequence = None;
                awaited.is_written = true;
            }
            are_earlier_written &= awaited.is_written;
            if are_earlier_written {
                self.written_offset = self.written_offset.max(awaited.end.offset);
            }
        }
        self.awaited.retain(|awaited| awaited.sequences != [None; 2] || awaited.end.offset > self.written_offset);
        self.advance_flushed();
        true
    }

    pub fn stop_awaiting(&mut self) {
        self.awaited.clear();
    }

    fn advance_flushed(&mut self) {
        self.flushed = self.flushed.max(self.synced);
        if !self.needs_sync() {
            self.flushed = self.flushed.max(self.journaled);
        }
    }

    /// The segments must hold all that remains, and no journal write may be awaited.
    pub fn on_truncation(&mut self, end: OffsetPosition) {
        self.written_offset = end.offset;
        self.unjournaled_end = self.unjournaled_end.min(end.offset);
        for position in [&mut self.flushed, &mut self.synced, &mut self.journaled] {
            *position = end.min(*position);
        }
    }
}
