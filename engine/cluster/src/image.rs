//! What the cluster agrees on.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub type NodeId = i32;

/// Readers share one image, which is replaced whole and never changed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Image {
    pub cluster_id: Uuid,
    pub topics: BTreeMap<Arc<str>, Arc<Topic>>,
    /// Broker settings that were changed at run time, for all nodes and for each.
    pub cluster_configs: BTreeMap<String, String>,
    pub node_configs: BTreeMap<NodeId, BTreeMap<String, String>>,
    /// The topics whose names hold a `.` or a `_`, by their name with only `_`.
    pub(crate) names_that_may_collide: BTreeMap<Arc<str>, Arc<str>>,
    pub(crate) partition_count: usize,
    pub(crate) next_producer_id: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Topic {
    pub name: Arc<str>,
    /// A name can be used again, and an id cannot.
    pub id: Uuid,
    pub partitions: Vec<Partition>,
    /// Only what the topic overrides.
    pub configs: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    pub leader: NodeId,
    pub leader_epoch: i32,
    pub replicas: Vec<NodeId>,
    pub in_sync: Vec<NodeId>,
}

impl Partition {
    /// The first replica leads.
    pub fn on(replicas: Vec<NodeId>) -> Self {
        Self { leader: replicas[0], leader_epoch: 0, in_sync: replicas.clone(), replicas }
    }
}
