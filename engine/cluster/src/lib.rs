//! The cluster: what its nodes agree on, and the rules by which partitions are replicated. Internal to Logwheel.
//!
//! The [`Image`], the controller that applies [`Command`]s to it, and the rules of `replication` do no I/O and have no
//! clock. The [`Quorum`] beside them puts commands in one order on every node. A single node is a cluster of one.

mod command;
mod controller;
mod image;
mod placement;
mod quorum;
mod replication;

pub use command::{Applied, Command, ConfigScope, Election, InSyncChange, PartitionId, Rejection};
pub use controller::check_topic_name;
pub use image::{Address, Broker, BrokerEpoch, Image, NodeId, Partition, Registration, Settings, Topic};
pub use placement::{Placer, check_assignment};
pub use quorum::{Proposed, Quorum, QuorumConfig, QuorumError, QuorumStatus, ReplicaStatus};
pub use replication::{Divergence, Fetch, History, Leadership, LogEnd, LogReport};
