//! The cluster's metadata as of one offset of the metadata log.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use imbl::{OrdMap, ordmap::DiffItem};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    broker::{Address, Broker, BrokerEpoch, Configs, ControllerRegistration, NodeId},
    record::{ConfigResource, MetadataRecord},
    security::SecurityImage,
    topic::{PartitionState, Topic},
    version::MetadataVersion,
};

/// A node that has missed more deletions than this keeps their directories as strays, and does not delete them.
const DELETIONS_REMEMBERED: usize = 10_000;

/// A published image never changes. The next one shares with it every topic that did not change, so neither making it
/// nor comparing the two costs more than what changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MetadataImage {
    /// The image holds the entries of the metadata log up to and including this one.
    pub offset: u64,
    pub metadata_version: MetadataVersion,
    /// The id is nil until the first controller has chosen it.
    pub cluster_id: Uuid,
    /// This random id tells apart two clusters that were founded with the same `cluster.id`.
    #[serde(default)]
    pub founding_id: Uuid,
    pub brokers: BTreeMap<NodeId, Broker>,
    /// These nodes are no brokers. They vote, or follow the quorum so that they can.
    pub controllers: BTreeMap<NodeId, ControllerRegistration>,
    /// These nodes have been unregistered, so no default waits for them, even if `controller.quorum.voters` still lists them.
    unregistered: BTreeSet<NodeId>,
    pub topics: OrdMap<Arc<str>, Arc<Topic>>,
    /// The latest deletion comes first. A node that was down, or crashed, may still have these topics' files.
    pub deleted_topics: Arc<VecDeque<Uuid>>,
    /// These dynamic broker configs hold for every node (KIP-226).
    pub cluster_configs: Configs,
    pub node_configs: BTreeMap<NodeId, Configs>,
    /// A group is here only while it has configs.
    #[serde(default)]
    pub group_configs: OrdMap<Arc<str>, Configs>,
    #[serde(default)]
    pub security: SecurityImage,
    pub(crate) next_producer_id: i64,
    pub(crate) last_broker_epoch: BrokerEpoch,
    /// The topics whose names hold a `.` or a `_` are listed by their collision key.
    names_that_may_collide: OrdMap<Arc<str>, Arc<str>>,
    /// This counts the partitions by their preferred leaders, so that placing a topic need not visit the others.
    preferred_leader_counts: BTreeMap<NodeId, usize>,
}

