//! The batches that a broker rejected, as not their leader, while their replica was still being opened.

use logwheel_protocol::batch::ProducerSequence;
use rustc_hash::FxHashMap;

/// A producer beyond this many is unknown to the replica, and so retries its first batch once if the replica is elected.
const MAX_PRODUCERS: usize = 1_024;

/// Holds each producer's first batch, for the replica to expect once it is open.
#[derive(Default)]
pub struct EarlyBatches(FxHashMap<i64, ProducerSequence>);

impl EarlyBatches {
    pub fn record(&mut self, sequence: ProducerSequence) {
        if let Some(known) = self.0.get_mut(&sequence.id) {
            let is_earlier = sequence.epoch == known.epoch && sequence.base_sequence < known.base_sequence;
            if sequence.epoch > known.epoch || is_earlier {
                *known = sequence;
            }
        } else if self.0.len() < MAX_PRODUCERS {
            self.0.insert(sequence.id, sequence);
        }
    }

    pub fn into_sequences(self) -> impl Iterator<Item = ProducerSequence> {
        self.0.into_values()
    }
}
