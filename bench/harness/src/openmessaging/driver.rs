//! Reads a driver file, which holds the settings of the topics and of the clients.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::reader::{Reader, notes_on_unknown_keys};
use crate::{input::Mapping, settings::Settings};

/// What a driver file asks of the topics, and of the clients.
#[derive(Default)]
pub struct Driver {
    pub settings: Settings,
    pub client_properties: Vec<(String, String)>,
    pub notes: Vec<String>,
}

pub fn driver(mapping: &Mapping) -> Result<Driver> {
    const BLOCKS: [&str; 3] = ["commonConfig", "consumerConfig", "producerConfig"];
    const IGNORED: [(&str, &str); 2] = [
        ("reset", "the harness deletes only the topics that it has made"),
        ("offsetCommitLingerMs", "the client properties say when a group commits"),
    ];
    let class = mapping.get("driverClass").and_then(Value::as_str);
    let class = class.context("expected an OpenMessaging driver file, which has a driverClass")?;
    ensure!(
        ["kafka", "redpanda"].iter().any(|family| class.contains(family)),
        "driverClass {class:?} is not a driver for Kafka's protocol"
    );
    ensure!(
        !class.contains("Transaction"),
        "driverClass {class:?} has transaction settings of its own; choose a plain driver, and give --transaction-size"
    );
    let known = ["name", "driverClass", "replicationFactor", "topicConfig"].into_iter().chain(BLOCKS);
    let notes = notes_on_unknown_keys(mapping, known.chain(IGNORED.map(|(key, _)| key)))?;

    let mut reader = Reader { mapping, settings: Settings::default(), notes };
    reader.translate("replicationFactor", "replication-factor", "")?;
    for (key, value) in reader.properties("topicConfig")? {
        reader.settings.add("topic-config", &format!("{key}={value}")).context("topicConfig")?;
    }
    let client_properties = BLOCKS.iter().map(|block| reader.properties(block)).collect::<Result<Vec<_>>>()?.concat();
    reader.note_keys_without_effect(&IGNORED);
    Ok(Driver { settings: reader.settings, client_properties, notes: reader.notes })
}