/// How one topic differs between two images. A topic that was deleted and created again gives two changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TopicChange<'a> {
    Created(&'a Arc<Topic>),
    Changed { old: &'a Arc<Topic>, new: &'a Arc<Topic> },
    Deleted(&'a Arc<Topic>),
}

impl MetadataImage {
    pub fn is_active(&self, node: NodeId) -> bool {
        self.brokers.get(&node).is_some_and(|broker| !broker.is_fenced)
    }

    /// Whether that very process of the broker is active.
    pub fn is_active_in(&self, node: NodeId, epoch: BrokerEpoch) -> bool {
        self.brokers.get(&node).is_some_and(|broker| !broker.is_fenced && broker.epoch == epoch)
    }

    pub fn active_brokers(&self) -> impl Iterator<Item = (NodeId, &Broker)> {
        self.brokers.iter().filter(|(_, broker)| !broker.is_fenced).map(|(node, broker)| (*node, broker))
    }

    /// Counts the brokers that the cluster has once all its nodes have started. A voter that has yet to register counts.
    pub fn expected_broker_count(&self, voters: impl Iterator<Item = NodeId>) -> usize {
        let awaited = voters.filter(|voter| !self.unregistered.contains(voter));
        let nodes: BTreeSet<_> = awaited.chain(self.brokers.keys().copied()).collect();
        nodes.iter().filter(|node| !self.controllers.contains_key(node)).count()
    }

    pub fn rack_of(&self, node: NodeId) -> Option<&str> {
        self.brokers.get(&node)?.registration.rack.as_deref()
    }

    pub(crate) fn registered_nodes(&self) -> BTreeSet<NodeId> {
        self.brokers.keys().chain(self.controllers.keys()).copied().collect()
    }

    pub(crate) fn quorum_address_of(&self, node: NodeId) -> Option<&Address> {
        match self.controllers.get(&node) {
            Some(controller) => Some(&controller.quorum_address),
            None => self.brokers.get(&node)?.registration.quorum_address.as_ref(),
        }
    }

    pub(crate) fn directory_id_of(&self, node: NodeId) -> Option<Uuid> {
        match self.controllers.get(&node) {
            Some(controller) => Some(controller.directory_id),
            None => Some(self.brokers.get(&node)?.registration.directory_id),
        }
    }

    pub fn topic_changes_since<'a>(&'a self, earlier: &'a Self) -> Vec<TopicChange<'a>> {
        let mut changes = Vec::new();
        for difference in earlier.topics.diff(&self.topics) {
            match difference {
                DiffItem::Add(_, new) => changes.push(TopicChange::Created(new)),
                DiffItem::Remove(_, old) => changes.push(TopicChange::Deleted(old)),
                DiffItem::Update { old: (_, old), new: (_, new) } if old.id == new.id => {
                    changes.push(TopicChange::Changed { old, new });
                }
                DiffItem::Update { old: (_, old), new: (_, new) } => {
                    changes.extend([TopicChange::Deleted(old), TopicChange::Created(new)]);
                }
            }
        }
        changes
    }

    pub(crate) fn preferred_leader_counts(&self) -> &BTreeMap<NodeId, usize> {
        &self.preferred_leader_counts
    }

    pub(crate) fn partition_count(&self) -> usize {
        self.preferred_leader_counts.values().sum()
    }

    pub(crate) fn topic_colliding_with(&self, name: &str) -> Option<&Arc<str>> {
        self.names_that_may_collide.get(&*collision_key(name))
    }

    /// The record must have been decided on this very image.
    pub fn replay(&mut self, record: &MetadataRecord) {
        match record {
            MetadataRecord::ClusterId(id) => self.cluster_id = *id,
            MetadataRecord::FoundingId(id) => self.founding_id = *id,
            MetadataRecord::MetadataVersion(version) => self.metadata_version = *version,
            MetadataRecord::RegisterBroker { node, epoch, registration } => {
                self.last_broker_epoch = *epoch;
                self.controllers.remove(node);
                self.unregistered.remove(node);
                self.brokers
                    .insert(*node, Broker { epoch: *epoch, is_fenced: true, registration: registration.clone() });
            }
            MetadataRecord::UnregisterBroker(node) => {
                self.brokers.remove(node);
                self.unregistered.insert(*node);
            }
            MetadataRecord::RegisterController { node, registration } => {
                self.controllers.insert(*node, registration.clone());
            }
            MetadataRecord::UnregisterController(node) => {
                self.controllers.remove(node);
                self.unregistered.insert(*node);
            }
            MetadataRecord::BrokerFencing { node, is_fenced } => {
                self.brokers.get_mut(node).expect("only registered brokers are fenced").is_fenced = *is_fenced;
            }
            MetadataRecord::Topic(topic) => self.add_topic(topic),
            MetadataRecord::RemoveTopic { topic } => self.remove_topic(topic),
            MetadataRecord::AddPartitions { topic, partitions } => {
                self.count_preferred_leaders(partitions, 1);
                self.topic_mut(topic).partitions.extend_from_slice(partitions);
            }
            MetadataRecord::PartitionChange { topic, partitions, state } => {
                let topic = self.topic_mut(topic);
                let replace = |index: &i32| std::mem::replace(&mut topic.partitions[*index as usize], state.clone());
                for old in partitions.iter().map(replace).collect::<Vec<_>>() {
                    self.count_preferred_leaders([&old], -1);
                    self.count_preferred_leaders([state], 1);
                }
            }
            MetadataRecord::Configs { resource: ConfigResource::Group(group), configs } if configs.is_empty() => {
                self.group_configs.remove(group);
            }
            MetadataRecord::Configs { resource, configs } => configs.clone_into(match resource {
                ConfigResource::Topic { name, .. } => &mut self.topic_mut(name).configs,
                ConfigResource::Node(node) => self.node_configs.entry(*node).or_default(),
                ConfigResource::Cluster => &mut self.cluster_configs,
                ConfigResource::Group(group) => self.group_configs.entry(group.clone()).or_default(),
            }),
            MetadataRecord::NextProducerId(id) => self.next_producer_id = *id,
            MetadataRecord::Security(record) => self.security.replay(record),
        }
    }

    fn add_topic(&mut self, topic: &Arc<Topic>) {
        if topic.name.contains(['.', '_']) {
            self.names_that_may_collide.insert(collision_key(&topic.name).into(), topic.name.clone());
        }
        self.count_preferred_leaders(&topic.partitions, 1);
        self.topics.insert(topic.name.clone(), topic.clone());
    }

    fn remove_topic(&mut self, name: &str) {
        let topic = self.topics.remove(name).expect("only topics that exist are removed");
        self.names_that_may_collide.remove(&*collision_key(name));
        self.count_preferred_leaders(&topic.partitions, -1);
        let deleted = Arc::make_mut(&mut self.deleted_topics);
        deleted.truncate(DELETIONS_REMEMBERED - 1);
        deleted.push_front(topic.id);
    }

    fn topic_mut(&mut self, name: &str) -> &mut Topic {
        Arc::make_mut(self.topics.get_mut(name).expect("only topics that exist are changed"))
    }

    fn count_preferred_leaders<'a>(
        &mut self,
        partitions: impl IntoIterator<Item = &'a Arc<PartitionState>>,
        change: isize,
    ) {
        for partition in partitions {
            let count = self.preferred_leader_counts.entry(partition.preferred_leader()).or_default();
            *count = count.strict_add_signed(change);
            // An image then does not depend on whether it was replayed or migrated from a snapshot.
            if *count == 0 {
                self.preferred_leader_counts.remove(&partition.preferred_leader());
            }
        }
    }
}

/// Kafka's metrics cannot tell '.' from '_', so it refuses names that differ only in those.
fn collision_key(name: &str) -> String {
    name.replace('.', "_")
}
