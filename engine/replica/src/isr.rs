//! A leader's view of its followers in one leader epoch, and its proposals to expand or shrink the ISR.
//!
//! Only the controller changes the ISR (KIP-497), and the leader learns of a change only from the metadata. A proposal
//! stands, and may be sent any number of times, until the metadata shows that the partition epoch has moved.

use std::time::{Duration, Instant};

use logwheel_cluster::{BrokerEpoch, IsrChange, LogReport, MetadataImage, NodeId, PartitionState};
use logwheel_protocol::Offset;

#[derive(Debug)]
pub(crate) struct LeaderState {
    pub leader_epoch: i32,
    /// The log ended here when this leader was elected. An earlier leader may have committed that far.
    pub epoch_start_offset: Offset,
    partition_epoch: i32,
    min_isr: usize,
    followers: Vec<FollowerState>,
    pending_change: Option<IsrChange>,
}

/// What a follower says of itself in a fetch.
#[derive(Clone, Copy, Debug)]
pub struct FollowerFetch {
    pub node: NodeId,
    pub broker_epoch: BrokerEpoch,
    /// This is the leader epoch of the follower's last batch, if it has had one (KIP-595).
    pub last_fetched_epoch: Option<i32>,
    pub log_start_offset: Offset,
}

#[derive(Debug, Default)]
struct FollowerState {
    node: NodeId,
    is_in_isr: bool,
    has_fault: bool,
    last_fetch: Option<LastFetch>,
    /// At this time the leader's log ended no later than the follower's does now.
    caught_up_at: Option<Instant>,
    /// The follower was at the log end when the leader last looked.
    was_at_log_end: bool,
}

#[derive(Clone, Copy, Debug)]
struct LastFetch {
    fetch: FollowerFetch,
    offset: Offset,
    time: Instant,
    leader_end_offset: Offset,
}

impl FollowerState {
    fn log_end_offset(&self) -> Option<Offset> {
        self.last_fetch.map(|last| last.offset)
    }

    /// In a fetch session a follower does not fetch an idle partition again, so its lag counts from when it is found behind.
    fn start_lag(&mut self, now: Instant) {
        if std::mem::take(&mut self.was_at_log_end) && self.is_in_isr {
            self.caught_up_at = Some(now);
        }
    }

    fn keeps_up(&self, now: Instant, max_lag: Duration) -> bool {
        self.caught_up_at.is_some_and(|time| now.saturating_duration_since(time) <= max_lag)
    }
}

impl LeaderState {
    pub fn new(partition: &PartitionState, min_isr: usize, log_end_offset: Offset) -> Self {
        let mut leader = Self {
            leader_epoch: partition.leader_epoch,
            epoch_start_offset: log_end_offset,
            partition_epoch: partition.partition_epoch,
            min_isr,
            followers: Vec::with_capacity(partition.replicas.len() - 1),
            pending_change: None,
        };
        leader.update(partition, min_isr);
        leader
    }

    /// Takes in later metadata of the same leader epoch.
    pub fn update(&mut self, partition: &PartitionState, min_isr: usize) {
        self.partition_epoch = partition.partition_epoch;
        self.min_isr = min_isr;
        self.pending_change.take_if(|change| change.partition_epoch != partition.partition_epoch);
        // A reassignment adds followers within a leader epoch, and removes them only with a new one.
        for &node in &partition.replicas {
            if Some(node) != partition.leader && !self.has_follower(node) {
                self.followers.push(FollowerState { node, ..FollowerState::default() });
            }
        }
        for follower in &mut self.followers {
            let is_partly_damaged = |node| partition.log_reports.get(&node) == Some(&LogReport::PartlyDamaged);
            // If the leader is partly damaged too, a partly damaged follower may join the ISR, since it copies new records.
            let is_as_good = is_partly_damaged(follower.node) && partition.leader.is_some_and(is_partly_damaged);
            follower.has_fault = partition.has_fault_on(follower.node) && !is_as_good;
            let is_in_isr = partition.isr.contains(&follower.node);
            if std::mem::replace(&mut follower.is_in_isr, is_in_isr) != is_in_isr {
                // A new member's lag counts from the next check, and one that has left must fetch again to come back.
                follower.caught_up_at = None;
                if !is_in_isr {
                    follower.last_fetch = None;
                }
            }
        }
    }

    pub fn has_followers(&self) -> bool {
        !self.followers.is_empty()
    }

    pub fn has_follower(&self, node: NodeId) -> bool {
        self.followers.iter().any(|follower| follower.node == node)
    }

    fn followers_in_isr(&self) -> impl Iterator<Item = &FollowerState> {
        self.followers.iter().filter(|follower| follower.is_in_isr)
    }

    pub fn is_in_isr(&self, node: NodeId) -> bool {
        self.followers_in_isr().any(|follower| follower.node == node)
    }

