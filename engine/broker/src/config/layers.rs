//! Where a setting's value comes from: the topic, this broker's dynamic settings, the cluster's, the file, the default.

use std::collections::BTreeMap;

use logwheel_cluster::{Configs, MetadataImage, Rejection, Topic};
use logwheel_protocol::ErrorCode;

use super::{
    BrokerConfig,
    groups::GroupKey,
    keys::{ALIASES, Alias, BROKER_KEYS, Key, THROTTLED_RATES, TOPIC_KEYS, TopicKey, broker_default},
    kind::Kind,
    security::{is_security_key, is_store_key, listener_key},
};

/// The numbers are those of Kafka's DescribeConfigs (KIP-226).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Topic = 1,
    DynamicBroker = 2,
    DynamicDefault = 3,
    StaticBroker = 4,
    Default = 5,
    Group = 8,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Value<'a> {
    /// The value is set under this key.
    pub name: &'a str,
    pub text: &'a str,
    pub source: Source,
}

/// A key with every value that is set for it. The first is the one that holds. An alias may have none.
pub(crate) struct Described<'a> {
    pub name: &'a str,
    /// The kind is `None` for a key that the broker does not know, whose value may be a secret.
    pub kind: Option<Kind>,
    pub is_read_only: bool,
    pub values: Vec<Value<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Layers<'a> {
    pub broker: &'a BrokerConfig,
    pub image: &'a MetadataImage,
}

impl<'a> Layers<'a> {
    fn dynamic(self, name: &'a str) -> impl Iterator<Item = Value<'a>> {
        let own = self.image.node_configs.get(&self.broker.node_id).and_then(|settings| settings.get(name));
        let layers = [(own, Source::DynamicBroker), (self.image.cluster_configs.get(name), Source::DynamicDefault)];
        layers.into_iter().filter_map(move |(text, source)| Some(Value { name, text: text?, source }))
    }

    fn of_broker(self, name: &'a str, default: &'a str) -> impl Iterator<Item = Value<'a>> {
        let fixed = self.broker.explicit(name).map(|text| Value { name, text, source: Source::StaticBroker });
        self.dynamic(name).chain(fixed).chain([Value { name, text: default, source: Source::Default }])
    }

    pub(super) fn of_topic(self, key: &'static TopicKey, overrides: &'a Configs) -> impl Iterator<Item = Value<'a>> {
        let own = overrides.get(key.key.name).map(|text| Value { name: key.key.name, text, source: Source::Topic });
        let inherited = self.of_broker(key.broker_name.unwrap_or(key.key.name), key.key.default);
        own.into_iter().chain(inherited.filter(|value| key.broker_name.is_some() || value.source == Source::Default))
    }

    /// Returns a throttle's bytes a second. The value may be invalid, since a release that lacks the key stores it unchecked.
    pub fn throttled_rate(self, name: &'a str) -> Option<u64> {
        let rate = self.of_broker(name, "").next()?.text.parse().ok();
        rate.filter(|rate| (1..i64::MAX as u64).contains(rate))
    }

    pub fn describe_topic(self, topic: &'a Topic) -> Vec<Described<'a>> {
        let describe = |key: &'static TopicKey| {
            let mut values: Vec<_> = self.of_topic(key, &topic.configs).collect();
            if key.key.name == "min.insync.replicas" {
                let defaults = topic.partitions.iter().map(|partition| topic.default_min_isr_of(partition));
                set_default(&mut values, defaults.min().unwrap_or(topic.default_min_isr));
            }
            Described { name: key.key.name, kind: Some(key.key.kind), is_read_only: false, values }
        };
        TOPIC_KEYS.iter().map(describe).collect()
    }

    pub fn describe_group(self, group: &str) -> Vec<Described<'a>> {
        let overrides = self.image.group_configs.get(group);
        let describe = |key: &'a GroupKey| {
            let own = overrides.and_then(|configs| configs.get(key.name));
            let own = own.map(|text| Value { name: key.name, text, source: Source::Group });
            let default = broker_default(&key.broker_name);
            let values = own.into_iter().chain(self.of_broker(&key.broker_name, default)).collect();
            Described { name: key.name, kind: Some(key.kind), is_read_only: false, values }
        };
        self.broker.groups.group_keys.iter().map(describe).collect()
    }

    /// Describes every key that the broker knows, under each of its spellings, and every other key that is set.
    pub fn describe_broker(self) -> Vec<Described<'a>> {
        let mut described = BTreeMap::new();
        let own = self.image.node_configs.get(&self.broker.node_id).into_iter().flatten();
        for (name, _) in own.chain(&self.image.cluster_configs).chain(&self.broker.given) {
            let values = self.dynamic(name).chain(self.given(name)).collect();
            let is_read_only = self.dynamic(name).next().is_none();
            let kind = listener_key(name).map(|key| key.kind);
            described.insert(name.as_str(), Described { name, kind, is_read_only, values });
        }
        let fixed = BROKER_KEYS.iter().map(|key| (key.name, key));
        let inherited = TOPIC_KEYS.iter().filter_map(|key| Some((key.broker_name?, &key.key)));
        for (name, key) in fixed.chain(inherited) {
            let mut values: Vec<_> = self.of_broker(name, key.default).collect();
            if name == "default.replication.factor" && self.broker.explicit(name).is_none() {
                set_default(&mut values, self.broker.default_replication_factor(self.image) as usize);
            }
            described.insert(
                name,
                Described { name, kind: Some(key.kind), is_read_only: dynamic_key(name).is_none(), values },
            );
        }
        for alias in ALIASES {
            described.insert(alias.name, self.describe_alias(alias, &described[alias.real]));
        }
        described.into_values().collect()
    }

    fn given(self, name: &'a str) -> Option<Value<'a>> {
        Some(Value { name, text: self.broker.given.get(name)?, source: Source::StaticBroker })
    }

    /// As in Kafka, an alias with a unit of its own shows what it was given, even if another spelling wins.
    fn describe_alias(self, alias: &'static Alias, real: &Described<'a>) -> Described<'a> {
        let name = alias.name;
        let (kind, values) = if alias.factor == 1 {
            (real.kind, real.values.iter().map(|value| Value { name, ..*value }).collect())
        } else {
            let default = alias.default.map(|text| Value { name, text, source: Source::Default });
            (Some(Alias::SCALED_KIND), self.given(name).into_iter().chain(default).collect())
        };
        Described { name, kind, is_read_only: true, values }
    }

    /// Describes only the keys that are set for all brokers.
    pub fn describe_cluster(self) -> Vec<Described<'a>> {
        let describe = |(name, text): (&'a String, &'a String)| {
            let values = vec![Value { name, text, source: Source::DynamicDefault }];
            Described { name, kind: dynamic_key(name).map(|key| key.kind), is_read_only: false, values }
        };
        self.image.cluster_configs.iter().map(describe).collect()
    }
}

