//! The metadata image as this broker uses it: with each topic's settings resolved and each partition given a core.

use std::{sync::Arc, time::Instant};

use logwheel_cluster::{Image, NodeId, Partition, Topic};
use logwheel_protocol::{ErrorCode, TopicRef};
use rustc_hash::FxHashMap;
use uuid::Uuid;

use crate::{
    BrokerConfig,
    config::{Layers, TopicConfig},
};

/// Immutable. Every core holds the current one, and swaps it whole.
#[derive(Debug, Default)]
pub(crate) struct Catalog {
    pub image: Arc<Image>,
    /// When this broker last saw each broker become fenced.
    pub fenced_at: FxHashMap<NodeId, Instant>,
    by_name: FxHashMap<Arc<str>, Arc<HostedTopic>>,
    by_id: FxHashMap<Uuid, Arc<HostedTopic>>,
}

#[derive(Debug)]
pub(crate) struct HostedTopic {
    pub topic: Arc<Topic>,
    pub config: TopicConfig,
    node: NodeId,
    /// The core that owns each partition, of those that have a replica here.
    cores: Vec<Option<usize>>,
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

/// A partition that this broker holds, as leader or not.
#[derive(Clone, Copy)]
pub(crate) struct Replica<'a> {
    pub hosted: &'a HostedTopic,
    pub state: &'a Partition,
    pub route: Route,
}

impl Catalog {
    /// A partition keeps its core, and a new one goes to the core with the fewest.
    pub fn updated(&self, image: Arc<Image>, broker: &BrokerConfig, core_count: usize) -> Self {
        let mut loads = vec![0_usize; core_count];
        let kept = image.topics.values().filter_map(|topic| self.by_id.get(&topic.id));
        kept.flat_map(|hosted| &hosted.cores).flatten().for_each(|core| loads[*core] += 1);
        let mut catalog = Self { image: image.clone(), fenced_at: self.fenced_at.clone(), ..Self::default() };
        let newly_fenced = self.image.active_brokers().filter(|(node, _)| !image.is_active(*node));
        catalog.fenced_at.extend(newly_fenced.map(|(node, _)| (node, Instant::now())));
        let defaults = |image: &Image| (image.cluster_configs.clone(), image.node_configs.clone());
        let has_same_defaults = defaults(&self.image) == defaults(&image);
        for topic in image.topics.values() {
            let hosted = match self.by_id.get(&topic.id) {
                Some(old) if has_same_defaults && Arc::ptr_eq(&old.topic, topic) => old.clone(),
                old => {
                    let mut cores = old.map(|old| old.cores.clone()).unwrap_or_default();
                    for partition in &topic.partitions[cores.len()..] {
                        let lightest = (0..core_count).min_by_key(|core| loads[*core]);
                        let core = lightest.filter(|_| partition.replicas.contains(&broker.node_id));
                        cores.push(core.inspect(|core| loads[*core] += 1));
                    }
                    Arc::new(HostedTopic {
                        config: TopicConfig::resolve(&topic.configs, catalog.layers(broker)),
                        topic: topic.clone(),
                        node: broker.node_id,
                        cores,
                    })
                }
            };
            catalog.by_name.insert(topic.name.clone(), hosted.clone());
            catalog.by_id.insert(topic.id, hosted);
        }
        catalog
    }

    pub fn active_nodes(&self) -> Vec<NodeId> {
        self.image.active_brokers().map(|(node, _)| node).collect()
    }

    pub fn layers<'a>(&'a self, broker: &'a BrokerConfig) -> Layers<'a> {
        Layers { broker, image: &self.image }
    }

    pub fn topic(&self, topic: TopicRef<&str>) -> Result<&Arc<HostedTopic>, ErrorCode> {
        match topic {
            TopicRef::Name(name) => self.by_name.get(name).ok_or(ErrorCode::UnknownTopicOrPartition),
            TopicRef::Id(id) => self.by_id.get(&id).ok_or(ErrorCode::UnknownTopicId),
        }
    }

    /// In the order of their names and indexes.
    pub fn replicas_on(&self, core: usize) -> impl Iterator<Item = Replica<'_>> {
        let replicas = self.image.topics.keys().flat_map(|name| self.by_name[name].replicas());
        replicas.filter(move |replica| replica.route.core == core)
    }
}

impl HostedTopic {
    pub fn partition(&self, index: i32) -> Result<&Partition, ErrorCode> {
        self.topic.partitions.get(index as usize).ok_or(ErrorCode::UnknownTopicOrPartition)
    }

    /// For a partition that this broker leads.
    pub fn route(&self, index: i32) -> Result<Route, ErrorCode> {
        let replica = self.replica(index)?;
        if replica.state.leader == Some(self.node) { Ok(replica.route) } else { Err(ErrorCode::NotLeaderOrFollower) }
    }

    pub fn replicas(&self) -> impl Iterator<Item = Replica<'_>> {
        (0..self.cores.len() as i32).flat_map(|index| self.replica(index))
    }

    pub fn replica(&self, index: i32) -> Result<Replica<'_>, ErrorCode> {
        let state = self.partition(index)?;
        let core = self.cores[index as usize].ok_or(ErrorCode::NotLeaderOrFollower)?;
        let route =
            Route { key: PartitionKey { topic_id: self.topic.id, index }, core, leader_epoch: state.leader_epoch };
        Ok(Replica { hosted: self, state, route })
    }
}

impl Route {
    /// Holds the epoch that a client knows, if it knows one, against ours.
    pub fn for_epoch(self, client_epoch: i32) -> Result<Self, ErrorCode> {
        match client_epoch {
            ..0 => Ok(self),
            _ if client_epoch < self.leader_epoch => Err(ErrorCode::FencedLeaderEpoch),
            _ if client_epoch > self.leader_epoch => Err(ErrorCode::UnknownLeaderEpoch),
            _ => Ok(self),
        }
    }
}
