//! Builds Fetch requests.

use logwheel_protocol::{
    Offset,
    client::TopicRoutes,
    messages::{
        FetchRequest,
        fetch_request::{FetchPartition, FetchTopic},
    },
};

use crate::{config::ConsumerConfig, requests::milliseconds};

/// Returns a fetch of one topic, from the given offset of each given partition.
pub fn fetch_request(
    topic: &TopicRoutes,
    config: &ConsumerConfig,
    positions: impl Iterator<Item = (usize, Offset)>,
) -> FetchRequest {
    let partitions = positions.map(|(partition, offset)| {
        FetchPartition::default()
            .with_partition(partition as i32)
            .with_fetch_offset(offset)
            .with_partition_max_bytes(config.max_partition_fetch_bytes)
    });
    let topic = FetchTopic::default().with_topic(topic.name.clone()).with_topic_id(topic.id);
    FetchRequest::default()
        .with_max_wait_ms(milliseconds(config.fetch_max_wait))
        .with_isolation_level(config.isolation_level as i8)
        .with_min_bytes(config.fetch_min_bytes)
        .with_max_bytes(config.fetch_max_bytes)
        .with_topics(vec![topic.with_partitions(partitions.collect())])
}
