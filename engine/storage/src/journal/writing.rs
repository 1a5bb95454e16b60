//! This module gathers records into entries, and writes those. Records that arrive while no write can begin share the
//! next one, which is group commit across logs.

use std::rc::Rc;

use super::{
    config::JournalMode,
    entry::{EntryBuilder, aligned_buffer, entry_bytes},
    record::{RECORD_BYTES, Record, RecordKind},
    state::{Journal, JournalState, QueuedEntry, Sequence},
};
use crate::{Disk, DiskFile, LogError, error::AtPath};

/// With more than this many entries waiting for the disk, appends wait too. The queue takes twice as many, since the
/// appends that have just finished waiting still need room.
const MAX_QUEUED_ENTRIES: usize = 3;
const MAX_KEPT_BUFFERS: usize = 4;

#[derive(Debug)]
pub struct JournalWrite {
    pub bytes: usize,
    pub result: Result<(), LogError>,
}

impl<D: Disk, L> Journal<D, L> {
    /// Whether [`Self::add`] may be called now for batches of this size.
    pub fn has_room(&self, batch_bytes: usize) -> bool {
        let mut state = self.state.borrow_mut();
        if !std::mem::replace(&mut state.is_wanted, true) {
            self.files_changed.notify();
        }
        let needed = entry_bytes(batch_bytes, 1);
        let fits_in_spare = || state.spare.as_ref().is_some_and(|spare| self.fits(needed, spare.file.size, 0));
        if state.fits_in_last_entry(batch_bytes) {
            return true;
        }
        let fits = self.position_in_current(&state, needed).is_some() || fits_in_spare();
        let is_half_full = state.current.as_ref().is_some_and(|open| self.next_position(&state) > open.file.size / 2);
        if !fits && state.cannot_grow && is_half_full {
            // No next file may come before a checkpoint has freed this one, which may be the journal's only file.
            state.seal_current();
            self.files_changed.notify();
        }
        fits && !state.is_broken && state.queued.len() < 2 * MAX_QUEUED_ENTRIES
    }

    /// Whether an append of this size should wait for room that is sure to come. It waits while there is still some, since
    /// others may take that before it gets there, and it would then have to sync its own segment.
    pub fn is_pushing_back(&self, batch_bytes: usize) -> bool {
        let has_room = self.has_room(batch_bytes);
        let state = self.state.borrow();
        let may_get_file = !state.cannot_grow || !(state.sealed.is_empty() || state.has_checkpoint_failed);
        let is_file_ending = || {
            let current = state.current.as_ref();
            !has_room || current.is_none_or(|open| self.next_position(&state) > open.file.size / 8 * 7)
        };
        let awaits_file = state.spare.is_none() && may_get_file && is_file_ending();
        !state.is_broken && (state.queued.len() > MAX_QUEUED_ENTRIES || awaits_file)
    }

    pub async fn until_room(&self, batch_bytes: usize) {
        self.room_changed.until(|| !self.is_pushing_back(batch_bytes)).await;
    }

    /// Whether an entry of this size fits in a file, after `used_bytes` or else after its header.
    fn fits(&self, entry_bytes: usize, file_bytes: u64, used_bytes: u64) -> bool {
        entry_bytes <= self.config.max_entry_bytes
            && used_bytes.max(self.config.block_bytes as u64) + entry_bytes as u64 <= file_bytes
    }

    /// Returns where a new entry would start in the current file.
    fn next_position(&self, state: &JournalState<D::File>) -> u64 {
        match state.queued.back() {
            Some(last) if state.is_current(&last.file) => {
                last.position + last.builder.bytes().next_multiple_of(self.config.block_bytes) as u64
            }
            _ => state.current_position,
        }
    }

    fn position_in_current(&self, state: &JournalState<D::File>, entry_bytes: usize) -> Option<u64> {
        let position = self.next_position(state);
        self.fits(entry_bytes, state.current.as_ref()?.file.size, position).then_some(position)
    }

    /// Adds a record with its batches, and returns its entry's number. The journal must have room.
    pub fn add(&self, record: Record, batches: &[impl AsRef<[u8]>]) -> Sequence {
        let state = &mut *self.state.borrow_mut();
        if !state.fits_in_last_entry(record.length as usize) {
            self.begin_entry(state, entry_bytes(record.length as usize, 1));
        }
        let entry = state.queued.back_mut().expect("an entry has begun");
        entry.builder.push(record, batches);
        // If a power cut took a truncation and left the records before it, replay would put them over later ones.
        entry.must_sync |= record.kind == RecordKind::Truncation;
        state.last_with_records = entry.sequence;
        entry.sequence
    }

    /// Only a later entry shows that the last one is not torn. So a journal that has gone idle adds an empty one.
    pub fn confirm_last_entry(&self) {
        let is_unconfirmed = {
            let state = self.state.borrow();
            state.confirmed == state.last_sequence && state.last_with_records == state.last_sequence
        };
        if is_unconfirmed && self.holds(self.last_sequence()) && self.has_room(0) {
            self.begin_entry(&mut self.state.borrow_mut(), entry_bytes(0, 0));
        }
    }

