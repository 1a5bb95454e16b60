//! A group is of either protocol. This module passes on what both can answer, and changes a group from one to the other.

use logwheel_protocol::ErrorCode;

use crate::{
    ConsumerHeartbeat, CoordinatorRecord, GroupListing, GroupState, GroupType, HeartbeatResult, JoinRequest,
    MemberIdentity, Name, Rejection, RequestId, SyncRequest, classic::ClassicGroup, consumer::ConsumerGroup,
    context::Context, messages::CONSUMER_PROTOCOL_TYPE, migration,
};

type TopicTest<'a> = Box<dyn Fn(&str) -> bool + 'a>;

pub(crate) enum Group {
    Classic(ClassicGroup),
    Consumer(Box<ConsumerGroup>),
}

impl Group {
    pub fn id(&self) -> &Name {
        match self {
            Self::Classic(group) => &group.id,
            Self::Consumer(group) => &group.id,
        }
    }

    pub fn listing(&self) -> GroupListing {
        let (group_type, protocol_type, state) = match self {
            Self::Classic(group) => (GroupType::Classic, group.protocol_type.clone(), group.group_state()),
            Self::Consumer(group) => (GroupType::Consumer, CONSUMER_PROTOCOL_TYPE.into(), group.group_state()),
        };
        GroupListing { id: self.id().clone(), group_type, protocol_type, state }
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::Classic(group) => group.group_state() == GroupState::Empty,
            Self::Consumer(group) => group.is_empty(),
        }
    }

    /// Whether the group has no member, and expects none.
    pub fn is_unused(&self) -> bool {
        match self {
            Self::Classic(group) => group.is_unused(),
            Self::Consumer(group) => group.is_empty(),
        }
    }

    pub fn empty_since_ms(&self) -> Option<i64> {
        match self {
            Self::Classic(group) => group.empty_since_ms(),
            Self::Consumer(group) => group.empty_since_ms(),
        }
    }

    /// Returns a test of whether a member subscribes to a topic, or `None` if that cannot be known.
    pub fn subscriptions(&self) -> Option<TopicTest<'_>> {
        Some(match self {
            Self::Classic(group) => {
                let topics = group.subscribed_topics()?;
                Box::new(move |topic| topics.contains(topic))
            }
            Self::Consumer(group) => Box::new(|topic| group.is_subscribed_to(topic)),
        })
    }

    pub fn next_deadline_ms(&self) -> Option<i64> {
        match self {
            Self::Classic(group) => group.next_deadline_ms(),
            Self::Consumer(group) => group.next_deadline_ms(),
        }
    }

    pub fn tick(&mut self, context: &mut Context<'_>) {
        match self {
            Self::Classic(group) => group.tick(context),
            Self::Consumer(group) => group.tick(context),
        }
        self.maybe_downgrade(context);
    }

    /// An empty group changes its protocol freely, and keeps its offsets.
    pub fn join(
        &mut self,
        context: &mut Context<'_>,
        join: JoinRequest,
        request_id: RequestId,
    ) -> Result<(), ErrorCode> {
        if matches!(self, Self::Consumer(group) if group.is_empty()) {
            self.write_tombstones(context);
            *self = Self::Classic(ClassicGroup::new(self.id().clone(), context.now.wall_ms));
        }
        match self {
            Self::Classic(group) => group.join(context, join, request_id),
            Self::Consumer(group) => {
                group.classic_join(context, join).map(|joined| context.respond(request_id, joined))
            }
        }
    }

    pub fn sync(
        &mut self,
        context: &mut Context<'_>,
        sync: SyncRequest,
        request_id: RequestId,
    ) -> Result<(), ErrorCode> {
        match self {
            Self::Classic(group) => group.sync(context, sync, request_id),
            Self::Consumer(group) => {
                let synced = group.classic_sync(context, sync)?;
                context.respond(request_id, synced);
                self.maybe_downgrade(context);
                Ok(())
            }
        }
    }

    pub fn leave(&mut self, context: &mut Context<'_>, leaving: &[MemberIdentity]) -> Vec<Result<(), ErrorCode>> {
        let results = match self {
            Self::Classic(group) => group.leave(context, leaving),
            Self::Consumer(group) => group.classic_leave(context, leaving),
        };
        self.maybe_downgrade(context);
        results
    }

    /// A member that joins a classic group upgrades it, unless the join is rejected.
    pub fn consumer_heartbeat(
        &mut self,
        context: &mut Context<'_>,
        heartbeat: &ConsumerHeartbeat,
    ) -> Result<HeartbeatResult, Rejection> {
        let classic = match self {
            Self::Consumer(group) => {
                let result = group.heartbeat(context, heartbeat);
                self.maybe_downgrade(context);
                return result;
            }
            Self::Classic(classic) if heartbeat.member_epoch == ConsumerHeartbeat::JOIN_EPOCH => classic,
            // The group was downgraded when this member was removed, and this code makes the member join again.
            Self::Classic(_) => {
                return Err(Rejection::new(ErrorCode::UnknownMemberId, "The group is a classic one now."));
            }
        };
        let id = classic.id.clone();
        let stored = migration::upgraded(context, classic)?;
        let mut group = stored.into_group(context, &id).expect("an upgraded group has an epoch");
        group.check_heartbeat(context, heartbeat)?;
        classic.make_waiting_members_rejoin(context);
        group.to_stored().write(context, &id);
        self.write_tombstones(context);
        let result = group.heartbeat(context, heartbeat);
        *self = Self::Consumer(Box::new(group));
        result
    }

    fn maybe_downgrade(&mut self, context: &mut Context<'_>) {
        if let Self::Consumer(group) = self
            && context.config.consumer.may_downgrade
            && group.has_only_classic_members()
            && let Some(mut classic) = migration::downgraded(context, group)
        {
            classic.write_metadata(context);
            self.write_tombstones(context);
            classic.tick(context);
            *self = Self::Classic(classic);
        }
    }

    /// The group's offsets are left alone.
    pub fn write_tombstones(&self, context: &mut Context<'_>) {
        match self {
            Self::Classic(group) => {
                context.effects.records.push(CoordinatorRecord::GroupMetadata { group: group.id.clone(), value: None });
            }
            Self::Consumer(group) => group.to_stored().write_tombstones(context, &group.id),
        }
    }
}
