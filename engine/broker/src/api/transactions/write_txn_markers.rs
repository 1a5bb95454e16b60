//! WriteTxnMarkers, from a transaction's coordinator on another broker, or from an operator who aborts a hanging one (KIP-664).

use futures_util::future::join_all;
use logwheel_protocol::{
    ErrorCode,
    batch::{EndTxnMarker, TransactionResult},
    messages::{
        WriteTxnMarkersRequest, WriteTxnMarkersResponse,
        write_txn_markers_request::WritableTxnMarker,
        write_txn_markers_response::{
            WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
        },
    },
};
use logwheel_security::acl::Operation;
use logwheel_transactions::{Producer, TransactionVersion};

use super::fields::partitions_of;
use crate::{
    api::{authorization::Resource, context::RequestContext, fields::code},
    coordinator::TRANSACTION_VERSION_TAG,
    replicas::Marker,
};

pub(in crate::api) async fn handle(
    context: &RequestContext<'_>,
    request: WriteTxnMarkersRequest,
) -> WriteTxnMarkersResponse {
    // An operator who aborts a transaction needs only the right to alter the cluster.
    let authorized =
        if context.may(Operation::Alter, Resource::Cluster) { Ok(()) } else { context.authorize(Resource::Cluster) };
    let results = request.markers.into_iter().map(|marker| write(context, authorized, marker));
    WriteTxnMarkersResponse::default().with_markers(join_all(results).await)
}

async fn write(
    context: &RequestContext<'_>,
    authorized: Result<(), ErrorCode>,
    asked: WritableTxnMarker,
) -> WritableTxnMarkerResult {
    let version = asked.unknown_tagged_fields.get(&TRANSACTION_VERSION_TAG);
    let marker = Marker {
        producer: Producer { id: asked.producer_id.0, epoch: asked.producer_epoch },
        record: EndTxnMarker {
            result: TransactionResult::from_committed(asked.transaction_result),
            coordinator_epoch: asked.coordinator_epoch,
        },
        raises_epoch: version.is_some_and(|version| **version == [TransactionVersion::V2 as u8]),
    };
    let partitions = partitions_of(asked.topics.iter().map(|topic| (&topic.name, &topic.partition_indexes)));
    let outcomes = if let Err(code) = authorized {
        vec![Err(code); partitions.len()]
    } else if marker.producer.id < 0 || marker.producer.epoch < 0 {
        vec![Err(ErrorCode::InvalidRequest); partitions.len()]
    } else {
        context.services.markers.write_here(marker, &partitions).await
    };
    let mut outcomes = outcomes.into_iter();
    let topics = asked.topics.into_iter().map(|topic| {
        let partitions = topic.partition_indexes.iter().zip(outcomes.by_ref()).map(|(index, outcome)| {
            WritableTxnMarkerPartitionResult::default().with_partition_index(*index).with_error_code(code(&outcome))
        });
        WritableTxnMarkerTopicResult::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    WritableTxnMarkerResult::default().with_producer_id(asked.producer_id).with_topics(topics.collect())
}
