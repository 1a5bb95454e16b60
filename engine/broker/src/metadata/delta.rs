//! The step from one metadata cache to the next, which costs what changed between their images.

use std::{sync::Arc, time::Instant};

use logwheel_cluster::{MetadataImage, Topic, TopicChange};

use super::{
    cache::{CachedTopic, LocalReplica, MetadataCache, PartitionKey},
    placement::Placement,
    throttles::ThrottledPartitions,
};
use crate::config::{BrokerConfig, Layers, TopicConfig};

pub(crate) struct MetadataDelta {
    pub cache: Arc<MetadataCache>,
    /// These topics are as the previous cache had them.
    pub deleted_topics: Vec<Arc<CachedTopic>>,
    changed_topics: Vec<ChangedTopic>,
}

struct ChangedTopic {
    cached: Arc<CachedTopic>,
    /// These local partitions are new, or their state or config has changed.
    changed: Vec<i32>,
    /// A reassignment has taken these partitions from these cores.
    removed: Vec<(i32, usize)>,
}

impl MetadataDelta {
    /// Any number of images may lie between the cache's and this one.
    pub fn between(previous: &MetadataCache, image: Arc<MetadataImage>, broker: &BrokerConfig) -> Self {
        let mut cache = MetadataCache { image: image.clone(), ..previous.clone() };
        let newly_fenced = previous.image.active_brokers().filter(|(node, _)| !image.is_active(*node));
        cache.fenced_at.extend(newly_fenced.map(|(node, _)| (node, Instant::now())));

        // A regex matches only the topics that its group may describe.
        cache.topics_version += u64::from(!image.security.acls.is_copy_of(&previous.image.security.acls));

        let mut deleted_topics = Vec::new();
        let mut changed = Vec::new();
        for change in image.topic_changes_since(&previous.image) {
            match change {
                TopicChange::Deleted(topic) => deleted_topics.push(remove_topic(&mut cache, topic)),
                TopicChange::Created(topic) | TopicChange::Changed { new: topic, .. } => changed.push(topic),
            }
        }
        let has_new_defaults = image.cluster_configs != previous.image.cluster_configs
            || image.node_configs.get(&broker.node_id) != previous.image.node_configs.get(&broker.node_id);
        if has_new_defaults {
            changed = image.topics.values().collect();
        }
        cache.throttles.update(Layers { broker, image: &image });
        let changed_topics =
            changed.into_iter().map(|topic| put_topic(&mut cache, topic, has_new_defaults, broker)).collect();
        Self { cache: Arc::new(cache), deleted_topics, changed_topics }
    }

    pub fn changed_replicas(&self) -> impl Iterator<Item = LocalReplica<'_>> {
        self.changed_topics
            .iter()
            .flat_map(|topic| topic.changed.iter().flat_map(|index| topic.cached.local_replica(*index)))
    }

    pub fn deleted_replicas(&self) -> impl Iterator<Item = LocalReplica<'_>> {
        self.deleted_topics.iter().flat_map(|cached| cached.local_replicas())
    }

    /// Returns the replicas that reassignments have moved away, each with its core.
    pub fn removed_replicas(&self) -> impl Iterator<Item = (PartitionKey, usize)> {
        self.changed_topics.iter().flat_map(|topic| {
            topic.removed.iter().map(|&(index, core)| (PartitionKey { topic_id: topic.cached.topic.id, index }, core))
        })
    }

    pub fn touches_topic(&self, name: &str) -> bool {
        let changed = self.changed_topics.iter().map(|topic| &topic.cached);
        changed.chain(&self.deleted_topics).any(|cached| *cached.topic.name == *name)
    }
}

fn remove_topic(cache: &mut MetadataCache, topic: &Topic) -> Arc<CachedTopic> {
    cache.topics_version += 1;
    cache.by_name.remove(&topic.name);
    let cached = cache.by_id.remove(&topic.id).expect("the cache holds every topic of its image");
    for placement in &cached.placements {
        cache.placement.update(*placement, false);
    }
    cached
}

