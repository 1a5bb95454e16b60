//! One point on one target, and what a run of it is expected to take.

use std::{collections::BTreeMap, time::Duration};

use logwheel_load::{MARKER_BYTES, Workload};
use logwheel_protocol::batch::HEADER_BYTES as BATCH_HEADER_BYTES;
use logwheel_report::Point;

use crate::{setup::Setup, test_bed::TestBed, units::GIB};

/// The time to start a broker, make topics and payloads, clean up and save the report.
const OVERHEAD_PER_RUN: Duration = Duration::from_millis(200);
/// The time that a new cluster takes to elect its first controller.
const OVERHEAD_OF_A_CLUSTER: Duration = Duration::from_secs(1);
/// The speed that a saturated run is assumed to write at, until one has been measured.
pub(super) const ASSUMED_BYTES_PER_SEC: f64 = 1e9;
/// Any broker worth measuring accepts at least this speed.
const MODEST_BYTES_PER_SEC: f64 = 100e6;
/// The default of `log.retention.check.interval.ms`, in Kafka and in Logwheel.
const RETENTION_ROUND_MS: u64 = 300_000;
const TOUCHED_BYTES_PER_SEC: f64 = 3e9;
/// More memory than this would be handed back to the host again before the run came to it.
const MAX_TOUCHED_BYTES: u64 = 4 * GIB;

#[derive(Clone, Debug)]
pub struct Trial {
    /// The index of the target in the test bed.
    pub target: usize,
    pub setup: Setup,
}

impl Trial {
    /// Returns the trial as a point of a report, with no runs yet.
    pub fn point(&self, test_bed: &TestBed) -> Point {
        Point { target: test_bed.targets[self.target].name.clone(), params: self.setup.params(), ..Point::default() }
    }

    pub fn is_saturated(&self) -> bool {
        self.setup.rate.is_none()
    }

    /// Returns what a run will write over all replicas, at its fixed rate or else at `saturated_bytes_per_sec`.
    pub fn expected_bytes(&self, saturated_bytes_per_sec: f64) -> u64 {
        let setup = &self.setup;
        if setup.is_fetch_shape() {
            return setup.max_bytes;
        }
        let bytes_per_sec = setup.bytes_per_sec().unwrap_or(saturated_bytes_per_sec);
        let bytes = (bytes_per_sec * (setup.warmup + setup.duration).as_secs_f64()) as u64;
        bytes.saturating_add(setup.backlog_bytes).saturating_mul(setup.replicas()).min(setup.max_bytes)
    }

    /// Returns how much of `written_bytes` is on disk at a time. Only retention by size, at a fixed rate, is allowed
    /// for.
    pub fn held_bytes(&self, written_bytes: u64) -> u64 {
        let setup = &self.setup;
        let number = |config: &BTreeMap<String, String>, key| config.get(key)?.parse::<u64>().ok();
        let deletes = setup.topic_config.get("cleanup.policy").is_none_or(|policy| policy.contains("delete"));
        let retained = if deletes { number(&setup.topic_config, "retention.bytes") } else { None };
        let Some((retained, bytes_per_sec)) = retained.zip(setup.bytes_per_sec()) else { return written_bytes };
        let bytes_per_sec = bytes_per_sec + setup.rate.unwrap_or(0) as f64 * BATCH_HEADER_BYTES as f64;
        let segment = number(&setup.topic_config, "segment.bytes").unwrap_or(GIB);
        let round_ms = number(&setup.broker_config, "log.retention.check.interval.ms").unwrap_or(RETENTION_ROUND_MS);
        let kept = (retained as f64 + segment as f64) * f64::from(setup.topics) * f64::from(setup.partitions);
        written_bytes.min(((kept + bytes_per_sec * round_ms as f64 / 1e3) * setup.replicas() as f64) as u64)
    }

    /// Returns the most that a run can write. At a fixed rate, each record may have a batch to itself, and a marker.
    pub fn max_written_bytes(&self) -> u64 {
        let Setup { rate, warmup, duration, max_bytes, .. } = self.setup;
        let bytes_per_record = BATCH_HEADER_BYTES as u64 + if self.setup.has_transactions() { MARKER_BYTES } else { 0 };
        let header_bytes = rate.unwrap_or(0) as f64 * (warmup + duration).as_secs_f64() * bytes_per_record as f64;
        let header_bytes = (header_bytes as u64).saturating_mul(self.setup.replicas());
        self.expected_bytes(f64::INFINITY).saturating_add(header_bytes).min(max_bytes)
    }

    /// Returns how much page cache to warm before a run, which is none for a broker on another machine.
    pub fn bytes_to_touch(&self, test_bed: &TestBed, saturated_bytes_per_sec: f64) -> u64 {
        let max_written_bytes = if test_bed.targets[self.target].is_local() { MAX_TOUCHED_BYTES } else { 0 };
        self.expected_bytes(saturated_bytes_per_sec).min(max_written_bytes)
    }

    pub fn expected_time(&self, test_bed: &TestBed) -> Duration {
        let backlog_secs =
            self.setup.backlog_bytes as f64 / self.setup.bytes_per_sec().unwrap_or(ASSUMED_BYTES_PER_SEC);
        let touch_secs = self.bytes_to_touch(test_bed, ASSUMED_BYTES_PER_SEC) as f64 / TOUCHED_BYTES_PER_SEC;
        let load = self
            .time_to_spend_budget()
            .unwrap_or(self.setup.warmup + self.setup.duration + Duration::from_secs_f64(backlog_secs));
        let first_election =
            if test_bed.targets[self.target].own_nodes() > 1 { OVERHEAD_OF_A_CLUSTER } else { Duration::ZERO };
        // Consumers that have not caught up with a backlog go on reading for a while.
        let verification = if self.setup.backlog_bytes > 0 {
            Workload::verification_time(self.setup.duration)
        } else {
            Duration::ZERO
        };
        load + verification + Duration::from_secs_f64(touch_secs) + OVERHEAD_PER_RUN + first_election
    }

    /// Returns how long a run takes if it ends at its byte limit and not at its duration. A saturated run may well end
    /// sooner.
    pub fn time_to_spend_budget(&self) -> Option<Duration> {
        let setup = &self.setup;
        let is_spent = !setup.is_fetch_shape() && self.expected_bytes(MODEST_BYTES_PER_SEC) == setup.max_bytes;
        let bytes_per_sec = setup.bytes_per_sec().unwrap_or(MODEST_BYTES_PER_SEC);
        is_spent.then(|| Duration::from_secs_f64(setup.max_sent_bytes() as f64 / bytes_per_sec))
    }
}
