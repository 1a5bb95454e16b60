//! FindCoordinator. Older librdkafka will not use lz4 unless it is advertised.
//!
//! A group is sent to this broker, whose ApiVersions then tells the client that groups are not served. A transactional
//! producer gets the one error that every client takes as final, where any other would make some wait for ever.

use logwheel_protocol::{
    ErrorCode,
    messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse, find_coordinator_response::Coordinator},
};

use super::{Context, text};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

pub(super) async fn handle(
    context: &Context,
    request: FindCoordinatorRequest,
    version: i16,
) -> FindCoordinatorResponse {
    let refusal = |code: ErrorCode, message| {
        let nobody = Coordinator::default().with_node_id(BrokerId(-1)).with_port(-1);
        nobody.with_error_code(code.code()).with_error_message(Some(text(message)))
    };
    let found = match request.key_type {
        GROUP => Coordinator::default()
            .with_node_id(BrokerId(context.shard.config.node_id))
            .with_host(text(&context.advertised.host))
            .with_port(context.advertised.port.into())
            .with_error_message(None),
        TRANSACTION => {
            refusal(ErrorCode::TransactionalIdAuthorizationFailed, "This broker does not support transactions.")
        }
        _ => refusal(ErrorCode::InvalidRequest, "This broker has no coordinator of that type."),
    };
    if version >= 4 {
        let coordinators = request.coordinator_keys.into_iter().map(|key| found.clone().with_key(key));
        return FindCoordinatorResponse::default().with_coordinators(coordinators.collect());
    }
    FindCoordinatorResponse::default()
        .with_error_code(found.error_code)
        .with_error_message(found.error_message)
        .with_node_id(found.node_id)
        .with_host(found.host)
        .with_port(found.port)
}
