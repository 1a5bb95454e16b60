//! Describes a broker's log directories, and moves replicas between them (KIP-113).

use std::collections::{BTreeMap, BTreeSet};

use logwheel_protocol::{
    ErrorCode,
    messages::{
        AlterReplicaLogDirsRequest, DescribeLogDirsRequest,
        alter_replica_log_dirs_request::{AlterReplicaLogDir, AlterReplicaLogDirTopic},
        describe_log_dirs_request::DescribableLogDirTopic,
        describe_log_dirs_response::DescribeLogDirsResult,
    },
};

use super::{
    client::{Admin, Destination},
    partition::{Outcomes, TopicPartition},
};
use crate::{
    error::{Result, check_code},
    requests::{require_api, text},
};

pub struct LogDir {
    pub path: String,
    /// The error is set if the directory is offline.
    pub error: Option<ErrorCode>,
    /// The size of the directory's file system. Older brokers report neither this nor the usable bytes (KIP-827).
    pub total_bytes: Option<u64>,
    pub usable_bytes: Option<u64>,
    pub replicas: BTreeMap<TopicPartition, ReplicaLog>,
}

#[derive(Clone, Copy)]
pub struct ReplicaLog {
    pub bytes: u64,
    pub offset_lag: i64,
    /// A future log is a copy that will replace the replica's log in another directory.
    pub is_future: bool,
}

impl From<DescribeLogDirsResult> for LogDir {
    fn from(result: DescribeLogDirsResult) -> Self {
        let replicas = result.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|log| {
                let bytes = log.partition_size.try_into().unwrap_or(0);
                let replica = ReplicaLog { bytes, offset_lag: log.offset_lag, is_future: log.is_future_key };
                (TopicPartition::new(&topic.name, log.partition_index), replica)
            })
        });
        Self {
            path: result.log_dir.to_string(),
            error: ErrorCode::try_from_code(result.error_code),
            total_bytes: result.total_bytes.try_into().ok(),
            usable_bytes: result.usable_bytes.try_into().ok(),
            replicas: replicas.collect(),
        }
    }
}

impl Admin {
    /// Returns a broker's directories, with the replicas of these partitions, or of all.
    pub fn log_dirs(&mut self, id: i32, partitions: Option<&BTreeSet<TopicPartition>>) -> Result<Vec<LogDir>> {
        let topics = partitions.map(|partitions| {
            let by_topic = TopicPartition::indexes_by_topic(partitions);
            let entry =
                |(name, indexes)| DescribableLogDirTopic::default().with_topic(text(name)).with_partitions(indexes);
            by_topic.into_iter().map(entry).collect()
        });
        let request = DescribeLogDirsRequest::default().with_topics(topics);
        self.call(Destination::Broker(id), |broker| {
            require_api::<DescribeLogDirsRequest>(broker, 1, "describe its log directories")?;
            let response = broker.call(&request)?;
            check_code(response.error_code, None, format_args!("describe the log directories of broker {id}"))?;
            Ok(response.results.into_iter().map(LogDir::from).collect())
        })
    }

    /// Tells a broker in which directory to keep each of these replicas.
    pub fn move_to_log_dirs(&mut self, id: i32, paths: &BTreeMap<TopicPartition, String>) -> Result<Outcomes> {
        let mut by_path = BTreeMap::<&str, Vec<_>>::new();
        for (partition, path) in paths {
            by_path.entry(path).or_default().push((partition, partition.index));
        }
        let dirs = by_path.into_iter().map(|(path, partitions)| {
            let topic =
                |(name, indexes)| AlterReplicaLogDirTopic::default().with_name(text(name)).with_partitions(indexes);
            let topics = TopicPartition::by_topic(partitions).into_iter().map(topic);
            AlterReplicaLogDir::default().with_path(text(path)).with_topics(topics.collect())
        });
        let request = AlterReplicaLogDirsRequest::default().with_dirs(dirs.collect());
        self.call(Destination::Broker(id), |broker| {
            require_api::<AlterReplicaLogDirsRequest>(broker, 1, "move replicas between log directories")?;
            let mut outcomes = Outcomes::new();
            for topic in broker.call(&request)?.results {
                for result in topic.partitions {
                    let partition = TopicPartition::new(&topic.topic_name, result.partition_index);
                    let Some(path) = paths.get(&partition) else { continue };
                    let outcome =
                        check_code(result.error_code, None, format_args!("move {partition} to {path} on broker {id}"));
                    outcomes.insert(partition, outcome);
                }
            }
            Ok(outcomes)
        })
    }
}
