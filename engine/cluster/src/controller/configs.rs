//! Changing the configs of a topic, a group, a broker or the whole cluster.

use std::collections::{BTreeMap, HashSet};

use logwheel_protocol::{ErrorCode, MAX_STRING_BYTES};

use super::state::Controller;
use crate::{
    command::{ConfigEdit, Rejection},
    image::{ConfigResource, Configs, FORMAT_1_METADATA_VERSION, MetadataRecord},
};

/// Brokers keep keys that they do not know, so the number of keys needs a bound.
const MAX_CONFIGS: usize = 1_000;
const MAX_GROUPS_WITH_CONFIGS: usize = 10_000;

/// Checks a topic's own configs against each other, each of which has been accepted alone.
pub fn check_topic_configs(configs: &Configs) -> Result<(), Rejection> {
    let number = |name: &str| configs.get(name)?.parse::<i64>().ok();
    match (number("min.compaction.lag.ms"), number("max.compaction.lag.ms")) {
        (Some(min), Some(max)) if min > max => {
            let message = format!("min.compaction.lag.ms ({min}) must not be above max.compaction.lag.ms ({max}).");
            Err(Rejection::new(ErrorCode::InvalidConfig, message))
        }
        _ => Ok(()),
    }
}

impl Controller {
    pub(super) fn alter_configs(
        &mut self,
        resource: &ConfigResource,
        replace: bool,
        edits: &BTreeMap<String, ConfigEdit>,
    ) -> Result<(), Rejection> {
        let current = match resource {
            ConfigResource::Topic { name, id } => Some(&self.find_topic(name, *id)?.configs),
            ConfigResource::Node(node) => self.image().node_configs.get(node),
            ConfigResource::Cluster => Some(&self.image().cluster_configs),
            ConfigResource::Group(group) => self.image().group_configs.get(group),
        };
        let is_new_group = matches!(resource, ConfigResource::Group(_)) && current.is_none();
        let mut configs = if replace { Configs::new() } else { current.cloned().unwrap_or_default() };
        for (key, edit) in edits {
            let current = configs.remove(key);
            let value = match edit {
                ConfigEdit::Set(value) => value.clone(),
                ConfigEdit::Delete => continue,
                ConfigEdit::Append { items, default } => edit_list(current.as_ref().unwrap_or(default), items, ""),
                ConfigEdit::Subtract { items, default } => edit_list(current.as_ref().unwrap_or(default), "", items),
            };
            configs.insert(key.clone(), value);
        }
        // Format 1 checked a command before it logged it, and never the edited values, so its migration must not either.
        if self.image().metadata_version != FORMAT_1_METADATA_VERSION {
            check_values(resource, &configs)?;
        }
        if configs.len() > MAX_CONFIGS {
            return Err(Rejection::new(ErrorCode::PolicyViolation, format!("At most {MAX_CONFIGS} keys can be set.")));
        }
        if is_new_group && !configs.is_empty() && self.image().group_configs.len() >= MAX_GROUPS_WITH_CONFIGS {
            let message = format!("At most {MAX_GROUPS_WITH_CONFIGS} groups can have configs.");
            return Err(Rejection::new(ErrorCode::PolicyViolation, message));
        }
        self.emit(MetadataRecord::Configs { resource: resource.clone(), configs });
        // The minimum ISR may have changed, or an unclean election may now be allowed.
        match resource {
            ConfigResource::Topic { name, .. } => self.change_partitions_of(&self.image().topics[name].clone(), |_| {}),
            ConfigResource::Node(_) | ConfigResource::Cluster => self.change_all_partitions(|_| {}),
            ConfigResource::Group(_) => {}
        }
        Ok(())
    }
}

fn check_values(resource: &ConfigResource, configs: &Configs) -> Result<(), Rejection> {
    let is_topic = matches!(resource, ConfigResource::Topic { .. });
    // A longer value would not fit in the older versions of a DescribeConfigs response.
    if let Some((key, _)) = configs.iter().find(|(_, value)| value.len() > MAX_STRING_BYTES) {
        // Kafka's code for a bad value depends on whose it is.
        let code = if is_topic { ErrorCode::InvalidConfig } else { ErrorCode::InvalidRequest };
        return Err(Rejection::new(code, format!("The value of {key:.200} is longer than 32,767 bytes.")));
    }
    if is_topic { check_topic_configs(configs) } else { Ok(()) }
}

/// The result has each item once, in its first place.
fn edit_list(list: &str, added: &str, removed: &str) -> String {
    let mut left_out: HashSet<_> = items(removed).collect();
    Vec::from_iter(items(list).chain(items(added)).filter(|item| left_out.insert(item))).join(",")
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}
