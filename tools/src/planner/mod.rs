//! Plans which replicas to move. It does no I/O, and the same cluster and goal always give the same plan.
//!
//! `placement` makes the changes that the goal or the racks require, and `balance` evens out what the brokers hold and
//! lead. Both are repeated until neither changes anything, so a plan that has been carried out leaves nothing to plan.

mod balance;
mod layout;
mod model;
mod placement;
#[cfg(test)]
mod tests;

use anyhow::{Result, bail, ensure};
use logwheel_report::units::counted;
pub use model::{Broker, Cluster, Goal, Move, Obstacle, Partition, Plan};

use self::{balance::Share, layout::Layout};

pub fn plan(cluster: &Cluster, goal: &Goal) -> Result<Plan> {
    check(cluster, goal)?;
    let mut layout = Layout::new(cluster, goal);
    let mut skipped = Vec::new();
    let mut has_changed = true;
    while has_changed {
        (has_changed, skipped) = placement::meet_goal(&mut layout);
        if goal.evens_out {
            let movable = layout.movable();
            has_changed |= placement::repair_racks(&mut layout, &movable);
            has_changed |= balance::even_out(&mut layout, Share::Replicas, &movable);
        }
    }

    // A drain chooses leaders only for the partitions that it moves. A replacement leads what the old broker led.
    let is_replacement = goal.leaving.values().any(Option::is_some);
    let mut reorderable = layout.movable();
    reorderable.retain(|&partition| goal.evens_out || !is_replacement && layout.has_changed(partition));
    balance::even_out(&mut layout, Share::Leaders, &reorderable);

    let mut plan = Plan { skipped, ..Plan::default() };
    for (index, partition) in cluster.partitions.iter().enumerate() {
        let target = layout.broker_ids(index);
        let needs_election = goal.evens_out
            && goal.selects(partition)
            && layout.outage(index).is_none()
            && partition.leader != target.first().copied();
        if target != partition.replicas || partition.is_moving() || needs_election {
            if cluster.rack_count(&target) < cluster.rack_count(&partition.replicas).min(target.len()) {
                plan.in_fewer_racks.push(index);
            }
            plan.moves.push(Move { partition: index, target });
        }
    }
    Ok(plan)
}

/// Refuses a goal that the live brokers cannot meet.
fn check(cluster: &Cluster, goal: &Goal) -> Result<()> {
    let stays = |id: &i32| cluster.is_live(*id) && !goal.leaving.contains_key(id);
    if let Some(new) = goal.leaving.values().flatten().find(|new| !stays(new)) {
        bail!("broker {new} is not up, so it cannot take over any replicas\n  Start it first.");
    }
    let staying = cluster.brokers.keys().filter(|id| stays(id)).count();
    let brokers = counted(staying, "live broker");
    if let Some(factor) = goal.replication_factor {
        ensure!(
            factor <= staying,
            "a replication factor of {factor} needs as many brokers, but the cluster has {brokers}"
        );
        return Ok(());
    }
    for partition in &cluster.partitions {
        let factor = partition.replicas.len();
        ensure!(
            factor <= staying || !partition.replicas.iter().any(|id| goal.leaving.contains_key(id)),
            "topic '{}' has {}, but only {brokers} would remain\n  \
             Add a broker first, or lower the factor with `logwheel cluster rebalance --replication-factor`.",
            partition.id.topic,
            counted(factor, "replica")
        );
    }
    Ok(())
}
