//! FindCoordinator. The coordinator of a group or of a transactional id is the leader of its partition of an internal topic,
//! which the first request creates.

use logwheel_protocol::{
    ErrorCode, StrBytes,
    messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse, find_coordinator_response::Coordinator},
};

use super::{authorization::Resource, context::RequestContext, fields::text, topic_creation};
use crate::coordinator::coordinator_partition;

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

pub(super) async fn handle(context: &RequestContext<'_>, request: FindCoordinatorRequest) -> FindCoordinatorResponse {
    let version = context.header.version;
    let services = context.services;
    let topic = match request.key_type {
        GROUP => Some(&services.config.groups.topic),
        TRANSACTION => Some(&services.config.transactions.topic),
        _ => None,
    };
    let keys = if version >= 4 { request.coordinator_keys } else { vec![request.key] };
    let authorize = |key: &StrBytes| match request.key_type {
        TRANSACTION => context.authorize(Resource::TransactionalId(key)),
        GROUP => context.authorize(Resource::Group(key)),
        _ => Ok(()),
    };
    let checks = Vec::from_iter(keys.iter().map(authorize));
    let problem = match topic {
        Some(topic) if checks.iter().any(Result::is_ok) => {
            topic_creation::create_internal_topic_if_missing(services, topic).await.err()
        }
        _ => None,
    };
    let reason = problem.unwrap_or_else(|| "The coordinator is not available.".to_owned());
    let find = |(key, authorized): (StrBytes, Result<(), ErrorCode>)| {
        let found = match topic {
            _ if let Err(code) = authorized => not_found(code, "Authorization failed."),
            Some(topic) => coordinator_of(context, topic.name, &key)
                .unwrap_or_else(|| not_found(ErrorCode::CoordinatorNotAvailable, &reason)),
            None => not_found(ErrorCode::InvalidRequest, "This broker has no coordinator of that type."),
        };
        found.with_key(key)
    };
    let mut coordinators = Vec::from_iter(keys.into_iter().zip(checks).map(find));
    if version >= 4 {
        return FindCoordinatorResponse::default().with_coordinators(coordinators);
    }
    let found = coordinators.remove(0);
    FindCoordinatorResponse::default()
        .with_error_code(found.error_code)
        .with_error_message(found.error_message)
        .with_node_id(found.node_id)
        .with_host(found.host)
        .with_port(found.port)
}

fn coordinator_of(context: &RequestContext<'_>, topic: &str, key: &str) -> Option<Coordinator> {
    let cache = context.services.metadata.cache();
    let (cached, index) = coordinator_partition(&cache, topic, key)?;
    let leader = cached.partition(index).ok()?.leader?;
    let address = context.address_of(&cache.image, leader)?;
    let found = Coordinator::default()
        .with_node_id(BrokerId(leader))
        .with_host(text(&address.host))
        .with_port(address.port.into());
    Some(found.with_error_message(None))
}

fn not_found(code: ErrorCode, message: &str) -> Coordinator {
    let nobody = Coordinator::default().with_node_id(BrokerId(-1)).with_port(-1);
    nobody.with_error_code(code.code()).with_error_message(Some(text(message)))
}
