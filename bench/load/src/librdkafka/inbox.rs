//! What librdkafka's callbacks leave for the worker thread.

use std::{
    io,
    os::fd::OwnedFd,
    sync::{Mutex, MutexGuard},
};

use logwheel_protocol::ErrorCode;
use rdkafka::{
    ClientContext, Message, Statistics,
    error::{KafkaError, RDKafkaErrorCode},
    producer::{DeliveryResult, ProducerContext},
};
use rustix::event::{EventfdFlags, eventfd};

use crate::{BatchSample, Clock, Nanos};

pub(super) struct Inbox {
    clock: Clock,
    /// Written when the first delivery arrives in an empty inbox. Its poller is edge-triggered, so it is never read.
    pub bell: OwnedFd,
    news: Mutex<News>,
}

#[derive(Default)]
pub(super) struct News {
    pub deliveries: Vec<Delivery>,
    pub batches: Option<BatchSample>,
    /// Since when every broker has been down, and the library's words.
    pub outage: Option<(Nanos, String)>,
    /// Since when records have waited for a leader that is down, and its address. Other brokers may be up.
    pub dead_leader: Option<(Nanos, String)>,
    pub fatal: Option<String>,
    pub has_producer_id: bool,
}

pub(super) struct Delivery {
    pub sequence: usize,
    pub partition: usize,
    pub result: Result<(), ErrorCode>,
    pub now: Nanos,
}

impl Inbox {
    pub fn new(clock: Clock) -> io::Result<Self> {
        Ok(Self { clock, bell: eventfd(0, EventfdFlags::CLOEXEC)?, news: Mutex::default() })
    }

    pub fn news(&self) -> MutexGuard<'_, News> {
        self.news.lock().expect("no holder of the lock panics")
    }
}

impl ClientContext for Inbox {
    fn stats(&self, statistics: Statistics) {
        let mut news = self.news();
        let since = news.dead_leader.as_ref().map_or(self.clock.now(), |(since, _)| *since);
        news.dead_leader = awaited_leader(&statistics).map(|address| (since, address));
        news.has_producer_id = statistics.eos.is_some_and(|state| state.producer_id >= 0);
        for topic in statistics.topics.values() {
            let (records, bytes) = (&topic.batchcnt, &topic.batchsize);
            let sample =
                BatchSample { batches: records.cnt as u64, records: records.sum as u64, wire_bytes: bytes.sum as u64 };
            news.batches.get_or_insert_default().add(sample);
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::AllBrokersDown) => {
                self.news().outage.get_or_insert((self.clock.now(), reason.to_owned()));
            }
            Some(RDKafkaErrorCode::Fatal | RDKafkaErrorCode::Authentication | RDKafkaErrorCode::SSL) => {
                self.news().fatal.get_or_insert(reason.to_owned());
            }
            _ => {}
        }
    }
}

/// A leader that has records queued for it and is not connected.
fn awaited_leader(statistics: &Statistics) -> Option<String> {
    let partitions = statistics.topics.values().flat_map(|topic| topic.partitions.values());
    let mut waiting = partitions.filter(|partition| partition.partition >= 0 && partition.msgq_cnt > 0);
    waiting.find_map(|partition| {
        match statistics.brokers.values().find(|broker| broker.nodeid >= 0 && broker.nodeid == partition.leader) {
            Some(leader) => (leader.state != "UP").then(|| leader.nodename.clone()),
            None => Some(format!("partition {}", partition.partition)),
        }
    })
}

impl ProducerContext for Inbox {
    type DeliveryOpaque = usize;

    /// The clock is read here, where an application would learn of the delivery.
    fn delivery(&self, result: &DeliveryResult<'_>, sequence: usize) {
        let (message, result) = match result {
            Ok(message) => (message, Ok(())),
            Err((error, message)) => (message, Err(kafka_error(error))),
        };
        let delivery = Delivery { sequence, partition: message.partition() as usize, result, now: self.clock.now() };
        let mut news = self.news();
        news.outage.take_if(|_| result.is_ok());
        news.deliveries.push(delivery);
        let is_first = news.deliveries.len() == 1;
        drop(news);
        if is_first {
            rustix::io::write(&self.bell, &1_u64.to_ne_bytes()).expect("an eventfd counts far enough");
        }
    }
}

/// The library's own errors become the ones that the native producer reports for the same cause.
fn kafka_error(error: &KafkaError) -> ErrorCode {
    use RDKafkaErrorCode as Code;
    match error.rdkafka_error_code() {
        Some(Code::MessageTimedOut | Code::OperationTimedOut | Code::TimedOutQueue) => ErrorCode::RequestTimedOut,
        Some(Code::BrokerTransportFailure) => ErrorCode::NetworkException,
        Some(Code::UnknownTopic | Code::UnknownPartition) => ErrorCode::UnknownTopicOrPartition,
        code => code.and_then(|code| ErrorCode::try_from_code(code as i16)).unwrap_or(ErrorCode::UnknownServerError),
    }
}
