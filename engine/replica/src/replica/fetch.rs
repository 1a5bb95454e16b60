//! Answering a fetch: a leader answers consumers and followers, and a follower in the ISR answers consumers (KIP-392).

use std::{sync::Arc, time::Instant};

use logwheel_cluster::{MetadataImage, NodeId};
use logwheel_protocol::{ErrorCode, Offset};
use logwheel_storage::{Disk, SegmentRange};

use super::state::Replica;
use crate::{
    delayed_fetch::DelayedFetch,
    effects::Effects,
    isr::FollowerFetch,
    purgatory::FetchIsolation,
    truncation::{Divergence, FetchPosition},
};

#[derive(Clone, Copy, Debug)]
pub enum Fetcher {
    Consumer,
    ReadCommittedConsumer,
    Follower(FollowerFetch),
}

/// A fetch that the replica has accepted, with the offsets that its reply must name.
#[derive(Clone, Copy, Debug)]
pub struct ReadPlan {
    pub high_watermark: Offset,
    pub last_stable_offset: Offset,
    pub log_start_offset: Offset,
    /// A follower that diverges gets no records until it has truncated its log.
    pub divergence: Option<Divergence>,
    /// The same fetch would find nothing and change nothing, until the replica wakes the fetches that watch it.
    pub is_idle: bool,
    offset: Offset,
    isolation: FetchIsolation,
    /// The records are read and checked before they are handed out.
    must_check: bool,
}

impl<D: Disk, W> Replica<D, W> {
    /// Checks a fetch from `offset`. A follower's fetch also tells the leader how far that follower is. `may_be_stale` says
    /// whether another broker may have been elected without this one knowing.
    pub fn plan_fetch(
        &self,
        leader_epoch: i32,
        offset: Offset,
        fetcher: Fetcher,
        image: &MetadataImage,
        now: Instant,
        may_be_stale: impl FnOnce() -> bool,
    ) -> (Result<ReadPlan, ErrorCode>, Effects<W>) {
        let mut effects = Effects::default();
        let checked = match fetcher {
            Fetcher::Consumer => self
                .check_consumer_fetch(leader_epoch, offset, may_be_stale)
                .map(|()| (FetchIsolation::HighWatermark, None)),
            Fetcher::ReadCommittedConsumer => self
                .check_consumer_fetch(leader_epoch, offset, may_be_stale)
                .map(|()| (FetchIsolation::LastStable, None)),
            Fetcher::Follower(fetch) => {
                let divergence = self.record_follower_fetch(leader_epoch, offset, fetch, image, now, &mut effects);
                effects = self.make_progress(effects);
                divergence.map(|divergence| (FetchIsolation::LogEnd, divergence))
            }
        };
        let plan = checked.map(|(isolation, divergence)| {
            let plan = self.plan_read(offset, isolation);
            let end = match isolation {
                FetchIsolation::LastStable => plan.last_stable_offset,
                FetchIsolation::HighWatermark => plan.high_watermark,
                FetchIsolation::LogEnd => self.log.log_end_offset(),
            };
            let must_check = divergence.is_none() && offset < end && self.health.is_repeated_fetch(offset, now);
            // Each fetch of a follower outside the ISR is a chance to let it in.
            let is_in_isr = |node| self.leader().is_some_and(|leader| leader.is_in_isr(node));
            let awaits_isr = matches!(fetcher, Fetcher::Follower(fetch) if !is_in_isr(fetch.node));
            ReadPlan { divergence, must_check, is_idle: divergence.is_none() && offset >= end && !awaits_isr, ..plan }
        });
        (plan, effects)
    }

    /// Plans a read by the broker itself, which needs no role, and gets only records that pass their checks.
    pub fn plan_read(&self, offset: Offset, isolation: FetchIsolation) -> ReadPlan {
        let high_watermark = self.log.high_watermark();
        ReadPlan {
            high_watermark,
            last_stable_offset: self.log.last_stable_offset(),
            log_start_offset: self.log.log_start_offset(),
            divergence: None,
            is_idle: false,
            offset,
            isolation,
            must_check: true,
        }
    }