    fn begin_entry(&self, state: &mut JournalState<D::File>, entry_bytes: usize) {
        let position = self.position_in_current(state, entry_bytes).unwrap_or_else(|| {
            state.seal_current();
            state.current = state.spare.take();
            state.current_position = self.config.block_bytes as u64;
            self.notify_files_changed();
            state.current_position
        });
        let file = Rc::clone(state.current.as_ref().expect("the journal has room"));
        let buffer = state.buffers.pop().unwrap_or_else(|| aligned_buffer(self.config.max_entry_bytes));
        state.last_sequence += 1;
        state.queued.push_back(QueuedEntry {
            sequence: state.last_sequence,
            capacity: self.config.max_entry_bytes.min((file.file.size - position) as usize),
            builder: EntryBuilder::new(buffer),
            must_sync: self.mode == JournalMode::Synced,
            file,
            position,
        });
        self.entry_ready.notify();
    }

    /// Returns once [`Self::write_next`] has an entry to write.
    pub async fn until_entry_ready(&self) {
        self.entry_ready.until(|| self.is_entry_ready()).await;
    }

    /// A file's first entry waits for the earlier ones, so that replay never finds a file that follows a torn entry.
    pub fn is_entry_ready(&self) -> bool {
        let state = self.state.borrow();
        let is_first_in_file = |entry: &QueuedEntry<_>| entry.position == self.config.block_bytes as u64;
        state.queued.front().is_some_and(|next| state.in_flight.is_empty() || !is_first_in_file(next))
    }

    /// Writes the oldest entry, once there is one. Several calls may run at once.
    pub async fn write_next(&self) -> JournalWrite {
        self.until_entry_ready().await;
        let (sequence, file, position, must_sync, bytes) = {
            let mut state = self.state.borrow_mut();
            let QueuedEntry { sequence, file, position, builder, must_sync, .. } =
                state.queued.pop_front().expect("an entry is ready");
            let bytes = builder.finish(sequence, state.confirmed, file.salt, self.config.block_bytes);
            if state.is_current(&file) {
                state.current_position = position + bytes.len() as u64;
            }
            state.in_flight.push_back((sequence, None));
            (sequence, file, position, must_sync, bytes)
        };
        self.room_changed.notify();
        if self.is_entry_ready() {
            self.entry_ready.notify();
        }
        let written = if must_sync {
            file.handle.write_synced_at(position, &bytes).await
        } else {
            file.handle.write_all_at(position, std::slice::from_ref(&bytes)).await
        };
        let write = JournalWrite { bytes: bytes.len(), result: written.at_with(|| self.path(file.file)) };
        {
            let mut state = self.state.borrow_mut();
            if state.buffers.len() < MAX_KEPT_BUFFERS {
                state.buffers.extend(bytes.try_into_mut().ok());
            }
            state.end_write(sequence, write.result.is_ok());
        }
        if self.state.borrow().is_broken {
            self.notify_files_changed();
        }
        if self.is_entry_ready() {
            self.entry_ready.notify();
        }
        self.write_ended.notify();
        write
    }

    /// Returns once no entry up to this one is queued or being written.
    pub async fn until_ended(&self, sequence: Sequence) {
        let has_ended = || {
            let state = self.state.borrow();
            let in_flight = state.in_flight.front().map(|(oldest, _)| *oldest);
            in_flight.or(state.queued.front().map(|next| next.sequence)).is_none_or(|oldest| oldest > sequence)
        };
        self.write_ended.until(has_ended).await;
    }

    pub fn queued_bytes(&self) -> usize {
        self.state.borrow().queued.iter().map(|entry| entry.builder.bytes()).sum()
    }

    pub fn is_idle(&self) -> bool {
        let state = self.state.borrow();
        state.queued.is_empty() && state.in_flight.is_empty()
    }

    pub fn release_buffers(&self) {
        self.state.borrow_mut().buffers.clear();
    }
}

impl<F> JournalState<F> {
    fn fits_in_last_entry(&self, batch_bytes: usize) -> bool {
        self.queued.back().is_some_and(|last| {
            last.builder.bytes() + batch_bytes + RECORD_BYTES <= last.capacity && self.is_current(&last.file)
        })
    }

    /// Replay stops at a torn entry, so an entry counts only after all before it, and fails with any of them.
    fn end_write(&mut self, sequence: Sequence, has_succeeded: bool) {
        let oldest = self.in_flight[0].0;
        self.in_flight[(sequence - oldest) as usize].1 = Some(has_succeeded);
        while let Some(&(sequence, Some(has_succeeded))) = self.in_flight.front() {
            self.in_flight.pop_front();
            if self.is_broken {
                continue;
            }
            if has_succeeded {
                self.confirmed = sequence;
            } else {
                self.is_broken = true;
                self.failed.push(sequence..self.last_sequence + 1);
                self.queued.clear();
                self.seal_current();
            }
        }
    }
}
