//! The changes that can be made to an image. The same `apply` serves live use and replay, so a command holds every
//! choice, such as a new id, and `apply` makes none.
//!
//! Commands are stored as JSON, so their names and fields are part of the data format.

use std::{ops::Range, sync::Arc};

use logwheel_protocol::ErrorCode;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Image, Topic};

/// Over all topics.
pub const MAX_PARTITIONS: usize = 200_000;
const MAX_NAME_LENGTH: usize = 249;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    FoundCluster { id: Uuid },
    CreateTopic(Arc<Topic>),
    DeleteTopic { name: Arc<str>, id: Uuid },
    ReserveProducerIds { count: u32 },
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
                let topic = self.topics.get(name).filter(|topic| topic.id == *id);
                let gone =
                    || Rejection::new(ErrorCode::UnknownTopicOrPartition, format!("Topic '{name}' does not exist."));
                self.partition_count -= topic.ok_or_else(gone)?.partitions.len();
                self.topics.remove(name);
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
        if let Some(other) = self.topics.keys().find(|other| collide(name, other)) {
            let message = format!("Topic '{name}' collides with existing topic: {other}");
            return Err(Rejection::new(ErrorCode::InvalidTopicException, message));
        }
        if self.partition_count + topic.partitions.len() > MAX_PARTITIONS {
            let message = format!("A cluster holds at most {MAX_PARTITIONS} partitions.");
            return Err(Rejection::new(ErrorCode::PolicyViolation, message));
        }
        self.partition_count += topic.partitions.len();
        self.topics.insert(name.clone(), topic.clone());
        Ok(())
    }
}

/// Kafka's metrics cannot tell '.' from '_', so it refuses names that differ only in that.
fn collide(one: &str, other: &str) -> bool {
    let unified = |byte| if byte == b'.' { b'_' } else { byte };
    one.len() == other.len() && one.bytes().map(unified).eq(other.bytes().map(unified))
}
