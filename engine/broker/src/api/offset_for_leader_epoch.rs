//! OffsetForLeaderEpoch: where a leader epoch ended. After a power cut or an unclean election, this is how a consumer
//! learns that records that it has read are gone (KIP-320).

use logwheel_protocol::{
    Offset, TopicRef,
    messages::{
        OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse,
        offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult},
    },
};

use super::{authorization::Resource, context::RequestContext, fields::code};

const UNDEFINED: (i32, Offset) = (-1, -1);

pub(super) async fn handle(
    context: &RequestContext<'_>,
    request: OffsetForLeaderEpochRequest,
) -> OffsetForLeaderEpochResponse {
    let cache = context.services.metadata.cache();
    let entries =
        request.topics.iter().flat_map(|topic| topic.partitions.iter().map(move |asked| (&topic.topic, asked)));
    let is_broker = context.is_authorized(Resource::Cluster);
    let queries = entries.map(|(name, asked)| {
        let topic = TopicRef::Name(name.as_str());
        let route = if is_broker { cache.topic(topic) } else { context.authorized_topic(&cache, topic) }?
            .leader_route(asked.partition)?;
        Ok((route.check_leader_epoch(asked.current_leader_epoch)?, asked.leader_epoch))
    });
    let mut answers = context.services.replicas.end_offsets_for_epochs(queries).await.into_iter();
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(answers.by_ref()).map(|(asked, answer)| {
            let (epoch, end) = answer.ok().flatten().unwrap_or(UNDEFINED);
            let entry = EpochEndOffset::default().with_partition(asked.partition).with_leader_epoch(epoch);
            entry.with_end_offset(end).with_error_code(code(&answer))
        });
        OffsetForLeaderTopicResult::default().with_topic(topic.topic.clone()).with_partitions(partitions.collect())
    });
    OffsetForLeaderEpochResponse::default().with_topics(topics.collect())
}
