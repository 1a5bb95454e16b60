//! The native producer. It batches as Java's does, with one connection to each leader.

use std::io;

use logwheel_protocol::{
    ErrorCode,
    messages::{
        ProduceRequest, ProduceResponse,
        produce_request::{PartitionProduceData, TopicProduceData},
    },
};

use super::{
    accumulator::{Accumulator, DrainedBatch},
    interface::{DeliveryListener, Producer, ProducerRecord, SendError},
    partition::PartitionQueue,
    transaction::TransactionManager,
};
use crate::{
    admin::Admin,
    clock::{Clock, MILLISECOND, Nanos, nanos},
    config::{Acks, ProducerConfig},
    error::ClientError,
    net::{Endpoint, Poller},
    requests::milliseconds,
    routing::{BrokerLink, OutageLimits, Router},
};

/// How often requests and batches are checked for timeouts.
const TIMEOUT_CHECK_INTERVAL: Nanos = 100 * MILLISECOND;

pub struct NativeProducer {
    accumulator: Accumulator,
    transactions: Option<Box<TransactionManager>>,
    router: Router,
    links: Vec<BrokerLink<InFlight>>,
    poller: Poller,
    clock: Clock,
    next_timeout_check: Nanos,
}

struct InFlight {
    sent: Nanos,
    batches: Vec<DrainedBatch>,
}

impl NativeProducer {
    /// Blocks until the topic has leaders and all of them are connected.
    pub fn connect(
        endpoint: &Endpoint,
        topic: &str,
        config: &ProducerConfig,
        poller: &Poller,
        clock: Clock,
        seed: u64,
    ) -> Result<Self, ClientError> {
        let mut producer = Self::new(endpoint, topic, config, poller, clock, seed)?;
        for link in &mut producer.links {
            link.dial(&producer.router, poller)?;
        }
        Ok(producer)
    }

    /// Blocks until the topic has leaders. A leader is connected once there is something to send to it. A
    /// transactional producer takes records only once it is ready.
    pub fn new(
        endpoint: &Endpoint,
        topic: &str,
        config: &ProducerConfig,
        poller: &Poller,
        clock: Clock,
        seed: u64,
    ) -> Result<Self, ClientError> {
        config.check()?;
        let mut admin = Admin::connect(endpoint)?;
        let mut router = Router::new(&mut admin, topic, config.max_block)?;
        let mut identity = None;
        let mut transactions = None;
        if let Some(asked) = &config.transactions {
            transactions = Some(Box::new(TransactionManager::new(asked, &mut router, poller, seed)?));
        } else if config.idempotence {
            identity = Some(admin.init_producer_id(config.max_block)?);
        }
        let accumulator = Accumulator::new(config.clone(), router.topic().leaders.len(), identity, seed);
        let mut producer = Self {
            accumulator,
            transactions,
            router,
            links: Vec::new(),
            poller: poller.clone(),
            clock,
            next_timeout_check: 0,
        };
        producer.follow_routes();
        Ok(producer)
    }

    /// Stops lingering, for all present and later batches. A transactional producer ends its open transaction instead.
    pub fn flush(&mut self) {
        match &mut self.transactions {
            Some(transactions) => transactions.end(&mut self.accumulator, self.clock.now()),
            None => self.accumulator.flush(),
        }
    }

    pub fn has_open_transaction(&self) -> bool {
        self.transactions.as_ref().is_some_and(|transactions| transactions.is_open())
    }

    /// Drops the unsent records and aborts the open transaction, unless the coordinator has been asked to commit it.
    pub fn abort_transaction(&mut self) {
        if let Some(transactions) = &mut self.transactions {
            self.accumulator.abandon_unsent(|_| true);
            transactions.abort(&mut self.accumulator, self.clock.now());
        }
    }

