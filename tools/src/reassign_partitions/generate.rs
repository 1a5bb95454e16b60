//! `--generate`: proposes a plan that puts some topics on some brokers.

use std::{
    collections::BTreeSet,
    io::{self, Write},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use logwheel_client::{Admin, Assignment, missing_topic};
use logwheel_report::units::counted;

use super::{directories, flags::Args, plan_file::PlanFile};
use crate::{
    common::json_file,
    planner::{self, Broker, Cluster, Goal, Partition},
};

pub fn read_topics(path: &Path) -> Result<Vec<String>> {
    let mut topics = BTreeSet::new();
    for entry in json_file::read_list(path, "topics")? {
        let name = entry["topic"]
            .as_str()
            .with_context(|| format!("{entry} must be of the form {{\"topic\": \"orders\"}}"))?;
        ensure!(topics.insert(name.to_owned()), "it lists topic '{name}' twice");
    }
    Ok(topics.into_iter().collect())
}

pub fn generate(admin: &mut Admin, args: &Args, topics: &[String]) -> Result<()> {
    let active = admin.reassignments()?;
    let states = admin.partition_states(Some(topics))?;
    let assignment: Assignment = (states.into_iter())
        .map(|(partition, state)| {
            let replicas = active.get(&partition).map_or_else(|| state.replica_ids(), |active| active.origin());
            (partition, replicas)
        })
        .collect();
    let current = PlanFile { directories: directories::current(admin, &assignment)?, assignment };
    let found = current.topics();
    if let Some(name) = topics.iter().find(|name| found.binary_search(name).is_err()) {
        return Err(missing_topic(name).into());
    }
    let proposed =
        PlanFile { assignment: propose(listed_brokers(admin, args)?, &current.assignment)?, ..PlanFile::default() };
    writeln!(io::stdout(), "Current partition replica assignment\n{}\n", current.to_json())?;
    Ok(writeln!(io::stdout(), "Proposed partition reassignment configuration\n{}", proposed.to_json())?)
}

/// Returns a cluster of only the listed brokers. As in Kafka's tool, their disks are not considered.
fn listed_brokers(admin: &mut Admin, args: &Args) -> Result<Cluster> {
    let registered = admin.describe_cluster()?.brokers;
    let mut cluster = Cluster::default();
    for id in &args.broker_list {
        let broker = registered.get(id).with_context(|| format!("broker {id} of --broker-list is not registered"))?;
        let rack = if args.disable_rack_aware { None } else { broker.rack.clone() };
        cluster.brokers.insert(*id, Broker { rack, is_live: true, room_bytes: 0 });
    }
    if cluster.brokers.values().any(|broker| broker.rack.is_some())
        && let Some((id, _)) = cluster.brokers.iter().find(|(_, broker)| broker.rack.is_none())
    {
        bail!("broker {id} has no rack, though others have one\n  Set its broker.rack, or add --disable-rack-aware.");
    }
    Ok(cluster)
}

/// Spreads the partitions by their count, and moves as few as it can.
fn propose(mut cluster: Cluster, current: &Assignment) -> Result<Assignment> {
    let mut goal = Goal { evens_out: true, ..Goal::default() };
    for (id, replicas) in current {
        let brokers = counted(cluster.brokers.len(), "broker");
        let factor = replicas.len();
        ensure!(
            factor <= cluster.brokers.len(),
            "topic '{}' has {factor} replicas, but --broker-list has {brokers}",
            id.topic
        );
        goal.leaving.extend(replicas.iter().filter(|broker| !cluster.is_live(**broker)).map(|broker| (*broker, None)));
        cluster.partitions.push(Partition {
            id: id.clone(),
            replicas: replicas.clone(),
            adding: Vec::new(),
            removing: Vec::new(),
            leader: replicas.first().copied(),
            bytes: 0,
            min_isr: 1,
        });
    }
    let mut proposed = current.clone();
    for planned in planner::plan(&cluster, &goal)?.moves {
        proposed.insert(cluster.partitions[planned.partition].id.clone(), planned.target);
    }
    Ok(proposed)
}
