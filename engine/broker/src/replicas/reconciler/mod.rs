//! Brings each of a core's partitions in line with the metadata, by itself.
//!
//! Applying a delta never waits for a disk. It gives open replicas their roles at once, and leaves opening and deleting
//! to background jobs, so a failover does not wait for a new topic.

mod deleting;
mod moving;
mod opening;
mod repair;
mod state;

pub(crate) use moving::StoredLog;
pub(super) use state::Reconciler;
