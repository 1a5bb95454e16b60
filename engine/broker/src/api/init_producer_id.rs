//! InitProducerId, for idempotent producers. Each call gives a new id at epoch 0, as in Kafka.

use logwheel_protocol::{
    ErrorCode,
    messages::{InitProducerIdRequest, InitProducerIdResponse, ProducerId},
};

use super::Context;
use crate::steward;

pub(super) async fn handle(context: &Context, request: InitProducerIdRequest, _: i16) -> InitProducerIdResponse {
    let id = match request.transactional_id {
        Some(_) => Err(ErrorCode::TransactionalIdAuthorizationFailed),
        None => steward::new_producer_id(context.shard).await,
    };
    match id {
        Ok(id) => InitProducerIdResponse::default().with_producer_id(ProducerId(id)).with_producer_epoch(0),
        Err(error) => InitProducerIdResponse::default().with_error_code(error.code()).with_producer_epoch(-1),
    }
}