    fn check_consumer_fetch(
        &self,
        leader_epoch: i32,
        offset: Offset,
        may_be_stale: impl FnOnce() -> bool,
    ) -> Result<(), ErrorCode> {
        let holds_offset = (self.log.log_start_offset()..=self.log.log_end_offset()).contains(&offset);
        if !self.is_leader_in(leader_epoch) {
            // A follower that is behind, or cut off, would keep the consumer from new records for minutes.
            let is_in_isr = self.metadata.borrow().state.isr.contains(&self.broker.node);
            let is_current = self.is_follower_in(leader_epoch) && is_in_isr && !may_be_stale();
            // Only the leader may say that an offset is out of range, since that makes some consumers rewind.
            return if is_current && holds_offset { Ok(()) } else { Err(ErrorCode::NotLeaderOrFollower) };
        }
        if holds_offset {
            Ok(())
        } else if offset > self.log.log_end_offset() && may_be_stale() {
            // The consumer may have read that far from the real leader, and must not be made to rewind.
            Err(ErrorCode::NotLeaderOrFollower)
        } else {
            Err(ErrorCode::OffsetOutOfRange)
        }
    }

    fn record_follower_fetch(
        &self,
        leader_epoch: i32,
        offset: Offset,
        fetch: FollowerFetch,
        image: &MetadataImage,
        now: Instant,
        effects: &mut Effects<W>,
    ) -> Result<Option<Divergence>, ErrorCode> {
        let mut leader = self.leader_in(leader_epoch)?;
        if !leader.has_follower(fetch.node) {
            return Err(ErrorCode::NotLeaderOrFollower);
        }
        let position = FetchPosition { offset, last_epoch: fetch.last_fetched_epoch };
        let divergence = self.with_leader_epochs(|epochs| epochs.divergence_of(position));
        // A fetch that diverges shows nothing of what the follower holds.
        if divergence.is_none() {
            leader.record_fetch(fetch, offset, self.log.log_end_offset(), now);
            effects.controller_command =
                leader.maybe_expand_isr(image, self.log.high_watermark(), self.broker.max_follower_lag, now);
        }
        Ok(divergence)
    }

    /// Wakes `fetch` when there is more than the plan can read. It must be called before any wait, or a change could be missed.
    pub fn watch(&self, plan: ReadPlan, fetch: &Arc<DelayedFetch>) {
        self.purgatory.add_fetch(plan.isolation, fetch);
    }

    /// Wakes a follower's `fetch` also when the high watermark moves, which the follower must be told.
    pub fn watch_high_watermark(&self, fetch: &Arc<DelayedFetch>) {
        self.purgatory.add_fetch(FetchIsolation::HighWatermark, fetch);
    }

    /// Returns the follower, among the wanted ones, that a consumer at `offset` should fetch from. Only a leader names one.
    pub fn preferred_read_replica(&self, offset: Offset, is_wanted: impl Fn(NodeId) -> bool) -> Option<NodeId> {
        self.leader()?.best_follower_for(offset, is_wanted)
    }

    /// Finds about `max_bytes` of records, in one segment. The first batch is whole, whatever its size.
    pub async fn read(&self, plan: ReadPlan, max_bytes: usize) -> Result<Option<SegmentRange<D::File>>, ErrorCode> {
        // Damage further on must not hide the records before it, and the look-up below stops short of it.
        if plan.must_check
            && let Err(error) = Box::pin(self.log.check_read(plan.offset, max_bytes)).await
        {
            self.storage_error("read", &error);
        }
        let locate = async || match plan.isolation {
            _ if plan.divergence.is_some() => Ok(None),
            FetchIsolation::LastStable if plan.offset >= plan.last_stable_offset => Ok(None),
            FetchIsolation::LastStable => {
                let limit = self.high_watermark.last_stable_position(&self.log).await?;
                self.log.locate_with_aborts(plan.offset, max_bytes, limit).await
            }
            FetchIsolation::HighWatermark if plan.offset >= plan.high_watermark => Ok(None),
            FetchIsolation::HighWatermark => {
                self.log.locate(plan.offset, max_bytes, self.high_watermark.position(&self.log).await?).await
            }
            FetchIsolation::LogEnd => self.log.locate(plan.offset, max_bytes, self.log.log_end()).await,
        };
        locate().await.map_err(|error| self.storage_error("read", &error))
    }

    /// Ends followers' long polls, so that they learn the high watermark before this leader stops. A successor that is
    /// left under the minimum ISR can show consumers no more than it has learnt.
    pub fn complete_follower_fetches(&self) {
        self.purgatory.complete_follower_fetches();
    }
}
