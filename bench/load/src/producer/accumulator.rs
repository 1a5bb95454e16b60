//! The Java producer's batching rules, with no I/O: what fits in a batch, when a broker is ready, what a request takes.

use std::collections::BTreeMap;

use bytes::Bytes;
use logwheel_protocol::{Codec, batch::BatchBuilder};

use super::{
    Outgoing, Refused,
    batch::{PendingBatch, size_upper_bound},
    partition::Partition,
    partitioner::{Sticky, partition_of_key},
};
use crate::{
    Departure, ProducerConfig,
    clock::{NEVER, Nanos, nanos},
};

/// Java's estimate of the compression ratio falls slowly and rises fast.
const RATIO_FALL: f32 = 0.005;
const RATIO_RISE: f32 = 0.05;

pub(super) struct Accumulator {
    pub config: ProducerConfig,
    pub partitions: Vec<Partition>,
    /// In step with the producer's links.
    leaders: Vec<Leader>,
    sticky: Sticky,
    free_bytes: usize,
    /// A record waits for memory, which cancels lingering.
    starved: bool,
    flushing: bool,
    pub expected_ratio: f32,
    spare_buffers: Vec<Vec<u8>>,
}

struct Leader {
    partitions: Vec<usize>,
    cursor: usize,
    /// No batch is ready before this. It spares a scan of all partitions for each record.
    quiet_until: Nanos,
}

pub(super) struct Drained {
    pub partition: usize,
    pub batch: PendingBatch,
}

impl Accumulator {
    pub fn new(config: ProducerConfig, partitions: usize, producer: Option<(i64, i16)>, seed: u64) -> Self {
        Self {
            partitions: (0..partitions).map(|_| Partition::new(producer)).collect(),
            leaders: Vec::new(),
            sticky: Sticky::new(partitions, config.batch_size, config.adaptive_partitioning, seed),
            free_bytes: config.buffer_memory,
            starved: false,
            flushing: false,
            expected_ratio: 1.0,
            spare_buffers: Vec::new(),
            config,
        }
    }

    /// Sets the partitions that each of `links` leads.
    pub fn route(&mut self, links: usize, mut led: BTreeMap<usize, Vec<usize>>) {
        let former: Vec<_> = self.partitions.iter_mut().map(|partition| partition.link.take()).collect();
        self.leaders.clear();
        for link in 0..links {
            let partitions = led.remove(&link).unwrap_or_default();
            partitions.iter().for_each(|partition| self.partitions[*partition].link = Some(link));
            self.leaders.push(Leader { partitions, cursor: 0, quiet_until: 0 });
        }
        let moved = self.partitions.iter_mut().zip(former).filter(|(partition, former)| partition.link != *former);
        moved.for_each(|(partition, _)| partition.leader_changed());
    }

