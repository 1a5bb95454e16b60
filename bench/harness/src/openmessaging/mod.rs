//! The OpenMessaging Benchmark's workload and driver files, read as settings.

mod driver;
mod reader;
#[cfg(test)]
mod tests;
mod workload;

pub use driver::{Driver, driver};
pub use workload::{WorkloadFile, is_workload, workload};
