//! UnregisterBroker (KIP-631). As in Kafka, the broker need be neither stopped nor drained.

use logwheel_cluster::Command;
use logwheel_protocol::messages::{UnregisterBrokerRequest, UnregisterBrokerResponse};

use crate::api::{
    authorization::{Resource, refused},
    context::RequestContext,
    fields::status,
};

pub(in crate::api) async fn handle(
    context: &RequestContext<'_>,
    request: UnregisterBrokerRequest,
) -> UnregisterBrokerResponse {
    let services = context.services;
    let node = request.broker_id.0;
    let outcome = match context.authorize(Resource::Cluster) {
        Err(code) => Err(refused(code)),
        Ok(()) if node == services.config.node_id => services.controller.unregister_self(node).await,
        Ok(()) => services.controller.submit(vec![Command::UnregisterBroker(node)]).await.remove(0),
    };
    let (code, message) = status(&outcome);
    UnregisterBrokerResponse::default().with_error_code(code).with_error_message(message)
}
