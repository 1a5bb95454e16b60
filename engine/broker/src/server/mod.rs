//! Starting and stopping the broker, and the wiring of one core.

mod core_setup;
mod endpoints;
mod error;
mod main_task;
mod monitored_cores;
mod recover_quorum;
mod start;

pub use error::ServeError;
pub use recover_quorum::{inspect_metadata_log, recover_quorum};
pub use start::{Ending, serve};
