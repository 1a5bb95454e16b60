//! One run: a broker, fresh topics, the load, and what is made of its outcome.

mod broker;
mod cluster;
mod failover;
mod figures;
mod meter;
mod remote;
mod warnings;

pub use cluster::{CLUSTER_KEYS, MOST_VOTERS, OwnCluster};
pub use failover::{FAILOVERS, Failover};
pub use figures::{Evidence, failure};
pub use meter::{Duties, Meter};
pub use remote::{Remote, await_quiet, fresh_topic_prefix};
