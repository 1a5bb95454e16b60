//! Names a partition of a topic.

use std::{collections::BTreeMap, fmt};

use logwheel_protocol::Offset;

use crate::error::Result;

pub type Offsets = BTreeMap<TopicPartition, Offset>;
/// What came of a call for each of its partitions.
pub type Outcomes<T = ()> = BTreeMap<TopicPartition, Result<T>>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TopicPartition {
    pub topic: String,
    pub index: i32,
}

impl TopicPartition {
    pub fn new(topic: &str, index: i32) -> Self {
        Self { topic: topic.to_owned(), index }
    }

    /// Formats the partition as `orders-0`.
    pub fn name(&self) -> String {
        format!("{}-{}", self.topic, self.index)
    }

    /// Groups entries as requests do: each topic once, with an entry for each of its partitions.
    pub fn by_topic<'a, T>(entries: impl IntoIterator<Item = (&'a Self, T)>) -> BTreeMap<&'a str, Vec<T>> {
        let mut topics = BTreeMap::<_, Vec<_>>::new();
        for (partition, entry) in entries {
            topics.entry(partition.topic.as_str()).or_default().push(entry);
        }
        topics
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "partition {} of topic '{}'", self.index, self.topic)
    }
}
