//! The requests that read, trim or move logs. Each may name partitions of any core, and is answered in the order of its queries.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use logwheel_cluster::{BrokerEpoch, NodeId};
use logwheel_protocol::{ErrorCode, Offset, fetch::FetchPartition};
use logwheel_replica::{DelayedFetch, Divergence, FetchIsolation, Fetcher, FollowerFetch, OffsetQuery};
use logwheel_runtime::{now, sleep, yield_if_due};
use logwheel_storage::{RingFile, SegmentRange, TimestampAndOffset};

use super::{manager::ReplicaManager, partition::MAX_CONCURRENT_MAINTENANCE, partition_table::SlotState};
use crate::{
    concurrency::map_concurrently,
    metadata::{Route, Throttling},
};

/// This many partitions are looked up together, before asking whether the reply is full.
const CONCURRENT_READS: usize = 16;
/// Small ranges, and records that are not yet in their files, are copied into a reply, and a core stops adding them at this size.
const MAX_COPIED_BYTES: usize = 1 << 20;
const FOLLOWER_POLL_INTERVAL: Duration = Duration::from_millis(10);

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
    /// The partitions that have this get about so much in all, so that a throttle passes its bytes in small steps.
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

pub(super) type Query<Q> = Result<(Route, Q), ErrorCode>;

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
        if let Some((watcher, _)) = query.watcher.as_ref().zip(params.follower) {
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

    /// Each offset that is found comes with its leader epoch.
    pub async fn list_offsets(
        &'static self,
        queries: impl Iterator<Item = Query<OffsetQuery>>,
        is_read_committed: bool,
    ) -> Vec<Result<Option<(TimestampAndOffset, i32)>, ErrorCode>> {
        let list = async move |owner: &Self, route: Route, query| {
            let partition = owner.table.online(route.key)?;
            partition.after_read(partition.replica.list_offset(route.leader_epoch, query, is_read_committed).await)
        };
        self.query_owners_in_turn(queries, list).await
    }

    pub async fn end_offsets_for_epochs(
        &'static self,
        queries: impl Iterator<Item = Query<i32>>,
    ) -> Vec<Result<Option<(i32, Offset)>, ErrorCode>> {
        let find = async |owner: &Self, route: Route, epoch| {
            let partition = owner.table.online(route.key)?;
            partition.replica.end_offset_for_epoch(route.leader_epoch, epoch, || owner.metadata.may_be_stale())
        };
        self.query_owners_in_turn(queries, find).await
    }

    /// Deletes the records before each offset, or before the high watermark, and returns each new log start offset once
    /// the followers in the ISR have it too.
    pub async fn delete_records(
        &'static self,
        queries: impl Iterator<Item = Query<Option<Offset>>>,
        deadline: Instant,
    ) -> Vec<Result<Offset, ErrorCode>> {
        let delete_all = async |owner: &Self, queries: Vec<(Route, Option<Offset>)>| {
            let delete = async |(route, offset)| Ok((route, owner.delete_records_here(route, offset).await?));
            map_concurrently(queries, MAX_CONCURRENT_MAINTENANCE, delete).await
        };
        let await_followers = async move |owner: &Self, route: Route, offset| {
            while !owner.table.online(route.key)?.replica.have_followers_deleted_before(route.leader_epoch, offset)? {
                if now() >= deadline {
                    return Err(ErrorCode::RequestTimedOut);
                }
                sleep(FOLLOWER_POLL_INTERVAL).await;
            }
            Ok(offset)
        };
        let deleted = self.query_owners(queries, delete_all).await;
        self.query_owners_in_turn(deleted.into_iter(), await_followers).await
    }

    async fn delete_records_here(&self, route: Route, offset: Option<Offset>) -> Result<Offset, ErrorCode> {
        let partition = self.table.online(route.key)?;
        let (deleted, effects) =
            partition.maintain(async |replica| replica.delete_records(route.leader_epoch, offset).await).await;
        partition.run(effects);
        deleted
    }

    /// Starts to move each partition to the log directory at its place.
    pub async fn move_to_log_dirs(
        &'static self,
        queries: impl Iterator<Item = Result<(Route, usize), ErrorCode>>,
    ) -> Vec<Result<(), ErrorCode>> {
        self.query_owners_in_turn(queries, async |owner: &'static Self, route: Route, place| {
            owner.reconciler.start_move(route.key, place)
        })
        .await
    }

    /// Waits until a partition of this core has opened and taken its role, and returns whether it leads in the route's epoch.
    pub async fn until_leader(&self, route: Route) -> bool {
        let is_opening = || self.table.slot(route.key).is_some_and(|slot| matches!(slot.state, SlotState::Opening(_)));
        self.table.state_changed.until(|| !is_opening()).await;
        let Ok(partition) = self.table.online(route.key) else { return false };
        partition.until_idle().await;
        partition.replica.is_leader_in(route.leader_epoch)
    }

    /// Gives `replay` the whole log of a partition that this core leads, in pieces that each start with a whole batch, and
    /// `replay` returns the offset to go on from. This returns once all of the log is committed, so that nothing that
    /// was replayed can be missing at a later leader.
    pub async fn replay_log(
        &self,
        route: Route,
        chunk_bytes: usize,
        mut replay: impl AsyncFnMut(&[u8]) -> Result<Offset, ErrorCode>,
    ) -> Result<(), ErrorCode> {
        let partition = self.table.online(route.key)?;
        let replica = &partition.replica;
        let end = replica.log_end_offset();
        let mut offset = replica.log_start_offset();
        while offset < end
            && let Some(range) = partition
                .after_read(replica.read(replica.plan_read(offset, FetchIsolation::LogEnd), chunk_bytes).await)?
        {
            offset = replay(&range.read().await.map_err(|_| ErrorCode::KafkaStorageError)?).await?;
        }
        while replica.is_leader_in(route.leader_epoch) {
            if replica.high_watermark() >= end {
                return Ok(());
            }
            let delayed = Arc::<DelayedFetch>::default();
            replica.watch(replica.plan_read(end, FetchIsolation::HighWatermark), &delayed);
            delayed.woken().await;
        }
        Err(ErrorCode::NotLeaderOrFollower)
    }
}
