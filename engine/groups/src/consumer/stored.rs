//! This module converts a consumer group to and from its records.
//!
//! Compaction removes records from the middle of the log, so those that remain may come in any order, and may show two
//! owners of a partition for a while. They are therefore only collected, and the group is built after the last.

use std::collections::BTreeMap;

use super::state::{ConsumerGroup, Member, RebalanceTimeout};
use crate::{
    AssignmentState, ConsumerGroupRecord, CoordinatorRecord, CurrentAssignment, MemberSubscription, Name, Partitions,
    TargetEpoch, context::Context,
};

#[derive(Default, PartialEq, Eq)]
pub(crate) struct StoredGroup {
    pub epoch: Option<i32>,
    pub target_epoch: Option<TargetEpoch>,
    pub subscriptions: BTreeMap<Name, MemberSubscription>,
    pub targets: BTreeMap<Name, Partitions>,
    pub current: BTreeMap<Name, CurrentAssignment>,
}

impl StoredGroup {
    pub fn replay(&mut self, record: ConsumerGroupRecord) {
        fn set<T>(map: &mut BTreeMap<Name, T>, member: Name, value: Option<T>) {
            match value {
                Some(value) => map.insert(member, value),
                None => map.remove(&member),
            };
        }
        match record {
            ConsumerGroupRecord::GroupEpoch(epoch) => self.epoch = epoch,
            ConsumerGroupRecord::TargetEpoch(epoch) => self.target_epoch = epoch,
            ConsumerGroupRecord::Subscription(member, value) => set(&mut self.subscriptions, member, value),
            ConsumerGroupRecord::Target(member, value) => set(&mut self.targets, member, value),
            ConsumerGroupRecord::CurrentAssignment(member, value) => set(&mut self.current, member, value),
        }
    }

    /// The group's epoch comes last, so that a write that is cut short leaves no group with only some of its members.
    pub fn write(&self, context: &mut Context<'_>, group: &Name) {
        let subscriptions =
            self.subscriptions.iter().map(|(id, one)| ConsumerGroupRecord::Subscription(id.clone(), Some(one.clone())));
        let targets = self.targets.iter().map(|(id, one)| ConsumerGroupRecord::Target(id.clone(), Some(one.clone())));
        let current =
            self.current.iter().map(|(id, one)| ConsumerGroupRecord::CurrentAssignment(id.clone(), Some(one.clone())));
        let epochs = [ConsumerGroupRecord::TargetEpoch(self.target_epoch), ConsumerGroupRecord::GroupEpoch(self.epoch)];
        write_all(context, group, subscriptions.chain(targets).chain(current).chain(epochs));
    }

    /// The group's epoch goes first, so that a write that is cut short leaves no group with only some of its members.
    pub fn write_tombstones(self, context: &mut Context<'_>, group: &Name) {
        let epochs = [
            self.epoch.map(|_| ConsumerGroupRecord::GroupEpoch(None)),
            self.target_epoch.map(|_| ConsumerGroupRecord::TargetEpoch(None)),
        ];
        let subscriptions = self.subscriptions.into_keys().map(|id| ConsumerGroupRecord::Subscription(id, None));
        let targets = self.targets.into_keys().map(|id| ConsumerGroupRecord::Target(id, None));
        let current = self.current.into_keys().map(|id| ConsumerGroupRecord::CurrentAssignment(id, None));
        write_all(context, group, epochs.into_iter().flatten().chain(subscriptions).chain(targets).chain(current));
    }

    /// Restarts every member's timeouts. What a write that was cut short has left over is deleted, or it could come back.
    pub fn into_group(mut self, context: &mut Context<'_>, id: &Name) -> Option<ConsumerGroup> {
        let group = self.epoch.take().map(|epoch| {
            let mut group = ConsumerGroup::new(id.clone());
            group.epoch = epoch;
            group.target_epoch = self.target_epoch.take().unwrap_or_default();
            group.must_check_target = true;
            for (id, subscription) in std::mem::take(&mut self.subscriptions) {
                let target = self.targets.remove(&id).unwrap_or_default();
                let current = self.current.remove(&id).unwrap_or_default();
                let is_revoking = current.state == AssignmentState::Unrevoked;
                group.insert_member(id.clone(), Member::new(subscription, target, current));
                group.renew_session(
                    context,
                    &id,
                    if is_revoking { RebalanceTimeout::Start } else { RebalanceTimeout::Keep },
                );
            }
            group
        });
        self.write_tombstones(context, id);
        group
    }
}

fn write_all(context: &mut Context<'_>, group: &Name, records: impl Iterator<Item = ConsumerGroupRecord>) {
    context
        .effects
        .records
        .extend(records.map(|record| CoordinatorRecord::ConsumerGroup { group: group.clone(), record }));
}

impl ConsumerGroup {
    pub fn to_stored(&self) -> StoredGroup {
        let members = || self.members.iter().map(|(id, member)| (id.clone(), member));
        StoredGroup {
            epoch: Some(self.epoch),
            target_epoch: Some(self.target_epoch),
            subscriptions: members().map(|(id, member)| (id, member.subscription.clone())).collect(),
            targets: members().map(|(id, member)| (id, member.target.clone())).collect(),
            current: members().map(|(id, member)| (id, member.current.clone())).collect(),
        }
    }
}
