//! This module holds what the coordinator knows of one transactional id.

use std::collections::BTreeSet;

use logwheel_coordinator::TopicPartition;
use logwheel_protocol::{ErrorCode, batch::TransactionResult};

/// The one epoch above this is kept for the markers that end a producer id's last transaction.
pub const MAX_CLIENT_EPOCH: i16 = i16::MAX - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Producer {
    pub id: i64,
    pub epoch: i16,
}

/// The coordinator tells the protocols apart by the version of each request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionVersion {
    Classic = 0,
    /// Each transaction has an epoch of its own, and leaders add the partitions (KIP-890 part 2).
    V2 = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionState {
    Empty,
    Ongoing,
    /// The result is decided, and the markers are being written.
    Prepare(TransactionResult),
    Complete(TransactionResult),
}

impl TransactionState {
    /// The place of each state is its number in the log.
    pub const ALL: [Self; 6] = [
        Self::Empty,
        Self::Ongoing,
        Self::Prepare(TransactionResult::Commit),
        Self::Prepare(TransactionResult::Abort),
        Self::Complete(TransactionResult::Commit),
        Self::Complete(TransactionResult::Abort),
    ];

    pub fn number(self) -> usize {
        Self::ALL.iter().position(|state| *state == self).expect("every state is listed")
    }

    pub fn name(self) -> &'static str {
        ["Empty", "Ongoing", "PrepareCommit", "PrepareAbort", "CompleteCommit", "CompleteAbort"][self.number()]
    }

    pub fn is_unfinished(self) -> bool {
        matches!(self, Self::Ongoing | Self::Prepare(_))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransactionMetadata {
    /// In the Prepare states, the markers carry this id and epoch.
    pub producer: Producer,
    /// The producer had this id until it ran out of epochs, and a retry may still name it.
    pub previous_producer_id: Option<i64>,
    /// This id takes over once the markers are written, since the current one has run out of epochs.
    pub next_producer_id: Option<i64>,
    /// The producer had this epoch before it was last raised, and a retry may still name it. A new instance of the
    /// producer clears it, which fences the old one.
    pub last_epoch: Option<i16>,
    pub timeout_ms: i32,
    pub state: TransactionState,
    pub partitions: BTreeSet<TopicPartition>,
    pub last_update_ms: i64,
    /// The time is -1 until the first transaction.
    pub start_ms: i64,
    /// The last request that changed a transaction had this version. With `V2`, its markers have a raised epoch.
    pub version: TransactionVersion,
    /// The coordinator itself aborted the last transaction, for its timeout or for a new instance of its producer.
    pub was_fenced: bool,
}

impl TransactionMetadata {
    /// Checks a request that must come from the producer as it is now.
    pub(crate) fn check_current(&self, producer: Producer) -> Result<(), ErrorCode> {
        if producer.id != self.producer.id && Some(producer.id) != self.next_producer_id {
            Err(ErrorCode::InvalidProducerIdMapping)
        } else if producer != self.next_producer() || producer.epoch > MAX_CLIENT_EPOCH {
            Err(ErrorCode::ProducerFenced)
        } else if matches!(self.state, TransactionState::Prepare(_)) {
            Err(ErrorCode::ConcurrentTransactions)
        } else {
            Ok(())
        }
    }

    /// Returns the id and the epoch of the producer's next transaction.
    pub(crate) fn next_producer(&self) -> Producer {
        self.next_producer_id.map_or(self.producer, |id| Producer { id, epoch: 0 })
    }

    /// Whether this is what the producer was before its epoch was last raised (KIP-360).
    pub(crate) fn is_previous(&self, producer: Producer) -> bool {
        let id = if self.producer.epoch == 0 { self.previous_producer_id } else { Some(self.producer.id) };
        Some(producer.id) == id && Some(producer.epoch) == self.last_epoch
    }

    pub(crate) fn raise_epoch(&mut self) {
        self.last_epoch = Some(self.producer.epoch);
        self.producer.epoch += 1;
    }

    /// Gives a producer that has run out of epochs a new id.
    pub(crate) fn rotate_producer_id(&mut self, id: i64) {
        self.previous_producer_id = Some(self.producer.id);
        self.producer = Producer { id, epoch: 0 };
    }
}
