//! The file that says whose a directory is. The metadata directory needs none, since the metadata log says that.

use std::{fs, io};

use logwheel_cluster::{BrokerEpoch, NodeId};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{directory::LogDir, error::LogDirError};

pub(super) const OWNER_FILE: &str = "owner";

#[derive(Serialize, Deserialize)]
pub(super) struct Owner {
    pub node: NodeId,
    pub cluster_id: Option<Uuid>,
    /// The broker has used the directory in this epoch, which a copy from an earlier run does not show.
    pub broker_epoch: Option<BrokerEpoch>,
}

impl LogDir {
    /// A file that cannot be read counts as none, and is written again.
    pub(super) fn owner(&self) -> Option<Owner> {
        serde_json::from_slice(&fs::read(self.path().join(OWNER_FILE)).ok()?).ok()
    }

    pub(super) fn check_owner(&self, node: NodeId) -> Result<(), LogDirError> {
        match self.owner() {
            Some(owner) if owner.node != node => {
                Err(LogDirError::OtherNode { path: self.path().to_owned(), owner: owner.node })
            }
            _ => Ok(()),
        }
    }

    pub(super) fn set_owner(&self, owner: &Owner) -> io::Result<()> {
        self.replace(OWNER_FILE, &serde_json::to_vec(owner)?)
    }
}
