//! One partition, with Kafka's checks of sequence numbers, and its transactions.

use std::{collections::HashMap, ops::Range};

use bytes::Bytes;
use logwheel_protocol::{
    Codec, ErrorCode, Offset,
    batch::{Batch, BatchBuilder, EndTxnMarker, Records, TransactionResult},
};

use crate::fault::Fault;

/// A stored record's key and value.
pub type KeyAndValue = (Option<Vec<u8>>, Vec<u8>);

#[derive(Clone, Default)]
pub(crate) struct Log {
    batches: Vec<Batch<Vec<u8>>>,
    /// Each producer's epoch and next sequence.
    producers: HashMap<i64, (i16, i32)>,
    /// The first offset of each producer's open transaction.
    open: HashMap<i64, Offset>,
    /// The producer id of each aborted transaction, and its offsets up to its marker.
    aborted: Vec<(i64, Range<Offset>)>,
}

impl Log {
    pub fn end(&self) -> Offset {
        self.batches.last().map_or(0, |batch| batch.last_offset() + 1)
    }

    /// Returns the last stable offset, or the log's end for a consumer that also reads what is not committed.
    pub fn readable_end(&self, reads_committed: bool) -> Offset {
        let oldest_open = self.open.values().min().copied();
        if reads_committed { oldest_open.unwrap_or(self.end()) } else { self.end() }
    }

    pub fn append_marker(&mut self, (id, epoch): (i64, i16), result: TransactionResult) {
        if let Some(first_offset) = self.open.remove(&id)
            && result == TransactionResult::Abort
        {
            self.aborted.push((id, first_offset..self.end()));
        }
        let mut marker = Batch::marker(id, epoch, EndTxnMarker { result, coordinator_epoch: 0 }, 0);
        marker.set_offset_and_leader_epoch(self.end(), 0);
        self.batches.push(Batch::new(marker.bytes().to_vec()).expect("it has a header"));
    }

    /// Returns the producer id and first offset of each aborted transaction whose marker is at or after `offset`.
    pub fn aborted_from(&self, offset: Offset) -> impl Iterator<Item = (i64, Offset)> {
        self.aborted.iter().filter(move |(_, offsets)| offsets.end >= offset).map(|(id, offsets)| (*id, offsets.start))
    }

    /// Appends a batch. It applies and clears `fault` if that tampers with records and the batch has several.
    pub fn append(&mut self, bytes: &[u8], fault: &mut Option<Fault>) -> Result<(), ErrorCode> {
        let mut batch = Batch::new(bytes.to_vec()).filter(Batch::has_valid_crc).ok_or(ErrorCode::CorruptMessage)?;
        if let Some(sequence) = batch.producer() {
            let expected = match self.producers.get(&sequence.id) {
                Some((epoch, _)) if sequence.epoch < *epoch => return Err(ErrorCode::InvalidProducerEpoch),
                Some((epoch, next)) if sequence.epoch == *epoch => *next,
                _ => 0,
            };
            if sequence.base_sequence != expected {
                return if sequence.base_sequence < expected {
                    Ok(())
                } else {
                    Err(ErrorCode::OutOfOrderSequenceNumber)
                };
            }
            self.producers.insert(sequence.id, (sequence.epoch, expected + batch.record_count()));
            if batch.is_transactional() {
                let end = self.end();
                self.open.entry(sequence.id).or_insert(end);
            }
        }
        if batch.record_count() > 1
            && let Some(tampered) = fault.and_then(|fault| tamper(&batch, fault))
        {
            batch = tampered;
            *fault = None;
        }
        batch.set_offset_and_leader_epoch(self.end(), 0);
        self.batches.push(batch);
        Ok(())
    }

    /// Reads `offsets` up to `max_bytes`, but at least one batch if there is one.
    pub fn read(&self, offsets: Range<Offset>, max_bytes: usize) -> Bytes {
        let mut bytes = Vec::new();
        for batch in &self.batches[self.batches.partition_point(|batch| batch.last_offset() < offsets.start)..] {
            if batch.base_offset() >= offsets.end || (!bytes.is_empty() && bytes.len() + batch.size() > max_bytes) {
                break;
            }
            bytes.extend(batch.bytes());
        }
        bytes.into()
    }

    pub fn records(&self) -> impl Iterator<Item = KeyAndValue> {
        let is_aborted = |batch: &Batch<Vec<u8>>| {
            let producer_id = batch.producer().map(|producer| producer.id);
            self.aborted.iter().any(|(id, offsets)| producer_id == Some(*id) && offsets.contains(&batch.base_offset()))
        };
        self.batches.iter().filter(move |batch| !batch.is_control() && !is_aborted(batch)).flat_map(records_of)
    }
}

fn records_of(batch: &Batch<Vec<u8>>) -> Vec<KeyAndValue> {
    let mut scratch = Vec::new();
    let plain = batch.codec().expect("a known codec").decompress(batch.body(), usize::MAX, &mut scratch);
    let records = Records::new(plain.expect("a sound batch")).map(|record| record.expect("a sound record"));
    records.map(|record| (record.key.map(Vec::from), record.value.unwrap_or_default().into())).collect()
}

fn tamper(batch: &Batch<Vec<u8>>, fault: Fault) -> Option<Batch<Vec<u8>>> {
    let order: &[usize] = match fault {
        Fault::DropRecord => &[1],
        Fault::DoubleRecord => &[0, 0, 1],
        Fault::SwapRecords => &[1, 0],
        _ => return None,
    };
    let records = records_of(batch);
    let mut builder = BatchBuilder::new(Vec::new(), batch.base_timestamp());
    for (key, value) in order.iter().map(|index| &records[*index]).chain(&records[2..]) {
        builder.push(&builder.next_record(batch.base_timestamp(), key.as_deref(), Some(value)));
    }
    let mut tampered = builder.finish(Codec::None);
    tampered.update_crc();
    Some(tampered)
}
