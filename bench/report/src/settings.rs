//! A point's params under the names that users type.

use std::{fmt, time::Duration};

use crate::{Params, Point, printable, units};

pub const TARGET: &str = "target";
pub const ABORT_SHARE: &str = "abort-share";
pub const ACKS: &str = "acks";
pub const IDEMPOTENCE: &str = "idempotence";
pub const BATCH_SIZE: &str = "batch.size";
/// The names of a broker's settings begin with this.
pub const BROKER_PREFIX: &str = "broker:";
pub const COLD_READER: &str = "cold-reader";
pub const DURABILITY: &str = "durability";
pub const FAILOVER: &str = "failover";
pub const ISOLATION_LEVEL: &str = "isolation-level";
pub const LINGER: &str = "linger.ms";
pub const MEMBER_CHANGE: &str = "member-change";
pub const PARTITIONS: &str = "partitions";
pub const RATE: &str = "rate";
pub const REPLAY: &str = "replay";
pub const TRANSACTION_INTERVAL: &str = "transaction-interval";
const TRANSACTION_PROTOCOL: &str = "transaction-protocol";
pub const TRANSACTION_SIZE: &str = "transaction-size";
pub const READ_COMMITTED: &str = "read_committed";

/// The value of a setting that a point does not have.
pub const UNSET: &str = "unset";
/// A point lacks each of these settings if its flag had this value.
const DEFAULTS: [(&str, &str); 8] = [
    ("burst", "none"),
    ("group-protocol", "none"),
    (MEMBER_CHANGE, "none"),
    (TRANSACTION_SIZE, "none"),
    (TRANSACTION_INTERVAL, "none"),
    (ABORT_SHARE, "0"),
    (TRANSACTION_PROTOCOL, "auto"),
    (ISOLATION_LEVEL, "read_uncommitted"),
];

/// One param in printable words.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Setting {
    pub name: String,
    pub value: String,
}

impl fmt::Display for Setting {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}={}", self.name, self.value)
    }
}

