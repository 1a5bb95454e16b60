//! What a topic's config makes an acknowledgement wait for, and which config gives the `--durability` that was asked
//! for.
//!
//! A broker is known only by the keys that DescribeConfigs lists for its topics. Logwheel and Redpanda have
//! `write.caching`. Apache Kafka and Logwheel's first release have only `flush.messages`.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use logwheel_client::Acks;
use logwheel_report::{AckWait, Durability};

pub type TopicConfig = BTreeMap<String, String>;

const WRITE_CACHING: &str = "write.caching";
const FLUSH_MESSAGES: &str = "flush.messages";
/// This is Kafka's default, with which no count of records causes a sync.
const NEVER_FLUSH: &str = "9223372036854775807";

/// Returns what an acknowledgement waits for on a topic with this effective config.
pub fn ack_wait(effective: &TopicConfig, acks: Acks) -> AckWait {
    match (acks, flushes_every_append(effective), caches_writes(effective)) {
        (Acks::None, ..) => AckWait::Nothing,
        (_, Some(true), _) | (Acks::All, _, Some(false)) => AckWait::Disk,
        (_, _, Some(_)) => AckWait::Cache,
        (_, Some(false), None) if !effective.contains_key(WRITE_CACHING) => AckWait::Cache,
        _ => AckWait::Unknown,
    }
}

/// Refuses a `--topic-config` that contradicts the durability on any broker.
pub fn check_topic_config(durability: Durability, given: &TopicConfig) -> Result<()> {
    let key = match durability {
        Durability::Cache if flushes_every_append(given) == Some(true) => FLUSH_MESSAGES,
        Durability::Cache if caches_writes(given) == Some(false) => WRITE_CACHING,
        Durability::Disk if caches_writes(given) == Some(true) => WRITE_CACHING,
        _ => return Ok(()),
    };
    bail!("--durability {} contradicts the topic config {key}={}; leave one of them out", durability.name(), given[key])
}

/// Returns what to add to the `given` config. `effective` is what the broker lists for a topic that has only that.
pub fn config_to_add(durability: Durability, given: &TopicConfig, effective: &TopicConfig) -> Result<TopicConfig> {
    if durability == Durability::Default {
        return Ok(TopicConfig::new());
    }
    let name = durability.name();
    let has_write_caching = effective.contains_key(WRITE_CACHING);
    ensure!(
        has_write_caching || effective.contains_key(FLUSH_MESSAGES),
        "--durability {name} cannot be set, since the broker lists neither {WRITE_CACHING} nor {FLUSH_MESSAGES} for \
         its topics; use --durability default"
    );
    let mut added = Vec::new();
    if has_write_caching {
        added.push((WRITE_CACHING, if durability == Durability::Cache { "true" } else { "false" }));
    } else if durability == Durability::Disk {
        added.push((FLUSH_MESSAGES, "1"));
    }
    if durability == Durability::Cache && flushes_every_append(effective) == Some(true) {
        added.push((FLUSH_MESSAGES, NEVER_FLUSH));
    }
    for (key, value) in &added {
        if let Some(other) = given.get(*key).filter(|other| !other.eq_ignore_ascii_case(value)) {
            bail!(
                "--durability {name} needs {key}={value} on this broker, which contradicts the topic config \
                 {key}={other}; leave one of them out"
            );
        }
    }
    Ok(added.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
}

/// Refuses a topic that did not get the durability, since a broker may accept a config and then overrule it.
pub fn check_effective_config(durability: Durability, effective: &TopicConfig) -> Result<()> {
    let wait = ack_wait(effective, Acks::All);
    if durability.ack_wait().is_some_and(|wanted| wanted != wait) {
        let shown = [WRITE_CACHING, FLUSH_MESSAGES].map(|key| Some(format!("{key}={}", effective.get(key)?)));
        bail!(
            "--durability {} has no effect, since the broker gives the topic {}, which waits for {}; \
             use --durability default",
            durability.name(),
            shown.into_iter().flatten().collect::<Vec<_>>().join(" and "),
            wait.in_words()
        );
    }
    Ok(())
}

fn flushes_every_append(config: &TopicConfig) -> Option<bool> {
    Some(config.get(FLUSH_MESSAGES)?.trim().parse::<u64>().ok()? <= 1)
}

fn caches_writes(config: &TopicConfig) -> Option<bool> {
    match config.get(WRITE_CACHING)?.trim().to_lowercase().as_str() {
        "true" => Some(true),
        // With `disabled`, a Redpanda cluster forbids caching for all its topics.
        "false" | "disabled" => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KAFKA: &str = "flush.messages=9223372036854775807";
    const LOGWHEEL: &str = "flush.messages=9223372036854775807 write.caching=false";

    fn config(text: &str) -> TopicConfig {
        let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        pairs.map(|(key, value)| (key.into(), value.into())).collect()
    }

    #[test]
    fn the_wait_follows_from_the_effective_config_and_acks() {
        use AckWait::{Cache, Disk, Nothing, Unknown};
        for (effective, with_acks_1, with_acks_all) in [
            (KAFKA, Cache, Cache),
            ("flush.messages=1000", Cache, Cache),
            ("flush.messages=1", Disk, Disk),
            (LOGWHEEL, Cache, Disk),
            ("flush.messages=1000 write.caching=TRUE", Cache, Cache),
            ("flush.messages=1 write.caching=true", Disk, Disk),
            ("write.caching=disabled", Cache, Disk),
            ("flush.messages=1000 write.caching=sometimes", Unknown, Unknown),
            ("retention.ms=1", Unknown, Unknown),
        ] {
            let waits = [Acks::None, Acks::Leader, Acks::All].map(|acks| ack_wait(&config(effective), acks));
            assert_eq!(waits, [Nothing, with_acks_1, with_acks_all], "{effective}");
        }
    }

    #[test]
    fn each_broker_gets_the_keys_that_it_lists() {
        for (effective, for_cache, for_disk) in [
            (KAFKA, "", "flush.messages=1"),
            ("flush.messages=1", KAFKA, "flush.messages=1"),
            (LOGWHEEL, "write.caching=true", "write.caching=false"),
            ("flush.messages=1 write.caching=false", &format!("{KAFKA} write.caching=true"), "write.caching=false"),
        ] {
            let added = Durability::ALL.map(|asked| config_to_add(asked, &config(""), &config(effective)).unwrap());
            assert_eq!(added, ["", for_cache, for_disk].map(config), "{effective}");
        }
    }

    #[test]
    fn a_count_of_messages_contradicts_the_disk_only_where_it_is_the_one_way_to_sync() {
        let given = config("flush.messages=1000");
        assert!(config_to_add(Durability::Disk, &given, &config("flush.messages=1000 write.caching=true")).is_ok());
        let refusal = config_to_add(Durability::Disk, &given, &given).unwrap_err().to_string();
        assert!(refusal.contains("needs flush.messages=1 on this broker"), "{refusal}");
    }
}
