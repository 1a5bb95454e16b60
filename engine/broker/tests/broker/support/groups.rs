//! These helpers take part in a consumer group.

use bytes::Bytes;
use logwheel_protocol::{Offset, StrBytes};

use super::*;

pub const NO_INITIAL_DELAY: &str = "group.initial.rebalance.delay.ms=0";
pub const FEW_OFFSET_PARTITIONS: &str = "offsets.topic.num.partitions=3";

#[derive(Clone, Debug)]
pub struct Member {
    pub group: GroupId,
    pub id: StrBytes,
    pub generation: i32,
}

pub fn join(group: &str) -> JoinGroupRequest {
    // The metadata is version 0 of a subscription to no topic.
    let protocol = join_group_request::JoinGroupRequestProtocol::default().with_metadata(vec![0; 6].into());
    JoinGroupRequest::default()
        .with_group_id(text(group))
        .with_session_timeout_ms(120_000)
        .with_rebalance_timeout_ms(120_000)
        .with_protocol_type(text("consumer"))
        .with_protocols(vec![protocol.with_name(text("range"))])
}

impl Member {
    /// Returns a client that commits offsets without joining the group.
    pub fn outside(group: &str) -> Self {
        Self { group: text(group), id: StrBytes::new(), generation: -1 }
    }

    pub fn of(group: &str, joined: &JoinGroupResponse) -> Self {
        assert_eq!(joined.error_code, 0);
        Self { group: text(group), id: joined.member_id.clone(), generation: joined.generation_id }
    }

    /// Each of `members` is assigned its own id.
    pub fn sync<'a>(&self, members: impl IntoIterator<Item = &'a StrBytes>) -> SyncGroupRequest {
        let assign = |id: &StrBytes| {
            let assignment = sync_group_request::SyncGroupRequestAssignment::default().with_member_id(id.clone());
            assignment.with_assignment(Bytes::from(id.to_string()))
        };
        let request = SyncGroupRequest::default().with_group_id(self.group.clone()).with_member_id(self.id.clone());
        let request = request.with_protocol_type(Some(text("consumer"))).with_protocol_name(Some(text("range")));
        request.with_generation_id(self.generation).with_assignments(members.into_iter().map(assign).collect())
    }

    pub fn heartbeat(&self) -> HeartbeatRequest {
        let request = HeartbeatRequest::default().with_group_id(self.group.clone()).with_member_id(self.id.clone());
        request.with_generation_id(self.generation)
    }

    pub fn commit(
        &self,
        topic: &Topic,
        offsets: impl IntoIterator<Item = (i32, Offset)>,
        note: &str,
    ) -> OffsetCommitRequest {
        let partitions = offsets.into_iter().map(|(index, offset)| {
            offset_commit_request::OffsetCommitRequestPartition::default()
                .with_partition_index(index)
                .with_committed_offset(offset)
                .with_committed_metadata(Some(text(note)))
        });
        let topic = offset_commit_request::OffsetCommitRequestTopic::default().with_name(topic.name.clone());
        OffsetCommitRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_generation_id_or_member_epoch(self.generation)
            .with_topics(vec![topic.with_partitions(partitions.collect())])
    }
}

pub fn commit_outcomes(response: &OffsetCommitResponse) -> Vec<Result<(), ErrorCode>> {
    response.topics[0].partitions.iter().map(|partition| outcome(partition.error_code, ())).collect()
}

impl Client {
    /// Sends FindCoordinator, which also creates the offsets topic.
    pub fn coordinator_of(&mut self, group: &str) -> Result<i32, ErrorCode> {
        let found = self.call_at(3, &FindCoordinatorRequest::default().with_key(text(group)));
        outcome(found.error_code, found.node_id.0)
    }

    /// Returns every committed offset of a group, or the error that OffsetFetch gave.
    pub fn try_committed(&mut self, group: &str) -> Result<Vec<Offset>, ErrorCode> {
        let fetched = self.call_at(7, &OffsetFetchRequest::default().with_group_id(text(group)).with_topics(None));
        let partitions = fetched.topics.iter().flat_map(|topic| &topic.partitions);
        outcome(fetched.error_code, partitions.map(|partition| partition.committed_offset).collect())
    }

    /// Returns the committed offsets, once the coordinator has finished loading.
    pub fn committed(&mut self, group: &str) -> Vec<Offset> {
        let mut answer = Err(CoordinatorLoadInProgress);
        wait_until(|| {
            answer = self.try_committed(group);
            answer != Err(CoordinatorLoadInProgress)
        });
        answer.unwrap()
    }

    pub fn open_group(&mut self, group: &str) {
        self.coordinator_of(group).unwrap();
        self.committed(group);
    }

    /// Creates a stable group with one member. The broker must have `NO_INITIAL_DELAY`.
    pub fn create_stable_group(&mut self, group: &str) -> Member {
        self.open_group(group);
        let member = Member::of(group, &self.call_at(3, &join(group)));
        assert_eq!(self.call(&member.sync([&member.id])).error_code, 0);
        member
    }
}
