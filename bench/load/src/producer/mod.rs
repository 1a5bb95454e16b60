//! The native producer. It batches as Java's does, with one connection to each leader.

mod accumulator;
mod batch;
mod partition;
mod partitioner;
mod sender;
mod settle;
#[cfg(test)]
mod tests;

use std::io;

use logwheel_protocol::{
    ErrorCode,
    messages::{
        ProduceRequest, ProduceResponse,
        produce_request::{PartitionProduceData, TopicProduceData},
    },
};
pub use sender::{BatchSample, Contents, Outgoing, Refused, Sender, Settled, Sink};

use self::accumulator::{Accumulator, Drained};
use crate::{
    Acks, Admin, Clock, Endpoint, LoadError, Patience, Poller, ProducerConfig,
    clock::{MILLISECOND, Nanos, nanos},
    net::{Link, Router},
};

/// How often timeouts are looked for.
const SWEEP_INTERVAL: Nanos = 100 * MILLISECOND;

pub struct Producer {
    accumulator: Accumulator,
    router: Router,
    links: Vec<Link<InFlight>>,
    poller: Poller,
    clock: Clock,
    next_sweep: Nanos,
}

struct InFlight {
    sent: Nanos,
    batches: Vec<Drained>,
}

impl Producer {
    /// Blocks until the topic has leaders and all of them are connected.
    pub fn connect(
        endpoint: &Endpoint,
        topic: &str,
        config: &ProducerConfig,
        poller: &Poller,
        clock: Clock,
        seed: u64,
    ) -> Result<Self, LoadError> {
        let mut producer = Self::new(endpoint, topic, config, poller, clock, seed)?;
        for link in &mut producer.links {
            link.dial(&producer.router, poller)?;
        }
        Ok(producer)
    }

    /// Blocks until the topic has leaders. Each is connected once there is something to send it.
    pub fn new(
        endpoint: &Endpoint,
        topic: &str,
        config: &ProducerConfig,
        poller: &Poller,
        clock: Clock,
        seed: u64,
    ) -> Result<Self, LoadError> {
        config.check()?;
        let mut admin = Admin::connect(endpoint)?;
        let router = Router::new(&mut admin, topic, config.max_block)?;
        let identity = config.idempotence.then(|| admin.init_producer(config.max_block)).transpose()?;
        let accumulator = Accumulator::new(config.clone(), router.topic().leaders.len(), identity, seed);
        let mut producer =
            Self { accumulator, router, links: Vec::new(), poller: poller.clone(), clock, next_sweep: 0 };
        producer.follow_routes();
        Ok(producer)
    }

    /// From now on, no batch lingers.
    pub fn flush(&mut self) {
        self.accumulator.flush();
    }

    /// Links are never removed, since a former leader may still owe replies.
    fn follow_routes(&mut self) {
        let led = self.router.by_leader(0..self.accumulator.partitions.len());
        let led = led.into_iter().map(|(broker, partitions)| (Link::find_or_add(&mut self.links, broker), partitions));
        let led = led.collect();
        self.accumulator.route(self.links.len(), led);
    }

    fn read_replies(&mut self, link: usize, sink: &mut impl Sink) -> io::Result<()> {
        while let Some(connection) = self.links[link].connection()
            && let Some((request, response)) = connection.next_reply::<ProduceRequest>()?
        {
            sink.request_answered();
            self.land(request, &response, sink);
        }
        Ok(())
    }

    fn land(&mut self, request: InFlight, response: &ProduceResponse, sink: &mut impl Sink) {
        let now = self.clock.now();
        let answers = response.responses.iter().flat_map(|topic| &topic.partition_responses);
        let mut codes: Vec<_> = answers.map(|answer| (answer.index as usize, answer.error_code)).collect();
        codes.sort_unstable();
        for drained in request.batches {
            let error = match codes.binary_search_by_key(&drained.partition, |(partition, _)| *partition) {
                Ok(found) => ErrorCode::try_from_code(codes[found].1),
                Err(_) => Some(ErrorCode::UnknownServerError),
            };
            if error.is_some_and(|error| error.is_retriable()) {
                self.router.invalidate();
            }
            self.accumulator.land(drained, error.map_or(Ok(()), Err), now, sink);
        }
    }

    fn hang_up(&mut self, link: usize, error: ErrorCode, sink: &mut impl Sink) {
        let now = self.clock.now();
        for drained in self.links[link].hang_up(&mut self.router, now).into_iter().flat_map(|request| request.batches) {
            self.accumulator.land(drained, Err(error), now, sink);
        }
    }

