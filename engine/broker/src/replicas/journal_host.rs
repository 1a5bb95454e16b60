//! Passes what a core's journal tasks report on to its partitions and its metrics.

use std::time::Duration;

use logwheel_storage::{JournalHost, LogId};

use super::{partition::EffectExecutor, partition_table::PartitionTable};
use crate::metadata::PartitionKey;

#[derive(Clone, Copy)]
pub(super) struct CorePartitions {
    pub table: &'static PartitionTable,
    pub executor: &'static EffectExecutor,
}

impl JournalHost for CorePartitions {
    fn on_journal_write(self, bytes: usize, sync_latency: Option<Duration>) {
        self.executor.metrics.record_journal_write(bytes, sync_latency);
        self.executor.on_journal_write();
    }

    fn journaled_bytes(self) -> u64 {
        self.executor.metrics.journal_bytes.get()
    }

    fn on_log_failed(self, id: LogId) {
        if let Ok(partition) = self.table.online(PartitionKey { topic_id: id.topic_id, index: id.partition }) {
            partition.run(partition.replica.after_log_error());
        }
    }
}
