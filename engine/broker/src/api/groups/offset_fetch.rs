//! OffsetFetch: one group before version 8, and a list of them from then on (KIP-709). While a group loads the answer is an
//! error, never "no offset". With `require_stable`, so is the answer for an offset that a transaction is about to change (KIP-447).

use std::collections::{BTreeMap, BTreeSet};

use logwheel_groups::{Name, OffsetAndMetadata, TopicPartition};
use logwheel_protocol::{
    ErrorCode, Offset, StrBytes,
    messages::{
        OffsetFetchRequest, OffsetFetchResponse, TopicName,
        offset_fetch_request::OffsetFetchRequestGroup,
        offset_fetch_response::{
            OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
            OffsetFetchResponseTopic, OffsetFetchResponseTopics,
        },
    },
};

use super::member::name;
use crate::api::{
    authorization::Resource,
    context::RequestContext,
    fields::{code, first_of_each, text},
};

/// Partitions stay grouped by topic, so that a long name is not compared once for each.
type Partitions = BTreeMap<Name, BTreeSet<i32>>;
type Fetched = Result<Option<OffsetAndMetadata>, ErrorCode>;
type Found = Vec<(Name, Vec<(i32, Fetched)>)>;

pub(in crate::api) async fn handle(context: &RequestContext<'_>, request: OffsetFetchRequest) -> OffsetFetchResponse {
    let version = context.header.version;
    if version < 8 {
        return for_one_group(context, request, version).await;
    }
    let mut groups = Vec::new();
    for group in
        request.groups.into_iter().filter(first_of_each(|group: &OffsetFetchRequestGroup| group.group_id.clone()))
    {
        let asked =
            group.topics.map(|topics| partitions(topics.into_iter().map(|one| (one.name, one.partition_indexes))));
        let names_member = group.member_id.as_ref().is_some_and(|id| !id.is_empty()) || group.member_epoch >= 0;
        let member = names_member.then(|| (name(&group.member_id.unwrap_or_default()), group.member_epoch));
        let found = look_up(context, &group.group_id, member, asked, request.require_stable).await;
        let error_code = code(&found);
        let topics = by_topic(found.unwrap_or_default(), |index, offset, epoch, metadata, partition_code| {
            OffsetFetchResponsePartitions::default()
                .with_error_code(partition_code)
                .with_partition_index(index)
                .with_committed_offset(offset)
                .with_committed_leader_epoch(epoch)
                .with_metadata(Some(metadata))
        });
        let topics =
            topics.map(|(name, found)| OffsetFetchResponseTopics::default().with_name(name).with_partitions(found));
        let entry = OffsetFetchResponseGroup::default().with_group_id(group.group_id).with_error_code(error_code);
        groups.push(entry.with_topics(topics.collect()));
    }
    OffsetFetchResponse::default().with_groups(groups)
}

async fn for_one_group(context: &RequestContext<'_>, request: OffsetFetchRequest, version: i16) -> OffsetFetchResponse {
    let asked =
        request.topics.map(|topics| partitions(topics.into_iter().map(|one| (one.name, one.partition_indexes))));
    // Version 1 has no place for an error but the partitions.
    let unanswered =
        if version < 2 { with_offsets(asked.clone().unwrap_or_default(), |_| Ok(None)) } else { Vec::new() };
    let found = look_up(context, &request.group_id, None, asked, request.require_stable).await;
    let error_code = code(&found);
    let found = found.unwrap_or(unanswered);
    let topics = by_topic(found, |index, offset, epoch, metadata, partition_code| {
        OffsetFetchResponsePartition::default()
            .with_partition_index(index)
            .with_committed_offset(offset)
            .with_committed_leader_epoch(if version >= 5 { epoch } else { -1 })
            .with_metadata(Some(metadata))
            .with_error_code(if error_code == 0 { partition_code } else { error_code })
    });
    let topics = topics.map(|(name, found)| OffsetFetchResponseTopic::default().with_name(name).with_partitions(found));
    OffsetFetchResponse::default().with_topics(topics.collect()).with_error_code(if version >= 2 {
        error_code
    } else {
        0
    })
}

fn partitions(topics: impl Iterator<Item = (TopicName, Vec<i32>)>) -> Partitions {
    let mut partitions = Partitions::new();
    for (topic, indexes) in topics.filter(|(_, indexes)| !indexes.is_empty()) {
        partitions.entry(name(&topic)).or_default().extend(indexes);
    }
    partitions
}

/// `None` asks for all that the group has.
async fn look_up(
    context: &RequestContext<'_>,
    group: &str,
    member: Option<(Name, i32)>,
    asked: Option<Partitions>,
    require_stable: bool,
) -> Result<Found, ErrorCode> {
    context.authorize(Resource::Group(group))?;
    let asks_for_all = asked.is_none();
    let found = context.services.groups.read(group, move |groups, id| {
        if let Some((member_id, epoch)) = member {
            groups.validate_fetch(id, &member_id, epoch)?;
        }
        let asked = asked.unwrap_or_else(|| {
            let mut all = Partitions::new();
            for ((topic, index), _) in groups.offsets(id) {
                all.entry(topic.clone()).or_default().insert(*index);
            }
            all
        });
        Ok::<_, ErrorCode>(with_offsets(asked, |partition| {
            Ok(groups.fetch_offset(id, &partition, require_stable)?.cloned())
        }))
    });
    let mut found: Found = found.await??;
    found.retain(|(topic, _)| !asks_for_all || context.is_authorized(Resource::Topic(topic)));
    for (topic, offsets) in &mut found {
        if let Err(code) = context.authorize(Resource::Topic(topic)) {
            for (_, fetched) in offsets {
                *fetched = Err(code);
            }
        }
    }
    Ok(found)
}

fn with_offsets(asked: Partitions, find: impl Fn(TopicPartition) -> Fetched) -> Found {
    let of_topic = |(topic, indexes): (Name, BTreeSet<i32>)| {
        let offsets = indexes.into_iter().map(|index| (index, find((topic.clone(), index)))).collect();
        (topic, offsets)
    };
    asked.into_iter().map(of_topic).collect()
}

/// `entry` takes a partition's index, offset, leader epoch, metadata and error code.
fn by_topic<T>(
    found: Found,
    entry: impl Fn(i32, Offset, i32, StrBytes, i16) -> T,
) -> impl Iterator<Item = (TopicName, Vec<T>)> {
    found.into_iter().map(move |(topic, offsets)| {
        let entries = offsets.into_iter().map(|(index, committed)| match committed {
            Ok(Some(committed)) => entry(index, committed.offset, committed.leader_epoch, text(&committed.metadata), 0),
            missing => entry(index, -1, -1, StrBytes::new(), code(&missing)),
        });
        (TopicName(text(&topic)), entries.collect())
    })
}
