//! Asks for leader elections (KIP-460).

use std::collections::{BTreeMap, BTreeSet};

use logwheel_protocol::messages::{ElectLeadersRequest, elect_leaders_request::TopicPartitions};

use super::{
    client::{Admin, Destination},
    partition::{Outcomes, TopicPartition},
};
use crate::{
    error::{Result, check_code},
    requests::text,
};

/// The numbers are those that ElectLeaders sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ElectionType {
    Preferred = 0,
    Unclean = 1,
}

impl Admin {
    /// Returns what came of each partition's election. With `None`, the broker chooses the partitions that need one.
    pub fn elect_leaders(
        &mut self,
        election: ElectionType,
        partitions: Option<&BTreeSet<TopicPartition>>,
    ) -> Result<Outcomes> {
        let topics = partitions.map(|partitions| {
            let by_topic = TopicPartition::indexes_by_topic(partitions);
            let entry = |(name, indexes)| TopicPartitions::default().with_topic(text(name)).with_partitions(indexes);
            by_topic.into_iter().map(entry).collect()
        });
        let request = ElectLeadersRequest::default()
            .with_election_type(election as i8)
            .with_topic_partitions(topics)
            .with_timeout_ms(self.timeout_ms());
        self.call(Destination::Controller, |broker| {
            let response = broker.call(&request)?;
            check_code(response.error_code, None, format_args!("elect leaders"))?;
            let mut outcomes = BTreeMap::new();
            for topic in response.replica_election_results {
                for result in topic.partition_result {
                    let partition = TopicPartition::new(&topic.topic, result.partition_id);
                    let message = result.error_message.as_deref();
                    let outcome =
                        check_code(result.error_code, message, format_args!("elect a leader for {partition}"));
                    outcomes.insert(partition, outcome);
                }
            }
            Ok(outcomes)
        })
    }
}
