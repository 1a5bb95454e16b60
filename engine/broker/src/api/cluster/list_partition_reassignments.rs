//! ListPartitionReassignments (KIP-455): the reassignments that have not completed.

use std::collections::{BTreeMap, BTreeSet};

use logwheel_cluster::Topic;
use logwheel_protocol::messages::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse, TopicName,
    list_partition_reassignments_response::{OngoingPartitionReassignment, OngoingTopicReassignment},
};

use crate::api::{
    authorization::Resource,
    context::RequestContext,
    fields::{broker_ids, text},
};

pub(in crate::api) async fn handle(
    context: &RequestContext<'_>,
    request: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    let response = ListPartitionReassignmentsResponse::default().with_error_message(None);
    if let Err(code) = context.authorize(Resource::Cluster) {
        return response.with_error_code(code.code());
    }
    let image = &context.services.metadata.cache().image;
    let Some(topics) = &request.topics else {
        let all = image.topics.values().filter_map(|topic| describe(topic, 0..topic.partitions.len() as i32));
        return response.with_topics(all.collect());
    };
    let mut asked = BTreeMap::<&str, BTreeSet<i32>>::new();
    for topic in topics {
        asked.entry(&topic.name).or_default().extend(&topic.partition_indexes);
    }
    response.with_topics(
        asked.into_iter().filter_map(|(name, indexes)| describe(image.topics.get(name)?, indexes)).collect(),
    )
}

/// As in Kafka, a partition that does not exist is left out, like one that is not being reassigned.
fn describe(topic: &Topic, indexes: impl IntoIterator<Item = i32>) -> Option<OngoingTopicReassignment> {
    let describe_partition = |index: i32| {
        let partition = topic.partitions.get(index as usize).filter(|partition| partition.is_reassigning())?;
        let described = OngoingPartitionReassignment::default()
            .with_partition_index(index)
            .with_replicas(broker_ids(&partition.replicas))
            .with_adding_replicas(broker_ids(&partition.adding_replicas))
            .with_removing_replicas(broker_ids(&partition.removing_replicas));
        Some(described)
    };
    let partitions: Vec<_> = indexes.into_iter().filter_map(describe_partition).collect();
    (!partitions.is_empty()).then(|| {
        OngoingTopicReassignment::default().with_name(TopicName(text(&topic.name))).with_partitions(partitions)
    })
}
