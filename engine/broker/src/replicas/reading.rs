//! A fetch on the cores that own its partitions, which turn each offset into a range of a segment.

use std::sync::Arc;

use futures_util::future::join_all;
use logwheel_cluster::{BrokerEpoch, NodeId};
use logwheel_protocol::{ErrorCode, Offset, fetch::FetchPartition};
use logwheel_replica::{DelayedFetch, Divergence, Fetcher, FollowerFetch};
use logwheel_runtime::{now, yield_if_due};
use logwheel_storage::{RingFile, SegmentRange};

use super::{dispatch::Query, manager::ReplicaManager};
use crate::metadata::{Route, Throttling};

/// This many partitions are looked up together, before asking whether the reply is full.
const CONCURRENT_READS: usize = 16;
/// Small ranges, and records that are not yet in their files, are copied into a reply, and a core stops adding them at this size.
const MAX_COPIED_BYTES: usize = 1 << 20;

/// What each owning core is told of a fetch, beside its partitions.
#[derive(Clone)]
pub(crate) struct FetchParams {
    pub follower: Option<(NodeId, BrokerEpoch)>,
    pub is_read_committed: bool,
    pub max_bytes: usize,
    /// The consumer is sent to a follower in this rack, if there is one.
    pub consumer_rack: Option<Arc<[u8]>>,
    /// Each partition wakes this when it has more to read.
    pub delayed: Option<Arc<DelayedFetch>>,
}

pub(crate) struct FetchQuery {
    pub asked: FetchPartition,
    /// In a fetch session, each partition wakes a watcher of its own.
    pub watcher: Option<Arc<DelayedFetch>>,
    pub throttling: Throttling,
    /// Throttled partitions together get about this many bytes in a response, so that a throttle passes its bytes in small steps.
    pub step_bytes: Option<usize>,
    /// A partition that a throttle holds back gets its offsets only.
    pub may_read: bool,
}

pub(crate) type FetchResult = Result<PartitionData, ErrorCode>;

pub(crate) struct PartitionData {
    pub high_watermark: Offset,
    pub last_stable_offset: Offset,
    pub log_start_offset: Offset,
    pub offset_on_all_replicas: Option<Offset>,
    pub records: Option<SegmentRange<RingFile>>,
    pub divergence: Option<Divergence>,
    pub preferred_read_replica: Option<NodeId>,
    pub is_from_follower: bool,
    pub throttling: Throttling,
    pub step_bytes: Option<usize>,
    /// The partition has records, and the response had no room for them.
    pub is_left_out: bool,
    /// The same fetch would find nothing until its watcher is woken.
    pub is_idle: bool,
}

impl ReplicaManager {
    /// Finds the ranges of files that answer a fetch. It does not wait for records.
    pub async fn fetch(
        &'static self,
        partitions: impl Iterator<Item = Query<FetchQuery>>,
        params: FetchParams,
    ) -> Vec<FetchResult> {
        let max_files = self.file_limits.files_for_fetch(params.follower.is_some());
        self.query_owners(partitions, async move |owner, partitions| {
            owner.fetch_here(partitions, &params, max_files).await
        })
        .await
    }

    /// Once a core has a reply's worth of bytes or files, its other partitions get their offsets only.
    async fn fetch_here(
        &self,
        partitions: Vec<(Route, FetchQuery)>,
        params: &FetchParams,
        max_files: usize,
    ) -> Vec<FetchResult> {
        let mut answers = Vec::with_capacity(partitions.len());
        let mut bytes = 0;
        let mut copied_bytes = 0;
        let mut files = 0;
        let mut stepped_bytes = 0;
        // One partition may fill a throttle's step, and reading the others would then be wasted.
        let has_steps = partitions.iter().any(|(_, query)| query.step_bytes.is_some());
        for partitions in partitions.chunks(if has_steps { 1 } else { CONCURRENT_READS.min(max_files) }) {
            if !answers.is_empty() {
                yield_if_due().await;
            }
            let has_room =
                files == 0 || (bytes < params.max_bytes && files < max_files && copied_bytes < MAX_COPIED_BYTES);
            let fetches = partitions.iter().map(|(route, query)| {
                let has_room = has_room && query.step_bytes.is_none_or(|step| stepped_bytes < step);
                self.fetch_partition(*route, query, params, has_room)
            });
            for answer in join_all(fetches).await {
                if let Ok(PartitionData { records: Some(records), step_bytes, .. }) = &answer {
                    stepped_bytes += step_bytes.map_or(0, |_| records.length);
                    bytes += records.length;
                    copied_bytes += records.memory_bytes();
                    files += 1;
                }
                answers.push(answer);
            }
        }
        answers
    }

    async fn fetch_partition(
        &self,
        route: Route,
        query: &FetchQuery,
        params: &FetchParams,
        has_room: bool,
    ) -> FetchResult {
        let asked = query.asked;
        let partition = self.table.online(route.key)?;
        let consumer = if params.is_read_committed { Fetcher::ReadCommittedConsumer } else { Fetcher::Consumer };
        let fetcher = params.follower.map_or(consumer, |(node, broker_epoch)| {
            let last_fetched_epoch = (asked.last_fetched_epoch >= 0).then_some(asked.last_fetched_epoch);
            Fetcher::Follower(FollowerFetch {
                node,
                broker_epoch,
                last_fetched_epoch,
                log_start_offset: asked.log_start_offset,
            })
        });
        let plan = {
            let (plan, effects) = self.metadata.with_cache(|cache| {
                let may_be_stale = || self.metadata.may_be_stale();
                partition.replica.plan_fetch(
                    route.leader_epoch,
                    asked.offset,
                    fetcher,
                    &cache.image,
                    now(),
                    may_be_stale,
                )
            });
            partition.run(effects);
            plan?
        };
        if let Some(delayed) = query.watcher.as_ref().or(params.delayed.as_ref()) {
            partition.replica.watch(plan, delayed);
        }
        if params.follower.is_some()
            && let Some(watcher) = &query.watcher
        {
            partition.replica.watch_high_watermark(watcher);
        }
        let preferred_read_replica = params.consumer_rack.as_deref().and_then(|rack| {
            self.metadata.with_cache(|cache| {
                let is_in_rack = |node| cache.image.rack_of(node).is_some_and(|own| own.as_bytes() == rack);
                partition.replica.preferred_read_replica(asked.offset, is_in_rack)
            })
        });
        let may_read = has_room && query.may_read && preferred_read_replica.is_none();
        let max_bytes = (asked.max_bytes.max(0) as usize).min(params.max_bytes);
        let records =
            if may_read { partition.after_read(partition.replica.read(plan, max_bytes).await)? } else { None };
        let is_compacted_follower = params.follower.is_some() && partition.replica.is_compacted();
        Ok(PartitionData {
            high_watermark: plan.high_watermark,
            last_stable_offset: plan.last_stable_offset,
            log_start_offset: plan.log_start_offset,
            offset_on_all_replicas: is_compacted_follower.then(|| partition.replica.offset_on_all_replicas()),
            records,
            divergence: plan.divergence,
            preferred_read_replica,
            is_from_follower: partition.replica.is_follower_in(route.leader_epoch),
            throttling: query.throttling,
            step_bytes: query.step_bytes,
            is_left_out: !has_room && query.may_read && !plan.is_idle,
            is_idle: plan.is_idle && preferred_read_replica.is_none(),
        })
    }
}
