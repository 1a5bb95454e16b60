//! `logwheel reassign-partitions`: Kafka's tool of that name (KIP-455).

mod directories;
mod flags;
mod generate;
mod plan_file;
mod throttles;

use std::{process::ExitCode, time::Duration};

use anyhow::{Context, Result, bail, ensure};
pub use flags::Args;
use logwheel_client::{Admin, Assignment, Outcomes, Reassignment};

use self::{directories::DirectoryMove, plan_file::PlanFile};
use crate::{
    failure::{CommandResult, Failures, usage_error},
    output::{announce, joined, notice, plural},
};

pub fn execute(args: &Args) -> CommandResult {
    if let Some(path) = &args.topics_to_move_json_file {
        let topics = generate::read_topics(path).with_context(|| path.display().to_string()).map_err(usage_error)?;
        generate::generate(&mut args.connection.connect()?, args, &topics)?;
        return Ok(ExitCode::SUCCESS);
    }
    let plan = args.reassignment_json_file.as_deref().map(PlanFile::read).transpose().map_err(usage_error)?;
    let admin = &mut args.connection.connect()?;
    match &plan {
        None => list(admin),
        Some(plan) if args.execute => start(admin, args, plan),
        Some(plan) if args.verify => verify(admin, args, plan),
        Some(plan) => cancel(admin, args, plan),
    }
}

fn list(admin: &mut Admin) -> CommandResult {
    let active = admin.reassignments()?;
    let heading =
        if active.is_empty() { "No partition reassignments found." } else { "Current partition reassignments:" };
    announce(heading)?;
    for (partition, Reassignment { replicas, adding, removing }) in active {
        let lists = [("replicas", replicas), ("adding", adding), ("removing", removing)];
        let lists = lists.iter().filter(|(_, brokers)| !brokers.is_empty());
        let lists = lists.map(|(label, brokers)| format!("{label}: {}.", joined(brokers, ",")));
        announce(format_args!("{}: {}", partition.name(), joined(lists, " ")))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn start(admin: &mut Admin, args: &Args, plan: &PlanFile) -> CommandResult {
    let active = admin.reassignments()?;
    ensure!(
        active.is_empty() || args.additional,
        "other reassignments are under way, which --list shows\n  \
         Wait for them, or add --additional. That is also how to change the throttle of this plan."
    );
    let registered = admin.describe_cluster()?.brokers;
    if let Some(unknown) = plan.assignment.values().flatten().find(|broker| !registered.contains_key(broker)) {
        bail!(
            "the plan names broker {unknown}, which is not among those registered: {}",
            joined(registered.keys(), ", ")
        );
    }
    let mut origins = current_replicas(admin, plan)?;
    for (partition, replicas) in &mut origins {
        if let Some(active) = active.get(partition) {
            *replicas = active.origin();
        }
    }
    let rollback = PlanFile { directories: directories::current(admin, &origins)?, assignment: origins };
    announce(format_args!("Current partition replica assignment\n\n{}\n", rollback.to_json()))?;
    announce("Save this to use as the --reassignment-json-file option during rollback")?;

    if args.throttle().or(args.log_dir_throttle()).is_some() {
        notice(
            "Warning: You must run --verify periodically, until the reassignment completes, to ensure the throttle is removed.",
        );
    }
    if let Some(rate) = args.throttle() {
        throttles::throttle_moves(admin, rate, plan, &rollback.assignment, &active)?;
    }
    if let Some(rate) = args.log_dir_throttle() {
        throttles::throttle_directory_moves(admin, rate, plan)?;
    }

    let mut failures = Failures::default();
    let outcomes = admin.reassign(&plan.assignment, !args.disallow_replication_factor_change)?;
    let mut targets = plan.directories.clone();
    for paths in targets.values_mut() {
        paths.retain(|partition, _| outcomes.get(partition).is_some_and(Result::is_ok));
    }
    let started = succeeded(outcomes, &mut failures);
    if !started.is_empty() {
        announce(format_args!(
            "Successfully started partition reassignment{} for {}",
            plural(started.len()),
            started.join(",")
        ))?;
    }
    directories::start(admin, &targets, Duration::from_millis(args.timeout.into()), &mut failures)?;
    Ok(failures.exit_code())
}

fn verify(admin: &mut Admin, args: &Args, plan: &PlanFile) -> CommandResult {
    let active = admin.reassignments()?;
    let current = current_replicas(admin, plan)?;
    announce("Status of partition reassignment:")?;
    for (partition, target) in &plan.assignment {
        let name = partition.name();
        let status = if active.contains_key(partition) {
            format!("Reassignment of partition {name} is still in progress.")
        } else if current[partition] == *target {
            format!("Reassignment of partition {name} is completed.")
        } else {
            let [current, target] = [&current[partition], target].map(|replicas| joined(replicas, ","));
            format!(
                "There is no active reassignment of partition {name}, but replica set is {current} rather than {target}."
            )
        };
        announce(status)?;
    }
    let moves = directories::moves(admin, &plan.directories)?;
    announce(joined(moves.iter().map(DirectoryMove::describe), "\n"))?;
    if active.is_empty() && !moves.iter().any(DirectoryMove::is_active) && !args.preserve_throttles {
        throttles::clear(admin, plan)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn cancel(admin: &mut Admin, args: &Args, plan: &PlanFile) -> CommandResult {
    let mut failures = Failures::default();
    let mut active = admin.reassignments()?;
    active.retain(|partition, _| plan.assignment.contains_key(partition));
    let mut is_all_cancelled = true;
    if active.is_empty() {
        announce("None of the specified partition reassignments are active.")?;
    } else {
        let cancelled = succeeded(admin.cancel_reassignments(active.keys())?, &mut failures);
        is_all_cancelled = cancelled.len() == active.len();
        if !cancelled.is_empty() {
            let ending = plural(cancelled.len());
            announce(format_args!(
                "Successfully cancelled partition reassignment{ending} for: {}",
                cancelled.join(",")
            ))?;
        }
    }
    let targets = directories::cancellations(directories::moves(admin, &plan.directories)?);
    if targets.is_empty() {
        announce("None of the specified partition moves are active.")?;
    }
    directories::start(admin, &targets, Duration::from_millis(args.timeout.into()), &mut failures)?;
    if is_all_cancelled && !args.preserve_throttles {
        throttles::clear(admin, plan)?;
    }
    Ok(failures.exit_code())
}

/// Returns the replicas of the plan's partitions, and fails if one does not exist.
fn current_replicas(admin: &mut Admin, plan: &PlanFile) -> Result<Assignment> {
    let states = admin.partition_states(Some(&plan.topics()))?;
    let replicas = plan.assignment.keys().map(|partition| {
        let state =
            states.get(partition).with_context(|| format!("the plan names {partition}, which does not exist"))?;
        Ok((partition.clone(), state.replica_ids()))
    });
    replicas.collect()
}

/// Reports the failures, and returns the names of the other partitions.
fn succeeded(outcomes: Outcomes, failures: &mut Failures) -> Vec<String> {
    let names = outcomes.into_iter().map(|(partition, outcome)| outcome.map(|()| partition.name()));
    names.filter_map(|name| failures.note(name.map_err(Into::into))).collect()
}
