//! CreatePartitions: a topic grows, and never shrinks.

use logwheel_cluster::{Command, Partition, Rejection};
use logwheel_protocol::{
    ErrorCode,
    messages::{
        CreatePartitionsRequest, CreatePartitionsResponse, create_partitions_request::CreatePartitionsTopic,
        create_partitions_response::CreatePartitionsTopicResult,
    },
};

use super::{Context, create_topics::Allowance, find_topic, first_of_each, is_internal, repeated, status};
use crate::steward;

pub(super) async fn handle(context: &Context, request: CreatePartitionsRequest, _: i16) -> CreatePartitionsResponse {
    let (catalog, node) = (context.shard.catalog(), context.shard.config.node_id);
    let (repeated, mut allowance) = (repeated(request.topics.iter().map(|topic| &topic.name)), Allowance::default());
    let plan = |asked: &CreatePartitionsTopic| {
        if repeated.contains(&asked.name) {
            return Err(Rejection::new(ErrorCode::InvalidRequest, "Duplicate topic name."));
        }
        if is_internal(&asked.name) {
            return Err(Rejection::new(
                ErrorCode::InvalidRequest,
                "More partitions would part groups from their offsets.",
            ));
        }
        let topic = &find_topic(&catalog, &asked.name)?.topic;
        let (name, first) = (&topic.name, topic.partitions.len());
        let added = (asked.count.max(0) as usize).saturating_sub(first);
        if added == 0 {
            let message = format!(
                "The topic {name} currently has {first} partition(s); {} would not be an increase.",
                asked.count
            );
            return Err(Rejection::new(ErrorCode::InvalidPartitions, message));
        }
        if asked
            .assignments
            .as_ref()
            .is_some_and(|list| list.len() != added || list.iter().any(|one| one.broker_ids != [node]))
        {
            let message = format!("Each of the {added} new partition(s) must be assigned to broker {node} alone.");
            return Err(Rejection::new(ErrorCode::InvalidReplicaAssignment, message));
        }
        allowance.take(added)?;
        Ok(Command::AddPartitions {
            name: name.clone(),
            id: topic.id,
            first,
            partitions: vec![Partition::on(vec![node]); added],
        })
    };
    let outcomes =
        steward::carry_out(context.shard, request.topics.iter().map(plan).collect(), request.validate_only).await;
    let results = request.topics.iter().zip(&outcomes).map(|(asked, outcome)| {
        let (code, message) = status(outcome);
        CreatePartitionsTopicResult::default()
            .with_name(asked.name.clone())
            .with_error_code(code)
            .with_error_message(message)
    });
    let results = results.filter(first_of_each(|result: &CreatePartitionsTopicResult| result.name.clone()));
    CreatePartitionsResponse::default().with_results(results.collect())
}
