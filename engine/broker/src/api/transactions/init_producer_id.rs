//! InitProducerId (KIP-98). A producer that is only idempotent gets a new id at epoch 0 from each call, as in Kafka.

use logwheel_protocol::{
    ErrorCode,
    messages::{InitProducerIdRequest, InitProducerIdResponse, ProducerId},
};
use logwheel_transactions::Producer;

use super::fields::code_for;
use crate::api::{authorization::Resource, context::RequestContext};

pub(in crate::api) async fn handle(
    context: &RequestContext<'_>,
    request: InitProducerIdRequest,
) -> InitProducerIdResponse {
    let outcome = init(context, request).await;
    let producer = outcome.unwrap_or(Producer { id: -1, epoch: -1 });
    InitProducerIdResponse::default()
        .with_error_code(code_for(&outcome, context.header.version >= 4))
        .with_producer_id(ProducerId(producer.id))
        .with_producer_epoch(producer.epoch)
}

async fn init(context: &RequestContext<'_>, request: InitProducerIdRequest) -> Result<Producer, ErrorCode> {
    let services = context.services;
    let Some(transactional_id) = request.transactional_id else {
        if !context.is_authorized_on_some_topic() {
            context.authorize(Resource::Cluster)?;
        }
        return Ok(Producer { id: services.controller.new_producer_id().await?, epoch: 0 });
    };
    context.authorize(Resource::TransactionalId(&transactional_id))?;
    let current = match (request.producer_id.0, request.producer_epoch) {
        (-1, -1) => None,
        (-1, _) | (_, -1) => return Err(ErrorCode::InvalidRequest),
        (id, epoch) => Some(Producer { id, epoch }),
    };
    if transactional_id.is_empty() {
        return Err(ErrorCode::InvalidRequest);
    }
    services.transactions.route_of(&transactional_id)?;
    let new_id = services.controller.new_producer_id().await;
    let timeout_ms = request.transaction_timeout_ms;
    let initialized = services.transactions.write_after_markers(&transactional_id, move |transactions, operation| {
        transactions.init_producer_id(operation.now, operation.key, timeout_ms, current, new_id)
    });
    initialized.await
}
