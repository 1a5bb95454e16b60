//! The lag of the groups that this broker coordinates: their committed offsets against the leaders' high watermarks.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use futures_channel::oneshot;
use futures_util::future::join_all;
use logwheel_cluster::NodeId;
use logwheel_groups::{GroupCoordinator, Name};
use logwheel_protocol::{
    Offset, StrBytes, TopicRef,
    messages::{
        BrokerId, ListOffsetsRequest, ListOffsetsResponse, TopicName,
        list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic},
    },
};
use logwheel_replica::OffsetQuery;
use logwheel_runtime::{now, spawn, timeout};
use rustc_hash::{FxHashMap, FxHashSet};

use super::groups::GroupRuntime;
use crate::{
    config::BrokerConfig,
    metadata::{MetadataCache, MetadataView, PartitionKey},
    metrics::{GroupLag, GroupLags},
    peers::{BatchedCall, BatchingClient},
    replicas::ReplicaManager,
};

/// A scrape waits this long for the leaders, and then uses their earlier answers.
const LEADER_TIMEOUT: Duration = Duration::from_millis(500);
/// An older answer is not used, unless the partition has no leader and so cannot have grown.
const MAX_ANSWER_AGE: Duration = Duration::from_secs(30);
/// Every series repeats its group's id, so one with a longer id counts several times against the limit.
const GROUP_ID_BYTES_PER_SERIES: usize = 256;
const LATEST_TIMESTAMP: i64 = -1;
const CONSUMER_REPLICA_ID: BrokerId = BrokerId(-1);

/// One core collects for the whole broker.
pub(crate) struct GroupLagCollector {
    config: &'static BrokerConfig,
    metadata: &'static MetadataView,
    replicas: &'static ReplicaManager,
    groups: &'static GroupRuntime,
    client: BatchingClient<HighWatermarksCall>,
    /// This holds only the partitions that the latest scrape needed.
    high_watermarks: RefCell<FxHashMap<PartitionKey, (Offset, Instant)>>,
    /// These leaders have yet to answer, and are not asked again until they have.
    awaited: RefCell<FxHashSet<NodeId>>,
}

struct GroupOffsets {
    group: Name,
    offsets: Vec<(PartitionKey, Offset)>,
}

/// These groups fit under the limit on series. A group is taken whole or not at all, so that its sum is true.
struct Selection {
    groups: Vec<GroupOffsets>,
    omitted_groups: usize,
    room: usize,
}

/// The partitions are listed by topic.
struct HighWatermarksCall(BTreeMap<Arc<str>, BTreeSet<i32>>);

impl GroupLagCollector {
    pub fn new(
        config: &'static BrokerConfig,
        metadata: &'static MetadataView,
        replicas: &'static ReplicaManager,
        groups: &'static GroupRuntime,
    ) -> Self {
        let client = BatchingClient::new(config, metadata);
        Self {
            config,
            metadata,
            replicas,
            groups,
            client,
            high_watermarks: RefCell::default(),
            awaited: RefCell::default(),
        }
    }

    pub async fn collect(&'static self) -> GroupLags {
        let cache = self.metadata.cache();
        let Selection { groups, omitted_groups, .. } = self.select_groups(&cache).await;
        let needed: FxHashSet<_> = groups.iter().flat_map(|group| &group.offsets).map(|(key, _)| *key).collect();
        self.high_watermarks.borrow_mut().retain(|key, (_, answered_at)| {
            needed.contains(key) && (now() - *answered_at <= MAX_ANSWER_AGE || leader_of(&cache, *key).is_none())
        });
        self.ask_leaders(&cache, &needed).await;

        let high_watermarks = self.high_watermarks.borrow();
        let lag_of = |group: &Name, key: PartitionKey, committed: Offset| {
            let topic = cache.topic(TopicRef::Id(key.topic_id)).ok()?.topic.name.clone();
            // A consumer may have committed past a high watermark that was fetched earlier.
            let lag = (high_watermarks.get(&key)?.0 - committed).max(0);
            Some(GroupLag { group: group.clone(), topic, partition: key.index, lag })
        };
        let lags = groups.iter().flat_map(|GroupOffsets { group, offsets }| {
            offsets.iter().filter_map(|(key, committed)| lag_of(group, *key, *committed))
        });
        GroupLags { lags: lags.collect(), omitted_groups }
    }

    /// The cores take their turns, so that together they copy no more than the limit.
    async fn select_groups(&self, cache: &Arc<MetadataCache>) -> Selection {
        let mut selection = Selection { groups: Vec::new(), omitted_groups: 0, room: self.config.max_lag_series };
        for core in 0..self.groups.all_cores.core_count() {
            let cache = cache.clone();
            let select = async move |groups: &GroupRuntime| {
                let selection = RefCell::new(selection);
                groups.inspect_active(|coordinator| selection.borrow_mut().add_groups(coordinator, &cache));
                selection.into_inner()
            };
            selection = self.groups.all_cores.call(core, select).await;
        }
        selection
    }

