//! TxnOffsetCommit (KIP-447): offsets that stay pending until a marker ends their transaction. From version 5 it also adds
//! the group's partition to the transaction (KIP-890 part 2).

use logwheel_groups::{CommitKind, OffsetAndMetadata, TopicPartition};
use logwheel_protocol::{
    ErrorCode,
    messages::{
        TxnOffsetCommitRequest, TxnOffsetCommitResponse,
        txn_offset_commit_response::{TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic},
    },
};
use logwheel_transactions::{Producer, TransactionVersion};

use super::{
    member::caller,
    new_offsets::{AskedOffset, NewOffsets, check_offsets},
};
use crate::api::{authorization::Resource, context::RequestContext, fields::code};

pub(in crate::api) async fn handle(
    context: &RequestContext<'_>,
    request: TxnOffsetCommitRequest,
) -> TxnOffsetCommitResponse {
    let asked = request.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|asked| AskedOffset {
            topic: &topic.name,
            index: asked.partition_index,
            offset: asked.committed_offset,
            leader_epoch: asked.committed_leader_epoch,
            metadata: &asked.committed_metadata,
        })
    });
    let authorized = context
        .authorize(Resource::TransactionalId(&request.transactional_id))
        .and_then(|()| context.authorize(Resource::Group(&request.group_id)));
    let NewOffsets { offsets, checks } = check_offsets(context, authorized, asked, None);
    let committed = if offsets.is_empty() { Ok(()) } else { commit(context, &request, offsets).await };
    let committed = committed.map_err(|error| match error {
        ErrorCode::GroupIdNotFound => ErrorCode::IllegalGeneration,
        ErrorCode::NotLeaderOrFollower | ErrorCode::KafkaStorageError => ErrorCode::NotCoordinator,
        ErrorCode::NotEnoughReplicas => ErrorCode::CoordinatorNotAvailable,
        ErrorCode::CoordinatorLoadInProgress if context.header.version < 2 => ErrorCode::CoordinatorNotAvailable,
        ErrorCode::TransactionAbortable if context.header.version < 4 => ErrorCode::InvalidTxnState,
        error => error,
    });

    let mut checks = checks.into_iter();
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(checks.by_ref()).map(|(asked, checked)| {
            TxnOffsetCommitResponsePartition::default()
                .with_partition_index(asked.partition_index)
                .with_error_code(code(&checked.and(committed)))
        });
        TxnOffsetCommitResponseTopic::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    TxnOffsetCommitResponse::default().with_topics(topics.collect())
}

async fn commit(
    context: &RequestContext<'_>,
    request: &TxnOffsetCommitRequest,
    offsets: Vec<(TopicPartition, OffsetAndMetadata)>,
) -> Result<(), ErrorCode> {
    if request.group_id.is_empty() {
        return Err(ErrorCode::InvalidGroupId);
    }
    let services = context.services;
    let producer = Producer { id: request.producer_id.0, epoch: request.producer_epoch };
    let version = if context.header.version >= 5 { TransactionVersion::V2 } else { TransactionVersion::Classic };
    let route = services.groups.route_of(&request.group_id)?;
    let verification = services.verifier.verify(&request.transactional_id, producer, &[route], version).await[0]?;
    let caller = caller(&request.member_id, &request.group_instance_id, request.generation_id);
    let kind = CommitKind::Transactional { producer_id: producer.id };
    let written = services.groups.write_in_transaction(
        (route, &request.group_id),
        producer,
        verification,
        move |groups, operation| groups.commit_offsets(operation.now, operation.key, &caller, kind, offsets),
    );
    written.await
}
