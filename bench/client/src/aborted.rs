//! Tells which fetched batches a `read_committed` consumer must drop (KIP-98).

use std::{cmp::Reverse, collections::BTreeSet};

use logwheel_protocol::{
    Offset,
    batch::{Batch, TransactionResult},
    messages::fetch_response::AbortedTransaction,
};

/// The aborted transactions of one partition in one fetch response.
pub struct AbortedTransactions {
    /// The first offset and producer id of each that starts after the batches seen so far, the earliest last.
    upcoming: Vec<(Offset, i64)>,
    /// The producers whose aborted transaction has started, and whose marker has not been seen.
    open: BTreeSet<i64>,
}

impl AbortedTransactions {
    pub fn new(listed: &[AbortedTransaction]) -> Self {
        let mut upcoming: Vec<_> = listed.iter().map(|aborted| (aborted.first_offset, aborted.producer_id.0)).collect();
        upcoming.sort_unstable_by_key(|(first_offset, _)| Reverse(*first_offset));
        Self { upcoming, open: BTreeSet::new() }
    }

    /// Returns whether the application gets the batch's records. It must be called for every batch, in order.
    #[inline]
    pub fn should_deliver(&mut self, batch: &Batch<&[u8]>) -> bool {
        if !batch.is_transactional() {
            return !batch.is_control();
        }
        while let Some((_, producer_id)) = self.upcoming.pop_if(|(first, _)| *first <= batch.last_offset()) {
            self.open.insert(producer_id);
        }
        let producer_id = batch.producer().map_or(-1, |producer| producer.id);
        if !batch.is_control() {
            return !self.open.contains(&producer_id);
        }
        if self.open.contains(&producer_id)
            && batch.end_txn_marker().is_some_and(|marker| marker.result == TransactionResult::Abort)
        {
            self.open.remove(&producer_id);
        }
        false
    }
}
