//! This module creates, trims and rolls the active segment. The private functions need `append_lock` to be held.

use bytes::Bytes;
use logwheel_protocol::Offset;

use super::{Log, position::SegmentKey};
use crate::{Disk, DiskFile, LogError, error::AtPath, file_names::FileKind, segment::Segment};

impl<D: Disk> Log<D> {
    /// Starts a new segment unless the active one is empty, and returns the active segment's base offset. No append changes
    /// the files of the segments before it.
    pub async fn roll_unless_empty(&self) -> Result<Offset, LogError> {
        let _append_guard = self.append_lock.lock().await;
        if self.log_end().position > 0 {
            self.roll().await?;
        }
        Ok(self.state.borrow().active().base_offset)
    }

    /// Starts a new segment. If that fails, the old one is still the active one.
    pub(super) async fn roll(&self) -> Result<(), LogError> {
        self.state.borrow().check_writable()?;
        self.seal().await?;
        // If a power cut kept the second segment and lost the first, the log would seem to have deleted its start.
        if self.state.borrow().segments.len() == 1 && self.state.borrow().directory_needs_sync {
            self.sync_directory(&self.directory).await?;
        }
        let segment = Segment::empty(self.files.new_segment_id(), self.log_end_offset());
        self.state.borrow_mut().directory_needs_sync = true;
        self.create_segment_files(segment.base_offset).await?;
        let mut state = self.state.borrow_mut();
        state.segments.push_back(segment);
        state.allocated_bytes = 0;
        // A flush may have cleared the flag while the files were being created.
        state.directory_needs_sync = true;
        Ok(())
    }

    /// Leaves the active segment's files as Kafka's tools expect them.
    pub(super) async fn seal(&self) -> Result<(), LogError> {
        self.write_behind().await?;
        self.state.borrow_mut().active_mut().index_max_timestamp();
        self.trim().await?;
        self.store_indexes().await
    }

    /// The `.log` file is created last, since recovery recognizes a segment by it.
    pub(super) async fn create_segment_files(&self, base_offset: Offset) -> Result<(), LogError> {
        for kind in FileKind::OF_EVERY_SEGMENT {
            let path = self.path(kind, base_offset);
            self.files.disk.create(&path).await.at(path)?;
        }
        Ok(())
    }

    /// Truncates the active segment's file after its last batch.
    pub(super) async fn trim(&self) -> Result<(), LogError> {
        let (segment, size, allocated_bytes) = {
            let state = self.state.borrow();
            (SegmentKey::from(state.active()), state.active().size, state.allocated_bytes)
        };
        if allocated_bytes > size || self.state.borrow().has_failed_write {
            let file = self.file(segment, FileKind::Log).await?;
            let path = self.path(FileKind::Log, segment.base_offset);
            file.truncate(size).await.at(&path)?;
            if self.state.borrow().has_failed_write {
                // Without this sync, a crash could bring back the failed batches after the ones that have taken their
                // offsets.
                self.fail_log_on_error(file.sync_data().await.at(path))?;
            }
        }
        let mut state = self.state.borrow_mut();
        state.allocated_bytes = size;
        state.has_failed_write = false;
        Ok(())
    }

    /// Moves the active segment's newest index entries from memory to its files.
    pub(super) async fn store_indexes(&self) -> Result<(), LogError> {
        for kind in FileKind::INDEXES {
            let (segment, position, entries) = {
                let state = self.state.borrow();
                let index = state.active().index(kind);
                (SegmentKey::from(state.active()), index.stored_bytes, Bytes::copy_from_slice(&index.unstored))
            };
            if !entries.is_empty() {
                if kind == FileKind::TransactionIndex && position == 0 {
                    let path = self.path(kind, segment.base_offset);
                    self.state.borrow_mut().directory_needs_sync = true;
                    self.files.disk.create(&path).await.at(path)?;
                }
                let file = self.file(segment, kind).await?;
                file.write_all_at(position as u64, &[entries]).await.at(self.path(kind, segment.base_offset))?;
                self.state.borrow_mut().active_mut().index_mut(kind).mark_stored();
            }
        }
        Ok(())
    }
}
