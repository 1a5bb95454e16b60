//! The records of the metadata log. Each states a decision, so replaying one takes no judgement and cannot fail.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    broker::{BrokerEpoch, Configs, ControllerRegistration, NodeId, Registration},
    security::SecurityRecord,
    topic::{PartitionState, Topic},
    version::MetadataVersion,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MetadataRecord {
    ClusterId(Uuid),
    FoundingId(Uuid),
    MetadataVersion(MetadataVersion),
    /// The broker starts out fenced.
    RegisterBroker {
        node: NodeId,
        epoch: BrokerEpoch,
        registration: Arc<Registration>,
    },
    UnregisterBroker(NodeId),
    /// The node is no broker, until it registers as one.
    RegisterController {
        node: NodeId,
        registration: ControllerRegistration,
    },
    UnregisterController(NodeId),
    BrokerFencing {
        node: NodeId,
        is_fenced: bool,
    },
    Topic(Arc<Topic>),
    RemoveTopic {
        topic: Arc<str>,
    },
    AddPartitions {
        topic: Arc<str>,
        partitions: Vec<Arc<PartitionState>>,
    },
    /// All these partitions take the same state. A failover leaves few distinct states, so its records stay small.
    PartitionChange {
        topic: Arc<str>,
        partitions: Vec<i32>,
        state: Arc<PartitionState>,
    },
    /// These configs replace all that the resource had.
    Configs {
        resource: ConfigResource,
        configs: Configs,
    },
    /// Every id below this one has been given to some broker.
    NextProducerId(i64),
    Security(SecurityRecord),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConfigResource {
    Topic {
        name: Arc<str>,
        id: Uuid,
    },
    Node(NodeId),
    Cluster,
    /// The group need not exist (KIP-848).
    Group(Arc<str>),
}