/// Two defaults are counts of replicas that depend on the topic or the cluster, and neither is ever above 3.
fn set_default(values: &mut [Value<'_>], replica_count: usize) {
    values.last_mut().expect("there is a default").text = ["1", "2", "3"][replica_count - 1];
}

/// The broker's keys that can change while it runs are the throttles and the defaults for topics.
fn dynamic_key(name: &str) -> Option<&'static Key> {
    let throttle = || BROKER_KEYS.iter().find(|key| key.name == name && THROTTLED_RATES.contains(&name));
    TOPIC_KEYS.iter().find(|key| key.broker_name == Some(name)).map(|key| &key.key).or_else(throttle)
}

pub(crate) fn topic_key(name: &str) -> Result<&'static Key, Rejection> {
    let key = TOPIC_KEYS.iter().find(|key| key.key.name == name);
    let unknown = || Rejection::new(ErrorCode::InvalidConfig, format!("Unknown topic config name: {name:.200}"));
    key.map(|key| &key.key).ok_or_else(unknown)
}

/// As in Kafka, a key that the broker does not know is kept as it is, unless it is about security.
pub(crate) fn broker_key(name: &str) -> Result<&'static Key, Rejection> {
    const UNKNOWN: Key = Key { name: "", kind: Kind::Text, default: "" };
    if is_store_key(name)
        && let Some(key) = listener_key(name)
    {
        return Ok(key);
    }
    if let Some(key) = dynamic_key(name) {
        return Ok(key);
    }
    // Kerberos cannot be turned on, so nobody can take one of its keys for a protection that is in force.
    if (is_security_key(name) && !name.starts_with("sasl.kerberos."))
        || BROKER_KEYS.iter().any(|key| key.name == name)
        || ALIASES.iter().any(|alias| alias.name == name)
    {
        return Err(Rejection::new(
            ErrorCode::InvalidRequest,
            format!("Cannot update these configs dynamically: {name}"),
        ));
    }
    Ok(&UNKNOWN)
}

/// Returns the value as it is to be kept.
pub(crate) fn accept_value(name: &str, kind: Kind, value: Option<&str>) -> Result<String, Rejection> {
    let invalid = |message| Rejection::new(ErrorCode::InvalidConfig, message);
    let value = value.ok_or_else(|| invalid(format!("Null value not supported for configs: {name:.200}")))?.trim();
    if value.len() > i16::MAX as usize {
        return Err(invalid(format!("The value of {name:.200} is longer than 32,767 bytes.")));
    }
    kind.check(value)
        .map_err(|expected| invalid(format!("Invalid value {value:.200} for configuration {name}: it {expected}")))?;
    Ok(value.to_owned())
}