impl Params {
    /// Returns every param that is set, the most often swept first.
    pub fn settings(&self) -> Vec<Setting> {
        // A replayed request comes ready-made, so no producer batches it.
        let batching = |value: String| if self.replay.is_some() { String::new() } else { value };
        let process_time =
            humantime::format_duration(Duration::from_micros(self.process_time_us)).to_string().replace(' ', "");
        let named = [
            (REPLAY, self.replay.clone().unwrap_or_default()),
            (BATCH_SIZE, batching(units::size(self.batch_size as u64))),
            (LINGER, batching(self.linger_ms.to_string())),
            (PARTITIONS, self.partitions.to_string()),
            (RATE, self.rate_as_typed()),
            ("steps", self.ramp.and_then(|ramp| ramp.steps).map(|steps| steps.to_string()).unwrap_or_default()),
            ("burst", self.burst.clone().unwrap_or_default()),
            ("record-size", self.record_size_as_typed()),
            (ACKS, self.acks.clone()),
            (DURABILITY, self.durability.name().into()),
            ("compression", self.compression.clone()),
            ("keys", self.keys.to_string()),
            ("key-distribution", self.key_distribution.clone()),
            ("key-field", self.key_field.clone().unwrap_or_default()),
            ("arrivals", self.arrivals.clone()),
            ("payload", self.payload.clone()),
            ("topics", self.topics.to_string()),
            ("producers", self.producers.to_string()),
            ("consumers", self.consumers.to_string()),
            ("consumer-sets", self.consumer_sets.to_string()),
            ("group-protocol", self.group_protocol.clone().unwrap_or_default()),
            (MEMBER_CHANGE, self.member_change.clone().unwrap_or_default()),
            ("process-time", if self.process_time_us > 0 { process_time } else { String::new() }),
            (TRANSACTION_SIZE, self.transaction_size.map(|size| size.to_string()).unwrap_or_default()),
            (TRANSACTION_INTERVAL, self.transaction_interval_ms.map(units::duration).unwrap_or_default()),
            (ABORT_SHARE, if self.abort_share > 0.0 { self.abort_share.to_string() } else { String::new() }),
            (TRANSACTION_PROTOCOL, self.transaction_protocol.clone().unwrap_or_default()),
            (ISOLATION_LEVEL, self.isolation_level.clone().unwrap_or_default()),
            ("load-hosts", if self.load_hosts > 0 { self.load_hosts.to_string() } else { String::new() }),
            // Only a plan has no number yet.
            (
                "replication-factor",
                if self.replication_factor > 0 { self.replication_factor.to_string() } else { "default".into() },
            ),
            (IDEMPOTENCE, self.idempotence.to_string()),
            ("client", self.client.clone()),
            ("backlog", if self.backlog_bytes > 0 { units::size(self.backlog_bytes) } else { String::new() }),
            ("cold-reads", if self.cold_reads { "true".into() } else { String::new() }),
            (COLD_READER, if self.cold_reader { "true".into() } else { String::new() }),
            (FAILOVER, self.failover.clone().unwrap_or_default()),
            ("duration", units::duration(self.duration_ms)),
            ("warmup", units::duration(self.warmup_ms)),
        ];
        let configs = [("topic", &self.topic_config), ("broker", &self.broker_config), ("client", &self.client_config)];
        let configured = configs.into_iter().flat_map(|(scope, config)| {
            config.iter().map(move |(key, value)| (format!("{scope}:{key}"), value.clone()))
        });
        let named = named.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| (name.into(), value));
        named
            .chain(configured)
            .map(|(name, value)| Setting { name: printable(&name), value: printable(&value) })
            .collect()
    }

    pub(crate) fn has_transactions(&self) -> bool {
        self.transaction_size.is_some() || self.transaction_interval_ms.is_some()
    }

    pub(crate) fn reads_committed(&self) -> bool {
        self.isolation_level.as_deref() == Some(READ_COMMITTED)
    }

    fn rate_as_typed(&self) -> String {
        match (self.ramp, self.rate) {
            (Some(ramp), _) => format!("{}..{}", ramp.from, ramp.to),
            (None, Some(rate)) => rate.to_string(),
            (None, None) => "max".into(),
        }
    }

    pub fn record_size_as_typed(&self) -> String {
        let sizes = self.record_size_range.map_or(vec![self.record_size], Vec::from);
        sizes.into_iter().map(|size| units::size(size as u64)).collect::<Vec<_>>().join("..")
    }
}

impl Point {
    /// Returns the point's params, and last its target.
    pub fn settings(&self) -> Vec<Setting> {
        let mut settings = self.params.settings();
        if !self.target.is_empty() {
            settings.push(Setting { name: TARGET.into(), value: printable(&self.target) });
        }
        settings
    }
}

pub fn value_of<'a>(settings: &'a [Setting], name: &str) -> &'a str {
    if let Some(setting) = settings.iter().find(|setting| setting.name == name) {
        &setting.value
    } else if name == "broker:security.protocol" {
        // The harness does not configure a running broker, whose listener has the protocol that the client uses.
        let used = value_of(settings, "client:security.protocol");
        let secured = ["ssl", "sasl_plaintext", "sasl_ssl"];
        secured.into_iter().find(|known| known.eq_ignore_ascii_case(used)).unwrap_or("plaintext")
    } else {
        DEFAULTS.iter().find(|(known, _)| *known == name).map_or(UNSET, |(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_running_broker_has_the_security_protocol_that_its_client_uses() {
        let client = [Setting { name: "client:security.protocol".into(), value: "SASL_SSL".into() }];
        assert_eq!(value_of(&client, "broker:security.protocol"), "sasl_ssl");
        assert_eq!(value_of(&[], "broker:security.protocol"), "plaintext");
    }
}
