//! ElectLeaders: brings preferred leaders back, or gives a partition without a leader to any live replica.

use std::collections::BTreeMap;

use logwheel_cluster::{Command, Election, PartitionId, Rejection};
use logwheel_protocol::{
    ErrorCode,
    messages::{
        ElectLeadersRequest, ElectLeadersResponse, TopicName,
        elect_leaders_response::{PartitionResult, ReplicaElectionResult},
    },
};

use super::{Context, find_topic, status, text};
use crate::steward;

pub(super) async fn handle(context: &Context, request: ElectLeadersRequest, _: i16) -> ElectLeadersResponse {
    let election = match request.election_type {
        0 => Election::Preferred,
        1 => Election::Unclean,
        _ => return ElectLeadersResponse::default().with_error_code(ErrorCode::InvalidRequest.code()),
    };
    let (catalog, mut asked) = (context.shard.catalog(), Vec::new());
    for topic in request.topic_partitions.iter().flatten() {
        asked.extend(topic.partitions.iter().map(|index| (topic.topic.as_str(), *index)));
    }
    // Asked for all, Kafka answers only for those that need an election.
    for topic in catalog.image.topics.values().filter(|_| request.topic_partitions.is_none()) {
        let needy = (0..).zip(&topic.partitions).filter(|(_, partition)| match election {
            Election::Preferred => partition.leader != Some(partition.replicas[0]),
            Election::Unclean => partition.leader.is_none(),
        });
        asked.extend(needy.map(|(index, _)| (&*topic.name, index)));
    }
    let plan = |(name, index): &(&str, i32)| -> Result<_, Rejection> {
        Ok(Command::Elect { partition: PartitionId::of(&find_topic(&catalog, name)?.topic, *index), election })
    };
    let outcomes = steward::carry_out(context.shard, asked.iter().map(plan).collect(), false).await;

    let mut by_topic = BTreeMap::<_, Vec<_>>::new();
    for ((name, index), outcome) in asked.into_iter().zip(outcomes) {
        let (code, message) = status(&outcome);
        let result =
            PartitionResult::default().with_partition_id(index).with_error_code(code).with_error_message(message);
        by_topic.entry(name).or_default().push(result);
    }
    let topics = by_topic.into_iter().map(|(name, results)| {
        ReplicaElectionResult::default().with_topic(TopicName(text(name))).with_partition_result(results)
    });
    ElectLeadersResponse::default().with_replica_election_results(topics.collect())
}
