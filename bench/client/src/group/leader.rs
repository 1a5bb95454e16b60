//! What the leader of a classic group does: it assigns the partitions, and notices when their number changes.

use std::time::{Duration, Instant};

use logwheel_protocol::{
    client::Routes,
    consumer_protocol::{self, Assignment},
    messages::{JoinGroupResponse, sync_group_request::SyncGroupRequestAssignment},
};

use super::{
    assignor::{Assignor, MemberSubscription, PartitionCounts},
    partitions::{by_topic, partitions_of},
};
use crate::{
    error::{ClientError, Result},
    net::BlockingConnection,
};

const METADATA_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct GroupLeader {
    /// These are the counts of all the members' topics when the partitions were assigned.
    counts: PartitionCounts,
    checked_at: Instant,
}

impl GroupLeader {
    /// Returns each member's assignment too.
    pub fn assign(
        broker: &mut BlockingConnection,
        joined: &JoinGroupResponse,
    ) -> Result<(Self, Vec<SyncGroupRequestAssignment>)> {
        let is_chosen = |assignor: &Assignor| joined.protocol_name.as_deref() == Some(assignor.name());
        let assignor = Assignor::ALL.into_iter().find(is_chosen);
        let assignor = assignor.ok_or_else(|| ClientError::Protocol("it chose an unknown assignor".to_owned()))?;
        let mut members: Vec<_> = joined.members.iter().collect();
        // Static members go first and by their instance ids, so that a restart does not reorder them (KIP-345).
        members
            .sort_by_key(|member| (member.group_instance_id.is_none(), &member.group_instance_id, &member.member_id));
        let subscriptions: Vec<_> = members.iter().map(|member| read_subscription(&member.metadata)).collect();
        let counts = partition_counts(broker, subscriptions.iter().flat_map(|member| &member.topics))?;
        let assignments = members.iter().zip(assignor.assign(&subscriptions, &counts)).map(|(member, partitions)| {
            let topics = by_topic(&partitions).map(|(topic, indexes)| (topic.to_owned(), indexes));
            SyncGroupRequestAssignment::default()
                .with_member_id(member.member_id.clone())
                .with_assignment(Assignment::write(&topics.collect()))
        });
        // A static leader that has restarted takes over the group as it is (KIP-814).
        let assignments = if joined.skip_assignment { Vec::new() } else { assignments.collect() };
        Ok((Self { counts, checked_at: Instant::now() }, assignments))
    }

    pub fn must_reassign(&mut self, broker: &mut BlockingConnection) -> Result<bool> {
        if self.checked_at.elapsed() < METADATA_INTERVAL {
            return Ok(false);
        }
        self.checked_at = Instant::now();
        Ok(partition_counts(broker, self.counts.keys())? != self.counts)
    }
}

/// A member whose subscription cannot be read gets no partitions.
fn read_subscription(metadata: &[u8]) -> MemberSubscription {
    let Some(read) = consumer_protocol::Subscription::read(metadata) else { return MemberSubscription::default() };
    MemberSubscription {
        topics: read.topics,
        owned: partitions_of(read.owned.unwrap_or_default()),
        generation: read.generation.unwrap_or(-1),
    }
}

/// A topic that is missing, or that this client may not describe, counts as having no partitions.
fn partition_counts<'a>(
    broker: &mut BlockingConnection,
    topics: impl Iterator<Item = &'a String>,
) -> Result<PartitionCounts> {
    let mut counts: PartitionCounts = topics.map(|topic| (topic.clone(), 0)).collect();
    let request = Routes::request(&Vec::from_iter(counts.keys().cloned())).with_allow_auto_topic_creation(false);
    for topic in Routes::from(broker.call(&request)?).topics {
        counts.insert(topic.name.to_string(), topic.leaders.len());
    }
    Ok(counts)
}
