//! The blocking calls around a run: topics, offsets and producer ids.

use std::{
    collections::BTreeMap,
    ops::Range,
    thread,
    time::{Duration, Instant},
};

use logwheel_protocol::{
    ErrorCode, Offset, StrBytes,
    client::{Routes, TopicRoutes},
    messages::{
        CreateTopicsRequest, DeleteTopicsRequest, DescribeQuorumRequest, InitProducerIdRequest, ListOffsetsRequest,
        TopicName,
        create_topics_request::{CreatableTopic, CreatableTopicConfig},
        delete_topics_request::DeleteTopicState,
        describe_quorum_request,
        list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic},
    },
};

use crate::{
    Endpoint, LoadError,
    error::check,
    net::{Dialed, Router},
};

const BROKER_TIMEOUT_MS: i32 = 55_000;
const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const RETRY_PAUSE: Duration = Duration::from_millis(10);

/// Broker ids, by the places of topic and partition.
pub type Leaders = BTreeMap<(usize, usize), i32>;

pub struct Admin {
    endpoint: Endpoint,
    bootstrap: Dialed,
}

impl Admin {
    /// For a topic to have leaders that serve it.
    pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

    pub fn connect(endpoint: &Endpoint) -> Result<Self, LoadError> {
        Ok(Self { bootstrap: endpoint.dial_any(&endpoint.bootstrap)?, endpoint: endpoint.clone() })
    }

    pub(crate) fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// What the client's sockets really use.
    pub fn tcp_congestion(&self) -> Option<String> {
        rustix::net::sockopt::tcp_congestion(self.bootstrap.stream.socket()).ok()
    }

