//! Handles the result of a batch: it is acknowledged, retried, split or failed.

use logwheel_protocol::ErrorCode;

use super::{
    accumulator::{Accumulator, DrainedBatch},
    interface::{Completion, DeliveryListener},
    transaction::backoff_after,
};
use crate::clock::{Nanos, nanos};

impl Accumulator {
    /// Handles the result of a batch that was in flight.
    pub fn handle_result(
        &mut self,
        drained: DrainedBatch,
        result: Result<(), ErrorCode>,
        now: Nanos,
        listener: &mut impl DeliveryListener,
    ) {
        let DrainedBatch { partition: index, mut batch } = drained;
        self.recheck_at(index, 0);
        let partition = &mut self.partitions[index];
        partition.remove_in_flight(&batch);
        let error = match result {
            // Old brokers answer a duplicate with this error, although they hold the batch.
            Ok(()) | Err(ErrorCode::DuplicateSequenceNumber) => {
                return self.complete(DrainedBatch { partition: index, batch }, Ok(()), now, listener);
            }
            Err(error) => error,
        };
        if error == ErrorCode::MessageTooLarge && batch.contents.records > 1 {
            listener.on_retry();
            // As in Java, the compression estimate that let the batch grow so large is reset.
            self.expected_ratio = self.expected_ratio.max(1.0);
            for half in batch.split(self.config.compression) {
                partition.requeue(half);
            }
            return;
        }
        // A broker forgets a producer when retention deletes its last record. The broker has not stored this batch, so
        // it is safe to send again in a new epoch (KIP-360). In a transaction only the coordinator can start one.
        let forgotten = error == ErrorCode::UnknownProducerId && !batch.is_transactional;
        if forgotten {
            partition.break_sequence();
        }
        let retriable = error.is_retriable()
            || forgotten
            || error == ErrorCode::ConcurrentTransactions
            || (error == ErrorCode::OutOfOrderSequenceNumber && partition.explains_gap_before(&batch));
        let in_time = now < batch.created + nanos(self.config.delivery_timeout);
        if retriable && in_time && batch.attempts <= self.config.retries {
            listener.on_retry();
            let backoff = self.config.retry_backoff.saturating_mul(2_u32.saturating_pow(batch.attempts - 1));
            batch.retry_at = now + backoff_after(error, nanos(backoff.min(self.config.retry_backoff_max)));
            partition.requeue(batch);
        } else {
            self.complete(DrainedBatch { partition: index, batch }, Err(error), now, listener);
        }
    }

    /// Fails the queued batches that are older than `delivery.timeout.ms` (KIP-91).
    pub fn expire(&mut self, now: Nanos, listener: &mut impl DeliveryListener) {
        let timeout = nanos(self.config.delivery_timeout);
        for partition in 0..self.partitions.len() {
            while let Some(batch) = self.partitions[partition].queue.pop_front_if(|head| now >= head.created + timeout)
            {
                self.complete(DrainedBatch { partition, batch }, Err(ErrorCode::RequestTimedOut), now, listener);
            }
        }
    }

    /// Drops the batches that were never sent, in the partitions whose link `is_up`.
    pub fn abandon_unsent(&mut self, is_up: impl Fn(usize) -> bool) {
        for partition in 0..self.partitions.len() {
            if !self.partitions[partition].link.is_some_and(&is_up) {
                continue;
            }
            while let Some(batch) = self.partitions[partition].queue.pop_back_if(|last| last.attempts == 0) {
                self.release(batch);
            }
        }
    }

    fn complete(
        &mut self,
        drained: DrainedBatch,
        result: Result<(), ErrorCode>,
        now: Nanos,
        listener: &mut impl DeliveryListener,
    ) {
        let DrainedBatch { partition, batch } = drained;
        self.partitions[partition].on_completion(&batch, result.is_ok());
        if let Some(transaction) = &mut self.transaction {
            match result {
                Ok(()) => transaction.records += batch.contents.records,
                Err(error) => transaction.fail(error, &mut self.partitions),
            }
        }
        listener.on_completion(&Completion {
            partition,
            result,
            now,
            contents: &batch.contents,
            sent_batch: batch.sent_batch(),
        });
        self.release(batch);
    }
}
