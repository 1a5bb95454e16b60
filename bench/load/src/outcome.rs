//! What a run found, and how its caller follows it.

use std::{collections::BTreeMap, time::Duration};

use hdrhistogram::Histogram;

/// Called from the run's threads. Only `backlog_built`, `cool_old_segments` and `disrupt` may take long.
pub trait Observer: Sync {
    /// The measured period starts: the moment to read CPU clocks.
    fn measuring(&self) {}
    /// The measured period ends. Not called when it never started.
    fn measured(&self) {}
    /// The backlog is written and the consumers wait for this call: the moment to empty the page cache.
    fn backlog_built(&self) {}
    /// The cold reader is about to start from the beginning of the logs.
    fn cool_old_segments(&self) {}
    /// Asked after each second of the measured period.
    fn broker_memory_bytes(&self) -> Option<u64> {
        None
    }
    /// The moment to stop a broker, if the workload asks for it.
    fn disrupt(&self) {}
    /// Asked about ten times a second; true ends the run with `LoadError::Stopped`.
    fn should_stop(&self) -> bool {
        false
    }
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub measured: Duration,
    /// The measured period alone.
    pub tally: Tally,
    pub series: Vec<Interval>,
    pub ended_by_bytes: bool,
    /// At a fixed rate, the records that were due but not yet in a batch at the end.
    pub records_behind: u64,
    /// Records that failed before or after the measured period.
    pub errors_outside: BTreeMap<String, u64>,
    /// The largest share of the measured period that any worker thread spent on its CPU.
    pub busiest_worker_share: f64,
    /// Present when the run had consumers.
    pub verdict: Option<Verdict>,
    pub drain: Option<Drain>,
    pub cold_reading: Option<ColdReading>,
    /// By topic and partition, the longest that a producer waited there without any acknowledgement, from the
    /// disruption on. Empty without one.
    pub gaps: BTreeMap<(usize, usize), Duration>,
}

/// Counts over a stretch of time. A record counts at its acknowledgement; histograms hold microseconds.
#[derive(Clone, Debug)]
pub struct Tally {
    pub records: u64,
    /// Values only, as Kafka's tools count.
    pub payload_bytes: u64,
    pub batches: u64,
    pub requests: u64,
    /// Whole batches, as sent and before compression.
    pub wire_bytes: u64,
    pub uncompressed_bytes: u64,
    pub retries: u64,
    /// Failed records by Kafka's name for the error.
    pub errors: BTreeMap<String, u64>,
    pub ack_latency: Histogram<u64>,
    /// Sums over records, which add up to the summed ack latency. Zero where the client does not tell.
    pub schedule_lag_ns: u128,
    pub batch_wait_ns: u128,
    pub round_trip_ns: u128,
    /// Batches, indexed by `Departure`.
    pub departures: [u64; 4],
    /// For each topic, the records of each partition.
    pub partition_records: Vec<Vec<u64>>,
    pub consumed_records: u64,
    pub consumed_payload_bytes: u64,
    pub end_to_end_latency: Histogram<u64>,
}

/// Why a batch left the producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    Full,
    Linger,
    PulledAlong,
    Memory,
}

/// One second of the measured period; the last may be shorter.
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    pub start: Duration,
    pub length: Duration,
    pub records: u64,
    pub consumed_records: u64,
    /// The median, the 99th percentile and the maximum, if anything was acknowledged.
    pub ack_latency_us: Option<[u64; 3]>,
    pub broker_memory_bytes: Option<u64>,
}

/// Consumed records against acknowledged ones, over the whole run and all sets of consumers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    pub checked: u64,
    pub lost: u64,
    pub doubled: u64,
    pub reordered: u64,
}

/// What the cold reader read in its turns, and what that did to the producers.
#[derive(Clone, Debug)]
pub struct ColdReading {
    pub bytes: u64,
    pub time: Duration,
    pub ack_latency_alone: Histogram<u64>,
    pub ack_latency_beside: Histogram<u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Drain {
    pub backlog_records: u64,
    /// `None` when the consumers had not caught up by the end of the measured period.
    pub took: Option<Duration>,
    /// Read by all sets until then.
    pub payload_bytes: u64,
}
