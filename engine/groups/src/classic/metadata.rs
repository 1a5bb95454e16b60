//! This module converts a group to and from its metadata record, and describes it for DescribeGroups.

use bytes::Bytes;

use super::{ClassicGroup, member::Member, state::State};
use crate::{
    CoordinatorRecord, GroupDescription, GroupMetadataValue, MemberDescription, MemberMetadata, Name, Protocol,
    context::Context,
};

impl ClassicGroup {
    /// Only an empty or a stable group is written, so a rebalance that a crash interrupts starts again.
    pub fn write_metadata(&self, context: &mut Context<'_>) {
        let value = Some(self.metadata());
        context.effects.records.push(CoordinatorRecord::GroupMetadata { group: self.id.clone(), value });
    }

    pub fn metadata(&self) -> GroupMetadataValue {
        let record = |(id, member): (&Name, &Member)| MemberMetadata {
            identity: member.identity(id),
            client_id: member.client_id.clone(),
            client_host: member.client_host.clone(),
            rebalance_timeout_ms: member.rebalance_timeout_ms,
            session_timeout_ms: member.session_timeout_ms,
            subscription: member.metadata(&self.protocol).cloned().unwrap_or_default(),
            assignment: member.assignment.clone(),
        };
        let has_members = !self.members.is_empty();
        GroupMetadataValue {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: has_members.then(|| self.protocol.clone()),
            leader: has_members.then(|| self.leader.clone()),
            state_timestamp_ms: self.state_timestamp_ms,
            members: self.members.iter().map(record).collect(),
        }
    }

    /// The record holds a member's metadata for the selected protocol only, so a migration carries the others
    /// through this function and [`Self::set_protocols`].
    pub fn protocols_of(&self, member: &str) -> &[Protocol] {
        &self.members[member].protocols
    }

    pub fn set_protocols(&mut self, member: &str, protocols: Vec<Protocol>) {
        self.members.get_mut(member).expect("the member has been restored").protocols = protocols;
    }

    pub fn restore(&mut self, record: GroupMetadataValue) {
        self.protocol_type = record.protocol_type;
        self.generation = record.generation;
        self.protocol = record.protocol.unwrap_or_default();
        self.leader = record.leader.unwrap_or_default();
        self.transition_to(
            if record.members.is_empty() { State::Empty } else { State::Stable },
            record.state_timestamp_ms,
        );
        let restore = |record: MemberMetadata| {
            let member = Member {
                instance_id: record.identity.instance_id,
                client_id: record.client_id,
                client_host: record.client_host,
                session_timeout_ms: record.session_timeout_ms,
                rebalance_timeout_ms: record.rebalance_timeout_ms,
                protocols: vec![Protocol { name: self.protocol.clone(), metadata: record.subscription }],
                assignment: record.assignment,
                session_deadline_ms: 0,
                awaiting_response: None,
                is_pending_sync: false,
            };
            (record.identity.member_id, member)
        };
        self.members = record.members.into_iter().map(restore).collect();
    }

    pub fn describe(&self) -> GroupDescription {
        let is_stable = self.state == State::Stable;
        let describe = |(id, member): (&Name, &Member)| MemberDescription {
            identity: member.identity(id),
            client_id: member.client_id.clone(),
            client_host: member.client_host.clone(),
            metadata: if is_stable {
                member.metadata(&self.protocol).cloned().unwrap_or_default()
            } else {
                Bytes::new()
            },
            assignment: if is_stable { member.assignment.clone() } else { Bytes::new() },
        };
        GroupDescription {
            state: self.group_state(),
            protocol_type: self.protocol_type.clone(),
            protocol: if is_stable { self.protocol.clone() } else { Name::default() },
            members: self.members.iter().map(describe).collect(),
        }
    }
}
