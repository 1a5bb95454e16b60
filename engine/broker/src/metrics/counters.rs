//! What a core counts as it works.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    time::{Duration, Instant},
};

use logwheel_protocol::{ErrorCode, api::ApiKey};

use super::topic_bytes::TopicBytes;

/// These are the upper bounds of the latency buckets. One more bucket takes the rest.
pub(super) const LATENCY_BOUNDS_US: [u32; 13] =
    [50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 100_000, 250_000, 1_000_000, 10_000_000];

#[derive(Clone, Default)]
pub(crate) struct CoreMetrics {
    pub connections: Cell<u64>,
    pub appended_batches: Count,
    /// One append writes all the batches that were waiting for its partition.
    pub appends: Count,
    pub syncs: Count,
    pub journal_bytes: Count,
    pub(super) journal_syncs: RefCell<Latencies>,
    pub journal_push_back: Stopwatch,
    pub damaged_logs: Count,
    pub scrubbed_bytes: Count,
    pub scrub_rounds: Count,
    pub throttled: Cell<Duration>,
    pub local_batches: Count,
    pub remote_batches: Count,
    pub topic_bytes: TopicBytes,
    pub(super) latencies_by_api: RefCell<BTreeMap<i16, Latencies>>,
    pub(super) rejected_batches_by_code: RefCell<BTreeMap<i16, u64>>,
}

#[derive(Clone, Default)]
pub(crate) struct Count(Cell<u64>);

#[derive(Clone, Default)]
pub(super) struct Latencies {
    pub buckets: [u64; LATENCY_BOUNDS_US.len() + 1],
    pub sum: Duration,
}

/// This adds up the time between each start and its stop.
#[derive(Clone, Default)]
pub(crate) struct Stopwatch {
    total: Cell<Duration>,
    running_since: Cell<Option<Instant>>,
}

impl Stopwatch {
    pub fn start(&self) {
        self.running_since.set(Some(Instant::now()));
    }

    pub fn stop(&self) {
        self.total.set(self.get());
        self.running_since.set(None);
    }

    pub(super) fn get(&self) -> Duration {
        self.total.get() + self.running_since.get().map_or(Duration::ZERO, |start| start.elapsed())
    }
}

impl Latencies {
    fn record(&mut self, latency: Duration) {
        self.buckets[LATENCY_BOUNDS_US.partition_point(|bound| u128::from(*bound) < latency.as_micros())] += 1;
        self.sum += latency;
    }

    pub fn add(&mut self, other: &Self) {
        self.sum += other.sum;
        for (sum, count) in self.buckets.iter_mut().zip(other.buckets) {
            *sum += count;
        }
    }

    pub fn count(&self) -> u64 {
        self.buckets.iter().sum()
    }
}

impl Count {
    pub fn add(&self, count: usize) {
        self.0.update(|sum| sum + count as u64);
    }

    pub fn get(&self) -> u64 {
        self.0.get()
    }
}

impl CoreMetrics {
    /// The core's clock advances once in each turn of its main loop, so a request that takes a single turn reads as zero.
    pub fn record_request(&self, api: ApiKey, arrival: Instant) {
        self.latencies_by_api.borrow_mut().entry(api as i16).or_default().record(logwheel_runtime::now() - arrival);
    }

    /// Only a synced write has a `sync_latency`.
    pub fn record_journal_write(&self, bytes: usize, sync_latency: Option<Duration>) {
        self.journal_bytes.add(bytes);
        if let Some(latency) = sync_latency {
            self.journal_syncs.borrow_mut().record(latency);
        }
    }

    pub fn record_rejected_batch(&self, error: ErrorCode) {
        *self.rejected_batches_by_code.borrow_mut().entry(error.code()).or_default() += 1;
    }
}
