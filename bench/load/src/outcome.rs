//! The result of a run, and the callbacks through which its caller follows it.

use std::{collections::BTreeMap, time::Duration};

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::{counts::Counts, partition_latency::PartitionP99, verifier::VerificationCounts};

/// The run's threads call these methods. Only `backlog_built`, `evict_old_segments` and `disrupt` may take long.
pub trait Observer: Sync {
    /// Called when the measured period starts, so that the observer can read CPU clocks.
    fn measuring(&self) {}
    /// Called when the measured period ends, if it ever started.
    fn measured(&self) {}
    /// Called when the backlog is written. The consumers wait for it to return, so it can empty the page cache.
    fn backlog_built(&self) {}
    /// Called before the cold reader starts from the beginning of the logs.
    fn evict_old_segments(&self) {}
    /// Called after each second of the measured period.
    fn broker_memory_bytes(&self) -> Option<u64> {
        None
    }
    /// Called with each whole second of the measured period, as soon as all clients have reported it.
    fn second_ended(&self, _second: &Interval) {}
    /// Called when a broker should be stopped, if the workload asks for that.
    fn disrupt(&self) {}
    /// Called about ten times a second. Returning true ends the run with `LoadError::Stopped`.
    fn should_stop(&self) -> bool {
        false
    }
}

#[derive(Clone, Debug)]
pub struct Outcome {
    /// How long the load ran before the measured period, and whether the byte budget cut that short.
    pub warmed_up: Duration,
    pub is_warmup_cut: bool,
    pub measured: Duration,
    /// At a fixed rate, the records that were due in the measured period.
    pub offered_records: Option<f64>,
    /// The counts of the measured period alone.
    pub counts: Counts,
    pub series: Vec<Interval>,
    /// The stretches of a ramp, or none for another shape.
    pub steps: Vec<RampStepOutcome>,
    /// The 99th percentiles by topic and partition. Only a run at a fixed rate with up to 2,000 partitions has them.
    pub partition_p99s: BTreeMap<(usize, usize), PartitionP99>,
    pub ended_by_bytes: bool,
    /// At a fixed rate, the records that were due but not yet in a batch at the end.
    pub records_behind: u64,
    /// Records that failed before or after the measured period.
    pub errors_outside: BTreeMap<String, u64>,
    /// The largest share of the measured period that any worker thread spent on its CPU.
    pub busiest_worker_share: f64,
    /// The largest share of the measured period that any consumer spent on processing records.
    pub busiest_consumer_share: f64,
    pub groups: Option<GroupOutcome>,
    pub hosts: Option<HostsOutcome>,
    /// The result of verification, if the run had consumers.
    pub verification: Option<VerificationCounts>,
    pub drain: Option<Drain>,
    pub cold_reading: Option<ColdReading>,
    /// The longest time that a producer waited without any acknowledgement after the disruption, by topic and
    /// partition. It is empty if there was no disruption.
    pub gaps: BTreeMap<(usize, usize), Duration>,
}

/// One second of the measured period; the last may be shorter.
#[derive(Clone, Copy, Debug, Default)]
pub struct Interval {
    pub start: Duration,
    pub length: Duration,
    pub offered_records: Option<f64>,
    pub records: u64,
    pub payload_bytes: u64,
    pub consumed_records: u64,
    /// It is `None` in a run without transactions.
    pub committed_transactions: Option<u64>,
    /// The records that were acknowledged and not yet processed at the second's end, as the mean over the sets of
    /// consumers.
    pub lag_records: Option<u64>,
    pub end_to_end_p99_us: Option<u64>,
    /// The median, the 99th percentile and the maximum, if anything was acknowledged.
    pub ack_latency_us: Option<[u64; 3]>,
    pub busiest_worker_cpu: Duration,
    pub broker_memory_bytes: Option<u64>,
}

/// One stretch of a ramp.
#[derive(Clone, Debug)]
pub struct RampStepOutcome {
    pub length: Duration,
    pub offered_records: f64,
    pub counts: Counts,
}

/// What the consumers' groups did over the whole run.
#[derive(Clone, Debug)]
pub struct GroupOutcome {
    pub commit_latency: Histogram<u64>,
    pub refused_commits: u64,
    /// The longest that a partition had no owner in the measured period, if any changed hands.
    pub pause: Option<Duration>,
    /// How many partitions were given up in the measured period.
    pub paused_partitions: usize,
    /// Whether a change of members had not run its course when the measured period ended.
    pub is_rebalance_unfinished: bool,
    /// The records that a second member read again, because their commit had failed.
    pub reread_records: u64,
}

#[derive(Clone, Debug)]
pub struct HostsOutcome {
    /// The most by which the clocks of two load hosts can have differed.
    pub clock_error: Duration,
    /// What each load host spent in the measured period.
    pub cpu_times: Vec<CpuTimes>,
}

/// What a process, and the CPUs that it may run on, have spent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CpuTimes {
    /// Processes with the same id are on the same machine.
    pub machine_id: String,
    pub cpus: usize,
    pub own: Duration,
    /// The time of all processes on these CPUs.
    pub busy: Duration,
}

impl CpuTimes {
    pub fn since(self, earlier: &Self) -> Self {
        Self { own: self.own.saturating_sub(earlier.own), busy: self.busy.saturating_sub(earlier.busy), ..self }
    }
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
    /// How long the consumers took to catch up, or `None` if they had not by the end of the measured period.
    pub took: Option<Duration>,
    /// The bytes that all sets of consumers read while catching up.
    pub payload_bytes: u64,
}
