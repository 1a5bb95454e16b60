//! This module serves the members of a consumer group that speak the classic protocol, while the group migrates.
//!
//! A JoinGroup counts as a heartbeat with the member's subscription and partitions, and its generation is the member's
//! epoch. No member is the leader, so each gets the coordinator's own assignment by SyncGroup.

use logwheel_protocol::{
    ErrorCode,
    consumer_protocol::{Assignment, Subscription},
};

use super::state::{ConsumerGroup, Member, RebalanceTimeout};
use crate::{
    AssignmentState, ClassicProtocols, GroupResponse, JoinRequest, JoinResult, MemberAndGeneration, MemberIdentity,
    MemberSubscription, Name, SyncRequest, SyncResult, classic::MAX_PROTOCOLS, context::Context,
    messages::CONSUMER_PROTOCOL_TYPE,
};

impl ConsumerGroup {
    pub fn has_only_classic_members(&self) -> bool {
        !self.is_empty() && self.classic_member_count == self.members.len()
    }

    pub fn classic_join(&mut self, context: &mut Context<'_>, join: JoinRequest) -> Result<GroupResponse, ErrorCode> {
        self.check_protocols(context, &join)?;
        let is_new = join.identity.member_id.is_empty();
        if is_new && join.requires_known_member_id && join.identity.instance_id.is_none() {
            return Ok(GroupResponse::MemberIdRequired(join.new_member_id));
        }
        let id = if is_new { join.new_member_id } else { join.identity.member_id.clone() };
        let predecessor = match &join.identity.instance_id {
            Some(instance_id) if is_new => self.static_member_id(instance_id).cloned(),
            Some(_) => self.member(&join.identity).map(|_| Some(id.clone()))?,
            None => self.members.contains_key(&id).then(|| id.clone()),
        };
        let protocol = join.protocols[0].clone();
        let read = Subscription::read(&protocol.metadata).ok_or(ErrorCode::InconsistentGroupProtocol)?;
        let subscription = MemberSubscription {
            instance_id: join.identity.instance_id,
            rack_id: read.rack.flatten().map(Name::from),
            client_id: join.client_id,
            client_host: join.client_host,
            topic_names: read.topics.into_iter().map(Name::from).collect(),
            regex: None,
            rebalance_timeout_ms: join.rebalance_timeout_ms,
            assignor: None,
            classic: Some(ClassicProtocols { session_timeout_ms: join.session_timeout_ms, protocols: join.protocols }),
        };
        self.check_subscription(context, predecessor.as_ref(), &subscription)?;

        if let Some(old_id) = predecessor.filter(|old_id| *old_id != id) {
            self.replace_static_member(context, &old_id, &id);
        }
        self.subscribe(context, &id, subscription);
        self.update_target(context);
        // A member that rebalances eagerly has given up everything before it joins.
        let owned = context.by_topic_id(&read.owned.unwrap_or_default());
        self.reconcile(context, &id, Some(&owned));
        self.renew_session(context, &id, RebalanceTimeout::Restart);
        Ok(GroupResponse::JoinGroup(JoinResult {
            generation: self.members[&id].current.epoch,
            member_id: id,
            protocol_type: CONSUMER_PROTOCOL_TYPE.into(),
            protocol: protocol.name,
            leader: Name::default(),
            skip_assignment: false,
            members: Vec::new(),
        }))
    }

    /// The classic members keep a protocol in common, so that the group can become a classic one again.
    fn check_protocols(&self, context: &Context<'_>, join: &JoinRequest) -> Result<(), ErrorCode> {
        let policy = &context.config.consumer;
        let is_consistent = (policy.may_upgrade || policy.may_downgrade)
            && *join.protocol_type == *CONSUMER_PROTOCOL_TYPE
            && join.protocols.len() <= MAX_PROTOCOLS
            && join.protocols.iter().any(|protocol| self.classic_members_support(&protocol.name));
        if is_consistent { Ok(()) } else { Err(ErrorCode::InconsistentGroupProtocol) }
    }

    pub fn classic_members_support(&self, protocol: &Name) -> bool {
        let mut classic = self.members.values().filter_map(|member| member.subscription.classic.as_ref());
        classic.all(|classic| classic.protocols.iter().any(|offered| offered.name == *protocol))
    }

    fn classic_member(&self, caller: &MemberAndGeneration) -> Result<(&Member, &ClassicProtocols), ErrorCode> {
        let member = self.member(&caller.identity)?;
        let classic = member.subscription.classic.as_ref().ok_or(ErrorCode::UnknownMemberId)?;
        if caller.generation == member.current.epoch {
            Ok((member, classic))
        } else {
            Err(ErrorCode::IllegalGeneration)
        }
    }

    pub fn classic_sync(&mut self, context: &mut Context<'_>, sync: SyncRequest) -> Result<GroupResponse, ErrorCode> {
        let (member, classic) = self.classic_member(&sync.caller)?;
        // A member that was in the group before its migration may have been told any of its protocols.
        let protocol = sync.protocol.unwrap_or_else(|| classic.protocols[0].name.clone());
        if sync.protocol_type.is_some_and(|claimed| *claimed != *CONSUMER_PROTOCOL_TYPE)
            || !classic.protocols.iter().any(|offered| offered.name == protocol)
        {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        // A member that must give partitions up learns which by this response, so it gets one whatever its epoch.
        if member.current.epoch < self.target_epoch.epoch && member.current.state != AssignmentState::Unrevoked {
            return Err(ErrorCode::RebalanceInProgress);
        }
        let assignment = Assignment::write(&context.by_topic_name(member.current.assigned.keys()));
        self.renew_session(context, &sync.caller.identity.member_id, RebalanceTimeout::Cancel);
        Ok(GroupResponse::SyncGroup(SyncResult { protocol_type: CONSUMER_PROTOCOL_TYPE.into(), protocol, assignment }))
    }

    /// A member is told to join again whenever that would take it a step towards its target.
    pub fn classic_heartbeat(
        &mut self,
        context: &mut Context<'_>,
        caller: &MemberAndGeneration,
    ) -> Result<(), ErrorCode> {
        let (member, _) = self.classic_member(caller)?;
        let must_rejoin = member.current.epoch < self.epoch
            || match member.current.state {
                AssignmentState::Stable => false,
                AssignmentState::Unrevoked => true,
                AssignmentState::Unreleased => {
                    let mut missing = member.target.iter().filter(|one| !member.current.assigned.contains_key(one));
                    missing.all(|partition| self.is_free_for(member, partition))
                }
            };
        let rebalance_timeout = if must_rejoin { RebalanceTimeout::Start } else { RebalanceTimeout::Keep };
        self.renew_session(context, &caller.identity.member_id, rebalance_timeout);
        if must_rejoin { Err(ErrorCode::RebalanceInProgress) } else { Ok(()) }
    }

    /// An admin client removes members of either protocol by LeaveGroup, and may name a static one by its instance id alone.
    pub fn classic_leave(
        &mut self,
        context: &mut Context<'_>,
        leaving: &[MemberIdentity],
    ) -> Vec<Result<(), ErrorCode>> {
        let remove = |identity: &MemberIdentity| {
            let id = match &identity.instance_id {
                Some(instance_id) if identity.member_id.is_empty() => {
                    self.static_member_id(instance_id).ok_or(ErrorCode::UnknownMemberId)?.clone()
                }
                _ => self.member(identity).map(|_| identity.member_id.clone())?,
            };
            self.remove_members(context, &[id]);
            Ok(())
        };
        leaving.iter().map(remove).collect()
    }
}