    async fn ask_leaders(&'static self, cache: &Arc<MetadataCache>, partitions: &FxHashSet<PartitionKey>) {
        let mut by_leader = BTreeMap::<_, Vec<_>>::new();
        for key in partitions {
            if let Some(leader) = leader_of(cache, *key) {
                by_leader.entry(leader).or_default().push(*key);
            }
        }
        by_leader.retain(|leader, _| self.awaited.borrow_mut().insert(*leader));
        let answers = by_leader.into_iter().map(|(leader, partitions)| {
            let (answered, answer) = oneshot::channel();
            let cache = cache.clone();
            // The task outlives the scrape, so that a late answer serves the next one.
            spawn(async move {
                let found = if leader == self.config.node_id {
                    self.read_locally(&cache, partitions).await
                } else {
                    self.ask_broker(&cache, leader, partitions).await
                };
                self.high_watermarks.borrow_mut().extend(found.into_iter().map(|(key, offset)| (key, (offset, now()))));
                self.awaited.borrow_mut().remove(&leader);
                let _ = answered.send(());
            });
            answer
        });
        timeout(LEADER_TIMEOUT, join_all(answers)).await;
    }

    async fn read_locally(&self, cache: &MetadataCache, partitions: Vec<PartitionKey>) -> Vec<(PartitionKey, Offset)> {
        let queries = partitions
            .iter()
            .map(|key| Ok((cache.topic(TopicRef::Id(key.topic_id))?.leader_route(key.index)?, OffsetQuery::Latest)));
        let answers = self.replicas.list_offsets(queries, false).await;
        partitions.into_iter().zip(answers).filter_map(|(key, answer)| Some((key, answer.ok()??.0.offset))).collect()
    }

    async fn ask_broker(
        &self,
        cache: &MetadataCache,
        leader: NodeId,
        partitions: Vec<PartitionKey>,
    ) -> Vec<(PartitionKey, Offset)> {
        let mut call = HighWatermarksCall(BTreeMap::new());
        for key in partitions {
            if let Ok(cached) = cache.topic(TopicRef::Id(key.topic_id)) {
                call.0.entry(cached.topic.name.clone()).or_default().insert(key.index);
            }
        }
        let mut found = Vec::new();
        for topic in self.client.call(leader, call).await.into_iter().flat_map(|response| response.topics) {
            let Ok(cached) = cache.topic(TopicRef::Name(&topic.name)) else { continue };
            for partition in topic.partitions.iter().filter(|partition| partition.error_code == 0) {
                let key = PartitionKey { topic_id: cached.topic.id, index: partition.partition_index };
                found.push((key, partition.offset));
            }
        }
        found
    }
}

fn leader_of(cache: &MetadataCache, key: PartitionKey) -> Option<NodeId> {
    cache.topic(TopicRef::Id(key.topic_id)).ok()?.partition(key.index).ok()?.leader
}

impl Selection {
    fn add_groups(&mut self, coordinator: &GroupCoordinator, cache: &MetadataCache) {
        for (group, offset_count) in coordinator.offset_counts() {
            let series = offset_count * group.len().div_ceil(GROUP_ID_BYTES_PER_SERIES).max(1);
            let Some(room) = self.room.checked_sub(series) else {
                self.omitted_groups += 1;
                continue;
            };
            self.room = room;
            // A negative offset stands for none.
            let committed = coordinator.offsets(group).filter(|(_, committed)| committed.offset >= 0);
            let offsets = committed.filter_map(|((topic, index), committed)| {
                let topic_id = cache.topic(TopicRef::Name(topic)).ok()?.topic.id;
                Some((PartitionKey { topic_id, index: *index }, committed.offset))
            });
            self.groups.push(GroupOffsets { group: group.clone(), offsets: offsets.collect() });
        }
    }
}

/// A leader has one call in flight at a time, so no request holds several.
impl BatchedCall for HighWatermarksCall {
    type Request = ListOffsetsRequest;
    type Outcome = ListOffsetsResponse;
    const VERSION: i16 = 6;

    fn partition_count(&self) -> usize {
        self.0.values().map(BTreeSet::len).sum()
    }

    fn request(calls: &[Self]) -> ListOffsetsRequest {
        let latest =
            |index: &i32| ListOffsetsPartition::default().with_partition_index(*index).with_timestamp(LATEST_TIMESTAMP);
        let topics = calls.iter().flat_map(|call| &call.0).map(|(topic, partitions)| {
            ListOffsetsTopic::default()
                .with_name(TopicName(StrBytes::from_string(topic.to_string())))
                .with_partitions(partitions.iter().map(latest).collect())
        });
        ListOffsetsRequest::default().with_replica_id(CONSUMER_REPLICA_ID).with_topics(topics.collect())
    }

    fn outcomes(response: ListOffsetsResponse) -> Vec<ListOffsetsResponse> {
        vec![response]
    }
}
