//! What a run leaves behind for its figures and warnings.

use std::time::Duration;

use logwheel_load::{CpuTimes, Outcome};

use super::monitor::Usage;
use crate::{failover::StoppedLeader, setup::Setup};

/// All that is known of a finished run.
#[derive(Clone)]
pub struct FinishedRun<'a> {
    pub setup: &'a Setup,
    pub outcome: Outcome,
    pub usage: Usage,
    pub stopped_leader: Option<StoppedLeader>,
    /// How many brokers the harness started.
    pub own_nodes: usize,
    pub load_cpus: &'a [usize],
    pub broker_cpus: Option<&'a [usize]>,
    pub is_local: bool,
    pub is_data_in_memory: bool,
    /// The load's congestion control, if it went over loopback.
    pub loopback_congestion: Option<String>,
}

impl FinishedRun<'_> {
    fn hosts(&self) -> &[CpuTimes] {
        self.outcome.hosts.as_ref().map_or(&[], |hosts| &hosts.cpu_times)
    }

    /// Returns the CPU time of the clients, wherever they ran.
    pub(super) fn load_cpu(&self) -> Duration {
        self.usage.cpu_times.own + self.hosts().iter().map(|host| host.own).sum::<Duration>()
    }

    pub(super) fn load_cpu_count(&self) -> u64 {
        let on_hosts = self.hosts().iter().map(|host| host.cpus as u64).reduce(u64::saturating_add);
        on_hosts.unwrap_or(distinct(self.load_cpus))
    }

    pub(super) fn is_load_on_this_machine(&self) -> bool {
        self.hosts().is_empty() || self.hosts().iter().any(|host| host.machine_id == self.usage.cpu_times.machine_id)
    }

    /// Returns the most time that other processes took from the run's CPUs on any one machine, and its share of them.
    pub(super) fn other_processes(&self) -> Option<(Duration, f64)> {
        let local = &self.usage.cpu_times;
        let all = || self.hosts().iter().chain([local]);
        let of_others = |times: &CpuTimes| {
            let on_its_machine = all().filter(|other| other.machine_id == times.machine_id).map(|other| other.own);
            let broker = if times.machine_id == local.machine_id { self.usage.broker_cpu } else { None };
            let time = times.busy.saturating_sub(on_its_machine.chain(broker).sum());
            (time, (time.div_duration_f64(self.outcome.measured) / times.cpus as f64).min(1.0))
        };
        // A machine with neither clients nor brokers does not matter, however busy it is.
        let is_local_involved = self.is_load_on_this_machine() || self.is_local;
        let involved = self.hosts().iter().chain(is_local_involved.then_some(local)).filter(|times| times.cpus > 0);
        involved.map(of_others).max_by(|a, b| a.1.total_cmp(&b.1))
    }
}

pub(super) fn distinct(cpus: &[usize]) -> u64 {
    std::collections::BTreeSet::from_iter(cpus).len() as u64
}
