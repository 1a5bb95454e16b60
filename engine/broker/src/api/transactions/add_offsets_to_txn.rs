//! AddOffsetsToTxn: a classic producer adds a group's partition of the offsets topic to its transaction.

use logwheel_groups::OFFSETS_TOPIC;
use logwheel_protocol::{
    ErrorCode,
    messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse},
};
use logwheel_transactions::{Producer, TransactionVersion};

use super::fields::code_for;
use crate::{
    api::{authorization::Resource, context::RequestContext, topic_creation},
    coordinator::coordinator_partition,
};

pub(in crate::api) async fn handle(
    context: &RequestContext<'_>,
    request: AddOffsetsToTxnRequest,
) -> AddOffsetsToTxnResponse {
    let authorized = context.authorize(Resource::TransactionalId(&request.transactional_id));
    if let Err(code) = authorized.and_then(|()| context.authorize(Resource::Group(&request.group_id))) {
        return AddOffsetsToTxnResponse::default().with_error_code(code.code());
    }
    let services = context.services;
    // A producer sends this before it looks for the group's coordinator, so no group may have needed the topic yet.
    let _ = topic_creation::create_internal_topic_if_missing(services, &services.config.groups.topic).await;
    let index =
        coordinator_partition(&services.metadata.cache(), OFFSETS_TOPIC, &request.group_id).map(|(_, index)| index);
    let outcome = match index {
        Some(index) => {
            let producer = Producer { id: request.producer_id.0, epoch: request.producer_epoch };
            let partitions = vec![(OFFSETS_TOPIC.into(), index)];
            let version = Some(TransactionVersion::Classic);
            services.transactions.add_partitions(&request.transactional_id, producer, partitions, version).await[0]
        }
        None => Err(ErrorCode::CoordinatorNotAvailable),
    };
    AddOffsetsToTxnResponse::default().with_error_code(code_for(&outcome, context.header.version >= 2))
}
