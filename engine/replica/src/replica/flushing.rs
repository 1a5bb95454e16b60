//! How records reach the disk: by a write of the journal, or by a flush of their own log.

use std::time::Duration;

use logwheel_protocol::ErrorCode;
use logwheel_storage::Disk;

use super::state::Replica;
use crate::effects::Effects;

impl<D: Disk, W> Replica<D, W> {
    /// Completes what waited for the journal writes that have ended.
    pub fn on_journal_write(&self) -> Effects<W> {
        self.scheduled.await_journal.set(false);
        let flushed_offset = self.log.flushed_offset();
        self.log.on_journal_write();
        let counts_as_flush = self.flush.has_flush_messages() && self.log.flushed_offset() > flushed_offset;
        self.make_progress(Effects { flushes: counts_as_flush.into(), ..Effects::default() })
    }

    pub fn awaits_journal(&self) -> bool {
        self.scheduled.await_journal.get()
    }

    /// Whether the host should wait for [`Self::until_journal_has_room`] before an append of this size.
    pub fn is_journal_pushing_back(&self, bytes: usize) -> bool {
        self.log.is_journal_pushing_back(bytes)
    }

    pub async fn until_journal_has_room(&self, bytes: usize) {
        self.log.until_journal_has_room(bytes).await;
    }

    /// Makes one flush for the records that wait to be durable. Appends go on meanwhile, and share the next flush.
    pub async fn flush(&self) -> Effects<W> {
        let mut effects = Effects::default();
        // A recovery point may have done the flushing already.
        let flushed =
            if self.flush.is_flush_required(self.log.progress()) { self.flush_log(&mut effects).await } else { Ok(()) };
        self.flush.on_flush_ended();
        match flushed {
            Ok(()) => self.schedule_flush(&mut effects),
            Err(_) => self.purgatory.fail_all(ErrorCode::KafkaStorageError, &mut effects),
        }
        self.make_progress(effects)
    }

    /// `delay` is the one that the effects gave the timer.
    pub async fn flush_on_timer(&self, delay: Duration) -> Effects<W> {
        let mut effects = Effects::default();
        if self.flush.is_current_timer(delay) {
            let flushed = self.flush_log(&mut effects).await;
            self.flush.on_timer_ended(delay);
            // After a failure the next append sets the timer again.
            if flushed.is_ok() {
                self.schedule_flush(&mut effects);
            }
        }
        self.make_progress(effects)
    }

    async fn flush_log(&self, effects: &mut Effects<W>) -> Result<(), ErrorCode> {
        effects.flushes += 1;
        self.log.flush().await.map_err(|error| self.storage_error("sync", &error))
    }
}
