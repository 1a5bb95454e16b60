//! Deleting groups, or some of a group's offsets.

use std::io::{self, Write};

use anyhow::{Result, bail};
use logwheel_protocol::{
    ErrorCode, error_name,
    messages::{
        DeleteGroupsRequest, OffsetDeleteRequest,
        offset_delete_request::{OffsetDeleteRequestPartition, OffsetDeleteRequestTopic},
    },
};

use super::{flags::TopicScope, missing_group, offsets, table};
use crate::{
    client::{Cluster, Partition, To, check, refusal_code, text},
    failure::Failures,
    output::joined,
};

pub fn groups(cluster: &mut Cluster, ids: &[String], failures: &mut Failures) -> Result<()> {
    let deleted: Vec<_> = ids.iter().filter(|id| failures.note(delete_group(cluster, id)).is_some()).collect();
    let names = joined(deleted.iter().map(|id| format!("'{}'", logwheel_report::printable(id))), ", ");
    match deleted.len() {
        0 => {}
        all if all == ids.len() => {
            writeln!(io::stdout(), "Deletion of requested consumer groups ({names}) was successful.")?
        }
        _ => writeln!(io::stdout(), "These consumer groups were deleted successfully: {names}")?,
    }
    Ok(())
}

fn delete_group(cluster: &mut Cluster, id: &str) -> Result<()> {
    let request = DeleteGroupsRequest::default().with_groups_names(vec![text(id)]);
    let deleted = cluster.ask(To::Coordinator(id), |broker| {
        let results = broker.call(&request)?.results;
        results.iter().try_for_each(|result| check(result.error_code, None, format_args!("delete group '{id}'")))
    });
    in_plain_words(deleted, id)
}

fn in_plain_words<T>(result: Result<T>, id: &str) -> Result<T> {
    match refusal_code(&result) {
        Some(ErrorCode::GroupIdNotFound) => Err(missing_group(id)),
        Some(ErrorCode::NonEmptyGroup) => bail!("group '{id}' still has members: stop its consumers first"),
        _ => result,
    }
}

pub fn offsets(cluster: &mut Cluster, id: &str, scopes: &[TopicScope]) -> Result<()> {
    let partitions = offsets::resolve(cluster, scopes)?;
    let entry = |index| OffsetDeleteRequestPartition::default().with_partition_index(index);
    let topics =
        Partition::by_topic(partitions.iter().map(|partition| (partition, entry(partition.index)))).into_iter();
    let topics = topics
        .map(|(name, entries)| OffsetDeleteRequestTopic::default().with_name(text(name)).with_partitions(entries));
    let request = OffsetDeleteRequest::default().with_group_id(text(id)).with_topics(topics.collect());
    let response = cluster.ask(To::Coordinator(id), |broker| {
        let response = broker.call(&request)?;
        check(response.error_code, None, format_args!("delete offsets of group '{id}'")).map(|()| response)
    });
    let mut outcomes = Vec::new();
    for topic in in_plain_words(response, id)?.topics {
        for answer in topic.partitions {
            outcomes.push((
                Partition::new(&topic.name, answer.partition_index),
                ErrorCode::try_from_code(answer.error_code),
            ));
        }
    }
    outcomes.sort_by(|(one, _), (other, _)| one.cmp(other));
    let refusal = outcomes.iter().find_map(|(partition, error)| Some((partition, (*error)?)));
    if refusal.is_none() {
        writeln!(io::stdout(), "Request succeeded for deleting offsets from group {id}.")?;
    }
    let rows = outcomes.iter().map(|(partition, error)| {
        let status = error.map_or_else(|| "Successful".to_owned(), |error| format!("Error: {}", error_name(error)));
        [partition.topic.clone(), partition.index.to_string(), status]
    });
    let printed = table::print_apart([("TOPIC", 15, true), ("PARTITION", 10, true), ("STATUS", 0, true)], rows);
    match refusal {
        None => Ok(printed?),
        Some((Partition { topic, .. }, ErrorCode::GroupSubscribedToTopic)) => {
            bail!("group '{id}' still subscribes to topic '{topic}': stop its consumers first")
        }
        Some((partition, error)) => check(error.code(), None, format_args!("delete the offset for {partition}")),
    }
}
