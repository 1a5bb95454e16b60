//! The changes that can be made to an image. The same `apply` serves live use and replay, so a command holds every
//! choice, such as a new id, and `apply` makes none.
//!
//! Commands are stored as JSON, so their names and fields are part of the data format.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use logwheel_protocol::ErrorCode;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Image, NodeId, Partition, Topic};

/// Over all topics.
pub const MAX_PARTITIONS: usize = 200_000;
const MAX_NAME_LENGTH: usize = 249;
/// Brokers keep keys that they do not know, so their number needs a bound.
const MAX_CONFIGS: usize = 1_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    FoundCluster {
        id: Uuid,
    },
    CreateTopic(Arc<Topic>),
    DeleteTopic {
        name: Arc<str>,
        id: Uuid,
    },
    /// `first` is how many partitions the topic must have now.
    AddPartitions {
        name: Arc<str>,
        id: Uuid,
        first: usize,
        partitions: Vec<Partition>,
    },
    /// An edit without a value deletes its key, and `replace` deletes all keys first.
    EditConfigs {
        scope: ConfigScope,
        replace: bool,
        edits: BTreeMap<String, Option<String>>,
    },
    ReserveProducerIds {
        count: u32,
    },
    /// The node may have lost what it had not synced, so its partitions start a new leader epoch.
    Restart {
        node: NodeId,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConfigScope {
    Topic { name: Arc<str>, id: Uuid },
    Node(NodeId),
    Cluster,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Applied {
    Done,
    ProducerIds(Range<i64>),
}

/// A command that changes nothing, with what Kafka would tell the client.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub code: ErrorCode,
    pub message: String,
}

impl Rejection {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}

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
    pub fn apply(&mut self, command: &Command) -> Result<Applied, Rejection> {
        match command {
            Command::FoundCluster { id } => self.cluster_id = *id,
            Command::CreateTopic(topic) => self.create_topic(topic)?,
            Command::DeleteTopic { name, id } => {
                self.partition_count -= self.topic_mut(name, *id)?.partitions.len();
                self.topics.remove(name);
                self.names_that_may_collide.remove(&*unified(name));
            }
            Command::AddPartitions { name, id, first, partitions } => {
                if self.topic_mut(name, *id)?.partitions.len() != *first {
                    return Err(Rejection::new(ErrorCode::InvalidPartitions, "The topic has grown meanwhile."));
                }
                self.count_partitions(partitions.len())?;
                self.topic_mut(name, *id)?.partitions.extend_from_slice(partitions);
            }
            Command::EditConfigs { scope, replace, edits } => self.edit_configs(scope, *replace, edits)?,
            Command::Restart { node } => {
                let partitions = self.topics.values_mut().flat_map(|topic| &mut Arc::make_mut(topic).partitions);
                partitions
                    .filter(|partition| partition.leader == *node)
                    .for_each(|partition| partition.leader_epoch += 1);
            }
            Command::ReserveProducerIds { count } => {
                let first = self.next_producer_id;
                self.next_producer_id += i64::from(*count);
                return Ok(Applied::ProducerIds(first..self.next_producer_id));
            }
        }
        Ok(Applied::Done)
    }

    fn create_topic(&mut self, topic: &Arc<Topic>) -> Result<(), Rejection> {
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

    fn edit_configs(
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
        Ok(())
    }
}

/// Kafka's metrics cannot tell '.' from '_', so it refuses names that differ only in that.
fn unified(name: &str) -> String {
    name.replace('.', "_")
}
