//! This module makes, reuses and deletes a journal's files.
//!
//! Files are freed oldest first, each with a synced write, so those in use always hold one run of entries.

use std::{io, path::PathBuf, rc::Rc};

use bytes::Bytes;

use super::{
    config::JournalMode,
    entry::aligned_buffer,
    file_header::FileHeader,
    state::{Journal, JournalFile, OpenFile, Sequence},
};
use crate::{Disk, DiskFile, LogError, error::AtPath};

/// With this many files, a checkpoint frees some while others still have room.
const MIN_FILES: u64 = 8;
const MIN_FILE_BLOCKS: u64 = 8;
/// A synced write to space that was only reserved also commits the file system's own journal. Entries below this size
/// save more by a file that is first filled with zeros than the filling costs.
const MAX_ENTRY_BYTES_FOR_ZEROS: u64 = 64 << 10;
/// A new file is filled with zeros in pieces of this size, so that an entry that is written meanwhile waits for only one.
const ZEROS_BYTES: usize = 256 << 10;

/// Returns the core and the journal that a file of this name belongs to.
pub(crate) fn journal_file_owner(name: &str) -> Option<(usize, JournalMode)> {
    let [core, mode, _number] = name.strip_suffix(".journal")?.split('-').collect::<Vec<_>>()[..] else { return None };
    Some((core.parse().ok()?, JournalMode::ALL.into_iter().find(|known| known.name() == mode)?))
}

/// Returns `bytes` followed by zeros up to `length`, in a buffer that direct I/O accepts.
fn padded(bytes: &[u8], length: usize) -> Bytes {
    let mut buffer = aligned_buffer(length);
    buffer.extend_from_slice(bytes);
    buffer.resize(length, 0);
    buffer.freeze()
}

impl<D: Disk, L> Journal<D, L> {
    pub(super) fn path(&self, file: JournalFile) -> PathBuf {
        self.directory.join(format!("{}-{}-{}.journal", self.core, self.mode.name(), file.number))
    }

    pub fn needs_spare(&self) -> bool {
        let state = self.state.borrow();
        state.is_wanted && state.spare.is_none() && (!state.cannot_grow || !state.free.is_empty())
    }

    pub async fn until_spare_needed(&self) {
        self.files_changed.until(|| self.needs_spare()).await;
    }

    /// Gets the next file ready, so that no append waits for that. Only one call may run at a time. After a call that
    /// could not, the next is due only after [`Self::allow_growth`], or once a file is free.
    pub async fn prepare_spare(&self) -> Result<(), LogError> {
        let reused = self.state.borrow_mut().free.pop();
        let prepared = match reused {
            Some(file) => self.take_into_use(file, false).await.map(Some),
            None => self.grow().await,
        };
        {
            let mut state = self.state.borrow_mut();
            state.cannot_grow = !matches!(prepared, Ok(Some(_))) && state.free.is_empty();
            state.spare = prepared.as_ref().ok().cloned().flatten();
        }
        self.notify_files_changed();
        prepared.map(drop)
    }

    pub fn allow_growth(&self) {
        if std::mem::take(&mut self.state.borrow_mut().cannot_grow) {
            self.files_changed.notify();
        }
    }

    async fn update_limit(&self) -> Result<u64, LogError> {
        let available = self.files.disk.available_bytes(&self.directory).await.at(&self.directory)?;
        let mut state = self.state.borrow_mut();
        let share = available.saturating_add(state.size_bytes) / self.config.disk_divisor;
        state.limit_bytes = share.min(self.config.max_bytes[self.mode as usize]);
        Ok(state.limit_bytes)
    }

    /// Returns `None` if the journal is as large as it may be.
    async fn grow(&self) -> Result<Option<Rc<OpenFile<D::File>>>, LogError> {
        let limit = self.update_limit().await?;
        let block_bytes = self.config.block_bytes as u64;
        let file = {
            let state = self.state.borrow();
            let wanted = (state.size_bytes / 4).clamp(self.config.min_file_bytes, self.config.max_file_bytes);
            let blocks = wanted.min(limit / MIN_FILES) / block_bytes;
            if blocks < MIN_FILE_BLOCKS || state.size_bytes + blocks * block_bytes > limit {
                return Ok(None);
            }
            JournalFile { number: state.spares_prepared, size: blocks * block_bytes }
        };
        let _reserve_guard = self.files.protect_reserve().await?;
        self.state.borrow_mut().size_bytes += file.size;
        self.take_into_use(file, true).await.map(Some)
    }

    /// A file that fails is deleted. It holds no entry, so that need not be durable.
    async fn take_into_use(&self, file: JournalFile, is_new: bool) -> Result<Rc<OpenFile<D::File>>, LogError> {
        let salt = {
            let mut state = self.state.borrow_mut();
            state.spares_prepared += 1;
            self.config.secret.wrapping_add(state.spares_prepared)
        };
        let prepare = async || {
            if is_new {
                self.create(file).await?;
            }
            self.write_header(file, Some(salt)).await
        };
        match prepare().await.at(self.path(file)) {
            Ok(handle) => Ok(Rc::new(OpenFile { file, handle, salt })),
            Err(error) => {
                let _ = self.files.remove_if_exists(&self.path(file)).await;
                self.state.borrow_mut().size_bytes -= file.size;
                Err(error)
            }
        }
    }