    #[inline]
    pub fn append<'v>(
        &mut self,
        record: &Outgoing<'_>,
        timestamp_ms: i64,
        value: impl Fn(usize) -> &'v [u8],
    ) -> Result<usize, Refused> {
        let key = record.key.filter(|_| !self.config.ignore_keys);
        let keyed = key.map(|key| partition_of_key(key, self.partitions.len()));
        let (index, grown_bytes) = loop {
            let index = keyed.unwrap_or_else(|| self.sticky_partition());
            if let Some(batch) = self.partitions[index].queue.back_mut() {
                let before = batch.estimated_bytes();
                if batch.try_append(record, value(index), timestamp_ms) {
                    let grown_bytes = batch.estimated_bytes() - before;
                    if batch.is_full() {
                        self.look_again(index, 0);
                    }
                    break (index, grown_bytes);
                }
                self.look_again(index, 0);
            }
            // A batch that has just overflowed may end the sticky turn.
            if keyed.is_some() || self.sticky_partition() == index {
                break (index, self.open_batch(index, record, value(index), timestamp_ms)?);
            }
        };
        self.partitions[index].appended_records += 1;
        if keyed.is_none() {
            self.sticky.produced(grown_bytes, &self.partitions);
        }
        self.starved = false;
        Ok(index)
    }

    #[inline]
    fn sticky_partition(&mut self) -> usize {
        self.sticky.produced(0, &self.partitions);
        self.sticky.partition
    }

    /// Returns the new batch's size.
    fn open_batch(
        &mut self,
        index: usize,
        record: &Outgoing<'_>,
        value: &[u8],
        timestamp_ms: i64,
    ) -> Result<usize, Refused> {
        let upper_bound = size_upper_bound(record, value);
        if upper_bound > self.config.max_request_size.min(self.config.buffer_memory) {
            return Err(Refused::TooLarge);
        }
        let reserved_bytes = upper_bound.max(self.config.batch_size);
        if reserved_bytes > self.free_bytes {
            self.starved = true;
            self.leaders.iter_mut().for_each(|leader| leader.quiet_until = 0);
            return Err(Refused::NoMemory);
        }
        self.free_bytes -= reserved_bytes;
        let builder = BatchBuilder::new(self.spare_buffers.pop().unwrap_or_default(), timestamp_ms);
        let ratio = (self.config.compression != Codec::None).then_some(self.expected_ratio);
        let position = self.partitions[index].appended_records;
        let mut batch = PendingBatch::open(builder, ratio, reserved_bytes, position, record.now);
        batch.try_append(record, value, timestamp_ms);
        let bytes = batch.estimated_bytes();
        self.look_again(index, if batch.is_full() { 0 } else { record.now + self.linger() });
        self.partitions[index].queue.push_back(batch);
        Ok(bytes)
    }

    fn linger(&self) -> Nanos {
        if self.flushing { 0 } else { nanos(self.config.linger) }
    }

    /// From now on, no batch lingers.
    pub fn flush(&mut self) {
        self.flushing = true;
        self.leaders.iter_mut().for_each(|leader| leader.quiet_until = 0);
    }

    /// The partition may have a ready batch at `time`.
    pub fn look_again(&mut self, partition: usize, time: Nanos) {
        if let Some(link) = self.partitions[partition].link {
            self.leaders[link].quiet_until = self.leaders[link].quiet_until.min(time);
        }
    }

    /// When the link's broker has a ready batch, as things stand. `now` or earlier means that it has one.
    pub fn ready_at(&mut self, link: usize, now: Nanos) -> Nanos {
        if self.leaders[link].quiet_until <= now {
            let linger = if self.starved { 0 } else { self.linger() };
            let mut earliest = NEVER;
            for partition in &self.leaders[link].partitions {
                if let Some(head) = self.partitions[*partition].head(self.config.max_in_flight == 1) {
                    earliest = earliest.min(if head.is_full() { head.retry_at } else { head.created + linger });
                    if earliest <= now {
                        break;
                    }
                }
            }
            self.leaders[link].quiet_until = earliest;
        }
        self.leaders[link].quiet_until
    }

    /// Takes the first batch of every partition on the broker, ready or not, as far as one request holds them.
    pub fn drain(&mut self, link: usize, now: Nanos) -> Vec<(Drained, Bytes)> {
        let (mut drained, mut request_bytes) = (Vec::new(), 0);
        let (start, count) = (self.leaders[link].cursor, self.leaders[link].partitions.len());
        for cursor in (start..count).chain(0..start) {
            self.leaders[link].cursor = cursor;
            let partition = self.leaders[link].partitions[cursor];
            let head = self.partitions[partition].head(self.config.max_in_flight == 1);
            let Some(head) = head.filter(|head| head.retry_at <= now) else { continue };
            if request_bytes + head.estimated_bytes() > self.config.max_request_size && !drained.is_empty() {
                break;
            }
            let departure = self.departure(head, now);
            let mut batch = self.partitions[partition].take_head();
            let bytes = batch.close(self.config.compression, departure, now);
            self.learn_ratio(&batch);
            request_bytes += bytes.len();
            drained.push((Drained { partition, batch }, bytes));
        }
        drained
    }

    fn departure(&self, batch: &PendingBatch, now: Nanos) -> Departure {
        if batch.is_full() {
            Departure::Full
        } else if now >= batch.created + self.linger() {
            Departure::Linger
        } else if self.starved {
            Departure::Memory
        } else {
            Departure::PulledAlong
        }
    }

    fn learn_ratio(&mut self, batch: &PendingBatch) {
        let Some(shipment) = batch.shipment().filter(|_| batch.attempts == 1) else { return };
        let header = logwheel_protocol::batch::HEADER_BYTES;
        let observed = (shipment.wire_bytes - header) as f32 / (shipment.uncompressed_bytes - header) as f32;
        let step = if observed > self.expected_ratio { RATIO_RISE } else { -RATIO_FALL };
        if observed != self.expected_ratio {
            self.expected_ratio = observed.max(self.expected_ratio + step);
        }
    }

    /// Returns a settled or abandoned batch's memory.
    pub fn release(&mut self, batch: PendingBatch) {
        self.free_bytes += batch.reserved_bytes;
        if batch.reserved_bytes > 0 {
            self.spare_buffers.push(batch.into_buffer());
        }
    }
}
