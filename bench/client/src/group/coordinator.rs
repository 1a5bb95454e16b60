//! What both group protocols share: the calls about offsets, and what a heartbeat can bring.

use std::{collections::BTreeMap, time::Duration};

use logwheel_protocol::{Offset, StrBytes, messages::OffsetCommitRequest};

use super::{partitions::Partitions, subscription::Subscription};
use crate::{
    admin::{Admin, Offsets, TopicPartition},
    error::Result,
};

/// The coordinator's answer to a heartbeat.
pub(super) enum Heartbeat {
    Unchanged,
    /// The member is to have just these partitions.
    Assignment(Partitions),
    /// The member has nothing to give up, and must join again at once.
    Rejoin,
    /// The member has been taken out of the group, and others may have its partitions already.
    Fenced,
}

pub(super) trait Protocol {
    /// Joins the group if need be, and tells the coordinator that the member is alive and what it owns.
    fn heartbeat(&mut self, coordinator: &mut Coordinator, owned: &Partitions) -> Result<Heartbeat>;
    /// Called when the subscription's topics have changed.
    fn on_new_topics(&mut self);
    fn heartbeat_interval(&self) -> Duration;
    /// Returns the member's id, and its generation or member epoch.
    fn identity(&self) -> (StrBytes, i32);
    /// Leaves the group, which the next heartbeat would join anew. A static member keeps its place.
    fn leave(&mut self, coordinator: &mut Coordinator) -> Result<()>;
}

pub(super) struct Coordinator {
    pub admin: Admin,
    pub subscription: Subscription,
}

impl Coordinator {
    /// Returns where the group left off in these partitions.
    pub fn committed(&mut self, partitions: Partitions) -> Result<BTreeMap<TopicPartition, Option<Offset>>> {
        let committed = self.admin.committed_offsets(&self.subscription.group)?;
        let with_offset = |partition| {
            let offset = committed.get(&partition).map(|found| found.offset);
            (partition, offset)
        };
        Ok(partitions.into_iter().map(with_offset).collect())
    }

    pub fn commit(&mut self, (member_id, generation): (StrBytes, i32), positions: &Offsets) -> Result<()> {
        let request = OffsetCommitRequest::default()
            .with_member_id(member_id)
            .with_generation_id_or_member_epoch(generation)
            .with_group_instance_id(self.subscription.wire_instance_id());
        self.admin.commit_as(&self.subscription.group, positions, request)
    }
}
