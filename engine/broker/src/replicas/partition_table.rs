//! The partitions that a core owns, and the state that each is in.

use std::{
    cell::{RefCell, RefMut},
    rc::Rc,
};

use bytes::BytesMut;
use logwheel_cluster::{LogReport, PartitionId};
use logwheel_protocol::{ErrorCode, batch::Batch};
use logwheel_replica::{Acks, AppendOrigin, sequencing::EarlyBatches};
use logwheel_runtime::Signal;
use rustc_hash::FxHashMap;

use super::{log_dirs::TopicWorkGuard, partition::Partition, produce_waiter::ProduceWaiter};
use crate::metadata::PartitionKey;

#[derive(Default)]
pub(super) struct PartitionTable {
    slots: RefCell<FxHashMap<PartitionKey, Slot>>,
    /// This is notified when an attempt to open a partition ends, and when a partition begins to be deleted.
    pub state_changed: Signal,
}

pub(super) struct Slot {
    pub id: PartitionId,
    /// A replica that is moved away and back gets a new slot, which the jobs that were queued for the old one must not use.
    pub generation: u64,
    pub state: SlotState,
    /// A new partition must start empty, so a directory that already has its name is not its own.
    pub owns_directory: bool,
    /// A job is opening the log at this moment, so nothing else may touch the directory.
    pub is_in_use_by_job: bool,
    /// A job to open the log is queued, running or waiting for its retry.
    pub is_open_scheduled: bool,
    /// A damaged log has been moved aside, and is kept until the replica is back in the ISR.
    pub has_damaged_copy: bool,
}

/// Each partition goes through these states by itself, and waits for no other.
pub(super) enum SlotState {
    Opening(Box<EarlyProduces>),
    Online(Rc<Partition>),
    /// The log did not open, or has been closed for a repair, because of this fault.
    Offline(LogReport),
    Deleting {
        partition: Option<Rc<Partition>>,
        _work: TopicWorkGuard,
    },
}

/// Clients hear of a new partition before it has opened, and this holds what they send meanwhile.
#[derive(Default)]
pub(super) struct EarlyProduces {
    pub rejected: EarlyBatches,
    /// A producer may not retry, so its batches wait. Their requests hold memory of the pool, which bounds them.
    pub waiting: Vec<RoutedBatch>,
}

pub(super) struct RoutedBatch {
    pub leader_epoch: i32,
    pub batch: Batch<BytesMut>,
    pub origin: AppendOrigin,
    pub acks: Acks,
    pub waiter: ProduceWaiter,
}

impl SlotState {
    /// Answers the batches that have waited for a partition that will not open.
    pub fn reject_waiting(self, code: ErrorCode) {
        if let Self::Opening(early) = self {
            for RoutedBatch { waiter, .. } in early.waiting {
                waiter.complete(Err(code.into()));
            }
        }
    }
}

impl Slot {
    pub fn online(&self) -> Result<&Rc<Partition>, ErrorCode> {
        match &self.state {
            SlotState::Online(partition) => Ok(partition),
            SlotState::Offline(_) => Err(ErrorCode::KafkaStorageError),
            SlotState::Opening(_) | SlotState::Deleting { .. } => Err(ErrorCode::NotLeaderOrFollower),
        }
    }
}

impl PartitionTable {
    pub fn online(&self, key: PartitionKey) -> Result<Rc<Partition>, ErrorCode> {
        self.slots.borrow().get(&key).ok_or(ErrorCode::NotLeaderOrFollower)?.online().cloned()
    }

    pub fn all_online(&self) -> Vec<Rc<Partition>> {
        self.slots.borrow().values().flat_map(Slot::online).cloned().collect()
    }

    /// A log that has failed a sync counts as offline too.
    pub fn offline_count(&self) -> usize {
        let is_offline = |slot: &&Slot| match &slot.state {
            SlotState::Online(partition) => partition.replica.has_failed(),
            state => matches!(state, SlotState::Offline(_)),
        };
        self.slots.borrow().values().filter(is_offline).count()
    }

    pub fn damaged_count(&self) -> usize {
        let is_damaged = |slot: &&Slot| match &slot.state {
            SlotState::Online(partition) if partition.replica.is_damaged() => true,
            SlotState::Offline(LogReport::Damaged) => true,
            _ => slot.has_damaged_copy,
        };
        self.slots.borrow().values().filter(is_damaged).count()
    }

    pub fn keys(&self) -> Vec<PartitionKey> {
        self.slots.borrow().keys().copied().collect()
    }

    pub fn slot(&self, key: PartitionKey) -> Option<RefMut<'_, Slot>> {
        RefMut::filter_map(self.slots.borrow_mut(), |slots| slots.get_mut(&key)).ok()
    }

    pub fn insert(&self, key: PartitionKey, slot: Slot) {
        self.slots.borrow_mut().insert(key, slot);
    }

    pub fn remove(&self, key: PartitionKey) {
        self.slots.borrow_mut().remove(&key);
    }

    /// Empties the table, so that no request reaches the partitions any more.
    pub fn take_online(&self) -> Vec<Rc<Partition>> {
        self.slots.take().values().flat_map(Slot::online).cloned().collect()
    }
}
