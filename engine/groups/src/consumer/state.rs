//! This module defines the state of one consumer group. Every change to a member goes through it, which keeps the
//! group's indexes and its records in step.

use std::collections::{BTreeMap, BTreeSet};

use logwheel_protocol::ErrorCode;

use super::subscriptions::Subscriptions;
use crate::{
    ConsumerGroupRecord, CoordinatorRecord, CurrentAssignment, HEARTBEAT_INTERVAL_KEY, MemberIdentity,
    MemberSubscription, Name, Partitions, Rejection, SESSION_TIMEOUT_KEY, TargetEpoch, context::Context,
};

/// A member's record must fit in the smallest segment that the offsets topic may have.
const MAX_SUBSCRIPTION_BYTES: usize = 256 << 10;
const MAX_GROUP_SUBSCRIPTION_BYTES: usize = 128 << 20;
/// A topic's name takes about this much more in memory than in a record.
const BYTES_PER_NAME: usize = 96;

#[derive(Default)]
pub(crate) struct ConsumerGroup {
    pub id: Name,
    pub(super) epoch: i32,
    pub(super) target_epoch: TargetEpoch,
    pub(super) members: BTreeMap<Name, Member>,
    pub(super) subscriptions: Subscriptions,
    /// The subscribed topics may have changed since the target was computed.
    pub(super) must_check_target: bool,
    /// A large group's next target is not computed before this time.
    pub(super) next_target_ms: i64,
    /// Some member has been assigned each of these partitions, or has yet to give it up.
    pub(super) held: Partitions,
    pub(super) classic_member_count: usize,
    subscription_bytes: usize,
    /// This maps an instance id to its member's id.
    static_members: BTreeMap<Name, Name>,
    /// Each member is here with the earlier of its deadlines.
    deadlines: BTreeSet<(i64, Name)>,
}

#[derive(Default)]
pub(super) struct Member {
    pub subscription: MemberSubscription,
    pub target: Partitions,
    pub current: CurrentAssignment,
    session_deadline_ms: i64,
    /// The member is removed unless it has given partitions up by then. A classic member must join or sync by then.
    rebalance_deadline_ms: Option<i64>,
}

impl Member {
    pub fn new(subscription: MemberSubscription, target: Partitions, current: CurrentAssignment) -> Self {
        Self { subscription, target, current, ..Self::default() }
    }

    pub fn is_classic(&self) -> bool {
        self.subscription.classic.is_some()
    }

    fn deadline_ms(&self) -> i64 {
        self.session_deadline_ms.min(self.rebalance_deadline_ms.unwrap_or(i64::MAX))
    }
}

#[derive(Clone, Copy)]
pub(super) enum RebalanceTimeout {
    Keep,
    /// A timeout that is running already goes on.
    Start,
    Restart,
    Cancel,
}

