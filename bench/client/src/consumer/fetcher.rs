//! Keeps a fetch in flight to each leader, and turns the responses into batches.

use std::{
    collections::{BTreeMap, VecDeque, btree_map::Entry},
    sync::mpsc::{self, Receiver, Sender},
    time::{Duration, Instant},
};

use logwheel_protocol::{
    ErrorCode, Offset,
    batch::{Batch, HEADER_BYTES, whole_batches},
    client::{Routes, TopicRoutes},
    messages::{FetchRequest, FetchResponse, fetch_response::PartitionData},
};

use super::{
    batch::FetchedBatch,
    leader::LeaderConnection,
    lookup::{Found, Lookup},
    options::{ConsumerOptions, TopicFilter},
    worker::Worker,
};
use crate::{
    aborted::AbortedTransactions,
    admin::{Admin, Offsets, TopicPartition, missing_topic},
    error::{ClientError, Result, check_code},
    fetch::fetch_request,
};

const METADATA_INTERVAL: Duration = Duration::from_secs(5);
const RETRY_BACKOFF: Duration = Duration::from_millis(100);
/// A look-up is retried for this long, so that an idle connection that the broker has closed is no outage.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);

enum Reply {
    Found(Result<Found>),
    Fetched { address: String, request: Box<FetchRequest>, response: Result<FetchResponse> },
}

pub(super) struct Fetcher {
    options: ConsumerOptions,
    /// The next fetch of each partition starts here. `EARLIEST` and `LATEST` are still to be looked up.
    offsets: Offsets,
    routes: Routes,
    lookup: Worker<Offsets>,
    next_lookup: Instant,
    /// The workers are kept by their leader's address.
    leaders: BTreeMap<String, Worker<FetchRequest>>,
    replies: Receiver<Reply>,
    reply_sender: Sender<Reply>,
    /// The count of fetches rotates the order of partitions, since the first ones may fill the response.
    fetches: usize,
    resume_at: Instant,
    pub batches: VecDeque<FetchedBatch>,
    /// These offsets have been looked up since the consumer last took them.
    pub new_starts: Offsets,
    pub matching_topics: Option<Vec<String>>,
}

impl Fetcher {
    pub fn new(options: ConsumerOptions, admin: Admin, filter: Option<TopicFilter>) -> Result<Self> {
        let (reply_sender, replies) = mpsc::channel();
        let isolation_level = options.config.isolation_level;
        let mut lookup = Lookup { admin: admin.with_timeout(LOOKUP_TIMEOUT), isolation_level, filter };
        Ok(Self {
            options,
            offsets: Offsets::new(),
            routes: Routes::default(),
            lookup: Worker::spawn("metadata", reply_sender.clone(), move |asked| Reply::Found(lookup.find(&asked)))?,
            next_lookup: Instant::now(),
            leaders: BTreeMap::new(),
            replies,
            reply_sender,
            fetches: 0,
            resume_at: Instant::now(),
            batches: VecDeque::new(),
            new_starts: Offsets::new(),
            matching_topics: None,
        })
    }

    /// Starts to read a partition. Without an offset, `auto.offset.reset` decides where.
    pub fn seek(&mut self, partition: TopicPartition, offset: Option<Offset>) -> Result<()> {
        let offset = offset.or(self.options.offset_reset).ok_or_else(|| {
            ClientError::NotFound(format!("{partition} has no valid offset to start at, and auto.offset.reset is none"))
        })?;
        self.offsets.insert(partition, offset);
        self.next_lookup = Instant::now();
        Ok(())
    }

    pub fn retain(&mut self, is_kept: impl Fn(&TopicPartition) -> bool) {
        self.offsets.retain(|partition, _| is_kept(partition));
        self.new_starts.retain(|partition, _| is_kept(partition));
        self.batches.retain(|batch| is_kept(&batch.partition));
    }

    /// Waits for one reply. The next fetch goes out at once, so that it is under way while the batches are processed.
    pub fn receive(&mut self, timeout: Duration) -> Result<()> {
        self.send()?;
        match self.replies.recv_timeout(timeout) {
            Ok(Reply::Found(found)) => {
                self.lookup.is_busy = false;
                found.and_then(|found| self.accept_lookup(found))
            }
            Ok(Reply::Fetched { address, request, response }) => {
                self.leaders.entry(address).and_modify(|worker| worker.is_busy = false);
                response.and_then(|response| self.accept_fetch(&request, &response))
            }
            Err(_) => return Ok(()),
        }
        .or_else(|error| self.retry_after(error))?;
        self.send()
    }

    fn retry_after(&mut self, error: ClientError) -> Result<()> {
        if !error.is_transient() || error.code().is_some_and(|code| !is_transient(code)) {
            return Err(error);
        }
        // A retriable code is routine while leaders move, so it is not reported.
        if !error.is_retriable() {
            (self.options.on_outage)(&error);
        }
        self.look_up_soon();
        Ok(())
    }

    fn look_up_soon(&mut self) {
        self.next_lookup = self.next_lookup.min(Instant::now() + RETRY_BACKOFF);
    }

