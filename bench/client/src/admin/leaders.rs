//! Finds the leaders of topics whose partitions must all have one.

use std::{collections::BTreeMap, time::Duration};

use logwheel_protocol::{
    ErrorCode,
    client::{Routes, TopicRoutes},
};

use super::{
    client::{Admin, Destination, Retries},
    partition::TopicPartition,
};
use crate::error::{ClientError, Result};

/// How long a new topic may take to get leaders that serve it.
pub const LEADER_TIMEOUT: Duration = Duration::from_secs(60);

/// Broker ids, by the index of a topic in the caller's list and by partition.
pub type Leaders = BTreeMap<(usize, usize), i32>;

impl Admin {
    pub fn leaders(&mut self, topics: &[String]) -> Result<Leaders> {
        let routes = self.retry(|admin| admin.routes_with_leaders(topics, false))?;
        let mut leaders = Leaders::new();
        for (topic, name) in topics.iter().enumerate() {
            let led = served_topic(&routes, name)?.leaders.iter().flatten().enumerate();
            leaders.extend(led.map(|(partition, leader)| ((topic, partition), *leader)));
        }
        Ok(leaders)
    }

    /// Waits until the topic is known, and returns the number of replicas of its first partition.
    pub fn replication_factor(&mut self, topic: &str) -> Result<usize> {
        let request = Routes::request(&[topic.to_owned()]).with_allow_auto_topic_creation(false);
        self.retry_with(Retries::awaiting_topics(LEADER_TIMEOUT), |admin| {
            let topics = admin.connection(Destination::Any)?.call(&request)?.topics;
            let partition = topics.iter().flat_map(|topic| &topic.partitions).next();
            partition
                .map(|partition| partition.replica_nodes.len())
                .ok_or_else(|| not_served(topic, ErrorCode::UnknownTopicOrPartition))
        })
    }

    /// Waits until every partition of the topics has a leader, and returns metadata that holds all of the topics. It
    /// asks as a producer does, so the broker may create a missing topic.
    pub fn await_leaders(&mut self, topics: &[String], timeout: Duration) -> Result<Routes> {
        self.retry_with(Retries::awaiting_topics(timeout), |admin| admin.routes_with_leaders(topics, true))
    }

    /// Fetches the topics' metadata once, and fails if a topic is missing or a partition has no leader.
    pub(super) fn routes_with_leaders(&mut self, topics: &[String], may_create: bool) -> Result<Routes> {
        let routes = self.fetch_routes(topics, may_create)?;
        for name in topics {
            if served_topic(&routes, name)?.leaders.contains(&None) {
                return Err(not_served(name, ErrorCode::LeaderNotAvailable));
            }
        }
        Ok(routes)
    }
}

/// Returns a topic's metadata, or the error that the broker gave for it.
pub(crate) fn served_topic<'a>(routes: &'a Routes, name: &str) -> Result<&'a TopicRoutes> {
    match routes.topic(name) {
        Some(topic) if topic.error.is_none() && !topic.leaders.is_empty() => Ok(topic),
        topic => {
            Err(not_served(name, topic.and_then(|topic| topic.error).unwrap_or(ErrorCode::UnknownTopicOrPartition)))
        }
    }
}

/// Returns a partition's leader. An error says that the broker refused to do `action` to the partition.
pub(super) fn leader_of(routes: &Routes, partition: &TopicPartition, action: &str) -> Result<i32> {
    let code = match served_topic(routes, &partition.topic)?.leaders.get(partition.index as usize) {
        Some(Some(leader)) => return Ok(*leader),
        Some(None) => ErrorCode::LeaderNotAvailable,
        None => ErrorCode::UnknownTopicOrPartition,
    };
    Err(ClientError::refused(format!("{action} {partition}"), code, None))
}

fn not_served(topic: &str, code: ErrorCode) -> ClientError {
    ClientError::refused(format!("serve topic {topic}"), code, None)
}
