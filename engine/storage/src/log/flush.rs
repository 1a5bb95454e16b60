//! This module flushes a log and keeps its flush point. A failed sync fails the log.

use std::{io::ErrorKind::NotFound, path::Path};

use logwheel_protocol::Offset;

use super::{Log, position::SegmentKey, state::Health};
use crate::{
    Disk, DiskFile, LogError,
    error::{AtPath, is_out_of_descriptors},
    file_names::{FLUSH_POINT, FileKind, PARTITION_METADATA},
    flush_point::FlushPoint,
};

impl<D: Disk> Log<D> {
    /// Syncs in its segments all that was appended before the call. Appends go on meanwhile, for the next call to cover.
    pub async fn flush(&self) -> Result<(), LogError> {
        let _maintenance_guard = self.maintenance_lock.lock().await;
        self.sync_and_record().await
    }

    /// Without a durable record of the sync, recovery would take damage to these batches for a torn tail.
    async fn sync_and_record(&self) -> Result<(), LogError> {
        self.sync_batches().await?;
        if !self.journal_flushed_offset() {
            // The batches are safe even so, and a full disk may have no room for a flush point.
            let _ = self.store_flush_point().await;
        }
        Ok(())
    }

    /// A log that has had no append since its last sync needs the journal only for its record of that sync.
    pub(super) async fn flush_for_checkpoint(&self) -> Result<(), LogError> {
        let _maintenance_guard = self.maintenance_lock.lock().await;
        self.state.borrow().check_writable()?;
        if self.synced() == self.log_end() { self.store_flush_point().await } else { self.sync_and_record().await }
    }

    pub(super) async fn sync_batches(&self) -> Result<(), LogError> {
        let (target, segments) = {
            let state = self.state.borrow();
            state.check_writable()?;
            (state.log_end(), state.segments_from(state.progress.synced).map(SegmentKey::from).collect::<Vec<_>>())
        };
        self.write_behind().await?;
        if !self.state.borrow().is_topic_id_durable {
            Box::pin(self.sync_topic_id()).await?;
        }
        // A log is safe without its flush point, which a full disk may have no room for, so its errors fail no flush.
        let flush_point_file = self.flush_point_file(true).await.ok().flatten();
        if target != self.synced() {
            self.sync_files(&segments, &[FileKind::Log]).await?;
        }
        if std::mem::take(&mut self.state.borrow_mut().directory_needs_sync) {
            // The parent is synced too, since the partition's directory may be as new as its files.
            for directory in self.directory.ancestors().take(2) {
                let synced = self.sync_directory(directory).await;
                self.state.borrow_mut().directory_needs_sync |= synced.is_err();
                synced?;
            }
        }
        // The kernel reports a write error only once, so a concurrent sync of the same file may have received it.
        self.state.borrow().check_writable()?;
        if let Some(file) = flush_point_file {
            let _ = file.write_all_at(0, &[self.flush_point_at(target.offset).to_bytes()]).await;
        }
        self.state.borrow_mut().progress.on_sync(target);
        Ok(())
    }

    /// Records that are synced without their topic's id could be taken for those of a later topic of the same name.
    async fn sync_topic_id(&self) -> Result<(), LogError> {
        let path = self.directory.join(PARTITION_METADATA);
        let synced = self.files.disk.open(&path).await.at(&path)?.sync_data().await;
        self.fail_log_on_error(synced.at(path))?;
        self.state.borrow_mut().is_topic_id_durable = true;
        Ok(())
    }

    fn flush_point_at(&self, flushed_offset: Offset) -> FlushPoint {
        let log_start_offset = self.log_start_offset().min(flushed_offset);
        FlushPoint { topic_id: self.topic_id, log_start_offset, flushed_offset }
    }

    /// Returns `None` if the file is missing and must not be created. The caller holds `maintenance_lock`.
    pub(super) async fn flush_point_file(&self, may_create: bool) -> Result<Option<D::File>, LogError> {
        let key = (self.flush_point_id, FileKind::Log);
        if let Some(file) = self.files.open_files.borrow_mut().get(&key) {
            return Ok(Some(file.clone()));
        }
        let path = self.directory.join(FLUSH_POINT);
        let file = match Box::pin(self.files.disk.open(&path)).await {
            Err(error) if error.kind() == NotFound && !may_create => return Ok(None),
            Err(error) if error.kind() == NotFound => {
                self.state.borrow_mut().directory_needs_sync = true;
                Box::pin(self.files.write(&path, self.flush_point_at(self.synced().offset).to_bytes())).await?
            }
            opened => opened.at(&path)?,
        };
        self.files.open_files.borrow_mut().insert(key, file.clone());
        Ok(Some(file))
    }

    /// Writes and syncs the flush point in place, which needs no disk space. That must come before records are removed, or
    /// recovery would take their absence for damage.
    pub(super) async fn store_flush_point(&self) -> Result<(), LogError> {
        let Some(file) = self.flush_point_file(false).await? else { return Ok(()) };
        let point = self.flush_point_at(self.synced().offset).to_bytes();
        file.write_synced_at(0, &point).await.at_with(|| self.directory.join(FLUSH_POINT))
    }

    pub(super) async fn sync_files(&self, segments: &[SegmentKey], kinds: &[FileKind]) -> Result<(), LogError> {
        for segment in segments {
            for kind in kinds {
                let synced = match self.file(*segment, *kind).await {
                    // Retention has already deleted this file of the segment.
                    Err(LogError::Io { cause, .. }) if cause.kind() == NotFound && self.is_before_start(*segment) => {
                        continue;
                    }
                    file => file?.sync_data().await,
                };
                self.fail_log_on_error(synced.at_with(|| self.path(*kind, segment.base_offset)))?;
            }
        }
        Ok(())
    }

    fn is_before_start(&self, segment: SegmentKey) -> bool {
        let state = self.state.borrow();
        segment.base_offset < state.segments[state.segments_before_start()].base_offset
    }

    pub(super) async fn sync_directory(&self, directory: &Path) -> Result<(), LogError> {
        match self.files.disk.sync_directory(directory).await {
            // The directory could not be opened, so no sync has failed.
            Err(cause) if is_out_of_descriptors(&cause) => Err(cause).at(directory),
            synced => self.fail_log_on_error(synced.at(directory)),
        }
    }

    /// Returns false after a failed sync, and once the log is closed.
    pub fn is_writable(&self) -> bool {
        self.state.borrow().check_writable().is_ok()
    }

    /// Makes the log take no more writes, as a failed sync does.
    pub fn fail(&self) {
        if self.is_writable() {
            self.state.borrow_mut().health = Health::Failed;
        }
    }

    /// Passes a result through. After an error the log takes no more writes, since its files are in an unknown state.
    pub(super) fn fail_log_on_error(&self, result: Result<(), LogError>) -> Result<(), LogError> {
        result.inspect_err(|_| self.state.borrow_mut().health = Health::Failed)
    }
}
