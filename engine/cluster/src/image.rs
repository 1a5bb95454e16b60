//! What the cluster agrees on. Snapshots store it as JSON, so its names and fields are part of the data format.

use std::{
    collections::{BTreeMap, VecDeque},
    fmt,
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::LogReport;

pub type NodeId = i32;
/// Rises with every registration, so it tells a broker's process from its earlier ones.
pub type BrokerEpoch = i64;
pub type Settings = BTreeMap<String, String>;

/// Readers share one image, which is replaced whole and never changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// The place in the quorum's log up to which it has been applied.
    pub version: u64,
    /// Nil until the cluster is founded.
    pub cluster_id: Uuid,
    pub brokers: BTreeMap<NodeId, Broker>,
    pub topics: BTreeMap<Arc<str>, Arc<Topic>>,
    /// The latest first. A node that was down, or crashed, may still have their files.
    pub deleted_topics: Arc<VecDeque<Uuid>>,
    /// Broker settings that were changed at run time, for all nodes and for each.
    pub cluster_configs: Settings,
    pub node_configs: BTreeMap<NodeId, Settings>,
    /// The topics whose names hold a `.` or a `_`, by their name with only `_`.
    pub(crate) names_that_may_collide: BTreeMap<Arc<str>, Arc<str>>,
    pub(crate) partition_count: usize,
    pub(crate) next_producer_id: i64,
    pub(crate) last_broker_epoch: BrokerEpoch,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Broker {
    pub epoch: BrokerEpoch,
    /// A fenced broker leads nothing, is in sync for nothing, and is not shown to clients.
    pub is_fenced: bool,
    pub registration: Arc<Registration>,
}

/// What a broker's process says of itself when it starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Registration {
    pub process_id: Uuid,
    pub folder_id: Uuid,
    /// The epoch in which it last stopped with everything on disk.
    pub clean_epoch: Option<BrokerEpoch>,
    /// Where clients reach it, by listener name.
    pub listeners: BTreeMap<String, Address>,
    /// Where followers fetch from it, and where the quorum reaches it. A lone node has neither.
    pub replication_address: Option<Address>,
    pub quorum_address: Option<Address>,
    /// What its config file says of the keys that elections go by.
    pub defaults: Settings,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Topic {
    pub name: Arc<str>,
    /// A name can be used again, and an id cannot.
    pub id: Uuid,
    pub partitions: Vec<Partition>,
    /// Only what the topic overrides.
    pub configs: Settings,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    /// The first is the preferred leader.
    pub replicas: Vec<NodeId>,
    pub leader: Option<NodeId>,
    /// Rises with every election.
    pub leader_epoch: i32,
    /// Rises with every change.
    pub epoch: i32,
    pub in_sync: Vec<NodeId>,
    /// They left `in_sync` when it became too small for anything to be committed, so they hold all that is.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub eligible: Vec<NodeId>,
    /// They would be eligible, had they not crashed and perhaps lost the end of their logs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub last_known: Vec<NodeId>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub reports: BTreeMap<NodeId, LogReport>,
}

impl Image {
    pub fn is_active(&self, node: NodeId) -> bool {
        self.brokers.get(&node).is_some_and(|broker| !broker.is_fenced)
    }

    /// Whether that very process of the broker is active.
    pub fn is_active_in(&self, node: NodeId, epoch: BrokerEpoch) -> bool {
        self.brokers.get(&node).is_some_and(|broker| !broker.is_fenced && broker.epoch == epoch)
    }

    pub fn active_brokers(&self) -> impl Iterator<Item = (NodeId, &Broker)> {
        self.brokers.iter().filter(|(_, broker)| !broker.is_fenced).map(|(node, broker)| (*node, broker))
    }
}

impl Partition {
    /// The first replica leads, if it is active.
    pub fn on(replicas: Vec<NodeId>) -> Self {
        Self { in_sync: replicas.clone(), replicas, ..Self::default() }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(formatter, "[{host}]:{port}") } else { write!(formatter, "{host}:{port}") }
    }
}