    /// Returns the most advanced of the wanted followers that are in the ISR and hold `offset` (KIP-392).
    pub fn best_follower_for(&self, offset: Offset, is_wanted: impl Fn(NodeId) -> bool) -> Option<NodeId> {
        let fetches = self
            .followers_in_isr()
            .filter(|follower| is_wanted(follower.node))
            .filter_map(|follower| follower.last_fetch);
        let holding = fetches.filter(|last| (last.fetch.log_start_offset..=last.offset).contains(&offset));
        holding.max_by_key(|last| last.offset).map(|last| last.fetch.node)
    }

    pub fn is_under_min_isr(&self) -> bool {
        1 + self.followers_in_isr().count() < self.min_isr
    }

    pub fn has_lagging_follower(&self, log_end_offset: Offset) -> bool {
        self.followers_in_isr().any(|follower| follower.log_end_offset() != Some(log_end_offset))
    }

    /// Returns the log end offset, where it is known, of each follower that the controller may count in the ISR. A
    /// follower that is being added may be in already, and one that is being removed may not be out yet (KIP-497).
    pub fn maximal_isr_offsets(&self) -> impl Iterator<Item = Option<Offset>> {
        let adding = self.pending_change.as_ref().map_or(&[][..], |change| &change.adding);
        let is_counted =
            |follower: &&FollowerState| follower.is_in_isr || adding.iter().any(|(node, _)| *node == follower.node);
        self.followers.iter().filter(is_counted).map(FollowerState::log_end_offset)
    }

    /// A follower that has not fetched in this leader epoch may hold nothing.
    pub fn least_follower_offset(&self) -> Option<Offset> {
        self.followers.iter().map(|follower| follower.log_end_offset().unwrap_or(0)).min()
    }

    /// Whether every follower in the ISR has deleted the records before `offset` (KIP-107).
    pub fn have_followers_deleted_before(&self, offset: Offset) -> bool {
        self.followers_in_isr()
            .all(|follower| follower.last_fetch.is_some_and(|last| last.fetch.log_start_offset >= offset))
    }

    /// The fetch must not diverge, and so shows that the follower holds the leader's log up to `offset`.
    pub fn record_fetch(&mut self, fetch: FollowerFetch, offset: Offset, log_end_offset: Offset, now: Instant) {
        let Some(follower) = self.followers.iter_mut().find(|follower| follower.node == fetch.node) else { return };
        match follower.last_fetch {
            Some(last) if last.fetch.broker_epoch > fetch.broker_epoch => return,
            _ if offset >= log_end_offset => follower.caught_up_at = Some(now),
            // Under steady writes a follower is never quite at the end, but it reaches where the end was.
            Some(last) if offset >= last.leader_end_offset => {
                follower.caught_up_at = follower.caught_up_at.max(Some(last.time));
            }
            _ => {}
        }
        if offset >= log_end_offset {
            follower.was_at_log_end = true;
        } else {
            follower.start_lag(now);
        }
        follower.last_fetch = Some(LastFetch { fetch, offset, time: now, leader_end_offset: log_end_offset });
    }

    /// The ISR expansion: proposes to add the followers that have caught up. Returns whether that makes a new proposal.
    pub fn maybe_expand_isr(
        &mut self,
        image: &MetadataImage,
        high_watermark: Offset,
        max_lag: Duration,
        now: Instant,
    ) -> bool {
        if self.pending_change.is_some() {
            return false;
        }
        // A new leader's high watermark may be below what its predecessor committed.
        let committed_offset = high_watermark.max(self.epoch_start_offset);
        let mut adding = Vec::new();
        for follower in self.followers.iter().filter(|follower| !follower.is_in_isr && !follower.has_fault) {
            if let Some(LastFetch { fetch, offset, .. }) = follower.last_fetch
                && offset >= committed_offset
                && follower.keeps_up(now, max_lag)
                && image.is_active_in(fetch.node, fetch.broker_epoch)
            {
                adding.push((fetch.node, fetch.broker_epoch));
            }
        }
        self.propose(adding, Vec::new())
    }

    /// The ISR shrink: proposes to remove the followers that have been behind for `max_lag`, which is
    /// `replica.lag.time.max.ms`. Returns whether that makes a new proposal.
    pub fn maybe_shrink_isr(&mut self, log_end_offset: Offset, max_lag: Duration, now: Instant) -> bool {
        let mut removing = Vec::new();
        for follower in self.followers.iter_mut().filter(|follower| follower.is_in_isr) {
            follower.caught_up_at.get_or_insert(now);
            if follower.log_end_offset() != Some(log_end_offset) {
                follower.start_lag(now);
                if !follower.keeps_up(now, max_lag) {
                    removing.push(follower.node);
                }
            }
        }
        self.pending_change.is_none() && self.propose(Vec::new(), removing)
    }

    fn propose(&mut self, adding: Vec<(NodeId, BrokerEpoch)>, removing: Vec<NodeId>) -> bool {
        if adding.is_empty() && removing.is_empty() {
            return false;
        }
        self.pending_change = Some(IsrChange { partition_epoch: self.partition_epoch, adding, removing });
        true
    }

    pub fn pending_change(&self) -> Option<&IsrChange> {
        self.pending_change.as_ref()
    }
}