    fn send(&mut self) -> Result<()> {
        let now = Instant::now();
        if now >= self.next_lookup && !self.lookup.is_busy {
            self.next_lookup = now + METADATA_INTERVAL;
            self.lookup.start(self.offsets.clone());
        }
        if now < self.resume_at {
            return Ok(());
        }
        for (address, request) in self.requests() {
            let worker = match self.leaders.entry(address.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let mut connection = LeaderConnection::new(self.options.clone(), address.clone());
                    new.insert(Worker::spawn("fetcher", self.reply_sender.clone(), move |request| Reply::Fetched {
                        address: address.clone(),
                        response: connection.fetch(&request),
                        request: Box::new(request),
                    })?)
                }
            };
            worker.start(request);
            self.fetches += 1;
        }
        Ok(())
    }

    /// Returns a request for each leader that has none in flight.
    fn requests(&self) -> BTreeMap<String, FetchRequest> {
        let mut requests = BTreeMap::new();
        let known = self.offsets.iter().filter(|(_, offset)| **offset >= 0);
        let by_topic =
            TopicPartition::by_topic(known.map(|(partition, offset)| (partition, (partition.index as usize, *offset))));
        for (broker, address) in &self.routes.brokers {
            let address = address.to_string();
            if self.leaders.get(&address).is_some_and(|worker| worker.is_busy) {
                continue;
            }
            let mut parts = self.routes.topics.iter().filter_map(|topic| {
                let positions = by_topic.get(topic.name.as_str())?.iter().copied();
                let mut led: Vec<_> =
                    positions.filter(|(index, _)| leader_of(topic, *index) == Some(*broker)).collect();
                let first = (self.fetches / by_topic.len()).checked_rem(led.len())?;
                led.rotate_left(first);
                Some(fetch_request(topic, &self.options.config, led.into_iter()))
            });
            let Some(mut request) = parts.next() else { continue };
            request.topics.extend(parts.flat_map(|part| part.topics));
            let first = self.fetches % request.topics.len();
            request.topics.rotate_left(first);
            requests.insert(address, request);
        }
        requests
    }

    fn accept_lookup(&mut self, Found { routes, starts, matching_topics }: Found) -> Result<()> {
        self.routes = routes;
        self.matching_topics = matching_topics;
        for (partition, start) in starts {
            if let Some(offset @ ..0) = self.offsets.get_mut(&partition) {
                *offset = start;
                self.new_starts.insert(partition, start);
            }
        }
        let is_served = |(partition, offset): (&TopicPartition, &Offset)| {
            let topic = self.routes.topic(&partition.topic);
            *offset >= 0 && topic.is_some_and(|topic| leader_of(topic, partition.index as usize).is_some())
        };
        if !self.offsets.iter().all(is_served) {
            self.look_up_soon();
        }
        for topic in &self.routes.topics {
            match topic.error {
                // A subscription by a filter is about to drop the topic.
                Some(ErrorCode::UnknownTopicOrPartition) if self.matching_topics.is_some() => {}
                Some(ErrorCode::UnknownTopicOrPartition) => (self.options.on_outage)(&missing_topic(&topic.name)),
                Some(code) if !code.is_retriable() => {
                    return Err(ClientError::refused(format!("describe topic '{}'", topic.name.as_str()), code, None));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn accept_fetch(&mut self, request: &FetchRequest, response: &FetchResponse) -> Result<()> {
        let mut must_back_off = response.error_code != 0;
        for topic in &response.responses {
            // From version 13 on, a response names a topic only by its id (KIP-516).
            let asked = request.topics.iter().find(|asked| {
                if topic.topic_id.is_nil() { asked.topic == topic.topic } else { asked.topic_id == topic.topic_id }
            });
            let Some(asked) = asked else { continue };
            let asked_offsets: BTreeMap<_, _> =
                asked.partitions.iter().map(|asked| (asked.partition, asked.fetch_offset)).collect();
            for data in &topic.partitions {
                let partition = TopicPartition::new(&asked.topic, data.partition_index);
                // The partition may have been revoked meanwhile, or read on from a new leader.
                let Some(&offset) = self.offsets.get(&partition) else { continue };
                if asked_offsets.get(&partition.index) != Some(&offset) {
                    continue;
                }
                match ErrorCode::try_from_code(data.error_code) {
                    None => self.accept_records(partition, offset, data)?,
                    Some(ErrorCode::OffsetOutOfRange) => {
                        (self.options.on_out_of_range)(&partition, offset);
                        self.seek(partition, None)?;
                    }
                    Some(code) if is_transient(code) => must_back_off = true,
                    Some(code) => return Err(ClientError::refused(format!("serve {partition}"), code, None)),
                }
            }
        }
        if must_back_off {
            self.resume_at = Instant::now() + RETRY_BACKOFF;
            self.look_up_soon();
        }
        check_code(response.error_code, None, format_args!("serve a fetch"))
    }

    fn accept_records(&mut self, partition: TopicPartition, asked: Offset, data: &PartitionData) -> Result<()> {
        let Some(records) = &data.records else { return Ok(()) };
        let mut aborted = AbortedTransactions::new(data.aborted_transactions.as_deref().unwrap_or_default());
        let mut next_offset = asked;
        for batch in whole_batches(records) {
            let is_hidden = !aborted.should_deliver(&batch);
            if batch.last_offset() >= next_offset {
                let owned = Batch::new(records.slice_ref(batch.bytes())).expect("these bytes are a batch");
                let partition = partition.clone();
                self.batches.push_back(FetchedBatch { partition, batch: owned, first_offset: next_offset, is_hidden });
                next_offset = batch.last_offset() + 1;
            }
        }
        if records.len() >= HEADER_BYTES && Batch::new(&records[..]).is_none() {
            return Err(ClientError::Protocol(format!(
                "what follows offset {asked} in {partition} is no batch in format 2"
            )));
        }
        self.offsets.insert(partition, next_offset);
        Ok(())
    }
}

/// Kafka calls CORRUPT_MESSAGE retriable for the sake of producers, but a damaged log stays damaged.
fn is_transient(code: ErrorCode) -> bool {
    code.is_retriable() && code != ErrorCode::CorruptMessage
}

fn leader_of(topic: &TopicRoutes, partition: usize) -> Option<i32> {
    *topic.leaders.get(partition)?
}
