//! Throttles the moves under way, and later removes exactly what it has set.
//!
//! An operator's own throttles must survive, and a run that was killed leaves no record of what they were. So they are
//! never overwritten, and our values are marked in a way that any later run can recognise.

use std::collections::{BTreeMap, BTreeSet};

use logwheel_client::{Admin, ClientError, ConfigEdits, ConfigEntry, ConfigResource, TopicPartition, config_source};

use crate::{
    common::throttle_configs::{RATES, REPLICAS, alter_broker, alter_topic},
    output::warn,
};

/// Our rates end in these digits.
const RATE_MARK: u64 = 747;
/// In a topic's list of throttled replicas, our entries come before this one, which names no real partition.
const LIST_MARK: &str = "2147483647:0";

/// The entries for the leaders' list, and for the followers'.
type Lists = [Vec<String>; 2];

/// A partition with the brokers that it may be copied from, and those that it is copied to.
pub type Copying<'a> = (&'a TopicPartition, [Vec<i32>; 2]);

pub struct Throttle {
    rate: Option<u64>,
    /// The brokers whose rates have been looked at, each with the keys that were then set.
    brokers: BTreeMap<i32, Vec<&'static str>>,
    /// Our entries as they were last written.
    topics: BTreeMap<String, Lists>,
}

impl Throttle {
    pub fn new(rate: Option<u64>) -> Self {
        let rate = rate.map(|rate| rate / 1000 * 1000 + RATE_MARK);
        Self { rate, brokers: BTreeMap::new(), topics: BTreeMap::new() }
    }

    /// Throttles these copies and no others. The writes to a listed partition count against the rate, so listing the
    /// whole plan could leave nothing for the copies.
    pub fn apply_to(
        &mut self,
        admin: &mut Admin,
        live: &BTreeSet<i32>,
        copies: &[Copying<'_>],
    ) -> Result<(), ClientError> {
        let Some(rate) = self.rate else { return Ok(()) };
        let mut wanted: BTreeMap<_, _> = self.topics.keys().map(|name| (name.clone(), Lists::default())).collect();
        for (partition, sides) in copies {
            for (list, brokers) in wanted.entry(partition.topic.clone()).or_default().iter_mut().zip(sides) {
                list.extend(brokers.iter().map(|broker| format!("{}:{broker}", partition.index)));
            }
            for broker in sides.iter().flatten().filter(|broker| live.contains(broker)) {
                if !self.brokers.contains_key(broker) {
                    self.brokers.insert(*broker, set_rates(admin, *broker, rate)?);
                }
            }
        }
        wanted.retain(|name, lists| self.topics.get(name) != Some(lists));
        write_lists(admin, &wanted)?;
        self.topics.extend(wanted);
        self.topics.retain(|_, lists| *lists != Lists::default());
        Ok(())
    }

    /// Removes what this run or an earlier one has set.
    pub fn clear(&mut self, admin: &mut Admin) -> Result<(), ClientError> {
        let no_entries = admin.topics()?.into_keys().map(|name| (name, Lists::default())).collect();
        write_lists(admin, &no_entries)?;
        self.topics.clear();
        for broker in admin.brokers()? {
            let set_here = self.brokers.get(&broker).cloned().unwrap_or_default();
            let mut rates = own_rates(admin, broker)?;
            rates.retain(|key, value| set_here.contains(key) && value.is_none() || is_marked(value.as_deref()));
            alter_broker(admin, broker, &rates.keys().map(|key| ((*key).to_owned(), None)).collect())?;
            self.brokers.remove(&broker);
        }
        for (broker, _) in std::mem::take(&mut self.brokers).into_iter().filter(|(_, keys)| !keys.is_empty()) {
            warn(format_args!("broker {broker} is down and keeps its throttle rate, which now applies to no replica"));
        }
        Ok(())
    }
}

fn is_marked(rate: Option<&str>) -> bool {
    rate.and_then(|rate| rate.parse::<u64>().ok()).is_some_and(|rate| rate % 1000 == RATE_MARK)
}

/// Returns the rates that are set on this very broker. Older releases of Kafka hide their values.
fn own_rates(admin: &mut Admin, broker: i32) -> Result<BTreeMap<&'static str, Option<String>>, ClientError> {
    let configs = admin.describe_configs(ConfigResource { kind: ConfigResource::BROKER, name: &broker.to_string() })?;
    let own = |key: &'static str| {
        let config = configs.iter().find(|config| config.name.as_str() == key)?;
        (config.config_source == config_source::BROKER).then(|| (key, config.value.as_ref().map(ToString::to_string)))
    };
    Ok(RATES.into_iter().filter_map(own).collect())
}

/// Returns the keys that it has set.
fn set_rates(admin: &mut Admin, broker: i32, rate: u64) -> Result<Vec<&'static str>, ClientError> {
    let mut theirs = own_rates(admin, broker)?;
    theirs.retain(|_, value| !is_marked(value.as_deref()));
    let keys: Vec<_> = RATES.into_iter().filter(|key| !theirs.contains_key(key)).collect();
    alter_broker(admin, broker, &keys.iter().map(|key| ((*key).to_owned(), Some(rate.to_string()))).collect())?;
    for (key, value) in theirs {
        let value = value.map(|value| format!("={value}")).unwrap_or_default();
        warn(format_args!("broker {broker} has its own {key}{value}, which stays and applies in place of --throttle"));
    }
    Ok(keys)
}

/// Replaces our entries in these topics' lists.
fn write_lists(admin: &mut Admin, wanted: &BTreeMap<String, Lists>) -> Result<(), ClientError> {
    let names: Vec<_> = wanted.keys().cloned().collect();
    for (name, configs) in admin.topic_configs(&names, &REPLICAS)? {
        let mut edits = ConfigEdits::new();
        for (key, ours) in REPLICAS.into_iter().zip(wanted.get(&name).into_iter().flatten()) {
            let current = value_of(&configs, key);
            let merged = merged_list(current, ours);
            if merged != current {
                edits.insert(key.to_owned(), (!merged.is_empty()).then_some(merged));
            }
        }
        if !edits.is_empty() {
            alter_topic(admin, &name, &edits)?;
        }
    }
    Ok(())
}

fn value_of<'a>(configs: &'a [ConfigEntry], key: &str) -> &'a str {
    configs.iter().find(|config| config.name.as_str() == key).and_then(|config| config.value.as_deref()).unwrap_or("")
}

fn merged_list(current: &str, ours: &[String]) -> String {
    let theirs = current.split_once(LIST_MARK).map_or(current, |(_, theirs)| theirs.trim_start_matches([',', ' ']));
    let listed: BTreeSet<_> = theirs.split(',').map(str::trim).collect();
    let mut entries: Vec<_> = ours.iter().map(String::as_str).filter(|entry| !listed.contains(entry)).collect();
    if entries.is_empty() || listed.contains("*") {
        return theirs.to_owned();
    }
    entries.push(LIST_MARK);
    if !theirs.trim().is_empty() {
        entries.push(theirs);
    }
    entries.join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operators_entries_outlast_ours() {
        let ours = ["0:1".to_owned(), "0:2".to_owned()];
        assert_eq!(merged_list("0:2,7:1", &ours), "0:1,2147483647:0,0:2,7:1");
        assert_eq!(merged_list("*", &ours), "*");
        for theirs in ["", "*", "0:2,7:1", "0:1,0:2"] {
            let twice = merged_list(&merged_list(theirs, &ours), &["3:3".to_owned()]);
            assert_eq!(merged_list(&twice, &[]), theirs);
        }
    }
}
