//! These tests run several broker processes as one cluster.

mod damage;
mod defaults;
mod failover;
mod lost_logs;
mod membership;
mod monitoring;
pub mod nodes;
mod quorum;
mod racks;
mod reassignment;
mod replication;
mod transactions;
mod voters;
