//! CreatePartitions (KIP-195): a topic grows, and never shrinks.

use logwheel_cluster::{Command, Rejection, ReplicaPlacer, check_assignment};
use logwheel_protocol::{
    ErrorCode,
    messages::{
        CreatePartitionsRequest, CreatePartitionsResponse, create_partitions_request::CreatePartitionsTopic,
        create_partitions_response::CreatePartitionsTopicResult,
    },
};

use super::{
    admin,
    authorization::{Resource, refused},
    context::RequestContext,
    fields::{find_topic, first_of_each, is_internal, repeated, status},
    topic_creation::PartitionLimit,
};

pub(super) async fn handle(context: &RequestContext<'_>, request: CreatePartitionsRequest) -> CreatePartitionsResponse {
    let cache = context.services.metadata.cache();
    let repeated = repeated(request.topics.iter().map(|topic| &topic.name));
    let mut limit = PartitionLimit::default();
    let mut placer = ReplicaPlacer::new(&cache.image);
    let plan = |asked: &CreatePartitionsTopic| {
        if repeated.contains(&asked.name) {
            return Err(Rejection::new(ErrorCode::InvalidRequest, "Duplicate topic name."));
        }
        context.authorize(Resource::Topic(&asked.name)).map_err(refused)?;
        if is_internal(&asked.name) {
            return Err(Rejection::new(
                ErrorCode::InvalidRequest,
                "More partitions would part groups from their offsets.",
            ));
        }
        let topic = &find_topic(&cache, &asked.name)?.topic;
        let name = &topic.name;
        let existing = topic.partitions.len();
        let added = (asked.count.max(0) as usize).saturating_sub(existing);
        if added == 0 {
            let message = format!(
                "The topic {name} currently has {existing} partition(s); {} would not be an increase.",
                asked.count
            );
            return Err(Rejection::new(ErrorCode::InvalidPartitions, message));
        }
        limit.take(added)?;
        let image = &cache.image;
        let factor = topic.partitions[0].target_replicas().count();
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
        Ok(Command::CreatePartitions {
            name: name.clone(),
            id: topic.id,
            existing,
            partitions,
            is_assigned: asked.assignments.is_some(),
        })
    };
    let outcomes =
        admin::submit(context.services, request.topics.iter().map(plan).collect(), request.validate_only).await;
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
