//! Before a transaction's first write to a partition, the leader asks the transaction's coordinator, wherever that is
//! (KIP-890). For a classic producer it asks whether the partition has been added, and otherwise it adds it.

use bytes::Buf;
use logwheel_cluster::NodeId;
use logwheel_coordinator::TopicPartition;
use logwheel_groups::ClusterMetadata;
use logwheel_protocol::{
    ErrorCode, StrBytes, group_by_topic,
    messages::{
        AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, ProducerId, TopicName, TransactionalId,
        add_partitions_to_txn_request::{AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction},
    },
};
use logwheel_replica::Verification;
use logwheel_transactions::{Producer, TRANSACTION_STATE_TOPIC, TransactionVersion};

use super::{runtime::coordinator_partition, transactions::TransactionRuntime};
use crate::{
    config::BrokerConfig,
    metadata::{MetadataView, Route},
    peers::{BatchedCall, BatchingClient},
    replicas::ReplicaManager,
};

/// This tagged field of a transaction in a response is Logwheel's own. It holds the coordinator's epoch.
pub(crate) const COORDINATOR_EPOCH_TAG: i32 = 10_000;

pub(crate) struct TransactionVerifier {
    node: NodeId,
    metadata: &'static MetadataView,
    replicas: &'static ReplicaManager,
    transactions: &'static TransactionRuntime,
    others: BatchingClient<VerifyCall>,
}

impl TransactionVerifier {
    pub fn new(
        config: &'static BrokerConfig,
        metadata: &'static MetadataView,
        replicas: &'static ReplicaManager,
        transactions: &'static TransactionRuntime,
    ) -> Self {
        Self { node: config.node_id, metadata, replicas, transactions, others: BatchingClient::new(config, metadata) }
    }

    /// Returns what to append with in each partition, which is nothing where the transaction is open already. Whatever
    /// keeps the coordinator from answering gives `COORDINATOR_NOT_AVAILABLE`.
    pub async fn verify(
        &self,
        id: &str,
        producer: Producer,
        routes: &[Route],
        version: TransactionVersion,
    ) -> Vec<Result<Option<Verification>, ErrorCode>> {
        let adds = version == TransactionVersion::V2;
        let guards = self.replicas.begin_verifications(routes.iter().copied(), producer, adds).await;
        let unopened = routes.iter().zip(&guards).filter(|(_, guard)| matches!(guard, Ok(Some(_))));
        let partitions: Vec<_> = self.metadata.with_cache(|cache| {
            // A topic that has just been deleted has no name, and the coordinator then rejects it.
            let name = |route: &Route| cache.topic_name(route.key.topic_id).cloned().unwrap_or_default();
            unopened.map(|(route, _)| (name(route), route.key.index)).collect()
        });
        let call = VerifyCall { id: id.to_owned(), producer, partitions, adds };
        let mut answers = if call.partitions.is_empty() { Vec::new() } else { self.ask(call).await }.into_iter();
        let mut verify = |guard| match answers.next().unwrap_or(Err(ErrorCode::CoordinatorNotAvailable)) {
            Ok(coordinator_epoch) => Ok(Verification { guard, coordinator_epoch }),
            Err(ErrorCode::ProducerFenced) => Err(ErrorCode::InvalidProducerEpoch),
            Err(ErrorCode::ConcurrentTransactions) if adds => Err(ErrorCode::ConcurrentTransactions),
            // The coordinator's broker may not have heard of a new topic yet.
            Err(code)
                if code.is_retriable()
                    || matches!(code, ErrorCode::OperationNotAttempted | ErrorCode::ConcurrentTransactions) =>
            {
                Err(ErrorCode::CoordinatorNotAvailable)
            }
            Err(code) => Err(code),
        };
        guards.into_iter().map(|guard| guard?.map(&mut verify).transpose()).collect()
    }

    /// Returns nothing if the coordinator cannot be reached.
    async fn ask(&self, call: VerifyCall) -> Vec<Result<i32, ErrorCode>> {
        let coordinator = self.metadata.with_cache(|cache| {
            let (cached, index) = coordinator_partition(cache, TRANSACTION_STATE_TOPIC, &call.id)?;
            cached.partition(index).ok()?.leader
        });
        match coordinator {
            Some(node) if node == self.node => {
                let version = call.adds.then_some(TransactionVersion::V2);
                self.transactions.add_partitions(&call.id, call.producer, call.partitions, version).await
            }
            Some(node) => self.others.call(node, call).await.unwrap_or_default(),
            None => Vec::new(),
        }
    }
}

struct VerifyCall {
    id: String,
    producer: Producer,
    partitions: Vec<TopicPartition>,
    adds: bool,
}

impl BatchedCall for VerifyCall {
    type Request = AddPartitionsToTxnRequest;
    type Outcome = Vec<Result<i32, ErrorCode>>;
    const VERSION: i16 = 5;

    fn partition_count(&self) -> usize {
        self.partitions.len()
    }

    fn request(calls: &[Self]) -> AddPartitionsToTxnRequest {
        let transactions = calls.iter().map(|call| {
            let topics = group_by_topic(call.partitions.iter().cloned()).into_iter().map(|(topic, indexes)| {
                AddPartitionsToTxnTopic::default()
                    .with_name(TopicName(StrBytes::from_string(topic.to_string())))
                    .with_partitions(indexes)
            });
            AddPartitionsToTxnTransaction::default()
                .with_transactional_id(TransactionalId(StrBytes::from_string(call.id.clone())))
                .with_producer_id(ProducerId(call.producer.id))
                .with_producer_epoch(call.producer.epoch)
                .with_verify_only(!call.adds)
                .with_topics(topics.collect())
        });
        AddPartitionsToTxnRequest::default().with_transactions(transactions.collect())
    }

    fn outcomes(response: AddPartitionsToTxnResponse) -> Vec<Self::Outcome> {
        let outcomes = response.results_by_transaction.iter().map(|transaction| {
            let epoch = transaction.unknown_tagged_fields.get(&COORDINATOR_EPOCH_TAG);
            let epoch =
                epoch.and_then(|field| field.clone().try_get_i32().ok()).ok_or(ErrorCode::CoordinatorNotAvailable);
            let partitions = transaction.topic_results.iter().flat_map(|topic| &topic.results_by_partition);
            partitions
                .map(|partition| ErrorCode::try_from_code(partition.partition_error_code).map_or(epoch, Err))
                .collect()
        });
        outcomes.collect()
    }
}
