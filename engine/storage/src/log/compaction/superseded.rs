//! This module tells which records are superseded by a later one of the same key, in bounded memory.
//!
//! | The dirty keys | Method | Cost |
//! |---|---|---|
//! | Fit in the offset map | Each record's key is looked up there | Linear |
//! | Do not fit | The map spills, and yields each segment's records that are the last of their keys | Linear |
//! | Do not fit, and the disk has no space for a spill | The map takes the keys of the next records, and follows only those to the end of the log | A scan for each full map |
//!
//! The last method gives the complete answer for the oldest records first. So their segments can be rewritten at once, and
//! the space that this frees lets the rest of the pass spill.

use std::ops::Range;

use logwheel_protocol::Offset;
use siphasher::sip128::SipHasher13;

use super::{
    bit_set::BitSet,
    offset_map::{KeyHash, LastRecords, OffsetMap, RecordId},
    scan::ScannedBatch,
};
use crate::{Disk, LogError, log::Log, segment::Segment};

/// This id follows those of all records.
const END: RecordId = RecordId { segment: u32::MAX, number: 0 };

enum Method<'a, D: Disk> {
    /// The map has the answer for the records before `end`.
    Lookup { map: OffsetMap<'a, D>, end: RecordId },
    /// `loaded` is the bucket of the segment that was asked about last.
    Spilled { last_records: LastRecords<'a, D>, loaded: Option<(u32, BitSet)> },
}

pub(super) struct SupersededRecords<'a, D: Disk> {
    keys: Keys<'a, D>,
    method: Option<Method<'a, D>>,
}

impl<'a, D: Disk> SupersededRecords<'a, D> {
    pub fn new(log: &'a Log<D>, segments: &'a [Segment], first_dirty_offset: Offset, max_keys: usize) -> Self {
        let clean_segments = segments.partition_point(|segment| segment.next_offset <= first_dirty_offset);
        let first_dirty = RecordId { segment: clean_segments as u32, number: 0 };
        let hasher = SipHasher13::new_with_key(&log.files.cleaner.hash_secret);
        Self { keys: Keys { log, segments, first_dirty, max_keys, hasher }, method: None }
    }

    /// Adds the numbers of the batch's superseded records to `superseded`. As in Kafka, a record without a key counts as
    /// superseded. Batches must be given in order, and each before its segment or a later one is rewritten.
    pub async fn find_in(
        &mut self,
        segment: u32,
        batch: &ScannedBatch<'_>,
        superseded: &mut BitSet,
    ) -> Result<(), LogError> {
        for (number, record) in batch.records() {
            let id = RecordId { segment, number };
            let is_superseded = loop {
                match (record.key, &self.method) {
                    (None, _) => break true,
                    (Some(key), Some(Method::Lookup { map, end })) if id < *end => {
                        break map.has_later_record(&self.keys.hash(key), id);
                    }
                    (_, Some(Method::Spilled { loaded: Some((loaded, last)), .. })) if *loaded == segment => {
                        break !last.contains(number);
                    }
                    _ => Box::pin(self.advance_to(id)).await?,
                }
            };
            if is_superseded {
                superseded.insert(number);
            }
        }
        Ok(())
    }

    async fn advance_to(&mut self, record: RecordId) -> Result<(), LogError> {
        if let Some(Method::Spilled { last_records, loaded }) = &mut self.method {
            let mut last = BitSet::default();
            let insert_all = async |numbers: &[[u8; 4]]| {
                for number in numbers {
                    last.insert(u32::from_be_bytes(*number));
                }
                Ok(())
            };
            last_records.read(record.segment as usize, insert_all).await?;
            *loaded = Some((record.segment, last));
            return Ok(());
        }
        // The old map's memory is freed before the new one is made.
        self.method = None;
        self.method = Some(match self.keys.map_all_from(record).await {
            Err(error) if error.is_out_of_space() => self.keys.map_as_many_as_fit_from(record).await?,
            method => method?,
        });
        Ok(())
    }
}

/// These are the keys of the segments of a pass.
struct Keys<'a, D: Disk> {
    log: &'a Log<D>,
    segments: &'a [Segment],
    /// No two records before this one have the same key.
    first_dirty: RecordId,
    max_keys: usize,
    hasher: SipHasher13,
}

impl<'a, D: Disk> Keys<'a, D> {
    fn hash(&self, key: &[u8]) -> KeyHash {
        self.hasher.hash(key).as_bytes()
    }

    fn new_map(&self, start: RecordId) -> OffsetMap<'a, D> {
        let offsets =
            self.segments[start.segment as usize..].iter().map(|segment| segment.next_offset - segment.base_offset);
        OffsetMap::new(self.log, offsets.sum::<Offset>() as usize, self.max_keys)
    }

    async fn map_all_from(&self, start: RecordId) -> Result<Method<'a, D>, LogError> {
        let first_dirty = self.first_dirty.max(start);
        let mut map = self.new_map(first_dirty);
        self.scan(first_dirty..END, &mut map, WhenFull::Spill).await?;
        if !map.has_spilled() {
            return Ok(Method::Lookup { map, end: END });
        }
        // A key cannot be looked up in the spill file, so the clean records go through it too.
        self.scan(start..first_dirty, &mut map, WhenFull::Spill).await?;
        Ok(Method::Spilled { last_records: map.into_last_records(self.segments.len()).await?, loaded: None })
    }

    async fn map_as_many_as_fit_from(&self, start: RecordId) -> Result<Method<'a, D>, LogError> {
        let mut map = self.new_map(start);
        let end = self.scan(start..END, &mut map, WhenFull::IgnoreNewKeys).await?;
        Ok(Method::Lookup { map, end })
    }

    /// Gives the map the keys of these records, and returns the first record that it has ignored.
    async fn scan(
        &self,
        records: Range<RecordId>,
        map: &mut OffsetMap<'a, D>,
        when_full: WhenFull,
    ) -> Result<RecordId, LogError> {
        let mut first_ignored = END;
        for (place, segment) in (0..).zip(self.segments).skip(records.start.segment as usize) {
            if records.is_empty() || (RecordId { segment: place, number: 0 }) >= records.end {
                break;
            }
            if self.log.is_deleted(segment) {
                continue;
            }
            let insert_all = async |batch: &ScannedBatch<'_>| {
                for (number, record) in batch.records() {
                    let id = RecordId { segment: place, number };
                    if records.contains(&id)
                        && let Some(key) = record.key.map(|key| self.hash(key))
                        && !map.try_insert(key, id)
                    {
                        match when_full {
                            WhenFull::Spill => map.spill_and_insert(key, id).await?,
                            WhenFull::IgnoreNewKeys => first_ignored = first_ignored.min(id),
                        }
                    }
                }
                Ok(())
            };
            self.log.scan_segment(segment, insert_all).await?;
        }
        Ok(first_ignored)
    }
}

#[derive(Clone, Copy)]
enum WhenFull {
    Spill,
    IgnoreNewKeys,
}
