//! Lists, describes, creates, grows and deletes topics. Asking about a topic never makes a broker create it.

use std::collections::BTreeMap;

use logwheel_protocol::{
    ErrorCode,
    client::Routes,
    messages::{
        BrokerId, CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest, DescribeTopicPartitionsRequest,
        MetadataRequest,
        create_partitions_request::{CreatePartitionsAssignment, CreatePartitionsTopic},
        create_topics_request::{CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig},
        delete_topics_request::DeleteTopicState,
        describe_topic_partitions_request::{Cursor, TopicRequest},
        metadata_response::{MetadataResponsePartition, MetadataResponseTopic},
    },
};

use super::{
    client::{Admin, Destination},
    partition::TopicPartition,
};
use crate::{
    error::{ClientError, Result, check_code},
    net::BlockingConnection,
    requests::text,
};

/// In CreateTopics, this partition count or replication factor asks for the broker's default (KIP-464).
const BROKER_DEFAULT: i16 = -1;

pub struct NewTopic<'a> {
    pub name: &'a str,
    /// `None` takes the broker's default, or the size of the assignment.
    pub partitions: Option<i32>,
    /// `None` takes the broker's default, or the size of the assignment.
    pub replication_factor: Option<i16>,
    /// The replicas of each partition, with the preferred leader first. If it is empty, the controller chooses them.
    pub assignment: &'a [Vec<i32>],
    pub configs: &'a [(String, String)],
}

/// A partition's leader, replicas and ISR.
pub struct PartitionState {
    pub index: i32,
    pub leader: BrokerId,
    pub replicas: Vec<BrokerId>,
    pub isr: Vec<BrokerId>,
    pub offline_replicas: Vec<BrokerId>,
    /// The eligible leader replicas and the last known ones (KIP-966). Older brokers do not report them.
    pub eligible: Option<[Vec<BrokerId>; 2]>,
}

impl From<MetadataResponsePartition> for PartitionState {
    fn from(partition: MetadataResponsePartition) -> Self {
        let replicas = partition.replica_nodes;
        let isr = partition.isr_nodes;
        Self {
            index: partition.partition_index,
            leader: partition.leader_id,
            replicas,
            isr,
            offline_replicas: partition.offline_replicas,
            eligible: None,
        }
    }
}

impl PartitionState {
    pub fn replica_ids(&self) -> Vec<i32> {
        plain_ids(&self.replicas)
    }
}

pub fn missing_topic(name: &str) -> ClientError {
    ClientError::NotFound(format!("topic '{name}' does not exist"))
}

impl Admin {
    /// Returns all topics by their name.
    pub fn topics(&mut self) -> Result<BTreeMap<String, MetadataResponseTopic>> {
        let response =
            self.call(Destination::Any, |broker| broker.call(&MetadataRequest::default().with_topics(None)))?;
        Ok(response.topics.into_iter().filter_map(|topic| Some((topic.name.as_ref()?.to_string(), topic))).collect())
    }

    /// Returns the state of each partition of these topics, or of all topics. Topics that do not exist are left out,
    /// and a leader that is not up is given as -1.
    pub fn partition_states(&mut self, topics: Option<&[String]>) -> Result<BTreeMap<TopicPartition, PartitionState>> {
        let request = topics.map_or_else(|| MetadataRequest::default().with_topics(None), Routes::request);
        let request = request.with_allow_auto_topic_creation(false);
        self.retry(|admin| {
            let mut response = admin.connection(Destination::Any)?.call(&request)?;
            let topics = std::mem::take(&mut response.topics);
            let routes = Routes::from(response);
            let mut states = BTreeMap::new();
            for topic in
                topics.into_iter().filter(|topic| topic.error_code != ErrorCode::UnknownTopicOrPartition.code())
            {
                let name = topic.name.unwrap_or_default();
                check_code(topic.error_code, None, format_args!("describe topic '{}'", name.as_str()))?;
                for mut state in topic.partitions.into_iter().map(PartitionState::from) {
                    if !routes.brokers.contains_key(&state.leader.0) {
                        state.leader = BrokerId(-1);
                    }
                    states.insert(TopicPartition::new(&name, state.index), state);
                }
            }
            admin.remember(routes);
            Ok(states)
        })
    }

    /// Returns the names that pass the filter, but for those of internal topics.
    pub fn matching_topics(&mut self, filter: &dyn Fn(&str) -> bool) -> Result<Vec<String>> {
        let topics = self.topics()?.into_iter().filter(|(name, topic)| !topic.is_internal && filter(name));
        Ok(topics.map(|(name, _)| name).collect())
    }

    /// Returns the topics' metadata as it is, with any errors and missing leaders.
    pub(crate) fn topic_routes(&mut self, topics: &[String]) -> Result<Routes> {
        self.retry(|admin| admin.fetch_routes(topics, false))
    }

    /// Returns `None` if there is no such topic.
    pub fn partition_count(&mut self, name: &str) -> Result<Option<i32>> {
        let request = Routes::request(&[name.to_owned()]).with_allow_auto_topic_creation(false);
        self.call(Destination::Any, |broker| match broker.call(&request)?.topics.first() {
            Some(topic) if topic.error_code != ErrorCode::UnknownTopicOrPartition.code() => {
                check_code(topic.error_code, None, format_args!("describe topic '{name}'"))?;
                Ok(Some(topic.partitions.len() as i32))
            }
            _ => Ok(None),
        })
    }

    /// Returns a topic's partition count, and fails if the topic does not exist.
    pub fn require_topic(&mut self, name: &str) -> Result<i32> {
        self.partition_count(name)?.ok_or_else(|| missing_topic(name))
    }

