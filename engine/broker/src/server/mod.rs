//! Starting and stopping the broker, and the wiring of one core.

mod core_setup;
mod data_directory;
mod endpoints;
mod error;
mod main_task;
mod monitored_cores;
mod start;

pub use error::ServeError;
pub use start::serve;
