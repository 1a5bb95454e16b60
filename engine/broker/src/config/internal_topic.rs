//! The settings of the topics in which coordinators keep their state.

use super::kind::Checked;

#[derive(Debug)]
pub(crate) struct InternalTopicConfig {
    pub name: &'static str,
    pub partitions: i32,
    pub replication_factor: i16,
    pub replication_factor_key: String,
    pub segment_bytes: i64,
}

impl InternalTopicConfig {
    /// The topic's keys all start with `prefix`.
    pub(super) fn new<'a>(name: &'static str, prefix: &str, get: impl Fn(&str) -> Checked<'a>) -> Self {
        let replication_factor_key = format!("{prefix}.replication.factor");
        Self {
            name,
            partitions: get(&format!("{prefix}.num.partitions")).number() as i32,
            replication_factor: get(&replication_factor_key).number() as i16,
            replication_factor_key,
            segment_bytes: get(&format!("{prefix}.segment.bytes")).number(),
        }
    }
}

/// Every write of a coordinator must fit in a segment, with room to spare.
pub(super) fn max_write_bytes(segment_bytes: u64) -> usize {
    (segment_bytes / 2).min(16 << 20) as usize
}
