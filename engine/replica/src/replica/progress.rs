//! What follows from any change to a replica. Every operation that changes anything ends here.

use logwheel_protocol::ErrorCode;
use logwheel_storage::Disk;

use super::state::Replica;
use crate::{effects::Effects, purgatory::FetchIsolation};

impl<D: Disk, W> Replica<D, W> {
    /// Advances what can advance, completes what waited for that, and asks the host for the work that is now due.
    pub(super) fn make_progress(&self, mut effects: Effects<W>) -> Effects<W> {
        self.maybe_advance_high_watermark(&mut effects);
        // A log that has failed flushes nothing more, so its producers had better try elsewhere.
        if self.has_failed() {
            self.purgatory.fail_produces(|_| true, ErrorCode::KafkaStorageError, &mut effects);
        }
        self.schedule_waits(&mut effects);
        let may_have_fault = self.has_failed() || self.is_damaged() || self.health.is_unwritable.get();
        effects.controller_command |= may_have_fault && self.controller_command().is_some();
        effects
    }

    pub(super) fn schedule_waits(&self, effects: &mut Effects<W>) {
        effects.await_journal |= self.log.awaits_journal() && !self.scheduled.await_journal.replace(true);
        effects.tick |= self.needs_tick() && !self.scheduled.tick.replace(true);
    }

    /// Asks for the flush or the timer that the flush policy needs, after an operation that may have left records unflushed.
    pub(super) fn schedule_flush(&self, effects: &mut Effects<W>) {
        let progress = self.log.progress();
        effects.flush |= self.flush.schedule_flush(progress);
        effects.flush_timer = effects.flush_timer.or(self.flush.schedule_timer(progress));
    }

    /// Only a leader advances its high watermark; a follower takes it from the fetch reply.
    fn maybe_advance_high_watermark(&self, effects: &mut Effects<W>) {
        let Some(leader) = self.leader() else { return };
        let progress = self.log.progress();
        let durable_offset = self.flush.durable_offset(progress);
        if self.high_watermark.advance_as_leader(&self.log, &leader, durable_offset) {
            self.purgatory.wake_fetches(FetchIsolation::HighWatermark);
        }
        // After the flush policy has changed, the durable offset can be below the high watermark.
        self.purgatory.complete_produces(
            self.flush.offset_for_leader_acks(progress),
            self.log.high_watermark().min(durable_offset),
            self.log.log_start_offset(),
            effects,
        );
    }

    /// A replica that has nothing to wait for needs no tick, so idle partitions cost nothing.
    fn needs_tick(&self) -> bool {
        let awaits_followers = self.leader().is_some_and(|leader| {
            leader.has_followers()
                && (self.purgatory.has_produces()
                    || !self.is_idle()
                    || leader.has_lagging_follower(self.log.log_end_offset()))
        });
        awaits_followers
            || self.must_retry_flush()
            || self.must_follow_log_start()
            || self.awaits_writable_disk()
            || self.must_check_whole_log()
    }

    pub(super) fn awaits_writable_disk(&self) -> bool {
        self.health.is_unwritable.get() && self.fault().is_some_and(|fault| fault.is_degraded())
    }

    /// Every write ends here, so that the controller learns when writes begin to fail, and when they succeed again.
    pub(super) fn record_write(&self, has_succeeded: bool, effects: &mut Effects<W>) {
        if self.health.is_unwritable.replace(!has_succeeded) == has_succeeded {
            effects.controller_command |= self.controller_command().is_some();
        }
    }

    /// A flush can fail without harm to the log, as when the process is out of file descriptors.
    pub(super) fn must_retry_flush(&self) -> bool {
        !self.flush.is_flush_scheduled() && self.flush.is_flush_required(self.log.progress()) && !self.has_failed()
    }
}
