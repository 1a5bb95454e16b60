//! OffsetDelete: forgets a group's offsets in topics that its members do not read.

use logwheel_protocol::{
    ErrorCode, TopicRef,
    messages::{
        OffsetDeleteRequest, OffsetDeleteResponse,
        offset_delete_response::{OffsetDeleteResponsePartition, OffsetDeleteResponseTopic},
    },
};

use super::code;
use crate::api::Context;

pub(crate) async fn handle(context: &Context, request: OffsetDeleteRequest, _: i16) -> OffsetDeleteResponse {
    let catalog = context.shard.catalog();
    let find = |topic: &str, index| -> Result<_, ErrorCode> {
        let hosted = catalog.topic(TopicRef::Name(topic))?;
        hosted.partition(index).map(|_| (hosted.topic.name.clone(), index))
    };
    let asked = request.topics.iter().flat_map(|topic| topic.partitions.iter().map(move |asked| (topic, asked)));
    let known: Vec<_> = asked.flat_map(|(topic, asked)| find(&topic.name, asked.partition_index)).collect();
    let deleted = context
        .shard
        .tell_group(&request.group_id, move |groups, now_ms, id| groups.delete_offsets(now_ms, id, &known));
    let mut outcomes = match deleted.await {
        Ok(outcomes) => outcomes.into_iter(),
        Err(error) => return OffsetDeleteResponse::default().with_error_code(error.code()),
    };
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|asked| {
            let outcome = find(&topic.name, asked.partition_index).and_then(|_| outcomes.next().expect("it was asked"));
            OffsetDeleteResponsePartition::default()
                .with_partition_index(asked.partition_index)
                .with_error_code(code(&outcome))
        });
        OffsetDeleteResponseTopic::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
    });
    OffsetDeleteResponse::default().with_topics(topics.collect())
}
