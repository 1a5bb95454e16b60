//! The three views of a group: offsets, members and state.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use logwheel_client::{Admin, GroupDescription, LATEST, MemberDescription, TopicPartition};

use super::{
    flags::Args,
    lookup::missing_group,
    table::{cell, print_after_blank_line},
};
use crate::output::{joined, notice};

pub fn describe(admin: &mut Admin, args: &Args, id: &str) -> Result<()> {
    let group = admin.describe_group(id)?.ok_or_else(|| missing_group(id))?;
    match group.state.as_str() {
        "Stable" => {}
        "Empty" => notice(format_args!("\nConsumer group '{id}' has no active members.")),
        _ => notice(format_args!("\nWarning: Consumer group '{id}' is rebalancing.")),
    }
    if args.members {
        print_members(id, &group, args.verbose)
    } else if args.state.is_some() {
        print_state(admin, id, &group, args.verbose)
    } else {
        print_offsets(admin, id, &group, args.verbose)
    }
}

fn print_offsets(admin: &mut Admin, id: &str, group: &GroupDescription, verbose: bool) -> Result<()> {
    let committed = admin.committed_offsets(id)?;
    let owners = group.members.iter().flat_map(|member| member.assignment.iter().map(move |owned| (owned, member)));
    let owners: BTreeMap<_, _> = owners.collect();
    let partitions = committed.keys().chain(owners.keys().copied()).cloned().collect();
    let ends = admin.offsets(&partitions, LATEST)?;
    let rows = partitions.iter().map(|partition| {
        let committed = committed.get(partition);
        let end = ends.get(partition);
        let owner = owners.get(partition);
        [
            id.to_owned(),
            partition.topic.clone(),
            partition.index.to_string(),
            cell(committed.map(|committed| committed.leader_epoch).filter(|epoch| *epoch >= 0)),
            cell(committed.map(|committed| committed.offset)),
            cell(end),
            cell(end.zip(committed).map(|(end, committed)| end - committed.offset)),
            cell(owner.map(|member| &member.id)),
            cell(owner.map(|member| &member.host)),
            cell(owner.map(|member| &member.client_id)),
        ]
    });
    let columns = [
        ("GROUP", 15, true),
        ("TOPIC", 15, true),
        ("PARTITION", 10, true),
        ("LEADER-EPOCH", 15, verbose),
        ("CURRENT-OFFSET", 15, true),
        ("LOG-END-OFFSET", 15, true),
        ("LAG", 15, true),
        ("CONSUMER-ID", 15, true),
        ("HOST", 15, true),
        ("CLIENT-ID", 15, true),
    ];
    Ok(print_after_blank_line(columns, rows)?)
}

fn print_members(id: &str, group: &GroupDescription, verbose: bool) -> Result<()> {
    let row = |member: &MemberDescription| {
        [
            id.to_owned(),
            member.id.to_string(),
            cell(member.instance.as_ref()),
            member.host.to_string(),
            member.client_id.to_string(),
            member.assignment.len().to_string(),
            cell(member.epoch),
            topic_partitions(&member.assignment),
            cell(group.epochs.map(|(_, target)| target)),
            topic_partitions(&member.target),
            cell(member.is_upgraded),
        ]
    };
    let has_member = |is_upgraded| group.members.iter().any(|member| member.is_upgraded == Some(is_upgraded));
    let is_migrating = has_member(true) && has_member(false);
    let columns = [
        ("GROUP", 15, true),
        ("CONSUMER-ID", 15, true),
        ("GROUP-INSTANCE-ID", 17, group.members.iter().any(|member| member.instance.is_some())),
        ("HOST", 15, true),
        ("CLIENT-ID", 15, true),
        ("#PARTITIONS", 15, true),
        ("CURRENT-EPOCH", 15, verbose),
        ("CURRENT-ASSIGNMENT", 20, verbose),
        ("TARGET-EPOCH", 15, verbose),
        ("TARGET-ASSIGNMENT", 20, verbose),
        ("UPGRADED", 0, verbose && is_migrating),
    ];
    Ok(print_after_blank_line(columns, group.members.iter().map(row))?)
}

/// Formats partitions as `a:0,1;b:2`.
fn topic_partitions(partitions: &BTreeSet<TopicPartition>) -> String {
    let topics = TopicPartition::indexes_by_topic(partitions);
    joined(topics.iter().map(|(topic, indexes)| format!("{topic}:{}", joined(indexes, ","))), ";")
}

fn print_state(admin: &mut Admin, id: &str, group: &GroupDescription, verbose: bool) -> Result<()> {
    let (broker, address) = admin.coordinator(id)?;
    let row = [
        id.to_owned(),
        format!("{address}  ({broker})"),
        group.assignor.to_string(),
        group.state.to_string(),
        cell(group.epochs.map(|(own, _)| own)),
        cell(group.epochs.map(|(_, target)| target)),
        group.members.len().to_string(),
    ];
    let columns = [
        ("GROUP", 15, true),
        ("COORDINATOR (ID)", 25, true),
        ("ASSIGNMENT-STRATEGY", 20, true),
        ("STATE", 20, true),
        ("GROUP-EPOCH", 15, verbose),
        ("TARGET-ASSIGNMENT-EPOCH", 25, verbose),
        ("#MEMBERS", 0, true),
    ];
    Ok(print_after_blank_line(columns, [row])?)
}
