//! A disk in memory for tests, which keeps apart what is cached and what is durable, and fails when it is told to. It is
//! internal to Logwheel.

mod directory;
mod disk;
mod file;
mod inode;
mod state;

pub use disk::{ENOSPC, FaultyDisk, run_until_crash};
pub use file::FaultyFile;
pub use state::DiskState;
