//! Every key, with its type and its default.

use logwheel_groups::Assignor;

use super::kind::{Kind, int, long};

const STANDARD_AUTHORIZER: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
const RACK_AWARE_SELECTOR: &str = "org.apache.kafka.common.replica.RackAwareReplicaSelector";
const LONG_MAX: &str = "9223372036854775807";

pub(crate) const LEADER_THROTTLED_RATE: &str = "leader.replication.throttled.rate";
pub(crate) const FOLLOWER_THROTTLED_RATE: &str = "follower.replication.throttled.rate";
pub(crate) const LOG_DIRS_THROTTLED_RATE: &str = "replica.alter.log.dirs.io.max.bytes.per.second";
pub(crate) const LEADER_THROTTLED_REPLICAS: &str = "leader.replication.throttled.replicas";
pub(crate) const FOLLOWER_THROTTLED_REPLICAS: &str = "follower.replication.throttled.replicas";
/// Beside the defaults for topics, these are the broker's keys that can change while it runs.
pub(super) const THROTTLED_RATES: [&str; 3] = [LEADER_THROTTLED_RATE, FOLLOWER_THROTTLED_RATE, LOG_DIRS_THROTTLED_RATE];

#[derive(Debug)]
pub(crate) struct Key {
    pub name: &'static str,
    pub kind: Kind,
    pub default: &'static str,
}

#[derive(Debug)]
pub(crate) struct TopicKey {
    pub key: Key,
    /// A topic that does not set its key takes the value of this broker key.
    pub broker_name: Option<&'static str>,
    /// A key without effect is still checked and kept, for the tools that set them.
    pub has_effect: bool,
}

/// Kafka also reads a broker's key under this spelling.
#[derive(Debug)]
pub(crate) struct Alias {
    pub name: &'static str,
    pub real: &'static str,
    /// The real key's value is this many times the alias's.
    pub factor: i64,
    /// DescribeConfigs shows this for an alias with a unit of its own that is not set.
    pub default: Option<&'static str>,
}

impl Alias {
    /// An alias with a unit of its own has this kind, and any other that of its real key.
    pub const SCALED_KIND: Kind = int(-1);
}

pub(super) const fn key(name: &'static str, kind: Kind, default: &'static str) -> Key {
    Key { name, kind, default }
}

const fn topic_key(name: &'static str, broker_name: &'static str, kind: Kind, default: &'static str) -> TopicKey {
    TopicKey { key: key(name, kind, default), broker_name: Some(broker_name), has_effect: true }
}

const fn throttled_replicas(name: &'static str) -> TopicKey {
    TopicKey { key: key(name, Kind::Replicas, ""), broker_name: None, has_effect: true }
}

const fn without_effect(
    name: &'static str,
    broker_name: Option<&'static str>,
    kind: Kind,
    default: &'static str,
) -> TopicKey {
    TopicKey { key: key(name, kind, default), broker_name, has_effect: false }
}

