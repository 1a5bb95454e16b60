//! What becomes of a batch once its fate is known: acknowledged, retried, split or given up.

use logwheel_protocol::ErrorCode;

use super::{
    Settled, Sink,
    accumulator::{Accumulator, Drained},
};
use crate::clock::{Nanos, nanos};

impl Accumulator {
    /// Takes back a batch that was in flight.
    pub fn land(&mut self, drained: Drained, result: Result<(), ErrorCode>, now: Nanos, sink: &mut impl Sink) {
        let Drained { partition: index, mut batch } = drained;
        self.look_again(index, 0);
        let partition = &mut self.partitions[index];
        partition.landed(&batch);
        let error = match result {
            // Old brokers answer so for a batch that they already hold.
            Ok(()) | Err(ErrorCode::DuplicateSequenceNumber) => {
                return self.settle(Drained { partition: index, batch }, Ok(()), now, sink);
            }
            Err(error) => error,
        };
        if error == ErrorCode::MessageTooLarge && batch.contents.records > 1 {
            sink.batch_retried();
            // As in Java, the estimate that let it grow so large starts over.
            self.expected_ratio = self.expected_ratio.max(1.0);
            return batch.split(self.config.compression).into_iter().for_each(|half| partition.requeue(half));
        }
        // A broker forgets a producer when retention deletes its last record. It has not stored this batch.
        let forgotten = error == ErrorCode::UnknownProducerId;
        if forgotten {
            partition.break_sequence();
        }
        let retriable = error.is_retriable()
            || forgotten
            || (error == ErrorCode::OutOfOrderSequenceNumber && partition.explains_gap_before(&batch));
        let in_time = now < batch.created + nanos(self.config.delivery_timeout);
        if retriable && in_time && batch.attempts <= self.config.retries {
            sink.batch_retried();
            let backoff = self.config.retry_backoff.saturating_mul(2_u32.saturating_pow(batch.attempts - 1));
            batch.retry_at = now + nanos(backoff.min(self.config.retry_backoff_max));
            partition.requeue(batch);
        } else {
            self.settle(Drained { partition: index, batch }, Err(error), now, sink);
        }
    }

    /// Gives up the queued batches that are older than `delivery.timeout.ms`.
    pub fn expire(&mut self, now: Nanos, sink: &mut impl Sink) {
        let timeout = nanos(self.config.delivery_timeout);
        for partition in 0..self.partitions.len() {
            while let Some(batch) = self.partitions[partition].queue.pop_front_if(|head| now >= head.created + timeout)
            {
                self.settle(Drained { partition, batch }, Err(ErrorCode::RequestTimedOut), now, sink);
            }
        }
    }

    /// Only in the partitions whose link `is_up`.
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

    fn settle(&mut self, drained: Drained, result: Result<(), ErrorCode>, now: Nanos, sink: &mut impl Sink) {
        let Drained { partition, batch } = drained;
        self.partitions[partition].settled(&batch, result.is_ok());
        sink.settled(&Settled { partition, result, now, contents: &batch.contents, shipment: batch.shipment() });
        self.release(batch);
    }
}
