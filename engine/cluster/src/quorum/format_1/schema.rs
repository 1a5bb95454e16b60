//! The JSON of format 1, and what each part of it has become.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use openraft::{
    EmptyNode, Membership,
    alias::{LogIdOf, SnapshotMetaOf},
};
use serde::Deserialize;
use uuid::Uuid;

use crate::{
    command::{self, ConfigEdit, ElectionType, IsrChange, PartitionId},
    image::{self, Address, BrokerEpoch, ConfigResource, Configs, FORMAT_1_METADATA_VERSION, LogEnd, NodeId},
    quorum::entry::Types,
};

#[derive(Deserialize)]
pub(super) struct Identity {
    pub node: NodeId,
    pub voters: Vec<NodeId>,
    pub folder_id: Uuid,
    pub cluster_id: Option<Uuid>,
    pub may_vote: bool,
}

#[derive(Deserialize)]
pub(super) struct Entry {
    pub log_id: LogIdOf<Types>,
    pub payload: Payload,
}

#[derive(Deserialize)]
pub(super) enum Payload {
    Blank,
    Normal(Vec<Command>),
    Membership(Membership<u64, EmptyNode>),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Command {
    FoundCluster { id: Uuid },
    Register { node: NodeId, registration: Registration },
    Unfence { node: NodeId, epoch: BrokerEpoch },
    Fence { node: NodeId, epoch: BrokerEpoch },
    CreateTopic(Topic),
    DeleteTopic { name: Arc<str>, id: Uuid },
    AddPartitions { name: Arc<str>, id: Uuid, first: usize, partitions: Vec<Partition> },
    EditConfigs { scope: ConfigResource, replace: bool, edits: BTreeMap<String, Option<String>> },
    ReserveProducerIds { count: u32 },
    ChangeInSync { partition: PartitionId, change: InSyncChange },
    ReportLog { partition: PartitionId, leader_epoch: i32, node: NodeId, epoch: BrokerEpoch, report: LogReport },
    Elect { partition: PartitionId, election: ElectionType },
}

#[derive(Deserialize)]
pub(super) struct InSyncChange {
    partition_epoch: i32,
    joining: Vec<(NodeId, BrokerEpoch)>,
    leaving: Vec<NodeId>,
}

#[derive(Deserialize)]
pub(super) struct Snapshot {
    pub meta: SnapshotMetaOf<Types>,
    pub image: Image,
}

#[derive(Deserialize)]
pub(super) struct Image {
    pub version: u64,
    pub cluster_id: Uuid,
    pub brokers: BTreeMap<NodeId, Broker>,
    pub topics: BTreeMap<String, Topic>,
    pub deleted_topics: VecDeque<Uuid>,
    pub cluster_configs: Configs,
    pub node_configs: BTreeMap<NodeId, Configs>,
    pub next_producer_id: i64,
    pub last_broker_epoch: BrokerEpoch,
}

#[derive(Deserialize)]
pub(super) struct Broker {
    epoch: BrokerEpoch,
    is_fenced: bool,
    registration: Registration,
}

#[derive(Deserialize)]
pub(super) struct Registration {
    process_id: Uuid,
    folder_id: Uuid,
    clean_epoch: Option<BrokerEpoch>,
    listeners: BTreeMap<String, Address>,
    replication_address: Option<Address>,
    quorum_address: Option<Address>,
    defaults: Configs,
}

#[derive(Deserialize)]
pub(super) struct Topic {
    name: Arc<str>,
    id: Uuid,
    partitions: Vec<Partition>,
    configs: Configs,
}

#[derive(Deserialize)]
pub(super) struct Partition {
    replicas: Vec<NodeId>,
    leader: Option<NodeId>,
    leader_epoch: i32,
    epoch: i32,
    in_sync: Vec<NodeId>,
    #[serde(default)]
    eligible: Vec<NodeId>,
    #[serde(default)]
    last_known: Vec<NodeId>,
    #[serde(default)]
    reports: BTreeMap<NodeId, LogReport>,
}

impl Command {
    /// The command that founded the cluster has no successor, and gives its cluster id as the error.
    pub fn into_current(self) -> Result<command::Command, Uuid> {
        use command::Command as Current;
        Ok(match self {
            Self::FoundCluster { id } => return Err(id),
            Self::Register { node, registration } => {
                Current::RegisterBroker { node, registration: registration.into_current() }
            }
            Self::Unfence { node, epoch } => Current::UnfenceBroker { node, epoch },
            Self::Fence { node, epoch } => Current::FenceBroker { node, epoch },
            Self::CreateTopic(topic) => Current::CreateTopic(topic.into_current()),
            Self::DeleteTopic { name, id } => Current::DeleteTopic { name, id },
            Self::AddPartitions { name, id, first, partitions } => {
                let partitions = partitions.into_iter().map(Partition::into_current).collect();
                // Format 1 added all the partitions or none.
                Current::CreatePartitions { name, id, existing: first, partitions, is_assigned: true }
            }
            Self::EditConfigs { scope, replace, edits } => {
                let edit =
                    |(key, value): (String, Option<String>)| (key, value.map_or(ConfigEdit::Delete, ConfigEdit::Set));
                Current::AlterConfigs { resource: scope, replace, edits: edits.into_iter().map(edit).collect() }
            }
            Self::ReserveProducerIds { count } => Current::AllocateProducerIds { count },
            Self::ChangeInSync { partition, change: InSyncChange { partition_epoch, joining, leaving } } => {
                Current::AlterPartition {
                    partition,
                    change: IsrChange { partition_epoch, adding: joining, removing: leaving },
                }
            }
            Self::ReportLog { partition, leader_epoch, node, epoch, report } => {
                Current::ReportLog { partition, leader_epoch, node, epoch, report: report.into_current() }
            }
            Self::Elect { partition, election } => Current::ElectLeader { partition, election },
        })
    }
}

impl Broker {
    pub fn into_current(self) -> image::Broker {
        image::Broker { epoch: self.epoch, is_fenced: self.is_fenced, registration: self.registration.into_current() }
    }
}

impl Registration {
    fn into_current(self) -> Arc<image::Registration> {
        Arc::new(image::Registration {
            incarnation_id: self.process_id,
            directory_id: self.folder_id,
            clean_shutdown_epoch: self.clean_epoch,
            crash_epoch: None,
            max_metadata_version: FORMAT_1_METADATA_VERSION,
            listeners: self.listeners,
            replication_address: self.replication_address,
            quorum_address: self.quorum_address,
            has_fixed_quorum_port: false,
            rack: None,
            static_configs: self.defaults,
        })
    }
}

impl Topic {
    pub fn into_current(self) -> Arc<image::Topic> {
        let partitions = self.partitions.into_iter().map(Partition::into_current).collect();
        Arc::new(image::Topic { name: self.name, id: self.id, partitions, configs: self.configs, default_min_isr: 1 })
    }
}

impl Partition {
    fn into_current(self) -> Arc<image::PartitionState> {
        Arc::new(image::PartitionState {
            replicas: self.replicas,
            leader: self.leader,
            leader_epoch: self.leader_epoch,
            partition_epoch: self.epoch,
            isr: self.in_sync,
            elr: self.eligible,
            last_known_elr: self.last_known,
            log_reports: self.reports.into_iter().map(|(node, report)| (node, report.into_current())).collect(),
            ..image::PartitionState::default()
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum LogReport {
    Damaged,
    Intact(LogEnd),
}

impl LogReport {
    fn into_current(self) -> image::LogReport {
        match self {
            // Format 1 had this one report for every log that could not be used.
            Self::Damaged => image::LogReport::Failed,
            Self::Intact(end) => image::LogReport::Intact(end),
        }
    }
}
