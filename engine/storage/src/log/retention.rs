//! Moving the log's start, and deleting the segments that lie before it.

use logwheel_protocol::Offset;

use super::{Log, Mark, State};
use crate::{Disk, LogConfig, LogError, layout::FileKind};

impl<D: Disk> Log<D> {
    /// Deletes the oldest segments that `retention.ms` or `retention.bytes` no longer covers, as far as `limit`.
    pub async fn enforce_retention(&self, now_ms: i64, limit: Mark) -> Result<(), LogError> {
        let _maintaining = self.maintaining.lock().await;
        let Some(start) = self.state.borrow().retained_from(&self.config.get(), now_ms, limit) else { return Ok(()) };
        self.advance_start(start).await?;
        // On a full disk the recovery point cannot be written, and deleting is what makes room for it.
        let recorded = self.write_recovery_point().await;
        self.delete_segments_before_start().await.and(recorded)
    }

    pub fn forget_producers_silent_since(&self, time_ms: i64) {
        // Under an append, state that is forgotten here could come back with a rollback, which does no harm.
        self.state.borrow_mut().producers.forget_silent_since(time_ms);
    }

    async fn advance_start(&self, offset: Offset) -> Result<(), LogError> {
        let _appending = self.appending.lock().await;
        self.state.borrow().check_writable()?;
        let written = self.written();
        if offset == written.offset && written.position > 0 {
            self.roll().await?;
        }
        let mut state = self.state.borrow_mut();
        state.log_start_offset = state.log_start_offset.max(offset);
        Ok(())
    }

    /// Oldest first, so that a crash leaves no hole.
    pub(super) async fn delete_segments_before_start(&self) -> Result<(), LogError> {
        loop {
            let segment = {
                let mut state = self.state.borrow_mut();
                if state.segments.get(1).is_none_or(|second| second.base_offset > state.log_start_offset) {
                    return Ok(());
                }
                state.segments.pop_front().expect("there are two")
            };
            self.store.forget(segment.id);
            for kind in FileKind::OF_SEGMENT {
                self.store.remove_if_there(&self.path(kind, segment.base_offset)).await?;
            }
        }
    }
}

impl State {
    /// The end of the last segment that retention lets go, if there is one.
    fn retained_from(&self, config: &LogConfig, now_ms: i64, limit: Mark) -> Option<Offset> {
        let mut size: u64 = self.segments.iter().map(|segment| segment.size).sum();
        let expired = self.segments.iter().take_while(|segment| {
            size -= segment.size;
            let is_old = config.retention_ms.is_some_and(|ms| now_ms.saturating_sub(segment.newest_time_ms()) > ms);
            let is_spare = config.retention_bytes.is_some_and(|bytes| size >= bytes);
            (is_old || is_spare) && segment.next_offset <= limit.offset
        });
        expired.filter(|segment| segment.size > 0).last().map(|segment| segment.next_offset)
    }
}
