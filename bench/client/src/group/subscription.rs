//! What a consumer asks of its group.

use logwheel_protocol::StrBytes;

use super::assignor::Assignor;
use crate::{
    config::{GroupConfig, GroupProtocol},
    requests::text,
};

#[derive(Clone)]
pub struct Subscription {
    pub group: String,
    pub topics: Vec<String>,
    pub protocol: GroupProtocol,
    pub config: GroupConfig,
    /// A static member keeps its place in the group over a restart (KIP-345).
    pub instance_id: Option<String>,
    /// A member of a classic group offers these, the preferred one first.
    pub assignors: Vec<Assignor>,
    /// Under KIP-848 the coordinator runs this assignor, or else its default.
    pub remote_assignor: Option<String>,
    /// Unless this is set, a member fails once its coordinator has refused it for as long as an admin call waits.
    pub waits_out_outages: bool,
}

impl Subscription {
    pub fn new(group: String, topics: Vec<String>, protocol: GroupProtocol, config: GroupConfig) -> Self {
        Self {
            group,
            topics,
            protocol,
            config,
            instance_id: None,
            assignors: vec![Assignor::Range],
            remote_assignor: None,
            waits_out_outages: false,
        }
    }

    /// As in Java, a member keeps its partitions through a rebalance only if all its assignors allow that (KIP-429).
    pub(super) fn is_cooperative(&self) -> bool {
        self.assignors.iter().all(|assignor| *assignor == Assignor::CooperativeSticky)
    }

    pub(super) fn wire_instance_id(&self) -> Option<StrBytes> {
        self.instance_id.as_deref().map(text)
    }
}
