//! OffsetDelete (KIP-496): deletes a group's offsets in topics that its members do not read.

use logwheel_protocol::{
    ErrorCode, TopicRef,
    messages::{
        OffsetDeleteRequest, OffsetDeleteResponse,
        offset_delete_response::{OffsetDeleteResponsePartition, OffsetDeleteResponseTopic},
    },
};

use crate::api::{authorization::Resource, context::RequestContext, fields::code};

pub(in crate::api) async fn handle(context: &RequestContext<'_>, request: OffsetDeleteRequest) -> OffsetDeleteResponse {
    if let Err(code) = context.authorize(Resource::Group(&request.group_id)) {
        return OffsetDeleteResponse::default().with_error_code(code.code());
    }
    let cache = context.services.metadata.cache();
    let find = |topic: &str, index| -> Result<_, ErrorCode> {
        let cached = context.authorized_topic(&cache, TopicRef::Name(topic))?;
        cached.partition(index).map(|_| (cached.topic.name.clone(), index))
    };
    let asked = request.topics.iter().flat_map(|topic| topic.partitions.iter().map(move |asked| (topic, asked)));
    let found: Vec<_> = asked.map(|(topic, asked)| find(&topic.name, asked.partition_index)).collect();
    let known: Vec<_> = found.iter().flatten().cloned().collect();
    let deleted = context
        .services
        .groups
        .write(&request.group_id, move |groups, operation| groups.delete_offsets(operation.key, &known));
    let mut outcomes = match deleted.await {
        Ok(outcomes) => outcomes.into_iter(),
        Err(error) => return OffsetDeleteResponse::default().with_error_code(error.code()),
    };
    let mut found = found.into_iter();
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(found.by_ref()).map(|(asked, found)| {
            let outcome = found.and_then(|_| outcomes.next().expect("it was asked"));
            OffsetDeleteResponsePartition::default()
                .with_partition_index(asked.partition_index)
                .with_error_code(code(&outcome))
        });
        OffsetDeleteResponseTopic::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
    });
    OffsetDeleteResponse::default().with_topics(topics.collect())
}
