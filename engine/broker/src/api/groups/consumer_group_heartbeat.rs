//! ConsumerGroupHeartbeat (KIP-848). The response waits for no other member, only for the group's records to be committed.

use logwheel_groups::{ConsumerHeartbeat, HeartbeatResult, Partitions, TopicFilter};
use logwheel_protocol::{
    group_by_topic,
    messages::{
        ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
        consumer_group_heartbeat_response::{Assignment, TopicPartitions},
    },
};
use logwheel_storage::encode_id;
use uuid::Uuid;

use super::member::{client_of, name};
use crate::api::{authorization::Resource, context::RequestContext, fields::text};

pub(in crate::api) async fn handle(
    context: &RequestContext<'_>,
    request: ConsumerGroupHeartbeatRequest,
) -> ConsumerGroupHeartbeatResponse {
    let mut topics = request.subscribed_topic_names.iter().flatten();
    let authorized = context.authorize(Resource::Group(&request.group_id));
    if let Err(code) = authorized.and_then(|()| topics.try_for_each(|topic| context.authorize(Resource::Topic(topic))))
    {
        return ConsumerGroupHeartbeatResponse::default().with_error_code(code.code());
    }
    // From version 1 the client chooses its own id (KIP-1082).
    let needs_member_id = context.header.version == 0
        && request.member_id.is_empty()
        && request.member_epoch == ConsumerHeartbeat::JOIN_EPOCH;
    let member_id = if needs_member_id { encode_id(Uuid::new_v4()).into() } else { name(&request.member_id) };
    let (client_id, client_host) = client_of(context);
    let owned = request.topic_partitions.map(|topics| {
        topics.iter().flat_map(|topic| topic.partitions.iter().map(|index| (topic.topic_id, *index))).collect()
    });
    let heartbeat = ConsumerHeartbeat {
        member_id: member_id.clone(),
        member_epoch: request.member_epoch,
        instance_id: request.instance_id.as_ref().map(name),
        rack_id: request.rack_id.as_ref().map(name),
        client_id,
        client_host,
        rebalance_timeout_ms: (request.rebalance_timeout_ms >= 0).then_some(request.rebalance_timeout_ms),
        topic_names: request.subscribed_topic_names.map(|names| names.iter().map(|topic| name(topic)).collect()),
        regex: request.subscribed_topic_regex.as_ref().map(name),
        assignor: request.server_assignor.as_ref().map(name),
        owned,
        visible_topics: context.describable_topics().map(TopicFilter::new),
    };
    let answer = context.services.groups.write(&request.group_id, move |groups, operation| {
        Ok(groups.consumer_heartbeat(operation.now, operation.key, &heartbeat))
    });
    let response = ConsumerGroupHeartbeatResponse::default();
    match answer.await {
        Ok(Ok(HeartbeatResult { member_epoch, heartbeat_interval_ms, assignment })) => response
            .with_member_id(Some(text(&member_id)))
            .with_member_epoch(member_epoch)
            .with_heartbeat_interval_ms(heartbeat_interval_ms)
            .with_assignment(assignment.map(by_topic)),
        Ok(Err(rejection)) => {
            response.with_error_code(rejection.code.code()).with_error_message(Some(text(&rejection.message)))
        }
        Err(code) => response.with_error_code(code.code()),
    }
}

fn by_topic(partitions: Partitions) -> Assignment {
    let topics = group_by_topic(partitions).into_iter();
    let topics = topics.map(|(id, indexes)| TopicPartitions::default().with_topic_id(id).with_partitions(indexes));
    Assignment::default().with_topic_partitions(topics.collect())
}
