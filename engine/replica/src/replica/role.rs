//! Becoming leader or follower, and stopping.

use logwheel_protocol::ErrorCode;
use logwheel_storage::{CloseOutcome, Disk, LogError};

use super::state::{QueuedBatch, Replica, ReplicaConfig, ReplicaMetadata, Role};
use crate::{effects::Effects, isr::LeaderState, purgatory::Acks};

impl<D: Disk, W> Replica<D, W> {
    /// Takes in the latest metadata and config, which may skip earlier ones. This never waits: a replica whose role
    /// changes gives up the old one at once, and takes the new one as soon as no write is in flight.
    pub fn apply_metadata(&self, metadata: ReplicaMetadata, config: ReplicaConfig, now_ms: i64) -> Effects<W> {
        let mut effects = Effects::default();
        self.log.set_config(config.log);
        self.log.set_journal_mode(config.flush.journal_mode());
        self.flush.set_policy(config.flush);
        self.schedule_flush(&mut effects);
        let state = &metadata.state;
        self.health.has_damaged_replica.set(state.has_damaged_replica());
        let keeps_role = match &mut *self.role.borrow_mut() {
            Role::Leader(leader) if leader.leader_epoch == state.leader_epoch && state.leader.is_some() => {
                leader.update(state, metadata.min_isr);
                true
            }
            Role::Follower { leader_epoch } => *leader_epoch == state.leader_epoch && state.leader.is_some(),
            Role::Stopped(_) => true,
            Role::Leader(_) | Role::Leaderless | Role::Changing => false,
        };
        self.metadata.replace(metadata);
        if !keeps_role {
            self.resign(Role::Changing, now_ms, &mut effects);
            self.complete_role_change();
        }
        // A follower may have left the ISR, and a fetch session would not look at its partition again.
        self.purgatory.wake_all_fetches();
        effects.controller_command |= self.controller_command().is_some();
        let mut effects = self.make_progress(effects);
        if self.is_under_min_isr() {
            self.purgatory.fail_produces(
                |acks| acks != Acks::Leader,
                ErrorCode::NotEnoughReplicasAfterAppend,
                &mut effects,
            );
        }
        effects
    }

    /// Ends the replica's role for good. Producers that still wait are told `code`.
    pub fn stop(&self, code: ErrorCode, now_ms: i64) -> Effects<W> {
        let mut effects = Effects::default();
        self.resign(Role::Stopped(code), now_ms, &mut effects);
        effects
    }

    /// Fails the log, as when its whole directory has failed.
    pub fn fail_log(&self) -> Effects<W> {
        self.log.fail();
        self.make_progress(Effects::default())
    }

    /// Flushes the log and leaves it with nothing to recover. The replica must be stopped and idle.
    pub async fn close(&self) -> Result<CloseOutcome, LogError> {
        self.log.close().await
    }

    /// Lets go of the files of a replica that is about to be repaired or deleted. The replica must be stopped and idle.
    pub async fn close_without_flush(&self) {
        self.log.close_without_flush().await;
    }

    fn resign(&self, next: Role, now_ms: i64, effects: &mut Effects<W>) {
        self.role.replace(next);
        self.leaders_offset_on_all_replicas.set(0);
        self.leaders_log_start_offset.set(0);
        let code = self.code_after_resigning();
        for QueuedBatch { batch, origin, waiter, .. } in self.queue.take() {
            if let Some(sequence) = origin.client_sequence(&batch) {
                self.expect_sequence(sequence, now_ms);
            }
            effects.replies.push((waiter, Err(code.into())));
        }
        self.purgatory.fail_all(code, effects);
    }

    fn code_after_resigning(&self) -> ErrorCode {
        if let Role::Stopped(code) = *self.role.borrow() { code } else { ErrorCode::NotLeaderOrFollower }
    }

    /// A write that outlasted its role is not acknowledged, and the next role has waited for it.
    pub(super) fn finish_write(&self, effects: &mut Effects<W>) {
        self.is_writing.set(false);
        // The write may have gone on with other work for so long that its journal entry has been written already.
        self.log.on_journal_write();
        if matches!(*self.role.borrow(), Role::Changing | Role::Stopped(_)) {
            self.purgatory.fail_all(self.code_after_resigning(), effects);
            self.complete_role_change();
            effects.controller_command |= self.controller_command().is_some();
        }
    }

    /// A new leader's epoch starts at the log end offset, and a report names that offset, so it must have stopped moving.
    fn complete_role_change(&self) {
        if self.is_writing.get() || !matches!(*self.role.borrow(), Role::Changing) {
            return;
        }
        let ReplicaMetadata { state, min_isr } = &*self.metadata.borrow();
        self.role.replace(match state.leader {
            None => Role::Leaderless,
            Some(leader) if leader != self.broker.node => Role::Follower { leader_epoch: state.leader_epoch },
            Some(_) => Role::Leader(LeaderState::new(state, *min_isr, self.log.log_end_offset())),
        });
    }
}
