//! A group's state and members, under the classic protocol or the one of KIP-848.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use logwheel_load::Dialed;
use logwheel_protocol::{
    ErrorCode, StrBytes,
    messages::{ConsumerGroupDescribeRequest, DescribeGroupsRequest, consumer_group_describe_response},
};

use crate::client::{Cluster, Partition, To, check, membership::Assignment, text};

pub struct Group {
    pub state: StrBytes,
    pub assignor: StrBytes,
    /// The group's own, and that of its target assignment. Classic groups have none.
    pub epochs: Option<(i32, i32)>,
    /// Sorted by id.
    pub members: Vec<Member>,
}

pub struct Member {
    pub id: StrBytes,
    pub instance: Option<StrBytes>,
    pub client_id: StrBytes,
    pub host: StrBytes,
    pub epoch: Option<i32>,
    pub assignment: BTreeSet<Partition>,
    pub target: BTreeSet<Partition>,
}

impl Group {
    /// `None` if there is no such group.
    pub fn describe(cluster: &mut Cluster, id: &str) -> Result<Option<Self>> {
        let mut group = cluster.ask(To::Coordinator(id), |broker| match describe_classic(broker, id)? {
            None if broker.session.version::<ConsumerGroupDescribeRequest>().is_ok() => describe_modern(broker, id),
            classic => Ok(classic),
        })?;
        group.iter_mut().for_each(|group| group.members.sort_by(|one, other| one.id.cmp(&other.id)));
        Ok(group)
    }
}

fn describe_classic(broker: &mut Dialed, id: &str) -> Result<Option<Group>> {
    let request = DescribeGroupsRequest::default().with_groups(vec![text(id)]);
    let group = broker.call(&request)?.groups.pop().context("the broker described no group")?;
    if group.error_code == ErrorCode::GroupIdNotFound.code()
        || group.error_code == 0 && group.group_state.as_str() == "Dead"
    {
        return Ok(None);
    }
    check(group.error_code, group.error_message.as_deref(), format_args!("describe group '{id}'"))?;
    let members = group.members.into_iter().map(|member| {
        let assignment =
            Assignment::read(&member.member_assignment).filter(|_| group.protocol_type.as_str() == "consumer");
        let topics = assignment.iter().flat_map(|assignment| &assignment.partitions);
        Member {
            assignment: partitions(topics.map(|(topic, indexes)| (topic.as_str(), indexes))),
            id: member.member_id,
            instance: member.group_instance_id,
            client_id: member.client_id,
            host: member.client_host,
            epoch: None,
            target: BTreeSet::new(),
        }
    });
    Ok(Some(Group {
        members: members.collect(),
        state: group.group_state,
        assignor: group.protocol_data,
        epochs: None,
    }))
}

fn describe_modern(broker: &mut Dialed, id: &str) -> Result<Option<Group>> {
    let request = ConsumerGroupDescribeRequest::default().with_group_ids(vec![text(id)]);
    let group = broker.call(&request)?.groups.pop().context("the broker described no group")?;
    // A broker may offer the call while the protocol is switched off.
    if [ErrorCode::GroupIdNotFound.code(), ErrorCode::UnsupportedVersion.code()].contains(&group.error_code) {
        return Ok(None);
    }
    check(group.error_code, group.error_message.as_deref(), format_args!("describe group '{id}'"))?;
    let share = |assignment: &consumer_group_describe_response::Assignment| {
        partitions(assignment.topic_partitions.iter().map(|topic| (topic.topic_name.as_str(), &topic.partitions)))
    };
    let members = group.members.into_iter().map(|member| Member {
        id: member.member_id,
        instance: member.instance_id,
        client_id: member.client_id,
        host: member.client_host,
        epoch: Some(member.member_epoch),
        assignment: share(&member.assignment),
        target: share(&member.target_assignment),
    });
    let epochs = Some((group.group_epoch, group.assignment_epoch));
    Ok(Some(Group { members: members.collect(), state: group.group_state, assignor: group.assignor_name, epochs }))
}

fn partitions<'a>(topics: impl Iterator<Item = (&'a str, &'a Vec<i32>)>) -> BTreeSet<Partition> {
    topics.flat_map(|(topic, indexes)| indexes.iter().map(move |index| Partition::new(topic, *index))).collect()
}
