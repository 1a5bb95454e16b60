//! The batching rules of Java's RecordAccumulator, with no I/O: what fits in a batch, when a broker is ready, and what
//! a request takes.

use std::collections::BTreeMap;

use bytes::Bytes;
use logwheel_protocol::{Codec, batch::BatchBuilder};

use super::{
    batch::{ProducerBatch, size_upper_bound},
    interface::{ProducerRecord, SendError, SendReason},
    partition::PartitionQueue,
    partitioner::{StickyPartitioner, partition_of_key},
    transaction_partitions::TransactionPartitions,
};
use crate::{
    clock::{NEVER, Nanos, nanos},
    config::ProducerConfig,
};

/// Java's estimate of the compression ratio falls slowly and rises fast.
const RATIO_FALL: f32 = 0.005;
const RATIO_RISE: f32 = 0.05;

pub(super) struct Accumulator {
    pub config: ProducerConfig,
    pub partitions: Vec<PartitionQueue>,
    /// These have the same indexes as the producer's links.
    leaders: Vec<LeaderPartitions>,
    sticky: StickyPartitioner,
    free_bytes: usize,
    /// Set while a record waits for buffer memory, which cancels lingering.
    is_exhausted: bool,
    flushing: bool,
    pub expected_ratio: f32,
    spare_buffers: Vec<Vec<u8>>,
    /// Present once a transactional producer has its producer id.
    pub transaction: Option<TransactionPartitions>,
}

struct LeaderPartitions {
    partitions: Vec<usize>,
    cursor: usize,
    /// No batch for this leader is ready before this time. It saves a scan of all partitions for each record.
    not_ready_before: Nanos,
}

pub(super) struct DrainedBatch {
    pub partition: usize,
    pub batch: ProducerBatch,
}

impl Accumulator {
    pub fn new(config: ProducerConfig, partitions: usize, producer: Option<(i64, i16)>, seed: u64) -> Self {
        Self {
            partitions: (0..partitions).map(|_| PartitionQueue::new(producer)).collect(),
            leaders: Vec::new(),
            sticky: StickyPartitioner::new(partitions, config.batch_size, config.adaptive_partitioning, seed),
            free_bytes: config.buffer_memory,
            is_exhausted: false,
            flushing: false,
            expected_ratio: 1.0,
            spare_buffers: Vec::new(),
            transaction: None,
            config,
        }
    }

    /// Assigns partitions to leaders. `led` lists the partitions of each link, by the link's index.
    pub fn route(&mut self, links: usize, mut led: BTreeMap<usize, Vec<usize>>) {
        let former: Vec<_> = self.partitions.iter_mut().map(|partition| partition.link.take()).collect();
        self.leaders.clear();
        for link in 0..links {
            let partitions = led.remove(&link).unwrap_or_default();
            partitions.iter().for_each(|partition| self.partitions[*partition].link = Some(link));
            self.leaders.push(LeaderPartitions { partitions, cursor: 0, not_ready_before: 0 });
        }
        let moved = self.partitions.iter_mut().zip(former).filter(|(partition, former)| partition.link != *former);
        moved.for_each(|(partition, _)| partition.leader_changed());
    }

