//! Starts tasks on the quorum's thread.

use futures_util::FutureExt;
use tokio::task::AbortHandle;

/// The future is boxed because tokio's task code is compiled once for each type that is spawned.
pub(super) fn spawn(task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
    tokio::spawn(task.boxed()).abort_handle()
}
