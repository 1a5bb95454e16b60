//! Probes and Prometheus metrics. Each core counts in plain cells of its own, and a scrape asks the cores for copies.

mod counters;
mod endpoint;
mod exposition;
mod monitor;
mod snapshot;
mod topic_bytes;

pub(crate) use counters::CoreMetrics;
pub(crate) use endpoint::{MAX_ENDPOINT_CONNECTIONS, serve_metrics};
pub(crate) use monitor::{Monitor, MonitoredCores};
pub(crate) use snapshot::{
    BrokerSnapshot, CoreSnapshot, GroupLag, GroupLags, LogSnapshot, PartitionCounts, thread_cpu_time,
};
pub(crate) use topic_bytes::{TopicBytes, TopicTotals};
