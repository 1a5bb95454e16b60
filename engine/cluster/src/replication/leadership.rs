//! A leader's view of its followers for one leader epoch: how far they are, what is committed, and who should be in sync.
//!
//! Only the controller changes who is in sync, and the leader learns of it only from images. A request stands, and may
//! be sent any number of times, until an image shows that the partition's epoch has moved.

use std::time::{Duration, Instant};

use logwheel_protocol::Offset;

use crate::{BrokerEpoch, Image, InSyncChange, NodeId, Partition};

#[derive(Debug)]
pub struct Leadership {
    /// The log's end when this leader was elected. An earlier one may have committed that far.
    epoch_start: Offset,
    partition_epoch: i32,
    min_in_sync: usize,
    followers: Vec<Follower>,
    request: Option<InSyncChange>,
}

/// A follower's fetch that does not diverge, and so shows that it holds the leader's log up to `offset`.
#[derive(Clone, Copy, Debug)]
pub struct Fetch {
    pub node: NodeId,
    pub broker_epoch: BrokerEpoch,
    pub offset: Offset,
    pub log_start_offset: Offset,
}

#[derive(Debug)]
struct Follower {
    node: NodeId,
    is_in_sync: bool,
    last: Option<Heard>,
    /// When the leader's log last ended no later than this follower's does.
    caught_up_at: Option<Instant>,
}

#[derive(Clone, Copy, Debug)]
struct Heard {
    fetch: Fetch,
    time: Instant,
    leader_end: Offset,
}

impl Follower {
    fn offset(&self) -> Option<Offset> {
        self.last.map(|heard| heard.fetch.offset)
    }

    fn keeps_up(&self, now: Instant, max_lag: Duration) -> bool {
        self.caught_up_at.is_some_and(|time| now.saturating_duration_since(time) <= max_lag)
    }
}

impl Leadership {
    pub fn new(partition: &Partition, min_in_sync: usize, log_end: Offset, now: Instant) -> Self {
        let others = partition.replicas.iter().filter(|node| Some(**node) != partition.leader);
        let followers = others.map(|node| Follower { node: *node, is_in_sync: false, last: None, caught_up_at: None });
        let mut leadership = Self {
            epoch_start: log_end,
            partition_epoch: -1,
            min_in_sync,
            followers: followers.collect(),
            request: None,
        };
        leadership.update(partition, min_in_sync, now);
        leadership
    }

    /// From a later image with the same leader epoch.
    pub fn update(&mut self, partition: &Partition, min_in_sync: usize, now: Instant) {
        (self.partition_epoch, self.min_in_sync) = (partition.epoch, min_in_sync);
        self.request.take_if(|request| request.partition_epoch != partition.epoch);
        for follower in &mut self.followers {
            let was_in_sync = std::mem::replace(&mut follower.is_in_sync, partition.in_sync.contains(&follower.node));
            match (was_in_sync, follower.is_in_sync) {
                (false, true) => follower.caught_up_at = Some(now),
                // It must fetch again to come back.
                (true, false) => (follower.last, follower.caught_up_at) = (None, None),
                _ => {}
            }
        }
    }

    pub fn has_followers(&self) -> bool {
        !self.followers.is_empty()
    }

    pub fn has_follower(&self, node: NodeId) -> bool {
        self.followers.iter().any(|follower| follower.node == node)
    }

    /// Whether a write with acks=all can be committed.
    pub fn has_enough_in_sync(&self) -> bool {
        1 + self.followers.iter().filter(|follower| follower.is_in_sync).count() >= self.min_in_sync
    }

    /// Until then the high watermark may be below one that clients have seen.
    pub fn has_caught_up(&self, high_watermark: Offset) -> bool {
        high_watermark >= self.epoch_start
    }

    pub fn note_fetch(&mut self, fetch: Fetch, log_end: Offset, now: Instant) {
        let Some(follower) = self.followers.iter_mut().find(|follower| follower.node == fetch.node) else { return };
        match follower.last {
            Some(last) if last.fetch.broker_epoch > fetch.broker_epoch => return,
            _ if fetch.offset >= log_end => follower.caught_up_at = Some(now),
            // Under steady writes a follower is never quite at the end, but it reaches where the end was.
            Some(last) if fetch.offset >= last.leader_end => {
                follower.caught_up_at = follower.caught_up_at.max(Some(last.time))
            }
            _ => {}
        }
        follower.last = Some(Heard { fetch, time: now, leader_end: log_end });
    }

    /// How far the log is committed, given that the leader holds it up to `own_end`. `None` if that cannot be told, or
    /// may not move. The high watermark is the most that this has ever been.
    pub fn committed(&self, own_end: Offset) -> Option<Offset> {
        // Whoever is asked in may be in already, and whoever is asked out may not be out yet.
        let is_joining = |node| self.request.iter().flat_map(|request| &request.joining).any(|(one, _)| *one == node);
        let mut counted = self.followers.iter().filter(|follower| follower.is_in_sync || is_joining(follower.node));
        counted
            .try_fold(own_end, |end, follower| Some(end.min(follower.offset()?)))
            .filter(|_| self.has_enough_in_sync())
    }

    /// Whether every follower in sync has deleted what lies before `offset`.
    pub fn all_start_at(&self, offset: Offset) -> bool {
        let mut in_sync = self.followers.iter().filter(|follower| follower.is_in_sync);
        in_sync.all(|follower| follower.last.is_some_and(|heard| heard.fetch.log_start_offset >= offset))
    }

    /// Asks to add the followers that have caught up. Says whether that makes a new request.
    pub fn admit(&mut self, image: &Image, high_watermark: Offset, max_lag: Duration, now: Instant) -> bool {
        let outside = self.followers.iter().filter(|follower| !follower.is_in_sync && follower.keeps_up(now, max_lag));
        let joining = outside.filter_map(|follower| follower.last).map(|heard| heard.fetch).filter(|fetch| {
            fetch.offset >= high_watermark.max(self.epoch_start) && image.is_active_in(fetch.node, fetch.broker_epoch)
        });
        self.ask(joining.map(|fetch| (fetch.node, fetch.broker_epoch)).collect(), Vec::new())
    }

    /// Asks to drop the followers that have been behind for `max_lag`. Says whether that makes a new request.
    pub fn expel(&mut self, log_end: Offset, max_lag: Duration, now: Instant) -> bool {
        let is_late = |follower: &&Follower| follower.offset() != Some(log_end) && !follower.keeps_up(now, max_lag);
        let leaving = self.followers.iter().filter(|follower| follower.is_in_sync).filter(is_late);
        self.ask(Vec::new(), leaving.map(|follower| follower.node).collect())
    }

    fn ask(&mut self, joining: Vec<(NodeId, BrokerEpoch)>, leaving: Vec<NodeId>) -> bool {
        let is_new = self.request.is_none() && joining.len() + leaving.len() > 0;
        if is_new {
            self.request = Some(InSyncChange { partition_epoch: self.partition_epoch, joining, leaving });
        }
        is_new
    }

    pub fn epoch_start(&self) -> Offset {
        self.epoch_start
    }

    pub fn request(&self) -> Option<&InSyncChange> {
        self.request.as_ref()
    }
}
