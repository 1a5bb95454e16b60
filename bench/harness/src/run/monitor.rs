//! Monitors a run: it measures what the machine spent in the measured period, and acts on the brokers when the run asks
//! for it.

use std::{
    path::PathBuf,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use logwheel_load::{CpuTimes, Interval, Observer};

use crate::{
    failover::StoppedLeader,
    launcher::LocalCluster,
    machine::{
        cpu_time,
        disk::{self, Eviction},
        process::{Process, total_cpu_time},
    },
};

pub struct RunMonitor<'a> {
    brokers: &'a [Process],
    /// The CPUs of the load and of a local broker.
    cpus: Vec<usize>,
    actions: BrokerActions<'a>,
    stop: &'a AtomicBool,
    show_second: &'a (dyn Fn(&Interval) + Sync),
    start: OnceLock<Snapshot>,
    usage: OnceLock<Usage>,
    stopped_leader: OnceLock<StoppedLeader>,
    /// The error of the first broker action that failed.
    error: OnceLock<anyhow::Error>,
}

/// What the monitor does to brokers that the harness started.
pub struct BrokerActions<'a> {
    /// The run ends if one of this cluster's nodes dies, although the load could go on without it.
    pub cluster: Option<&'a LocalCluster>,
    pub data_directories: Vec<PathBuf>,
    pub evicts_backlog: bool,
    pub stop_leader: Option<&'a (dyn Fn() -> Result<StoppedLeader> + Sync)>,
}

struct Snapshot {
    at: Instant,
    broker_cpu: Option<Duration>,
    cpu_times: CpuTimes,
    stolen: Option<Duration>,
    disk_bytes: Option<(u64, u64)>,
}

#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub broker_cpu: Option<Duration>,
    /// What the harness spent, and all processes on the CPUs of the load and of a local broker.
    pub cpu_times: CpuTimes,
    pub stolen_share: Option<f64>,
    /// Disk traffic is that of the whole machine, so it is at least what the broker caused.
    pub disk_read_bytes: Option<u64>,
    pub disk_written_bytes: Option<u64>,
    pub broker_anonymous_memory_bytes: Option<u64>,
}

impl<'a> RunMonitor<'a> {
    pub fn new(
        brokers: &'a [Process],
        mut cpus: Vec<usize>,
        actions: BrokerActions<'a>,
        stop: &'a AtomicBool,
        show_second: &'a (dyn Fn(&Interval) + Sync),
    ) -> Self {
        cpus.sort_unstable();
        cpus.dedup();
        Self {
            brokers,
            cpus,
            actions,
            stop,
            show_second,
            start: OnceLock::new(),
            usage: OnceLock::new(),
            stopped_leader: OnceLock::new(),
            error: OnceLock::new(),
        }
    }

    pub fn finish(self) -> Result<(Usage, Option<StoppedLeader>)> {
        if let Some(error) = self.error.into_inner() {
            return Err(error);
        }
        Ok((self.usage.into_inner().unwrap_or_default(), self.stopped_leader.into_inner()))
    }

    fn evict(&self, what: Eviction) {
        let evicted = self.actions.data_directories.iter().try_for_each(|directory| disk::evict(directory, what));
        if let Err(error) = evicted.context("cannot drop the broker's files from the page cache") {
            self.error.get_or_init(|| error);
        }
    }

    fn read(&self) -> Snapshot {
        Snapshot {
            at: Instant::now(),
            broker_cpu: total_cpu_time(self.brokers),
            cpu_times: cpu_time::times(&self.cpus),
            stolen: cpu_time::stolen_time(&self.cpus),
            disk_bytes: disk::traffic_bytes(),
        }
    }
}

impl Observer for RunMonitor<'_> {
    fn measuring(&self) {
        self.start.get_or_init(|| self.read());
    }

    fn measured(&self) {
        let Some(start) = self.start.get() else { return };
        let end = self.read();
        let spent = |clock: fn(&Snapshot) -> Option<Duration>| clock(&end)?.checked_sub(clock(start)?);
        let available = (end.at - start.at) * self.cpus.len() as u32;
        let disk_bytes = start.disk_bytes.zip(end.disk_bytes);
        self.usage.get_or_init(|| Usage {
            broker_cpu: spent(|reading| reading.broker_cpu),
            cpu_times: end.cpu_times.clone().since(&start.cpu_times),
            stolen_share: spent(|reading| reading.stolen).map(|stolen| stolen.div_duration_f64(available).min(1.0)),
            disk_read_bytes: disk_bytes.map(|(before, after)| after.0.saturating_sub(before.0)),
            disk_written_bytes: disk_bytes.map(|(before, after)| after.1.saturating_sub(before.1)),
            broker_anonymous_memory_bytes: self.broker_memory_bytes(),
        });
    }

    fn backlog_built(&self) {
        if self.actions.evicts_backlog {
            self.evict(Eviction::Everything);
        }
    }

    fn evict_old_segments(&self) {
        self.evict(Eviction::SealedSegments);
    }

    fn broker_memory_bytes(&self) -> Option<u64> {
        self.brokers.iter().filter_map(|broker| broker.anonymous_memory_bytes()).reduce(u64::saturating_add)
    }

    fn second_ended(&self, second: &Interval) {
        (self.show_second)(second);
    }

    fn disrupt(&self) {
        match self.actions.stop_leader.map(|stop_leader| stop_leader().context("cannot stop a leader")) {
            Some(Ok(stopped_leader)) => drop(self.stopped_leader.set(stopped_leader)),
            Some(Err(error)) => drop(self.error.set(error)),
            None => {}
        }
    }

    fn should_stop(&self) -> bool {
        let has_unexpected_exit = self.actions.cluster.is_some_and(|cluster| cluster.check().is_err());
        self.stop.load(Ordering::Relaxed) || self.error.get().is_some() || has_unexpected_exit
    }
}
