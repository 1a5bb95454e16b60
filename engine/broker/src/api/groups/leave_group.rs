//! LeaveGroup: one member before version 3, and a list of them from then on.

use logwheel_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse, leave_group_response::MemberResponse};

use super::{code, identity};
use crate::api::Context;

pub(crate) async fn handle(context: &Context, request: LeaveGroupRequest, version: i16) -> LeaveGroupResponse {
    let listed = request.members.iter().map(|member| identity(&member.member_id, &member.group_instance_id));
    let leavers = if version < 3 { vec![identity(&request.member_id, &None)] } else { listed.collect() };
    let left =
        context.shard.tell_group(&request.group_id, move |groups, now_ms, id| groups.leave(now_ms, id, &leavers));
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
