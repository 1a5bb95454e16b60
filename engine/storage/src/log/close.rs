//! This module closes a log, with or without a last flush.

use super::{Log, state::Health};
use crate::{Disk, LogError};

/// This says how a log has closed. Its batches are all synced in either case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CloseOutcome {
    Clean,
    /// The disk had no room to record the sync. The next start would take damage for a torn write, so the broker must not
    /// record a clean stop.
    WithoutFlushPoint,
}

impl<D: Disk> Log<D> {
    /// Syncs the log and closes it. If the disk allows, it also trims the files and writes a recovery point, so that
    /// the next start scans nothing. No append may be running or follow.
    pub async fn close(&self) -> Result<CloseOutcome, LogError> {
        let result = async {
            let _maintenance_guard = self.maintenance_lock.lock().await;
            let has_changed = self.state.borrow().recovery_point != self.log_end();
            self.state.borrow().check_writable()?;
            let trim_and_checkpoint = async || {
                self.seal().await?;
                if has_changed { self.write_recovery_point(None).await } else { Ok(()) }
            };
            let Err(error) = trim_and_checkpoint().await else { return Ok(CloseOutcome::Clean) };
            // The next start can rebuild everything but the batches.
            self.sync_batches().await?;
            tracing::warn!(%error, "the log is synced, but the next start must scan its end");
            let is_recorded = self.flush_point_file(true).await.is_ok() && self.store_flush_point().await.is_ok();
            Ok(if is_recorded { CloseOutcome::Clean } else { CloseOutcome::WithoutFlushPoint })
        }
        .await;
        self.close_without_flush().await;
        result
    }

    /// Waits for running operations, and closes the files without syncing them.
    pub async fn close_without_flush(&self) {
        let _maintenance_guard = self.maintenance_lock.lock().await;
        let _append_guard = self.append_lock.lock().await;
        let _write_behind_guard = self.write_behind_lock.lock().await;
        let mut state = self.state.borrow_mut();
        state.health = Health::Closed;
        state.progress.stop_awaiting();
        self.release_tail_memory(state.tail.clear());
        if let Some(link) = &self.link {
            for (last_of_all, own) in link.journals.last_of_closed_logs.iter().zip(state.last_sequences) {
                last_of_all.update(|last| last.max(own));
            }
        }
        self.files.evict(self.flush_point_id);
        for segment in &state.segments {
            self.files.evict(segment.id);
        }
    }
}
