//! A consumer's partitions, and its work on their records: it verifies each, and spends the process time on it.
//!
//! As in Java, fetched records wait in a buffer, and each poll takes up to `max.poll.records` of them.

use std::collections::{BTreeMap, VecDeque};

use logwheel_client::{AbortedTransactions, ClientError, Nanos};
use logwheel_protocol::{
    Offset,
    batch::{Batch, Records, whole_batches},
    messages::fetch_response::PartitionData,
};

use crate::{
    error::LoadError,
    notice::Event,
    recorder::Recorder,
    source::Stamp,
    verifier::{Ownership, SetPartition},
};

/// The offset of the next record to read, by partition.
pub(super) type Positions = BTreeMap<usize, Offset>;

const MAX_DECOMPRESSED_BYTES: usize = 1 << 30;

pub(super) struct Processor {
    set: usize,
    topic: usize,
    reads_committed: bool,
    pub process_time: Nanos,
    /// Without polls, records are processed as they arrive, which spares the buffer's cost.
    pub uses_polls: bool,
    pub fetch_offsets: BTreeMap<usize, Offset>,
    partitions: BTreeMap<usize, OwnedPartition>,
    buffer: VecDeque<FetchedRecord>,
    /// How many of the buffer's first records the current poll has taken.
    polled: usize,
    /// When the consumer was done with its last record.
    free_at: Nanos,
    /// The time spent on records in the measured period.
    pub processing: Nanos,
    scratch: Vec<u8>,
}

struct OwnedPartition {
    ownership: Ownership,
    /// The readable end of the first fetch that reached it. A consumer that has processed this far has caught up.
    caught_up_offset: Option<Offset>,
    is_end_reported: bool,
}

struct FetchedRecord {
    partition: usize,
    offset: Offset,
    stamp: Stamp,
    value_bytes: usize,
    arrived: Nanos,
}

impl Processor {
    pub fn new(set: usize, topic: usize, reads_committed: bool, process_time: Nanos, uses_polls: bool) -> Self {
        Self {
            set,
            topic,
            reads_committed,
            process_time,
            uses_polls,
            fetch_offsets: BTreeMap::new(),
            partitions: BTreeMap::new(),
            buffer: VecDeque::new(),
            polled: 0,
            free_at: 0,
            processing: 0,
            scratch: Vec::new(),
        }
    }

    pub fn assign(&mut self, positions: Positions, now: Nanos) {
        for (partition, offset) in positions {
            let ownership = Ownership::new(offset, now);
            self.partitions
                .insert(partition, OwnedPartition { ownership, caught_up_offset: None, is_end_reported: false });
            self.fetch_offsets.insert(partition, offset);
        }
    }

    pub fn owned(&self) -> Vec<usize> {
        self.partitions.keys().copied().collect()
    }

    /// Gives up partitions, with their buffered records, and returns how far each was processed.
    pub fn give_up(&mut self, partitions: &[usize], at: Nanos, recorder: &mut Recorder<'_>) -> Positions {
        let mut positions = Positions::new();
        for &partition in partitions {
            let Some(OwnedPartition { mut ownership, .. }) = self.partitions.remove(&partition) else { continue };
            self.fetch_offsets.remove(&partition);
            positions.insert(partition, ownership.position());
            ownership.given_up_at = at;
            recorder
                .totals
                .verifier
                .add_ownership(SetPartition { set: self.set, topic: self.topic, partition }, ownership);
        }
        self.buffer.retain(|record| !positions.contains_key(&record.partition));
        self.polled = self.polled.min(self.buffer.len());
        positions
    }

    pub fn positions_to_commit(&mut self) -> Positions {
        self.partitions
            .iter_mut()
            .map(|(partition, owned)| (*partition, owned.ownership.position_to_commit()))
            .collect()
    }

