//! `drain` and `replace`: empty some brokers, and then unregister them or say how to.

use anyhow::{Result, bail, ensure};
use logwheel_client::Admin;

use super::{flags::RetireFlags, moves::Job, registrations};
use crate::{
    common::ConnectionFlags,
    failure::usage_error,
    output::{announce, warn},
    planner::Cluster,
};

/// The controller goes on placing new partitions on a broker that is being drained, and each further plan moves those.
const MAX_PLANS: usize = 5;

pub fn retire(connection: &ConnectionFlags, flags: &RetireFlags, successors: &[i32]) -> Result<()> {
    let goal = flags.goal(successors).map_err(usage_error)?;
    let leaving: Vec<_> = goal.leaving.keys().copied().collect();
    let mut job = Job::new(connection.connect()?, goal, &flags.moves)?;
    let mut cluster = job.observe()?;
    for id in leaving.iter().filter(|id| !cluster.brokers.contains_key(id) && !holds_replicas(&cluster, **id)) {
        let problem = format!("broker {id} is not registered, and no partition has a replica on it");
        // With `--unregister`, this is what an earlier run of the same command leaves.
        ensure!(
            flags.unregister,
            "{problem}\n  `logwheel cluster list-endpoints --include-fenced-brokers` lists the brokers."
        );
        warn(problem);
    }
    for plans in 1.. {
        job.run(&cluster)?;
        if !flags.moves.execute {
            return Ok(());
        }
        cluster = job.observe()?;
        match leaving.iter().find(|id| holds_replicas(&cluster, **id)) {
            None => break,
            Some(id) if plans == MAX_PLANS => {
                bail!(
                    "broker {id} keeps getting new partitions\n  Pause whatever creates them, and run the command again."
                )
            }
            Some(_) => {}
        }
    }
    leaving.iter().try_for_each(|id| finish(&mut job.admin, connection, &cluster, *id, flags.unregister))
}

fn holds_replicas(cluster: &Cluster, id: i32) -> bool {
    cluster.partitions.iter().any(|partition| partition.replicas.contains(&id) || partition.removing.contains(&id))
}

fn finish(
    admin: &mut Admin,
    connection: &ConnectionFlags,
    cluster: &Cluster,
    id: i32,
    unregisters: bool,
) -> Result<()> {
    announce(format_args!("Broker {id} holds no replicas."))?;
    let flags = connection.as_typed();
    // The advice is optional, so a user who may not describe the quorum gets none.
    if admin.describe_quorum().is_ok_and(|quorum| quorum.voter(id).is_some()) {
        announce(format_args!(
            "It is a voter of the metadata quorum. If the node is to go for good, first run:\n  \
             logwheel metadata-quorum{flags} remove-controller --controller-id {id}"
        ))?;
    }
    match (cluster.brokers.get(&id), unregisters) {
        (None, _) => {}
        (Some(broker), true) => {
            registrations::unregister(admin, id)?;
            if broker.is_live {
                announce("Stop it now, or it may register again.")?;
            }
        }
        (Some(broker), false) => {
            let how = if broker.is_live { "stop it and run" } else { "run" };
            announce(format_args!(
                "To remove it from the cluster, {how}:\n  logwheel cluster unregister{flags} --id {id}"
            ))?;
        }
    }
    Ok(())
}
