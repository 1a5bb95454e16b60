use std::{collections::BTreeMap, time::Duration};

use logwheel_protocol::{Codec, batch::TimestampPolicy};
use logwheel_replica::{FlushPolicy, ReplicaConfig};

use super::{
    keys::{BROKER_KEYS, TOPIC_KEYS},
    layers::Source,
    *,
};

/// Settings are set apart by semicolons.
fn pairs(settings: &str) -> impl Iterator<Item = (String, String)> {
    settings.split_terminator("; ").map(|pair| pair.split_once('=').unwrap()).map(|(k, v)| (k.into(), v.into()))
}

fn broker(settings: &str) -> BrokerConfig {
    BrokerConfig::new(pairs(settings)).unwrap().0
}

fn topic(broker_settings: &str, own: &str) -> TopicConfig {
    TopicConfig::resolve(&pairs(own).collect(), Layers { broker: &broker(broker_settings), image: &Default::default() })
}

#[test]
fn every_default_passes_its_own_check() {
    for key in BROKER_KEYS.iter().chain(TOPIC_KEYS.iter().map(|topic| &topic.key)) {
        assert_eq!(key.kind.check(key.default), Ok(()), "{}", key.name);
    }
}

#[test]
fn the_defaults_are_kafkas_but_listen_on_loopback() {
    let (config, warnings) = BrokerConfig::new([]).unwrap();
    assert_eq!(warnings, [""; 0]);
    assert_eq!(config.listeners[0].bind.to_string(), "127.0.0.1:9092");
    assert_eq!((config.max_request_bytes, config.max_fetch_bytes), (100 << 20, 55 << 20));
    assert_eq!((config.io_mode, config.max_idle), (IoMode::Ring, Duration::from_secs(600)));

    let TopicConfig { replica: ReplicaConfig { log, flush }, validation, .. } = topic("", "");
    assert_eq!((log.segment_bytes, log.retention_ms, log.retention_bytes), (1 << 30, Some(7 * 86_400_000), None));
    assert_eq!((validation.max_batch_bytes, validation.codec, validation.require_keys), (1_048_588, None, false));
    assert_eq!(validation.timestamps, TimestampPolicy::CreateTime { before_max_ms: i64::MAX, after_max_ms: 3_600_000 });
    assert_eq!(flush, FlushPolicy::DEFAULT);
}

#[test]
fn a_later_setting_wins_and_so_does_a_real_key_over_its_alias() {
    assert_eq!(broker("num.partitions=many; num.partitions=3").default_partitions, 3);
    assert_eq!((broker("broker.id=4").node_id, broker("node.id=5; broker.id=4").node_id), (4, 5));
    let retention = |settings| topic(settings, "").replica.log.retention_ms;
    assert_eq!(retention("log.retention.hours=2"), Some(7_200_000));
    assert_eq!(retention("log.retention.minutes=1; log.retention.hours=2"), Some(60_000));
    assert_eq!(retention("log.retention.ms=5; log.retention.minutes=1"), Some(5));
    assert_eq!(retention("log.retention.hours=-1"), None);
}

#[test]
fn minus_one_lifts_a_limit() {
    let config = broker("queued.max.request.bytes=-1; connections.max.idle.ms=-1");
    assert_eq!((config.max_queued_bytes, config.max_idle), (usize::MAX, Duration::MAX));
}

