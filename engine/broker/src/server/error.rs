//! Why the broker could not start, or had to stop.

use std::io;

use logwheel_cluster::{NodeId, QuorumError};
use logwheel_runtime::StartError;
use logwheel_storage::LogError;

use crate::replicas::LogDirError;

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("cannot listen on {address}: {cause}\n  {}", listen_hint(.cause))]
    Listen { address: String, cause: io::Error },
    #[error(
        "cannot listen for the quorum on {address}: {cause}\n  Check this node's address in controller.quorum.voters, and its controller listener."
    )]
    Controller { address: String, cause: io::Error },
    #[error(
        "node {node} listens at the address of voter {voter}\n  Set node.id={voter}, or give it a controller listener of its own."
    )]
    AtVotersAddress { node: NodeId, voter: NodeId },
    #[error("cannot serve metrics on {address}: {cause}\n  Choose another address in metrics.listen.")]
    Metrics { address: String, cause: io::Error },
    #[error(transparent)]
    LogDir(#[from] LogDirError),
    #[error("cannot replay the journal: {0}\n  {hint}", hint = replay_hint(.0))]
    Replay(LogError),
    #[error(transparent)]
    Quorum(#[from] QuorumError),
    #[error("another broker has registered as node {0}\n  Give each broker a node.id of its own.")]
    Superseded(NodeId),
    #[error(transparent)]
    Cores(#[from] StartError),
    #[error("{0} of the partitions did not close cleanly, and will be recovered at the next start")]
    Unclean(usize),
}

fn replay_hint(error: &LogError) -> &'static str {
    match error {
        LogError::Damaged { .. } => {
            "Nothing was deleted. To start without the records that only the journal holds, move the journal directory away. They are then lost, unless other nodes have replicas."
        }
        _ => "The journal has been kept, so no record is lost. Remove the cause, and start again.",
    }
}

fn listen_hint(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::AddrInUse => "Stop what is using the port, or choose another with --listen HOST:PORT.",
        _ => "Choose an address of this machine with --listen HOST:PORT, and check the socket.* keys.",
    }
}
