//! What a producer of any make offers to the code that feeds it and counts for it.

use logwheel_protocol::ErrorCode;

use crate::{Departure, LoadError, Patience, STAMP_BYTES, clock::Nanos};

/// A producer for one topic. Its caller loops: `receive`, `send` what is due, `transmit`, wait.
pub trait Sender {
    /// Takes a record, and returns the lane whose `value` it used. A lane stands for a partition where the producer
    /// knows it, so that the caller can keep a batch's values distinct.
    fn send<'v>(&mut self, record: &Outgoing<'_>, value: impl Fn(usize) -> &'v [u8]) -> Result<usize, Refused>;

    fn lanes(&self) -> usize;

    /// False while it is still setting itself up, which would hold up its first records.
    fn is_ready(&self) -> bool {
        true
    }

    /// Reports what has been settled since the last call.
    fn receive(&mut self, sink: &mut impl Sink) -> Result<(), LoadError>;

    /// Sends what is ready, and returns when to call again at the latest.
    fn transmit(&mut self, sink: &mut impl Sink) -> Result<Nanos, LoadError>;

    /// May forget, without reporting them, the records that no broker can have seen.
    fn abandon_unsent(&mut self);

    /// The earliest intended time among the records that are not settled.
    fn oldest_unsettled(&self) -> Option<Nanos>;

    /// Fails once the cluster, or a leader that is needed, has been out of reach for too long.
    fn check_outage(&mut self, patience: Patience) -> Result<(), LoadError>;
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Outgoing<'a> {
    pub key: Option<&'a [u8]>,
    /// As a record holds them, with their count in front. Only the native producer sends them.
    pub headers: Option<&'a [u8]>,
    /// Sends null in place of the value. Only the native producer does.
    pub is_tombstone: bool,
    /// Latency counts from here.
    pub intended: Nanos,
    pub now: Nanos,
    /// Written over the start of the value, and a number that is summed over the records settled together.
    pub stamp: Option<([u8; STAMP_BYTES], u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refused {
    /// Try again once something has been settled.
    NoMemory,
    /// Larger than `max.request.size` or `buffer.memory`.
    TooLarge,
}

pub trait Sink {
    fn settled(&mut self, settled: &Settled<'_>);
    fn request_answered(&mut self) {}
    fn batch_retried(&mut self) {}
    fn batches_sampled(&mut self, _sample: BatchSample) {}
}

/// Some recent batches, from a client that tells of them only now and then. Each went in a request of its own.
#[derive(Clone, Copy, Debug, Default)]
pub struct BatchSample {
    pub batches: u64,
    pub records: u64,
    pub wire_bytes: u64,
}

impl BatchSample {
    pub(crate) fn add(&mut self, other: Self) {
        self.batches += other.batches;
        self.records += other.records;
        self.wire_bytes += other.wire_bytes;
    }
}

/// Records that were acknowledged, or given up, together.
#[derive(Debug)]
pub struct Settled<'a> {
    pub partition: usize,
    pub result: Result<(), ErrorCode>,
    pub now: Nanos,
    pub contents: &'a Contents,
    /// `None` from a client that does not show its batches.
    pub shipment: Option<Shipment>,
}

/// How a batch travelled.
#[derive(Clone, Copy, Debug)]
pub struct Shipment {
    pub departure: Departure,
    /// The first attempt.
    pub sent: Nanos,
    pub wire_bytes: usize,
    pub uncompressed_bytes: usize,
}

/// What is remembered of some records.
#[derive(Clone, Debug, Default)]
pub struct Contents {
    /// Intended times in order, each with its number of records.
    pub intended: Vec<(Nanos, u64)>,
    pub records: u64,
    pub payload_bytes: u64,
    pub(crate) schedule_lag_ns: u128,
    pub(crate) fingerprint: u64,
}

impl Contents {
    #[inline]
    pub(crate) fn add(&mut self, record: &Outgoing<'_>, value_bytes: usize) {
        match self.intended.last_mut() {
            Some((time, count)) if *time == record.intended => *count += 1,
            _ => self.intended.push((record.intended, 1)),
        }
        self.records += 1;
        self.payload_bytes += value_bytes as u64;
        self.schedule_lag_ns += u128::from(record.now - record.intended);
        self.fingerprint = self.fingerprint.wrapping_add(record.stamp.map_or(0, |(_, fingerprint)| fingerprint));
    }

    /// Keeps its memory.
    pub(crate) fn clear(&mut self) {
        self.intended.clear();
        *self = Self { intended: std::mem::take(&mut self.intended), ..Self::default() };
    }

    /// Keeps the first `records`. The sums are divided by count, which is exact once both parts are acknowledged.
    pub(crate) fn split_off(&mut self, records: u64) -> Self {
        let mut times = std::mem::take(&mut self.intended)
            .into_iter()
            .flat_map(|(time, count)| std::iter::repeat_n((time, 1), count as usize));
        self.intended = times.by_ref().take(records as usize).collect();
        let moved = self.records - records;
        let rest = Self {
            intended: times.collect(),
            records: moved,
            payload_bytes: self.payload_bytes * moved / self.records,
            schedule_lag_ns: self.schedule_lag_ns * u128::from(moved) / u128::from(self.records),
            ..Self::default()
        };
        self.records = records;
        self.payload_bytes -= rest.payload_bytes;
        self.schedule_lag_ns -= rest.schedule_lag_ns;
        rest
    }
}
