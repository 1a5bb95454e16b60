//! The settings of transactions and of their state topic.

use std::time::Duration;

use logwheel_transactions::{TRANSACTION_STATE_TOPIC, TransactionCoordinatorConfig};

use super::{
    internal_topic::{InternalTopicConfig, max_write_bytes},
    kind::Checked,
};

#[derive(Debug)]
pub(crate) struct TransactionsConfig {
    /// The limits on ids and on a record's size depend on the topic, so [`Self::for_topic`] completes them.
    coordinator: TransactionCoordinatorConfig,
    pub timeout_interval: Duration,
    pub expiry_interval: Duration,
    pub topic: InternalTopicConfig,
}

impl TransactionsConfig {
    pub(super) fn new<'a>(get: impl Fn(&str) -> Checked<'a>) -> Self {
        let number = |name| get(name).number();
        let interval = |name| Duration::from_millis(number(name) as u64);
        Self {
            coordinator: TransactionCoordinatorConfig {
                max_timeout_ms: number("transaction.max.timeout.ms") as i32,
                id_expiration_ms: number("transactional.id.expiration.ms"),
                max_ids: number("transactional.id.max.count") as usize,
                max_partitions: number("transaction.max.partitions") as usize,
                max_record_bytes: usize::MAX,
            },
            timeout_interval: interval("transaction.abort.timed.out.transaction.cleanup.interval.ms"),
            expiry_interval: interval("transaction.remove.expired.transaction.cleanup.interval.ms"),
            topic: InternalTopicConfig::new(TRANSACTION_STATE_TOPIC, "transaction.state.log", &get),
        }
    }

    pub fn for_topic(&self, partitions: usize, segment_bytes: u64) -> TransactionCoordinatorConfig {
        TransactionCoordinatorConfig {
            max_ids: self.coordinator.max_ids.div_ceil(partitions),
            max_record_bytes: max_write_bytes(segment_bytes),
            ..self.coordinator
        }
    }
}
