//! One point on one target, and what a run of it is expected to take.

use std::{collections::BTreeMap, time::Duration};

use logwheel_load::BATCH_HEADER_BYTES;
use logwheel_report::Point;

use crate::{rig::Rig, setup::Setup, units::GIB};

/// Starting a broker, making topics and payloads, cleaning up and saving.
const OVERHEAD_PER_RUN: Duration = Duration::from_millis(200);
/// Electing its first leader.
const OVERHEAD_OF_A_CLUSTER: Duration = Duration::from_secs(1);
/// What a saturated run is taken to write until one has shown it.
pub const ASSUMED_BYTES_PER_SEC: f64 = 1e9;
/// Any broker worth measuring takes this much.
const MODEST_BYTES_PER_SEC: f64 = 100e6;
/// Kafka's default, and Logwheel's.
const RETENTION_ROUND_MS: u64 = 300_000;
const TOUCHED_BYTES_PER_SEC: f64 = 3e9;
/// Any more would be cold again before the run came to it.
const MOST_TOUCHED_BYTES: u64 = 4 * GIB;

#[derive(Clone, Debug)]
pub struct Trial {
    /// Its place in the rig.
    pub target: usize,
    pub setup: Setup,
}

impl Trial {
    /// Its place in a report, with no runs yet.
    pub fn point(&self, rig: &Rig) -> Point {
        Point { target: rig.targets[self.target].name.clone(), params: self.setup.params(), ..Point::default() }
    }

    /// What a run will write over all replicas: by its fixed rate, or else by the speed that it is given to send at.
    pub fn expected_bytes(&self, saturated_bytes_per_sec: f64) -> u64 {
        let setup = &self.setup;
        if setup.is_fetch_shape() {
            return setup.max_bytes;
        }
        let bytes_per_sec = setup.bytes_per_sec().unwrap_or(saturated_bytes_per_sec);
        let bytes = (bytes_per_sec * (setup.warmup + setup.duration).as_secs_f64()) as u64;
        bytes.saturating_add(setup.backlog_bytes).saturating_mul(setup.replicas()).min(setup.max_bytes)
    }

    /// How much of `written_bytes` is on disk at a time. Only retention by size, at a fixed rate, is allowed for.
    pub fn held_bytes(&self, written_bytes: u64) -> u64 {
        let setup = &self.setup;
        let number = |config: &BTreeMap<String, String>, key| config.get(key)?.parse::<u64>().ok();
        let deletes = setup.topic_config.get("cleanup.policy").is_none_or(|policy| policy.contains("delete"));
        let retained = number(&setup.topic_config, "retention.bytes").filter(|_| deletes);
        let Some((retained, bytes_per_sec)) = retained.zip(setup.bytes_per_sec()) else { return written_bytes };
        let bytes_per_sec = bytes_per_sec + setup.rate.unwrap_or(0) as f64 * BATCH_HEADER_BYTES as f64;
        let segment = number(&setup.topic_config, "segment.bytes").unwrap_or(GIB);
        let round_ms = number(&setup.broker_config, "log.retention.check.interval.ms").unwrap_or(RETENTION_ROUND_MS);
        let kept = (retained as f64 + segment as f64) * f64::from(setup.topics) * f64::from(setup.partitions);
        written_bytes.min(((kept + bytes_per_sec * round_ms as f64 / 1e3) * setup.replicas() as f64) as u64)
    }

    /// At a fixed rate, each record may have a batch to itself.
    pub fn most_bytes(&self) -> u64 {
        let Setup { rate, warmup, duration, max_bytes, .. } = self.setup;
        let header_bytes = rate.unwrap_or(0) as f64 * (warmup + duration).as_secs_f64() * BATCH_HEADER_BYTES as f64;
        let header_bytes = (header_bytes as u64).saturating_mul(self.setup.replicas());
        self.expected_bytes(f64::INFINITY).saturating_add(header_bytes).min(max_bytes)
    }

    /// Only a broker on this machine shares its memory.
    pub fn bytes_to_touch(&self, rig: &Rig, saturated_bytes_per_sec: f64) -> u64 {
        let most_bytes = if rig.targets[self.target].is_local() { MOST_TOUCHED_BYTES } else { 0 };
        self.expected_bytes(saturated_bytes_per_sec).min(most_bytes)
    }

    pub fn expected_time(&self, rig: &Rig) -> Duration {
        let backlog_secs =
            self.setup.backlog_bytes as f64 / self.setup.bytes_per_sec().unwrap_or(ASSUMED_BYTES_PER_SEC);
        let touch_secs = self.bytes_to_touch(rig, ASSUMED_BYTES_PER_SEC) as f64 / TOUCHED_BYTES_PER_SEC;
        let load = self
            .time_to_spend_budget()
            .unwrap_or(self.setup.warmup + self.setup.duration + Duration::from_secs_f64(backlog_secs));
        let founding = if rig.targets[self.target].own_nodes() > 1 { OVERHEAD_OF_A_CLUSTER } else { Duration::ZERO };
        load + Duration::from_secs_f64(touch_secs) + OVERHEAD_PER_RUN + founding
    }

    /// For a run that will end at its bytes and not at its time. A saturated one may well end sooner.
    pub fn time_to_spend_budget(&self) -> Option<Duration> {
        let setup = &self.setup;
        let is_spent = !setup.is_fetch_shape() && self.expected_bytes(MODEST_BYTES_PER_SEC) == setup.max_bytes;
        let bytes_per_sec = setup.bytes_per_sec().unwrap_or(MODEST_BYTES_PER_SEC);
        is_spent.then(|| Duration::from_secs_f64(setup.most_sent_bytes() as f64 / bytes_per_sec))
    }
}
