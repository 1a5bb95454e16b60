//! LeaveGroup: one member before version 3, and a list of them from then on (KIP-345).

use logwheel_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse, leave_group_response::MemberResponse};

use super::member::identity;
use crate::api::{authorization::Resource, context::RequestContext, fields::code};

pub(in crate::api) async fn handle(context: &RequestContext<'_>, request: LeaveGroupRequest) -> LeaveGroupResponse {
    if let Err(code) = context.authorize(Resource::Group(&request.group_id)) {
        return LeaveGroupResponse::default().with_error_code(code.code());
    }
    let version = context.header.version;
    let listed = request.members.iter().map(|member| identity(&member.member_id, &member.group_instance_id));
    let leavers = if version < 3 { vec![identity(&request.member_id, &None)] } else { listed.collect() };
    let left = context
        .services
        .groups
        .write(&request.group_id, move |groups, operation| groups.leave(operation.now, operation.key, &leavers));
    match left.await {
        Ok(outcomes) if version < 3 => LeaveGroupResponse::default().with_error_code(code(&outcomes[0])),
        Ok(outcomes) => {
            let members = request.members.into_iter().zip(outcomes).map(|(member, outcome)| {
                MemberResponse::default()
                    .with_member_id(member.member_id)
                    .with_group_instance_id(member.group_instance_id)
                    .with_error_code(code(&outcome))
            });
            LeaveGroupResponse::default().with_members(members.collect())
        }
        Err(error) => LeaveGroupResponse::default().with_error_code(error.code()),
    }
}
