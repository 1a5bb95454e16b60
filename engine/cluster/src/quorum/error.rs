//! Why a node cannot take part in its quorum.

use std::path::PathBuf;

use crate::image::{Address, METADATA_VERSION, MetadataVersion, NodeId};

#[derive(Clone, Debug, thiserror::Error)]
pub enum QuorumError {
    #[error("cannot use the metadata log {}: {cause}\n  Check that this user owns the data directory and that its disk has space.", .path.display())]
    Log { path: PathBuf, cause: String },
    #[error("the metadata log {} is damaged: {cause}\n  Nothing was changed, and no other voter has a copy. Restore the data directory from a backup, or start empty in another.", .path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error(
        "the data directory belongs to node {owner}, and this is node {asked}\n  Set node.id={owner}, or choose another directory with --data-dir."
    )]
    OtherNode { owner: NodeId, asked: NodeId },
    #[error(
        "the data directory belongs to a cluster whose voters are {0:?}\n  List them in controller.quorum.voters, or start a single node in an empty directory."
    )]
    OtherVoters(Vec<NodeId>),
    #[error(
        "the cluster's voters are {theirs:?}, not {asked:?}\n  List this node in controller.quorum.voters, since it is one of them."
    )]
    ListsOtherVoters { theirs: Vec<NodeId>, asked: Vec<NodeId> },
    #[error(
        "the data directory belongs to another cluster than the nodes in controller.quorum.voters, or cluster.id names another\n  Check those keys and CLUSTER_ID, or join their cluster with an empty directory."
    )]
    OtherCluster,
    #[error(
        "the data directory belongs to a cluster with another id than cluster.id or CLUSTER_ID gives\n  Nothing was changed. Set the id as before or leave it out, or start in an empty directory."
    )]
    OtherClusterId,
    #[error(
        "the data directory belongs to a cluster with other brokers\n  Set controller.quorum.voters as before, and keep this node's port in it free."
    )]
    NotAlone,
    #[error(
        "the data directory is a copy of that of node {node}, which is running at {address}\n  To add a node, give it an empty directory and a node.id of its own. To move that one, stop it first."
    )]
    Copy { node: NodeId, address: Address },
    #[error("the data directory holds no metadata log of a cluster\n  Choose a node that still has its own.")]
    NothingToRecover,
    #[error("the metadata quorum has stopped: {0}")]
    Stopped(String),
    #[error(
        "the cluster has metadata version {0}, and this build supports only {METADATA_VERSION}\n  Nothing was changed. Use the Logwheel that the cluster runs, or a later one."
    )]
    NewerMetadata(MetadataVersion),
    #[error(
        "node(s) {0:?} still run a release with data format 1, which cannot share a cluster with this one\n  Stop every node of the cluster, upgrade them all, and then start them."
    )]
    OlderVoters(Vec<NodeId>),
}
