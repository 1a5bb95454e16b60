//! Which topics and partitions there are, and their offsets. Nothing here makes a broker create a topic.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
};

use anyhow::{Result, anyhow, ensure};
use logwheel_protocol::{
    ErrorCode, Offset,
    client::Routes,
    messages::{
        ListOffsetsRequest, MetadataRequest,
        list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic},
        metadata_response::MetadataResponseTopic,
    },
};
use regex::Regex;

use super::{Cluster, To, check, text};

pub const EARLIEST: i64 = -2;
pub const LATEST: i64 = -1;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partition {
    pub topic: String,
    pub index: i32,
}

impl Partition {
    pub fn new(topic: &str, index: i32) -> Self {
        Self { topic: topic.to_owned(), index }
    }

    /// The shape that requests have: each topic once, with an entry for each of its partitions.
    pub fn by_topic<'a, T>(entries: impl IntoIterator<Item = (&'a Self, T)>) -> BTreeMap<&'a str, Vec<T>> {
        let mut topics = BTreeMap::<_, Vec<_>>::new();
        for (partition, entry) in entries {
            topics.entry(partition.topic.as_str()).or_default().push(entry);
        }
        topics
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "partition {} of topic '{}'", self.index, self.topic)
    }
}

/// A regular expression for whole names, in which a comma means "or".
#[derive(Clone)]
pub struct TopicPattern {
    pub text: String,
    regex: Regex,
}

impl FromStr for TopicPattern {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let pattern = text.replace(' ', "");
        // The commas of a repetition such as {1,3} stay.
        let pieces = pattern.split_inclusive(['{', '}']);
        let pattern: String =
            pieces.map(|piece| if piece.ends_with('}') { piece.to_owned() } else { piece.replace(',', "|") }).collect();
        let regex = Regex::new(&pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
        let regex = regex.map_err(|_| anyhow!("it is neither a name nor a regular expression such as 'orders.*'"))?;
        Ok(Self { text: text.to_owned(), regex })
    }
}

impl TopicPattern {
    pub fn matches(&self, name: &str) -> bool {
        self.regex.is_match(name)
    }
}

pub fn missing_topic(name: &str) -> anyhow::Error {
    anyhow!("topic '{name}' does not exist")
}

/// Fails with the first that is not among a topic's `count` partitions.
pub fn require_partitions(topic: &str, count: i32, indexes: impl IntoIterator<Item = i32>) -> Result<Vec<Partition>> {
    let existing = |index| {
        ensure!((0..count).contains(&index), "topic '{topic}' has no partition {index}: its last is {}", count - 1);
        Ok(Partition::new(topic, index))
    };
    indexes.into_iter().map(existing).collect()
}

impl Cluster {
    /// By name.
    pub fn topics(&mut self) -> Result<BTreeMap<String, MetadataResponseTopic>> {
        let response = self.ask(To::Any, |broker| Ok(broker.call(&MetadataRequest::default().with_topics(None))?))?;
        Ok(response.topics.into_iter().filter_map(|topic| Some((topic.name.as_ref()?.to_string(), topic))).collect())
    }

    /// `None` if there is no such topic.
    pub fn partition_count(&mut self, name: &str) -> Result<Option<i32>> {
        let request = Routes::request(&[name.to_owned()]).with_allow_auto_topic_creation(false);
        self.ask(To::Any, |broker| match broker.call(&request)?.topics.first() {
            Some(topic) if topic.error_code != ErrorCode::UnknownTopicOrPartition.code() => {
                check(topic.error_code, None, format_args!("describe topic '{name}'"))?;
                Ok(Some(topic.partitions.len() as i32))
            }
            _ => Ok(None),
        })
    }

    /// Its number of partitions.
    pub fn require_topic(&mut self, name: &str) -> Result<i32> {
        self.partition_count(name)?.ok_or_else(|| missing_topic(name))
    }

    /// `time` is [`EARLIEST`], [`LATEST`] or a timestamp. A partition is left out if it has no leader, does not exist,
    /// or has no record at or after the timestamp.
    pub fn offsets(&mut self, partitions: &BTreeSet<Partition>, time: i64) -> Result<BTreeMap<Partition, Offset>> {
        let names: BTreeSet<_> = partitions.iter().map(|partition| partition.topic.clone()).collect();
        let request = Routes::request(&Vec::from_iter(names)).with_allow_auto_topic_creation(false);
        self.persist(|cluster| {
            let routes = Routes::from(cluster.connection(To::Any)?.call(&request)?);
            let leader =
                |partition: &Partition| *routes.topic(&partition.topic)?.leaders.get(partition.index as usize)?;
            let mut offsets = BTreeMap::new();
            for broker in partitions.iter().filter_map(leader).collect::<BTreeSet<_>>() {
                let led = partitions.iter().filter(|partition| leader(partition) == Some(broker));
                offsets.extend(cluster.ask_leader(broker, led, time)?);
            }
            Ok(offsets)
        })
    }

    fn ask_leader<'a>(
        &mut self,
        leader: i32,
        partitions: impl Iterator<Item = &'a Partition>,
        time: i64,
    ) -> Result<Vec<(Partition, Offset)>> {
        let entry = |index| ListOffsetsPartition::default().with_partition_index(index).with_timestamp(time);
        let topics = Partition::by_topic(partitions.map(|partition| (partition, entry(partition.index)))).into_iter();
        let topics =
            topics.map(|(name, asked)| ListOffsetsTopic::default().with_name(text(name)).with_partitions(asked));
        let request = ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(topics.collect());
        let mut offsets = Vec::new();
        for topic in self.connection(To::Broker(leader))?.call(&request)?.topics {
            for answer in topic.partitions {
                let partition = Partition::new(&topic.name, answer.partition_index);
                // Another broker has just named this one as the leader, so one of the two is behind.
                let is_behind = answer.error_code == ErrorCode::UnknownTopicOrPartition.code();
                let code = if is_behind { ErrorCode::NotLeaderOrFollower.code() } else { answer.error_code };
                check(code, None, format_args!("list the offsets of {partition}"))?;
                offsets.extend((answer.offset >= 0).then_some((partition, answer.offset)));
            }
        }
        Ok(offsets)
    }
}
