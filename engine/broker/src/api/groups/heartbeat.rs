//! Heartbeat. It waits for no write, so a slow disk evicts nobody.

use std::rc::Rc;

use logwheel_groups::Name;
use logwheel_protocol::{
    ErrorCode,
    messages::{HeartbeatRequest, HeartbeatResponse},
};

use super::{caller, code};
use crate::{api::Context, groups::Host};

pub(crate) async fn handle(context: &Context, request: HeartbeatRequest, _: i16) -> HeartbeatResponse {
    let caller = caller(&request.member_id, &request.group_instance_id, request.generation_id);
    let beat =
        async move |host: Rc<Host>, id: Name| host.apply(|groups, now_ms| groups.heartbeat(now_ms, &id, &caller))?;
    let outcome = match context.shard.visit_group(&request.group_id, beat).await {
        // As in Kafka. The member gets a full session once its group has loaded.
        Err(ErrorCode::CoordinatorLoadInProgress) => Ok(()),
        outcome => outcome,
    };
    HeartbeatResponse::default().with_error_code(code(&outcome))
}
