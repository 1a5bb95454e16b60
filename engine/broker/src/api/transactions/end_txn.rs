//! EndTxn. The response comes once the decision is committed, and the markers follow. From version 5 it holds the id and the
//! epoch of the producer's next transaction (KIP-890 part 2).

use logwheel_protocol::{
    ErrorCode,
    batch::TransactionResult,
    messages::{EndTxnRequest, EndTxnResponse, ProducerId},
};
use logwheel_transactions::{MAX_CLIENT_EPOCH, Producer};

use super::fields::code_for;
use crate::api::{authorization::Resource, context::RequestContext};

pub(in crate::api) async fn handle(context: &RequestContext<'_>, request: EndTxnRequest) -> EndTxnResponse {
    if let Err(code) = context.authorize(Resource::TransactionalId(&request.transactional_id)) {
        return EndTxnResponse::default().with_error_code(code.code());
    }
    let services = context.services;
    let id = &request.transactional_id;
    let producer = Producer { id: request.producer_id.0, epoch: request.producer_epoch };
    let result = TransactionResult::from_committed(request.committed);
    if context.header.version < 5 {
        let ended = services.transactions.write_after_markers(id, move |transactions, operation| {
            transactions.end_classic_transaction(operation.now, operation.key, producer, result)
        });
        return EndTxnResponse::default().with_error_code(code_for(&ended.await, context.header.version >= 2));
    }
    let new_id = match producer.epoch {
        MAX_CLIENT_EPOCH => services.controller.new_producer_id().await,
        _ => Err(ErrorCode::ProducerFenced),
    };
    let ended = services.transactions.write_after_markers(id, move |transactions, operation| {
        transactions.end_transaction(operation.now, operation.key, producer, result, new_id)
    });
    match ended.await {
        Ok(next) => EndTxnResponse::default().with_producer_id(ProducerId(next.id)).with_producer_epoch(next.epoch),
        Err(code) => EndTxnResponse::default().with_error_code(code.code()),
    }
}
