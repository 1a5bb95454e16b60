//! The topics and the group configs that a coordinator under test is told of.

use std::collections::BTreeMap;

use logwheel_groups::{ClusterMetadata, Name, Partitions};
use uuid::Uuid;

#[derive(Clone, Default)]
pub struct TestCluster {
    version: u64,
    topics: BTreeMap<Name, (Uuid, i32)>,
    deleted_topics: Vec<Uuid>,
    pub group_configs: BTreeMap<&'static str, i32>,
}

impl TestCluster {
    /// Creates a topic, or changes its number of partitions.
    pub fn with_topic(mut self, name: &str, partitions: i32) -> Self {
        self.version += 1;
        self.topics.entry(name.into()).or_insert((Uuid::from_u128(self.version.into()), 0)).1 = partitions;
        self
    }

    pub fn with_topic_id(mut self, name: &str, id: Uuid) -> Self {
        self.topics.insert(name.into(), (id, 1));
        self
    }

    pub fn without_topic(mut self, name: &str) -> Self {
        self.version += 1;
        self.deleted_topics.extend(self.topics.remove(name).map(|(id, _)| id));
        self
    }

    pub fn all_partitions(&self) -> Partitions {
        self.topics.values().flat_map(|(id, count)| (0..*count).map(|index| (*id, index))).collect()
    }

    /// Writes partitions as `a0 a1 b0`.
    pub fn show(&self, partitions: &Partitions) -> String {
        Vec::from_iter(
            partitions.iter().map(|(id, index)| format!("{}{index}", self.topic_name(*id).map_or("?", |name| name))),
        )
        .join(" ")
    }
}

impl ClusterMetadata for TestCluster {
    fn topics_version(&self) -> u64 {
        self.version
    }

    fn topic_by_name(&self, name: &str) -> Option<(Uuid, i32)> {
        self.topics.get(name).copied()
    }

    fn topic_name(&self, id: Uuid) -> Option<&Name> {
        self.topics.iter().find(|(_, (known, _))| *known == id).map(|(name, _)| name)
    }

    fn topic_names(&self) -> Box<dyn Iterator<Item = &Name> + '_> {
        Box::new(self.topics.keys())
    }

    fn is_deleted(&self, id: Uuid) -> bool {
        self.deleted_topics.contains(&id)
    }

    fn group_config(&self, _: &str, key: &str) -> Option<i32> {
        self.group_configs.get(key).copied()
    }
}
