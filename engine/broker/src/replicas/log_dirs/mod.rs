//! The directories of `log.dirs`, which all cores share. The calls that reach a disk block.
//!
//! A partition lies wholly in one directory, and each directory has journals of its own. One of them, the metadata
//! directory, also holds the metadata log and what the broker records of itself.

mod directory;
mod discovery;
mod durable_file;
mod error;
mod format;
mod future_log;
mod owner;
mod partition_list;
mod placement;
mod probe;
mod set;
mod shutdown_mark;
mod stale_directories;
mod topic_work;

pub(super) use directory::LogDir;
pub(crate) use error::LogDirError;
pub(super) use future_log::{FutureLog, SwapError};
pub(super) use probe::start_probing;
pub(crate) use set::LogDirs;
pub(super) use stale_directories::{delete_partition_directory, is_gone, keep_damaged_copy, rename_to_stray};
pub(super) use topic_work::TopicWorkGuard;
