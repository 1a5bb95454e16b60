//! The configs that throttle reassignments (KIP-73, KIP-113).

use logwheel_client::{Admin, ClientError, ConfigEdits, ConfigResource};

/// A broker's limits, in bytes a second, on what it sends as a leader and on what it fetches as a follower.
pub const RATES: [&str; 2] = ["leader.replication.throttled.rate", "follower.replication.throttled.rate"];
/// A topic's lists of `partition:broker` to which those two limits apply.
pub const REPLICAS: [&str; 2] = ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"];
/// A broker's limit on copies between its own directories.
pub const LOG_DIR_RATE: &str = "replica.alter.log.dirs.io.max.bytes.per.second";

pub fn alter_topic(admin: &mut Admin, name: &str, edits: &ConfigEdits) -> Result<(), ClientError> {
    admin.alter_configs(ConfigResource { kind: ConfigResource::TOPIC, name }, &format!("topic '{name}'"), edits)
}

/// Sends no request if there are no edits.
pub fn alter_broker(admin: &mut Admin, broker: i32, edits: &ConfigEdits) -> Result<(), ClientError> {
    if edits.is_empty() {
        return Ok(());
    }
    let resource = ConfigResource { kind: ConfigResource::BROKER, name: &broker.to_string() };
    admin.alter_configs(resource, &format!("broker {broker}"), edits)
}
