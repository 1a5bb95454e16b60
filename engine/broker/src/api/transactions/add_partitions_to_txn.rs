//! AddPartitionsToTxn. Up to version 3 it comes from a classic producer. From version 4 it comes from a partition's leader,
//! for several transactions at once, and may only verify (KIP-890).

use bytes::Bytes;
use futures_util::future::join_all;
use logwheel_protocol::{
    ErrorCode,
    messages::{
        AddPartitionsToTxnRequest, AddPartitionsToTxnResponse,
        add_partitions_to_txn_request::AddPartitionsToTxnTransaction,
        add_partitions_to_txn_response::{
            AddPartitionsToTxnPartitionResult, AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult,
        },
    },
};
use logwheel_transactions::{Producer, TransactionVersion};

use super::fields::{code_for, partitions_of};
use crate::{
    api::{authorization::Resource, context::RequestContext},
    coordinator::COORDINATOR_EPOCH_TAG,
};

pub(in crate::api) async fn handle(
    context: &RequestContext<'_>,
    request: AddPartitionsToTxnRequest,
) -> AddPartitionsToTxnResponse {
    if context.header.version >= 4 {
        if let Err(code) = context.authorize(Resource::Cluster) {
            return AddPartitionsToTxnResponse::default().with_error_code(code.code());
        }
        context.client.quotas.exempt_request();
        let results =
            request.transactions.into_iter().map(|transaction| add(context, transaction, TransactionVersion::V2));
        return AddPartitionsToTxnResponse::default().with_results_by_transaction(join_all(results).await);
    }
    let transaction = AddPartitionsToTxnTransaction::default()
        .with_transactional_id(request.v3_and_below_transactional_id)
        .with_producer_id(request.v3_and_below_producer_id)
        .with_producer_epoch(request.v3_and_below_producer_epoch)
        .with_topics(request.v3_and_below_topics);
    let result = add(context, transaction, TransactionVersion::Classic).await;
    AddPartitionsToTxnResponse::default().with_results_by_topic_v3_and_below(result.topic_results)
}

async fn add(
    context: &RequestContext<'_>,
    transaction: AddPartitionsToTxnTransaction,
    version: TransactionVersion,
) -> AddPartitionsToTxnResult {
    let producer = Producer { id: transaction.producer_id.0, epoch: transaction.producer_epoch };
    let partitions = partitions_of(transaction.topics.iter().map(|topic| (&topic.name, &topic.partitions)));
    let refusals = if version == TransactionVersion::Classic { refusals(context, &transaction) } else { None };
    let version = (!transaction.verify_only).then_some(version);
    let outcomes = match refusals {
        Some(codes) => codes.into_iter().map(Err).collect(),
        None => {
            context
                .services
                .transactions
                .add_partitions(&transaction.transactional_id, producer, partitions, version)
                .await
        }
    };

    let mut result = AddPartitionsToTxnResult::default().with_transactional_id(transaction.transactional_id);
    if let Some(epoch) = outcomes.iter().flatten().next() {
        result.unknown_tagged_fields.insert(COORDINATOR_EPOCH_TAG, Bytes::copy_from_slice(&epoch.to_be_bytes()));
    }
    let mut outcomes = outcomes.into_iter();
    let topics = transaction.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(outcomes.by_ref()).map(|(index, outcome)| {
            AddPartitionsToTxnPartitionResult::default()
                .with_partition_index(*index)
                .with_partition_error_code(code_for(&outcome, context.header.version >= 2))
        });
        AddPartitionsToTxnTopicResult::default().with_results_by_partition(partitions.collect()).with_name(topic.name)
    });
    result.with_topic_results(topics.collect())
}

/// Returns a code for each partition if the producer lacks any right, since it adds all of them or none.
fn refusals(context: &RequestContext<'_>, transaction: &AddPartitionsToTxnTransaction) -> Option<Vec<ErrorCode>> {
    let for_id = context.authorize(Resource::TransactionalId(&transaction.transactional_id));
    let checks = transaction.topics.iter().flat_map(|topic| {
        std::iter::repeat_n(
            for_id.and_then(|()| context.authorize(Resource::Topic(&topic.name))),
            topic.partitions.len(),
        )
    });
    let checks = Vec::from_iter(checks);
    let is_refused = for_id.is_err() || checks.iter().any(Result::is_err);
    is_refused
        .then(|| checks.into_iter().map(|check| check.err().unwrap_or(ErrorCode::OperationNotAttempted)).collect())
}
