//! DescribeTopicPartitions (KIP-966): topics by name, a page of partitions at a time.

use std::collections::BTreeSet;

use logwheel_protocol::messages::{
    BrokerId, DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse, TopicName,
    describe_topic_partitions_response::{
        Cursor, DescribeTopicPartitionsResponsePartition, DescribeTopicPartitionsResponseTopic,
    },
};

use super::{
    authorization::{Resource, refused},
    context::RequestContext,
    fields::{broker_ids, find_topic, is_internal, offline_replicas, text},
};

const MAX_PARTITIONS_PER_PAGE: i32 = 2_000;

pub(super) async fn handle(
    context: &RequestContext<'_>,
    request: DescribeTopicPartitionsRequest,
) -> DescribeTopicPartitionsResponse {
    let cache = context.services.metadata.cache();
    let mut names: BTreeSet<&str> = request.topics.iter().map(|topic| topic.name.as_str()).collect();
    if names.is_empty() {
        names.extend(
            cache.image.topics.keys().map(|name| &**name).filter(|name| context.is_authorized(Resource::Topic(name))),
        );
    }
    let cursor =
        request.cursor.as_ref().map_or(("", 0), |cursor| (cursor.topic_name.as_str(), cursor.partition_index.max(0)));
    let mut room = request.response_partition_limit.clamp(1, MAX_PARTITIONS_PER_PAGE) as usize;
    let mut response = DescribeTopicPartitionsResponse::default();
    for name in names.range(cursor.0..) {
        let first = if *name == cursor.0 { cursor.1 } else { 0 };
        let resume_at =
            |index| Some(Cursor::default().with_topic_name(TopicName(text(name))).with_partition_index(index));
        if room == 0 {
            return response.with_next_cursor(resume_at(first));
        }
        let entry = DescribeTopicPartitionsResponseTopic::default().with_name(Some(TopicName(text(name))));
        let topic =
            match context.authorize(Resource::Topic(name)).map_err(refused).and_then(|()| find_topic(&cache, name)) {
                Ok(cached) => &cached.topic,
                Err(rejection) => {
                    response.topics.push(entry.with_error_code(rejection.code.code()));
                    continue;
                }
            };
        let page = topic.partitions.iter().zip(0..).skip(first as usize).take(room).map(|(partition, index)| {
            DescribeTopicPartitionsResponsePartition::default()
                .with_partition_index(index)
                .with_leader_id(BrokerId(partition.leader.unwrap_or(-1)))
                .with_leader_epoch(partition.leader_epoch)
                .with_replica_nodes(broker_ids(&partition.replicas))
                .with_isr_nodes(broker_ids(&partition.isr))
                .with_eligible_leader_replicas(Some(broker_ids(&partition.elr)))
                .with_last_known_elr(Some(broker_ids(&partition.last_known_elr)))
                .with_offline_replicas(offline_replicas(&cache.image, partition))
        });
        let entry = entry
            .with_topic_id(topic.id)
            .with_is_internal(is_internal(name))
            .with_topic_authorized_operations(context.authorized_operations(Resource::Topic(name)))
            .with_partitions(page.collect());
        let next = first as usize + entry.partitions.len();
        room -= entry.partitions.len();
        response.topics.push(entry);
        if next < topic.partitions.len() {
            return response.with_next_cursor(resume_at(next as i32));
        }
    }
    response
}