    #[inline]
    pub fn append<'v>(
        &mut self,
        record: &ProducerRecord<'_>,
        timestamp_ms: i64,
        value: impl Fn(usize) -> &'v [u8],
    ) -> Result<usize, SendError> {
        let key = if self.config.ignore_keys { None } else { record.key };
        let keyed = key.map(|key| partition_of_key(key, self.partitions.len()));
        let (index, grown_bytes) = loop {
            let index = keyed.unwrap_or_else(|| self.sticky_partition());
            if let Some(batch) = self.partitions[index].queue.back_mut() {
                let before = batch.estimated_bytes();
                if batch.try_append(record, value(index), timestamp_ms) {
                    let grown_bytes = batch.estimated_bytes() - before;
                    if batch.is_full() {
                        self.recheck_at(index, 0);
                    }
                    break (index, grown_bytes);
                }
                self.recheck_at(index, 0);
            }
            // A batch that has just overflowed may have made the sticky partitioner switch.
            if keyed.is_some() || self.sticky_partition() == index {
                break (index, self.open_batch(index, record, value(index), timestamp_ms)?);
            }
        };
        self.partitions[index].appended_records += 1;
        if keyed.is_none() {
            self.sticky.produced(grown_bytes, &self.partitions);
        }
        self.is_exhausted = false;
        Ok(index)
    }

    #[inline]
    fn sticky_partition(&mut self) -> usize {
        self.sticky.produced(0, &self.partitions);
        self.sticky.partition
    }

    /// Starts a new batch with this record, and returns the batch's size.
    fn open_batch(
        &mut self,
        index: usize,
        record: &ProducerRecord<'_>,
        value: &[u8],
        timestamp_ms: i64,
    ) -> Result<usize, SendError> {
        let upper_bound = size_upper_bound(record, value);
        if upper_bound > self.config.max_request_size.min(self.config.buffer_memory) {
            return Err(SendError::TooLarge);
        }
        let reserved_bytes = upper_bound.max(self.config.batch_size);
        if reserved_bytes > self.free_bytes {
            self.is_exhausted = true;
            self.leaders.iter_mut().for_each(|leader| leader.not_ready_before = 0);
            return Err(SendError::BufferFull);
        }
        self.free_bytes -= reserved_bytes;
        let builder = BatchBuilder::new(self.spare_buffers.pop().unwrap_or_default(), timestamp_ms);
        let ratio = (self.config.compression != Codec::None).then_some(self.expected_ratio);
        let position = self.partitions[index].appended_records;
        let mut batch = ProducerBatch::open(builder, ratio, reserved_bytes, position, record.now);
        if let Some(transaction) = &mut self.transaction {
            transaction.include(index, &mut self.partitions[index]);
            batch.is_transactional = true;
        }
        batch.try_append(record, value, timestamp_ms);
        let bytes = batch.estimated_bytes();
        self.recheck_at(index, if batch.is_full() { 0 } else { record.now + self.linger() });
        self.partitions[index].queue.push_back(batch);
        Ok(bytes)
    }

    fn linger(&self) -> Nanos {
        if self.flushing { 0 } else { nanos(self.config.linger) }
    }

    /// Stops lingering, for all present and later batches.
    pub fn flush(&mut self) {
        self.flushing = true;
        self.leaders.iter_mut().for_each(|leader| leader.not_ready_before = 0);
    }

    /// Undoes [`Self::flush`].
    pub fn resume_lingering(&mut self) {
        self.flushing = false;
    }

    /// Notes that the partition may have a ready batch at `time`.
    #[inline]
    pub fn recheck_at(&mut self, partition: usize, time: Nanos) {
        if let Some(link) = self.partitions[partition].link {
            self.leaders[link].not_ready_before = self.leaders[link].not_ready_before.min(time);
        }
    }

    /// Returns when the link's broker will have a ready batch. A time up to `now` means that it has one.
    pub fn ready_at(&mut self, link: usize, now: Nanos) -> Nanos {
        if self.leaders[link].not_ready_before <= now {
            let linger = if self.is_exhausted { 0 } else { self.linger() };
            let mut earliest = NEVER;
            for partition in &self.leaders[link].partitions {
                if let Some(head) = self.partitions[*partition].head(self.config.max_in_flight == 1) {
                    earliest = earliest.min(if head.is_full() { head.retry_at } else { head.created + linger });
                    if earliest <= now {
                        break;
                    }
                }
            }
            self.leaders[link].not_ready_before = earliest;
        }
        self.leaders[link].not_ready_before
    }

    /// Takes the first batch of every partition on the broker, ready or not, as far as one request holds them.
    pub fn drain(&mut self, link: usize, now: Nanos) -> Vec<(DrainedBatch, Bytes)> {
        let mut drained = Vec::new();
        let mut request_bytes = 0;
        let start = self.leaders[link].cursor;
        let count = self.leaders[link].partitions.len();
        for cursor in (start..count).chain(0..start) {
            self.leaders[link].cursor = cursor;
            let partition = self.leaders[link].partitions[cursor];
            let head = self.partitions[partition].head(self.config.max_in_flight == 1);
            let Some(head) = head.filter(|head| head.retry_at <= now) else { continue };
            if request_bytes + head.estimated_bytes() > self.config.max_request_size && !drained.is_empty() {
                break;
            }
            let send_reason = self.send_reason(head, now);
            let mut batch = self.partitions[partition].take_head();
            if let Some(transaction) = &mut self.transaction {
                transaction.is_ongoing = true;
            }
            let bytes = batch.close(self.config.compression, send_reason, now);
            self.learn_ratio(&batch);
            request_bytes += bytes.len();
            drained.push((DrainedBatch { partition, batch }, bytes));
        }
        drained
    }

    fn send_reason(&self, batch: &ProducerBatch, now: Nanos) -> SendReason {
        if batch.is_full() {
            SendReason::Full
        } else if self.flushing && batch.is_transactional {
            SendReason::TransactionEnd
        } else if now >= batch.created + self.linger() {
            SendReason::Linger
        } else if self.is_exhausted {
            SendReason::Memory
        } else {
            SendReason::PulledAlong
        }
    }

    fn learn_ratio(&mut self, batch: &ProducerBatch) {
        if batch.attempts > 1 {
            return;
        }
        let Some(sent_batch) = batch.sent_batch() else { return };
        let header = logwheel_protocol::batch::HEADER_BYTES;
        let observed = (sent_batch.wire_bytes - header) as f32 / (sent_batch.uncompressed_bytes - header) as f32;
        let step = if observed > self.expected_ratio { RATIO_RISE } else { -RATIO_FALL };
        if observed != self.expected_ratio {
            self.expected_ratio = observed.max(self.expected_ratio + step);
        }
    }

    /// Gives a completed or abandoned batch's memory back to the pool.
    pub fn release(&mut self, batch: ProducerBatch) {
        self.free_bytes += batch.reserved_bytes;
        if batch.reserved_bytes > 0 {
            self.spare_buffers.push(batch.into_buffer());
        }
    }
}
