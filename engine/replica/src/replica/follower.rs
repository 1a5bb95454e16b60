//! A follower's side of a fetch: where it fetches from, and truncating or appending by its leader's reply.

use bytes::Bytes;
use logwheel_protocol::Offset;
use logwheel_storage::{Disk, LogError};

use super::state::{Replica, Role};
use crate::{
    effects::Effects,
    purgatory::FetchIsolation,
    truncation::{Divergence, FetchPosition},
};

#[derive(Clone, Debug)]
pub struct LeaderResponse {
    pub high_watermark: Offset,
    pub log_start_offset: Offset,
    pub offset_on_all_replicas: Offset,
    pub divergence: Option<Divergence>,
    /// The last batch may be cut short.
    pub records: Bytes,
}

impl<D: Disk, W> Replica<D, W> {
    /// Returns where to fetch from, or `None` if the replica must not fetch in this epoch for now.
    ///
    /// A fetch at or past the high watermark tells the leader that everything before its offset is durable here. So a log that
    /// is about to be repaired never fetches, and nor does one that has a write in flight, or a flush that it has not deferred.
    pub fn fetch_position(&self, leader_epoch: i32) -> Option<FetchPosition> {
        let is_following = self.is_follower_in(leader_epoch);
        let is_durable = self.flush.durable_offset(self.log.progress()) == self.log.log_end_offset();
        let is_deferred = self.flush.is_deferred_in(leader_epoch) && !self.log.awaits_journal();
        // While the metadata shows the replica as offline a repair may begin, so it must not earn its way into the ISR.
        let is_offline = self.metadata.borrow().state.is_offline_on(self.broker.node)
            || self.fault().is_some_and(|fault| fault.is_offline());
        let may_fetch = is_following && (is_durable || is_deferred) && !self.is_writing.get() && !is_offline;
        may_fetch.then(|| self.with_leader_epochs(|epochs| epochs.fetch_position()))
    }

    pub fn is_follower_in(&self, leader_epoch: i32) -> bool {
        matches!(*self.role.borrow(), Role::Follower { leader_epoch: own } if own == leader_epoch)
    }

    /// Takes in the reply to a fetch from `position`, and returns whether that went well. A reply that is late or doubled
    /// is dropped.
    pub async fn process_leader_response(
        &self,
        leader_epoch: i32,
        position: FetchPosition,
        response: &LeaderResponse,
        now_ms: i64,
    ) -> (bool, Effects<W>) {
        let mut effects = Effects::default();
        if self.fetch_position(leader_epoch) != Some(position) {
            return (false, effects);
        }
        self.is_writing.set(true);
        let result = match response.divergence {
            Some(divergence) => Box::pin(self.truncate_log(divergence)).await,
            None => self.append_as_follower(leader_epoch, response, now_ms, &mut effects).await,
        };
        if !self.is_follower_failing.replace(result.is_err())
            && let Err(error) = &result
        {
            self.storage_error("follow the leader", error);
        }
        self.finish_write(&mut effects);
        match &result {
            Err(LogError::Io { .. }) => self.record_write(false, &mut effects),
            Ok(()) if !response.records.is_empty() => self.record_write(true, &mut effects),
            _ => {}
        }
        (result.is_ok(), self.make_progress(effects))
    }

    async fn truncate_log(&self, divergence: Divergence) -> Result<(), LogError> {
        let from = self.log.log_end_offset();
        let to = self.with_leader_epochs(|epochs| epochs.truncation_offset(divergence));
        tracing::info!(directory = %self.directory().display(), from, to, "truncating the log to where it agrees with the leader's");
        let truncated = match divergence {
            Divergence::Epoch { .. } => self.log.truncate_to(to).await,
            Divergence::TruncateFully { .. } => self.log.truncate_fully_and_start_at(to).await,
        };
        self.high_watermark.on_truncation();
        self.flush.on_truncation();
        truncated
    }

    async fn append_as_follower(
        &self,
        leader_epoch: i32,
        response: &LeaderResponse,
        now_ms: i64,
        effects: &mut Effects<W>,
    ) -> Result<(), LogError> {
        // A failed append must not keep a full disk from following the leader's deletions.
        let mut appended = Ok(());
        if !response.records.is_empty() {
            appended =
                self.log.append_as_follower(&response.records, leader_epoch, response.high_watermark, now_ms).await;
            effects.checkpoint = self.checkpoint.schedule_after_roll(&self.log);
        }
        // The compaction of markers relies on every follower's offset, even one below the high watermark.
        let defer_below = if self.log.is_compacted() { 0 } else { response.high_watermark };
        let mut high_watermark = response.high_watermark;
        if self.flush.defer_flush(self.log.progress(), leader_epoch, defer_below, response.records.len()) {
            // If no later append makes the flush, the next tick does.
            high_watermark = self.log.flushed_offset();
        } else {
            // The flush is made here and not by the host, so that the next fetch can follow at once.
            if self.flush.is_flush_required(self.log.progress()) {
                effects.flushes += 1;
                self.log.flush().await?;
            }
            self.schedule_flush(effects);
        }
        if self.high_watermark.advance_as_follower(&self.log, high_watermark) {
            self.purgatory.wake_fetches(FetchIsolation::HighWatermark);
        }
        // The leader may have changed during the append, and what a former one said must not outlast its epoch.
        if self.is_follower_in(leader_epoch) {
            self.leaders_offset_on_all_replicas.set(response.offset_on_all_replicas);
            self.leaders_log_start_offset.set(response.log_start_offset.min(self.log.high_watermark()));
            self.schedule_following_log_start(effects);
        }
        appended
    }

    /// A fetch session names a new log start offset only once, so the follower goes on until it has reached it.
    pub(super) fn must_follow_log_start(&self) -> bool {
        !self.scheduled.follow_log_start.get()
            && self.leaders_log_start_offset.get() > self.log.durable_log_start_offset()
            && !self.has_failed()
    }

    pub(super) fn schedule_following_log_start(&self, effects: &mut Effects<W>) {
        if self.must_follow_log_start() {
            self.scheduled.follow_log_start.set(true);
            effects.follow_log_start = true;
        }
    }

    /// Deletes the records that the leader has deleted (KIP-107).
    pub async fn follow_log_start(&self) -> Effects<W> {
        let deleted = self.log.delete_records_before(self.leaders_log_start_offset.get()).await;
        self.scheduled.follow_log_start.set(false);
        if !self.is_deletion_failing.replace(deleted.is_err())
            && let Err(error) = &deleted
        {
            self.storage_error("delete what the leader has deleted", error);
        }
        self.make_progress(Effects::default())
    }
}
