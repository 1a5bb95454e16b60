//! OffsetForLeaderEpoch: where an epoch ended. After a power cut or an unclean election, this is how a consumer learns that records it has
//! read are gone.

use logwheel_protocol::{
    ErrorCode, Offset, TopicRef,
    messages::{
        OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse,
        offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult},
    },
};

use super::{Context, code};
use crate::{catalog::Route, shard::Shard};

const UNDEFINED: (i32, Offset) = (-1, -1);

pub(super) async fn handle(
    context: &Context,
    request: OffsetForLeaderEpochRequest,
    _: i16,
) -> OffsetForLeaderEpochResponse {
    let catalog = context.shard.catalog();
    let entries =
        request.topics.iter().flat_map(|topic| topic.partitions.iter().map(move |asked| (&topic.topic, asked)));
    let questions = entries.map(|(name, asked)| {
        let route = catalog.topic(TopicRef::Name(name))?.route(asked.partition)?;
        Ok((route.for_epoch(asked.current_leader_epoch)?, asked.leader_epoch))
    });
    let mut answers = context.shard.ask_owners_in_turn(questions, end_of_epoch).await.into_iter();
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(answers.by_ref()).map(|(asked, answer)| {
            let (epoch, end) = answer.unwrap_or(UNDEFINED);
            let entry = EpochEndOffset::default().with_partition(asked.partition).with_leader_epoch(epoch);
            entry.with_end_offset(end).with_error_code(code(&answer))
        });
        OffsetForLeaderTopicResult::default().with_topic(topic.topic.clone()).with_partitions(partitions.collect())
    });
    OffsetForLeaderEpochResponse::default().with_topics(topics.collect())
}

async fn end_of_epoch(shard: &'static Shard, route: Route, epoch: i32) -> Result<(i32, Offset), ErrorCode> {
    if epoch > route.leader_epoch {
        return if shard.may_be_replaced() { Err(ErrorCode::NotLeaderOrFollower) } else { Ok(UNDEFINED) };
    }
    Ok(shard.partition(route)?.with_history(|history| match epoch {
        _ if epoch == route.leader_epoch => (epoch, history.offsets.end),
        0.. => {
            let (known, end) = history.end_of_epoch(epoch);
            (known, end.max(history.offsets.start))
        }
        _ => UNDEFINED,
    }))
}
