//! The metadata quorum, on `openraft`. It has a thread of its own, so that load on the data cores delays no election.
//! [`Quorum`] is the way to it from any thread: commands go in, and images come out.

mod active_controller;
mod config;
mod database;
mod diagnosis;
mod entry;
mod error;
mod format_1;
mod framing;
mod handle;
mod heartbeat_manager;
mod identification;
mod join;
mod lease;
mod listener;
mod login;
mod members;
mod membership;
mod metadata_log;
mod network;
mod node;
mod raft_log;
mod registration;
mod sessions;
mod single_node;
mod state_machine;
mod suspension;
mod task;
#[cfg(test)]
mod tests;
mod wire;

pub use config::QuorumConfig;
pub use error::QuorumError;
pub use handle::{HeartbeatAnswer, Quorum};
pub use metadata_log::{LogSummary, MetadataLog};
pub use wire::{Committed, QuorumStatus, ReplicaStatus, VoterChange};