    async fn create(&self, file: JournalFile) -> io::Result<()> {
        let created = self.files.disk.create(&self.path(file)).await?;
        // Zeros reserve the space too, where the file system cannot preallocate.
        let is_reserved = created.allocate(0, file.size).await.is_ok();
        let has_small_entries = self.state.borrow().mean_entry_bytes < MAX_ENTRY_BYTES_FOR_ZEROS;
        if !is_reserved || (self.mode == JournalMode::Synced && has_small_entries) {
            let handle = self.open(file).await?;
            let zeros = padded(&[], ZEROS_BYTES.min(file.size as usize));
            for position in (0..file.size).step_by(zeros.len()) {
                handle
                    .write_synced_at(position, &zeros.slice(..zeros.len().min((file.size - position) as usize)))
                    .await?;
            }
        }
        created.sync_data().await?;
        self.files.disk.sync_directory(&self.directory).await
    }

    async fn open(&self, file: JournalFile) -> io::Result<D::File> {
        match self.mode {
            JournalMode::Synced => self.files.disk.open_direct(&self.path(file)).await,
            JournalMode::Cached => self.files.disk.open(&self.path(file)).await,
        }
    }

    async fn write_header(&self, file: JournalFile, salt: Option<u32>) -> io::Result<D::File> {
        let handle = self.open(file).await?;
        let block = FileHeader { block_bytes: self.config.block_bytes, salt }.to_block();
        handle.write_synced_at(0, &padded(&block, block.len())).await?;
        Ok(handle)
    }

    /// Whether a checkpoint would free a file, and either `used_bytes` are in use or the journal is short of room.
    pub fn is_checkpoint_due(&self, used_bytes: u64) -> bool {
        let usage = self.usage();
        let state = self.state.borrow();
        let is_short_of_room = state.is_broken || state.cannot_grow || usage.used_bytes >= usage.limit_bytes / 4 * 3;
        !state.sealed.is_empty() && (is_short_of_room || usage.used_bytes >= used_bytes)
    }

    pub async fn until_checkpoint_due(&self, used_bytes: u64) {
        self.files_changed.until(|| self.is_checkpoint_due(used_bytes)).await;
    }

    /// Returns the number of the last entry in the newest full file.
    pub fn last_sealed_sequence(&self) -> Sequence {
        let state = self.state.borrow();
        state.sealed.back().map_or(state.freed, |(_, last)| *last)
    }

    /// Ends the current file if it holds this entry, so that a checkpoint can free it.
    pub fn seal_through(&self, sequence: Sequence) {
        if sequence > self.last_sealed_sequence() {
            self.state.borrow_mut().seal_current();
            self.notify_files_changed();
        }
    }

    /// Returns the number of the last entry in the oldest full file.
    pub fn oldest_sealed_sequence(&self) -> Option<Sequence> {
        self.state.borrow().sealed.front().map(|(_, last)| *last)
    }

    pub fn sealed_paths(&self) -> Vec<PathBuf> {
        self.state.borrow().sealed.iter().map(|(file, _)| self.path(*file)).collect()
    }

    /// Frees the oldest full file, whose records must all be safe in their segments.
    pub async fn free_oldest(&self) -> Result<(), LogError> {
        let (file, last_sequence) = self.state.borrow().sealed[0];
        let is_too_large = self.update_limit().await.is_ok_and(|limit| self.usage().size_bytes > limit);
        // A failed write may have met a bad sector, so a broken journal's files are not used again.
        let is_kept = !is_too_large && !self.state.borrow().is_broken && self.write_header(file, None).await.is_ok();
        if !is_kept {
            self.files.remove_if_exists(&self.path(file)).await?;
            self.files.sync_directory(&self.directory).await?;
        }
        let mut state = self.state.borrow_mut();
        state.sealed.pop_front();
        state.freed = last_sequence;
        state.is_broken &= !state.sealed.is_empty();
        if is_kept {
            state.free.push(file);
        } else {
            state.size_bytes -= file.size;
            state.cannot_grow = false;
        }
        drop(state);
        self.notify_files_changed();
        Ok(())
    }

    /// While checkpoints fail, appends do without the journal and do not wait for it.
    pub fn set_checkpoint_failed(&self, has_failed: bool) {
        self.state.borrow_mut().has_checkpoint_failed = has_failed;
        self.room_changed.notify();
    }

    /// Gives the space of the free files back to the disk.
    pub async fn delete_free_files(&self) -> Result<(), LogError> {
        loop {
            let Some(file) = self.state.borrow_mut().free.pop() else { return Ok(()) };
            self.state.borrow_mut().size_bytes -= file.size;
            self.files.remove_if_exists(&self.path(file)).await?;
        }
    }

    /// Deletes the files that hold no entry, and asks for no more.
    pub async fn delete_unused_files(&self) -> Result<(), LogError> {
        {
            let state = &mut *self.state.borrow_mut();
            state.is_wanted = false;
            state.free.extend(state.spare.take().map(|spare| spare.file));
        }
        self.delete_free_files().await
    }
}
