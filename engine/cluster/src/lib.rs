//! The cluster's metadata, the controller that decides how it changes, and the quorum that replicates it. Internal to Logwheel.
//!
//! As in KRaft (KIP-631), only the quorum's leader runs the [`Controller`]. It turns each [`Command`] into
//! [`MetadataRecord`]s, which state what was decided, and every node replays those into a [`MetadataImage`]. Neither step
//! does I/O or reads a clock. The [`Quorum`] keeps the log of records. A single node is a cluster of one.

mod command;
mod controller;
mod image;
mod placement;
mod quorum;
mod resolver;

pub use command::{Command, ConfigEdit, ElectionType, IsrChange, Outcome, PartitionId, Rejection};
pub use controller::{
    Controller, ELECTION_KEYS, MAX_TOPIC_NAME_BYTES, check_topic_configs, check_topic_name, min_isr,
    preferred_leader_elections,
};
pub use image::{
    Address, Broker, BrokerEpoch, ConfigResource, Configs, ControllerRegistration, LogEnd, LogReport, METADATA_VERSION,
    MetadataImage, MetadataRecord, MetadataVersion, NodeId, PartitionState, Registration, ScramCredentials,
    SecurityImage, SecurityRecord, Topic, TopicChange,
};
pub use placement::{ReplicaPlacer, check_assignment};
pub use quorum::{
    Committed, HeartbeatAnswer, LogSummary, MetadataLog, Quorum, QuorumConfig, QuorumError, QuorumStatus,
    ReplicaStatus, VoterChange,
};
pub use resolver::resolve;
