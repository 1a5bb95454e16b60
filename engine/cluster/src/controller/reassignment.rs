//! Moving a partition to other brokers (KIP-455). It has both its old and its new replicas until all the new ones are in the ISR.

use logwheel_protocol::ErrorCode;

use super::state::Controller;
use crate::{
    command::{PartitionId, Rejection},
    image::{NodeId, PartitionState, default_min_isr_for},
    placement::check_replica_list,
};

impl Controller {
    pub(super) fn reassign_partition(
        &mut self,
        id: &PartitionId,
        target: &[NodeId],
        may_change_replication_factor: bool,
    ) -> Result<(), Rejection> {
        let checked = check_replica_list(self.image(), target);
        self.change_partition(id, |partition, _| {
            checked?;
            let factor = partition.target_replicas().count();
            if target.len() != factor && !may_change_replication_factor {
                let message = format!("The replication factor is changed from {factor} to {}.", target.len());
                return Err(Rejection::new(ErrorCode::InvalidReplicationFactor, message));
            }
            partition.begin_reassignment(target);
            Ok(())
        })
    }

    pub(super) fn cancel_reassignment(&mut self, id: &PartitionId) -> Result<(), Rejection> {
        self.change_partition(id, |partition, context| {
            if !partition.is_reassigning() {
                return Err(Rejection::new(ErrorCode::NoReassignmentInProgress, "No partition reassignment is in progress."));
            }
            if partition.relies_on_adding_replicas() && !context.allows_unclean_election(partition.preferred_leader()) {
                let message = "The reassignment cannot be cancelled without an unclean election, since only its new replicas \
                               are known to hold every record.";
                return Err(Rejection::new(ErrorCode::InvalidReplicaAssignment, message));
            }
            partition.end_reassignment(&partition.adding_replicas.clone());
            Ok(())
        })
    }
}

impl PartitionState {
    /// As in Kafka, a target that replaces another is compared with all the replicas, old and new. One that brings no further
    /// replica, such as the same target again, goes on adding those that it had.
    fn begin_reassignment(&mut self, target: &[NodeId]) {
        self.factor_before_reassignment = Some(self.replication_factor());
        if target.iter().all(|node| self.replicas.contains(node)) {
            self.adding_replicas.retain(|node| target.contains(node));
        } else {
            self.adding_replicas = target.iter().copied().filter(|node| !self.replicas.contains(node)).collect();
        }
        self.removing_replicas = self.replicas.iter().copied().filter(|node| !target.contains(node)).collect();
        self.replicas = [target, &self.removing_replicas].concat();
        if !self.is_reassigning() {
            self.end_reassignment(&[]);
        }
    }

    /// Whether dropping the replicas that are being added could lose committed records.
    fn relies_on_adding_replicas(&self) -> bool {
        let is_adding = |node: &NodeId| self.adding_replicas.contains(node);
        match [&self.isr, &self.elr].into_iter().find(|complete| !complete.is_empty()) {
            Some(complete) => complete.iter().all(is_adding),
            // Any of the last known eligible replicas may turn out to have the longest log.
            None => self.last_known_elr.iter().any(is_adding),
        }
    }

    pub(super) fn maybe_complete_reassignment(&mut self) {
        let is_ready = |node| self.isr.contains(&node) && !self.has_fault_on(node);
        if !self.is_reassigning() || !self.target_replicas().all(is_ready) {
            return;
        }
        self.end_reassignment(&self.removing_replicas.clone());
    }

    fn end_reassignment(&mut self, removed: &[NodeId]) {
        let old_factor = self.replication_factor();
        self.factor_before_reassignment = None;
        self.adding_replicas.clear();
        self.removing_replicas.clear();
        self.remove_replicas(removed);
        if default_min_isr_for(self.replicas.len()) != default_min_isr_for(old_factor) {
            self.default_min_isr = Some(default_min_isr_for(self.replicas.len()));
        }
    }

    fn remove_replicas(&mut self, removed: &[NodeId]) {
        if removed.is_empty() {
            return;
        }
        let Self { replicas, isr, elr, last_known_elr, write_caching, passed_over, .. } = self;
        for nodes in [replicas, isr, elr, last_known_elr, write_caching, passed_over] {
            nodes.retain(|node| !removed.contains(node));
        }
        self.log_reports.retain(|node, _| !removed.contains(node));
        self.former_replicas.retain(|node| !removed.contains(node));
        self.former_replicas.extend(removed);
        if self.leader.take_if(|leader| removed.contains(leader)).is_some()
            && let Some(&successor) = self.replicas.iter().find(|node| self.isr.contains(node))
        {
            self.set_leader(successor);
        } else {
            // A removed replica deletes its log, and may be added again. A new leader epoch outdates every fetch that it has sent.
            self.leader_epoch += 1;
        }
    }
}
