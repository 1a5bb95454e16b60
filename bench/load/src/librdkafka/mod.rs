//! The real librdkafka as a [`Sender`]. Its threads inherit the CPU of the worker that connects it.

mod config;
mod inbox;

use std::{collections::VecDeque, io, rc::Rc};

use rdkafka::{
    error::{KafkaError, RDKafkaErrorCode},
    producer::{BaseRecord, Producer, ThreadedProducer},
};

pub use self::config::{check_build, connection_config};
use self::inbox::{Delivery, Inbox};
use crate::{
    Clock, Contents, Endpoint, LoadError, Nanos, Outgoing, Patience, Poller, ProducerConfig, Refused, STAMP_BYTES,
    Sender, Settled, Sink,
    clock::{NEVER, nanos},
    net::{CONNECT_TIMEOUT, Readiness},
};

/// The library empties its queue on threads of its own, so a saturating caller might otherwise never be refused.
const MAX_RECORDS_PER_TURN: usize = 4096;

pub(crate) struct Librdkafka {
    producer: ThreadedProducer<Inbox>,
    topic: String,
    address: String,
    clock: Clock,
    /// Until when the run waits for a producer id, which the library asks for up to half a second late.
    ready_by: Nanos,
    _bell: Rc<Readiness>,
    /// From the oldest unsettled record on; `None` once settled.
    sent: VecDeque<Option<(Outgoing<'static>, usize)>>,
    first_sequence: usize,
    sent_this_turn: usize,
    /// These three are kept for their memory.
    deliveries: Vec<Delivery>,
    contents: Contents,
    stamped_value: Vec<u8>,
}

fn failure(error: KafkaError) -> LoadError {
    LoadError::Invalid(match error {
        // Its own text would show the value.
        KafkaError::ClientConfig(_, description, key, _) => format!("librdkafka refuses {key}: {description}"),
        other => format!("librdkafka: {other}"),
    })
}

impl Librdkafka {
    /// Blocks until the library knows the topic's leaders.
    pub fn connect(
        endpoint: &Endpoint,
        topic: &str,
        config: &ProducerConfig,
        properties: &[(String, String)],
        poller: &Poller,
        clock: Clock,
    ) -> Result<Self, LoadError> {
        let inbox = Inbox::new(clock)?;
        let bell = poller.watch(&inbox.bell)?;
        let producer: ThreadedProducer<Inbox> =
            config::translate(endpoint, config, properties).create_with_context(inbox).map_err(failure)?;
        if let Err(error) = producer.client().fetch_metadata(Some(topic), CONNECT_TIMEOUT) {
            return Err(producer.context().news().fatal.take().map_or_else(|| failure(error), gave_up));
        }
        Ok(Self {
            producer,
            topic: topic.to_owned(),
            address: endpoint.bootstrap.join(","),
            clock,
            ready_by: if config.idempotence { clock.now() + nanos(CONNECT_TIMEOUT) } else { 0 },
            _bell: bell,
            sent: VecDeque::new(),
            first_sequence: 0,
            sent_this_turn: 0,
            deliveries: Vec::new(),
            contents: Contents::default(),
            stamped_value: Vec::new(),
        })
    }
}

fn gave_up(reason: String) -> LoadError {
    io::Error::other(format!("librdkafka gave up: {reason}")).into()
}

impl Sender for Librdkafka {
    fn send<'v>(&mut self, record: &Outgoing<'_>, value: impl Fn(usize) -> &'v [u8]) -> Result<usize, Refused> {
        if self.sent_this_turn == MAX_RECORDS_PER_TURN {
            return Err(Refused::NoMemory);
        }
        let mut value = value(0);
        if let Some((stamp, _)) = &record.stamp {
            value.clone_into(&mut self.stamped_value);
            self.stamped_value[..STAMP_BYTES].copy_from_slice(stamp);
            value = &self.stamped_value;
        }
        let message = BaseRecord::with_opaque_to(&self.topic, self.first_sequence + self.sent.len()).payload(value);
        match self.producer.send(BaseRecord { key: record.key, ..message }) {
            Ok(()) => {}
            Err((error, _)) => {
                return Err(match error.rdkafka_error_code() {
                    Some(RDKafkaErrorCode::QueueFull) => Refused::NoMemory,
                    Some(RDKafkaErrorCode::MessageSizeTooLarge) => Refused::TooLarge,
                    // The next `receive` ends the run with it.
                    _ => {
                        self.producer.context().news().fatal.get_or_insert(error.to_string());
                        Refused::NoMemory
                    }
                });
            }
        }
        let Outgoing { intended, now, stamp, .. } = *record;
        self.sent.push_back(Some((Outgoing { key: None, intended, now, stamp, ..Outgoing::default() }, value.len())));
        self.sent_this_turn += 1;
        Ok(0)
    }

    fn lanes(&self) -> usize {
        1
    }

    fn is_ready(&self) -> bool {
        self.producer.context().news().has_producer_id || self.clock.now() >= self.ready_by
    }

    fn receive(&mut self, sink: &mut impl Sink) -> Result<(), LoadError> {
        let mut news = self.producer.context().news();
        std::mem::swap(&mut news.deliveries, &mut self.deliveries);
        let (batches, fatal) = (news.batches.take(), news.fatal.take());
        drop(news);
        batches.into_iter().for_each(|sample| sink.batches_sampled(sample));
        for Delivery { sequence, partition, result, now } in self.deliveries.drain(..) {
            let sent = self.sent[sequence - self.first_sequence].take();
            let (record, value_bytes) = sent.expect("a record is reported once");
            self.contents.clear();
            self.contents.add(&record, value_bytes);
            sink.settled(&Settled { partition, result, now, contents: &self.contents, shipment: None });
        }
        while self.sent.pop_front_if(|sent| sent.is_none()).is_some() {
            self.first_sequence += 1;
        }
        fatal.map_or(Ok(()), |reason| Err(gave_up(reason)))
    }

    fn transmit(&mut self, _: &mut impl Sink) -> Result<Nanos, LoadError> {
        Ok(if std::mem::take(&mut self.sent_this_turn) == MAX_RECORDS_PER_TURN { 0 } else { NEVER })
    }

    /// The library cannot tell them from records that wait for a retry, so all are delivered.
    fn abandon_unsent(&mut self) {}

    fn oldest_unsettled(&self) -> Option<Nanos> {
        self.sent.front()?.map(|(record, _)| record.intended)
    }

    fn check_outage(&mut self, patience: Patience) -> Result<(), LoadError> {
        let Some(oldest) = self.oldest_unsettled() else { return Ok(()) };
        let now = self.clock.now();
        // Only a delivery shows that the brokers are back, so the time counts while a record waits.
        let lasts = |time| move |(since, _): &mut (Nanos, String)| now >= oldest.max(*since) + time;
        let mut news = self.producer.context().news();
        let (outage, dead_leader) =
            (news.outage.take_if(lasts(patience.cluster)), news.dead_leader.take_if(lasts(patience.leader)));
        let (address, cause) = match (outage, dead_leader) {
            (Some((_, reason)), _) => (self.address.clone(), reason),
            (None, Some((_, address))) => (address, "records wait for a leader that is down".to_owned()),
            (None, None) => return Ok(()),
        };
        Err(LoadError::Unreachable { address, cause: io::Error::other(cause) })
    }
}
