//! Plans the moves that bring a cluster to a goal, prints them, and carries them out.
//!
//! Nothing is kept on this machine. The cluster itself shows which moves are under way and which throttles are ours, so
//! a command that was interrupted goes on when it is run again.

mod executor;
mod observation;
mod outages;
mod progress;
mod summary;
mod task;
mod throttle;

use std::sync::{Arc, atomic::AtomicBool};

use anyhow::{Result, ensure};
use logwheel_client::{Admin, missing_topic};
use logwheel_report::units::counted;
use signal_hook::consts::{SIGINT, SIGTERM};

use self::{executor::Executor, outages::Outages};
use super::flags::MoveFlags;
use crate::{
    output::announce,
    planner::{self, Cluster, Goal},
};

pub struct Job<'a> {
    pub admin: Admin,
    goal: Goal,
    flags: &'a MoveFlags,
    outages: Outages,
}

impl<'a> Job<'a> {
    pub fn new(admin: Admin, goal: Goal, flags: &'a MoveFlags) -> Result<Self> {
        let interrupted = Arc::<AtomicBool>::default();
        if flags.execute {
            for signal in [SIGINT, SIGTERM] {
                signal_hook::flag::register_conditional_default(signal, Arc::clone(&interrupted))?;
                signal_hook::flag::register(signal, Arc::clone(&interrupted))?;
            }
        }
        Ok(Self { admin, goal, flags, outages: Outages::new(interrupted, flags.stall_timeout) })
    }

    pub fn observe(&mut self) -> Result<Cluster> {
        self.outages.retry(|| observation::cluster(&mut self.admin, self.flags.max_disk_fill))
    }

    /// Prints the plan, and with `--execute` carries it out. It then fails unless every partition has reached the goal.
    pub fn run(&mut self, cluster: &Cluster) -> Result<()> {
        let exists = |name: &String| cluster.partitions.iter().any(|partition| partition.id.topic == *name);
        if let Some(name) = self.goal.topics.iter().find(|name| !exists(name)) {
            return Err(missing_topic(name).into());
        }
        let plan = planner::plan(cluster, &self.goal)?;
        let tasks = task::from_plan(cluster, &self.goal, &plan);
        summary::print(cluster, &plan, &tasks, self.flags)?;
        if !self.flags.execute {
            if !tasks.is_empty() {
                announce("Nothing has been changed. Add --execute to carry out the plan.")?;
            }
            return Ok(());
        }
        let count = tasks.len();
        let failed = Executor::new(&mut self.admin, self.flags, tasks).run(&mut self.outages)?;
        if count > failed {
            announce(format_args!("Completed the plan for {}.", counted(count - failed, "partition")))?;
        }
        let undone = failed + plan.skipped.len();
        ensure!(undone == 0, "{} could not be moved, for the reasons above", counted(undone, "partition"));
        Ok(())
    }
}
