//! JoinGroup. The response waits for the rest of the group.

use bytes::Bytes;
use logwheel_groups::{GroupResponse, JoinRequest, JoinResult, Protocol};
use logwheel_protocol::{
    ErrorCode,
    messages::{JoinGroupRequest, JoinGroupResponse, join_group_response::JoinGroupResponseMember},
};
use uuid::Uuid;

use super::member::{MAX_CLIENT_ID_CHARS, client_of, identity, name};
use crate::api::{authorization::Resource, context::RequestContext, fields::text};

pub(in crate::api) async fn handle(context: &RequestContext<'_>, request: JoinGroupRequest) -> JoinGroupResponse {
    let version = context.header.version;
    let error_response = |code: ErrorCode, member| {
        JoinGroupResponse::default()
            .with_error_code(code.code())
            .with_protocol_name((version < 7).then(Default::default))
            .with_member_id(member)
    };
    if let Err(code) = context.authorize(Resource::Group(&request.group_id)) {
        return error_response(code, Default::default());
    }
    let (client_id, client_host) = client_of(context);
    let id_prefix = request.group_instance_id.as_deref().unwrap_or(&client_id);
    let protocols = request.protocols.iter();
    let join = JoinRequest {
        identity: identity(&request.member_id, &request.group_instance_id),
        new_member_id: format!("{id_prefix:.MAX_CLIENT_ID_CHARS$}-{}", Uuid::new_v4()).into(),
        client_id,
        client_host,
        session_timeout_ms: request.session_timeout_ms,
        rebalance_timeout_ms: if version == 0 { request.session_timeout_ms } else { request.rebalance_timeout_ms },
        protocol_type: name(&request.protocol_type),
        protocols: protocols
            .map(|offered| Protocol { name: name(&offered.name), metadata: Bytes::copy_from_slice(&offered.metadata) })
            .collect(),
        requires_known_member_id: version >= 4,
        supports_skipping_assignment: version >= 9,
    };
    let answer = context.services.groups.write_deferred(&request.group_id, |groups, operation, request| {
        groups.join(operation.now, operation.key, join, request)
    });
    match answer.await.unwrap_or_else(GroupResponse::Error) {
        GroupResponse::JoinGroup(joined) => success_response(joined, version),
        GroupResponse::MemberIdRequired(member) => error_response(ErrorCode::MemberIdRequired, text(&member)),
        GroupResponse::Error(code) => error_response(code, request.member_id),
        GroupResponse::SyncGroup(_) => unreachable!("a join is not answered as a sync"),
    }
}

fn success_response(joined: JoinResult, version: i16) -> JoinGroupResponse {
    let members = joined.members.into_iter().map(|(identity, metadata)| {
        // Static membership came with version 5 (KIP-345).
        let instance_id = if version >= 5 { identity.instance_id.as_deref().map(text) } else { None };
        JoinGroupResponseMember::default()
            .with_member_id(text(&identity.member_id))
            .with_group_instance_id(instance_id)
            .with_metadata(metadata)
    });
    JoinGroupResponse::default()
        .with_generation_id(joined.generation)
        .with_protocol_type((version >= 7).then(|| text(&joined.protocol_type)))
        .with_protocol_name(Some(text(&joined.protocol)))
        .with_leader(text(&joined.leader))
        .with_skip_assignment(joined.skip_assignment)
        .with_member_id(text(&joined.member_id))
        .with_members(members.collect())
}
