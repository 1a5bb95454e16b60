//! ConsumerGroupDescribe (KIP-848). A classic group is not found, and clients then ask for it by DescribeGroups.

use logwheel_groups::{ClusterMetadata, ConsumerGroupDescription, Partitions};
use logwheel_protocol::{
    ErrorCode, group_by_topic,
    messages::{
        ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, GroupId, TopicName,
        consumer_group_describe_response::{Assignment, DescribedGroup, Member, TopicPartitions},
    },
};

use crate::{
    api::{
        authorization::Resource,
        context::RequestContext,
        fields::{first_of_each, text},
    },
    metadata::MetadataCache,
};

const CLASSIC_MEMBER: i8 = 0;
const CONSUMER_MEMBER: i8 = 1;

pub(in crate::api) async fn handle(
    context: &RequestContext<'_>,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    let services = context.services;
    let mut groups = Vec::new();
    for id in request.group_ids.into_iter().filter(first_of_each(GroupId::clone)) {
        let failed = |code: ErrorCode| DescribedGroup::default().with_error_code(code.code());
        let found = match context.authorize(Resource::Group(&id)) {
            Ok(()) if id.is_empty() => Err(ErrorCode::InvalidGroupId),
            Ok(()) => services.groups.read(&id, |groups, id| groups.describe_consumer_group(id)).await,
            Err(code) => Err(code),
        };
        let mut group = match found {
            Ok(Some(description)) => describe(description, &services.metadata.cache(), context.header.version),
            Ok(None) => failed(ErrorCode::GroupIdNotFound)
                .with_error_message(Some(text(&format!("Consumer group {:.200} not found.", id.as_str())))),
            Err(code) => failed(code),
        };
        let assignments = group.members.iter().flat_map(|member| [&member.assignment, &member.target_assignment]);
        let topics = assignments.flat_map(|assignment| &assignment.topic_partitions);
        let refusals = topics.flat_map(|topic| context.authorize(Resource::Topic(&topic.topic_name)).err());
        if let Some(code) = refusals.last() {
            group = failed(code);
        }
        if request.include_authorized_operations && group.error_code == 0 {
            group.authorized_operations = context.authorized_operations(Resource::Group(&id));
        }
        groups.push(group.with_group_id(id));
    }
    ConsumerGroupDescribeResponse::default().with_groups(groups)
}

fn describe(group: ConsumerGroupDescription, cache: &MetadataCache, version: i16) -> DescribedGroup {
    let members = group.members.into_iter().map(|member| {
        let described = Member::default()
            .with_member_id(text(&member.member_id))
            .with_instance_id(member.instance_id.as_deref().map(text))
            .with_rack_id(member.rack_id.as_deref().map(text))
            .with_member_epoch(member.member_epoch)
            .with_client_id(text(&member.client_id))
            .with_client_host(text(&member.client_host))
            .with_subscribed_topic_names(member.topic_names.iter().map(|name| TopicName(text(name))).collect())
            .with_subscribed_topic_regex(member.regex.as_deref().map(text))
            .with_assignment(by_topic(member.assignment, cache))
            .with_target_assignment(by_topic(member.target, cache));
        let member_type = if member.is_classic { CLASSIC_MEMBER } else { CONSUMER_MEMBER };
        if version >= 1 { described.with_member_type(member_type) } else { described }
    });
    DescribedGroup::default()
        .with_group_state(text(group.state.name()))
        .with_group_epoch(group.group_epoch)
        .with_assignment_epoch(group.assignment_epoch)
        .with_assignor_name(text(group.assignor.name()))
        .with_members(members.collect())
}

/// A topic that has been deleted is left out.
fn by_topic(partitions: Partitions, cache: &MetadataCache) -> Assignment {
    let topics = group_by_topic(partitions).into_iter().filter_map(|(id, indexes)| {
        let topic =
            TopicPartitions::default().with_topic_id(id).with_topic_name(TopicName(text(cache.topic_name(id)?)));
        Some(topic.with_partitions(indexes))
    });
    Assignment::default().with_topic_partitions(topics.collect())
}
