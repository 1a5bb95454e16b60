//! Settings that no run can satisfy, refused before anything is sent.

use std::fmt;

use crate::{Acks, Clients, Keys, LoadError, Payload, ProducerConfig, Replay, STAMP_BYTES, Traffic, Workload};

/// Producers, and consumers, over all topics.
const MAX_CLIENTS: u64 = 10_000;
const MAX_BATCH_BYTES: usize = 64 << 20;
const MAX_RATE: u64 = 1_000_000_000;
/// A batch header and the largest framing of one record with a key.
const RECORD_OVERHEAD_BYTES: usize = 100;

fn require(condition: bool, problem: impl fmt::Display) -> Result<(), LoadError> {
    if condition { Ok(()) } else { Err(LoadError::Invalid(problem.to_string())) }
}

impl Workload {
    pub fn check(&self) -> Result<(), LoadError> {
        require(!self.topics.is_empty(), "a run needs a topic")?;
        require(!self.duration.is_zero(), "the duration must be above zero")?;
        require(self.max_bytes > 0, "the byte budget must be above zero")?;
        match &self.traffic {
            Traffic::Clients(clients) => clients.check(self),
            Traffic::Replay(replay) => replay.check(),
        }
    }
}

impl Clients {
    fn check(&self, workload: &Workload) -> Result<(), LoadError> {
        self.producer.check()?;
        let topics = workload.topics.len() as u64;
        let consumers = (u64::from(self.consumers_per_set) * u64::from(self.consumer_sets)).saturating_mul(topics);
        let producers = topics * u64::from(self.producers_per_topic);
        require((1..=MAX_CLIENTS).contains(&producers), format_args!("a run takes 1 to {MAX_CLIENTS} producers"))?;
        require(consumers <= MAX_CLIENTS, format_args!("a run takes at most {MAX_CLIENTS} consumers"))?;
        require(
            self.rate.is_none_or(|rate| (1..=MAX_RATE).contains(&rate)),
            format_args!("the rate must be from 1 to {MAX_RATE} records a second, or max"),
        )?;
        require(self.backlog_bytes == 0 || consumers > 0, "a backlog needs consumers to drain it")?;
        require(
            self.backlog_bytes < workload.max_bytes,
            format_args!(
                "a backlog of {} bytes does not fit the budget of {}: shrink it, or raise --max-bytes",
                self.backlog_bytes, workload.max_bytes
            ),
        )?;
        match self.keys {
            Keys::None => {}
            Keys::RoundRobin { count } | Keys::Uniform { count } => require(count > 0, "keys must number 1 or more")?,
            Keys::Zipf { count, exponent } => {
                require(
                    count > 0 && exponent > 0.0 && exponent <= 100.0,
                    "Zipf needs keys, and an exponent above 0 and up to 100",
                )?;
            }
        }
        let largest = match &self.payload {
            Payload::Generated { size, compressibility } => {
                require((0.0..=1.0).contains(compressibility), "compressibility must be from 0 to 1")?;
                require(
                    consumers == 0 || *size >= STAMP_BYTES,
                    format_args!("consumers can verify only records of {STAMP_BYTES} bytes or more"),
                )?;
                *size
            }
            Payload::Records(records) => {
                require(!records.is_empty(), "the payload file holds no records")?;
                records.iter().map(Vec::len).max().unwrap_or(0)
            }
        };
        self.producer.check_record_size(largest)
    }
}

impl Replay {
    fn check(&self) -> Result<(), LoadError> {
        let counts = [self.records_per_batch, self.batches_per_request, self.connections, self.in_flight];
        require(!counts.contains(&0), "a replayed shape needs records, batches and connections")
    }
}

impl ProducerConfig {
    pub fn check(&self) -> Result<(), LoadError> {
        require(self.batch_size <= MAX_BATCH_BYTES, "batch.size may be 64 MiB at most")?;
        require(
            self.batch_size <= self.buffer_memory,
            format_args!(
                "batch.size {} is more than buffer.memory {}: raise that in the client's properties",
                self.batch_size, self.buffer_memory
            ),
        )?;
        require(self.max_in_flight > 0, "max.in.flight.requests.per.connection must be 1 or more")?;
        self.check_idempotence()
    }

    pub fn check_record_size(&self, largest: usize) -> Result<(), LoadError> {
        let room = self.max_request_size.min(self.buffer_memory).min(MAX_BATCH_BYTES);
        require(
            largest.saturating_add(RECORD_OVERHEAD_BYTES) <= room,
            format_args!(
                "a record of {largest} bytes and its framing do not fit in {room}: \
                 raise max.request.size and buffer.memory in the client's properties, up to 64 MiB"
            ),
        )
    }

    pub(crate) fn check_idempotence(&self) -> Result<(), LoadError> {
        let allow = |compatible: bool, setting: String| {
            let problem = format_args!("idempotence rules out {setting}: change that, or set enable.idempotence=false");
            require(compatible || !self.idempotence, problem)
        };
        allow(self.max_in_flight <= 5, "max.in.flight.requests.per.connection above 5".to_owned())?;
        allow(self.acks == Acks::All, format!("acks={}", self.acks))?;
        allow(self.retries > 0, "retries=0".to_owned())
    }
}
