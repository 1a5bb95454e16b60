//! librdkafka's producer callbacks, which queue events for the thread that drives the producer.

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

use crate::{
    clock::{Clock, Nanos},
    producer::BatchSample,
};

pub(super) struct Callbacks {
    clock: Clock,
    /// This eventfd is written when a delivery report arrives in an empty queue. Its poller is edge-triggered, so it is
    /// never read.
    pub wakeup: OwnedFd,
    events: Mutex<PendingEvents>,
}

#[derive(Default)]
pub(super) struct PendingEvents {
    pub deliveries: Vec<Delivery>,
    pub batches: Option<BatchSample>,
    /// The time since which every broker has been down, and librdkafka's message.
    pub outage: Option<(Nanos, String)>,
    /// The time since which records have waited for a leader that is down, and its address. Other brokers may be up.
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

impl Callbacks {
    pub fn new(clock: Clock) -> io::Result<Self> {
        Ok(Self { clock, wakeup: eventfd(0, EventfdFlags::CLOEXEC)?, events: Mutex::default() })
    }

    pub fn events(&self) -> MutexGuard<'_, PendingEvents> {
        self.events.lock().expect("no holder of the lock panics")
    }
}

impl ClientContext for Callbacks {
    fn stats(&self, statistics: Statistics) {
        let mut events = self.events();
        let since = events.dead_leader.as_ref().map_or(self.clock.now(), |(since, _)| *since);
        events.dead_leader = awaited_leader(&statistics).map(|address| (since, address));
        events.has_producer_id = statistics.eos.is_some_and(|state| state.producer_id >= 0);
        for topic in statistics.topics.values() {
            let records = &topic.batchcnt;
            let bytes = &topic.batchsize;
            let sample =
                BatchSample { batches: records.cnt as u64, records: records.sum as u64, wire_bytes: bytes.sum as u64 };
            events.batches.get_or_insert_default().add(sample);
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::AllBrokersDown) => {
                self.events().outage.get_or_insert((self.clock.now(), reason.to_owned()));
            }
            Some(RDKafkaErrorCode::Fatal | RDKafkaErrorCode::Authentication | RDKafkaErrorCode::SSL) => {
                self.events().fatal.get_or_insert(reason.to_owned());
            }
            _ => {}
        }
    }
}

/// Returns the address of a leader that has records queued for it and is not connected.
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

impl ProducerContext for Callbacks {
    type DeliveryOpaque = usize;

    /// The clock is read in the callback, because that is where an application would learn of the delivery.
    fn delivery(&self, result: &DeliveryResult<'_>, sequence: usize) {
        let (message, result) = match result {
            Ok(message) => (message, Ok(())),
            Err((error, message)) => (message, Err(kafka_error(error))),
        };
        let delivery = Delivery { sequence, partition: message.partition() as usize, result, now: self.clock.now() };
        let mut events = self.events();
        if result.is_ok() {
            events.outage = None;
        }
        events.deliveries.push(delivery);
        let is_first = events.deliveries.len() == 1;
        drop(events);
        if is_first {
            rustix::io::write(&self.wakeup, &1_u64.to_ne_bytes()).expect("an eventfd counts far enough");
        }
    }
}

/// Maps librdkafka's own errors to the codes that the native producer reports for the same cause.
fn kafka_error(error: &KafkaError) -> ErrorCode {
    use RDKafkaErrorCode as Code;
    match error.rdkafka_error_code() {
        Some(Code::MessageTimedOut | Code::OperationTimedOut | Code::TimedOutQueue) => ErrorCode::RequestTimedOut,
        Some(Code::BrokerTransportFailure) => ErrorCode::NetworkException,
        Some(Code::UnknownTopic | Code::UnknownPartition) => ErrorCode::UnknownTopicOrPartition,
        code => code.and_then(|code| ErrorCode::try_from_code(code as i16)).unwrap_or(ErrorCode::UnknownServerError),
    }
}
