//! The classic group protocol, with eager or cooperative rebalancing (KIP-429).

use std::time::Duration;

use bytes::{BufMut, Bytes};
use logwheel_protocol::{
    Encodable, ErrorCode, StrBytes,
    consumer_protocol::Assignment,
    messages::{
        ConsumerProtocolSubscription, HeartbeatRequest, JoinGroupRequest, SyncGroupRequest,
        consumer_protocol_subscription, join_group_request::JoinGroupRequestProtocol,
    },
};

use super::{
    coordinator::{Coordinator, Heartbeat, Protocol},
    leader::GroupLeader,
    partitions::{Partitions, by_topic, partitions_of},
    subscription::Subscription,
};
use crate::{
    error::{ClientError, Result, check_code},
    requests::{milliseconds, text},
};

/// This is the first version with the member's generation (KIP-792).
const SUBSCRIPTION_VERSION: i16 = 2;

pub(super) struct ClassicProtocol {
    member_id: StrBytes,
    generation: i32,
    must_join: bool,
    /// The member gives up all but these partitions before it joins again. Under eager rebalancing there are none.
    retained: Partitions,
    leader: Option<GroupLeader>,
    heartbeat_interval: Duration,
}

impl ClassicProtocol {
    pub fn new(heartbeat_interval: Duration) -> Self {
        Self {
            member_id: StrBytes::default(),
            generation: -1,
            must_join: true,
            retained: Partitions::new(),
            leader: None,
            heartbeat_interval,
        }
    }

    fn join(&mut self, Coordinator { admin, subscription }: &mut Coordinator, owned: &Partitions) -> Result<Heartbeat> {
        let Subscription { group, config, .. } = &*subscription;
        let check = |code| check_code(code, None, format_args!("let a member join group '{group}'"));
        let metadata = self.metadata(subscription, owned);
        let protocols = subscription.assignors.iter().map(|assignor| {
            JoinGroupRequestProtocol::default().with_name(text(assignor.name())).with_metadata(metadata.clone())
        });
        let request = JoinGroupRequest::default()
            .with_group_id(text(group))
            .with_group_instance_id(subscription.wire_instance_id())
            .with_session_timeout_ms(milliseconds(config.session_timeout))
            .with_rebalance_timeout_ms(milliseconds(config.max_poll_interval))
            .with_protocol_type(text("consumer"))
            .with_protocols(protocols.collect());
        let synced = admin.call_coordinator(group, |broker| {
            // The coordinator answers once the other members have joined too.
            let mut join_as = |id| broker.call_waiting(&request.clone().with_member_id(id), config.max_poll_interval);
            let mut joined = join_as(self.member_id.clone())?;
            // A new member is given its id first, and joins with that (KIP-394).
            if joined.error_code == ErrorCode::MemberIdRequired.code() {
                self.member_id = joined.member_id;
                joined = join_as(self.member_id.clone())?;
            }
            check(joined.error_code)?;
            self.member_id = joined.member_id.clone();
            self.generation = joined.generation_id;
            // Only the group's leader is told the members.
            let led = (!joined.members.is_empty()).then(|| GroupLeader::assign(broker, &joined));
            let (leader, assignments) = led.transpose()?.unzip();
            self.leader = leader;
            let sync = SyncGroupRequest::default()
                .with_group_id(text(group))
                .with_generation_id(self.generation)
                .with_member_id(self.member_id.clone())
                .with_group_instance_id(subscription.wire_instance_id())
                .with_assignments(assignments.unwrap_or_default());
            // These two fields are compulsory from version 5 on (KIP-559).
            let sync = sync.with_protocol_type(joined.protocol_type).with_protocol_name(joined.protocol_name);
            let synced = broker.call_waiting(&sync, config.session_timeout)?;
            check(synced.error_code).map(|()| synced)
        })?;
        let assigned = match Assignment::read(&synced.assignment) {
            Some(assignment) => partitions_of(assignment.partitions),
            None if synced.assignment.is_empty() => Partitions::new(),
            None => return Err(ClientError::Protocol(format!("an assignment in group '{group}' came back damaged"))),
        };
        // What this member gives up is handed on in a second rebalance.
        self.must_join = !owned.is_subset(&assigned);
        if subscription.is_cooperative() {
            self.retained = assigned.clone();
        }
        Ok(Heartbeat::Assignment(assigned))
    }

    fn metadata(&self, subscription: &Subscription, owned: &Partitions) -> Bytes {
        let owned = by_topic(owned).map(|(topic, indexes)| {
            consumer_protocol_subscription::TopicPartition::default().with_topic(text(topic)).with_partitions(indexes)
        });
        let message = ConsumerProtocolSubscription::default()
            .with_topics(subscription.topics.iter().map(|topic| text(topic)).collect())
            .with_user_data(None)
            .with_owned_partitions(owned.collect())
            .with_generation_id(self.generation);
        let mut bytes = Vec::new();
        bytes.put_i16(SUBSCRIPTION_VERSION);
        message.encode(&mut bytes, SUBSCRIPTION_VERSION).expect("this version has every field that is set");
        bytes.into()
    }

    fn send_heartbeat(&mut self, Coordinator { admin, subscription }: &mut Coordinator) -> Result<()> {
        let group = &subscription.group;
        let request = HeartbeatRequest::default()
            .with_group_id(text(group))
            .with_generation_id(self.generation)
            .with_member_id(self.member_id.clone())
            .with_group_instance_id(subscription.wire_instance_id());
        admin.call_coordinator(group, |broker| {
            check_code(broker.call(&request)?.error_code, None, format_args!("take a heartbeat of group '{group}'"))?;
            if let Some(leader) = &mut self.leader {
                self.must_join |= leader.must_reassign(broker)?;
            }
            Ok(())
        })
    }
}

impl Protocol for ClassicProtocol {
    fn heartbeat(&mut self, coordinator: &mut Coordinator, owned: &Partitions) -> Result<Heartbeat> {
        let answer = if self.must_join && owned.is_subset(&self.retained) {
            self.join(coordinator, owned)
        } else {
            self.send_heartbeat(coordinator).map(|()| Heartbeat::Unchanged)
        };
        match answer {
            Ok(Heartbeat::Unchanged) if self.must_join => {}
            Err(ClientError::Refused { code: ErrorCode::RebalanceInProgress, .. }) => self.must_join = true,
            Err(ClientError::Refused {
                code: code @ (ErrorCode::IllegalGeneration | ErrorCode::UnknownMemberId),
                ..
            }) => {
                if code == ErrorCode::UnknownMemberId {
                    self.member_id = StrBytes::default();
                }
                self.must_join = true;
                return Ok(Heartbeat::Fenced);
            }
            answer => return answer,
        }
        Ok(if owned.is_subset(&self.retained) {
            Heartbeat::Rejoin
        } else {
            Heartbeat::Assignment(self.retained.clone())
        })
    }

    fn on_new_topics(&mut self) {
        self.must_join = true;
    }

    fn heartbeat_interval(&self) -> Duration {
        self.heartbeat_interval
    }

    fn identity(&self) -> (StrBytes, i32) {
        (self.member_id.clone(), self.generation)
    }

    fn leave(&mut self, Coordinator { admin, subscription }: &mut Coordinator) -> Result<()> {
        let Self { member_id, .. } = std::mem::replace(self, Self::new(self.heartbeat_interval));
        if subscription.instance_id.is_some() || member_id.is_empty() {
            return Ok(());
        }
        admin.remove_members(&subscription.group, &[member_id])
    }
}
