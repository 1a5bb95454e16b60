//! This module handles ConsumerGroupHeartbeat, by which a member joins, stays and leaves, and the timeouts that remove one.

use std::collections::BTreeMap;

use logwheel_protocol::ErrorCode;

use super::state::{ConsumerGroup, Member, RebalanceTimeout};
use crate::{
    AssignmentState, Assignor, ConsumerHeartbeat, CurrentAssignment, GroupCoordinatorConfig, HeartbeatResult,
    MemberIdentity, MemberSubscription, Name, Partitions, Rejection, context::Context,
};

/// Makes the checks that need no group, so that a request that fails them creates none.
pub(crate) fn validate_heartbeat(
    config: &GroupCoordinatorConfig,
    group: &str,
    heartbeat: &ConsumerHeartbeat,
) -> Result<(), Rejection> {
    let is_join = heartbeat.member_epoch == ConsumerHeartbeat::JOIN_EPOCH;
    let is_blank = |text: Option<&str>| text.is_some_and(|text| text.trim().is_empty());
    let problems = [
        (is_blank(Some(group)), "The group id must not be empty."),
        (is_blank(Some(&heartbeat.member_id)), "The member id must not be empty."),
        (is_blank(heartbeat.instance_id.as_deref()), "The instance id must not be empty."),
        (is_blank(heartbeat.rack_id.as_deref()), "The rack id must not be empty."),
        (heartbeat.member_epoch < ConsumerHeartbeat::STATIC_LEAVE_EPOCH, "The member epoch is not valid."),
        (
            heartbeat.member_epoch == ConsumerHeartbeat::STATIC_LEAVE_EPOCH && heartbeat.instance_id.is_none(),
            "Only a member with an instance id may leave with epoch -2.",
        ),
        (is_join && heartbeat.rebalance_timeout_ms.is_none(), "A member must join with a rebalance timeout."),
        (
            is_join && heartbeat.owned.as_ref().is_none_or(|owned| !owned.is_empty()),
            "A member must join with an empty list of partitions.",
        ),
        (
            is_join && heartbeat.topic_names.is_none() && heartbeat.regex.is_none(),
            "A member must join with topic names or a regex.",
        ),
    ];
    if let Some((_, problem)) = problems.into_iter().find(|(applies, _)| *applies) {
        return Err(Rejection::new(ErrorCode::InvalidRequest, problem));
    }
    let assignors = &config.consumer.assignors;
    match &heartbeat.assignor {
        Some(name) if !Assignor::named(name).is_some_and(|assignor| assignors.contains(&assignor)) => {
            let known = Vec::from_iter(assignors.iter().map(|assignor| assignor.name())).join(", ");
            let message = format!("The assignor {name:.200} is not supported. This broker has: {known}.");
            Err(Rejection::new(ErrorCode::UnsupportedAssignor, message))
        }
        _ => Ok(()),
    }
}

impl ConsumerGroup {
    /// Returns the member that the heartbeat comes from, or the static member that it replaces. Nothing is changed.
    pub fn check_heartbeat(
        &self,
        context: &Context<'_>,
        heartbeat: &ConsumerHeartbeat,
    ) -> Result<Option<Name>, Rejection> {
        let id = &heartbeat.member_id;
        let predecessor = if heartbeat.member_epoch == ConsumerHeartbeat::JOIN_EPOCH {
            self.predecessor_of_joiner(heartbeat)?
        } else {
            let identity = MemberIdentity { member_id: id.clone(), instance_id: heartbeat.instance_id.clone() };
            let unknown =
                |code| Rejection::new(code, format!("{id:.200} is not, or no longer, a member of the group."));
            let member = self.member(&identity).map_err(unknown)?;
            if heartbeat.member_epoch < 0 {
                return Ok(Some(id.clone()));
            }
            check_epoch(member, heartbeat)?;
            Some(id)
        };
        if let Some(subscription) = self.new_subscription(predecessor, heartbeat) {
            self.check_subscription(context, predecessor, &subscription)?;
        }
        Ok(predecessor.cloned())
    }

    fn predecessor_of_joiner(&self, heartbeat: &ConsumerHeartbeat) -> Result<Option<&Name>, Rejection> {
        let known = self.members.get_key_value(&heartbeat.member_id).map(|(id, _)| id);
        let holder = heartbeat.instance_id.as_ref().and_then(|instance_id| self.static_member_id(instance_id));
        let Some(holder) = holder.filter(|holder| Some(*holder) != known) else { return Ok(known) };
        let member = &self.members[holder];
        // A classic static member does not say when it leaves.
        if known.is_none() && (member.current.epoch == ConsumerHeartbeat::STATIC_LEAVE_EPOCH || member.is_classic()) {
            return Ok(Some(holder));
        }
        Err(Rejection::new(
            ErrorCode::UnreleasedInstanceId,
            format!("The instance id is still in use by {holder:.200}."),
        ))
    }

