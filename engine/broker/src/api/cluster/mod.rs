//! The APIs that describe and change the cluster itself: its brokers, its voters, and where replicas are.

pub(super) mod alter_partition_reassignments;
pub(super) mod alter_replica_log_dirs;
pub(super) mod describe_cluster;
pub(super) mod describe_log_dirs;
pub(super) mod describe_quorum;
pub(super) mod elect_leaders;
pub(super) mod list_partition_reassignments;
pub(super) mod raft_voters;
pub(super) mod unregister_broker;
