//! The changes that can be made to an image. Every node applies them alike, so a command holds every choice, such as a
//! new id, and the epochs that it was based on.
//!
//! Commands are stored as JSON, so their names and fields are part of the data format.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use logwheel_protocol::ErrorCode;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use uuid::Uuid;

use crate::{BrokerEpoch, LogReport, NodeId, Partition, Registration, Topic};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// Only the first has an effect.
    FoundCluster {
        id: Uuid,
    },
    /// The broker is fenced until it has opened its logs.
    Register {
        node: NodeId,
        registration: Arc<Registration>,
    },
    Unfence {
        node: NodeId,
        epoch: BrokerEpoch,
    },
    Fence {
        node: NodeId,
        epoch: BrokerEpoch,
    },
    CreateTopic(Arc<Topic>),
    DeleteTopic {
        name: Arc<str>,
        id: Uuid,
    },
    /// `first` is how many partitions the topic must have now.
    AddPartitions {
        name: Arc<str>,
        id: Uuid,
        first: usize,
        partitions: Vec<Partition>,
    },
    /// An edit without a value deletes its key, and `replace` deletes all keys first.
    EditConfigs {
        scope: ConfigScope,
        replace: bool,
        edits: BTreeMap<String, Option<String>>,
    },
    ReserveProducerIds {
        count: u32,
    },
    ChangeInSync {
        partition: PartitionId,
        change: InSyncChange,
    },
    ReportLog {
        partition: PartitionId,
        leader_epoch: i32,
        node: NodeId,
        epoch: BrokerEpoch,
        report: LogReport,
    },
    Elect {
        partition: PartitionId,
        election: Election,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionId {
    pub topic: Arc<str>,
    pub topic_id: Uuid,
    pub index: i32,
}

/// A leader's request. Granted or not, it uses up `partition_epoch`, so a late copy of it can do nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InSyncChange {
    pub partition_epoch: i32,
    /// Each with the epoch in which it caught up.
    pub joining: Vec<(NodeId, BrokerEpoch)>,
    pub leaving: Vec<NodeId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Election {
    Preferred,
    /// Of any live replica, for a partition without a leader. Committed records may be lost.
    Unclean,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConfigScope {
    Topic { name: Arc<str>, id: Uuid },
    Node(NodeId),
    Cluster,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Applied {
    Done,
    Registered(BrokerEpoch),
    ProducerIds(Range<i64>),
}

/// A command that changes nothing, with what Kafka would tell the client.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rejection {
    #[serde(serialize_with = "write_code", deserialize_with = "read_code")]
    pub code: ErrorCode,
    pub message: String,
}

impl Rejection {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}

impl PartitionId {
    pub fn of(topic: &Topic, index: i32) -> Self {
        Self { topic: topic.name.clone(), topic_id: topic.id, index }
    }
}

fn write_code<S: Serializer>(code: &ErrorCode, serializer: S) -> Result<S::Ok, S::Error> {
    code.code().serialize(serializer)
}

fn read_code<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ErrorCode, D::Error> {
    Ok(ErrorCode::try_from_code(i16::deserialize(deserializer)?).unwrap_or(ErrorCode::UnknownServerError))
}
