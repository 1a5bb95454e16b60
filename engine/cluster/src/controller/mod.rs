//! The controller decides commands: it checks each against the image, and states the result as records.
//!
//! The migration from data format 1 decides that format's commands with these rules, on an image whose metadata version
//! is 1, and every release must do that alike. A change to a rule must therefore leave version 1 as it is.

mod brokers;
mod configs;
mod decide;
mod election;
mod election_context;
mod partitions;
mod reassignment;
mod security;
mod state;
mod topics;

pub use configs::check_topic_configs;
pub use election_context::{ELECTION_KEYS, min_isr};
pub use partitions::preferred_leader_elections;
pub use state::Controller;
pub use topics::{MAX_TOPIC_NAME_BYTES, check_topic_name};
