//! One point on one target, and what a run of it is expected to take.

use std::time::Duration;

use logwheel_report::Point;

use crate::{rig::Rig, setup::Setup, units::GIB};

/// Starting a broker, making topics and payloads, cleaning up and saving.
const OVERHEAD_PER_RUN: Duration = Duration::from_millis(200);
/// What a saturated run is taken to write until one has shown it.
pub const ASSUMED_BYTES_PER_SEC: f64 = 1e9;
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

    /// What a run will write: by its fixed rate, or else by the speed that is given.
    pub fn expected_bytes(&self, saturated_bytes_per_sec: f64) -> u64 {
        let setup = &self.setup;
        if setup.is_fetch_shape() {
            return setup.max_bytes;
        }
        let bytes_per_sec = setup.bytes_per_sec().unwrap_or(saturated_bytes_per_sec);
        let bytes = (bytes_per_sec * (setup.warmup + setup.duration).as_secs_f64()) as u64;
        bytes.saturating_add(setup.backlog_bytes).min(setup.max_bytes)
    }

    pub fn most_bytes(&self) -> u64 {
        self.expected_bytes(f64::INFINITY)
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
        load + Duration::from_secs_f64(touch_secs) + OVERHEAD_PER_RUN
    }

    /// For a fixed rate that will end at its bytes and not at its time.
    pub fn time_to_spend_budget(&self) -> Option<Duration> {
        let bytes_per_sec = self.setup.bytes_per_sec().filter(|_| self.most_bytes() == self.setup.max_bytes)?;
        Some(Duration::from_secs_f64(self.setup.max_bytes as f64 / bytes_per_sec))
    }
}