    /// Assigns the partitions to their current leaders. Links are never removed, since a former leader may still have
    /// responses to send.
    fn follow_routes(&mut self) {
        let led = self.router.by_leader(0..self.accumulator.partitions.len());
        let led =
            led.into_iter().map(|(broker, partitions)| (BrokerLink::find_or_add(&mut self.links, broker), partitions));
        let led = led.collect();
        self.accumulator.route(self.links.len(), led);
    }

    fn read_replies(&mut self, link: usize, listener: &mut impl DeliveryListener) -> io::Result<()> {
        while let Some(connection) = self.links[link].connection()
            && let Some((request, response)) = connection.next_reply::<ProduceRequest>()?
        {
            if response.throttle_time_ms > 0 {
                connection.throttle(response.throttle_time_ms, self.clock.now());
            }
            listener.on_response();
            self.handle_response(request, &response, listener);
        }
        Ok(())
    }

    fn handle_response(&mut self, request: InFlight, response: &ProduceResponse, listener: &mut impl DeliveryListener) {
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
            self.accumulator.handle_result(drained, error.map_or(Ok(()), Err), now, listener);
        }
    }

    fn disconnect(&mut self, link: usize, error: ErrorCode, listener: &mut impl DeliveryListener) {
        let now = self.clock.now();
        for drained in
            self.links[link].disconnect(&mut self.router, now).into_iter().flat_map(|request| request.batches)
        {
            self.accumulator.handle_result(drained, Err(error), now, listener);
        }
    }

    fn check_timeouts(&mut self, now: Nanos, listener: &mut impl DeliveryListener) {
        let timeout = nanos(self.accumulator.config.request_timeout);
        for link in 0..self.links.len() {
            let Some(connection) = self.links[link].connection() else { continue };
            let last_progress = connection.last_progress(now);
            let oldest_sent = connection.in_flight().next().map(|request| request.sent);
            if oldest_sent.is_some_and(|sent| now >= sent.max(last_progress) + timeout) {
                self.disconnect(link, ErrorCode::RequestTimedOut, listener);
            }
        }
        self.accumulator.expire(now, listener);
    }

    /// Sends the ready batches of one link. As in Java, nothing is drained while the last request is not fully written
    /// or too many are in flight.
    fn transmit_on(&mut self, link: usize, listener: &mut impl DeliveryListener) -> Result<Nanos, ClientError> {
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
                Ok(_) => return Ok(self.next_timeout_check),
                Err(_) => {
                    self.disconnect(link, ErrorCode::NetworkException, listener);
                    continue;
                }
            }
            let ready_at = ready_at.max(connection.throttled_until());
            if ready_at > now {
                return Ok(ready_at);
            }
            self.send_request(link, now, listener)?;
            if self.accumulator.config.acks == Acks::None {
                // With acks=0 no response wakes the caller, so it is told to come back for the memory that was freed.
                let connection = self.links[link].connection().expect("it has just been used");
                return Ok(if connection.flush().unwrap_or(true) { now } else { self.next_timeout_check });
            }
        }
    }

    fn send_request(
        &mut self,
        link: usize,
        now: Nanos,
        listener: &mut impl DeliveryListener,
    ) -> Result<(), ClientError> {
        let (batches, partitions): (Vec<_>, Vec<_>) = (self.accumulator.drain(link, now).into_iter())
            .map(|(drained, bytes)| {
                let data =
                    PartitionProduceData::default().with_index(drained.partition as i32).with_records(Some(bytes));
                (drained, data)
            })
            .unzip();
        let topic = self.router.topic();
        let config = &self.accumulator.config;
        let topic = TopicProduceData::default().with_name(topic.name.clone()).with_topic_id(topic.id);
        let request = ProduceRequest::default()
            .with_transactional_id(self.transactions.as_ref().map(|transactions| transactions.id().clone()))
            .with_acks(config.acks as i16)
            .with_timeout_ms(milliseconds(config.request_timeout))
            .with_topic_data(vec![topic.with_partition_data(partitions)]);
        let connection = self.links[link].connection().expect("only a connected link is drained");
        let transaction = self.accumulator.transaction.as_ref();
        let newest_version = transaction.map_or(i16::MAX, |transaction| transaction.protocol.newest_produce_version());
        let encoded = connection.encode_up_to(&request, newest_version)?;
        drop(request);
        if config.acks == Acks::None {
            connection.queue(encoded, None);
            listener.on_response();
            let now = self.clock.now();
            for drained in batches {
                self.accumulator.handle_result(drained, Ok(()), now, listener);
            }
        } else {
            connection.queue(encoded, Some(InFlight { sent: now, batches }));
        }
        Ok(())
    }
}

