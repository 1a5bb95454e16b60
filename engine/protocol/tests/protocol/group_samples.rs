//! Seeded requests of the group APIs.

use logwheel_protocol::{StrBytes, messages::*};

use crate::samples::{Dice, Sample};

fn nullable_since(version: i16, dice: &Dice) -> Option<StrBytes> {
    dice.since(version, dice.maybe(dice.text()), None)
}

impl Sample for JoinGroupRequest {
    fn sample(dice: &Dice) -> Self {
        let protocol = || {
            join_group_request::JoinGroupRequestProtocol::default()
                .with_name(dice.text())
                .with_metadata(dice.bytes())
                .with_unknown_tagged_fields(dice.tags())
        };
        Self::default()
            .with_group_id(dice.text())
            .with_session_timeout_ms(dice.int())
            .with_rebalance_timeout_ms(dice.since(1, dice.int(), -1))
            .with_member_id(dice.text())
            .with_group_instance_id(nullable_since(5, dice))
            .with_protocol_type(dice.text())
            .with_protocols(dice.list(protocol))
            .with_reason(nullable_since(8, dice))
            .with_unknown_tagged_fields(dice.tags())
    }
}

impl Sample for SyncGroupRequest {
    fn sample(dice: &Dice) -> Self {
        let assignment = || {
            sync_group_request::SyncGroupRequestAssignment::default()
                .with_member_id(dice.text())
                .with_assignment(dice.bytes())
                .with_unknown_tagged_fields(dice.tags())
        };
        Self::default()
            .with_group_id(dice.text())
            .with_generation_id(dice.int())
            .with_member_id(dice.text())
            .with_group_instance_id(nullable_since(3, dice))
            .with_protocol_type(nullable_since(5, dice))
            .with_protocol_name(nullable_since(5, dice))
            .with_assignments(dice.list(assignment))
            .with_unknown_tagged_fields(dice.tags())
    }
}

impl Sample for HeartbeatRequest {
    fn sample(dice: &Dice) -> Self {
        Self::default()
            .with_group_id(dice.text())
            .with_generation_id(dice.int())
            .with_member_id(dice.text())
            .with_group_instance_id(nullable_since(3, dice))
            .with_unknown_tagged_fields(dice.tags())
    }
}

impl Sample for LeaveGroupRequest {
    fn sample(dice: &Dice) -> Self {
        let member = || {
            leave_group_request::MemberIdentity::default()
                .with_member_id(dice.text())
                .with_group_instance_id(nullable_since(3, dice))
                .with_reason(nullable_since(5, dice))
                .with_unknown_tagged_fields(dice.tags())
        };
        Self::default()
            .with_group_id(dice.text())
            .with_member_id(dice.within(0..=2, dice.text(), StrBytes::new()))
            .with_members(dice.since(3, dice.list(member), Vec::new()))
            .with_unknown_tagged_fields(dice.tags())
    }
}

impl Sample for OffsetCommitRequest {
    fn sample(dice: &Dice) -> Self {
        let partition = || {
            offset_commit_request::OffsetCommitRequestPartition::default()
                .with_partition_index(dice.int())
                .with_committed_offset(dice.long())
                .with_committed_leader_epoch(dice.since(6, dice.int(), -1))
                .with_committed_metadata(dice.maybe(dice.text()))
                .with_unknown_tagged_fields(dice.tags())
        };
        let topic = || {
            offset_commit_request::OffsetCommitRequestTopic::default()
                .with_name(dice.text())
                .with_partitions(dice.list(partition))
                .with_unknown_tagged_fields(dice.tags())
        };
        Self::default()
            .with_group_id(dice.text())
            .with_generation_id_or_member_epoch(dice.int())
            .with_member_id(dice.text())
            .with_group_instance_id(nullable_since(7, dice))
            .with_retention_time_ms(dice.within(2..=4, dice.long(), -1))
            .with_topics(dice.list(topic))
            .with_unknown_tagged_fields(dice.tags())
    }
}

impl Sample for OffsetFetchRequest {
    fn sample(dice: &Dice) -> Self {
        let request = Self::default().with_require_stable(dice.since(7, dice.flag(), false));
        let request = request.with_unknown_tagged_fields(dice.tags());
        if dice.version < 8 {
            let topic = || {
                offset_fetch_request::OffsetFetchRequestTopic::default()
                    .with_name(dice.text())
                    .with_partition_indexes(dice.list(|| dice.int()))
                    .with_unknown_tagged_fields(dice.tags())
            };
            return request.with_group_id(dice.text()).with_topics(dice.maybe(dice.list(topic)));
        }
        let topic = || {
            offset_fetch_request::OffsetFetchRequestTopics::default()
                .with_name(dice.text())
                .with_partition_indexes(dice.list(|| dice.int()))
                .with_unknown_tagged_fields(dice.tags())
        };
        let group = || {
            offset_fetch_request::OffsetFetchRequestGroup::default()
                .with_group_id(dice.text())
                .with_member_id(nullable_since(9, dice))
                .with_member_epoch(dice.since(9, dice.int(), -1))
                .with_topics(dice.maybe(dice.list(topic)))
                .with_unknown_tagged_fields(dice.tags())
        };
        request.with_groups(dice.list(group))
    }
}

impl Sample for OffsetDeleteRequest {
    fn sample(dice: &Dice) -> Self {
        let partition =
            || offset_delete_request::OffsetDeleteRequestPartition::default().with_partition_index(dice.int());
        let topic = || {
            offset_delete_request::OffsetDeleteRequestTopic::default()
                .with_name(dice.text())
                .with_partitions(dice.list(partition))
        };
        Self::default().with_group_id(dice.text()).with_topics(dice.list(topic))
    }
}

impl Sample for DescribeGroupsRequest {
    fn sample(dice: &Dice) -> Self {
        Self::default()
            .with_groups(dice.list(|| dice.text()))
            .with_include_authorized_operations(dice.since(3, dice.flag(), false))
            .with_unknown_tagged_fields(dice.tags())
    }
}

impl Sample for ListGroupsRequest {
    fn sample(dice: &Dice) -> Self {
        Self::default()
            .with_states_filter(dice.since(4, dice.list(|| dice.text()), Vec::new()))
            .with_types_filter(dice.since(5, dice.list(|| dice.text()), Vec::new()))
            .with_unknown_tagged_fields(dice.tags())
    }
}

impl Sample for DeleteGroupsRequest {
    fn sample(dice: &Dice) -> Self {
        Self::default().with_groups_names(dice.list(|| dice.text())).with_unknown_tagged_fields(dice.tags())
    }
}
