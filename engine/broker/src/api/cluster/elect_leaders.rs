//! ElectLeaders (KIP-460): brings preferred leaders back, or gives a partition without a leader to any live replica.

use std::collections::BTreeMap;

use logwheel_cluster::{Command, ElectionType, PartitionId, Rejection};
use logwheel_protocol::{
    ErrorCode,
    messages::{
        ElectLeadersRequest, ElectLeadersResponse, TopicName,
        elect_leaders_response::{PartitionResult, ReplicaElectionResult},
    },
};

use crate::api::{
    admin,
    authorization::{Resource, refused},
    context::RequestContext,
    fields::{code, find_topic, status, text},
};

pub(in crate::api) async fn handle(context: &RequestContext<'_>, request: ElectLeadersRequest) -> ElectLeadersResponse {
    let election = match request.election_type {
        0 => ElectionType::Preferred,
        1 => ElectionType::Unclean,
        _ => return ElectLeadersResponse::default().with_error_code(ErrorCode::InvalidRequest.code()),
    };
    let authorized = context.authorize(Resource::Cluster);
    let cache = context.services.metadata.cache();
    let mut asked = BTreeMap::<&str, Vec<i32>>::new();
    for topic in request.topic_partitions.iter().flatten() {
        asked.entry(&topic.topic).or_default().extend(&topic.partitions);
    }
    // When it is asked for all partitions, Kafka answers only for those that need an election.
    if request.topic_partitions.is_none() && authorized.is_ok() {
        for topic in cache.image.topics.values() {
            let in_need = (0..).zip(&topic.partitions).filter(|(_, partition)| match election {
                ElectionType::Preferred => partition.leader != Some(partition.preferred_leader()),
                ElectionType::Unclean => partition.leader.is_none(),
            });
            asked.insert(&topic.name, in_need.map(|(index, _)| index).collect());
        }
    }
    asked.retain(|_, indexes| !indexes.is_empty());
    let plans = asked.iter().flat_map(|(name, indexes)| {
        let found = authorized.map_err(refused).and_then(|()| find_topic(&cache, name));
        indexes.iter().map(move |index| -> Result<_, Rejection> {
            Ok(Command::ElectLeader { partition: PartitionId::of(&found.clone()?.topic, *index), election })
        })
    });
    let mut outcomes = admin::submit(context.services, plans.collect(), false).await.into_iter();

    let topics = asked.into_iter().map(|(name, indexes)| {
        let results = indexes.into_iter().zip(outcomes.by_ref()).map(|(index, outcome)| {
            let (code, message) = status(&outcome);
            PartitionResult::default().with_partition_id(index).with_error_code(code).with_error_message(message)
        });
        ReplicaElectionResult::default().with_topic(TopicName(text(name))).with_partition_result(results.collect())
    });
    let error_code = if context.header.version >= 1 { code(&authorized) } else { 0 };
    ElectLeadersResponse::default().with_error_code(error_code).with_replica_election_results(topics.collect())
}
