//! Takes a transaction's markers to the leaders of its partitions, on this broker or on others.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures_util::future::{join, join_all};
use logwheel_cluster::NodeId;
use logwheel_coordinator::TopicPartition;
use logwheel_groups::OFFSETS_TOPIC;
use logwheel_protocol::{
    ErrorCode, StrBytes, TopicRef,
    batch::TransactionResult,
    group_by_topic,
    messages::{
        ProducerId, TopicName, WriteTxnMarkersRequest, WriteTxnMarkersResponse,
        write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic},
    },
};
use logwheel_transactions::TransactionVersion;

use super::groups::GroupRuntime;
use crate::{
    config::BrokerConfig,
    metadata::MetadataView,
    peers::{BatchedCall, BatchingClient},
    replicas::{Marker, ReplicaManager},
};

/// This tagged field of a marker is Logwheel's own. It holds what version 2 of WriteTxnMarkers has a field for.
pub(crate) const TRANSACTION_VERSION_TAG: i32 = 10_000;

type Results = Vec<Result<(), ErrorCode>>;

pub(crate) struct MarkerWriter {
    node: NodeId,
    metadata: &'static MetadataView,
    replicas: &'static ReplicaManager,
    groups: &'static GroupRuntime,
    others: BatchingClient<MarkerCall>,
}

impl MarkerWriter {
    pub fn new(
        config: &'static BrokerConfig,
        metadata: &'static MetadataView,
        replicas: &'static ReplicaManager,
        groups: &'static GroupRuntime,
    ) -> Self {
        Self { node: config.node_id, metadata, replicas, groups, others: BatchingClient::new(config, metadata) }
    }

    /// Tries each partition once, and returns those that still lack the marker, with the reason. A deleted partition needs none.
    pub(super) async fn write_to_leaders(
        &self,
        marker: Marker,
        partitions: Vec<TopicPartition>,
    ) -> Vec<(TopicPartition, ErrorCode)> {
        let mut by_leader = BTreeMap::<_, Vec<_>>::new();
        self.metadata.with_cache(|cache| {
            for (topic, index) in partitions {
                if let Ok(state) = cache.topic(TopicRef::Name(&topic)).and_then(|cached| cached.partition(index)) {
                    by_leader.entry(state.leader).or_default().push((topic, index));
                }
            }
        });
        let write = async |(leader, partitions): (Option<NodeId>, Vec<TopicPartition>)| {
            let results = match leader {
                Some(node) if node == self.node => self.write_here(marker, &partitions).await,
                Some(node) => self
                    .others
                    .call(node, MarkerCall { marker, partitions: partitions.clone() })
                    .await
                    .unwrap_or_default(),
                None => Vec::new(),
            };
            // A partition that has no leader, or whose leader did not answer, has no result.
            let results = results.into_iter().chain(std::iter::repeat(Err(ErrorCode::LeaderNotAvailable)));
            let failed =
                partitions.into_iter().zip(results).filter_map(|(partition, result)| Some((partition, result.err()?)));
            // A partition where the producer has gone on to a later epoch has had this marker from another coordinator.
            Vec::from_iter(failed.filter(|(_, code)| *code != ErrorCode::InvalidProducerEpoch))
        };
        join_all(by_leader.into_iter().map(write)).await.concat()
    }

    /// Writes the marker to partitions that this broker leads, and returns once each is committed or has failed.
    pub async fn write_here(&self, marker: Marker, partitions: &[TopicPartition]) -> Results {
        let cache = self.metadata.cache();
        let route = |(topic, index): &TopicPartition| cache.topic(TopicRef::Name(topic))?.leader_route(*index);
        let is_of_groups = |(topic, _): &&TopicPartition| **topic == *OFFSETS_TOPIC;
        let to_groups = partitions.iter().filter(is_of_groups);
        let to_groups = to_groups.map(async |partition| self.groups.write_marker(route(partition)?, marker).await);
        let to_replicas =
            self.replicas.append_markers(partitions.iter().filter(|one| !is_of_groups(one)).map(route), marker);
        let (of_groups, of_replicas) = join(join_all(to_groups), to_replicas).await;
        let mut results = [of_replicas.into_iter(), of_groups.into_iter()];
        partitions.iter().filter_map(|partition| results[usize::from(is_of_groups(&partition))].next()).collect()
    }
}

struct MarkerCall {
    marker: Marker,
    partitions: Vec<TopicPartition>,
}

impl BatchedCall for MarkerCall {
    type Request = WriteTxnMarkersRequest;
    type Outcome = Results;
    const VERSION: i16 = 1;

    fn partition_count(&self) -> usize {
        self.partitions.len()
    }

    fn request(calls: &[Self]) -> WriteTxnMarkersRequest {
        let markers = calls.iter().map(|Self { marker, partitions }| {
            let topics = group_by_topic(partitions.iter().cloned()).into_iter().map(|(topic, indexes)| {
                WritableTxnMarkerTopic::default()
                    .with_name(TopicName(StrBytes::from_string(topic.to_string())))
                    .with_partition_indexes(indexes)
            });
            let version = if marker.raises_epoch { TransactionVersion::V2 } else { TransactionVersion::Classic };
            WritableTxnMarker::default()
                .with_producer_id(ProducerId(marker.producer.id))
                .with_producer_epoch(marker.producer.epoch)
                .with_transaction_result(marker.record.result == TransactionResult::Commit)
                .with_coordinator_epoch(marker.record.coordinator_epoch)
                .with_topics(topics.collect())
                .with_unknown_tagged_field(TRANSACTION_VERSION_TAG, Bytes::copy_from_slice(&[version as u8]))
        });
        WriteTxnMarkersRequest::default().with_markers(markers.collect())
    }

    fn outcomes(response: WriteTxnMarkersResponse) -> Vec<Results> {
        let outcomes = response.markers.iter().map(|marker| {
            let partitions = marker.topics.iter().flat_map(|topic| &topic.partitions);
            partitions.map(|partition| ErrorCode::try_from_code(partition.error_code).map_or(Ok(()), Err)).collect()
        });
        outcomes.collect()
    }
}
