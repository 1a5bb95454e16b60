//! A group does no I/O and reads no clock. It gets the time from a context, and leaves its output there.

use std::collections::BTreeMap;

use logwheel_coordinator::{Name, Now};
use logwheel_protocol::consumer_protocol::TopicPartitions;
use uuid::Uuid;

use crate::{CoordinatorRecord, GroupCoordinatorConfig, GroupResponse, Partition, Partitions, RequestId};

/// This is what groups need to know of the cluster, as of one moment.
pub trait ClusterMetadata {
    /// The number changes whenever a topic is created or deleted, or gets more partitions.
    fn topics_version(&self) -> u64;
    /// Returns the topic's id and its number of partitions.
    fn topic_by_name(&self, name: &str) -> Option<(Uuid, i32)>;
    fn topic_name(&self, id: Uuid) -> Option<&Name>;
    fn topic_names(&self) -> Box<dyn Iterator<Item = &Name> + '_>;
    /// A topic that is merely missing may be one that this coordinator has not heard of yet.
    fn is_deleted(&self, topic_id: Uuid) -> bool;
    fn group_config(&self, group: &str, key: &str) -> Option<i32>;
}

/// The caller must write and commit the records before it sends the responses.
#[derive(Debug, Default)]
pub struct Effects {
    pub records: Vec<CoordinatorRecord>,
    pub responses: Vec<(RequestId, GroupResponse)>,
}

/// A context lasts while a group handles one request or timeout.
pub(crate) struct Context<'a> {
    pub now: Now,
    pub config: &'a GroupCoordinatorConfig,
    pub cluster: &'a dyn ClusterMetadata,
    pub effects: &'a mut Effects,
}

impl Context<'_> {
    pub fn respond(&mut self, request_id: RequestId, response: GroupResponse) {
        self.effects.responses.push((request_id, response));
    }

    /// The classic protocol names topics. Partitions that do not exist are left out, here and in the other direction.
    pub fn by_topic_id(&self, topics: &TopicPartitions) -> Partitions {
        let mut partitions = Partitions::new();
        for (name, indexes) in topics {
            if let Some((id, count)) = self.cluster.topic_by_name(name) {
                partitions.extend(indexes.iter().filter(|index| (0..count).contains(index)).map(|index| (id, *index)));
            }
        }
        partitions
    }

    pub fn by_topic_name<'p>(&self, partitions: impl Iterator<Item = &'p Partition>) -> TopicPartitions {
        let mut topics = BTreeMap::<_, Vec<_>>::new();
        for (id, index) in partitions {
            topics.entry(*id).or_default().push(*index);
        }
        topics
            .into_iter()
            .filter_map(|(id, indexes)| Some((self.cluster.topic_name(id)?.to_string(), indexes)))
            .collect()
    }
}
