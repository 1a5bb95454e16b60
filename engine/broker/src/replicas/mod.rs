//! Runs one core's replicas. Their rules are in `logwheel_replica`; this module gives them files, tasks, timers and sockets.

mod admin;
mod append_scheduler;
mod cleaner;
mod dispatch;
mod fetcher;
mod job_queue;
mod journal_host;
mod list_offsets;
mod log_dirs;
mod manager;
mod partition;
mod partition_table;
mod produce_waiter;
mod reading;
mod reconciler;
mod replay;
mod scrubber;
mod transactions;

pub(crate) use dispatch::ByCore;
pub(crate) use log_dirs::{LogDirError, LogDirs};
pub(crate) use manager::{ReplicaManager, ReplicaManagerSetup};
pub(crate) use produce_waiter::{ProduceResults, ProduceWaiters};
pub(crate) use reading::{FetchParams, FetchQuery, FetchResult, PartitionData};
pub(crate) use reconciler::StoredLog;
pub(crate) use transactions::Marker;
