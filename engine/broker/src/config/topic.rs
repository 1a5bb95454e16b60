//! A topic's settings: its own overrides, then the broker's, then the defaults.

use std::{collections::BTreeMap, time::Duration};

use logwheel_cluster::Rejection;
use logwheel_protocol::{
    Codec, ErrorCode,
    batch::{Rules, TimestampPolicy},
};
use logwheel_storage::LogConfig;

use super::{
    BrokerConfig,
    keys::{Checked, TOPIC_KEYS, TopicKey},
};

#[derive(Clone, Copy, Debug)]
pub(crate) struct TopicConfig {
    pub log: LogConfig,
    pub rules: Rules,
    /// An append that leaves this many records unsynced is acknowledged only after a sync.
    pub flush_messages: i64,
    /// How long a record may stay unsynced.
    pub flush_after: Option<Duration>,
}

/// Kafka's numbers for where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Topic = 1,
    StaticBroker = 4,
    Default = 5,
}

fn look_up<'a>(key: &TopicKey, overrides: &'a BTreeMap<String, String>, broker: &'a BrokerConfig) -> (&'a str, Source) {
    let own = overrides.get(key.key.name).map(|value| (value.as_str(), Source::Topic));
    let inherited = || Some((broker.explicit(key.broker_name?)?, Source::StaticBroker));
    own.or_else(inherited).unwrap_or((key.key.default, Source::Default))
}

/// Every key with the value that holds for the topic.
pub(crate) fn describe_topic<'a>(
    overrides: &'a BTreeMap<String, String>,
    broker: &'a BrokerConfig,
) -> impl Iterator<Item = (&'static str, &'a str, Source)> {
    TOPIC_KEYS.iter().map(|key| {
        let (value, source) = look_up(key, overrides, broker);
        (key.key.name, value, source)
    })
}

pub(crate) fn check_topic_setting(name: &str, value: &str) -> Result<(), Rejection> {
    let invalid = |message| Rejection::new(ErrorCode::InvalidConfig, message);
    let key = TOPIC_KEYS.iter().find(|key| key.key.name == name);
    let key = key.ok_or_else(|| invalid(format!("Unknown topic config name: {name:.200}")))?;
    let explain = |expected| invalid(format!("Invalid value {value:.200} for configuration {name}: it {expected}"));
    key.key.kind.check(value).map_err(explain)
}

impl TopicConfig {
    pub fn resolve(overrides: &BTreeMap<String, String>, broker: &BrokerConfig) -> Self {
        let get = |name| {
            let key = TOPIC_KEYS.iter().find(|key| key.key.name == name && key.has_effect).expect("the key is listed");
            Checked(look_up(key, overrides, broker).0)
        };
        let deletes = get("cleanup.policy").lists("delete");
        let flush_ms = get("flush.ms").number();
        Self {
            log: LogConfig {
                segment_bytes: get("segment.bytes").number() as u64,
                segment_ms: get("segment.ms").number(),
                index_interval_bytes: get("index.interval.bytes").number() as u64,
                max_index_bytes: get("segment.index.bytes").number() as usize,
                retention_ms: get("retention.ms").size().filter(|_| deletes).map(|ms| ms as i64),
                retention_bytes: get("retention.bytes").size().filter(|_| deletes).map(|bytes| bytes as u64),
            },
            rules: Rules {
                max_batch_bytes: get("max.message.bytes").number() as usize,
                max_inflated_bytes: broker.max_inflated_bytes,
                allow_zstd: true,
                require_keys: get("cleanup.policy").lists("compact"),
                timestamps: match get("message.timestamp.type").0 {
                    "LogAppendTime" => TimestampPolicy::LogAppendTime,
                    _ => TimestampPolicy::CreateTime {
                        before_max_ms: get("message.timestamp.before.max.ms").number(),
                        after_max_ms: get("message.timestamp.after.max.ms").number(),
                    },
                },
                codec: match get("compression.type").0 {
                    "producer" => None,
                    name => Some(name.parse().unwrap_or(Codec::None)),
                },
            },
            flush_messages: get("flush.messages").number(),
            flush_after: (flush_ms < i64::MAX).then(|| Duration::from_millis(flush_ms as u64)),
        }
    }
}
