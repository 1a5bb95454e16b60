//! The operator who reassigns the partition, and the host's deletion of a replica that has moved away.

use logwheel_cluster::Command;

use crate::{
    node::{LogState, Process},
    world::{World, partition_id, partition_in},
};

const REASSIGNMENT_RATE: f32 = 0.02;

impl World {
    pub fn maybe_reassign(&mut self) {
        if !self.scenario.has_reassignments || self.scenario.fault_rate == 0.0 || self.rng.f32() >= REASSIGNMENT_RATE {
            return;
        }
        let state = partition_in(self.image()).clone();
        // A cancellation that leaves fewer copies is allowed, and the faults would then strike more than they may.
        let staying = state.isr.iter().filter(|node| !state.adding_replicas.contains(node)).count();
        let target = if state.is_reassigning() && staying >= self.scenario.min_isr && self.rng.bool() {
            None
        } else {
            let candidates = self.nodes.iter().filter(|node| state.replicas.contains(&node.id) || !node.is_lost_copy());
            let mut target: Vec<_> = candidates.map(|node| node.id).collect();
            self.rng.shuffle(&mut target);
            target.truncate(self.scenario.replicas.len() + self.rng.usize(..4) / 3);
            Some(target)
        };
        self.decide(&[Command::ReassignPartition {
            partition: partition_id(),
            target,
            may_change_replication_factor: true,
        }]);
    }

    /// Unlike a broker, a node that skips the images in which it is no replica keeps its log, which must be safe too.
    pub fn delete_log(&mut self, place: usize) {
        let node = &self.nodes[place];
        let process = node.process.as_ref().unwrap();
        let has_moved_away = node.image().is_some_and(|image| partition_in(image).former_replicas.contains(&node.id));
        let is_replica = node.image().is_some_and(|image| partition_in(image).replicas.contains(&node.id));
        let has_files = has_moved_away && matches!(process.log, LogState::Unopened) && !node.disk.files().is_empty();
        let is_due = match process.log {
            LogState::Deleting => true,
            LogState::Unopened if is_replica => {
                has_moved_away && process.journals.is_none() && has_files && !node.is_lost_copy()
            }
            LogState::Unopened => has_moved_away && (node.is_lost_copy() || has_files),
            LogState::Offline(_) => has_moved_away && !is_replica,
            _ => false,
        };
        if !is_due {
            return;
        }
        self.statistics.deleted += 1;
        let Process { incarnation_id, registered, image, stopping_until, .. } = std::mem::take(self.process(place));
        *self.process(place) = Process { incarnation_id, registered, image, stopping_until, ..Process::default() };
        self.empty_disk(place);
        let node = &mut self.nodes[place];
        node.may_have_lost_records = false;
        node.may_have_failed = false;
        node.disk_faulty_until = 0;
        node.disk_full_until = 0;
    }
}
