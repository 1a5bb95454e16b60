//! Topics and settings: making, growing, editing and deleting.

use std::{collections::BTreeMap, sync::Arc};

use logwheel_protocol::ErrorCode;
use uuid::Uuid;

use crate::{ConfigScope, Image, Partition, Rejection, Topic};

/// Over all topics.
const MAX_PARTITIONS: usize = 200_000;
const MAX_NAME_LENGTH: usize = 249;
/// Brokers keep keys that they do not know, so their number needs a bound.
const MAX_CONFIGS: usize = 1_000;
/// A node that has missed more deletions than this sets their folders aside instead of deleting them.
const DELETIONS_REMEMBERED: usize = 10_000;

/// A topic's name becomes part of a path, so this is all that keeps it inside the data folder.
pub fn check_topic_name(name: &str) -> Result<(), Rejection> {
    let problem = match name {
        "" => "it is empty",
        "." | ".." => "'.' and '..' are not allowed",
        _ if name.len() > MAX_NAME_LENGTH => "it is longer than 249 characters",
        _ if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)) => {
            "it may hold only ASCII letters and digits, '.', '_' and '-'"
        }
        _ => return Ok(()),
    };
    Err(Rejection::new(ErrorCode::InvalidTopicException, format!("Topic name is invalid: {problem}.")))
}

impl Image {
    pub(super) fn create_topic(&mut self, topic: &Arc<Topic>) -> Result<(), Rejection> {
        let name = &topic.name;
        check_topic_name(name)?;
        if self.topics.contains_key(name) {
            return Err(Rejection::new(ErrorCode::TopicAlreadyExists, format!("Topic '{name}' already exists.")));
        }
        if let Some(other) = self.names_that_may_collide.get(&*unified(name)) {
            let message = format!("Topic '{name}' collides with existing topic: {other}");
            return Err(Rejection::new(ErrorCode::InvalidTopicException, message));
        }
        self.count_partitions(topic.partitions.len())?;
        self.topics.insert(name.clone(), topic.clone());
        if name.contains(['.', '_']) {
            self.names_that_may_collide.insert(unified(name).into(), name.clone());
        }
        self.launch_partitions(name, 0);
        Ok(())
    }

    pub(super) fn delete_topic(&mut self, name: &str, id: Uuid) -> Result<(), Rejection> {
        self.partition_count -= self.topic_mut(name, id)?.partitions.len();
        self.topics.remove(name);
        self.names_that_may_collide.remove(&*unified(name));
        let deleted = Arc::make_mut(&mut self.deleted_topics);
        deleted.truncate(DELETIONS_REMEMBERED - 1);
        deleted.push_front(id);
        Ok(())
    }

    pub(super) fn add_partitions(
        &mut self,
        name: &str,
        id: Uuid,
        first: usize,
        partitions: &[Partition],
    ) -> Result<(), Rejection> {
        if self.topic_mut(name, id)?.partitions.len() != first {
            return Err(Rejection::new(ErrorCode::InvalidPartitions, "The topic has grown meanwhile."));
        }
        self.count_partitions(partitions.len())?;
        self.topic_mut(name, id)?.partitions.extend_from_slice(partitions);
        self.launch_partitions(name, first);
        Ok(())
    }

    fn topic_mut(&mut self, name: &str, id: Uuid) -> Result<&mut Topic, Rejection> {
        let gone = || Rejection::new(ErrorCode::UnknownTopicOrPartition, format!("Topic '{name}' does not exist."));
        self.topics.get_mut(name).filter(|topic| topic.id == id).map(Arc::make_mut).ok_or_else(gone)
    }

    fn count_partitions(&mut self, added: usize) -> Result<(), Rejection> {
        if self.partition_count + added > MAX_PARTITIONS {
            let message = format!("A cluster holds at most {MAX_PARTITIONS} partitions.");
            return Err(Rejection::new(ErrorCode::PolicyViolation, message));
        }
        self.partition_count += added;
        Ok(())
    }

    pub(super) fn edit_configs(
        &mut self,
        scope: &ConfigScope,
        replace: bool,
        edits: &BTreeMap<String, Option<String>>,
    ) -> Result<(), Rejection> {
        let configs = match scope {
            ConfigScope::Topic { name, id } => &mut self.topic_mut(name, *id)?.configs,
            ConfigScope::Node(node) => self.node_configs.entry(*node).or_default(),
            ConfigScope::Cluster => &mut self.cluster_configs,
        };
        let kept = configs.iter().filter(|(key, _)| !replace && !edits.contains_key(*key));
        let set = edits.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
        let edited: BTreeMap<_, _> = kept.chain(set).map(|(key, value)| (key.clone(), value.clone())).collect();
        if edited.len() > MAX_CONFIGS {
            return Err(Rejection::new(ErrorCode::PolicyViolation, format!("At most {MAX_CONFIGS} keys can be set.")));
        }
        *configs = edited;
        // The least number in sync, or the consent to an unclean election, may have changed.
        let is_touched = |topic: &Topic| !matches!(scope, ConfigScope::Topic { id, .. } if *id != topic.id);
        self.revise_partitions(is_touched, |_| {});
        Ok(())
    }
}

/// Kafka's metrics cannot tell '.' from '_', so it refuses names that differ only in that.
fn unified(name: &str) -> String {
    name.replace('.', "_")
}
