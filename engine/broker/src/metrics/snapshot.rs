//! A node's figures at one moment.

use std::{sync::Arc, time::Duration};

use logwheel_protocol::Offset;
use logwheel_runtime::IoBytes;
use logwheel_storage::JournalUsage;
use rustix::time::{ClockId, clock_gettime};

use super::{counters::CoreMetrics, topic_bytes::TopicTotals};

pub(super) struct NodeSnapshot {
    pub is_ready: bool,
    pub quorum_has_leader: bool,
    pub offline_partitions: usize,
    /// This is empty on a node that only votes.
    pub broker: BrokerSnapshot,
}

#[derive(Default)]
pub(crate) struct BrokerSnapshot {
    pub cores: Vec<CoreSnapshot>,
    pub topics: Vec<TopicTotals>,
    pub lags: GroupLags,
    pub offline_log_directories: usize,
}

#[derive(Default)]
pub(crate) struct GroupLags {
    pub lags: Vec<GroupLag>,
    pub omitted_groups: usize,
}

pub(crate) struct GroupLag {
    pub group: Arc<str>,
    pub topic: Arc<str>,
    pub partition: i32,
    pub lag: i64,
}

pub(crate) struct CoreSnapshot {
    pub metrics: CoreMetrics,
    pub cpu: Duration,
    pub io_bytes: IoBytes,
    pub queued_request_bytes: usize,
    pub partitions: PartitionCounts,
    pub journals: [JournalUsage; 2],
    pub tail_memory_bytes: usize,
    pub logs: Vec<LogSnapshot>,
    pub open_transactions: usize,
    pub oldest_transaction_age_ms: i64,
}

#[derive(Default)]
pub(crate) struct PartitionCounts {
    pub led: usize,
    pub under_replicated: usize,
    pub under_min_isr: usize,
    /// These are this broker's own replicas, whether or not their partitions have a leader.
    pub offline: usize,
    pub damaged: usize,
}

#[derive(Clone)]
pub(crate) struct LogSnapshot {
    pub topic: Arc<str>,
    pub partition: i32,
    pub bytes: u64,
    pub high_watermark: Offset,
    pub last_stable_offset: Offset,
}

pub(crate) fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

pub(super) fn process_cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}
