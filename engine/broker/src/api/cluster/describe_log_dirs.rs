//! DescribeLogDirs: each log directory's space, and the size of each log in it that is online (KIP-113).

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::Path,
};

use logwheel_protocol::{
    ErrorCode,
    messages::{
        DescribeLogDirsRequest, DescribeLogDirsResponse, TopicName,
        describe_log_dirs_response::{DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic},
    },
};
use logwheel_runtime::unblock;

use crate::{
    api::{authorization::Resource, context::RequestContext, fields::text},
    replicas::StoredLog,
};

pub(in crate::api) async fn handle(
    context: &RequestContext<'_>,
    request: DescribeLogDirsRequest,
) -> DescribeLogDirsResponse {
    if let Err(code) = context.authorize(Resource::Cluster) {
        return DescribeLogDirsResponse::default().with_error_code(code.code());
    }
    let wanted = request.topics.as_ref().map(|topics| {
        let mut by_topic = HashMap::<&str, HashSet<i32>>::new();
        for topic in topics {
            by_topic.entry(&topic.topic).or_default().extend(&topic.partitions);
        }
        by_topic
    });
    let mut logs = context.services.replicas.all_cores.call_all(async |replicas| replicas.stored_logs()).await.concat();
    if let Some(wanted) = wanted {
        logs.retain(|log| wanted.get(&*log.topic).is_some_and(|indexes| indexes.contains(&log.index)));
    }
    logs.sort_by_key(|log| log.index);

    let log_dirs = &*context.services.replicas.log_dirs;
    let named = |path: &Path| DescribeLogDirsResult::default().with_log_dir(text(&path.to_string_lossy()));
    let offline = |path: &Path| named(path).with_error_code(ErrorCode::KafkaStorageError.code());
    let mut results = Vec::new();
    for (place, directory) in log_dirs.for_partitions() {
        let path = directory.path();
        if directory.is_offline() {
            results.push(offline(path));
            continue;
        }
        let mut result = named(path).with_topics(describe(logs.iter().filter(|log| log.log_dir == place)));
        if let Ok(space) = unblock(move || rustix::fs::statvfs(path)).await {
            result.total_bytes = (space.f_blocks * space.f_frsize) as i64;
            result.usable_bytes = (space.f_bavail * space.f_frsize) as i64;
        }
        results.push(result);
    }
    results.extend(log_dirs.unopened.iter().map(|path| offline(path)));
    DescribeLogDirsResponse::default().with_results(results)
}

fn describe<'a>(logs: impl Iterator<Item = &'a StoredLog>) -> Vec<DescribeLogDirsTopic> {
    let mut by_topic = BTreeMap::<_, Vec<_>>::new();
    for log in logs {
        let entry = DescribeLogDirsPartition::default()
            .with_partition_index(log.index)
            .with_partition_size(log.bytes as i64)
            .with_offset_lag(log.offset_lag)
            .with_is_future_key(log.is_future);
        by_topic.entry(&log.topic).or_default().push(entry);
    }
    let topics = by_topic.into_iter().map(|(name, partitions)| {
        DescribeLogDirsTopic::default().with_name(TopicName(text(name))).with_partitions(partitions)
    });
    topics.collect()
}
