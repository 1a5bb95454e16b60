//! The quorum's settings.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use logwheel_security::{ListenerSecurity, acl::Authorizer};
use uuid::Uuid;

use crate::image::{Address, NodeId};

#[derive(Debug)]
pub struct QuorumConfig {
    pub node: NodeId,
    /// Each process has an id of its own, which is also in its broker's registration.
    pub incarnation_id: Uuid,
    /// A cluster that this node founds gets this id, and one with another is refused.
    pub cluster_id: Option<Uuid>,
    /// The list is empty for a single node, which is its own quorum and talks to nobody.
    pub voters: BTreeMap<NodeId, Address>,
    pub session_timeout: Duration,
    /// Preferred leaders are elected again this often, if at all.
    pub rebalance_interval: Option<Duration>,
    /// This protects the controller listener, and this node's connections to the others'.
    pub security: Arc<ListenerSecurity>,
    /// With an authorizer, a peer needs `ClusterAction` on the cluster.
    pub authorizer: Option<Authorizer>,
}

impl QuorumConfig {
    pub(super) fn voter_ids(&self) -> Vec<NodeId> {
        if self.voters.is_empty() { vec![self.node] } else { self.voters.keys().copied().collect() }
    }

    pub(super) fn is_only_voter(&self) -> bool {
        self.voters.keys().all(|voter| *voter == self.node)
    }

    pub(super) fn other_voters(&self) -> impl Iterator<Item = (NodeId, &Address)> + Clone {
        self.voters.iter().map(|(voter, address)| (*voter, address)).filter(|(voter, _)| *voter != self.node)
    }
}
