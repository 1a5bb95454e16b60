//! Creating, growing and deleting topics.

use std::sync::Arc;

use logwheel_protocol::ErrorCode;
use uuid::Uuid;

use super::{election_context::ElectionContext, state::Controller};
use crate::{
    command::Rejection,
    image::{MetadataRecord, PartitionState, Topic},
};

/// A cluster holds at most this many partitions, over all its topics.
const MAX_PARTITIONS: usize = 200_000;
pub const MAX_TOPIC_NAME_BYTES: usize = 249;

/// A topic's name becomes part of a path, so this is all that keeps it inside the data directory.
pub fn check_topic_name(name: &str) -> Result<(), Rejection> {
    let problem = match name {
        "" => "it is empty",
        "." | ".." => "'.' and '..' are not allowed",
        _ if name.len() > MAX_TOPIC_NAME_BYTES => "it is longer than 249 characters",
        _ if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)) => {
            "it may hold only ASCII letters and digits, '.', '_' and '-'"
        }
        _ => return Ok(()),
    };
    Err(Rejection::new(ErrorCode::InvalidTopicException, format!("Topic name is invalid: {problem}.")))
}

impl Controller {
    pub(super) fn create_topic(&mut self, topic: &Topic) -> Result<(), Rejection> {
        let name = &topic.name;
        check_topic_name(name)?;
        if self.image().topics.contains_key(name) {
            return Err(Rejection::new(ErrorCode::TopicAlreadyExists, format!("Topic '{name}' already exists.")));
        }
        if let Some(other) = self.image().topic_colliding_with(name) {
            let message = format!("Topic '{name}' collides with existing topic: {other}");
            return Err(Rejection::new(ErrorCode::InvalidTopicException, message));
        }
        let partitions = self.elect_first_leaders(topic, &topic.partitions)?;
        self.emit(MetadataRecord::Topic(Arc::new(Topic { partitions, ..topic.clone() })));
        Ok(())
    }

    pub(super) fn delete_topic(&mut self, name: &str, id: Uuid) -> Result<(), Rejection> {
        let topic = self.find_topic(name, id)?.name.clone();
        self.emit(MetadataRecord::RemoveTopic { topic });
        Ok(())
    }

    pub(super) fn create_partitions(
        &mut self,
        name: &str,
        id: Uuid,
        existing: usize,
        partitions: &[Arc<PartitionState>],
        is_assigned: bool,
    ) -> Result<(), Rejection> {
        let topic = self.find_topic(name, id)?;
        let current = topic.partitions.len();
        let wanted = existing + partitions.len();
        if !(existing..wanted).contains(&current) {
            let message =
                format!("The topic {name} currently has {current} partition(s); {wanted} would not be an increase.");
            return Err(Rejection::new(ErrorCode::InvalidPartitions, message));
        }
        let lacking = &partitions[current - existing..];
        if is_assigned && lacking.len() != partitions.len() {
            let message =
                format!("There are {} new partition(s) and {} assignment(s).", lacking.len(), partitions.len());
            return Err(Rejection::new(ErrorCode::InvalidReplicaAssignment, message));
        }
        let partitions = self.elect_first_leaders(topic, lacking)?;
        self.emit(MetadataRecord::AddPartitions { topic: topic.name.clone(), partitions });
        Ok(())
    }

    pub(super) fn find_topic(&self, name: &str, id: Uuid) -> Result<&Arc<Topic>, Rejection> {
        let unknown = || Rejection::new(ErrorCode::UnknownTopicOrPartition, format!("Topic '{name}' does not exist."));
        self.image().topics.get(name).filter(|topic| topic.id == id).ok_or_else(unknown)
    }

    /// Gives new partitions their leaders, in leader epoch 0, if the cluster has room for them.
    fn elect_first_leaders(
        &self,
        topic: &Topic,
        partitions: &[Arc<PartitionState>],
    ) -> Result<Vec<Arc<PartitionState>>, Rejection> {
        if self.image().partition_count() + partitions.len() > MAX_PARTITIONS {
            let message = format!("A cluster holds at most {MAX_PARTITIONS} partitions.");
            return Err(Rejection::new(ErrorCode::PolicyViolation, message));
        }
        let elect = |partition: &Arc<PartitionState>| {
            let default_min_isr = topic.partitions[0].default_min_isr;
            let mut state = PartitionState { default_min_isr, ..PartitionState::clone(partition) };
            state.maybe_elect_leader(ElectionContext::new(self.image(), topic));
            Arc::new(PartitionState { leader_epoch: 0, ..state })
        };
        Ok(partitions.iter().map(elect).collect())
    }
}
