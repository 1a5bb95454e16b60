//! The partitions that one fetcher follows. They come and go while it runs.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::{Duration, Instant},
};

use hashlink::{LinkedHashMap, LinkedHashSet};
use logwheel_protocol::Offset;
use logwheel_runtime::{Signal, now};
use rustc_hash::FxBuildHasher;

use crate::{metadata::PartitionKey, replicas::partition::Partition};

/// Most errors mean only that the leader has not seen the metadata yet, so the first retry comes soon.
const MIN_BACKOFF: Duration = Duration::from_millis(5);
const MAX_BACKOFF: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct FetcherAssignment {
    /// Partitions are fetched in this order. A reply may fill up, so those that got records go to the back.
    pub partitions: RefCell<LinkedHashMap<PartitionKey, FollowedPartition, FxBuildHasher>>,
    /// The next request must look at these partitions, which includes those that have been removed. The others are as the
    /// leader's fetch session has them.
    pub due: RefCell<LinkedHashSet<PartitionKey, FxBuildHasher>>,
    /// A partition has been added since the last request was made.
    pub has_new_partitions: Cell<bool>,
    /// The fetcher must end. It never starts again, even if its leader gets followers again.
    pub is_stopped: Cell<bool>,
    pub changed: Signal,
}

pub(super) struct FollowedPartition {
    pub partition: Rc<Partition>,
    pub leader_epoch: i32,
    /// For DeleteRecords, the leader waits to hear that this follower's log start offset has reached the leader's.
    pub leader_log_start_offset: Offset,
    pub backoff: Backoff,
    /// The partition is left out of requests until then.
    pub delayed_until: Option<Instant>,
}

/// A pause that doubles with each failure in a row.
#[derive(Clone, Copy, Default)]
pub(super) struct Backoff(pub Duration);

impl Backoff {
    /// Returns true once for a failure that lasts, which is then worth a line in the log.
    pub fn increase(&mut self) -> bool {
        let before = self.0;
        self.0 = (2 * before).clamp(MIN_BACKOFF, MAX_BACKOFF);
        before < MAX_BACKOFF && self.0 == MAX_BACKOFF
    }
}

impl FollowedPartition {
    /// Returns what [`Backoff::increase`] does.
    pub fn delay(&mut self) -> bool {
        let has_lasted = self.backoff.increase();
        self.delayed_until = Some(now() + self.backoff.0);
        has_lasted
    }
}

impl FetcherAssignment {
    pub fn add(&self, partition: &Rc<Partition>, leader_epoch: i32) {
        let mut partitions = self.partitions.borrow_mut();
        if partitions.get(&partition.key()).is_some_and(|followed| followed.leader_epoch == leader_epoch) {
            return;
        }
        let followed = FollowedPartition {
            partition: partition.clone(),
            leader_epoch,
            leader_log_start_offset: 0,
            backoff: Backoff::default(),
            delayed_until: None,
        };
        partitions.insert(partition.key(), followed);
        self.mark_due(partition.key());
        self.has_new_partitions.set(true);
        self.changed.notify();
    }

    /// The fetcher stops with its last partition.
    pub fn remove(&self, key: PartitionKey) {
        let mut partitions = self.partitions.borrow_mut();
        if partitions.remove(&key).is_none() {
            return;
        }
        self.mark_due(key);
        if partitions.is_empty() {
            self.stop();
        }
    }

    pub fn mark_due(&self, key: PartitionKey) {
        self.due.borrow_mut().replace(key);
    }

    pub fn stop(&self) {
        self.is_stopped.set(true);
        self.changed.notify();
    }
}
