//! This module handles InitProducerId, from a new instance of a producer or from one that recovers from an error (KIP-360).

use std::collections::BTreeSet;

use logwheel_coordinator::Now;
use logwheel_protocol::ErrorCode;

use crate::{
    MAX_CLIENT_EPOCH, Producer, TransactionCoordinator, TransactionMetadata, TransactionState, TransactionVersion,
};

impl TransactionCoordinator {
    /// `current` is what a recovering producer has now. `new_producer_id` is used only if the transactional id is new or
    /// has run out of epochs, so the caller's failure to get one matters only then.
    pub fn init_producer_id(
        &mut self,
        now: Now,
        id: &str,
        timeout_ms: i32,
        current: Option<Producer>,
        new_producer_id: Result<i64, ErrorCode>,
    ) -> Result<Producer, ErrorCode> {
        if id.is_empty() {
            return Err(ErrorCode::InvalidRequest);
        }
        if !(1..=self.config.max_timeout_ms).contains(&timeout_ms) {
            return Err(ErrorCode::InvalidTransactionTimeout);
        }
        let Some(mut metadata) = self.describe(id).cloned() else {
            return self.add_transactional_id(now, id, timeout_ms, new_producer_id?);
        };
        let is_retry = current.is_some_and(|current| metadata.is_previous(current));
        if !is_retry && current.is_some_and(|current| current != metadata.next_producer()) {
            return Err(ErrorCode::ProducerFenced);
        }
        match metadata.state {
            TransactionState::Prepare(_) => return Err(ErrorCode::ConcurrentTransactions),
            // The producer has gone on with its new epoch, so this is a late copy, which must not abort anything.
            TransactionState::Ongoing if is_retry => return Err(ErrorCode::ProducerFenced),
            TransactionState::Ongoing => {
                self.fence_and_abort(now, id, metadata);
                return Err(ErrorCode::ConcurrentTransactions);
            }
            TransactionState::Empty | TransactionState::Complete(_) => {}
        }
        if !is_retry && metadata.producer.epoch <= MAX_CLIENT_EPOCH {
            metadata.raise_epoch();
        }
        if metadata.producer.epoch > MAX_CLIENT_EPOCH {
            metadata.rotate_producer_id(new_producer_id?);
        }
        if current.is_none() {
            metadata.last_epoch = None;
        }
        let producer = metadata.producer;
        self.store(
            now,
            id,
            TransactionMetadata { timeout_ms, state: TransactionState::Empty, start_ms: -1, ..metadata },
        );
        Ok(producer)
    }

    /// Adds a transactional id that is new, or that has expired and whose producer is recovering.
    fn add_transactional_id(
        &mut self,
        now: Now,
        id: &str,
        timeout_ms: i32,
        producer_id: i64,
    ) -> Result<Producer, ErrorCode> {
        if !self.has_room_for(id) {
            self.remove_oldest_idle_ids(now);
        }
        if !self.has_room_for(id) {
            return Err(ErrorCode::PolicyViolation);
        }
        let producer = Producer { id: producer_id, epoch: 0 };
        let metadata = TransactionMetadata {
            producer,
            previous_producer_id: None,
            next_producer_id: None,
            last_epoch: None,
            timeout_ms,
            state: TransactionState::Empty,
            partitions: BTreeSet::new(),
            last_update_ms: now.wall_ms,
            start_ms: -1,
            version: TransactionVersion::Classic,
            was_fenced: false,
        };
        self.store(now, id, metadata);
        Ok(producer)
    }
}
