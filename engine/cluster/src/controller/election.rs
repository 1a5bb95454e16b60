//! Who may lead a partition. One that holds every committed record is elected if there is one, and while there may be
//! one, nobody else is.

use std::collections::BTreeMap;

use crate::{Broker, LogEnd, LogReport, NodeId, Partition, Settings};

const MIN_IN_SYNC: &str = "min.insync.replicas";
const UNCLEAN_ELECTION: &str = "unclean.leader.election.enable";

/// What the image says around a topic's partitions.
#[derive(Clone, Copy)]
pub(super) struct Surroundings<'a> {
    pub brokers: &'a BTreeMap<NodeId, Broker>,
    pub cluster_configs: &'a Settings,
    pub node_configs: &'a BTreeMap<NodeId, Settings>,
    pub topic_configs: &'a Settings,
}

impl<'a> Surroundings<'a> {
    pub fn is_active(self, node: NodeId) -> bool {
        self.brokers.get(&node).is_some_and(|broker| !broker.is_fenced)
    }

    fn setting(self, node: NodeId, key: &str) -> Option<&'a str> {
        let defaults = self.brokers.get(&node).map(|broker| &broker.registration.defaults);
        let layers = [Some(self.topic_configs), self.node_configs.get(&node), Some(self.cluster_configs), defaults];
        layers.into_iter().flatten().find_map(|layer| layer.get(key)).map(String::as_str)
    }

    /// As in Kafka, it is never more than there are replicas.
    pub fn min_in_sync(self, partition: &Partition, leader: NodeId) -> usize {
        let set = self.setting(leader, MIN_IN_SYNC).and_then(|value| value.parse().ok());
        set.unwrap_or(1).min(partition.replicas.len())
    }

    fn allows_unclean_election(self, candidate: NodeId) -> bool {
        self.setting(candidate, UNCLEAN_ELECTION).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }
}

impl Partition {
    /// The keys that a registration must carry, where the broker's file sets them.
    pub const ELECTION_KEYS: [&str; 2] = [MIN_IN_SYNC, UNCLEAN_ELECTION];

    /// Whether the controller cannot elect before this replica has said how far its log goes.
    pub fn awaits_report_from(&self, node: NodeId) -> bool {
        let has_reported = self.reports.get(&node).is_some_and(|report| report.intact().is_some());
        self.leader.is_none() && self.eligible.is_empty() && self.replicas.len() > 1 && !has_reported
    }

    /// Follows every change: fenced brokers drop out, and a partition without a leader gets one if it can.
    pub(super) fn settle(&mut self, around: Surroundings<'_>) {
        self.drop_from_sync(|node| !around.is_active(node));
        self.leader.take_if(|leader| !self.in_sync.contains(leader));
        if self.leader.is_none() {
            if let Some(leader) = self.complete_replica(around).or_else(|| self.best_survivor(around)) {
                self.install(leader);
            } else if self.first_usable(around, |_| true).is_some_and(|node| around.allows_unclean_election(node)) {
                self.elect_uncleanly(around);
            }
        }
        // With enough in sync, records are committed that the others lack.
        if self.leader.is_some_and(|leader| self.in_sync.len() >= around.min_in_sync(self, leader)) {
            self.eligible.clear();
            self.last_known.clear();
        }
    }

    pub(super) fn drop_from_sync(&mut self, is_out: impl Fn(NodeId) -> bool) {
        self.eligible.extend(self.in_sync.extract_if(.., |node| is_out(*node)));
    }

    pub(super) fn add_to_sync(&mut self, node: NodeId) {
        self.in_sync = self.replicas.iter().copied().filter(|one| *one == node || self.in_sync.contains(one)).collect();
        self.eligible.retain(|one| *one != node);
        self.last_known.retain(|one| *one != node);
        self.reports.remove(&node);
    }

    /// For a replica that may have lost records.
    pub(super) fn distrust(&mut self, node: NodeId) {
        self.drop_from_sync(|one| one == node);
        self.last_known.extend(self.eligible.extract_if(.., |one| *one == node));
    }

    pub(super) fn install(&mut self, leader: NodeId) {
        self.add_to_sync(leader);
        (self.leader, self.leader_epoch) = (Some(leader), self.leader_epoch + 1);
        self.reports.retain(|_, report| *report == LogReport::Damaged);
    }

    /// Says whether there was anyone to elect.
    pub(super) fn elect_uncleanly(&mut self, around: Surroundings<'_>) -> bool {
        let recent = self.first_usable(around, |node| self.last_known.contains(&node));
        let Some(leader) = recent.or_else(|| self.first_usable(around, |_| true)) else { return false };
        self.eligible.clear();
        self.last_known.clear();
        self.install(leader);
        true
    }

    fn first_usable(&self, around: Surroundings<'_>, is_fit: impl Fn(NodeId) -> bool) -> Option<NodeId> {
        let is_usable = |node| around.is_active(node) && self.reports.get(&node) != Some(&LogReport::Damaged);
        self.replicas.iter().copied().find(|node| is_usable(*node) && is_fit(*node))
    }

    fn complete_replica(&self, around: Surroundings<'_>) -> Option<NodeId> {
        let in_sync = self.first_usable(around, |node| self.in_sync.contains(&node));
        in_sync.or_else(|| self.first_usable(around, |node| self.replicas.len() == 1 || self.eligible.contains(&node)))
    }

    /// Once all that were complete have crashed and come back, the one that kept most leads, or any that holds more.
    fn best_survivor(&self, around: Surroundings<'_>) -> Option<NodeId> {
        let is_awaited = |node: &NodeId| around.is_active(*node) || self.last_known.contains(node);
        if !self.eligible.is_empty()
            || self.replicas.iter().any(|node| is_awaited(node) && !self.reports.contains_key(node))
        {
            return None;
        }
        let log_of = |node: &NodeId| self.reports.get(node)?.intact();
        let best = LogEnd::most_complete(self.last_known.iter().filter_map(log_of))?;
        let live = self.replicas.iter().rev().filter(|node| around.is_active(**node));
        let fit = live.filter_map(|node| Some((*node, log_of(node).filter(|log| log.holds_all_of(best))?)));
        fit.max_by_key(|(_, log)| LogEnd::rank(log)).map(|(node, _)| node)
    }
}
