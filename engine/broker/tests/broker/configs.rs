//! These tests read and change the configs of a topic, of one broker and of the whole cluster.

use std::thread;

use crate::support::*;

const THIS_BROKER: Resource<'_> = Resource(4, "1");
const CLUSTER: Resource<'_> = Resource(4, "");

/// Returns every value that is set for a key, each with its source. The first must be the one in effect.
fn layers(client: &mut Client, resource: Resource<'_>, key: &str) -> Vec<String> {
    let key = client.call(&resource.describe(&[key]).with_include_synonyms(true)).results.remove(0).configs.remove(0);
    assert_eq!((&key.value, key.config_source), (&key.synonyms[0].value, key.synonyms[0].source));
    let layers = key.synonyms.iter().map(|layer| {
        let source = ["?", "topic", "broker", "cluster", "file", "default"][layer.source as usize];
        format!("{source}: {}={}", layer.name, layer.value.as_deref().unwrap_or("hidden"))
    });
    layers.collect()
}

/// Returns the keys that were set on the resource itself.
fn overrides(client: &mut Client, resource: Resource<'_>) -> Vec<String> {
    let own_source = match resource {
        Resource(2, _) => 1,
        Resource(_, "") => 3,
        Resource(..) => 2,
    };
    let keys = client.call(&resource.describe(&[])).results.remove(0).configs.into_iter();
    let own = keys.filter(|key| key.config_source == own_source);
    own.map(|key| format!("{}={}", key.name, key.value.as_deref().unwrap_or("hidden"))).collect()
}

fn replace(client: &mut Client, request: &AlterConfigsRequest) -> Result<(), ErrorCode> {
    outcome(client.call(request).responses[0].error_code, ())
}

#[test]
fn the_most_specific_config_applies_at_once_and_after_a_kill() {
    on_each_setup(&["message.max.bytes=4000"], |broker| {
        let mut client = broker.connect();
        let topic = client.create("layered", 2, &[]);
        let assert_limit = |client: &mut Client, limit: usize| {
            let sizes = [limit, limit + 1].map(|size| batch(1, size - 70));
            assert_eq!(sizes[0].len(), limit);
            for index in 0..2 {
                assert_eq!(
                    sizes.each_ref().map(|batch| client.produce(&topic, index, batch).err()),
                    [None, Some(MessageTooLarge)]
                );
            }
        };
        let levels = [
            (CLUSTER, "message.max.bytes", 3_000),
            (THIS_BROKER, "message.max.bytes", 2_000),
            (topic.resource(), "max.message.bytes", 1_000),
        ];
        for (resource, key, limit) in levels {
            assert_limit(&mut client, limit + 1_000);
            assert_eq!(client.edit(resource, &[&format!("{key}={limit}")]), Ok(()));
            assert_limit(&mut broker.connect(), limit);
        }

        client = broker.restart(Stop::Kill);
        let all = [
            "topic: max.message.bytes=1000",
            "broker: message.max.bytes=2000",
            "cluster: message.max.bytes=3000",
            "file: message.max.bytes=4000",
            "default: message.max.bytes=1048588",
        ];
        assert_eq!(layers(&mut client, THIS_BROKER, "message.max.bytes"), all[1..]);
        assert_eq!(layers(&mut client, CLUSTER, "message.max.bytes"), all[2..3]);
        for (deleted, (resource, key, limit)) in levels.into_iter().rev().enumerate() {
            assert_eq!(layers(&mut client, topic.resource(), "max.message.bytes"), all[deleted..]);
            assert_limit(&mut client, limit);
            assert_eq!(client.edit(resource, &[key]), Ok(()));
        }
        assert_limit(&mut client, 4_000);
    });
}

#[test]
fn a_description_has_every_key_or_those_asked_for_with_their_types() {
    let broker = Broker::start(&["log.retention.hours=1"]);
    let mut client = broker.connect();
    let topic = client.create("described", 1, &[]);
    let all = client.call(&topic.resource().describe(&[])).results.remove(0).configs;
    assert_eq!(all.len(), 38);
    assert!(all.iter().all(|key| key.value.is_some() && key.synonyms.is_empty() && !key.read_only));
    assert_eq!(layers(&mut client, topic.resource(), "retention.ms")[0], "file: log.retention.ms=3600000");

    let asked = ["no.such.key", "log.cleanup.policy", "delete.topic.enable", "node.id", "log.retention.ms"];
    let keys = client.call(&THIS_BROKER.describe(&asked)).results.remove(0).configs;
    let keys =
        keys.iter().map(|key| (key.name.as_str(), key.value.as_deref().unwrap(), key.config_type, key.read_only));
    let boolean = 1;
    let int = 3;
    let long = 5;
    let list = 7;
    let expected = [
        ("delete.topic.enable", "true", boolean, true),
        ("log.cleanup.policy", "delete", list, false),
        ("log.retention.ms", "3600000", long, false),
        ("node.id", "1", int, true),
    ];
    assert_eq!(Vec::from_iter(keys), expected);
    assert_eq!(client.call(&CLUSTER.describe(&[])).results[0].configs, []);
}

