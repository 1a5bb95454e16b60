//! The JSON of `--reassignment-json-file`, which `--generate` and `--execute` also print.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use logwheel_client::{Assignment, TopicPartition};
use serde_json::{Value, json};

use crate::{common::json_file, output::joined};

const ANY_DIRECTORY: &str = "any";

/// The directory of each replica, by its broker and its partition.
pub type Directories = BTreeMap<i32, BTreeMap<TopicPartition, String>>;

#[derive(Default)]
pub struct PlanFile {
    pub assignment: Assignment,
    /// A replica that may be in any directory is left out.
    pub directories: Directories,
}

impl PlanFile {
    pub fn read(path: &Path) -> Result<Self> {
        let mut plan = Self::default();
        for (partition, (replicas, paths)) in json_file::read_partitions(path, read_entry)? {
            for (broker, path) in replicas.iter().zip(paths).filter(|(_, path)| path != ANY_DIRECTORY) {
                plan.directories.entry(*broker).or_default().insert(partition.clone(), path);
            }
            plan.assignment.insert(partition, replicas);
        }
        Ok(plan)
    }

    pub fn topics(&self) -> Vec<String> {
        TopicPartition::topics(self.assignment.keys())
    }

    /// The keys are in Kafka's order.
    pub fn to_json(&self) -> String {
        let entries = self.assignment.iter().map(|(partition, replicas)| {
            let path = |broker| self.directories.get(broker).and_then(|paths| paths.get(partition));
            let paths: Vec<_> =
                replicas.iter().map(|broker| path(broker).map_or(ANY_DIRECTORY, String::as_str)).collect();
            let [topic, replicas, paths] = [json!(partition.topic), json!(replicas), json!(paths)];
            format!(r#"{{"topic":{topic},"partition":{},"replicas":{replicas},"log_dirs":{paths}}}"#, partition.index)
        });
        format!(r#"{{"version":1,"partitions":[{}]}}"#, joined(entries, ","))
    }
}

fn read_entry(entry: &Value) -> Result<(Vec<i32>, Vec<String>)> {
    let replicas: Option<Vec<_>> =
        entry["replicas"].as_array().and_then(|ids| ids.iter().map(json_file::natural).collect());
    let replicas = replicas.filter(|ids| !ids.is_empty()).context("its \"replicas\" must be a list of brokers' ids")?;
    ensure!(BTreeSet::from_iter(&replicas).len() == replicas.len(), "its \"replicas\" name a broker twice");
    if entry["log_dirs"].is_null() {
        return Ok((replicas, Vec::new()));
    }
    let paths: Option<Vec<String>> = serde_json::from_value(entry["log_dirs"].clone()).ok();
    let paths = paths.filter(|paths| paths.len() == replicas.len());
    Ok((replicas, paths.context("its \"log_dirs\" must have a path or \"any\" for each replica")?))
}
