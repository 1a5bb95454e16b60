//! Who votes, and where the other nodes are, as far as this node knows.

use std::collections::{BTreeMap, BTreeSet};

use openraft::{EmptyNode, EntryPayload, Membership};

use super::{raft_log::StoredLog, state_machine::ImageSnapshot};
use crate::image::{Address, MetadataImage, MetadataRecord, NodeId};

#[derive(Clone, Debug, Default)]
pub(super) struct Members {
    /// These are the voters of the last membership in this node's log. A node without a log knows none.
    pub voters: BTreeSet<NodeId>,
    /// Other nodes have named these as voters.
    pub reported_voters: BTreeSet<NodeId>,
    /// Each of these addresses holds until the image has reached its offset and has one of its own.
    addresses: BTreeMap<NodeId, (u64, Address)>,
}

pub(super) fn voters_of(membership: &Membership<u64, EmptyNode>) -> BTreeSet<NodeId> {
    membership.voter_ids().map(|voter| voter as NodeId).collect()
}

/// Raft goes by the last membership in the log, whether that is committed or not.
pub(super) fn last_membership(log: &StoredLog, snapshot: Option<&ImageSnapshot>) -> Membership<u64, EmptyNode> {
    let first = snapshot.and_then(|snapshot| snapshot.meta.last_log_id).map_or(0, |id| id.index + 1);
    let in_log = log.entries.range(first..).rev().find_map(|(_, entry)| match &entry.payload {
        EntryPayload::Membership(membership) => Some(membership),
        _ => None,
    });
    in_log.or(snapshot.map(|snapshot| snapshot.meta.last_membership.membership())).cloned().unwrap_or_default()
}

impl Members {
    /// After a start the image is only the last snapshot's, and electing a leader may need addresses from later entries.
    pub fn read(log: &StoredLog, snapshot: Option<&ImageSnapshot>) -> Self {
        let mut addresses = BTreeMap::new();
        for (offset, entry) in &log.entries {
            let EntryPayload::Normal(decisions) = &entry.payload else { continue };
            for record in decisions.records.iter() {
                let (node, address) = match record {
                    MetadataRecord::RegisterBroker { node, registration, .. } => {
                        (node, registration.quorum_address.as_ref())
                    }
                    MetadataRecord::RegisterController { node, registration } => {
                        (node, Some(&registration.quorum_address))
                    }
                    _ => continue,
                };
                addresses.extend(address.map(|address| (*node, (*offset, address.clone()))));
            }
        }
        Self { voters: voters_of(&last_membership(log, snapshot)), reported_voters: BTreeSet::new(), addresses }
    }

    /// Another node's word counts only where the log says nothing.
    pub fn learn_address(&mut self, node: NodeId, address: &Address) {
        if self.addresses.get(&node).is_none_or(|(offset, known)| *offset == 0 && known != address) {
            self.addresses.insert(node, (0, address.clone()));
        }
    }

    pub fn address_of(&self, node: NodeId, image: &MetadataImage) -> Option<Address> {
        let known = self.addresses.get(&node);
        let newer = known.filter(|(offset, _)| *offset > image.offset).map(|(_, address)| address);
        newer.or(image.quorum_address_of(node)).or(known.map(|(_, address)| address)).cloned()
    }
}
