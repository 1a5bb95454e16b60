//! DescribeGroups. A group that does not exist, or is not a classic one, is "Dead", and from version 6 also an error (KIP-1043).

use logwheel_groups::GroupDescription;
use logwheel_protocol::{
    ErrorCode,
    messages::{
        DescribeGroupsRequest, DescribeGroupsResponse, GroupId,
        describe_groups_response::{DescribedGroup, DescribedGroupMember},
    },
};

use crate::api::{
    authorization::Resource,
    context::RequestContext,
    fields::{first_of_each, text},
};

pub(in crate::api) async fn handle(
    context: &RequestContext<'_>,
    request: DescribeGroupsRequest,
) -> DescribeGroupsResponse {
    let version = context.header.version;
    let mut groups = Vec::new();
    for id in request.groups.into_iter().filter(first_of_each(GroupId::clone)) {
        let dead = DescribedGroup::default().with_group_state(text("Dead"));
        let describe_it = async {
            context.authorize(Resource::Group(&id))?;
            context.services.groups.read(&id, |groups, id| groups.describe(id)).await
        };
        let mut group = match describe_it.await {
            Ok(Some(description)) => describe(description, version),
            Ok(None) if version < 6 => dead,
            Ok(None) => dead
                .with_error_code(ErrorCode::GroupIdNotFound.code())
                .with_error_message(Some(text(&format!("Group {:.200} not found.", id.as_str())))),
            Err(error) => DescribedGroup::default().with_error_code(error.code()),
        };
        if request.include_authorized_operations && group.error_code == 0 {
            group.authorized_operations = context.authorized_operations(Resource::Group(&id));
        }
        groups.push(group.with_group_id(id));
    }
    DescribeGroupsResponse::default().with_groups(groups)
}

fn describe(group: GroupDescription, version: i16) -> DescribedGroup {
    let members = group.members.into_iter().map(|member| {
        let instance_id = if version >= 4 { member.identity.instance_id.as_deref().map(text) } else { None };
        DescribedGroupMember::default()
            .with_member_id(text(&member.identity.member_id))
            .with_group_instance_id(instance_id)
            .with_client_id(text(&member.client_id))
            .with_client_host(text(&member.client_host))
            .with_member_metadata(member.metadata)
            .with_member_assignment(member.assignment)
    });
    DescribedGroup::default()
        .with_group_state(text(group.state.name()))
        .with_protocol_type(text(&group.protocol_type))
        .with_protocol_data(text(&group.protocol))
        .with_members(members.collect())
}
