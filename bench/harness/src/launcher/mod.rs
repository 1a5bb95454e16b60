//! Starts Logwheel as child processes on loopback: a lone broker, or the nodes of a cluster. The harness and the
//! broker's cluster tests both use it.

mod cluster;
mod node;
mod port;
mod security;

pub use cluster::{CLUSTER_KEYS, LocalCluster, MAX_VOTERS};
pub use node::{Node, NodeOptions};
pub(crate) use security::{ClusterSecurity, SECURITY_PREFIXES, SECURITY_PROTOCOL};
