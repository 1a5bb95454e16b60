//! A set of partitions, and its form in requests.

use std::collections::BTreeSet;

use logwheel_protocol::consumer_protocol::TopicPartitions;

use crate::admin::TopicPartition;

pub(super) type Partitions = BTreeSet<TopicPartition>;

pub(super) fn by_topic(partitions: &Partitions) -> impl Iterator<Item = (&str, Vec<i32>)> {
    TopicPartition::indexes_by_topic(partitions).into_iter()
}

pub(super) fn partitions_of(topics: TopicPartitions) -> Partitions {
    let partitions =
        topics.iter().flat_map(|(topic, indexes)| indexes.iter().map(|index| TopicPartition::new(topic, *index)));
    partitions.collect()
}
