//! Whose data directory this is.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::image::{MetadataVersion, NodeId};

pub(in crate::quorum) const IDENTITY: &str = "identity";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::quorum) struct Identity {
    pub node: NodeId,
    /// The node listed these voters when it was new. Only the founding of a cluster goes by them.
    pub voters: Vec<NodeId>,
    pub directory_id: Uuid,
    pub cluster_id: Option<Uuid>,
    #[serde(default)]
    pub founding_id: Option<Uuid>,
    /// This is false while the node may have lost a log that others have counted on.
    pub may_vote: bool,
    /// The directory was in a cluster whose id went with its log, and has not learnt that id again.
    pub has_lost_log: bool,
    /// The quorum has been recovered by force this often. A node that has missed that must not lead one that has not.
    #[serde(default)]
    pub recoveries: u32,
    /// A build must support this version to read the file. It is raised before anything of a newer version is stored.
    pub metadata_version: MetadataVersion,
}

impl Identity {
    /// A node that knows its cluster to exist takes no part in founding one.
    pub fn is_founded(&self) -> bool {
        self.cluster_id.is_some() || self.has_lost_log
    }
}
