//! What the machine spent during the measured period.

use std::{
    io,
    path::PathBuf,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use logwheel_load::Observer;

use crate::machine::{cpus, disk, process::Process};

pub struct Meter<'a> {
    broker: Option<Process>,
    /// Those of the load and of a local broker.
    cpus: Vec<usize>,
    /// To be dropped from the page cache once the backlog is built.
    cold_folder: Option<PathBuf>,
    stop: &'a AtomicBool,
    start: OnceLock<Reading>,
    usage: OnceLock<Usage>,
    eviction_error: OnceLock<io::Error>,
}

struct Reading {
    at: Instant,
    broker_cpu: Option<Duration>,
    harness_cpu: Option<Duration>,
    stolen: Option<Duration>,
    disk_bytes: Option<(u64, u64)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub broker_cpu: Option<Duration>,
    pub harness_cpu: Option<Duration>,
    pub stolen_share: Option<f64>,
    /// By the whole machine, so at least what the broker caused.
    pub disk_read_bytes: Option<u64>,
    pub disk_written_bytes: Option<u64>,
    pub broker_anonymous_memory_bytes: Option<u64>,
}

impl<'a> Meter<'a> {
    pub fn new(
        broker: Option<Process>,
        mut cpus: Vec<usize>,
        cold_folder: Option<PathBuf>,
        stop: &'a AtomicBool,
    ) -> Self {
        cpus.sort_unstable();
        cpus.dedup();
        let (start, usage, eviction_error) = Default::default();
        Self { broker, cpus, cold_folder, stop, start, usage, eviction_error }
    }

    pub fn finish(self) -> Result<Usage> {
        let evicted = self.eviction_error.into_inner().map_or(Ok(()), Err);
        evicted.context("cannot drop the backlog from the page cache")?;
        Ok(self.usage.into_inner().unwrap_or_default())
    }

    fn read(&self) -> Reading {
        Reading {
            at: Instant::now(),
            broker_cpu: self.broker.and_then(Process::cpu_time),
            harness_cpu: Process::this().cpu_time(),
            stolen: cpus::stolen_time(&self.cpus),
            disk_bytes: disk::traffic_bytes(),
        }
    }
}

impl Observer for Meter<'_> {
    fn measuring(&self) {
        self.start.get_or_init(|| self.read());
    }

    fn measured(&self) {
        let (Some(start), end) = (self.start.get(), self.read()) else { return };
        let spent = |clock: fn(&Reading) -> Option<Duration>| clock(&end)?.checked_sub(clock(start)?);
        let available = (end.at - start.at) * self.cpus.len() as u32;
        let disk_bytes = start.disk_bytes.zip(end.disk_bytes);
        self.usage.get_or_init(|| Usage {
            broker_cpu: spent(|reading| reading.broker_cpu),
            harness_cpu: spent(|reading| reading.harness_cpu),
            stolen_share: spent(|reading| reading.stolen).map(|stolen| stolen.div_duration_f64(available).min(1.0)),
            disk_read_bytes: disk_bytes.map(|(before, after)| after.0.saturating_sub(before.0)),
            disk_written_bytes: disk_bytes.map(|(before, after)| after.1.saturating_sub(before.1)),
            broker_anonymous_memory_bytes: self.broker.and_then(Process::anonymous_memory_bytes),
        });
    }

    fn backlog_built(&self) {
        if let Some(Err(error)) = self.cold_folder.as_deref().map(disk::evict) {
            self.eviction_error.get_or_init(|| error);
        }
    }

    fn should_stop(&self) -> bool {
        self.stop.load(Ordering::Relaxed) || self.eviction_error.get().is_some()
    }
}