#[test]
fn a_setting_that_cannot_be_obeyed_is_named_with_what_would_do() {
    for (settings, message) in [
        ("num.partitions=0", r#"num.partitions: must be a whole number from 1 to 10000, not "0""#),
        ("io.mode=fast", r#"io.mode: must be one of: ring, hybrid, not "fast""#),
        ("delete.topic.enable=yes", r#"delete.topic.enable: must be true or false, not "yes""#),
        (
            "log.roll.ms=5 # short",
            r#"log.roll.ms: must be a whole number, at least 1, not "5 # short" (a comment must have a line of its own)"#,
        ),
        ("log.retention.hours=1.5", r#"log.retention.hours: must be a whole number from -1 to 2147483647, not "1.5""#),
        ("log.dirs= , ", "log.dirs: names no directory"),
        ("process.roles=controller", "process.roles: is controller alone, and controller.quorum.voters is not set"),
        ("controller.quorum.voters=1@a:1,1@b:1", "controller.quorum.voters: \"1@b:1\" repeats an id or an address"),
        ("controller.quorum.voters=a:9093", "controller.quorum.voters: \"a:9093\" is not of the form ID@HOST:PORT"),
        (
            "controller.quorum.bootstrap.servers=a:1,2@b:1",
            "controller.quorum.bootstrap.servers: \"2@b:1\" is not of the form HOST:PORT",
        ),
        ("listeners=localhost:9092", r#"listeners: "localhost:9092" is not of the form PLAINTEXT://HOST:PORT"#),
        (
            "listeners=PLAINTEXT://a:1,plaintext://b:2",
            "listeners: two are named PLAINTEXT: give each a name of its own",
        ),
        (
            "listeners=CONTROLLER://a:1,CONTROLLER://b:2",
            "listeners: two are named CONTROLLER: give each a name of its own",
        ),
        ("advertised.listeners=A://a:1,A://b:2", "advertised.listeners: two are named A: give each a name of its own"),
        (
            "listeners=OUT://:1; listener.security.protocol.map=out:sasl_ssl",
            "listener.name.out.ssl.keystore.location: the listener OUT has TLS, and needs a key store",
        ),
        (
            "listeners=CONTROLLER://:9093; controller.listener.names=CONTROLLER",
            "listeners: none is for clients: add one such as PLAINTEXT://127.0.0.1:9092",
        ),
    ] {
        assert_eq!(BrokerConfig::new(pairs(settings)).err().unwrap().to_string(), message);
    }
}

#[test]
fn a_setting_without_effect_gets_one_warning_and_a_near_miss_a_suggestion() {
    let settings = "num.io.threads=8; num.io.threads=9; num.partition=3; segment.bytes=1048576";
    assert_eq!(
        BrokerConfig::new(pairs(settings)).unwrap().1,
        [
            "num.io.threads has no effect here",
            "num.partition has no effect here; did you mean num.partitions?",
            "segment.bytes has no effect here; did you mean log.segment.bytes?",
        ]
    );
}

#[test]
fn each_client_listener_is_paired_with_what_it_advertises() {
    let config = broker(
        "listeners=IN://0.0.0.0:1, out://[::1]:2, CONTROLLER://:3; advertised.listeners=OUT://kafka.example:4; \
         controller.listener.names=CONTROLLER",
    );
    let listeners = config.listeners.iter().map(|listener| format!("{} as {}", listener.bind, listener.advertised));
    assert_eq!(Vec::from_iter(listeners), ["0.0.0.0:1 as :1", "[::1]:2 as kafka.example:4"]);
}

#[test]
fn a_topics_own_setting_wins_over_the_brokers_which_wins_over_the_default() {
    let config = broker("log.roll.ms=5; message.max.bytes=6");
    let own = BTreeMap::from_iter(pairs("segment.ms=7"));
    let layers = Layers { broker: &config, image: &Default::default() };
    let topic = logwheel_cluster::Topic::new("t".into(), Default::default(), Vec::new(), own.clone());
    let described = layers.describe_topic(&topic);
    let find =
        |name| described.iter().find(|key| key.name == name).map(|key| (key.values[0].text, key.values[0].source));
    assert_eq!(find("segment.ms"), Some(("7", Source::Topic)));
    assert_eq!(find("max.message.bytes"), Some(("6", Source::StaticBroker)));
    assert_eq!(find("cleanup.policy"), Some(("delete", Source::Default)));
    let resolved = TopicConfig::resolve(&own, layers);
    assert_eq!((resolved.replica.log.segment_ms, resolved.validation.max_batch_bytes), (7, 6));
}

#[test]
fn a_compacted_topic_needs_keys_and_expires_only_if_it_also_deletes() {
    let outcome =
        |own| (topic("", own).validation.require_keys, topic("log.retention.ms=9", own).replica.log.retention_ms);
    assert_eq!(outcome("cleanup.policy=compact"), (true, None));
    assert_eq!(outcome("cleanup.policy=compact, delete"), (true, Some(9)));
}

#[test]
fn a_topic_may_choose_its_codec() {
    assert_eq!(topic("compression.type=lz4", "").validation.codec, Some(Codec::Lz4));
    assert_eq!(topic("compression.type=lz4", "compression.type=uncompressed").validation.codec, Some(Codec::None));
}
