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
    /// These nodes found a new cluster. In one that exists the log says who votes, and the list only says where nodes are.
    pub voters: BTreeMap<NodeId, Address>,
    /// A node that lists no voters asks for them here (KIP-853). With neither list it is a single node, which talks to nobody.
    pub bootstrap_servers: Vec<Address>,
    /// The others reach this node here. A single node has no such address.
    pub own_address: Option<Address>,
    pub has_fixed_port: bool,
    pub session_timeout: Duration,
    /// Preferred leaders are elected again this often, if at all.
    pub rebalance_interval: Option<Duration>,
    /// This protects the controller listener, and this node's connections to the others'.
    pub security: Arc<ListenerSecurity>,
    /// With an authorizer, a peer needs `ClusterAction` on the cluster.
    pub authorizer: Option<Authorizer>,
}

impl QuorumConfig {
    pub(super) fn is_single_node(&self) -> bool {
        self.voters.is_empty() && self.bootstrap_servers.is_empty()
    }

    pub(super) fn listed_ids(&self) -> Vec<NodeId> {
        if self.is_single_node() { vec![self.node] } else { self.voters.keys().copied().collect() }
    }

    pub(super) fn lists_no_other_node(&self) -> bool {
        self.listed_ids() == [self.node]
    }

    pub(super) fn other_listed_nodes(&self) -> impl Iterator<Item = (NodeId, Address)> {
        self.voters.iter().map(|(voter, address)| (*voter, address.clone())).filter(|(voter, _)| *voter != self.node)
    }
}
