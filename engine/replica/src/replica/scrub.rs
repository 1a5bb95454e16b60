//! Scrubbing the log for damage, and probing whether a log whose writes have failed can be written to again.

use logwheel_cluster::PartitionState;
use logwheel_storage::{Disk, ScrubPosition, ScrubStep};

use super::state::Replica;
use crate::effects::Effects;

const CHECK_STEP_BYTES: usize = 16 << 20;

impl<D: Disk, W> Replica<D, W> {
    /// Checks about `max_bytes` of the log, from `from` or else from its start. After an error the step has no next position.
    pub async fn scrub(&self, from: Option<ScrubPosition>, max_bytes: usize) -> (ScrubStep, Effects<W>) {
        let step = self.log.scrub(from, max_bytes).await.unwrap_or_else(|error| {
            self.storage_error("scrub", &error);
            ScrubStep::default()
        });
        if let Some(damage) = &step.damage {
            self.storage_error("read", damage);
        }
        (step, self.after_log_error())
    }

    /// Whether a follower that is damaged waits to hear that this log is whole.
    pub(super) fn is_awaited_as_source(&self, state: &PartitionState) -> bool {
        state.has_damaged_replica() && !state.is_leader_known_whole() && self.fault().is_none()
    }

    pub(super) fn must_check_whole_log(&self) -> bool {
        // Every append asks this, and the partition's state would cost it a cache miss.
        if !self.health.has_damaged_replica.get() {
            return false;
        }
        let state = &self.metadata.borrow().state;
        self.is_awaited_as_source(state)
            && self.is_leader_in(state.leader_epoch)
            && self.health.checked_in_epoch.get() != Some(state.leader_epoch)
            && !self.health.is_checking.get()
    }

    /// Scrubs the log as fast as the host lets it, up to its first damage.
    pub async fn check_whole_log(&self) -> Effects<W> {
        let leader_epoch = self.metadata.borrow().state.leader_epoch;
        let check = async || {
            let mut position = None;
            loop {
                let step = self.log.scrub(position, CHECK_STEP_BYTES).await?;
                position = step.next;
                if step.damage.is_some() || position.is_none() {
                    return step.damage.map_or(Ok(()), Err);
                }
            }
        };
        let checked = check().await;
        self.health.is_checking.set(false);
        self.health.checked_in_epoch.set(checked.is_ok().then_some(leader_epoch));
        let mut effects = self.finish_background_work("check the log", checked);
        effects.controller_command |= self.controller_command().is_some();
        effects
    }

    /// The host calls this after a read has failed, or a checkpoint of the journal has failed the log. Neither returns effects.
    pub fn after_log_error(&self) -> Effects<W> {
        self.make_progress(Effects::default())
    }

    /// Finds out whether a log whose writes have failed can be written to again.
    pub async fn probe(&self) -> Effects<W> {
        let mut effects = Effects::default();
        let probed = self.log.probe_append().await;
        self.health.is_probing.set(false);
        self.record_write(probed.is_ok(), &mut effects);
        self.make_progress(effects)
    }
}
