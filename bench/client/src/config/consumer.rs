//! The settings of a consumer and of its membership of a group, with the defaults of Java's consumer.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IsolationLevel {
    ReadUncommitted = 0,
    ReadCommitted = 1,
}

impl IsolationLevel {
    pub const ALL: [Self; 2] = [Self::ReadUncommitted, Self::ReadCommitted];

    pub fn name(self) -> &'static str {
        match self {
            Self::ReadUncommitted => "read_uncommitted",
            Self::ReadCommitted => "read_committed",
        }
    }
}

/// The Java consumer's settings, with its defaults.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConsumerConfig {
    pub fetch_min_bytes: i32,
    pub fetch_max_bytes: i32,
    pub max_partition_fetch_bytes: i32,
    pub fetch_max_wait: Duration,
    pub max_poll_records: usize,
    pub isolation_level: IsolationLevel,
    pub group: GroupConfig,
}

impl Default for ConsumerConfig {
    fn default() -> Self {
        Self {
            fetch_min_bytes: 1,
            fetch_max_bytes: 50 << 20,
            max_partition_fetch_bytes: 1 << 20,
            fetch_max_wait: Duration::from_millis(500),
            max_poll_records: 500,
            isolation_level: IsolationLevel::ReadUncommitted,
            group: GroupConfig::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GroupProtocol {
    /// The group's leader assigns. Unless they cooperate, the members give up all their partitions at each rebalance.
    Classic,
    /// The coordinator assigns, and only the partitions that move are given up (KIP-848).
    Consumer,
}

impl GroupProtocol {
    pub fn name(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Consumer => "consumer",
        }
    }
}

/// The Java consumer's settings as the member of a group, with its defaults.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupConfig {
    /// Under KIP-848 the coordinator sets this interval and the session's timeout.
    pub heartbeat_interval: Duration,
    pub session_timeout: Duration,
    pub max_poll_interval: Duration,
    /// Without auto-commit, a member commits after each poll and waits for the answer.
    pub auto_commit: bool,
    pub auto_commit_interval: Duration,
}

impl Default for GroupConfig {
    fn default() -> Self {
        Self {
            heartbeat_interval: Duration::from_secs(3),
            session_timeout: Duration::from_secs(45),
            max_poll_interval: Duration::from_secs(300),
            auto_commit: true,
            auto_commit_interval: Duration::from_secs(5),
        }
    }
}
