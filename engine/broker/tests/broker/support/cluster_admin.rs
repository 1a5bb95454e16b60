//! The requests that move replicas, and change a cluster's brokers and voters.

use super::*;

impl Topic {
    /// This is for partition 0, and without a target it cancels.
    pub fn reassign(&self, target: Option<&[i32]>) -> AlterPartitionReassignmentsRequest {
        let replicas = target.map(|nodes| nodes.iter().copied().map(BrokerId).collect());
        let partition = alter_partition_reassignments_request::ReassignablePartition::default().with_replicas(replicas);
        let topic = alter_partition_reassignments_request::ReassignableTopic::default().with_name(self.name.clone());
        AlterPartitionReassignmentsRequest::default().with_topics(vec![topic.with_partitions(vec![partition])])
    }

    /// This is for partition 0.
    pub fn move_to(&self, log_dir: &str) -> AlterReplicaLogDirsRequest {
        let topic = alter_replica_log_dirs_request::AlterReplicaLogDirTopic::default().with_name(self.name.clone());
        let directory = alter_replica_log_dirs_request::AlterReplicaLogDir::default().with_path(text(log_dir));
        AlterReplicaLogDirsRequest::default()
            .with_dirs(vec![directory.with_topics(vec![topic.with_partitions(vec![0])])])
    }
}

impl Client {
    pub fn reassign(&mut self, topic: &Topic, target: Option<&[i32]>) -> Result<(), ErrorCode> {
        outcome(self.call(&topic.reassign(target)).responses[0].partitions[0].error_code, ())
    }

    /// Returns the replicas that each reassignment is adding, and those that it is removing.
    pub fn reassignments(&mut self) -> Vec<[Vec<i32>; 2]> {
        let topics = self.call(&ListPartitionReassignmentsRequest::default().with_topics(None)).topics;
        let partitions = topics.into_iter().flat_map(|topic| topic.partitions);
        partitions
            .map(|one| {
                [one.adding_replicas, one.removing_replicas].map(|nodes| nodes.iter().map(|node| node.0).collect())
            })
            .collect()
    }
}

pub fn unregister(node: i32) -> UnregisterBrokerRequest {
    UnregisterBrokerRequest::default().with_broker_id(BrokerId(node))
}

pub fn add_voter(node: i32) -> AddRaftVoterRequest {
    AddRaftVoterRequest::default().with_cluster_id(None).with_voter_id(node)
}

pub fn remove_voter(node: i32) -> RemoveRaftVoterRequest {
    RemoveRaftVoterRequest::default().with_cluster_id(None).with_voter_id(node)
}
