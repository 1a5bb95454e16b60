//! Random requests of the APIs that change a cluster's brokers, its voters, and where its replicas are.

use logwheel_protocol::messages::*;

use crate::samples::{Generator, Sample};

impl Sample for AlterPartitionReassignmentsRequest {
    fn sample(random: &Generator) -> Self {
        let partition = || {
            alter_partition_reassignments_request::ReassignablePartition::default()
                .with_partition_index(random.int())
                .with_replicas(random.maybe(random.list(|| BrokerId(random.int()))))
                .with_unknown_tagged_fields(random.tags())
        };
        let topic = || {
            alter_partition_reassignments_request::ReassignableTopic::default()
                .with_name(random.text())
                .with_partitions(random.list(partition))
                .with_unknown_tagged_fields(random.tags())
        };
        Self::default()
            .with_timeout_ms(random.int())
            .with_allow_replication_factor_change(random.since(1, random.flag(), true))
            .with_topics(random.list(topic))
            .with_unknown_tagged_fields(random.tags())
    }
}

impl Sample for ListPartitionReassignmentsRequest {
    fn sample(random: &Generator) -> Self {
        let topic = || {
            list_partition_reassignments_request::ListPartitionReassignmentsTopics::default()
                .with_name(random.text())
                .with_partition_indexes(random.list(|| random.int()))
                .with_unknown_tagged_fields(random.tags())
        };
        Self::default()
            .with_timeout_ms(random.int())
            .with_topics(random.maybe(random.list(topic)))
            .with_unknown_tagged_fields(random.tags())
    }
}

impl Sample for AlterReplicaLogDirsRequest {
    fn sample(random: &Generator) -> Self {
        let tags = || random.since(2, random.tags(), Default::default());
        let topic = || {
            alter_replica_log_dirs_request::AlterReplicaLogDirTopic::default()
                .with_name(random.text())
                .with_partitions(random.list(|| random.int()))
                .with_unknown_tagged_fields(tags())
        };
        let directory = || {
            alter_replica_log_dirs_request::AlterReplicaLogDir::default()
                .with_path(random.text())
                .with_topics(random.list(topic))
                .with_unknown_tagged_fields(tags())
        };
        Self::default().with_dirs(random.list(directory)).with_unknown_tagged_fields(tags())
    }
}

impl Sample for UnregisterBrokerRequest {
    fn sample(random: &Generator) -> Self {
        Self::default().with_broker_id(BrokerId(random.int())).with_unknown_tagged_fields(random.tags())
    }
}

impl Sample for AddRaftVoterRequest {
    fn sample(random: &Generator) -> Self {
        let listener = || {
            add_raft_voter_request::Listener::default()
                .with_name(random.text())
                .with_host(random.text())
                .with_port(random.int() as u16)
                .with_unknown_tagged_fields(random.tags())
        };
        Self::default()
            .with_cluster_id(random.maybe(random.text()))
            .with_timeout_ms(random.int())
            .with_voter_id(random.int())
            .with_voter_directory_id(random.id())
            .with_listeners(random.list(listener))
            .with_unknown_tagged_fields(random.tags())
    }
}

impl Sample for RemoveRaftVoterRequest {
    fn sample(random: &Generator) -> Self {
        Self::default()
            .with_cluster_id(random.maybe(random.text()))
            .with_voter_id(random.int())
            .with_voter_directory_id(random.id())
            .with_unknown_tagged_fields(random.tags())
    }
}
