//! Asks a broker for the coordinator of a group or of a transactional id.

use logwheel_protocol::{client::BrokerAddress, messages::FindCoordinatorRequest};

use crate::{
    error::{Result, check_code},
    net::BlockingConnection,
    requests::{empty_response, text},
};

/// What a coordinator is asked for. The numbers are those of FindCoordinator.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum KeyType {
    Group = 0,
    TransactionalId = 1,
}

/// Makes one attempt, and returns the coordinator's id and address.
pub(crate) fn find_coordinator(
    broker: &mut BlockingConnection,
    key_type: KeyType,
    key: &str,
) -> Result<(i32, BrokerAddress)> {
    let request = FindCoordinatorRequest::default().with_key_type(key_type as i8);
    // From version 4 on, the request takes a list of keys (KIP-699).
    let (code, id, host, port) = if broker.writer.version::<FindCoordinatorRequest>()? >= 4 {
        let response = broker.call(&request.with_coordinator_keys(vec![text(key)]))?;
        let found = response.coordinators.into_iter().next().ok_or_else(|| empty_response("coordinator"))?;
        (found.error_code, found.node_id, found.host, found.port)
    } else {
        let found = broker.call(&request.with_key(text(key)))?;
        (found.error_code, found.node_id, found.host, found.port)
    };
    let noun = if key_type == KeyType::Group { "group" } else { "transactional id" };
    check_code(code, None, format_args!("find the coordinator of {noun} '{key}'"))?;
    Ok((id.0, BrokerAddress { host: host.to_string(), port }))
}
