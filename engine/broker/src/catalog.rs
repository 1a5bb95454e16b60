//! The metadata image as this broker uses it: with each topic's settings resolved and each partition given a core.

use std::sync::Arc;

use logwheel_cluster::{Image, Topic};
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
    by_name: FxHashMap<Arc<str>, Arc<HostedTopic>>,
    by_id: FxHashMap<Uuid, Arc<HostedTopic>>,
}

#[derive(Debug)]
pub(crate) struct HostedTopic {
    pub topic: Arc<Topic>,
    pub config: TopicConfig,
    /// The core that owns each partition.
    cores: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PartitionKey {
    pub topic_id: Uuid,
    pub index: i32,
}

/// Where a request for a partition must go. The owning core checks it again on arrival.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route {
    pub key: PartitionKey,
    pub core: usize,
    pub leader_epoch: i32,
}

impl Catalog {
    /// A partition keeps its core, and a new one goes to the core with the fewest.
    pub fn updated(&self, image: Arc<Image>, broker: &BrokerConfig, core_count: usize) -> Self {
        let mut loads = vec![0_usize; core_count];
        let kept = image.topics.values().filter_map(|topic| self.by_id.get(&topic.id));
        kept.flat_map(|hosted| &hosted.cores).for_each(|core| loads[*core] += 1);
        let mut catalog = Self { image: image.clone(), ..Self::default() };
        let defaults = |image: &Image| (image.cluster_configs.clone(), image.node_configs.clone());
        let has_same_defaults = defaults(&self.image) == defaults(&image);
        for topic in image.topics.values() {
            let hosted = match self.by_id.get(&topic.id) {
                Some(old) if has_same_defaults && Arc::ptr_eq(&old.topic, topic) => old.clone(),
                old => {
                    let mut cores = old.map(|old| old.cores.clone()).unwrap_or_default();
                    cores.resize_with(topic.partitions.len(), || {
                        let lightest = (0..core_count).min_by_key(|core| loads[*core]).expect("there is a core");
                        loads[lightest] += 1;
                        lightest
                    });
                    Arc::new(HostedTopic {
                        config: TopicConfig::resolve(&topic.configs, catalog.layers(broker)),
                        topic: topic.clone(),
                        cores,
                    })
                }
            };
            catalog.by_name.insert(topic.name.clone(), hosted.clone());
            catalog.by_id.insert(topic.id, hosted);
        }
        catalog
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

    pub fn topics(&self) -> impl Iterator<Item = &Arc<HostedTopic>> {
        self.by_id.values()
    }
}

impl HostedTopic {
    pub fn route(&self, index: i32) -> Result<Route, ErrorCode> {
        let core = *self.cores.get(index as usize).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        let leader_epoch = self.topic.partitions[index as usize].leader_epoch;
        Ok(Route { key: PartitionKey { topic_id: self.topic.id, index }, core, leader_epoch })
    }

    pub fn routes(&self) -> impl Iterator<Item = Route> {
        (0..).map_while(|index| self.route(index).ok())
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