    fn sweep(&mut self, now: Nanos, sink: &mut impl Sink) {
        let timeout = nanos(self.accumulator.config.request_timeout);
        for link in 0..self.links.len() {
            let oldest = self.links[link].connection().and_then(|connection| connection.in_flight().next());
            if oldest.is_some_and(|request| now >= request.sent + timeout) {
                self.hang_up(link, ErrorCode::RequestTimedOut, sink);
            }
        }
        self.accumulator.expire(now, sink);
    }

    /// As in Java, nothing is drained while the last request is not fully written or too many are in flight.
    fn transmit_on(&mut self, link: usize, sink: &mut impl Sink) -> Result<Nanos, LoadError> {
        loop {
            let now = self.clock.now();
            let ready_at = self.accumulator.ready_at(link, now);
            let Some(connection) = self.links[link].connection() else {
                if ready_at > now {
                    return Ok(ready_at);
                }
                return self.links[link].maintain(&mut self.router, &self.poller, now);
            };
            match connection.flush() {
                Ok(true) if connection.in_flight().len() < self.accumulator.config.max_in_flight => {}
                Ok(_) => return Ok(self.next_sweep),
                Err(_) => {
                    self.hang_up(link, ErrorCode::NetworkException, sink);
                    continue;
                }
            }
            if ready_at > now {
                return Ok(ready_at);
            }
            self.send_request(link, now, sink)?;
            if self.accumulator.config.acks == Acks::None {
                // Memory has come free with no reply to announce it.
                let connection = self.links[link].connection().expect("it has just been used");
                return Ok(if connection.flush().unwrap_or(true) { now } else { self.next_sweep });
            }
        }
    }

    fn send_request(&mut self, link: usize, now: Nanos, sink: &mut impl Sink) -> Result<(), LoadError> {
        let (batches, partitions): (Vec<_>, Vec<_>) = (self.accumulator.drain(link, now).into_iter())
            .map(|(drained, bytes)| {
                let data =
                    PartitionProduceData::default().with_index(drained.partition as i32).with_records(Some(bytes));
                (drained, data)
            })
            .unzip();
        let (topic, config) = (self.router.topic(), &self.accumulator.config);
        let topic = TopicProduceData::default().with_name(topic.name.clone()).with_topic_id(topic.id);
        let request = ProduceRequest::default()
            .with_acks(config.acks as i16)
            .with_timeout_ms(config.request_timeout.as_millis().try_into().unwrap_or(i32::MAX))
            .with_topic_data(vec![topic.with_partition_data(partitions)]);
        let connection = self.links[link].connection().expect("only a connected link is drained");
        let encoded = connection.encode(&request)?;
        drop(request);
        if config.acks == Acks::None {
            connection.queue(encoded, None);
            sink.request_answered();
            let now = self.clock.now();
            batches.into_iter().for_each(|drained| self.accumulator.land(drained, Ok(()), now, sink));
        } else {
            connection.queue(encoded, Some(InFlight { sent: now, batches }));
        }
        Ok(())
    }
}

impl Sender for Producer {
    #[inline]
    fn send<'v>(&mut self, record: &Outgoing<'_>, value: impl Fn(usize) -> &'v [u8]) -> Result<usize, Refused> {
        self.accumulator.append(record, self.clock.timestamp_ms(record.now), value)
    }

    fn lanes(&self) -> usize {
        self.accumulator.partitions.len()
    }

    fn receive(&mut self, sink: &mut impl Sink) -> Result<(), LoadError> {
        for link in 0..self.links.len() {
            if self.read_replies(link, sink).is_err() {
                self.hang_up(link, ErrorCode::NetworkException, sink);
            }
        }
        let now = self.clock.now();
        if self.router.refresh(now) {
            self.follow_routes();
        }
        if now >= self.next_sweep {
            self.next_sweep = now + SWEEP_INTERVAL;
            self.sweep(now, sink);
        }
        Ok(())
    }

    fn transmit(&mut self, sink: &mut impl Sink) -> Result<Nanos, LoadError> {
        let mut next_call = self.next_sweep;
        for link in 0..self.links.len() {
            next_call = next_call.min(self.transmit_on(link, sink)?);
        }
        Ok(next_call.min(self.router.next_call(self.clock.now())))
    }

    fn abandon_unsent(&mut self) {
        // Records that wait for a dead leader stay, or a run could end well before its patience does.
        self.accumulator.abandon_unsent(|link| self.links[link].is_up());
    }

    fn oldest_unsettled(&self) -> Option<Nanos> {
        let queued = self.accumulator.partitions.iter().filter_map(partition::Partition::oldest_unsettled).min();
        // With acks=0 a batch is settled before the socket has taken all of it.
        queued.or_else(|| self.links.iter().any(Link::has_unwritten).then(|| self.clock.now()))
    }

    fn check_outage(&mut self, patience: Patience) -> Result<(), LoadError> {
        self.router.check_outage(self.clock.now(), patience)
    }
}