#[rustfmt::skip]
pub(crate) const BROKER_KEYS: &[Key] = &[
    key("advertised.listeners", Kind::Text, ""),
    key("allow.everyone.if.no.acl.found", Kind::Boolean, "false"),
    key("authorizer.class.name", Kind::OneOf(&["", STANDARD_AUTHORIZER]), ""),
    key("auto.create.topics.enable", Kind::Boolean, "true"),
    key("auto.leader.rebalance.enable", Kind::Boolean, "true"),
    key("batch.max.decompressed.bytes", int(1), "33554432"),
    key("broker.heartbeat.interval.ms", int(1), "2000"),
    key("broker.rack", Kind::Text, ""),
    key("broker.session.timeout.ms", int(100), "9000"),
    key("cluster.id", Kind::Text, ""),
    key("connection.failed.authentication.delay.ms", int(0), "100"),
    key("connections.max.idle.ms", long(-1), "600000"),
    key("connections.max.login.ms", int(1), "30000"),
    key("controller.listener.names", Kind::Text, ""),
    key("controller.quorum.bootstrap.servers", Kind::Text, ""),
    key("controller.quorum.voters", Kind::Text, ""),
    key("default.replication.factor", Kind::Number(1, i16::MAX as i64), "3"),
    key("delete.topic.enable", Kind::Boolean, "true"),
    key("fetch.max.bytes", int(1024), "57671680"),
    key(FOLLOWER_THROTTLED_RATE, long(1), LONG_MAX),
    key("group.consumer.assignors", Kind::ListOf(&Assignor::NAMES), "uniform,range"),
    key("group.consumer.heartbeat.interval.ms", int(1), "5000"),
    key("group.consumer.max.heartbeat.interval.ms", int(1), "15000"),
    key("group.consumer.max.session.timeout.ms", int(1), "60000"),
    key("group.consumer.max.size", int(1), "10000"),
    key("group.consumer.migration.policy", Kind::OneOf(&["bidirectional", "upgrade", "downgrade", "disabled"]), "bidirectional"),
    key("group.consumer.min.heartbeat.interval.ms", int(1), "5000"),
    key("group.consumer.min.session.timeout.ms", int(1), "45000"),
    key("group.consumer.session.timeout.ms", int(1), "45000"),
    key("group.initial.rebalance.delay.ms", int(0), "3000"),
    key("group.max.session.timeout.ms", int(1), "1800000"),
    key("group.max.size", int(1), "2147483647"),
    key("group.min.session.timeout.ms", int(1), "6000"),
    key("inter.broker.listener.name", Kind::Text, ""),
    key("io.mode", Kind::OneOf(&["ring", "hybrid"]), "ring"),
    key("java.security.auth.login.config", Kind::Text, ""),
    key("leader.imbalance.check.interval.seconds", int(1), "300"),
    key(LEADER_THROTTLED_RATE, long(1), LONG_MAX),
    key("listener.security.protocol.map", Kind::Text, ""),
    key("listeners", Kind::Text, "PLAINTEXT://127.0.0.1:9092"),
    key("log.cleaner.backoff.ms", long(0), "15000"),
    key("log.dirs", Kind::Text, "logwheel-data"),
    key("log.flush.offset.checkpoint.interval.ms", int(1), "60000"),
    key("log.retention.check.interval.ms", long(1), "300000"),
    key("log.scrub.bytes.per.second", long(0), "4194304"),
    key("log.scrub.interval.ms", long(1), "3600000"),
    key("max.connection.creation.rate", int(1), "2147483647"),
    key("max.connections", int(1), "2147483647"),
    key("max.connections.before.login", int(1), "1000"),
    key("max.connections.per.ip", int(0), "2147483647"),
    key("max.incremental.fetch.session.cache.slots", int(0), "1000"),
    key("metadata.log.dir", Kind::Text, ""),
    key("metrics.listen", Kind::Text, ""),
    key("metrics.max.lag.series", int(0), "20000"),
    key("node.id", int(0), "1"),
    key("num.partitions", Kind::Number(1, 10_000), "1"),
    key("offset.metadata.max.bytes", Kind::Number(0, i16::MAX as i64), "4096"),
    key("offsets.commit.timeout.ms", int(1), "5000"),
    key("offsets.retention.check.interval.ms", long(1), "600000"),
    key("offsets.retention.minutes", int(1), "10080"),
    key("offsets.topic.num.partitions", Kind::Number(1, 10_000), "50"),
    key("offsets.topic.replication.factor", Kind::Number(1, i16::MAX as i64), "3"),
    // A coordinator replays the whole of its last segment, which compaction leaves alone. Kafka's is 100 MiB.
    key("offsets.topic.segment.bytes", int(1 << 20), "8388608"),
    key("process.roles", Kind::ListOf(&["broker", "controller"]), ""),
    key("producer.id.expiration.check.interval.ms", int(1), "600000"),
    key("producer.id.expiration.ms", int(1), "86400000"),
    key("queued.max.request.bytes", long(-1), "268435456"),
    key(LOG_DIRS_THROTTLED_RATE, long(1), LONG_MAX),
    key("replica.fetch.max.bytes", int(0), "1048576"),
    key("replica.fetch.response.max.bytes", int(0), "10485760"),
    key("replica.fetch.wait.max.ms", int(1), "500"),
    key("replica.lag.time.max.ms", int(100), "30000"),
    key("replica.selector.class", Kind::OneOf(&["", RACK_AWARE_SELECTOR]), ""),
    key("replica.socket.timeout.ms", int(1), "10000"),
    key("sasl.mechanism.controller.protocol", Kind::Text, "GSSAPI"),
    key("sasl.mechanism.inter.broker.protocol", Kind::Text, "GSSAPI"),
    key("sasl.scram.initial.password", Kind::Password, ""),
    key("sasl.scram.initial.user", Kind::Text, ""),
    // Every connection that has not logged in may hold a frame of this size. Kafka's is 512 KiB.
    key("sasl.server.max.receive.size", int(1), "65536"),
    key("security.inter.broker.protocol", Kind::Text, ""),
    key("socket.listen.backlog.size", int(1), "4096"),
    key("socket.receive.buffer.bytes", int(-1), "-1"),
    key("socket.request.max.bytes", int(1), "104857600"),
    key("socket.send.buffer.bytes", int(-1), "-1"),
    key("socket.tcp.congestion", Kind::Text, ""),
    key("super.users", Kind::Text, ""),
    key("transaction.abort.timed.out.transaction.cleanup.interval.ms", int(1), "10000"),
    key("transaction.max.partitions", int(1), "10000"),
    key("transaction.max.timeout.ms", int(1), "900000"),
    key("transaction.remove.expired.transaction.cleanup.interval.ms", int(1), "3600000"),
    key("transaction.state.log.min.isr", int(1), "2"),
    key("transaction.state.log.num.partitions", Kind::Number(1, 10_000), "50"),
    key("transaction.state.log.replication.factor", Kind::Number(1, i16::MAX as i64), "3"),
    key("transaction.state.log.segment.bytes", int(1 << 20), "8388608"),
    key("transactional.id.expiration.ms", int(1), "604800000"),
    key("transactional.id.max.count", int(1), "1000000"),
];

