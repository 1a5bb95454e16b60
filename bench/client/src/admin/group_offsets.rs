//! Reads, commits and deletes a group's offsets.

use std::collections::{BTreeMap, BTreeSet};

use logwheel_protocol::{
    ErrorCode, Offset,
    messages::{
        OffsetCommitRequest, OffsetDeleteRequest, OffsetFetchRequest,
        offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic},
        offset_delete_request::{OffsetDeleteRequestPartition, OffsetDeleteRequestTopic},
        offset_fetch_request::OffsetFetchRequestGroup,
    },
};

use super::{
    client::{Admin, Destination},
    partition::{Offsets, TopicPartition},
};
use crate::{
    error::{Result, check_code},
    requests::{empty_response, text},
};

#[derive(Clone, Copy)]
pub struct CommittedOffset {
    pub offset: Offset,
    pub leader_epoch: i32,
}

impl Admin {
    pub fn committed_offsets(&mut self, group: &str) -> Result<BTreeMap<TopicPartition, CommittedOffset>> {
        let check = |code| check_code(code, None, format_args!("show the offsets of group '{group}'"));
        // The response has the same fields in different types before and after KIP-709, so a macro reads both.
        macro_rules! committed {
            ($response:expr) => {{
                let response = $response;
                let mut offsets = BTreeMap::new();
                check(response.error_code)?;
                for topic in response.topics {
                    for found in topic.partitions {
                        check(found.error_code)?;
                        let committed = CommittedOffset {
                            offset: found.committed_offset,
                            leader_epoch: found.committed_leader_epoch,
                        };
                        offsets.insert(TopicPartition::new(&topic.name, found.partition_index), committed);
                    }
                }
                offsets.retain(|_, committed| committed.offset >= 0);
                Ok(offsets)
            }};
        }
        self.call(Destination::Coordinator(group), |broker| {
            if broker.writer.version::<OffsetFetchRequest>()? >= 8 {
                let asked = OffsetFetchRequestGroup::default().with_group_id(text(group)).with_topics(None);
                let mut response = broker.call(&OffsetFetchRequest::default().with_groups(vec![asked]))?;
                committed!(response.groups.pop().ok_or_else(|| empty_response("group"))?)
            } else {
                committed!(broker.call(&OffsetFetchRequest::default().with_group_id(text(group)).with_topics(None))?)
            }
        })
    }

    /// Commits without being a member, which the coordinator allows only while the group is empty.
    pub fn commit_offsets(&mut self, group: &str, offsets: &Offsets) -> Result<()> {
        self.commit_as(group, offsets, OffsetCommitRequest::default())
    }

    /// Commits as the member that `request` names.
    pub(crate) fn commit_as(&mut self, group: &str, offsets: &Offsets, request: OffsetCommitRequest) -> Result<()> {
        let entries = offsets.iter().map(|(partition, offset)| {
            let entry = OffsetCommitRequestPartition::default().with_partition_index(partition.index);
            (partition, entry.with_committed_offset(*offset))
        });
        let topics = TopicPartition::by_topic(entries).into_iter();
        let topics = topics
            .map(|(name, entries)| OffsetCommitRequestTopic::default().with_name(text(name)).with_partitions(entries));
        let request = request.with_group_id(text(group)).with_topics(topics.collect());
        self.call(Destination::Coordinator(group), |broker| {
            for topic in broker.call(&request)?.topics {
                for answer in topic.partitions {
                    let partition = TopicPartition::new(&topic.name, answer.partition_index);
                    check_code(
                        answer.error_code,
                        None,
                        format_args!("commit the offset of group '{group}' for {partition}"),
                    )?;
                }
            }
            Ok(())
        })
    }

    /// Deletes a group's offsets (KIP-496), and returns each partition's error, if it has one.
    pub fn delete_offsets(
        &mut self,
        group: &str,
        partitions: &BTreeSet<TopicPartition>,
    ) -> Result<BTreeMap<TopicPartition, Option<ErrorCode>>> {
        let entry = |index| OffsetDeleteRequestPartition::default().with_partition_index(index);
        let topics = TopicPartition::by_topic(partitions.iter().map(|partition| (partition, entry(partition.index))))
            .into_iter();
        let topics = topics
            .map(|(name, entries)| OffsetDeleteRequestTopic::default().with_name(text(name)).with_partitions(entries));
        let request = OffsetDeleteRequest::default().with_group_id(text(group)).with_topics(topics.collect());
        self.call(Destination::Coordinator(group), |broker| {
            let response = broker.call(&request)?;
            check_code(response.error_code, None, format_args!("delete offsets of group '{group}'"))?;
            let mut errors = BTreeMap::new();
            for topic in response.topics {
                for answer in topic.partitions {
                    errors.insert(
                        TopicPartition::new(&topic.name, answer.partition_index),
                        ErrorCode::try_from_code(answer.error_code),
                    );
                }
            }
            Ok(errors)
        })
    }
}
