//! CreatePartitions: a topic grows, and never shrinks.

use logwheel_cluster::{Command, Placer, Rejection, check_assignment};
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
    let catalog = context.shard.catalog();
    let (repeated, mut allowance) = (repeated(request.topics.iter().map(|topic| &topic.name)), Allowance::default());
    let mut placer = Placer::new(&catalog.image);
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
        allowance.take(added)?;
        let (image, factor) = (&catalog.image, topic.partitions[0].replicas.len());
        let partitions = match &asked.assignments {
            None => placer.place(added, factor)?,
            Some(list) if list.len() == added => {
                let nodes = list.iter().map(|one| one.broker_ids.iter().map(|node| node.0).collect());
                nodes.map(|nodes| check_assignment(image, nodes, factor)).collect::<Result<_, _>>()?
            }
            Some(list) => {
                let message = format!("There are {added} new partition(s) and {} assignment(s).", list.len());
                return Err(Rejection::new(ErrorCode::InvalidReplicaAssignment, message));
            }
        };
        Ok(Command::AddPartitions { name: name.clone(), id: topic.id, first, partitions })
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
