//! The configs that throttle reassignments (KIP-73, KIP-113).

/// A broker's limits, in bytes a second, on what it sends as a leader and on what it fetches as a follower.
pub const RATES: [&str; 2] = ["leader.replication.throttled.rate", "follower.replication.throttled.rate"];
/// A topic's lists of `partition:broker` to which those two limits apply.
pub const REPLICAS: [&str; 2] = ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"];
/// A broker's limit on copies between its own directories.
pub const LOG_DIR_RATE: &str = "replica.alter.log.dirs.io.max.bytes.per.second";
