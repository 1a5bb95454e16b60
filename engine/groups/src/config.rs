//! The broker's config keys for groups and offsets reach the coordinator in this form.

use std::ops::RangeInclusive;

use crate::consumer_messages::Assignor;

pub const SESSION_TIMEOUT_KEY: &str = "consumer.session.timeout.ms";
pub const HEARTBEAT_INTERVAL_KEY: &str = "consumer.heartbeat.interval.ms";

#[derive(Clone, Debug)]
pub struct GroupCoordinatorConfig {
    /// A member may ask for any session timeout in this range.
    pub session_timeout_ms: RangeInclusive<i32>,
    /// The first rebalance of an empty group waits this long for further members (KIP-134).
    pub initial_rebalance_delay_ms: i64,
    /// This is `group.max.size` (KIP-389).
    pub max_members: usize,
    /// Neither a group's metadata record nor the records of one offset commit may exceed this size.
    pub max_write_bytes: usize,
    pub offsets_retention_ms: i64,
    pub consumer: ConsumerGroupConfig,
}

/// These apply to the groups of KIP-848.
#[derive(Clone, Debug)]
pub struct ConsumerGroupConfig {
    /// A group's own config may override the session timeout and the heartbeat interval.
    pub session_timeout_ms: i32,
    pub heartbeat_interval_ms: i32,
    pub max_members: usize,
    /// The first assignor is the default.
    pub assignors: Vec<Assignor>,
    /// A live classic group may become a consumer group.
    pub may_upgrade: bool,
    /// A consumer group that has only classic members becomes a classic group.
    pub may_downgrade: bool,
}