impl ConsumerGroup {
    pub fn new(id: Name) -> Self {
        Self { id, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub(super) fn write(&self, context: &mut Context<'_>, record: ConsumerGroupRecord) {
        context.effects.records.push(CoordinatorRecord::ConsumerGroup { group: self.id.clone(), record });
    }

    pub(super) fn raise_epoch(&mut self, context: &mut Context<'_>) {
        self.epoch += 1;
        self.write(context, ConsumerGroupRecord::GroupEpoch(Some(self.epoch)));
    }

    pub(super) fn static_member_id(&self, instance_id: &str) -> Option<&Name> {
        self.static_members.get(instance_id)
    }

    /// A request with a known instance id and another member id comes from a replaced process, and is fenced (KIP-345).
    pub(super) fn member(&self, identity: &MemberIdentity) -> Result<&Member, ErrorCode> {
        match identity.instance_id.as_ref().map(|instance_id| self.static_member_id(instance_id)) {
            Some(None) => Err(ErrorCode::UnknownMemberId),
            Some(Some(id)) if *id != identity.member_id => Err(ErrorCode::FencedInstanceId),
            _ => self.members.get(&identity.member_id).ok_or(ErrorCode::UnknownMemberId),
        }
    }

    /// Puts a member into the indexes, and writes nothing.
    pub(super) fn insert_member(&mut self, id: Name, member: Member) {
        self.index_subscription(&id, &member.subscription);
        self.held.extend(member.current.assigned.keys().chain(member.current.revoking.keys()));
        self.deadlines.insert((member.deadline_ms(), id.clone()));
        self.members.insert(id, member);
    }

    fn index_subscription(&mut self, id: &Name, subscription: &MemberSubscription) {
        self.subscriptions.add(subscription);
        self.subscription_bytes += memory_bytes(subscription);
        self.classic_member_count += usize::from(subscription.classic.is_some());
        if let Some(instance_id) = &subscription.instance_id {
            self.static_members.insert(instance_id.clone(), id.clone());
        }
    }

    fn unindex_subscription(&mut self, subscription: &MemberSubscription) {
        self.subscriptions.remove(subscription);
        self.subscription_bytes -= memory_bytes(subscription);
        self.classic_member_count -= usize::from(subscription.classic.is_some());
        if let Some(instance_id) = &subscription.instance_id {
            self.static_members.remove(instance_id);
        }
    }

    /// `predecessor` is the member itself if it is known, or the static member that it replaces.
    pub(super) fn check_subscription(
        &self,
        context: &Context<'_>,
        predecessor: Option<&Name>,
        subscription: &MemberSubscription,
    ) -> Result<(), Rejection> {
        let full = |message| Err(Rejection::new(ErrorCode::GroupMaxSizeReached, message));
        let max_members = context.config.consumer.max_members;
        if predecessor.is_none() && self.members.len() >= max_members {
            return full(format!("The group has reached group.consumer.max.size, which is {max_members}."));
        }
        if subscription.record_bytes() > MAX_SUBSCRIPTION_BYTES {
            return full(format!("A member's subscription may take at most {MAX_SUBSCRIPTION_BYTES} bytes."));
        }
        let replaced = predecessor.and_then(|id| self.members.get(id)).map_or(0, |old| memory_bytes(&old.subscription));
        if self.subscription_bytes - replaced + memory_bytes(subscription) > MAX_GROUP_SUBSCRIPTION_BYTES {
            return full(format!(
                "A group's subscriptions may take at most {MAX_GROUP_SUBSCRIPTION_BYTES} bytes together."
            ));
        }
        subscription.regex.as_ref().map_or(Ok(()), |regex| self.subscriptions.check_regex(regex))
    }

    /// Adds a member or updates it. The subscription must have passed [`Self::check_subscription`].
    pub(super) fn subscribe(&mut self, context: &mut Context<'_>, id: &Name, subscription: MemberSubscription) {
        let old = self.members.get(id).map(|member| &member.subscription);
        if old == Some(&subscription) {
            return;
        }
        let bears_on_target = |old: &MemberSubscription| {
            (&old.topic_names, &old.regex, &old.assignor)
                != (&subscription.topic_names, &subscription.regex, &subscription.assignor)
        };
        if old.is_none_or(bears_on_target) {
            self.raise_epoch(context);
        }
        self.write(context, ConsumerGroupRecord::Subscription(id.clone(), Some(subscription.clone())));
        match self.members.get_mut(id) {
            Some(member) => {
                let old = std::mem::replace(&mut member.subscription, subscription.clone());
                self.unindex_subscription(&old);
                self.index_subscription(id, &subscription);
            }
            None => self.insert_member(id.clone(), Member { subscription, ..Member::default() }),
        }
    }

    pub(super) fn set_current(&mut self, context: &mut Context<'_>, id: &Name, current: CurrentAssignment) {
        let member = self.members.get_mut(id).expect("only members have assignments");
        if member.current == current {
            return;
        }
        for partition in member.current.assigned.keys().chain(member.current.revoking.keys()) {
            self.held.remove(partition);
        }
        self.held.extend(current.assigned.keys().chain(current.revoking.keys()));
        member.current = current.clone();
        self.write(context, ConsumerGroupRecord::CurrentAssignment(id.clone(), Some(current)));
    }

    /// The caller raises the group epoch, unless another member takes this one's place.
    pub(super) fn take_member(&mut self, context: &mut Context<'_>, id: &Name) -> Member {
        let member = self.members.remove(id).expect("only members are removed");
        self.unindex_subscription(&member.subscription);
        self.deadlines.remove(&(member.deadline_ms(), id.clone()));
        for partition in member.current.assigned.keys().chain(member.current.revoking.keys()) {
            self.held.remove(partition);
        }
        self.write(context, ConsumerGroupRecord::Subscription(id.clone(), None));
        self.write(context, ConsumerGroupRecord::CurrentAssignment(id.clone(), None));
        self.write(context, ConsumerGroupRecord::Target(id.clone(), None));
        member
    }

    /// Gives a restarted static member the partitions of its predecessor, with no new group epoch (KIP-345).
    pub(super) fn replace_static_member(&mut self, context: &mut Context<'_>, old_id: &Name, id: &Name) {
        let Member { subscription, target, current, .. } = self.take_member(context, old_id);
        let assigned = current.assigned.into_keys().map(|partition| (partition, 0)).collect();
        let current = CurrentAssignment { assigned, ..CurrentAssignment::default() };
        self.write(context, ConsumerGroupRecord::Target(id.clone(), Some(target.clone())));
        self.write(context, ConsumerGroupRecord::CurrentAssignment(id.clone(), Some(current.clone())));
        self.write(context, ConsumerGroupRecord::Subscription(id.clone(), Some(subscription.clone())));
        self.insert_member(id.clone(), Member::new(subscription, target, current));
    }

    pub(super) fn heartbeat_interval_ms(&self, context: &Context<'_>) -> i32 {
        let own = context.cluster.group_config(&self.id, HEARTBEAT_INTERVAL_KEY);
        own.unwrap_or(context.config.consumer.heartbeat_interval_ms)
    }

    pub(super) fn renew_session(&mut self, context: &Context<'_>, id: &Name, rebalance_timeout: RebalanceTimeout) {
        let member = self.members.get_mut(id).expect("only members have sessions");
        self.deadlines.remove(&(member.deadline_ms(), id.clone()));
        let session_timeout_ms = match &member.subscription.classic {
            Some(classic) => classic.session_timeout_ms,
            None => {
                let own = context.cluster.group_config(&self.id, SESSION_TIMEOUT_KEY);
                own.unwrap_or(context.config.consumer.session_timeout_ms)
            }
        };
        let now_ms = context.now.monotonic_ms;
        let restarted = Some(now_ms + i64::from(member.subscription.rebalance_timeout_ms));
        member.session_deadline_ms = now_ms + i64::from(session_timeout_ms);
        member.rebalance_deadline_ms = match rebalance_timeout {
            RebalanceTimeout::Keep => member.rebalance_deadline_ms,
            RebalanceTimeout::Start => member.rebalance_deadline_ms.or(restarted),
            RebalanceTimeout::Restart => restarted,
            RebalanceTimeout::Cancel => None,
        };
        self.deadlines.insert((member.deadline_ms(), id.clone()));
    }

    pub fn next_deadline_ms(&self) -> Option<i64> {
        self.deadlines.first().map(|(time_ms, _)| *time_ms)
    }

    pub(super) fn overdue_members(&self, now_ms: i64) -> Vec<Name> {
        self.deadlines.iter().take_while(|(time_ms, _)| *time_ms <= now_ms).map(|(_, id)| id.clone()).collect()
    }
}

fn memory_bytes(subscription: &MemberSubscription) -> usize {
    subscription.record_bytes() + BYTES_PER_NAME * subscription.topic_names.len()
}
