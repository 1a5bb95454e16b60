//! The JSON files in which Kafka's tools take lists of partitions or topics.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, bail, ensure};
use logwheel_client::TopicPartition;
use logwheel_harness::read_bytes;
use serde_json::Value;

const MAX_FILE_BYTES: u64 = 64 << 20;

/// Returns the entries of the list that the file has under `key`. The list is never empty.
pub fn read_list(path: &Path, key: &str) -> Result<Vec<Value>> {
    let bytes = read_bytes(path, MAX_FILE_BYTES)?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let mut file: Value = serde_json::from_str(&text).context("it is not valid JSON")?;
    let version = &file["version"];
    ensure!(version.is_null() || *version == 1, "its \"version\" is {version}, but must be 1");
    match file.get_mut(key).map(Value::take) {
        Some(Value::Array(entries)) if entries.is_empty() => bail!("its list of \"{key}\" is empty"),
        Some(Value::Array(entries)) => Ok(entries),
        _ => bail!("it has no list of \"{key}\""),
    }
}

/// Reads `{"partitions": [{"topic": "orders", "partition": 0}]}`. `rest` reads an entry's other fields.
pub fn read_partitions<T>(path: &Path, rest: impl Fn(&Value) -> Result<T>) -> Result<BTreeMap<TopicPartition, T>> {
    let read = || {
        let mut partitions = BTreeMap::new();
        for entry in read_list(path, "partitions")? {
            let (Some(topic), Some(index)) = (entry["topic"].as_str(), natural(&entry["partition"])) else {
                bail!("{entry} must have a \"topic\" and the number of a \"partition\"");
            };
            let partition = TopicPartition::new(topic, index);
            let value = rest(&entry).with_context(|| partition.to_string())?;
            ensure!(partitions.insert(partition.clone(), value).is_none(), "it lists {partition} twice");
        }
        Ok(partitions)
    };
    read().with_context(|| path.display().to_string())
}

/// Returns a whole number from 0 up, such as a partition's index or a broker's id.
pub fn natural(value: &Value) -> Option<i32> {
    value.as_u64()?.try_into().ok()
}
