//! A topic, and the leader and replicas of each of its partitions.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    broker::{Configs, NodeId},
    log_report::LogReport,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topic {
    pub name: Arc<str>,
    /// A name can be used again, and an id cannot (KIP-516).
    pub id: Uuid,
    /// Images share the partitions that did not change between them, so comparing pointers finds those that did.
    pub partitions: Vec<Arc<PartitionState>>,
    /// The topic overrides these keys, and takes the others from its brokers.
    pub configs: Configs,
    /// This is the topic's `min.insync.replicas` where no config sets that. It is fixed when the topic is created.
    pub default_min_isr: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PartitionState {
    /// The first replica is the preferred leader.
    pub replicas: Vec<NodeId>,
    pub leader: Option<NodeId>,
    /// The leader epoch rises with every election (KIP-101), and when a replica is removed or reports its log offline.
    pub leader_epoch: i32,
    /// The partition epoch rises with every change (KIP-497).
    pub partition_epoch: i32,
    pub isr: Vec<NodeId>,
    /// The eligible leader replicas left the ISR when it was too small to commit anything, so they hold every committed
    /// record (KIP-966).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub elr: Vec<NodeId>,
    /// These replicas would be eligible, but an unclean shutdown may have cost them the end of their logs (KIP-966).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub last_known_elr: Vec<NodeId>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub log_reports: BTreeMap<NodeId, LogReport>,
    /// These replicas have had `write.caching` in effect at some time since their brokers last registered, so a crash may
    /// cost them committed records.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub write_caching: Vec<NodeId>,
    /// These replicas have not been in the ISR since an unclean election, so they may hold committed records that the
    /// leader lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub passed_over: Vec<NodeId>,
    /// A reassignment is adding these replicas, which are in `replicas` already (KIP-455).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub adding_replicas: Vec<NodeId>,
    /// These replicas go once all the others are in the ISR.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removing_replicas: Vec<NodeId>,
    /// The partition had this many replicas when its reassignment began, whichever targets that has had since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub factor_before_reassignment: Option<usize>,
    /// A reassignment has removed these replicas, and they have not been in the ISR since. A broker that missed the removal
    /// deletes its copy, even if it has been added again: compaction has not waited for it, and may have removed markers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_replicas: Vec<NodeId>,
    /// This replaces the topic's default once a reassignment has changed the replication factor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_min_isr: Option<usize>,
}

impl Topic {
    pub fn new(name: Arc<str>, id: Uuid, partitions: Vec<Arc<PartitionState>>, configs: Configs) -> Self {
        let default_min_isr = default_min_isr_for(partitions.first().map_or(1, |partition| partition.replicas.len()));
        Self { name, id, partitions, configs, default_min_isr }
    }

    pub fn default_min_isr_of(&self, partition: &PartitionState) -> usize {
        partition.default_min_isr.unwrap_or(self.default_min_isr)
    }
}

/// With three replicas or more, two must be in sync by default, so that no record is committed on one disk alone.
pub(crate) fn default_min_isr_for(replication_factor: usize) -> usize {
    if replication_factor >= 3 { 2 } else { 1 }
}

impl PartitionState {
    /// Returns a new partition, which the controller has yet to give a leader.
    pub fn on(replicas: Vec<NodeId>) -> Self {
        Self { isr: replicas.clone(), replicas, ..Self::default() }
    }

    pub fn preferred_leader(&self) -> NodeId {
        self.replicas[0]
    }

    /// Whether the broker keeps a log of this partition that it finds at start-up.
    pub fn keeps_log_on(&self, node: NodeId) -> bool {
        self.replicas.contains(&node) && !self.former_replicas.contains(&node)
    }

    pub fn is_reassigning(&self) -> bool {
        !self.adding_replicas.is_empty() || !self.removing_replicas.is_empty()
    }

    /// The replicas that a reassignment is adding count only once it has completed.
    pub fn replication_factor(&self) -> usize {
        self.factor_before_reassignment.unwrap_or(self.replicas.len())
    }

    /// Returns the replicas that the partition has once its reassignment, if any, has completed.
    pub fn target_replicas(&self) -> impl Iterator<Item = NodeId> {
        self.replicas.iter().copied().filter(|node| !self.removing_replicas.contains(node))
    }

    /// As in Kafka, a replica that is being added does not make the partition under-replicated.
    pub fn is_under_replicated(&self) -> bool {
        self.isr.len() < self.replication_factor()
    }

    /// Whether the replica has reported that its log cannot be used (KIP-112).
    pub fn is_offline_on(&self, node: NodeId) -> bool {
        self.log_reports.get(&node).is_some_and(LogReport::is_offline)
    }

    /// A replica that has reported a fault stays out of the ISR, unless there is no other.
    pub fn has_fault_on(&self, node: NodeId) -> bool {
        self.log_reports.get(&node).is_some_and(LogReport::is_fault)
    }

    pub fn has_damaged_replica(&self) -> bool {
        self.log_reports.values().any(|report| matches!(report, LogReport::PartlyDamaged | LogReport::Damaged))
    }

    /// Whether an election would take this replica's log as evidence of what has been committed.
    pub fn relies_on(&self, node: NodeId) -> bool {
        [&self.isr, &self.elr, &self.last_known_elr].iter().any(|nodes| nodes.contains(&node))
    }

    /// Whether every replica that held all committed records has lost its log or found it damaged. No broker that
    /// returns can end that, and only an unclean election gives the partition a leader.
    pub fn has_lost_every_complete_copy(&self) -> bool {
        let is_damaged = |node| self.log_reports.get(node) == Some(&LogReport::Damaged);
        self.isr.is_empty() && self.elr.is_empty() && self.last_known_elr.iter().all(is_damaged)
    }

    pub fn is_leader_known_whole(&self) -> bool {
        self.leader.is_some_and(|leader| self.log_reports.get(&leader) == Some(&LogReport::Whole))
    }

    /// Whether the controller cannot elect a leader before this replica has said how far its log goes.
    pub fn awaits_report_from(&self, node: NodeId) -> bool {
        let has_reported = matches!(self.log_reports.get(&node), Some(LogReport::Intact(_)));
        self.leader.is_none() && self.elr.is_empty() && self.replicas.len() > 1 && !has_reported
    }
}
