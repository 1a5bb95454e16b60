//! Names a partition of a topic.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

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

    /// Groups the partitions' indexes by topic.
    pub fn indexes_by_topic<'a>(partitions: impl IntoIterator<Item = &'a Self>) -> BTreeMap<&'a str, Vec<i32>> {
        Self::by_topic(partitions.into_iter().map(|partition| (partition, partition.index)))
    }

    /// Returns the names of the partitions' topics in order, each once.
    pub fn topics<'a>(partitions: impl IntoIterator<Item = &'a Self>) -> Vec<String> {
        let names = BTreeSet::from_iter(partitions.into_iter().map(|partition| &partition.topic));
        names.into_iter().cloned().collect()
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "partition {} of topic '{}'", self.index, self.topic)
    }
}