    /// Returns `None` if the broker is too old for DescribeTopicPartitions (KIP-966).
    pub fn describe_partitions(&mut self, name: &str) -> Result<Option<Vec<PartitionState>>> {
        self.call(Destination::Any, |broker| describe_partitions(broker, name))
    }

    /// Creates one topic. There is no call for several, since Kafka caps the partitions of one request.
    pub fn create_topic(&mut self, topic: &NewTopic<'_>) -> Result<()> {
        let name = topic.name;
        let configs = topic.configs.iter().map(|(key, value)| {
            CreatableTopicConfig::default().with_name(text(key)).with_value(Some(text(value.trim())))
        });
        let assignments = topic.assignment.iter().zip(0..).map(|(replicas, index)| {
            CreatableReplicaAssignment::default().with_partition_index(index).with_broker_ids(broker_ids(replicas))
        });
        let topic = CreatableTopic::default()
            .with_name(text(name))
            .with_num_partitions(topic.partitions.unwrap_or(BROKER_DEFAULT.into()))
            .with_replication_factor(topic.replication_factor.unwrap_or(BROKER_DEFAULT))
            .with_assignments(assignments.collect())
            .with_configs(configs.collect());
        let request = CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(self.timeout_ms());
        self.call(Destination::Controller, |broker| {
            for result in broker.call(&request)?.topics {
                check_code(result.error_code, result.error_message.as_deref(), format_args!("create topic '{name}'"))?;
            }
            Ok(())
        })
    }

    /// Grows a topic to `count` partitions (KIP-195). `added` may give the replicas of each new partition.
    pub fn create_partitions(&mut self, name: &str, count: i32, added: Option<&[Vec<i32>]>) -> Result<()> {
        let assignment =
            |replicas: &Vec<i32>| CreatePartitionsAssignment::default().with_broker_ids(broker_ids(replicas));
        let topic = CreatePartitionsTopic::default()
            .with_name(text(name))
            .with_count(count)
            .with_assignments(added.map(|added| added.iter().map(assignment).collect()));
        let request = CreatePartitionsRequest::default().with_topics(vec![topic]).with_timeout_ms(self.timeout_ms());
        self.call(Destination::Controller, |broker| {
            for result in broker.call(&request)?.results {
                let message = result.error_message.as_deref();
                check_code(result.error_code, message, format_args!("add partitions to topic '{name}'"))?;
            }
            Ok(())
        })
    }

    pub fn delete_topic(&mut self, name: &str) -> Result<()> {
        self.delete_topics(&[name.to_owned()], None)
    }

    /// Deletes those of the topics that exist.
    pub fn delete_topics_if_present(&mut self, names: &[String]) -> Result<()> {
        self.delete_topics(names, Some(ErrorCode::UnknownTopicOrPartition))
    }

    fn delete_topics(&mut self, names: &[String], tolerated: Option<ErrorCode>) -> Result<()> {
        let request = DeleteTopicsRequest::default().with_timeout_ms(self.timeout_ms());
        self.call(Destination::Controller, |broker| {
            let names = names.iter().map(|name| text(name));
            // From version 6 on, a topic is given by its name or its id (KIP-516).
            let request = if broker.writer.version::<DeleteTopicsRequest>()? >= 6 {
                request
                    .clone()
                    .with_topics(names.map(|name| DeleteTopicState::default().with_name(Some(name))).collect())
            } else {
                request.clone().with_topic_names(names.collect())
            };
            for result in broker.call(&request)?.responses {
                if ErrorCode::try_from_code(result.error_code) != tolerated {
                    let name = result.name.as_deref().map_or("", |name| name);
                    let message = result.error_message.as_deref();
                    check_code(result.error_code, message, format_args!("delete topic '{name}'"))?;
                }
            }
            Ok(())
        })
    }

    /// Waits briefly until every broker reports a partition count for the topic that `is_new_count` accepts. A topic
    /// that does not exist has none.
    pub fn await_partition_count(&mut self, name: &str, is_new_count: &dyn Fn(usize) -> bool) {
        let request = Routes::request(&[name.to_owned()]).with_allow_auto_topic_creation(false);
        let brokers = self.brokers().unwrap_or_default();
        self.await_propagation(&brokers, &|broker| {
            Ok(is_new_count(broker.call(&request)?.topics.iter().map(|topic| topic.partitions.len()).sum()))
        });
    }
}

pub(super) fn broker_ids(ids: &[i32]) -> Vec<BrokerId> {
    ids.iter().copied().map(BrokerId).collect()
}

pub(super) fn plain_ids(ids: &[BrokerId]) -> Vec<i32> {
    ids.iter().map(|id| id.0).collect()
}

fn describe_partitions(broker: &mut BlockingConnection, name: &str) -> Result<Option<Vec<PartitionState>>> {
    if broker.writer.version::<DescribeTopicPartitionsRequest>().is_err() {
        return Ok(None);
    }
    let topics = vec![TopicRequest::default().with_name(text(name))];
    let mut request = DescribeTopicPartitionsRequest::default().with_topics(topics);
    let mut partitions = Vec::new();
    loop {
        let page = broker.call(&request)?;
        for topic in page.topics {
            check_code(topic.error_code, None, format_args!("describe topic '{name}'"))?;
            partitions.extend(topic.partitions.into_iter().map(|partition| PartitionState {
                index: partition.partition_index,
                leader: partition.leader_id,
                replicas: partition.replica_nodes,
                isr: partition.isr_nodes,
                offline_replicas: partition.offline_replicas,
                eligible: Some(
                    [partition.eligible_leader_replicas, partition.last_known_elr].map(Option::unwrap_or_default),
                ),
            }));
        }
        let Some(next) = page.next_cursor else { return Ok(Some(partitions)) };
        request.cursor =
            Some(Cursor::default().with_topic_name(next.topic_name).with_partition_index(next.partition_index));
    }
}
