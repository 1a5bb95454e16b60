//! The replica's state, and a file for each of its operations.

mod cleanup;
mod controller;
mod fetch;
mod flushing;
mod follower;
mod list_offsets;
mod produce;
mod progress;
mod role;
mod scrub;
mod state;
mod tick;
mod transactions;

pub use controller::report_command;
pub use fetch::{Fetcher, ReadPlan};
pub use follower::LeaderResponse;
pub use list_offsets::OffsetQuery;
pub use state::{LocalBroker, Replica, ReplicaConfig, ReplicaMetadata};
pub use tick::TICK_INTERVAL;
