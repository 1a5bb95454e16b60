//! SyncGroup. The response waits until the leader's assignments are in the log.

use bytes::Bytes;
use logwheel_groups::{GroupResponse, SyncRequest};
use logwheel_protocol::{
    ErrorCode,
    messages::{SyncGroupRequest, SyncGroupResponse},
};

use super::member::{caller, name};
use crate::api::{authorization::Resource, context::RequestContext, fields::text};

pub(in crate::api) async fn handle(context: &RequestContext<'_>, request: SyncGroupRequest) -> SyncGroupResponse {
    let version = context.header.version;
    // These two fields are compulsory from version 5 on (KIP-559), and Kafka checks them before the ACLs.
    if version >= 5 && (request.protocol_type.is_none() || request.protocol_name.is_none()) {
        return SyncGroupResponse::default().with_error_code(ErrorCode::InconsistentGroupProtocol.code());
    }
    if let Err(code) = context.authorize(Resource::Group(&request.group_id)) {
        return SyncGroupResponse::default().with_error_code(code.code());
    }
    let assignments = request.assignments.iter();
    let sync = SyncRequest {
        caller: caller(&request.member_id, &request.group_instance_id, request.generation_id),
        protocol_type: request.protocol_type.as_ref().map(name),
        protocol: request.protocol_name.as_ref().map(name),
        assignments: assignments.map(|one| (name(&one.member_id), Bytes::copy_from_slice(&one.assignment))).collect(),
    };
    let answer = context.services.groups.write_deferred(&request.group_id, |groups, operation, request| {
        groups.sync(operation.now, operation.key, sync, request)
    });
    match answer.await.unwrap_or_else(GroupResponse::Error) {
        GroupResponse::SyncGroup(synced) => SyncGroupResponse::default()
            .with_protocol_type((version >= 5).then(|| text(&synced.protocol_type)))
            .with_protocol_name((version >= 5).then(|| text(&synced.protocol)))
            .with_assignment(synced.assignment),
        GroupResponse::Error(code) => SyncGroupResponse::default().with_error_code(code.code()),
        GroupResponse::JoinGroup(_) | GroupResponse::MemberIdRequired(_) => {
            unreachable!("a sync is not answered as a join")
        }
    }
}
