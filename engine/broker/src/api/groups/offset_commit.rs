//! OffsetCommit. The response comes once the offsets are committed in the offsets topic, like any record with acks=all.

use logwheel_groups::CommitKind;
use logwheel_protocol::{
    ErrorCode,
    messages::{
        OffsetCommitRequest, OffsetCommitResponse,
        offset_commit_response::{OffsetCommitResponsePartition, OffsetCommitResponseTopic},
    },
};

use super::{
    member::caller,
    new_offsets::{AskedOffset, NewOffsets, check_offsets},
};
use crate::api::{authorization::Resource, context::RequestContext, fields::code};

pub(in crate::api) async fn handle(context: &RequestContext<'_>, request: OffsetCommitRequest) -> OffsetCommitResponse {
    let version = context.header.version;
    let asked = request.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|asked| AskedOffset {
            topic: &topic.name,
            index: asked.partition_index,
            offset: asked.committed_offset,
            leader_epoch: asked.committed_leader_epoch,
            metadata: &asked.committed_metadata,
        })
    });
    let retention_ms = (request.retention_time_ms >= 0).then_some(request.retention_time_ms);
    let authorized = context.authorize(Resource::Group(&request.group_id));
    let NewOffsets { offsets, checks } = check_offsets(context, authorized, asked, retention_ms);

    let kind = if version >= 9 { CommitKind::Plain } else { CommitKind::BeforeMemberEpochs };
    let caller = caller(&request.member_id, &request.group_instance_id, request.generation_id_or_member_epoch);
    let committed = if offsets.is_empty() {
        Ok(())
    } else {
        context
            .services
            .groups
            .write(&request.group_id, move |groups, operation| {
                groups.commit_offsets(operation.now, operation.key, &caller, kind, offsets)
            })
            .await
    };
    let committed = committed.map_err(|error| match error {
        ErrorCode::GroupIdNotFound if version < 9 => ErrorCode::IllegalGeneration,
        error => error,
    });

    let mut checks = checks.into_iter();
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(checks.by_ref()).map(|(asked, checked)| {
            OffsetCommitResponsePartition::default()
                .with_partition_index(asked.partition_index)
                .with_error_code(code(&checked.and(committed)))
        });
        OffsetCommitResponseTopic::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    OffsetCommitResponse::default().with_topics(topics.collect())
}
