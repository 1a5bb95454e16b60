//! Heartbeat. A known member's heartbeat waits for no write, so a slow disk evicts nobody.

use logwheel_protocol::{
    ErrorCode,
    messages::{HeartbeatRequest, HeartbeatResponse},
};

use super::member::caller;
use crate::api::{authorization::Resource, context::RequestContext, fields::code};

pub(in crate::api) async fn handle(context: &RequestContext<'_>, request: HeartbeatRequest) -> HeartbeatResponse {
    if let Err(code) = context.authorize(Resource::Group(&request.group_id)) {
        return HeartbeatResponse::default().with_error_code(code.code());
    }
    let caller = caller(&request.member_id, &request.group_instance_id, request.generation_id);
    let heartbeat = context.services.groups.run_without_waiting(&request.group_id, move |groups, operation| {
        groups.heartbeat(operation.now, operation.key, &caller)
    });
    let outcome = match heartbeat.await {
        // As in Kafka, this is no error. The member gets a full session once its group has loaded.
        Err(ErrorCode::CoordinatorLoadInProgress) => Ok(()),
        // A coordinator that is cut off evicts its members, and cannot commit that. A static member that believed it
        // would drop its id, and the next coordinator would then fence it.
        Err(unknown @ ErrorCode::UnknownMemberId) => {
            context.services.groups.read(&request.group_id, |_, _| ()).await.and(Err(unknown))
        }
        outcome => outcome,
    };
    HeartbeatResponse::default().with_error_code(code(&outcome))
}