#[test]
fn a_broker_describes_every_key_that_it_accepts_under_each_spelling() {
    let broker =
        Broker::start(&["node.id=1", "log.retention.hours=1", "log.preallocate=true", "plugin.password=secret"]);
    let keys = broker.connect().call(&THIS_BROKER.describe(&[])).results.remove(0).configs;
    let file = 4;
    let default = 5;
    for (name, value, source) in [
        ("broker.id", Some("1"), file),
        ("log.dir", Some("logwheel-data"), default),
        ("log.retention.hours", Some("1"), file),
        ("log.retention.minutes", None, default),
        ("log.roll.hours", Some("168"), default),
        ("plugin.password", None, file),
    ] {
        let key = keys.iter().find(|key| key.name.as_str() == name).expect(name);
        assert_eq!((key.value.as_deref(), key.config_source, key.read_only), (value, source, true), "{name}");
    }
    assert_eq!(broker.connect().setting(THIS_BROKER, "log.preallocate"), "true");
}

#[test]
fn alter_configs_replaces_all_configs_and_incremental_alter_configs_only_those_named() {
    let mut broker = Broker::start(&[]);
    let mut client = broker.connect();
    let topic = client.create("replaced", 1, &[]);
    let resources = [(topic.resource(), ""), (THIS_BROKER, "log."), (CLUSTER, "log.")];
    for (resource, prefix) in resources {
        let [by_size, by_time, policy] = ["retention.bytes=5000000", "retention.ms=60000", "cleanup.policy=compact"]
            .map(|setting| format!("{prefix}{setting}"));
        assert_eq!(replace(&mut client, &resource.replace(&[&by_size])), Ok(()));
        assert_eq!(client.edit(resource, &[&by_time]), Ok(()));
        assert_eq!(overrides(&mut client, resource), [by_size, by_time]);
        assert_eq!(replace(&mut client, &resource.replace(&[&policy])), Ok(()));
    }
    client = broker.restart(Stop::Kill);
    for (resource, prefix) in resources {
        assert_eq!(overrides(&mut client, resource), [format!("{prefix}cleanup.policy=compact")]);
        assert_eq!(client.produce(&topic, 0, &batch(1, 10)), Err(InvalidRecord), "compaction needs keys");
        assert_eq!(replace(&mut client, &resource.replace(&[])), Ok(()));
    }
    assert_eq!(client.produce(&topic, 0, &batch(1, 10)), Ok(0));
}

#[test]
fn items_are_appended_to_a_list_once_and_subtracted_from_it() {
    let broker = Broker::start(&[]);
    let mut client = broker.connect();
    let topic = client.create("listed", 1, &[]);
    for (resource, key) in
        [(topic.resource(), "cleanup.policy"), (THIS_BROKER, "log.cleanup.policy"), (CLUSTER, "log.cleanup.policy")]
    {
        let bad_value = if key == "cleanup.policy" { InvalidConfig } else { InvalidRequest };
        for (edit, result, list) in [
            ("+=compact", Ok(()), "delete,compact"),
            ("+=compact, delete", Ok(()), "delete,compact"),
            ("+=shred", Err(bad_value), "delete,compact"),
            ("-=delete,shred", Ok(()), "compact"),
            ("-=compact", Ok(()), ""),
        ] {
            assert_eq!(client.edit(resource, &[&format!("{key}{edit}")]), result, "{resource:?} {edit}");
            assert_eq!(client.setting(resource, key), list, "{resource:?} {edit}");
        }
    }
}

#[test]
fn appends_that_race_are_all_kept() {
    const KEY: &str = "leader.replication.throttled.replicas";
    let broker = Broker::start(&[]);
    let topic = &broker.connect().create("raced", 1, &[]);
    let items = Vec::from_iter((0..8).map(|partition| format!("{partition}:1")));
    let mut clients = Vec::from_iter(items.iter().map(|_| broker.connect()));
    thread::scope(|scope| {
        for (client, item) in clients.iter_mut().zip(&items) {
            scope.spawn(move || assert_eq!(client.edit(topic.resource(), &[&format!("{KEY}+={item}")]), Ok(())));
        }
    });
    let list = clients[0].setting(topic.resource(), KEY);
    let mut kept: Vec<_> = list.split(',').collect();
    kept.sort_unstable();
    assert_eq!(kept, items);
}

