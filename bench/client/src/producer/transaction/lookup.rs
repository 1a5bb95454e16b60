//! Finds and dials the coordinator of a transactional id, and learns which protocol the cluster has.

use logwheel_protocol::{
    ErrorCode,
    messages::{ApiVersionsRequest, EndTxnRequest},
};

use crate::{
    error::{ClientError, Result},
    find_coordinator::{KeyType, find_coordinator},
    net::{BlockingConnection, Endpoint},
    producer::interface::TransactionProtocol,
    requests::api_versions_request,
};

const UNAVAILABLE_HINT: &str = "with fewer than three brokers, Apache Kafka needs \
    transaction.state.log.replication.factor=1 and transaction.state.log.min.isr=1";

pub(super) struct FoundCoordinator {
    pub connection: BlockingConnection,
    pub protocol: TransactionProtocol,
}

/// Makes one attempt, at the first of the brokers that answers.
pub(super) fn find(endpoint: &Endpoint, brokers: &[String], transactional_id: &str) -> Result<FoundCoordinator> {
    let mut connection = endpoint.dial_any(brokers)?;
    if connection.writer.version::<EndTxnRequest>().is_err() {
        return Err(ClientError::Unsupported(format!(
            "the broker at {} does not offer transactions",
            connection.address
        )));
    }
    let address = ask_for_address(&mut connection, transactional_id)?;
    if address != connection.address {
        connection = endpoint.dial(&address)?;
    }
    Ok(FoundCoordinator { protocol: ask_for_protocol(&mut connection)?, connection })
}

fn ask_for_address(broker: &mut BlockingConnection, transactional_id: &str) -> Result<String> {
    match find_coordinator(broker, KeyType::TransactionalId, transactional_id) {
        Ok((_, address)) => Ok(address.to_string()),
        Err(ClientError::Refused { action, code: code @ ErrorCode::CoordinatorNotAvailable, .. }) => {
            Err(ClientError::refused(action, code, Some(UNAVAILABLE_HINT)))
        }
        Err(error) => Err(error),
    }
}

/// As in Java, finalized features count only with an epoch of 0 or more (KIP-584).
fn ask_for_protocol(broker: &mut BlockingConnection) -> Result<TransactionProtocol> {
    if broker.writer.version::<ApiVersionsRequest>()? < 3 {
        return Ok(TransactionProtocol::Classic);
    }
    let response = broker.call(&api_versions_request())?;
    let mut features = response.finalized_features.iter();
    let has_v2 = response.finalized_features_epoch >= 0
        && features.any(|feature| feature.name.as_str() == "transaction.version" && feature.max_version_level >= 2);
    Ok(if has_v2 { TransactionProtocol::V2 } else { TransactionProtocol::Classic })
}
