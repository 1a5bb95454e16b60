//! What OffsetCommit and TxnOffsetCommit share: checking each partition of a request by itself.

use logwheel_groups::{Name, OffsetAndMetadata, TopicPartition};
use logwheel_protocol::{ErrorCode, Offset, StrBytes, TopicRef};

use super::member::name;
use crate::{api::context::RequestContext, clock::now_ms};

pub(super) struct AskedOffset<'a> {
    pub topic: &'a str,
    pub index: i32,
    pub offset: Offset,
    pub leader_epoch: i32,
    pub metadata: &'a Option<StrBytes>,
}

pub(super) struct NewOffsets {
    /// Only the offsets that have passed their checks are here.
    pub offsets: Vec<(TopicPartition, OffsetAndMetadata)>,
    /// Each partition of the request has an entry here, in order.
    pub checks: Vec<Result<(), ErrorCode>>,
}

/// `authorized` is the verdict on the group and any transactional id. Only clients from before KIP-211 choose a retention time.
pub(super) fn check_offsets<'a>(
    context: &RequestContext<'_>,
    authorized: Result<(), ErrorCode>,
    asked: impl Iterator<Item = AskedOffset<'a>>,
    retention_ms: Option<i64>,
) -> NewOffsets {
    let services = context.services;
    let cache = services.metadata.cache();
    let now_ms = now_ms();
    let mut offsets = Vec::new();
    let check = |asked: AskedOffset<'_>| {
        authorized?;
        let cached = context.authorized_topic(&cache, TopicRef::Name(asked.topic))?;
        cached.partition(asked.index)?;
        let metadata = asked.metadata.as_ref().map_or_else(Name::default, name);
        // Despite the setting's name, Kafka counts Java's characters, of which a string has no more than bytes.
        let max_length = services.config.groups.max_metadata_bytes;
        if metadata.len() > max_length && metadata.encode_utf16().count() > max_length {
            return Err(ErrorCode::OffsetMetadataTooLarge);
        }
        let committed = OffsetAndMetadata {
            offset: asked.offset,
            leader_epoch: asked.leader_epoch,
            metadata,
            commit_time_ms: now_ms,
            expiry_time_ms: retention_ms.map(|retention_ms| now_ms.saturating_add(retention_ms)),
            topic_id: cached.topic.id,
        };
        offsets.push(((cached.topic.name.clone(), asked.index), committed));
        Ok(())
    };
    let checks = asked.map(check).collect();
    NewOffsets { offsets, checks }
}
