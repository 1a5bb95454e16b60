//! Asks replicas about their producers, and aborts a transaction in one partition (KIP-664).

use std::collections::{BTreeMap, BTreeSet};

pub use logwheel_protocol::messages::describe_producers_response::ProducerState;
use logwheel_protocol::messages::{
    DescribeProducersRequest, WriteTxnMarkersRequest,
    describe_producers_request::TopicRequest,
    write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic},
};

use super::{
    client::{Admin, Destination},
    leaders::leader_of,
    partition::TopicPartition,
};
use crate::{
    error::{Result, check_code},
    requests::{empty_response, text},
};

/// A partition may have thousands of producers, so this bounds the size of a response.
const PARTITIONS_PER_REQUEST: usize = 500;

/// Each partition's producers, sorted by id.
pub type ActiveProducers = BTreeMap<TopicPartition, Vec<ProducerState>>;

/// The marker that aborts a transaction carries these fields.
pub struct AbortMarker {
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub coordinator_epoch: i32,
}

impl Admin {
    /// Asks the broker that `replica` names, or else each partition's leader.
    pub fn describe_producers(
        &mut self,
        partitions: &BTreeSet<TopicPartition>,
        replica: Option<i32>,
    ) -> Result<ActiveProducers> {
        let topics = TopicPartition::topics(partitions);
        self.retry(|admin| {
            let routes = admin.fetch_routes(&topics, false)?;
            let mut by_broker = BTreeMap::<i32, Vec<_>>::new();
            for partition in partitions {
                let broker = replica.map_or_else(|| leader_of(&routes, partition, "name the leader of"), Ok)?;
                by_broker.entry(broker).or_default().push(partition);
            }
            let mut producers = ActiveProducers::new();
            for (broker, partitions) in by_broker {
                for chunk in partitions.chunks(PARTITIONS_PER_REQUEST) {
                    producers.extend(admin.describe_producers_on(broker, chunk)?);
                }
            }
            Ok(producers)
        })
    }

    fn describe_producers_on(&mut self, broker: i32, partitions: &[&TopicPartition]) -> Result<ActiveProducers> {
        let topics = TopicPartition::indexes_by_topic(partitions.iter().copied())
            .into_iter()
            .map(|(name, indexes)| TopicRequest::default().with_name(text(name)).with_partition_indexes(indexes));
        let request = DescribeProducersRequest::default().with_topics(topics.collect());
        let mut producers = ActiveProducers::new();
        for topic in self.connection(Destination::Broker(broker))?.call(&request)?.topics {
            for mut answer in topic.partitions {
                let partition = TopicPartition::new(&topic.name, answer.partition_index);
                let message = answer.error_message.as_deref();
                check_code(answer.error_code, message, format_args!("describe the producers of {partition}"))?;
                answer.active_producers.sort_by_key(|producer| producer.producer_id.0);
                producers.insert(partition, answer.active_producers);
            }
        }
        Ok(producers)
    }

    /// Has the partition's leader write the marker. The transaction's coordinator is not told.
    pub fn abort_transaction(&mut self, partition: &TopicPartition, marker: &AbortMarker) -> Result<()> {
        let topic = WritableTxnMarkerTopic::default()
            .with_name(text(&partition.topic))
            .with_partition_indexes(vec![partition.index]);
        let marker = WritableTxnMarker::default()
            .with_producer_id(marker.producer_id.into())
            .with_producer_epoch(marker.producer_epoch)
            .with_coordinator_epoch(marker.coordinator_epoch)
            .with_transaction_result(false)
            .with_topics(vec![topic]);
        let request = WriteTxnMarkersRequest::default().with_markers(vec![marker]);
        self.retry(|admin| {
            let routes = admin.fetch_routes(std::slice::from_ref(&partition.topic), false)?;
            let response = admin
                .connection(Destination::Broker(leader_of(&routes, partition, "name the leader of")?))?
                .call(&request)?;
            let mut answers =
                response.markers.iter().flat_map(|marker| &marker.topics).flat_map(|topic| &topic.partitions);
            let answer = answers.next().ok_or_else(|| empty_response("partition"))?;
            check_code(answer.error_code, None, format_args!("write a marker to {partition}"))
        })
    }
}
