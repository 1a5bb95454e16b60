//! A node: its disk, which lasts, and its process, which holds the replica and the work that is in flight.

use std::{
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use logwheel_cluster::{BrokerEpoch, LogReport, MetadataImage, NodeId};
use logwheel_faulty_disk::FaultyDisk;
use logwheel_protocol::Offset;
use logwheel_replica::{Effects, Repair, Replica};
use logwheel_storage::{CloseOutcome, LogError, ScrubPosition};
use uuid::Uuid;

use crate::{
    journals::Journals,
    network::{Message, Tick},
    producer::RequestId,
    records::RecordId,
};

pub type TestReplica = Replica<FaultyDisk, RequestId>;

#[derive(Default)]
pub struct Node {
    pub id: NodeId,
    pub disk: FaultyDisk,
    pub directory_id: Uuid,
    pub clean_shutdown_epoch: Option<BrokerEpoch>,
    /// The node has used its disk in this epoch, and the disk has kept all that was synced.
    pub crash_epoch: Option<BrokerEpoch>,
    pub process: Option<Process>,
    /// Until then the node stays down, or does nothing.
    pub paused_until: Tick,
    /// Until then the node hears of no new image.
    pub without_metadata_until: Tick,
    /// Until then calls to the disk may fail.
    pub disk_faulty_until: Tick,
    pub disk_full_until: Tick,
    /// The node may have lost records, and has not been in the ISR since.
    pub may_have_lost_records: bool,
    /// A sync may have failed, and the node has not been in the ISR since. The controller does not wait for such a log.
    pub may_have_failed: bool,
    /// A record in one of its segments has a flipped bit.
    pub has_flipped_bit: bool,
}

#[derive(Default)]
pub struct Process {
    pub incarnation_id: Uuid,
    /// The process knows its broker epoch, and the offset of the first image that shows it.
    pub registered: Option<(BrokerEpoch, u64)>,
    pub image: Option<Rc<MetadataImage>>,
    /// This is set once the journals of the earlier process have been replayed.
    pub journals: Option<Journals>,
    pub log: LogState,
    /// The process has asked to be fenced, and waits for that until then.
    pub stopping_until: Option<Tick>,
    pub tasks: Vec<Pin<Box<dyn Future<Output = Event>>>>,
    // The replica's effects have asked for the remaining fields.
    pub is_append_due: bool,
    pub awaits_journal: bool,
    pub is_tick_due: bool,
    pub may_have_command: bool,
    pub flush_timers: Vec<(Tick, Duration)>,
    /// A follower sends its next fetch then, or as soon as the last is answered.
    pub next_fetch: Tick,
    pub is_cleaning_up: bool,
    pub scrub_position: Option<ScrubPosition>,
}

#[derive(Default)]
pub enum LogState {
    #[default]
    Unopened,
    Opening,
    Online(Rc<TestReplica>),
    Offline(LogReport),
    /// The replica has been stopped, and the repair begins when its work in flight has ended.
    Repairing(Repair, Option<Rc<TestReplica>>),
    Closing,
    /// The replica has been reassigned, and has been stopped so that its files can be deleted.
    Deleting,
}

/// How a task ends.
pub enum Event {
    Replayed(Result<Journals, LogError>),
    /// The log has been closed for a repair, and the journals no longer hold its records.
    Released(Repair, Result<(), LogError>),
    Opened(Box<Result<TestReplica, LogError>>),
    Effects(Effects<RequestId>),
    CleanedUp(Effects<RequestId>),
    Scrubbed(Option<ScrubPosition>, Effects<RequestId>),
    FollowerDone(Effects<RequestId>),
    Send(Message),
    /// The latest offset comes with the epoch of the leader that named it.
    Consumed {
        records: Vec<(Offset, RecordId)>,
        latest_offset: Option<(i32, Offset)>,
    },
    Closed(Result<CloseOutcome, LogError>),
}

impl Node {
    pub fn epoch(&self) -> Option<BrokerEpoch> {
        self.process.as_ref()?.registered.map(|(epoch, _)| epoch)
    }

    pub fn image(&self) -> Option<&Rc<MetadataImage>> {
        self.process.as_ref()?.image.as_ref()
    }

    pub fn replica(&self) -> Option<&Rc<TestReplica>> {
        match &self.process.as_ref()?.log {
            LogState::Online(replica) => Some(replica),
            _ => None,
        }
    }

    /// Whether an election may have to do without this node's copy of the committed records.
    pub fn is_lost_copy(&self) -> bool {
        self.may_have_lost_records || self.may_have_failed
    }

    /// Whether its process is the one that `image` knows.
    pub fn is_known_to(&self, image: &MetadataImage) -> bool {
        self.epoch().is_some() && self.epoch() == image.brokers.get(&self.id).map(|broker| broker.epoch)
    }
}

impl Process {
    pub fn spawn(&mut self, task: impl Future<Output = Event> + 'static) {
        self.tasks.push(Box::pin(task));
    }

    /// Runs an operation of the replica that returns only effects.
    pub fn spawn_operation(
        &mut self,
        replica: &Rc<TestReplica>,
        operation: impl AsyncFnOnce(&TestReplica) -> Effects<RequestId> + 'static,
    ) {
        let replica = replica.clone();
        self.spawn(async move { Event::Effects(operation(&replica).await) });
    }

    /// Polls one task, and returns its event if that ends it.
    pub fn poll_task(&mut self, place: usize) -> Option<Event> {
        let Poll::Ready(event) = self.tasks[place].as_mut().poll(&mut Context::from_waker(Waker::noop())) else {
            return None;
        };
        drop(self.tasks.remove(place));
        Some(event)
    }
}
