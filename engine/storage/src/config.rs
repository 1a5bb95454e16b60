//! The topic settings that a log obeys.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogConfig {
    pub segment_bytes: u64,
    pub segment_ms: i64,
    pub index_interval_bytes: u64,
    pub max_index_bytes: usize,
    /// `None` keeps records for ever.
    pub retention_ms: Option<i64>,
    pub retention_bytes: Option<u64>,
}

const WEEK_MS: i64 = 7 * 24 * 3_600_000;

impl LogConfig {
    pub const KAFKA_DEFAULTS: Self = Self {
        segment_bytes: 1 << 30,
        segment_ms: WEEK_MS,
        index_interval_bytes: 4096,
        max_index_bytes: 10 << 20,
        retention_ms: Some(WEEK_MS),
        retention_bytes: None,
    };
}
