//! Sets and clears throttles as Kafka's tool does, so that either tool can finish what the other began.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use logwheel_client::{Admin, Assignment, ConfigEdits, Reassignments};

use super::plan_file::PlanFile;
use crate::{
    common::throttle_configs::{LOG_DIR_RATE, RATES, REPLICAS, alter_broker, alter_topic},
    output::{announce, joined, plural, warn},
};

/// Throttles the plan's moves, and those that are under way. `origins` has the replicas of the plan's partitions.
pub fn throttle_moves(
    admin: &mut Admin,
    rate: i64,
    plan: &PlanFile,
    origins: &Assignment,
    active: &Reassignments,
) -> Result<()> {
    let mut moves = BTreeMap::new();
    moves.extend(active.iter().map(|(partition, active)| (partition, [active.origin(), active.adding.clone()])));
    for (partition, target) in &plan.assignment {
        let sources = origins[partition].clone();
        let destinations = target.iter().copied().filter(|broker| !sources.contains(broker)).collect();
        moves.insert(partition, [sources, destinations]);
    }
    let mut lists = BTreeMap::<&str, [Vec<String>; 2]>::new();
    for (partition, sides) in &moves {
        for (list, brokers) in lists.entry(&partition.topic).or_default().iter_mut().zip(sides) {
            list.extend(brokers.iter().map(|broker| format!("{}:{broker}", partition.index)));
        }
    }
    for (name, lists) in lists {
        let edits = REPLICAS.iter().zip(lists).map(|(key, list)| ((*key).to_owned(), Some(list.join(","))));
        alter_topic(admin, name, &edits.collect())?;
    }
    let edits = RATES.map(|key| (key.to_owned(), Some(rate.to_string()))).into();
    alter_brokers(admin, &moves.values().flatten().flatten().copied().collect(), &edits)?;
    Ok(announce(format_args!("The inter-broker throttle limit was set to {rate} B/s"))?)
}

pub fn throttle_directory_moves(admin: &mut Admin, rate: i64, plan: &PlanFile) -> Result<()> {
    let edits = [(LOG_DIR_RATE.to_owned(), Some(rate.to_string()))].into();
    alter_brokers(admin, &plan.directories.keys().copied().collect(), &edits)?;
    Ok(announce(format_args!("The replica-alter-dir throttle limit was set to {rate} B/s"))?)
}

/// Clears the throttles of all brokers, and of the plan's topics.
pub fn clear(admin: &mut Admin, plan: &PlanFile) -> Result<()> {
    let mut brokers = BTreeSet::from_iter(admin.brokers()?);
    brokers.extend(plan.assignment.values().flatten());
    let ids = joined(&brokers, ",");
    announce(format_args!("Clearing broker-level throttles on broker{} {ids}", plural(brokers.len())))?;
    let keys = RATES.into_iter().chain([LOG_DIR_RATE]);
    alter_brokers(admin, &brokers, &keys.map(|key| (key.to_owned(), None)).collect())?;

    let topics = plan.topics();
    announce(format_args!("Clearing topic-level throttles on topic{} {}", plural(topics.len()), topics.join(",")))?;
    let edits = REPLICAS.map(|key| (key.to_owned(), None)).into();
    for name in &topics {
        alter_topic(admin, name, &edits)?;
    }
    Ok(())
}

fn alter_brokers(admin: &mut Admin, brokers: &BTreeSet<i32>, edits: &ConfigEdits) -> Result<()> {
    let live = admin.brokers()?;
    for broker in brokers {
        if live.contains(broker) {
            alter_broker(admin, *broker, edits)?;
        } else {
            warn(format_args!("broker {broker} is down, so its throttle stays as it is"));
        }
    }
    Ok(())
}