impl Producer for NativeProducer {
    #[inline]
    fn send<'v>(&mut self, record: &ProducerRecord<'_>, value: impl Fn(usize) -> &'v [u8]) -> Result<usize, SendError> {
        if self.transactions.as_ref().is_some_and(|transactions| !transactions.takes_records()) {
            return Err(SendError::BufferFull);
        }
        let slot = self.accumulator.append(record, self.clock.timestamp_ms(record.now), value)?;
        if let Some(transactions) = &mut self.transactions {
            transactions.on_record(&mut self.accumulator, record.now);
        }
        Ok(slot)
    }

    fn is_ready(&self) -> bool {
        self.transactions.is_none() || self.accumulator.transaction.is_some()
    }

    fn will_abort(&self) -> bool {
        self.transactions.as_ref().is_some_and(|transactions| transactions.will_abort())
    }

    fn slots(&self) -> usize {
        self.accumulator.partitions.len()
    }

    fn receive(&mut self, listener: &mut impl DeliveryListener) -> Result<(), ClientError> {
        for link in 0..self.links.len() {
            if self.read_replies(link, listener).is_err() {
                self.disconnect(link, ErrorCode::NetworkException, listener);
            }
        }
        let now = self.clock.now();
        if self.router.refresh(now) {
            self.follow_routes();
        }
        if now >= self.next_timeout_check {
            self.next_timeout_check = now + TIMEOUT_CHECK_INTERVAL;
            self.check_timeouts(now, listener);
        }
        match &mut self.transactions {
            Some(transactions) => transactions.receive(&mut self.accumulator, now, listener),
            None => Ok(()),
        }
    }

    fn transmit(&mut self, listener: &mut impl DeliveryListener) -> Result<Nanos, ClientError> {
        let mut next_call = self.next_timeout_check;
        if let Some(transactions) = &mut self.transactions {
            let now = self.clock.now();
            next_call = next_call.min(transactions.transmit(&mut self.accumulator, &mut self.router, now)?);
        }
        for link in 0..self.links.len() {
            next_call = next_call.min(self.transmit_on(link, listener)?);
        }
        Ok(next_call.min(self.router.next_call(self.clock.now())))
    }

    fn abandon_unsent(&mut self) {
        // Records that wait for a dead leader are kept, or a run could end well before the outage limit reports the
        // failure.
        self.accumulator.abandon_unsent(|link| self.links[link].is_up());
        if let Some(transactions) = &mut self.transactions {
            transactions.end(&mut self.accumulator, self.clock.now());
        }
    }

    fn is_idle(&self) -> bool {
        self.oldest_incomplete().is_none() && !self.has_open_transaction()
    }

    fn oldest_incomplete(&self) -> Option<Nanos> {
        let queued = self.accumulator.partitions.iter().filter_map(PartitionQueue::oldest_incomplete).min();
        // With acks=0 a batch completes before the socket has taken all of it.
        queued.or_else(|| self.links.iter().any(BrokerLink::has_unwritten).then(|| self.clock.now()))
    }

    fn check_outage(&mut self, outage_limits: OutageLimits) -> Result<(), ClientError> {
        self.router.check_outage(self.clock.now(), outage_limits)
    }
}