#[test]
fn a_change_with_one_mistake_or_for_validation_only_changes_nothing() {
    let broker = Broker::start(&[]);
    let mut client = broker.connect();
    let topic = client.create("careful", 1, &["segment.ms=60000"]);
    let own = topic.resource();
    for (resource, setting, expected) in [
        (own, "retention.mss=1", InvalidConfig),
        (own, "log.retention.ms=1", InvalidConfig),
        (own, "retention.ms=soon", InvalidConfig),
        (own, "retention.ms=-2", InvalidConfig),
        (own, "segment.bytes=1048575", InvalidConfig),
        (own, "min.cleanable.dirty.ratio=NaN", InvalidConfig),
        (own, "compression.type=gzip", InvalidRequest),
        (THIS_BROKER, "log.retention.ms=soon", InvalidRequest),
        (THIS_BROKER, "node.id=2", InvalidRequest),
        (THIS_BROKER, "sasl.enabled.mechanisms=GSSAPI", InvalidRequest),
        (CLUSTER, "log.retention.hours=1", InvalidRequest),
        (Resource(2, "absent"), "retention.ms=1", UnknownTopicOrPartition),
        (Resource(4, "2"), "log.retention.ms=1", InvalidRequest),
        (Resource(4, "one"), "log.retention.ms=1", InvalidRequest),
        (Resource(99, "careful"), "retention.ms=1", InvalidRequest),
    ] {
        let settings = ["compression.type=lz4", setting];
        for validate_only in [false, true] {
            let old = replace(&mut client, &resource.replace(&settings).with_validate_only(validate_only));
            let new = client.call(&resource.edit(&settings).with_validate_only(validate_only)).responses.remove(0);
            assert_eq!([old, outcome(new.error_code, ())], [Err(expected); 2], "{resource:?} {setting}");
            assert!(new.error_message.is_some_and(|message| !message.is_empty()));
        }
    }
    assert_eq!(client.edit(own, &["retention.ms+=1"]), Err(InvalidConfig));
    let mut without_value = own.edit(&["segment.ms=1"]);
    without_value.resources[0].configs[0].value = None;
    assert_eq!(client.call(&without_value).responses[0].error_code, InvalidRequest.code());
    for resource in [own, THIS_BROKER, CLUSTER] {
        assert_eq!(client.edit(resource, &["no.such.key", "node.id"]), Ok(()), "what is not set may be deleted");
        let valid = ["compression.type=lz4"];
        assert_eq!(replace(&mut client, &resource.replace(&valid).with_validate_only(true)), Ok(()));
        assert_eq!(client.call(&resource.edit(&valid).with_validate_only(true)).responses[0].error_code, 0);
    }
    let left = [own, THIS_BROKER, CLUSTER].map(|resource| overrides(&mut client, resource).join(" "));
    assert_eq!(left, ["segment.ms=60000", "", ""]);
}

#[test]
fn a_broker_keeps_a_kerberos_key() {
    const KEY: &str = "sasl.kerberos.min.time.before.relogin";
    let broker = Broker::start(&[]);
    let mut client = broker.connect();
    assert_eq!(client.edit(THIS_BROKER, &[&format!("{KEY}=58000")]), Ok(()));
    assert_eq!(layers(&mut client, THIS_BROKER, KEY), [format!("broker: {KEY}=hidden")]);
}

#[test]
fn a_broker_keeps_a_key_that_it_does_not_know_and_hides_its_value() {
    let broker = Broker::start(&[]);
    let mut client = broker.connect();
    assert_eq!(client.edit(THIS_BROKER, &["plugin.password=secret"]), Ok(()));
    assert_eq!(layers(&mut client, THIS_BROKER, "plugin.password"), ["broker: plugin.password=hidden"]);
    assert!(client.call(&THIS_BROKER.describe(&["plugin.password"])).results[0].configs[0].is_sensitive);
    assert_eq!(client.edit(THIS_BROKER, &["plugin.password"]), Ok(()));
    assert_eq!(overrides(&mut client, THIS_BROKER), [""; 0]);

    let topic = client.create("apart", 1, &[]);
    assert_eq!(client.edit(THIS_BROKER, &["remote.storage.enable=true"]), Ok(()));
    assert_eq!(client.setting(topic.resource(), "remote.storage.enable"), "false");
}

#[test]
fn the_min_compaction_lag_may_not_exceed_the_max() {
    let broker = Broker::start(&[]);
    let mut client = broker.connect();
    let [min, max] = ["min.compaction.lag.ms=10", "max.compaction.lag.ms=9"];
    let created = client.call(&create_topics([new_topic("lagging", 1, &[min, max])]));
    assert_eq!(created.topics[0].error_code, InvalidConfig.code());
    let topic = client.create("lagging", 1, &[min]);
    assert_eq!(client.edit(topic.resource(), &[max]), Err(InvalidConfig));
    assert_eq!(replace(&mut client, &topic.resource().replace(&[max])), Ok(()));
    assert_eq!(client.edit(topic.resource(), &[min, "max.compaction.lag.ms"]), Ok(()));
}
