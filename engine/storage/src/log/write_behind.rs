//! This module keeps a log's journaled appends in memory, reads them from there, and writes them behind.

use std::{io, ops::Range};

use super::{Log, position::SegmentKey, state::LogState};
use crate::{Disk, DiskFile, LogError, error::AtPath, file_names::FileKind, reader::ReadAt};

/// A tail that has grown to this many times the size of a write is not being written fast enough.
const MAX_WRITES_BEHIND: usize = 8;

/// This reads a segment as if its file held the log's tail too.
pub(super) struct SegmentReader<'a, D: Disk> {
    log: &'a Log<D>,
    segment: SegmentKey,
    pub file: D::File,
}

impl<D: Disk> ReadAt for SegmentReader<'_, D> {
    async fn read(&self, position: u64, length: usize) -> io::Result<Vec<u8>> {
        let (file_bytes, from_tail) =
            self.log.state.borrow().split_at_tail(self.segment, position..position + length as u64);
        if file_bytes == 0 {
            return Ok(from_tail);
        }
        let mut bytes = self.file.read_at(position, file_bytes).await?;
        if bytes.len() == file_bytes {
            bytes.extend(from_tail);
        }
        Ok(bytes)
    }
}

impl LogState {
    /// Returns how many of the range's bytes must come from the segment's file, and a copy of those that follow them.
    pub(super) fn split_at_tail(&self, segment: SegmentKey, range: Range<u64>) -> (usize, Vec<u8>) {
        let size = self.active().size;
        let tail_start = size - self.tail.len() as u64;
        if self.active().id != segment.id || self.tail.len() == 0 || range.end <= tail_start {
            return ((range.end - range.start) as usize, Vec::new());
        }
        let within = |position: u64| (position.clamp(tail_start, size) - tail_start) as usize;
        (tail_start.saturating_sub(range.start) as usize, self.tail.copy(within(range.start)..within(range.end)))
    }
}

impl<D: Disk> Log<D> {
    pub(super) async fn reader(&self, segment: SegmentKey) -> Result<SegmentReader<'_, D>, LogError> {
        Ok(SegmentReader { log: self, segment, file: self.file(segment, FileKind::Log).await? })
    }

    /// Whether `bytes` more may join the tail. Their space in the file must be reserved, so that a disk that fills up
    /// cannot keep acknowledged records out of their segment.
    pub(super) fn may_add_to_tail(&self, state: &LogState, bytes: usize) -> bool {
        let has_memory = self.link.as_ref().is_some_and(|link| {
            let config = &link.journals.config;
            link.journals.tails.memory_bytes.get() + bytes <= config.tail_memory_bytes
                && state.tail.len() < MAX_WRITES_BEHIND * config.write_behind_bytes
        });
        has_memory
            && state.allocation_is_reserved
            && state.active().size + bytes as u64 <= state.allocated_bytes
            && !(state.has_failed_write || state.has_write_behind_failed)
    }

    pub(super) fn add_to_tail(&self, state: &mut LogState, batch: &[u8]) {
        let link = self.link.as_ref().expect("the log has a journal");
        let tails = &link.journals.tails;
        let memory_bytes = state.tail.push(batch);
        if !std::mem::replace(&mut state.is_tail_listed, true) {
            tails.by_age.borrow_mut().push_back(link.log());
        }
        if memory_bytes == 0 {
            return;
        }
        tails.memory_bytes.update(|bytes| bytes + memory_bytes);
        let has_become_large = state.tail.len() >= link.journals.config.write_behind_bytes && !state.is_tail_large;
        if has_become_large {
            state.is_tail_large = true;
            tails.large.borrow_mut().push_back(link.log());
        }
        if has_become_large || link.journals.is_tail_memory_short() {
            tails.write_due.notify();
        }
    }

    /// The log has left the list of tails by age, and joins it again with its next append.
    pub(crate) fn unlist_tail(&self) {
        self.state.borrow_mut().is_tail_listed = false;
    }

    /// Writes the tail as it is now to the segment's file. Appends go on meanwhile.
    pub(crate) async fn write_behind(&self) -> Result<(), LogError> {
        if self.state.borrow().tail.len() == 0 {
            self.state.borrow_mut().is_tail_large = false;
            return Ok(());
        }
        let written = Box::pin(self.write_tail()).await;
        let mut state = self.state.borrow_mut();
        state.is_tail_large = false;
        if let Err(error @ LogError::Io { .. }) = &written
            && !state.has_write_behind_failed
        {
            tracing::error!(%error, "cannot write records from the journal to their segment");
        }
        state.has_write_behind_failed = written.is_err();
        written
    }

    async fn write_tail(&self) -> Result<(), LogError> {
        let _write_behind_guard = self.write_behind_lock.lock().await;
        let (segment, position, chunks) = {
            let mut state = self.state.borrow_mut();
            state.check_writable()?;
            (SegmentKey::from(state.active()), state.active().size - state.tail.len() as u64, state.tail.chunks())
        };
        if chunks.is_empty() {
            return Ok(());
        }
        let file = self.file(segment, FileKind::Log).await?;
        file.write_all_at(position, &chunks).await.at_with(|| self.path(FileKind::Log, segment.base_offset))?;
        self.release_tail_memory(self.state.borrow_mut().tail.remove_chunks(chunks.len()));
        Ok(())
    }

    pub(super) fn release_tail_memory(&self, freed_bytes: usize) {
        if let Some(link) = &self.link {
            link.journals.tails.memory_bytes.update(|bytes| bytes - freed_bytes);
        }
    }
}
