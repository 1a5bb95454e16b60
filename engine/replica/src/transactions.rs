//! What a transactional producer and its coordinator may append (KIP-98), so that no late write leaves a transaction
//! hanging (KIP-890).
//!
//! A transaction's first batch in a partition needs a [`Verification`]: its coordinator has said that the transaction is
//! open and holds this partition, so a marker will follow. The marker itself can outdate that answer:
//!
//! | The marker | Is caught by |
//! |---|---|
//! | Raises the producer's epoch | The batch's epoch, which is then stale |
//! | Keeps the epoch, and lands while the coordinator is being asked | The guard, which counts such markers |
//! | Keeps the epoch, and came earlier from a successor that the coordinator did not know of | Its coordinator epoch |

use bytes::BytesMut;
use logwheel_protocol::{
    ErrorCode,
    batch::{Batch, ProducerSequence},
};
use logwheel_storage::{BatchOffsets, ProducerEntry, ProducerState};

use crate::sequencing::{self, SequenceError};

/// A leader hands this out before a transaction's coordinator is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VerificationGuard {
    same_epoch_markers: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verification {
    pub guard: VerificationGuard,
    /// The coordinator that answered had this epoch.
    pub coordinator_epoch: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AppendOrigin {
    Client(Option<Verification>),
    /// A coordinator's own records have no sequence numbers, though offsets may be part of a transaction.
    Coordinator(Option<Verification>),
    /// Under KIP-890 part 2, a marker has a higher epoch than the batches of its transaction.
    Marker {
        raises_epoch: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProducerError {
    Sequence(SequenceError),
    Rejected(ErrorCode),
}

impl AppendOrigin {
    /// Returns the batch's sequence if the rules for idempotent producers apply to it.
    pub fn client_sequence(self, batch: &Batch<BytesMut>) -> Option<ProducerSequence> {
        if matches!(self, Self::Client(_)) { batch.producer() } else { None }
    }
}

/// Decides whether a batch with a producer id may be appended. For a duplicate, it returns where the first attempt went.
pub(crate) fn check_producer(
    producers: &mut ProducerState,
    batch: &Batch<BytesMut>,
    origin: AppendOrigin,
    now_ms: i64,
) -> Result<Option<BatchOffsets>, ProducerError> {
    let sequence = batch.producer().expect("only batches with a producer id are checked");
    if matches!(origin, AppendOrigin::Client(_))
        && let Some(duplicate) = sequencing::check_sequence(producers, sequence, batch.last_offset_delta(), now_ms)
            .map_err(ProducerError::Sequence)?
    {
        return Ok(Some(duplicate));
    }
    let producer = producers.get(sequence.id);
    let checked = match origin {
        AppendOrigin::Marker { raises_epoch } => {
            let marker = batch.end_txn_marker().expect("the batch was built as a marker");
            let checked = check_marker(producer, sequence.epoch, marker.coordinator_epoch, raises_epoch);
            if checked.is_ok() && !raises_epoch {
                let producer = producers.get_or_insert(ProducerSequence { base_sequence: 0, ..sequence }, now_ms);
                producer.same_epoch_markers = producer.same_epoch_markers.wrapping_add(1);
            }
            checked
        }
        AppendOrigin::Client(verification) | AppendOrigin::Coordinator(verification) if batch.is_transactional() => {
            check_transactional_batch(producer, sequence.epoch, verification)
        }
        _ if producer.is_some_and(|producer| producer.transaction_epoch.is_some()) => Err(ErrorCode::InvalidTxnState),
        _ => Ok(()),
    };
    checked.map(|()| None).map_err(ProducerError::Rejected)
}

/// Returns a guard if a batch in this epoch would open a transaction.
pub(crate) fn guard_for(producer: Option<&ProducerEntry>, epoch: i16) -> Result<Option<VerificationGuard>, ErrorCode> {
    match producer {
        Some(producer) if epoch < producer.epoch => Err(ErrorCode::InvalidProducerEpoch),
        Some(producer) if producer.transaction_epoch == Some(epoch) => Ok(None),
        _ => Ok(Some(VerificationGuard { same_epoch_markers: producer.map_or(0, |known| known.same_epoch_markers) })),
    }
}

pub(crate) fn check_transactional_batch(
    producer: Option<&ProducerEntry>,
    epoch: i16,
    verification: Option<Verification>,
) -> Result<(), ErrorCode> {
    let Some(guard) = guard_for(producer, epoch)? else { return Ok(()) };
    let verification = verification.ok_or(ErrorCode::InvalidTxnState)?;
    let is_coordinator_fenced =
        producer.and_then(|known| known.coordinator_epoch) > Some(verification.coordinator_epoch);
    if guard != verification.guard || is_coordinator_fenced {
        // The marker may be a late copy of an earlier one. Every client retries on this code, so the coordinator is asked again.
        return Err(ErrorCode::NotEnoughReplicas);
    }
    Ok(())
}

/// A marker that has nothing to end is accepted, since a coordinator sends its markers until it hears that they are in.
pub(crate) fn check_marker(
    producer: Option<&ProducerEntry>,
    epoch: i16,
    coordinator_epoch: i32,
    raises_epoch: bool,
) -> Result<(), ErrorCode> {
    let Some(producer) = producer else { return Ok(()) };
    let is_of_earlier_transaction = raises_epoch && producer.transaction_epoch.is_some_and(|open| open >= epoch);
    if epoch < producer.epoch || is_of_earlier_transaction {
        Err(ErrorCode::InvalidProducerEpoch)
    } else if Some(coordinator_epoch) < producer.coordinator_epoch {
        Err(ErrorCode::TransactionCoordinatorFenced)
    } else {
        Ok(())
    }
}
