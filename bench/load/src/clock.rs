//! One monotonic time base for all threads of a run.

use std::time::{Duration, Instant, SystemTime};

/// Nanoseconds since a [`Clock`] started.
pub type Nanos = u64;

pub(crate) const NEVER: Nanos = Nanos::MAX;
pub(crate) const MILLISECOND: Nanos = 1_000_000;
pub(crate) const SECOND: Nanos = 1_000 * MILLISECOND;

/// Capped, so that a time plus a few durations cannot overflow.
pub(crate) fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos().min(u128::from(NEVER / 8)) as Nanos
}

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    start: Instant,
    start_timestamp_ms: i64,
}

impl Clock {
    pub fn start() -> Self {
        Self { start: Instant::now(), start_timestamp_ms: logwheel_protocol::timestamp_ms(SystemTime::now()) }
    }

    pub fn now(&self) -> Nanos {
        self.start.elapsed().as_nanos() as Nanos
    }

    /// A record's timestamp.
    pub(crate) fn timestamp_ms(&self, time: Nanos) -> i64 {
        self.start_timestamp_ms + (time / MILLISECOND) as i64
    }
}
