//! The moves of replicas between the log directories of one broker.

use std::{
    collections::{BTreeMap, BTreeSet},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use logwheel_client::{Admin, Assignment, LogDir, TopicPartition};
use logwheel_protocol::ErrorCode;
use logwheel_report::printable;

use super::plan_file::Directories;
use crate::{failure::Failures, output::announce};

const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// A replica that a plan gives a directory.
pub struct DirectoryMove {
    partition: TopicPartition,
    broker: i32,
    target: String,
    current: Option<String>,
    future: Option<String>,
}

impl DirectoryMove {
    pub fn is_active(&self) -> bool {
        self.future.is_some()
    }

    pub fn describe(&self) -> String {
        let Self { broker, target, .. } = self;
        let name = self.partition.name();
        printable(&match (&self.current, &self.future) {
            (None, None) => format!("Partition {name} cannot be found in any live log directory on broker {broker}."),
            (None, Some(_)) => format!(
                "Partition {name} is not found in any live log dir on broker {broker}. \
                 There is likely an offline log directory on the broker."
            ),
            (_, Some(future)) if future == target => {
                format!("Reassignment of replica {name}-{broker} is still in progress.")
            }
            (_, Some(future)) => {
                format!("Partition {name} on broker {broker} is being moved to log dir {future} instead of {target}.")
            }
            (Some(current), None) if current == target => {
                format!("Reassignment of replica {name}-{broker} completed successfully.")
            }
            (Some(current), None) => {
                format!("Partition {name} on broker {broker} is not being moved from log dir {current} to {target}.")
            }
        })
    }
}

fn path_of(dirs: &[LogDir], partition: &TopicPartition, is_future: bool) -> Option<String> {
    let dir = dirs.iter().find(|dir| dir.replicas.get(partition).is_some_and(|log| log.is_future == is_future));
    dir.map(|dir| dir.path.clone())
}

/// Returns the directories of those of the assignment's replicas that are on live brokers.
pub fn current(admin: &mut Admin, assignment: &Assignment) -> Result<Directories> {
    let mut directories = Directories::new();
    for broker in admin.brokers()? {
        let held = assignment.iter().filter(|(_, replicas)| replicas.contains(&broker));
        let held: BTreeSet<_> = held.map(|(partition, _)| partition.clone()).collect();
        if !held.is_empty() {
            let dirs = admin.log_dirs(broker, Some(&held))?;
            let paths = held
                .into_iter()
                .filter_map(|partition| path_of(&dirs, &partition, false).map(|path| (partition, path)));
            directories.insert(broker, paths.collect());
        }
    }
    Ok(directories)
}

pub fn moves(admin: &mut Admin, targets: &Directories) -> Result<Vec<DirectoryMove>> {
    let live = admin.brokers()?;
    let mut moves = Vec::new();
    for (&broker, paths) in targets {
        let partitions = paths.keys().cloned().collect();
        let dirs = if live.contains(&broker) { admin.log_dirs(broker, Some(&partitions))? } else { Vec::new() };
        moves.extend(paths.iter().map(|(partition, target)| DirectoryMove {
            partition: partition.clone(),
            broker,
            target: target.clone(),
            current: path_of(&dirs, partition, false),
            future: path_of(&dirs, partition, true),
        }));
    }
    Ok(moves)
}

/// Returns the targets that cancel the active moves, which are the directories that the replicas are still in.
pub fn cancellations(moves: Vec<DirectoryMove>) -> Directories {
    let mut targets = Directories::new();
    for active in moves.into_iter().filter(DirectoryMove::is_active) {
        if let Some(current) = active.current {
            targets.entry(active.broker).or_default().insert(active.partition, current);
        }
    }
    targets
}

/// Starts the moves. A broker takes one only once it has learnt of its new replica, so it is asked until the timeout.
pub fn start(admin: &mut Admin, targets: &Directories, timeout: Duration, failures: &mut Failures) -> Result<()> {
    let deadline = Instant::now() + timeout;
    let mut waiting = Directories::new();
    for (&broker, paths) in targets {
        if let Some(dirs) = failures.note(admin.log_dirs(broker, Some(&BTreeSet::new())).map_err(Into::into)) {
            // A plan that `--execute` printed for a rollback names directories even on brokers that have only one.
            let is_only_directory = |path: &String| matches!(&dirs[..], [only] if only.path == *path);
            let mut paths = paths.clone();
            paths.retain(|_, path| !is_only_directory(path));
            waiting.insert(broker, paths);
        }
    }
    loop {
        for (broker, paths) in waiting.iter_mut().filter(|(_, paths)| !paths.is_empty()) {
            start_on_broker(admin, *broker, paths, failures)?;
        }
        if waiting.values().all(BTreeMap::is_empty) || Instant::now() >= deadline {
            break;
        }
        thread::sleep(RETRY_INTERVAL);
    }
    for (broker, paths) in waiting {
        for (partition, path) in paths {
            failures.note::<()>(Err(anyhow!(
                "broker {broker} had no replica of {partition} to move to {path} within --timeout"
            )));
        }
    }
    Ok(())
}

/// Leaves in `paths` the replicas that the broker does not have yet.
fn start_on_broker(
    admin: &mut Admin,
    broker: i32,
    paths: &mut BTreeMap<TopicPartition, String>,
    failures: &mut Failures,
) -> Result<()> {
    let outcomes = failures.note(admin.move_to_log_dirs(broker, paths).map_err(Into::into));
    let mut asked = std::mem::take(paths);
    for (partition, outcome) in outcomes.unwrap_or_default() {
        let Some(path) = asked.remove(&partition) else { continue };
        if outcome.as_ref().is_err_and(|error| error.code() == Some(ErrorCode::ReplicaNotAvailable)) {
            paths.insert(partition, path);
        } else if failures.note(outcome.map_err(Into::into)).is_some() {
            let name = partition.name();
            announce(format_args!(
                "Successfully started moving log directory to {path} for replica {name} with broker {broker} "
            ))?;
        }
    }
    Ok(())
}