/// Where several spellings are set, the real key wins, and then the earlier here.
pub(crate) const ALIASES: &[Alias] = &[
    Alias { name: "broker.id", real: "node.id", factor: 1, default: None },
    Alias { name: "log.dir", real: "log.dirs", factor: 1, default: None },
    Alias { name: "log.retention.minutes", real: "log.retention.ms", factor: 60_000, default: None },
    Alias { name: "log.retention.hours", real: "log.retention.ms", factor: 3_600_000, default: Some("168") },
    Alias { name: "log.roll.hours", real: "log.roll.ms", factor: 3_600_000, default: Some("168") },
];

const CODECS: Kind = Kind::OneOf(&["uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"]);
const TIMESTAMP_TYPES: Kind = Kind::OneOf(&["CreateTime", "LogAppendTime"]);

#[rustfmt::skip]
pub(crate) const TOPIC_KEYS: &[TopicKey] = &[
    topic_key("cleanup.policy", "log.cleanup.policy", Kind::ListOf(&["compact", "delete"]), "delete"),
    without_effect("compression.gzip.level", Some("compression.gzip.level"), Kind::Number(-1, 9), "-1"),
    without_effect("compression.lz4.level", Some("compression.lz4.level"), Kind::Number(1, 17), "9"),
    topic_key("compression.type", "compression.type", CODECS, "producer"),
    without_effect("compression.zstd.level", Some("compression.zstd.level"), Kind::Number(-131_072, 22), "3"),
    topic_key("delete.retention.ms", "log.cleaner.delete.retention.ms", long(0), "86400000"),
    without_effect("errors.deadletterqueue.group.enable", None, Kind::Boolean, "false"),
    without_effect("file.delete.delay.ms", Some("log.segment.delete.delay.ms"), long(0), "60000"),
    topic_key("flush.messages", "log.flush.interval.messages", long(1), LONG_MAX),
    topic_key("flush.ms", "log.flush.interval.ms", long(0), LONG_MAX),
    throttled_replicas(FOLLOWER_THROTTLED_REPLICAS),
    topic_key("index.interval.bytes", "log.index.interval.bytes", int(0), "4096"),
    throttled_replicas(LEADER_THROTTLED_REPLICAS),
    without_effect("local.retention.bytes", Some("log.local.retention.bytes"), long(-2), "-2"),
    without_effect("local.retention.ms", Some("log.local.retention.ms"), long(-2), "-2"),
    topic_key("max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms", long(1), LONG_MAX),
    without_effect("max.decompressed.message.bytes", Some("max.decompressed.message.bytes"), int(1), "2147483639"),
    topic_key("max.message.bytes", "message.max.bytes", int(0), "1048588"),
    topic_key("message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms", long(0), "3600000"),
    topic_key("message.timestamp.before.max.ms", "log.message.timestamp.before.max.ms", long(0), LONG_MAX),
    topic_key("message.timestamp.type", "log.message.timestamp.type", TIMESTAMP_TYPES, "CreateTime"),
    topic_key("min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio", Kind::Ratio, "0.5"),
    topic_key("min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms", long(0), "0"),
    topic_key("min.insync.replicas", "min.insync.replicas", int(1), "1"),
    without_effect("preallocate", Some("log.preallocate"), Kind::Boolean, "false"),
    without_effect("remote.copy.lag.bytes", Some("log.remote.copy.lag.bytes"), long(-1), "-1"),
    without_effect("remote.copy.lag.ms", Some("log.remote.copy.lag.ms"), long(-1), "0"),
    without_effect("remote.log.copy.disable", None, Kind::Boolean, "false"),
    without_effect("remote.log.delete.on.disable", None, Kind::Boolean, "false"),
    without_effect("remote.storage.enable", None, Kind::OneOf(&["false"]), "false"),
    topic_key("retention.bytes", "log.retention.bytes", long(i64::MIN), "-1"),
    topic_key("retention.ms", "log.retention.ms", long(-1), "604800000"),
    topic_key("segment.bytes", "log.segment.bytes", int(1 << 20), "1073741824"),
    topic_key("segment.index.bytes", "log.index.size.max.bytes", int(4), "10485760"),
    without_effect("segment.jitter.ms", Some("log.roll.jitter.ms"), long(0), "0"),
    topic_key("segment.ms", "log.roll.ms", long(1), "604800000"),
    topic_key("unclean.leader.election.enable", "unclean.leader.election.enable", Kind::Boolean, "false"),
    topic_key("write.caching", "log.write.caching", Kind::Boolean, "false"),
];

/// `name` must be one of [`BROKER_KEYS`].
pub(super) fn broker_default(name: &str) -> &'static str {
    BROKER_KEYS.iter().find(|key| key.name == name).expect("the key is listed").default
}
