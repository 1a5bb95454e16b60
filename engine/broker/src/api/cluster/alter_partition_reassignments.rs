//! AlterPartitionReassignments (KIP-455): gives partitions other replicas, or cancels that.

use logwheel_cluster::{Command, PartitionId, Rejection};
use logwheel_protocol::{
    TopicRef,
    messages::{
        AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse,
        alter_partition_reassignments_response::{ReassignablePartitionResponse, ReassignableTopicResponse},
    },
};

use crate::api::{
    admin,
    authorization::{Resource, refused},
    context::RequestContext,
    fields::status,
};

pub(in crate::api) async fn handle(
    context: &RequestContext<'_>,
    request: AlterPartitionReassignmentsRequest,
) -> AlterPartitionReassignmentsResponse {
    let authorized = context.authorize(Resource::Cluster).map_err(refused);
    let may_change_replication_factor = request.allow_replication_factor_change;
    let cache = context.services.metadata.cache();
    let mut plans = Vec::new();
    for topic in &request.topics {
        let unknown =
            |code| Rejection::new(code, format!("Unable to find a topic named {:.249}.", topic.name.as_str()));
        let found = authorized.clone().and_then(|()| cache.topic(TopicRef::Name(&topic.name)).map_err(unknown));
        plans.extend(topic.partitions.iter().map(|asked| {
            let partition = PartitionId::of(&found.clone()?.topic, asked.partition_index);
            let target = asked.replicas.as_ref().map(|replicas| replicas.iter().map(|node| node.0).collect());
            Ok(Command::ReassignPartition { partition, target, may_change_replication_factor })
        }));
    }
    let mut outcomes = admin::submit(context.services, plans, false).await.into_iter();

    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(outcomes.by_ref()).map(|(asked, outcome)| {
            let (code, message) = status(&outcome);
            ReassignablePartitionResponse::default()
                .with_partition_index(asked.partition_index)
                .with_error_code(code)
                .with_error_message(message)
        });
        ReassignableTopicResponse::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    let (code, message) = status(&authorized);
    AlterPartitionReassignmentsResponse::default()
        .with_allow_replication_factor_change(may_change_replication_factor)
        .with_error_code(code)
        .with_error_message(message)
        .with_responses(topics.collect())
}
