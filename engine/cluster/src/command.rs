//! What brokers ask of the controller. A command carries the epochs that it was based on, so a late copy does nothing.
//!
//! Commands cross the network as JSON, also between nodes of two releases. They are never stored.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use logwheel_protocol::ErrorCode;
use logwheel_security::{
    acl::{Acl, AclFilter},
    quota::{QuotaEntity, QuotaKey},
    sasl::{DecoyKey, ScramCredential, ScramHash},
};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use uuid::Uuid;

use crate::image::{
    BrokerEpoch, ConfigResource, ControllerRegistration, LogReport, NodeId, PartitionState, Registration,
    ScramCredentials, Topic,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// The broker stays fenced until it has opened its logs and asks to be unfenced.
    RegisterBroker {
        node: NodeId,
        registration: Arc<Registration>,
    },
    /// The broker leaves every ISR, and stays in the lists of replicas.
    UnregisterBroker(NodeId),
    /// A node says that it is no broker, so that no default waits for it to hold replicas (KIP-919).
    RegisterController {
        node: NodeId,
        registration: ControllerRegistration,
    },
    UnregisterController(NodeId),
    UnfenceBroker {
        node: NodeId,
        epoch: BrokerEpoch,
    },
    FenceBroker {
        node: NodeId,
        epoch: BrokerEpoch,
    },
    /// These brokers are fenced in one step, so that a dead one is never counted as an ISR member while another is removed.
    /// A broker that has registered again is skipped.
    FenceBrokers(Vec<(NodeId, BrokerEpoch)>),
    CreateTopic(Arc<Topic>),
    DeleteTopic {
        name: Arc<str>,
        id: Uuid,
    },
    /// The partitions are numbered from `existing`. If the topic has grown past that meanwhile, it takes only those that it
    /// still lacks, unless the client has assigned their replicas.
    CreatePartitions {
        name: Arc<str>,
        id: Uuid,
        existing: usize,
        partitions: Vec<Arc<PartitionState>>,
        is_assigned: bool,
    },
    /// With `replace`, all keys are deleted first.
    AlterConfigs {
        resource: ConfigResource,
        replace: bool,
        edits: BTreeMap<String, ConfigEdit>,
    },
    /// A broker takes a block of ids to hand out (KIP-730).
    AllocateProducerIds {
        count: u32,
    },
    /// A leader asks to expand or shrink the ISR (KIP-497).
    AlterPartition {
        partition: PartitionId,
        change: IsrChange,
    },
    ReportLog {
        partition: PartitionId,
        leader_epoch: i32,
        node: NodeId,
        epoch: BrokerEpoch,
        report: LogReport,
    },
    ElectLeader {
        partition: PartitionId,
        election: ElectionType,
    },
    /// Without a target, this cancels the partition's reassignment (KIP-455).
    ReassignPartition {
        partition: PartitionId,
        target: Option<Vec<NodeId>>,
        may_change_replication_factor: bool,
    },
    CreateAcl(Acl),
    DeleteAcls(AclFilter),
    /// A credential that is `None` is deleted.
    AlterScramUser {
        user: Arc<str>,
        hash: ScramHash,
        credential: Option<ScramCredential>,
    },
    /// This does nothing if the user exists, or has been an initial one before.
    AddInitialUser {
        user: Arc<str>,
        credentials: ScramCredentials,
    },
    /// This does nothing if the cluster has such a key.
    SetScramDecoyKey(DecoyKey),
    /// A quota that is `None` is removed.
    AlterQuotas {
        entity: QuotaEntity,
        changes: BTreeMap<QuotaKey, Option<f64>>,
    },
}

/// The operations on a key (KIP-339). Only the controller knows the current value, so it is the one to edit a list. A list
/// that is not set starts from `default`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConfigEdit {
    Set(String),
    Delete,
    Append { items: String, default: String },
    Subtract { items: String, default: String },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionId {
    pub topic: Arc<str>,
    pub topic_id: Uuid,
    pub index: i32,
}

/// Whether it is granted or not, a change uses up `partition_epoch`, so its leader may send it any number of times.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IsrChange {
    pub partition_epoch: i32,
    /// Each follower comes with the broker epoch in which it caught up, since a restart may have emptied it (KIP-903).
    pub adding: Vec<(NodeId, BrokerEpoch)>,
    pub removing: Vec<NodeId>,
}

/// These are the two kinds of election that an administrator can ask for (KIP-460).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ElectionType {
    Preferred,
    /// A partition without a leader takes any live replica, which may lose committed records.
    Unclean,
}

/// What came of a command that was accepted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Done,
    Registered(BrokerEpoch),
    ProducerIds(Range<i64>),
    DeletedAcls(Vec<Acl>),
}

/// A rejected command changes nothing. Its code and message are what Kafka would tell the client.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rejection {
    #[serde(serialize_with = "write_code", deserialize_with = "read_code")]
    pub code: ErrorCode,
    pub message: String,
}

impl Command {
    /// Whether the command says that a log cannot be used, or that it can again. A report may be rejected, and unfencing
    /// may elect the replica, so a fenced broker asks for that only when it has no such command left.
    pub fn must_precede_unfencing(&self) -> bool {
        matches!(self, Self::ReportLog { report, .. } if report.is_offline() || *report == LogReport::Healthy)
    }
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