    /// Takes in one partition's part of a fetch response.
    pub fn accept(&mut self, data: &PartitionData, now: Nanos, recorder: &mut Recorder<'_>) -> Result<(), LoadError> {
        let partition = data.partition_index as usize;
        let Some((owned, fetch_offset)) =
            self.partitions.get_mut(&partition).zip(self.fetch_offsets.get_mut(&partition))
        else {
            return Ok(());
        };
        let (listed, readable_end) = if self.reads_committed {
            (data.aborted_transactions.as_deref().unwrap_or_default(), data.last_stable_offset)
        } else {
            (&[][..], data.high_watermark)
        };
        let mut aborted = AbortedTransactions::new(listed);
        for batch in whole_batches(data.records.as_deref().unwrap_or_default()) {
            if !aborted.should_deliver(&batch) {
                // No record follows the last marker, so the position would stay short of the end.
                if self.buffer.is_empty() {
                    owned.ownership.skip_to((batch.last_offset() + 1).max(*fetch_offset));
                }
            } else if self.uses_polls || !self.buffer.is_empty() {
                for_each_record(&batch, *fetch_offset, &mut self.scratch, |offset, stamp, value_bytes| {
                    self.buffer.push_back(FetchedRecord { partition, offset, stamp, value_bytes, arrived: now });
                })?;
            } else {
                let mut count = recorder.counter_of_processed(self.topic, partition);
                for_each_record(&batch, *fetch_offset, &mut self.scratch, |offset, stamp, value_bytes| {
                    owned.ownership.add(offset, stamp);
                    count(value_bytes, now.saturating_sub(stamp.intended));
                })?;
            }
            *fetch_offset = (batch.last_offset() + 1).max(*fetch_offset);
        }
        if data.error_code == 0 && *fetch_offset >= readable_end {
            owned.caught_up_offset.get_or_insert(readable_end);
        }
        Ok(())
    }

    /// Takes the next records from the buffer, and returns how many.
    pub fn poll(&mut self, max_records: usize) -> usize {
        self.polled = self.buffer.len().min(max_records);
        self.polled
    }

    pub fn has_unpolled(&self) -> bool {
        self.buffer.len() > self.polled
    }

    /// Notes that the consumer has been waiting for something other than records until now.
    pub fn resume_at(&mut self, now: Nanos) {
        self.free_at = now;
    }

    /// Completes the polled records whose time has come. Returns when the poll will end, if it has not.
    ///
    /// A record's end is worked out and not observed, so a late wake-up neither slows the consumer nor adds to latency.
    pub fn process(&mut self, now: Nanos, recorder: &mut Recorder<'_>) -> Option<Nanos> {
        while self.polled > 0 {
            let record = &self.buffer[0];
            let start = self.free_at.max(record.arrived);
            let end = start + self.process_time;
            if end > now {
                return Some(start + self.process_time * self.polled as Nanos);
            }
            let owned = self.partitions.get_mut(&record.partition).expect("records go with their partition");
            owned.ownership.add(record.offset, record.stamp);
            let latency = end.saturating_sub(record.stamp.intended);
            recorder.counter_of_processed(self.topic, record.partition)(record.value_bytes, latency);
            if recorder.is_measuring() {
                self.processing += self.process_time;
            }
            self.free_at = end;
            self.polled -= 1;
            self.buffer.pop_front();
        }
        None
    }

    pub fn has_caught_up(&self) -> bool {
        let has_passed =
            |owned: &OwnedPartition| owned.caught_up_offset.is_some_and(|end| owned.ownership.position() >= end);
        self.partitions.values().all(has_passed)
    }

    /// Tells the run controller of the partitions that have now been read to their end.
    pub fn report_ends(&mut self, recorder: &Recorder<'_>) {
        let Some(ends) = recorder.end_offsets(self.topic) else { return };
        if !self.buffer.is_empty() {
            return;
        }
        let mut read = Vec::new();
        for (&partition, owned) in &mut self.partitions {
            // Compaction may have removed the last records of a batch.
            owned.ownership.skip_to(self.fetch_offsets[&partition]);
            if owned.ownership.position() >= ends[partition] && !std::mem::replace(&mut owned.is_end_reported, true) {
                read.push(SetPartition { set: self.set, topic: self.topic, partition });
            }
        }
        if !read.is_empty() {
            recorder.send(Event::ReadToEnd(read));
        }
    }
}

/// Calls `visit` with the offset, the stamp and the value's size of each record from `first_offset` on.
fn for_each_record(
    batch: &Batch<&[u8]>,
    first_offset: Offset,
    scratch: &mut Vec<u8>,
    mut visit: impl FnMut(Offset, Stamp, usize),
) -> Result<(), LoadError> {
    let damaged = || ClientError::Protocol(format!("the batch at offset {} came back damaged", batch.base_offset()));
    if !batch.has_valid_crc() {
        return Err(damaged().into());
    }
    let codec = batch.codec().ok_or_else(damaged)?;
    for record in Records::new(codec.decompress(batch.body(), MAX_DECOMPRESSED_BYTES, scratch).map_err(|_| damaged())?)
    {
        let record = record.map_err(|_| damaged())?;
        let value = record.value.unwrap_or_default();
        let offset = batch.base_offset() + i64::from(record.offset_delta);
        if offset >= first_offset
            && let Some(stamp) = Stamp::read(value)
        {
            visit(offset, stamp, value.len());
        }
    }
    Ok(())
}