    /// Returns `None` for the usual heartbeat, which changes nothing.
    fn new_subscription(
        &self,
        predecessor: Option<&Name>,
        heartbeat: &ConsumerHeartbeat,
    ) -> Option<MemberSubscription> {
        let ConsumerHeartbeat { rack_id, rebalance_timeout_ms, topic_names, regex, assignor, .. } = heartbeat;
        if [rack_id, regex, assignor] == [&None; 3] && rebalance_timeout_ms.is_none() && topic_names.is_none() {
            return None;
        }
        let is_join = heartbeat.member_epoch == ConsumerHeartbeat::JOIN_EPOCH;
        let old = match predecessor {
            Some(id) if !is_join => self.members[id].subscription.clone(),
            _ => MemberSubscription { instance_id: heartbeat.instance_id.clone(), ..MemberSubscription::default() },
        };
        Some(MemberSubscription {
            rack_id: rack_id.clone().or(old.rack_id),
            client_id: heartbeat.client_id.clone(),
            client_host: heartbeat.client_host.clone(),
            topic_names: topic_names.clone().unwrap_or(old.topic_names),
            regex: regex.clone().or(old.regex).filter(|regex| !regex.is_empty()),
            rebalance_timeout_ms: rebalance_timeout_ms.unwrap_or(old.rebalance_timeout_ms),
            assignor: assignor.clone().or(old.assignor),
            ..old
        })
    }

    pub fn heartbeat(
        &mut self,
        context: &mut Context<'_>,
        heartbeat: &ConsumerHeartbeat,
    ) -> Result<HeartbeatResult, Rejection> {
        let id = &heartbeat.member_id;
        let predecessor = self.check_heartbeat(context, heartbeat)?;
        self.subscriptions.set_filter(heartbeat.visible_topics.clone());
        if heartbeat.member_epoch < 0 {
            return Ok(self.leave(context, id, heartbeat.member_epoch));
        }
        if let Some(old_id) = predecessor.as_ref().filter(|old_id| *old_id != id) {
            self.replace_static_member(context, old_id, id);
        }
        if let Some(subscription) = self.new_subscription(predecessor.and(Some(id)), heartbeat) {
            let old = self.members.get(id).map(|member| &member.subscription);
            let has_new_regex = old.is_none_or(|old| old.regex != subscription.regex);
            self.subscribe(context, id, subscription);
            if has_new_regex {
                self.subscriptions.defer_new_regex(&self.members[id].subscription);
            }
        }
        self.update_target(context);

        let before = &self.members[id].current;
        let assigned_before = before.assigned.clone();
        let revoking_before = before.revoking.clone();
        self.reconcile(context, id, heartbeat.owned.as_ref());
        let current = &self.members[id].current;
        // A client sends every field again after a failure, since it may have missed a response.
        let is_full_request = heartbeat.rebalance_timeout_ms.is_some()
            && (heartbeat.topic_names.is_some() || heartbeat.regex.is_some())
            && heartbeat.owned.is_some();
        let must_send_assignment = is_full_request || current.assigned != assigned_before;
        let result = HeartbeatResult {
            member_epoch: current.epoch,
            heartbeat_interval_ms: self.heartbeat_interval_ms(context),
            assignment: must_send_assignment.then(|| Partitions::from_iter(current.assigned.keys().copied())),
        };
        let rebalance_timeout = match current.state {
            AssignmentState::Unrevoked if current.revoking == revoking_before => RebalanceTimeout::Start,
            AssignmentState::Unrevoked => RebalanceTimeout::Restart,
            AssignmentState::Stable | AssignmentState::Unreleased => RebalanceTimeout::Cancel,
        };
        self.renew_session(context, id, rebalance_timeout);
        Ok(result)
    }

    fn leave(&mut self, context: &mut Context<'_>, id: &Name, member_epoch: i32) -> HeartbeatResult {
        if member_epoch == ConsumerHeartbeat::STATIC_LEAVE_EPOCH {
            // The member's partitions wait for its successor for one session.
            let assigned = self.members[id].current.assigned.clone();
            let left = CurrentAssignment {
                epoch: member_epoch,
                assigned,
                revoking: BTreeMap::new(),
                ..CurrentAssignment::default()
            };
            self.set_current(context, id, left);
            self.renew_session(context, id, RebalanceTimeout::Cancel);
        } else {
            self.remove_members(context, std::slice::from_ref(id));
        }
        HeartbeatResult { member_epoch, heartbeat_interval_ms: 0, assignment: None }
    }

    pub fn tick(&mut self, context: &mut Context<'_>) {
        self.remove_members(context, &self.overdue_members(context.now.monotonic_ms));
    }

    /// The next heartbeat computes the new target, except in a group that is now empty, whose target's time says since when.
    pub(super) fn remove_members(&mut self, context: &mut Context<'_>, ids: &[Name]) {
        if ids.is_empty() {
            return;
        }
        self.raise_epoch(context);
        for id in ids {
            self.take_member(context, id);
        }
        if self.is_empty() {
            self.update_target(context);
        }
    }
}

/// A member that has missed the response with its new epoch may go on, unless it claims partitions that it has lost.
fn check_epoch(member: &Member, heartbeat: &ConsumerHeartbeat) -> Result<(), Rejection> {
    let current = &member.current;
    let owns_only_its_own =
        || heartbeat.owned.as_ref().is_some_and(|owned| owned.iter().all(|one| current.assigned.contains_key(one)));
    let epoch = heartbeat.member_epoch;
    if !member.is_classic() && (epoch == current.epoch || (epoch == current.previous_epoch && owns_only_its_own())) {
        return Ok(());
    }
    let message =
        format!("The member has epoch {}, not {epoch}. It must give up its partitions and join again.", current.epoch);
    Err(Rejection::new(ErrorCode::FencedMemberEpoch, message))
}
