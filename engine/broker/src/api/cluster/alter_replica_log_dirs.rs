//! AlterReplicaLogDirs (KIP-113): starts to move this broker's replicas between its log directories.

use std::path::{Path, PathBuf};

use logwheel_protocol::{
    ErrorCode, TopicRef,
    messages::{
        AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse,
        alter_replica_log_dirs_response::{AlterReplicaLogDirPartitionResult, AlterReplicaLogDirTopicResult},
    },
};
use logwheel_runtime::unblock;

use crate::{
    api::{authorization::Resource, context::RequestContext, fields::code},
    replicas::LogDirs,
};

pub(in crate::api) async fn handle(
    context: &RequestContext<'_>,
    request: AlterReplicaLogDirsRequest,
) -> AlterReplicaLogDirsResponse {
    let replicas = context.services.replicas;
    let places = match context.authorize(Resource::Cluster) {
        Ok(()) => {
            let paths: Vec<_> = request.dirs.iter().map(|directory| PathBuf::from(directory.path.as_str())).collect();
            let log_dirs = &*replicas.log_dirs;
            unblock(move || paths.iter().map(|path| find(log_dirs, path)).collect()).await
        }
        Err(code) => vec![Err(code); request.dirs.len()],
    };
    let cache = context.services.metadata.cache();
    let mut queries = Vec::new();
    for (directory, place) in request.dirs.iter().zip(places) {
        for topic in &directory.topics {
            queries.extend(topic.partitions.iter().map(|index| {
                let place = place?;
                let replica = cache.topic(TopicRef::Name(&topic.name)).and_then(|cached| cached.local_replica(*index));
                // Kafka's tool asks before a reassignment has brought the replica, and asks again after this code.
                Ok((replica.map_err(|_| ErrorCode::ReplicaNotAvailable)?.route, place))
            }));
        }
    }
    let mut outcomes = replicas.move_to_log_dirs(queries.into_iter()).await.into_iter();

    let topics = request.dirs.into_iter().flat_map(|directory| directory.topics).map(|topic| {
        let partitions = topic.partitions.iter().zip(outcomes.by_ref()).map(|(index, outcome)| {
            AlterReplicaLogDirPartitionResult::default().with_partition_index(*index).with_error_code(code(&outcome))
        });
        AlterReplicaLogDirTopicResult::default().with_partitions(partitions.collect()).with_topic_name(topic.name)
    });
    AlterReplicaLogDirsResponse::default().with_results(topics.collect())
}

fn find(log_dirs: &LogDirs, path: &Path) -> Result<usize, ErrorCode> {
    let found = if path.is_absolute() { log_dirs.find_by_path(path) } else { None };
    match found {
        Some(place) if !log_dirs.all[place].is_offline() => Ok(place),
        None if !log_dirs.unopened.iter().any(|unopened| unopened == path) => Err(ErrorCode::LogDirNotFound),
        _ => Err(ErrorCode::KafkaStorageError),
    }
}
