//! Asks leaders for their partitions' offsets.

use std::collections::{BTreeMap, BTreeSet};

use logwheel_protocol::{
    ErrorCode, Offset,
    client::Routes,
    messages::{
        ListOffsetsRequest,
        list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic},
    },
};

use super::{
    client::{Admin, Destination, Retries},
    leaders::{LEADER_TIMEOUT, served_topic},
    partition::{Offsets, TopicPartition},
};
use crate::{
    error::{Result, check_code},
    requests::{require_api, text},
};

/// The time that asks for the log start offset.
pub const EARLIEST: i64 = -2;
/// The time that asks for the high watermark.
pub const LATEST: i64 = -1;

/// The other special times, each with the first version of ListOffsets that has it (KIP-734, KIP-405, KIP-1005).
const NEWER_TIMES: [(i64, i16); 3] = [(-3, 7), (-4, 8), (-5, 9)];

const READ_UNCOMMITTED: i8 = 0;
const READ_COMMITTED: i8 = 1;

impl Admin {
    /// Returns each partition's offset at `time`, which is [`EARLIEST`], [`LATEST`] or a timestamp. A partition is
    /// left out if it has no leader, does not exist, or has no record at or after the timestamp.
    pub fn offsets(&mut self, partitions: &BTreeSet<TopicPartition>, time: i64) -> Result<Offsets> {
        self.offsets_at_level(partitions, time, READ_UNCOMMITTED)
    }

    /// Returns the offsets at which a `read_committed` consumer stops. Partitions are left out as by [`Self::offsets`].
    pub fn last_stable_offsets(&mut self, partitions: &BTreeSet<TopicPartition>) -> Result<Offsets> {
        self.offsets_at_level(partitions, LATEST, READ_COMMITTED)
    }

    fn offsets_at_level(
        &mut self,
        partitions: &BTreeSet<TopicPartition>,
        time: i64,
        isolation_level: i8,
    ) -> Result<Offsets> {
        let topics = TopicPartition::topics(partitions);
        self.retry(|admin| {
            let routes = admin.fetch_routes(&topics, false)?;
            admin.list_offsets(&routes, partitions, time, isolation_level)
        })
    }

    /// Returns the offsets at [`EARLIEST`] or [`LATEST`], by topic and partition. Every partition must have a leader.
    pub fn topic_offsets(&mut self, topics: &[String], time: i64) -> Result<Vec<Vec<Offset>>> {
        self.retry(|admin| admin.list_topic_offsets(topics, time))
    }

    /// Waits until the leaders of new topics answer for every partition. A leader may refuse a new partition for a
    /// moment after Metadata has named it.
    pub fn await_served(&mut self, topics: &[String]) -> Result<()> {
        self.retry_with(Retries::awaiting_topics(LEADER_TIMEOUT), |admin| admin.list_topic_offsets(topics, LATEST))?;
        Ok(())
    }

    fn list_topic_offsets(&mut self, topics: &[String], time: i64) -> Result<Vec<Vec<Offset>>> {
        let routes = self.routes_with_leaders(topics, false)?;
        let mut all = Vec::new();
        for name in topics {
            let count = served_topic(&routes, name)?.leaders.len() as i32;
            let partitions = (0..count).map(|index| TopicPartition::new(name, index)).collect();
            let offsets = self.list_offsets(&routes, &partitions, time, READ_UNCOMMITTED)?;
            all.push(partitions.iter().map(|partition| offsets.get(partition).copied().unwrap_or(0)).collect());
        }
        Ok(all)
    }

    /// Sends one ListOffsets request to each leader that `routes` names for the partitions.
    fn list_offsets(
        &mut self,
        routes: &Routes,
        partitions: &BTreeSet<TopicPartition>,
        time: i64,
        isolation_level: i8,
    ) -> Result<Offsets> {
        let mut requests = BTreeMap::<i32, Vec<ListOffsetsTopic>>::new();
        for (name, indexes) in TopicPartition::indexes_by_topic(partitions) {
            let Some(topic) = routes.topic(name) else { continue };
            let mut by_leader = BTreeMap::<i32, Vec<_>>::new();
            for index in indexes {
                if let Some(Some(leader)) = topic.leaders.get(index as usize) {
                    let entry = ListOffsetsPartition::default().with_partition_index(index).with_timestamp(time);
                    by_leader.entry(*leader).or_default().push(entry);
                }
            }
            for (leader, entries) in by_leader {
                requests
                    .entry(leader)
                    .or_default()
                    .push(ListOffsetsTopic::default().with_name(text(name)).with_partitions(entries));
            }
        }

        let mut offsets = Offsets::new();
        for (leader, topics) in requests {
            let request = ListOffsetsRequest::default()
                .with_replica_id((-1).into())
                .with_isolation_level(isolation_level)
                .with_topics(topics);
            let broker = self.connection(Destination::Broker(leader))?;
            // An older broker would take a time that it does not know for a timestamp.
            if let Some((_, version)) = NEWER_TIMES.iter().find(|(newer, _)| *newer == time) {
                require_api::<ListOffsetsRequest>(broker, *version, &format!("list the offsets at time {time}"))?;
            }
            for topic in broker.call(&request)?.topics {
                for answer in topic.partitions {
                    let partition = TopicPartition::new(&topic.name, answer.partition_index);
                    // Metadata has just named this broker as the leader, so if it does not know the partition, one of
                    // the two brokers is behind and a retry will help.
                    let is_behind = answer.error_code == ErrorCode::UnknownTopicOrPartition.code();
                    let code = if is_behind { ErrorCode::NotLeaderOrFollower.code() } else { answer.error_code };
                    check_code(code, None, format_args!("list the offsets of {partition}"))?;
                    if answer.offset >= 0 {
                        offsets.insert(partition, answer.offset);
                    }
                }
            }
        }
        Ok(offsets)
    }
}
