//! The requests that a producer sends to its transaction coordinator, and their responses.

use std::{io, time::Duration};

use logwheel_protocol::{
    ErrorCode,
    batch::TransactionResult,
    messages::{
        AddPartitionsToTxnRequest, EndTxnRequest, InitProducerIdRequest, TopicName, TransactionalId,
        add_partitions_to_txn_request::AddPartitionsToTxnTopic,
    },
};

use crate::{
    clock::{MILLISECOND, Nanos},
    error::ClientError,
    net::{EncodedRequest, PipelinedConnection},
    producer::interface::TransactionProtocol,
    requests::milliseconds,
};

/// Later versions of AddPartitionsToTxn are only for brokers (KIP-890).
const NEWEST_ADD_PARTITIONS_VERSION: i16 = 3;
/// This is what Java waits when a transaction's first partitions find the last transaction still ending.
const CONCURRENT_TRANSACTIONS_BACKOFF: Nanos = 20 * MILLISECOND;

/// Returns the wait before a retry, given the wait that other errors get.
pub fn backoff_after(error: ErrorCode, usual: Nanos) -> Nanos {
    if error == ErrorCode::ConcurrentTransactions { usual.min(CONCURRENT_TRANSACTIONS_BACKOFF) } else { usual }
}

/// The broker tells the protocols apart by the versions of the requests.
impl TransactionProtocol {
    pub(crate) fn newest_produce_version(self) -> i16 {
        if self == Self::Classic { 11 } else { i16::MAX }
    }

    fn newest_end_txn_version(self) -> i16 {
        if self == Self::Classic { 4 } else { i16::MAX }
    }
}

/// `producer` is a producer id and its epoch.
pub(super) enum Call {
    InitProducerId { transaction_timeout: Duration },
    AddPartitionsToTxn { producer: (i64, i16), topic: TopicName, partitions: Vec<i32> },
    EndTxn { producer: (i64, i16), protocol: TransactionProtocol, result: TransactionResult },
}

/// A call that succeeds gives the producer id and epoch to go on with.
pub(super) type Answer = Result<(i64, i16), ErrorCode>;

impl Call {
    /// Completes "the broker refused to".
    pub fn action(&self, id: &TransactionalId) -> String {
        let verb = match self {
            Self::InitProducerId { .. } => "hand out a producer id for",
            Self::AddPartitionsToTxn { .. } => "add partitions to the transaction of",
            Self::EndTxn { result: TransactionResult::Commit, .. } => "commit the transaction of",
            Self::EndTxn { result: TransactionResult::Abort, .. } => "abort the transaction of",
        };
        format!("{verb} '{}'", id.as_str())
    }

    pub fn encode(
        &self,
        id: &TransactionalId,
        connection: &mut PipelinedConnection<()>,
    ) -> Result<EncodedRequest, ClientError> {
        match self {
            Self::InitProducerId { transaction_timeout } => {
                let request = InitProducerIdRequest::default()
                    .with_transactional_id(Some(id.clone()))
                    .with_transaction_timeout_ms(milliseconds(*transaction_timeout));
                connection.encode(&request)
            }
            Self::AddPartitionsToTxn { producer, topic, partitions } => {
                let topic =
                    AddPartitionsToTxnTopic::default().with_name(topic.clone()).with_partitions(partitions.clone());
                let request = AddPartitionsToTxnRequest::default()
                    .with_v3_and_below_transactional_id(id.clone())
                    .with_v3_and_below_producer_id(producer.0.into())
                    .with_v3_and_below_producer_epoch(producer.1)
                    .with_v3_and_below_topics(vec![topic]);
                connection.encode_up_to(&request, NEWEST_ADD_PARTITIONS_VERSION)
            }
            Self::EndTxn { producer, protocol, result } => {
                let request = EndTxnRequest::default()
                    .with_transactional_id(id.clone())
                    .with_producer_id(producer.0.into())
                    .with_producer_epoch(producer.1)
                    .with_committed(*result == TransactionResult::Commit);
                connection.encode_up_to(&request, protocol.newest_end_txn_version())
            }
        }
    }

    /// Returns the answer if all of it has arrived.
    pub fn read_answer(&self, connection: &mut PipelinedConnection<()>) -> io::Result<Option<Answer>> {
        let answer = |code, producer| ErrorCode::try_from_code(code).map_or(Ok(producer), Err);
        Ok(match self {
            Self::InitProducerId { .. } => connection
                .next_reply::<InitProducerIdRequest>()?
                .map(|((), response)| answer(response.error_code, (response.producer_id.0, response.producer_epoch))),
            Self::AddPartitionsToTxn { producer, .. } => {
                connection.next_reply::<AddPartitionsToTxnRequest>()?.map(|((), response)| {
                    let results =
                        response.results_by_topic_v3_and_below.iter().flat_map(|topic| &topic.results_by_partition);
                    let errors = results.map(|result| result.partition_error_code).filter(|code| *code != 0);
                    // One partition that fails makes all others OPERATION_NOT_ATTEMPTED.
                    let cause = errors.min_by_key(|code| *code == ErrorCode::OperationNotAttempted.code());
                    answer(cause.unwrap_or(0), *producer)
                })
            }
            Self::EndTxn { producer, .. } => connection.next_reply::<EndTxnRequest>()?.map(|((), response)| {
                // Only KIP-890 part 2 names the next producer id and epoch.
                let next = (response.producer_id.0, response.producer_epoch);
                answer(response.error_code, if next.0 >= 0 { next } else { *producer })
            }),
        })
    }
}
