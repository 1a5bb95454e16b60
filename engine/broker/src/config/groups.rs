//! The settings of consumer groups and of their offsets topic.

use std::time::Duration;

use logwheel_groups::{
    Assignor, ConsumerGroupConfig, GroupCoordinatorConfig, HEARTBEAT_INTERVAL_KEY, OFFSETS_TOPIC, SESSION_TIMEOUT_KEY,
};

use super::{
    ConfigError,
    internal_topic::{InternalTopicConfig, max_write_bytes},
    kind::{Checked, Kind, items},
};

/// A group may set this key for itself, within the broker's bounds (KIP-848).
#[derive(Debug)]
pub(crate) struct GroupKey {
    pub name: &'static str,
    /// A group that does not set its key takes the value of this broker key.
    pub broker_name: String,
    pub default: i32,
    pub kind: Kind,
}

#[derive(Debug)]
pub(crate) struct GroupsConfig {
    coordinator: GroupCoordinatorConfig,
    pub expiry_interval: Duration,
    pub max_metadata_bytes: usize,
    pub commit_timeout: Duration,
    pub topic: InternalTopicConfig,
    /// The heartbeat interval comes first, and then the session timeout.
    pub group_keys: [GroupKey; 2],
}

impl GroupsConfig {
    pub(super) fn new<'a>(get: impl Fn(&str) -> Checked<'a>) -> Result<Self, ConfigError> {
        let number = |name| get(name).number();
        let session_timeout_ms =
            number("group.min.session.timeout.ms") as i32..=number("group.max.session.timeout.ms") as i32;
        if session_timeout_ms.is_empty() {
            return Err(ConfigError::new("group.min.session.timeout.ms", "is above group.max.session.timeout.ms"));
        }
        let heartbeat = GroupKey::new(HEARTBEAT_INTERVAL_KEY, &get)?;
        let session = GroupKey::new(SESSION_TIMEOUT_KEY, &get)?;
        if heartbeat.default >= session.default {
            return Err(ConfigError::new(&heartbeat.broker_name, format!("must be below {}", session.broker_name)));
        }
        let assignors: Vec<_> = items(get("group.consumer.assignors").0).filter_map(Assignor::named).collect();
        if assignors.is_empty() {
            return Err(ConfigError::new("group.consumer.assignors", "names no assignor"));
        }
        let policy = get("group.consumer.migration.policy").0;
        Ok(Self {
            coordinator: GroupCoordinatorConfig {
                session_timeout_ms,
                initial_rebalance_delay_ms: number("group.initial.rebalance.delay.ms"),
                max_members: number("group.max.size") as usize,
                max_write_bytes: 0,
                offsets_retention_ms: number("offsets.retention.minutes") * 60_000,
                consumer: ConsumerGroupConfig {
                    session_timeout_ms: session.default,
                    heartbeat_interval_ms: heartbeat.default,
                    max_members: number("group.consumer.max.size") as usize,
                    assignors,
                    may_upgrade: matches!(policy, "bidirectional" | "upgrade"),
                    may_downgrade: matches!(policy, "bidirectional" | "downgrade"),
                },
            },
            expiry_interval: Duration::from_millis(number("offsets.retention.check.interval.ms") as u64),
            max_metadata_bytes: number("offset.metadata.max.bytes") as usize,
            commit_timeout: Duration::from_millis(number("offsets.commit.timeout.ms") as u64),
            topic: InternalTopicConfig::new(OFFSETS_TOPIC, "offsets.topic", &get),
            group_keys: [heartbeat, session],
        })
    }

    pub fn for_segments_of(&self, segment_bytes: u64) -> GroupCoordinatorConfig {
        GroupCoordinatorConfig { max_write_bytes: max_write_bytes(segment_bytes), ..self.coordinator.clone() }
    }
}

impl GroupKey {
    fn new<'a>(name: &'static str, get: impl Fn(&str) -> Checked<'a>) -> Result<Self, ConfigError> {
        let broker_name = format!("group.{name}");
        let [min_name, max_name] =
            ["min", "max"].map(|bound| broker_name.replace("consumer.", &format!("consumer.{bound}.")));
        let [default, min, max] = [&broker_name, &min_name, &max_name].map(|name| get(name).number());
        if !(min..=max).contains(&default) {
            return Err(ConfigError::new(
                &broker_name,
                format!("must be from {min_name} ({min}) to {max_name} ({max})"),
            ));
        }
        Ok(Self { name, broker_name, default: default as i32, kind: Kind::Number(min, max) })
    }
}
