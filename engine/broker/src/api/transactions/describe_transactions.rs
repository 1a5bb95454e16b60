//! DescribeTransactions (KIP-664). An id that is listed twice is answered once.

use logwheel_protocol::{
    ErrorCode,
    messages::{
        DescribeTransactionsRequest, DescribeTransactionsResponse, ProducerId, TopicName, TransactionalId,
        describe_transactions_response::{TopicData, TransactionState},
    },
};
use logwheel_transactions::TransactionMetadata;

use crate::api::{
    authorization::Resource,
    context::RequestContext,
    fields::{first_of_each, text},
};

pub(in crate::api) async fn handle(
    context: &RequestContext<'_>,
    request: DescribeTransactionsRequest,
) -> DescribeTransactionsResponse {
    let mut states = Vec::new();
    for id in request.transactional_ids.into_iter().filter(first_of_each(TransactionalId::clone)) {
        let found = match context.authorize(Resource::TransactionalId(&id)) {
            Ok(()) => {
                context.services.transactions.read(&id, |transactions, id| transactions.describe(id).cloned()).await
            }
            Err(code) => Err(code),
        };
        let missing = if id.is_empty() { ErrorCode::InvalidRequest } else { ErrorCode::TransactionalIdNotFound };
        let state = match found.and_then(|found| found.ok_or(missing)) {
            Ok(metadata) => describe(context, &metadata),
            Err(code) => TransactionState::default().with_error_code(code.code()),
        };
        states.push(state.with_transactional_id(id));
    }
    DescribeTransactionsResponse::default().with_transaction_states(states)
}

fn describe(context: &RequestContext<'_>, metadata: &TransactionMetadata) -> TransactionState {
    let topics =
        metadata.partitions_by_topic().into_iter().filter(|(name, _)| context.is_authorized(Resource::Topic(name)));
    let topics =
        topics.map(|(name, indexes)| TopicData::default().with_topic(TopicName(text(name))).with_partitions(indexes));
    TransactionState::default()
        .with_transaction_state(text(metadata.state.name()))
        .with_transaction_timeout_ms(metadata.timeout_ms)
        .with_transaction_start_time_ms(metadata.start_ms)
        .with_producer_id(ProducerId(metadata.producer.id))
        .with_producer_epoch(metadata.producer.epoch)
        .with_topics(topics.collect())
}
