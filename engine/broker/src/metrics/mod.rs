//! Prometheus metrics. Each core counts in plain cells of its own, and a scrape asks the cores for copies.

mod endpoint;
mod exposition;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

pub(crate) use endpoint::serve_metrics;
use logwheel_protocol::{ErrorCode, Offset, TopicRef, api::ApiKey};
use logwheel_runtime::IoBytes;
use rustix::time::{ClockId, clock_gettime};

use crate::shard::Shard;

/// The upper bounds of the latency buckets. One more takes the rest.
const LATENCY_BOUNDS_US: [u32; 13] =
    [50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 100_000, 250_000, 1_000_000, 10_000_000];

#[derive(Clone, Default)]
pub(crate) struct Counters {
    pub connections: Cell<u64>,
    pub batches_appended: Cell<u64>,
    /// Each takes all the batches that were waiting.
    pub appends: Cell<u64>,
    pub syncs: Cell<u64>,
    pub local_batches: Cell<u64>,
    pub remote_batches: Cell<u64>,
    /// By API key.
    latencies: RefCell<BTreeMap<i16, Latencies>>,
    /// By error code.
    refused_batches: RefCell<BTreeMap<i16, u64>>,
}

#[derive(Clone, Default)]
struct Latencies {
    buckets: [u64; LATENCY_BOUNDS_US.len() + 1],
    sum: Duration,
}

pub(crate) fn add(counter: &Cell<u64>, count: usize) {
    counter.update(|sum| sum + count as u64);
}

impl Counters {
    /// Timed by the core's turns, so a request that takes only one reads as zero.
    pub fn answered(&self, api: ApiKey, arrival: Instant) {
        let latency = logwheel_runtime::now() - arrival;
        let mut by_api = self.latencies.borrow_mut();
        let latencies = by_api.entry(api as i16).or_default();
        latencies.buckets[LATENCY_BOUNDS_US.partition_point(|bound| u128::from(*bound) < latency.as_micros())] += 1;
        latencies.sum += latency;
    }

    pub fn refused(&self, error: ErrorCode) {
        *self.refused_batches.borrow_mut().entry(error.code()).or_default() += 1;
    }
}

#[derive(Clone)]
pub(crate) struct LogSize {
    pub topic: Arc<str>,
    pub partition: i32,
    pub bytes: u64,
    high_watermark: Offset,
}

/// One core's figures at one moment.
struct Snapshot {
    counters: Counters,
    cpu: Duration,
    io_bytes: IoBytes,
    queued_request_bytes: usize,
    offline_partitions: usize,
    led_partitions: usize,
    under_replicated_partitions: usize,
    logs: Vec<LogSize>,
}

fn cpu_time(clock: ClockId) -> Duration {
    clock_gettime(clock).try_into().unwrap_or_default()
}

impl Shard {
    pub fn log_sizes(&self) -> Vec<LogSize> {
        let (catalog, partitions) = (self.catalog(), self.partitions.borrow());
        let sizes = partitions.iter().filter_map(|(key, slot)| {
            let (topic, partition) =
                (catalog.topic(TopicRef::Id(key.topic_id)).ok()?.topic.name.clone(), slot.online()?);
            let (bytes, high_watermark) = (partition.log.size_bytes(), partition.log.high_watermark());
            Some(LogSize { topic, partition: key.index, bytes, high_watermark })
        });
        sizes.collect()
    }

    fn snapshot(&self) -> Snapshot {
        let catalog = self.catalog();
        let led = || {
            catalog
                .replicas_on(self.index)
                .map(|replica| replica.state)
                .filter(|state| state.leader == Some(self.config.node_id))
        };
        Snapshot {
            led_partitions: led().count(),
            under_replicated_partitions: led().filter(|state| state.in_sync.len() < state.replicas.len()).count(),
            counters: self.counters.clone(),
            cpu: cpu_time(ClockId::ThreadCPUTime),
            io_bytes: logwheel_runtime::io_bytes(),
            queued_request_bytes: self.budget.used(),
            offline_partitions: self
                .partitions
                .borrow()
                .values()
                .filter(|slot| slot.online().is_none_or(|partition| !partition.log.is_writable()))
                .count(),
            logs: self.log_sizes(),
        }
    }
}
