//! A leader's appends, from a producer's batch to its place in the purgatory.
//!
//! A small batch goes straight to the journal. For any other, one write is in flight at a time, and the batches that
//! arrive meanwhile share the next.

use bytes::BytesMut;
use logwheel_protocol::{
    ErrorCode, Offset,
    batch::{Batch, ProducerSequence},
};
use logwheel_storage::{AppendError, BatchOffsets, Disk};

use super::state::{QueuedBatch, Replica};
use crate::{
    effects::Effects,
    purgatory::{Acks, FetchIsolation},
    sequencing::{self, AppendFailure},
    transactions::{AppendOrigin, ProducerError, check_producer},
};

impl<D: Disk, W> Replica<D, W> {
    /// Appends or queues a validated batch that was routed here in `leader_epoch`, or rejects it. Its reply comes in these
    /// effects or in later ones.
    pub fn produce(
        &self,
        leader_epoch: i32,
        mut batch: Batch<BytesMut>,
        origin: AppendOrigin,
        acks: Acks,
        waiter: W,
        now_ms: i64,
    ) -> Effects<W> {
        let mut effects = Effects::default();
        let sequence = origin.client_sequence(&batch);
        match self.check_produce(leader_epoch, sequence, acks, now_ms) {
            Ok(()) => match self.try_append(leader_epoch, &mut batch, origin, acks, now_ms) {
                Some(offsets) => {
                    self.purgatory.add_produce(offsets, acks, waiter);
                    self.purgatory.wake_fetches(FetchIsolation::LogEnd);
                    effects.has_appended = true;
                    self.schedule_flush(&mut effects);
                    self.schedule_waits(&mut effects);
                }
                None => {
                    self.queue.borrow_mut().push(QueuedBatch { batch, origin, acks, waiter });
                    effects.append = !self.scheduled.append.replace(true);
                }
            },
            Err(code) => {
                // The producer's next batch may be on its way, and arrive when this replica does take writes.
                if let Some(sequence) = sequence {
                    self.expect_sequence(sequence, now_ms);
                }
                effects.replies.push((waiter, Err(code.into())));
            }
        }
        effects
    }

    /// Appends through the journal at once, or returns `None` if the batch must queue. It must not overtake queued batches.
    fn try_append(
        &self,
        leader_epoch: i32,
        batch: &mut Batch<BytesMut>,
        origin: AppendOrigin,
        acks: Acks,
        now_ms: i64,
    ) -> Option<BatchOffsets> {
        if self.scheduled.append.get() || self.health.is_unwritable.get() {
            return None;
        }
        let is_also_cached = acks == Acks::Leader && self.flush.are_leader_acks_early();
        self.log.try_append_as_leader(batch, leader_epoch, now_ms, is_also_cached, |producers, batch| {
            check_producer(producers, batch, origin, now_ms) == Ok(None)
        })
    }

    fn check_produce(
        &self,
        leader_epoch: i32,
        sequence: Option<ProducerSequence>,
        acks: Acks,
        now_ms: i64,
    ) -> Result<(), ErrorCode> {
        if self.leader_in(leader_epoch)?.is_under_min_isr() && acks != Acks::Leader {
            return Err(ErrorCode::NotEnoughReplicas);
        }
        if self.epoch_start_after_failover().is_some()
            && let Some(sequence) = sequence
            && sequencing::must_retry_unknown_producer(&mut self.log.producers(), sequence, now_ms)
        {
            return Err(ErrorCode::NotLeaderOrFollower);
        }
        Ok(())
    }

    /// Tells the replica of a batch that was rejected before it could get here, so that no later batch overtakes its retry.
    pub fn expect_sequence(&self, sequence: ProducerSequence, now_ms: i64) {
        sequencing::expect_sequence(&mut self.log.producers(), sequence, now_ms);
    }

    /// Starts to load the log into the CPU's cache. The replica should be there by now.
    pub fn prefetch_log(&self) {
        self.log.prefetch();
    }

    /// This is the step after [`Self::prefetch_log`].
    pub fn prefetch_log_end(&self) {
        self.log.prefetch_end();
    }

    pub fn queued_batches(&self) -> usize {
        self.queue.borrow().len()
    }

    pub fn queued_bytes(&self) -> usize {
        self.queue.borrow().iter().map(|queued| queued.batch.size()).sum()
    }

    /// Appends every queued batch with one write. `may_be_stale` says whether another broker may have been elected
    /// without this one knowing.
    pub async fn append_queued(&self, now_ms: i64, may_be_stale: impl Fn() -> bool) -> Effects<W> {
        let mut effects = Effects::default();
        let batches = self.queue.take();
        let leader_epoch = self.leader().map(|leader| leader.leader_epoch);
        // A replica that resigns rejects its queue, so only a leader finds batches here.
        if let Some(leader_epoch) = leader_epoch
            && !batches.is_empty()
        {
            self.is_writing.set(true);
            let batches = batches.into_iter().map(|QueuedBatch { batch, origin, acks, waiter }| {
                let producer_id = batch.producer().map(|sequence| sequence.id);
                (batch, (waiter, acks, producer_id, origin))
            });
            let check = |producers: &mut _, batch: &_, (.., origin): &(_, _, _, AppendOrigin)| {
                check_producer(producers, batch, *origin, now_ms)
            };
            let mut has_write_failed = false;
            let start_offset = self.log.log_end_offset();
            let report = |(waiter, acks, producer_id, _), result| match result {
                Ok(offsets) => self.purgatory.add_produce(offsets, acks, waiter),
                Err(error) => {
                    has_write_failed |= error == AppendError::Storage;
                    effects.replies.push((waiter, Err(self.append_failure(error, producer_id, &may_be_stale))))
                }
            };
            self.log.append_as_leader(batches, leader_epoch, now_ms, check, report).await;
            self.purgatory.wake_fetches(FetchIsolation::LogEnd);
            self.finish_write(&mut effects);
            if has_write_failed || self.log.log_end_offset() > start_offset {
                self.record_write(!has_write_failed, &mut effects);
            }
            self.schedule_flush(&mut effects);
            effects.checkpoint = self.checkpoint.schedule_after_roll(&self.log);
        }
        effects.append = self.queued_batches() > 0;
        self.scheduled.append.set(effects.append);
        self.make_progress(effects)
    }

    fn append_failure(
        &self,
        error: AppendError<ProducerError>,
        producer_id: Option<i64>,
        may_be_stale: impl Fn() -> bool,
    ) -> AppendFailure {
        match error {
            AppendError::Producer(ProducerError::Rejected(code)) => code.into(),
            AppendError::Producer(ProducerError::Sequence(error)) => {
                let producer_id = producer_id.expect("only an idempotent producer's sequence is checked");
                let epoch_start_offset = self.epoch_start_after_failover();
                sequencing::failure_for(
                    error,
                    &mut self.log.producers(),
                    producer_id,
                    epoch_start_offset,
                    may_be_stale(),
                )
            }
            AppendError::LargerThanSegment => ErrorCode::RecordListTooLarge.into(),
            AppendError::Storage => ErrorCode::KafkaStorageError.into(),
        }
    }

    /// Returns the offset at which this leader's epoch starts, if another broker may have led before it.
    fn epoch_start_after_failover(&self) -> Option<Offset> {
        let leader = self.leader()?;
        (leader.leader_epoch > 0 && leader.has_followers()).then_some(leader.epoch_start_offset)
    }
}
