//! ListOffsets: a partition's ends, and the first record at or after a time.

use std::collections::HashMap;

use logwheel_protocol::{
    ErrorCode, TopicRef,
    messages::{
        ListOffsetsRequest, ListOffsetsResponse,
        list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse},
    },
};
use logwheel_replica::OffsetQuery;

use super::{
    context::RequestContext,
    fields::{first_of_each, repeated},
};

const READ_COMMITTED: i8 = 1;

/// A negative timestamp stands for another query, from the version that brought it.
fn query(timestamp: i64, version: i16) -> Result<OffsetQuery, ErrorCode> {
    match (timestamp, version) {
        (0.., _) => Ok(OffsetQuery::AtOrAfter(timestamp)),
        (-1, _) => Ok(OffsetQuery::Latest),
        // -4 asks for the earliest local offset, and every offset here is local (KIP-405).
        (-2, _) | (-4, 8..) => Ok(OffsetQuery::Earliest),
        (-3, 7..) => Ok(OffsetQuery::MaxTimestamp),
        (-5, 9..) => Ok(OffsetQuery::LatestTiered),
        _ => Err(ErrorCode::UnsupportedVersion),
    }
}

pub(super) async fn handle(context: &RequestContext<'_>, request: ListOffsetsRequest) -> ListOffsetsResponse {
    let version = context.header.version;
    let cache = context.services.metadata.cache();
    // A name may be long and have many partitions, so each topic is known by a number from here on.
    let mut numbers = HashMap::new();
    let topics = Vec::from_iter(request.topics.iter().enumerate().map(|(place, topic)| {
        (
            *numbers.entry(&topic.name).or_insert(place),
            context.authorized_topic(&cache, TopicRef::Name(&topic.name)),
            &topic.partitions,
        )
    }));
    let entries = || {
        topics.iter().flat_map(|(number, cached, partitions)| partitions.iter().map(|asked| (*number, *cached, asked)))
    };
    let repeated = repeated(entries().map(|(number, _, asked)| (number, asked.partition_index)));
    let queries = entries().map(|(number, cached, asked)| {
        if repeated.contains(&(number, asked.partition_index)) {
            return Err(ErrorCode::InvalidRequest);
        }
        let route = cached?.leader_route(asked.partition_index)?;
        Ok((route.check_leader_epoch(asked.current_leader_epoch)?, query(asked.timestamp, version)?))
    });
    let mut answers =
        context.services.replicas.list_offsets(queries, request.isolation_level == READ_COMMITTED).await.into_iter();

    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(answers.by_ref()).map(|(asked, answer)| {
            let entry = ListOffsetsPartitionResponse::default().with_partition_index(asked.partition_index);
            match answer {
                Ok(Some((found, epoch))) => entry
                    .with_offset(found.offset)
                    .with_timestamp(found.timestamp)
                    .with_leader_epoch(if version >= 4 { epoch } else { -1 }),
                Ok(None) => entry,
                // Older clients do not know this code (KIP-207).
                Err(ErrorCode::OffsetNotAvailable) if version < 5 => {
                    entry.with_error_code(ErrorCode::LeaderNotAvailable.code())
                }
                Err(error) => entry.with_error_code(error.code()),
            }
        });
        let partitions = partitions.filter(first_of_each(|entry: &ListOffsetsPartitionResponse| entry.partition_index));
        ListOffsetsTopicResponse::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
    });
    ListOffsetsResponse::default().with_topics(topics.collect())
}
