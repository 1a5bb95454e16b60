//! One partition's part of a plan. Its phase is read from the cluster each time, so a lost answer does no harm.

use std::{collections::HashMap, time::Instant};

use logwheel_client::TopicPartition;

use super::observation::{ClusterView, leader};
use crate::planner::{Cluster, Goal, Move, Obstacle, Plan};

pub struct Task {
    pub id: TopicPartition,
    /// The replicas when the plan was made, or the target of the move that was under way.
    pub from: Vec<i32>,
    pub to: Vec<i32>,
    /// The brokers that must copy the partition, and the leader that they copy from.
    pub destinations: Vec<i32>,
    pub source: Option<i32>,
    pub partition_bytes: u64,
    pub was_moving: bool,
    /// The move under way is to a broker that is down or leaving, so it is replaced. Any other is waited for.
    pub replaces_move: bool,
    pub is_started: bool,
    /// The fewest bytes that the destinations together have been seen to lack.
    pub least_lag_bytes: Option<u64>,
    /// When the cluster first showed an unexpected state. That counts only if it lasts, since metadata may be stale.
    pub unexpected_since: Option<Instant>,
    /// Why the task could make no progress when it was last looked at.
    pub obstacle: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    NotStarted,
    Moving,
    /// The replicas are the target, but the preferred leader does not lead yet.
    Arrived,
    Done,
    Deleted,
    /// Someone else has cancelled the move, or has given the partition other replicas.
    Diverted,
}

/// Returns the tasks in the order in which to start them. Those that copy nothing come first. The others take turns by
/// their brokers, so that each broker's throttle is used.
pub fn from_plan(cluster: &Cluster, goal: &Goal, plan: &Plan) -> Vec<Task> {
    let mut turns = HashMap::<_, usize>::new();
    let mut tasks: Vec<_> = plan.moves.iter().map(|planned| Task::new(cluster, goal, planned)).collect();
    tasks.sort_by_cached_key(|task| {
        let turn = turns.entry((task.source, task.destinations.first().copied())).or_default();
        *turn += 1;
        (!task.was_moving, task.copies(), *turn)
    });
    tasks
}

impl Task {
    fn new(cluster: &Cluster, goal: &Goal, planned: &Move) -> Self {
        let partition = &cluster.partitions[planned.partition];
        let origin = partition.origin();
        let is_unusable = |broker: &i32| !cluster.is_live(*broker) || goal.leaving.contains_key(broker);
        Self {
            id: partition.id.clone(),
            from: partition.replicas.clone(),
            to: planned.target.clone(),
            destinations: planned.target.iter().copied().filter(|broker| !origin.contains(broker)).collect(),
            source: partition.leader,
            partition_bytes: partition.bytes,
            was_moving: partition.is_moving(),
            replaces_move: partition.is_moving() && partition.replicas.iter().any(is_unusable),
            is_started: false,
            least_lag_bytes: None,
            unexpected_since: None,
            obstacle: None,
        }
    }

    pub fn copies(&self) -> bool {
        !self.destinations.is_empty()
    }

    pub fn bytes_to_copy(&self) -> u64 {
        self.partition_bytes * self.destinations.len() as u64
    }

    pub fn phase(&self, view: &ClusterView) -> Phase {
        let Some(state) = view.states.get(&self.id) else { return Phase::Deleted };
        let is_unchanged = |replicas: &[i32]| !self.is_started && replicas == self.from;
        if let Some(target) = view.active.get(&self.id).map(|active| active.target()) {
            return match (target == self.to, is_unchanged(&target)) {
                (false, true) if self.replaces_move => Phase::NotStarted,
                (false, false) => Phase::Diverted,
                _ => Phase::Moving,
            };
        }
        let replicas = state.replica_ids();
        let has_copied = self.destinations.iter().all(|broker| state.isr.iter().any(|member| member.0 == *broker));
        match replicas == self.to {
            true if has_copied && state.leader.0 == self.to[0] => Phase::Done,
            true => Phase::Arrived,
            false if is_unchanged(&replicas) => Phase::NotStarted,
            false => Phase::Diverted,
        }
    }

    /// Returns what keeps a move to these replicas from ending, if it is a missing leader, broker or replica.
    pub fn outage(&self, view: &ClusterView, target: &[i32]) -> Option<String> {
        let Some(state) = view.states.get(&self.id).filter(|state| leader(state).is_some()) else {
            return Some(Obstacle::NoLeader.to_string());
        };
        if let Some(down) = target.iter().find(|broker| !view.live.contains(broker)) {
            return Some(Obstacle::BrokerDown(*down).to_string());
        }
        let offline = state.offline_replicas.iter().find(|broker| target.contains(&broker.0))?;
        Some(format!("the replica on broker {} is offline, as when its log directory has failed", offline.0))
    }

    /// Returns the partition's size on its leader, or else the size that was planned with.
    pub fn current_bytes(&self, view: &ClusterView) -> u64 {
        let leader = view.states.get(&self.id).and_then(leader);
        leader.and_then(|leader| view.replica_bytes(leader, &self.id)).unwrap_or(self.partition_bytes)
    }

    /// Returns the bytes that each destination lacks.
    pub fn lag_bytes(&self, view: &ClusterView) -> impl Iterator<Item = (i32, u64)> {
        let bytes = self.current_bytes(view);
        let lag = move |broker| bytes.saturating_sub(view.replica_bytes(broker, &self.id).unwrap_or(0));
        self.destinations.iter().map(move |broker| (*broker, lag(*broker)))
    }
}
