//! The records of KIP-848 groups in `__consumer_offsets`.

use std::collections::BTreeMap;

use logwheel_groups::{
    ClassicProtocols, ConsumerGroupRecord, CurrentAssignment, MemberSubscription, Partition, Partitions, TargetEpoch,
};
use logwheel_protocol::group_by_topic;
use logwheel_storage::encode_id;

use super::json::{RecordData, array, binary, nullable, number, object, quoted, tagged_number};

pub fn data(group: &str, record: &ConsumerGroupRecord) -> RecordData {
    let (member, value) = match record {
        ConsumerGroupRecord::GroupEpoch(epoch) => (None, epoch.map(|epoch| object([("epoch", number(epoch))]))),
        ConsumerGroupRecord::Subscription(member, value) => (Some(member), value.as_ref().map(subscription)),
        ConsumerGroupRecord::TargetEpoch(value) => (None, value.map(target_epoch)),
        ConsumerGroupRecord::Target(member, value) => (Some(member), value.as_ref().map(target)),
        ConsumerGroupRecord::CurrentAssignment(member, value) => (Some(member), value.as_ref().map(current_assignment)),
    };
    let key = object([("groupId", quoted(group)), ("memberId", member.and_then(|id| quoted(id)))]);
    RecordData { key: Some(key), value }
}

fn subscription(member: &MemberSubscription) -> String {
    object([
        ("instanceId", nullable(member.instance_id.as_deref())),
        ("rackId", nullable(member.rack_id.as_deref())),
        ("clientId", quoted(&member.client_id)),
        ("clientHost", quoted(&member.client_host)),
        ("subscribedTopicNames", Some(array(member.topic_names.iter().filter_map(|name| quoted(name))))),
        ("subscribedTopicRegex", nullable(member.regex.as_deref())),
        ("rebalanceTimeoutMs", number(member.rebalance_timeout_ms)),
        ("serverAssignor", nullable(member.assignor.as_deref())),
        ("classicMemberMetadata", member.classic.as_ref().map(classic_member)),
    ])
}

fn classic_member(member: &ClassicProtocols) -> String {
    let protocols = member
        .protocols
        .iter()
        .map(|protocol| object([("name", quoted(&protocol.name)), ("metadata", binary(Some(&protocol.metadata)))]));
    object([("sessionTimeoutMs", number(member.session_timeout_ms)), ("supportedProtocols", Some(array(protocols)))])
}

fn target_epoch(target: TargetEpoch) -> String {
    object([("assignmentEpoch", number(target.epoch)), ("assignmentTimestamp", tagged_number(target.time_ms, 0))])
}

fn target(partitions: &Partitions) -> String {
    object([("topicPartitions", topic_partitions(partitions.iter().map(|partition| (*partition, None))))])
}

fn current_assignment(current: &CurrentAssignment) -> String {
    let with_epochs = |partitions: &BTreeMap<Partition, i32>| {
        topic_partitions(partitions.iter().map(|(partition, epoch)| (*partition, Some(*epoch))))
    };
    object([
        ("memberEpoch", number(current.epoch)),
        ("previousMemberEpoch", number(current.previous_epoch)),
        ("state", number(current.state as i8)),
        ("assignedPartitions", with_epochs(&current.assigned)),
        ("partitionsPendingRevocation", with_epochs(&current.revoking)),
    ])
}

/// The partitions must be sorted. Each may come with the epoch at which its member got it.
fn topic_partitions(partitions: impl Iterator<Item = (Partition, Option<i32>)>) -> Option<String> {
    let topics = group_by_topic(partitions.map(|((topic_id, index), epoch)| (topic_id, (index, epoch))));
    let topics = topics.into_iter().map(|(topic_id, partitions)| {
        let epochs: Option<Vec<_>> = partitions.iter().map(|(_, epoch)| *epoch).collect();
        object([
            ("topicId", quoted(&encode_id(topic_id))),
            ("partitions", Some(array(partitions.iter().map(|(index, _)| index)))),
            ("assignmentEpochs", epochs.map(array)),
        ])
    });
    Some(array(topics))
}
