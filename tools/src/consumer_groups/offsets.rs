//! Reading and writing a group's committed offsets.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use logwheel_protocol::{
    Offset,
    messages::{
        OffsetCommitRequest, OffsetFetchRequest,
        offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic},
        offset_fetch_request::OffsetFetchRequestGroup,
    },
};

use super::flags::TopicScope;
use crate::client::{Cluster, Partition, To, check, require_partitions, text};

pub type Offsets = BTreeMap<Partition, Offset>;

#[derive(Clone, Copy)]
pub struct Committed {
    pub offset: Offset,
    pub leader_epoch: i32,
}

pub fn fetch(cluster: &mut Cluster, group: &str) -> Result<BTreeMap<Partition, Committed>> {
    let action = format!("show the offsets of group '{group}'");
    // The two forms of the response have the same fields in different types.
    macro_rules! committed {
        ($response:expr) => {{
            let (response, mut offsets) = ($response, BTreeMap::new());
            check(response.error_code, None, &action)?;
            for topic in response.topics {
                for found in topic.partitions {
                    check(found.error_code, None, &action)?;
                    let committed =
                        Committed { offset: found.committed_offset, leader_epoch: found.committed_leader_epoch };
                    offsets.insert(Partition::new(&topic.name, found.partition_index), committed);
                }
            }
            offsets.retain(|_, committed| committed.offset >= 0);
            Ok(offsets)
        }};
    }
    cluster.ask(To::Coordinator(group), |broker| {
        if broker.session.version::<OffsetFetchRequest>()? >= 8 {
            let asked = OffsetFetchRequestGroup::default().with_group_id(text(group)).with_topics(None);
            let mut response = broker.call(&OffsetFetchRequest::default().with_groups(vec![asked]))?;
            committed!(response.groups.pop().context("the broker answered for no group")?)
        } else {
            committed!(broker.call(&OffsetFetchRequest::default().with_group_id(text(group)).with_topics(None))?)
        }
    })
}

/// As no member, which the coordinator allows only while the group has none.
pub fn commit(cluster: &mut Cluster, group: &str, offsets: &Offsets) -> Result<()> {
    let entries = offsets.iter().map(|(partition, offset)| {
        let entry = OffsetCommitRequestPartition::default().with_partition_index(partition.index);
        (partition, entry.with_committed_offset(*offset))
    });
    let topics = Partition::by_topic(entries).into_iter();
    let topics = topics
        .map(|(name, entries)| OffsetCommitRequestTopic::default().with_name(text(name)).with_partitions(entries));
    let request = OffsetCommitRequest::default().with_group_id(text(group)).with_topics(topics.collect());
    cluster.ask(To::Coordinator(group), |broker| {
        for topic in broker.call(&request)?.topics {
            for answer in topic.partitions {
                let partition = Partition::new(&topic.name, answer.partition_index);
                check(answer.error_code, None, format_args!("commit the offset of group '{group}' for {partition}"))?;
            }
        }
        Ok(())
    })
}

/// The partitions that `--topic` flags name. Each must exist.
pub fn resolve(cluster: &mut Cluster, scopes: &[TopicScope]) -> Result<BTreeSet<Partition>> {
    let mut all = BTreeSet::new();
    for TopicScope { name, partitions } in scopes {
        let count = cluster.require_topic(name)?;
        all.extend(require_partitions(name, count, partitions.clone().unwrap_or_else(|| (0..count).collect()))?);
    }
    Ok(all)
}