    /// Returns once every leader serves its partitions.
    pub fn create_topics(
        &mut self,
        names: &[String],
        partitions: u32,
        replication_factor: u16,
        configs: &BTreeMap<String, String>,
    ) -> Result<(), LoadError> {
        let config = |(name, value): (&String, &String)| {
            CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)))
        };
        let mut controller = self.dial_controller()?;
        // One at a time, since Kafka caps the partitions of a request.
        for name in names {
            let topic = CreatableTopic::default()
                .with_name(TopicName(text(name)))
                .with_num_partitions(partitions.try_into().unwrap_or(i32::MAX))
                .with_replication_factor(replication_factor.try_into().unwrap_or(i16::MAX))
                .with_configs(configs.iter().map(config).collect());
            let request = CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(BROKER_TIMEOUT_MS);
            for result in controller.call(&request)?.topics {
                check(result.error_code, || format!("create topic {name}"), result.error_message.as_deref())?;
            }
        }
        // A leader may refuse its new partitions for a moment after it is named.
        retry(Self::PATIENCE, || self.end_offsets(names)).map(drop)
    }

    /// A topic that does not exist is no error.
    pub fn delete_topics(&mut self, names: &[String]) -> Result<(), LoadError> {
        let mut controller = self.dial_controller()?;
        let names = names.iter().map(|name| TopicName(text(name)));
        let request = if controller.session.version::<DeleteTopicsRequest>()? >= 6 {
            let topics = names.map(|name| DeleteTopicState::default().with_name(Some(name)));
            DeleteTopicsRequest::default().with_topics(topics.collect())
        } else {
            DeleteTopicsRequest::default().with_topic_names(names.collect())
        };
        for result in controller.call(&request.with_timeout_ms(BROKER_TIMEOUT_MS))?.responses {
            if result.error_code != ErrorCode::UnknownTopicOrPartition.code() {
                let action = || format!("delete topic {}", result.name.as_deref().map_or("", |name| name));
                check(result.error_code, action, result.error_message.as_deref())?;
            }
        }
        Ok(())
    }

    /// How many brokers the one that was dialled knows to be up.
    pub fn count_brokers(&mut self) -> Result<usize, LoadError> {
        Ok(self.bootstrap.call(&Routes::request(&[]))?.brokers.len())
    }

    pub fn leaders(&mut self, topics: &[String]) -> Result<Leaders, LoadError> {
        let (routes, mut leaders) = (self.led_routes(topics, false)?, BTreeMap::new());
        for (topic, name) in topics.iter().enumerate() {
            let led = require_topic(&routes, name)?.leaders.iter().flatten().enumerate();
            leaders.extend(led.map(|(partition, leader)| ((topic, partition), *leader)));
        }
        Ok(leaders)
    }

    /// Metadata does not tell: it names any broker as the controller.
    pub fn quorum_leader(&mut self) -> Result<i32, LoadError> {
        let log = describe_quorum_request::TopicData::default()
            .with_topic_name(TopicName(text("__cluster_metadata")))
            .with_partitions(vec![Default::default()]);
        let response = self.bootstrap.call(&DescribeQuorumRequest::default().with_topics(vec![log]))?;
        let action = || "describe its quorum".to_owned();
        check(response.error_code, action, None)?;
        let quorum = response.topics.iter().flat_map(|topic| &topic.partitions).next();
        let quorum = quorum.ok_or_else(|| LoadError::Protocol("it describes no quorum".to_owned()))?;
        check(quorum.error_code, action, None).map(|()| quorum.leader_id.0)
    }

    fn dial_controller(&mut self) -> Result<Dialed, LoadError> {
        let routes = Routes::from(self.bootstrap.call(&Routes::request(&[]))?);
        let controller = routes.brokers.get(&routes.controller).map(ToString::to_string);
        self.endpoint.dial(controller.as_ref().unwrap_or(&self.bootstrap.address))
    }

    /// Asks as a producer does, so the broker may create a missing topic.
    pub(crate) fn await_leaders(&mut self, topics: &[String], patience: Duration) -> Result<Routes, LoadError> {
        retry(patience, || self.led_routes(topics, true))
    }

    fn led_routes(&mut self, topics: &[String], may_create: bool) -> Result<Routes, LoadError> {
        let request = Routes::request(topics).with_allow_auto_topic_creation(may_create);
        let routes = Routes::from(self.bootstrap.call(&request)?);
        for name in topics {
            if require_topic(&routes, name)?.leaders.contains(&None) {
                return Err(LoadError::refused(format!("serve topic {name}"), ErrorCode::LeaderNotAvailable, None));
            }
        }
        Ok(routes)
    }

    /// The high watermark of each partition of each topic.
    pub(crate) fn end_offsets(&mut self, topics: &[String]) -> Result<Vec<Vec<Offset>>, LoadError> {
        let routes = self.led_routes(topics, false)?;
        topics.iter().map(|name| self.ask_leaders_for(LATEST, &routes, require_topic(&routes, name)?)).collect()
    }

    /// From the log start to the high watermark, for each partition of the router's topic.
    pub(crate) fn readable_offsets(&self, router: &Router) -> Result<Vec<Range<Offset>>, LoadError> {
        let ask_for = |time| self.ask_leaders_for(time, router.routes(), router.topic());
        Ok(ask_for(EARLIEST)?.into_iter().zip(ask_for(LATEST)?).map(|(start, end)| start..end).collect())
    }

    fn ask_leaders_for(&self, time: i64, routes: &Routes, topic: &TopicRoutes) -> Result<Vec<Offset>, LoadError> {
        let mut offsets = vec![0; topic.leaders.len()];
        for (broker, address) in routes.brokers.iter().filter(|(broker, _)| topic.leaders.contains(&Some(**broker))) {
            let led = topic.leaders.iter().zip(0..).filter(|(leader, _)| **leader == Some(*broker));
            let partitions =
                led.map(|(_, index)| ListOffsetsPartition::default().with_partition_index(index).with_timestamp(time));
            let asked = ListOffsetsTopic::default().with_name(topic.name.clone()).with_partitions(partitions.collect());
            let request = ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![asked]);
            let response = self.endpoint.dial(&address.to_string())?.call(&request)?;
            for partition in response.topics.iter().flat_map(|topic| &topic.partitions) {
                check(partition.error_code, || format!("list the offsets of topic {}", topic.name.as_str()), None)?;
                if let Some(offset) = offsets.get_mut(partition.partition_index as usize) {
                    *offset = partition.offset;
                }
            }
        }
        Ok(offsets)
    }

    /// A new producer's id and epoch.
    pub(crate) fn init_producer(&mut self, patience: Duration) -> Result<(i64, i16), LoadError> {
        let request =
            InitProducerIdRequest::default().with_transactional_id(None).with_transaction_timeout_ms(i32::MAX);
        retry(patience, || {
            let response = self.bootstrap.call(&request)?;
            check(response.error_code, || "hand out a producer id".to_owned(), None)?;
            Ok((response.producer_id.0, response.producer_epoch))
        })
    }
}

pub(crate) fn require_topic<'a>(routes: &'a Routes, name: &str) -> Result<&'a TopicRoutes, LoadError> {
    match routes.topic(name) {
        Some(topic) if topic.error.is_none() && !topic.leaders.is_empty() => Ok(topic),
        topic => {
            let code = topic.and_then(|topic| topic.error).unwrap_or(ErrorCode::UnknownTopicOrPartition);
            Err(LoadError::refused(format!("serve topic {name}"), code, None))
        }
    }
}

fn retry<T>(patience: Duration, mut attempt: impl FnMut() -> Result<T, LoadError>) -> Result<T, LoadError> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(error) if error.is_retriable() && start.elapsed() < patience => thread::sleep(RETRY_PAUSE),
            result => return result,
        }
    }
}

fn text(string: &str) -> StrBytes {
    StrBytes::from_string(string.to_owned())
}
