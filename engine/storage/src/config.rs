//! The topic settings that a log obeys.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogConfig {
    pub segment_bytes: u64,
    pub segment_ms: i64,
    pub index_interval_bytes: u64,
    pub max_index_bytes: usize,
    /// `None` keeps records for ever.
    pub retention_ms: Option<i64>,
    pub retention_bytes: Option<u64>,
    pub compaction: Option<CompactionConfig>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CompactionConfig {
    /// A pass is due once more than this share of the sealed bytes has not been compacted.
    pub min_dirty_ratio: f64,
    /// A record is left alone for at least so long, and compacted after about so long.
    pub min_lag_ms: i64,
    pub max_lag_ms: i64,
    /// How long a tombstone stays after the first pass over it.
    pub tombstone_ms: i64,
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
        compaction: None,
    };
}
