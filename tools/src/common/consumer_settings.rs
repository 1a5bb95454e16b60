//! A consumer's settings, from Java's properties and with Java's defaults.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use logwheel_client::{Assignor, ClientKind, ConsumerOptions, EARLIEST, GroupProtocol, LATEST, Subscription};

use super::{
    flags::{Pairs, configure, without_producer_keys},
    warnings::{warn_of_out_of_range, warn_of_outage},
};

/// With much less, a consumer that only waits for records would count as stalled, and never stay in its group.
const MIN_MAX_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Only the consumer tools read these keys.
const OWN_KEYS: [&str; 9] = [
    "auto.offset.reset",
    "check.crcs",
    "group.id",
    "group.instance.id",
    "group.protocol",
    "group.remote.assignor",
    "partition.assignment.strategy",
    "receive.buffer.bytes",
    "socket.receive.buffer.bytes",
];

pub struct ConsumerSettings {
    pub options: ConsumerOptions,
    /// It has no topics yet, and its group is empty if none is named.
    pub subscription: Subscription,
}

/// No error quotes a value, since a stray backslash may have joined a line with a password to it.
struct OwnValues(BTreeMap<String, String>);

impl ConsumerSettings {
    pub fn new(mut pairs: Pairs) -> Result<Self> {
        let mut own = OwnValues(BTreeMap::new());
        own.0.extend(pairs.extract_if(.., |(key, _)| OWN_KEYS.contains(&key.as_str())));
        let (properties, mut endpoint) = configure(without_producer_keys(pairs), &ClientKind::Native)?;
        endpoint.reply_timeout = properties.producer.request_timeout;
        ensure!(!endpoint.reply_timeout.is_zero(), "request.timeout.ms must be more than 0");
        let config = properties.consumer;
        let group = own.get("group.id").unwrap_or_default().to_owned();
        let subscription = Subscription {
            instance_id: own.get("group.instance.id").map(str::to_owned),
            assignors: own.assignors()?,
            remote_assignor: own.get("group.remote.assignor").map(str::to_owned),
            ..Subscription::new(group, Vec::new(), own.protocol()?, config.group.clone())
        };
        ensure!(
            subscription.protocol == GroupProtocol::Consumer || subscription.remote_assignor.is_none(),
            "group.remote.assignor needs group.protocol=consumer"
        );
        ensure!(
            subscription.protocol == GroupProtocol::Classic || own.get("partition.assignment.strategy").is_none(),
            "with group.protocol=consumer, set group.remote.assignor in place of partition.assignment.strategy"
        );
        ensure!(
            subscription.protocol == GroupProtocol::Consumer
                || config.group.heartbeat_interval < config.group.session_timeout,
            "heartbeat.interval.ms must be less than session.timeout.ms"
        );
        ensure!(
            config.group.max_poll_interval >= MIN_MAX_POLL_INTERVAL,
            "max.poll.interval.ms must be at least {}",
            MIN_MAX_POLL_INTERVAL.as_millis()
        );
        let options = ConsumerOptions {
            endpoint,
            config,
            offset_reset: own.offset_reset()?,
            checks_crcs: own.word("check.crcs", "true").parse().ok().context("check.crcs must be true or false")?,
            receive_buffer_bytes: own.receive_buffer_bytes()?,
            on_outage: warn_of_outage,
            on_out_of_range: warn_of_out_of_range,
        };
        Ok(Self { options, subscription })
    }
}

impl OwnValues {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    fn word(&self, key: &str, default: &str) -> String {
        self.get(key).unwrap_or(default).to_ascii_lowercase()
    }

    fn protocol(&self) -> Result<GroupProtocol> {
        let asked = self.word("group.protocol", "classic");
        let known = [GroupProtocol::Classic, GroupProtocol::Consumer].into_iter().find(|known| known.name() == asked);
        known.context("group.protocol must be classic or consumer")
    }

    /// librdkafka's words are taken too.
    fn offset_reset(&self) -> Result<Option<i64>> {
        Ok(match self.word("auto.offset.reset", "latest").as_str() {
            "earliest" | "smallest" | "beginning" => Some(EARLIEST),
            "latest" | "largest" | "end" => Some(LATEST),
            "none" | "error" => None,
            _ => bail!("auto.offset.reset must be earliest, latest or none"),
        })
    }

    fn assignors(&self) -> Result<Vec<Assignor>> {
        let Some(classes) = self.get("partition.assignment.strategy") else { return Ok(Assignor::ALL.to_vec()) };
        let assignor = |class: &str| {
            let name = class.trim().rsplit('.').next().unwrap_or_default();
            Assignor::ALL.into_iter().find(|known| [known.name(), known.java_class()].contains(&name))
        };
        classes.split(',').map(assignor).collect::<Option<_>>().context(
            "partition.assignment.strategy must list RangeAssignor, RoundRobinAssignor or CooperativeStickyAssignor",
        )
    }

    /// Java's -1 and librdkafka's 0 leave the size to the kernel.
    fn receive_buffer_bytes(&self) -> Result<Option<usize>> {
        let text = self.get("socket.receive.buffer.bytes").or(self.get("receive.buffer.bytes")).unwrap_or("0");
        let bytes: i32 =
            text.parse().ok().context("the receive buffer's size must be a number of bytes under 2 GiB")?;
        Ok((bytes > 0).then_some(bytes as usize))
    }
}