fn put_topic(
    cache: &mut MetadataCache,
    topic: &Arc<Topic>,
    has_new_defaults: bool,
    broker: &BrokerConfig,
) -> ChangedTopic {
    let old = cache.by_id.get(&topic.id).cloned();
    let mut placements = old.as_ref().map(|old| old.placements.clone()).unwrap_or_default();
    cache.topics_version += (topic.partitions.len() - placements.len()) as u64;
    placements.resize(topic.partitions.len(), Placement::Absent);
    let was_kept = |index| {
        old.as_ref().is_some_and(|old: &Arc<CachedTopic>| {
            old.partition(index).is_ok_and(|state| state.keeps_log_on(broker.node_id))
        })
    };
    // A change of config reaches every partition, so all of them then count as changed.
    let old = old.as_ref().filter(|old| !has_new_defaults && old.topic.configs == topic.configs);
    let config = match &old {
        Some(old) => old.config,
        None => TopicConfig::resolve(&topic.configs, cache.config_layers(broker)),
    };
    let old_partitions = old.as_ref().map_or(&[][..], |old| &old.topic.partitions);
    let mut changed = Vec::new();
    let mut removed = Vec::new();
    for (index, (state, placement)) in topic.partitions.iter().zip(&mut placements).enumerate() {
        if old_partitions.get(index) == Some(state) {
            continue;
        }
        let before = *placement;
        *placement = cache.placement.update(before, state.replicas.contains(&broker.node_id));
        let is_local = matches!(placement, Placement::OnCore(_));
        if is_local {
            changed.push(index as i32);
        }
        // The replica may have been removed and added again between the two images.
        if let Placement::OnCore(core) = before
            && (!is_local || (was_kept(index as i32) && !state.keeps_log_on(broker.node_id)))
        {
            removed.push((index as i32, core));
        }
    }

    let [throttled_as_leader, throttled_as_follower] = ThrottledPartitions::of(&topic.configs, broker.node_id);
    let cached = Arc::new(CachedTopic {
        topic: topic.clone(),
        config,
        local_node: broker.node_id,
        throttled_as_leader,
        throttled_as_follower,
        placements,
    });
    cache.by_name.insert(topic.name.clone(), cached.clone());
    cache.by_id.insert(topic.id, cached.clone());
    ChangedTopic { cached, changed, removed }
}

#[cfg(test)]
mod tests {
    use logwheel_cluster::{ConfigResource, MetadataRecord, PartitionState};
    use logwheel_groups::ClusterMetadata;
    use uuid::Uuid;

    use super::*;

    fn topic(name: &str, id: u128, replicas: &[i32]) -> MetadataRecord {
        let partitions = replicas.iter().map(|node| Arc::new(PartitionState::on(vec![*node]))).collect();
        MetadataRecord::Topic(Arc::new(Topic::new(name.into(), Uuid::from_u128(id), partitions, [].into())))
    }

    /// Returns the deleted and the changed replicas, as name, partition and core.
    fn advance(cache: &mut Arc<MetadataCache>, records: &[MetadataRecord]) -> [Vec<String>; 2] {
        let mut image = MetadataImage::clone(&cache.image);
        records.iter().for_each(|record| image.replay(record));
        let delta = MetadataDelta::between(cache, Arc::new(image), &BrokerConfig::new([]).unwrap().0);
        *cache = delta.cache.clone();
        let describe =
            |LocalReplica { cached, route, .. }| format!("{}-{}@{}", cached.topic.name, route.key.index, route.core);
        [delta.deleted_replicas().map(describe).collect(), delta.changed_replicas().map(describe).collect()]
    }

    #[test]
    fn a_delta_lists_only_the_local_replicas_that_changed() {
        let cache = &mut Arc::new(MetadataCache::empty(2));
        assert_eq!(advance(cache, &[topic("a", 1, &[1, 2, 1]), topic("b", 2, &[1])])[1], ["a-0@0", "a-2@1", "b-0@0"]);
        assert_eq!(advance(cache, &[topic("c", 3, &[1])])[1], ["c-0@1"]);
        assert_eq!(advance(cache, &[MetadataRecord::NextProducerId(5)]), [[""; 0]; 2]);

        let state = Arc::new(PartitionState { leader: Some(1), ..PartitionState::on(vec![1]) });
        let election = MetadataRecord::PartitionChange { topic: "a".into(), partitions: vec![2], state };
        assert_eq!(advance(cache, &[election])[1], ["a-2@1"]);

        let configs =
            |resource, key: &str| MetadataRecord::Configs { resource, configs: [(key.into(), "5".into())].into() };
        let of_a = ConfigResource::Topic { name: "a".into(), id: Uuid::from_u128(1) };
        assert_eq!(advance(cache, &[configs(of_a, "retention.ms")])[1], ["a-0@0", "a-2@1"]);
        assert_eq!(advance(cache, &[configs(ConfigResource::Node(2), "log.retention.ms")])[1], [""; 0]);
        assert_eq!(advance(cache, &[configs(ConfigResource::Cluster, "log.retention.ms")])[1].len(), 4);
    }

    #[test]
    fn a_topic_that_is_deleted_and_made_again_between_two_images_shows_as_both() {
        let cache = &mut Arc::new(MetadataCache::empty(1));
        advance(cache, &[topic("a", 1, &[1])]);
        let changes = advance(cache, &[MetadataRecord::RemoveTopic { topic: "a".into() }, topic("a", 2, &[1, 1])]);
        assert_eq!(changes, [vec!["a-0@0"], vec!["a-0@0", "a-1@0"]]);
        assert!(cache.is_deleted(Uuid::from_u128(1)) && !cache.is_deleted(Uuid::from_u128(3)));
    }
}
