//! A metadata image, with each topic's config resolved and each local partition given a core.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use imbl::{GenericHashMap, shared_ptr::DefaultSharedPtr};
use logwheel_cluster::{MAX_TOPIC_NAME_BYTES, MetadataImage, NodeId, PartitionState, Topic};
use logwheel_groups::ClusterMetadata;
use logwheel_protocol::{ErrorCode, TopicRef};
use rustc_hash::FxBuildHasher;
use uuid::Uuid;

use super::{
    placement::{CorePlacement, Placement},
    throttles::{ThrottledPartitions, Throttles},
};
use crate::config::{BrokerConfig, Layers, TopicConfig};

/// Copies of this map share what they have in common, so the next cache costs only what changed.
type TopicMap<K> = GenericHashMap<K, Arc<CachedTopic>, FxBuildHasher, DefaultSharedPtr>;

/// A cache never changes once it is shared. Every core holds a copy of the current one, and swaps it whole.
#[derive(Clone, Default)]
pub(crate) struct MetadataCache {
    pub image: Arc<MetadataImage>,
    /// This broker last saw each of these brokers become fenced at this time.
    pub fenced_at: BTreeMap<NodeId, Instant>,
    pub throttles: Throttles,
    /// This grows whenever a topic is created or deleted, or gets more partitions, and whenever the ACLs change.
    pub(super) topics_version: u64,
    pub(super) by_name: TopicMap<Arc<str>>,
    pub(super) by_id: TopicMap<Uuid>,
    pub(super) placement: CorePlacement,
}

#[derive(Debug)]
pub(crate) struct CachedTopic {
    pub topic: Arc<Topic>,
    pub config: TopicConfig,
    pub(super) local_node: NodeId,
    pub throttled_as_leader: ThrottledPartitions,
    pub throttled_as_follower: ThrottledPartitions,
    pub(super) placements: Vec<Placement>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PartitionKey {
    pub topic_id: Uuid,
    pub index: i32,
}

/// Where a request for a partition must go. The owning core checks it again on arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Route {
    pub key: PartitionKey,
    pub core: usize,
    pub leader_epoch: i32,
}

/// A partition of which this broker holds a replica, as leader or not.
#[derive(Clone, Copy)]
pub(crate) struct LocalReplica<'a> {
    pub cached: &'a CachedTopic,
    pub state: &'a Arc<PartitionState>,
    pub route: Route,
}

impl MetadataCache {
    pub fn empty(core_count: usize) -> Self {
        Self { placement: CorePlacement::new(core_count), ..Self::default() }
    }

    pub fn active_nodes(&self) -> Vec<NodeId> {
        self.image.active_brokers().map(|(node, _)| node).collect()
    }

    pub fn config_layers<'a>(&'a self, broker: &'a BrokerConfig) -> Layers<'a> {
        Layers { broker, image: &self.image }
    }

    pub fn topic(&self, topic: TopicRef<&str>) -> Result<&Arc<CachedTopic>, ErrorCode> {
        match topic {
            // Some handlers look a topic up for each of its partitions, and a name from a client may be 32 KB long.
            TopicRef::Name(name) if name.len() > MAX_TOPIC_NAME_BYTES => Err(ErrorCode::UnknownTopicOrPartition),
            TopicRef::Name(name) => self.by_name.get(name).ok_or(ErrorCode::UnknownTopicOrPartition),
            TopicRef::Id(id) => self.by_id.get(&id).ok_or(ErrorCode::UnknownTopicId),
        }
    }

    pub fn local_replica(&self, key: PartitionKey) -> Option<LocalReplica<'_>> {
        self.by_id.get(&key.topic_id)?.local_replica(key.index).ok()
    }

    pub fn topics(&self) -> impl Iterator<Item = &CachedTopic> {
        self.by_id.values().map(Arc::as_ref)
    }
}

impl ClusterMetadata for MetadataCache {
    fn topics_version(&self) -> u64 {
        self.topics_version
    }

    fn topic_by_name(&self, name: &str) -> Option<(Uuid, i32)> {
        let topic = &self.topic(TopicRef::Name(name)).ok()?.topic;
        Some((topic.id, topic.partitions.len() as i32))
    }

    fn topic_name(&self, id: Uuid) -> Option<&Arc<str>> {
        Some(&self.by_id.get(&id)?.topic.name)
    }

    fn topic_names(&self) -> Box<dyn Iterator<Item = &Arc<str>> + '_> {
        Box::new(self.by_name.keys())
    }

    fn is_deleted(&self, topic_id: Uuid) -> bool {
        !self.by_id.contains_key(&topic_id) && self.image.deleted_topics.contains(&topic_id)
    }

    fn group_config(&self, group: &str, key: &str) -> Option<i32> {
        self.image.group_configs.get(group)?.get(key)?.parse().ok()
    }
}

impl CachedTopic {
    pub fn partition(&self, index: i32) -> Result<&Arc<PartitionState>, ErrorCode> {
        self.topic.partitions.get(index as usize).ok_or(ErrorCode::UnknownTopicOrPartition)
    }

    /// Returns the route of a partition that this broker leads.
    pub fn leader_route(&self, index: i32) -> Result<Route, ErrorCode> {
        let replica = self.local_replica(index)?;
        if replica.state.leader == Some(self.local_node) {
            Ok(replica.route)
        } else if replica.state.leader.is_none() && replica.state.is_offline_on(self.local_node) {
            Err(ErrorCode::KafkaStorageError)
        } else {
            Err(ErrorCode::NotLeaderOrFollower)
        }
    }

    /// Returns the route of a partition that this broker leads, or follows as a member of the ISR (KIP-392).
    pub fn replica_route(&self, index: i32) -> Result<Route, ErrorCode> {
        let replica = self.local_replica(index)?;
        let follows = replica.state.leader.is_some() && replica.state.isr.contains(&self.local_node);
        if follows { Ok(replica.route) } else { self.leader_route(index) }
    }

    pub fn local_replicas(&self) -> impl Iterator<Item = LocalReplica<'_>> {
        (0..self.placements.len() as i32).flat_map(|index| self.local_replica(index))
    }

    pub fn local_replica(&self, index: i32) -> Result<LocalReplica<'_>, ErrorCode> {
        let state = self.partition(index)?;
        let Placement::OnCore(core) = self.placements[index as usize] else {
            return Err(ErrorCode::NotLeaderOrFollower);
        };
        let key = PartitionKey { topic_id: self.topic.id, index };
        Ok(LocalReplica { cached: self, state, route: Route { key, core, leader_epoch: state.leader_epoch } })
    }
}

impl Route {
    /// Checks the leader epoch that a client knows, if it knows one, against this broker's (KIP-320).
    pub fn check_leader_epoch(self, client_epoch: i32) -> Result<Self, ErrorCode> {
        match client_epoch {
            ..0 => Ok(self),
            _ if client_epoch < self.leader_epoch => Err(ErrorCode::FencedLeaderEpoch),
            _ if client_epoch > self.leader_epoch => Err(ErrorCode::UnknownLeaderEpoch),
            _ => Ok(self),
        }
    }
}
