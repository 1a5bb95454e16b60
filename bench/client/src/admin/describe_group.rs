//! A group's state and members, under the classic protocol or the one of KIP-848.

use std::collections::BTreeSet;

use logwheel_protocol::{
    ErrorCode, StrBytes,
    consumer_protocol::Assignment,
    messages::{ConsumerGroupDescribeRequest, DescribeGroupsRequest, consumer_group_describe_response},
};

use super::{
    client::{Admin, Destination},
    partition::TopicPartition,
};
use crate::{
    error::{Result, check_code},
    net::BlockingConnection,
    requests::{empty_response, text},
};

const CONSUMER_MEMBER_TYPE: i8 = 1;

pub struct GroupDescription {
    pub state: StrBytes,
    pub assignor: StrBytes,
    /// The group epoch and the epoch of the target assignment. Classic groups have neither.
    pub epochs: Option<(i32, i32)>,
    /// The members, sorted by id.
    pub members: Vec<MemberDescription>,
}

pub struct MemberDescription {
    pub id: StrBytes,
    pub instance: Option<StrBytes>,
    pub client_id: StrBytes,
    pub host: StrBytes,
    pub epoch: Option<i32>,
    /// Whether a member of a KIP-848 group speaks that protocol itself, if the broker tells (KIP-1099).
    pub is_upgraded: Option<bool>,
    pub assignment: BTreeSet<TopicPartition>,
    pub target: BTreeSet<TopicPartition>,
}

impl Admin {
    /// Returns `None` if there is no such group.
    pub fn describe_group(&mut self, id: &str) -> Result<Option<GroupDescription>> {
        let mut group =
            self.call(Destination::Coordinator(id), |broker| match describe_classic_group(broker, id)? {
                None if broker.writer.version::<ConsumerGroupDescribeRequest>().is_ok() => {
                    describe_consumer_group(broker, id)
                }
                classic => Ok(classic),
            })?;
        if let Some(group) = &mut group {
            group.members.sort_by(|one, other| one.id.cmp(&other.id));
        }
        Ok(group)
    }
}

fn describe_classic_group(broker: &mut BlockingConnection, id: &str) -> Result<Option<GroupDescription>> {
    let request = DescribeGroupsRequest::default().with_groups(vec![text(id)]);
    let group = broker.call(&request)?.groups.pop().ok_or_else(|| empty_response("group"))?;
    if group.error_code == ErrorCode::GroupIdNotFound.code()
        || group.error_code == 0 && group.group_state.as_str() == "Dead"
    {
        return Ok(None);
    }
    check_code(group.error_code, group.error_message.as_deref(), format_args!("describe group '{id}'"))?;
    let is_of_consumers = group.protocol_type.as_str() == "consumer";
    let members = group.members.into_iter().map(|member| {
        let assignment = if is_of_consumers { Assignment::read(&member.member_assignment) } else { None };
        let topics = assignment.iter().flat_map(|assignment| &assignment.partitions);
        MemberDescription {
            assignment: partitions(topics.map(|(topic, indexes)| (topic.as_str(), indexes))),
            id: member.member_id,
            instance: member.group_instance_id,
            client_id: member.client_id,
            host: member.client_host,
            epoch: None,
            is_upgraded: None,
            target: BTreeSet::new(),
        }
    });
    Ok(Some(GroupDescription {
        members: members.collect(),
        state: group.group_state,
        assignor: group.protocol_data,
        epochs: None,
    }))
}

fn describe_consumer_group(broker: &mut BlockingConnection, id: &str) -> Result<Option<GroupDescription>> {
    let request = ConsumerGroupDescribeRequest::default().with_group_ids(vec![text(id)]);
    let group = broker.call(&request)?.groups.pop().ok_or_else(|| empty_response("group"))?;
    // A broker may offer ConsumerGroupDescribe while the protocol of KIP-848 is switched off.
    if [ErrorCode::GroupIdNotFound.code(), ErrorCode::UnsupportedVersion.code()].contains(&group.error_code) {
        return Ok(None);
    }
    check_code(group.error_code, group.error_message.as_deref(), format_args!("describe group '{id}'"))?;
    let topic_partitions = |assignment: &consumer_group_describe_response::Assignment| {
        partitions(assignment.topic_partitions.iter().map(|topic| (topic.topic_name.as_str(), &topic.partitions)))
    };
    let members = group.members.into_iter().map(|member| MemberDescription {
        id: member.member_id,
        instance: member.instance_id,
        client_id: member.client_id,
        host: member.client_host,
        epoch: Some(member.member_epoch),
        is_upgraded: (member.member_type >= 0).then_some(member.member_type == CONSUMER_MEMBER_TYPE),
        assignment: topic_partitions(&member.assignment),
        target: topic_partitions(&member.target_assignment),
    });
    let epochs = Some((group.group_epoch, group.assignment_epoch));
    Ok(Some(GroupDescription {
        members: members.collect(),
        state: group.group_state,
        assignor: group.assignor_name,
        epochs,
    }))
}

fn partitions<'a>(topics: impl Iterator<Item = (&'a str, &'a Vec<i32>)>) -> BTreeSet<TopicPartition> {
    topics.flat_map(|(topic, indexes)| indexes.iter().map(move |index| TopicPartition::new(topic, *index))).collect()
}
