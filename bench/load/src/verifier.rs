//! Checks consumed records against acknowledged ones, in memory that does not grow with their number.
//!
//! Producers and consumers each keep a count and a sum of fingerprints for each partition. Consumers also count every
//! record whose sequence is not above the last one from its producer. In a group a partition may change hands, and its
//! next owner starts at an offset that the last one tried to commit, so consumers keep their sums between such offsets.
//!
//! Under `read_committed`, a record that is to be aborted says so in its stamp. Producers leave it out of their sums,
//! and a consumer that meets one counts it as a fault.

use std::collections::{BTreeMap, HashMap};

use logwheel_client::{Completion, NEVER, Nanos};
use logwheel_protocol::Offset;
use serde::{Deserialize, Serialize};

use crate::source::Stamp;

/// A partition's next owner starts at one of its last few commits, so older ranges are joined.
const MAX_RANGES: usize = 16;

/// How consumed records compare with acknowledged ones, over the whole run and all sets of consumers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct VerificationCounts {
    pub checked: u64,
    pub lost: u64,
    pub doubled: u64,
    pub reordered: u64,
    /// The records of aborted transactions that a `read_committed` consumer was given.
    pub aborted_reads: u64,
    /// The records that there was no time left to read. Only their number was checked.
    pub unread: u64,
}

/// How to count the offsets that the consumers had not reached when the run ended.
#[derive(Clone, Copy)]
pub(crate) enum UnreachedOffsets {
    /// The consumers waited for them in vain, so their records are lost.
    Lost,
    /// The consumers ran out of time while they were still reading, so each offset is an unread record.
    Unread,
    /// The consumers ran out of time in a run with transactions, whose markers and aborted records take offsets too.
    UnreadAmongMarkers,
}

/// A partition as one set of consumers reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct SetPartition {
    pub set: usize,
    pub topic: usize,
    pub partition: usize,
}

/// What the producers sent to one partition.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Produced {
    acknowledged: u64,
    fingerprint: u64,
    /// Failed records may or may not be in the log.
    failed: u64,
}

/// What a consumer saw from one offset up to another.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct ConsumedRange {
    start: Offset,
    end: Offset,
    records: u64,
    fingerprint: u64,
    sequence_regressions: u64,
    aborted_reads: u64,
}

/// What one consumer saw in one partition between its assignment and its revocation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ownership {
    pub assigned_at: Nanos,
    /// It is `NEVER` if the consumer kept the partition to the end.
    pub given_up_at: Nanos,
    earlier: Vec<ConsumedRange>,
    current: ConsumedRange,
    /// The latest producer and its highest sequence. A batch holds one producer's records, so this saves most look-ups
    /// in `highest_sequences`.
    #[serde(skip)]
    latest: Option<(u16, u64)>,
    #[serde(skip)]
    highest_sequences: HashMap<u16, u64>,
}

/// What was produced and what was consumed in a run.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct RecordVerifier {
    produced: HashMap<(usize, usize), Produced>,
    pub ownerships: BTreeMap<SetPartition, Vec<Ownership>>,
}

impl ConsumedRange {
    fn followed_by(self, next: Self) -> Self {
        Self {
            start: self.start,
            end: next.end,
            records: self.records + next.records,
            fingerprint: self.fingerprint.wrapping_add(next.fingerprint),
            sequence_regressions: self.sequence_regressions + next.sequence_regressions,
            aborted_reads: self.aborted_reads + next.aborted_reads,
        }
    }

    /// Compares the two sides. The counts are exact for faults of one kind, and a lower bound when kinds mix in a
    /// partition. Of `unread` records, only the number is known.
    fn verify(self, produced: Produced, unread: u64) -> VerificationCounts {
        let stored = self.records + unread;
        let mut lost = produced.acknowledged.saturating_sub(stored);
        let mut doubled = stored.saturating_sub(produced.acknowledged + produced.failed);
        if lost + doubled + produced.failed + unread == 0 && self.fingerprint != produced.fingerprint {
            (lost, doubled) = (1, self.sequence_regressions.min(1));
        }
        let reordered = self.sequence_regressions.saturating_sub(doubled);
        VerificationCounts {
            checked: self.records,
            lost,
            doubled,
            reordered,
            aborted_reads: self.aborted_reads,
            unread,
        }
    }
}

impl Ownership {
    pub fn new(start: Offset, now: Nanos) -> Self {
        Self {
            assigned_at: now,
            given_up_at: NEVER,
            earlier: Vec::new(),
            current: ConsumedRange { start, end: start, ..ConsumedRange::default() },
            latest: None,
            highest_sequences: HashMap::new(),
        }
    }

    /// Returns the offset of the next record to process.
    pub fn position(&self) -> Offset {
        self.current.end
    }

    pub fn skip_to(&mut self, offset: Offset) {
        self.current.end = offset;
    }

    #[inline]
    pub fn add(&mut self, offset: Offset, stamp: Stamp) {
        if stamp.is_aborted {
            self.current.end = offset + 1;
            self.current.aborted_reads += 1;
            return;
        }
        let highest = match self.latest {
            Some((producer, sequence)) if producer == stamp.producer => Some(sequence),
            other => {
                self.highest_sequences.extend(other);
                self.highest_sequences.get(&stamp.producer).copied()
            }
        };
        self.latest = Some((stamp.producer, highest.unwrap_or(0).max(stamp.sequence)));
        let current = &mut self.current;
        current.end = offset + 1;
        current.records += 1;
        current.fingerprint = current.fingerprint.wrapping_add(stamp.fingerprint());
        current.sequence_regressions += u64::from(highest.is_some_and(|highest| stamp.sequence <= highest));
    }

    /// Returns the position, and notes that the partition's next owner may start there.
    pub fn position_to_commit(&mut self) -> Offset {
        let position = self.position();
        if self.current.start < position {
            let next = ConsumedRange { start: position, end: position, ..ConsumedRange::default() };
            self.earlier.push(std::mem::replace(&mut self.current, next));
        }
        if self.earlier.len() > MAX_RANGES {
            let second = self.earlier.remove(1);
            self.earlier[0] = self.earlier[0].followed_by(second);
        }
        position
    }

    fn ranges(&self) -> impl Iterator<Item = ConsumedRange> {
        self.earlier.iter().copied().chain([self.current])
    }
}

/// Returns the longest run of ranges from offset 0 in which each starts where the one before has ended.
fn read_once(ownerships: &[Ownership]) -> ConsumedRange {
    let mut ranges: Vec<ConsumedRange> = ownerships.iter().flat_map(Ownership::ranges).collect();
    ranges.sort_by_key(|range| range.start);
    let mut by_end = BTreeMap::from([(0, ConsumedRange::default())]);
    for range in ranges {
        if let Some(&before) = by_end.get(&range.start) {
            by_end.entry(range.end).or_insert(before.followed_by(range));
        }
    }
    by_end.into_values().next_back().unwrap_or_default()
}

impl RecordVerifier {
    pub fn on_completion(&mut self, topic: usize, completion: &Completion<'_>) {
        let records = completion.contents.records;
        let fingerprint = completion.contents.fingerprint;
        let produced = match completion.result {
            Ok(()) => Produced { acknowledged: records, fingerprint, failed: 0 },
            Err(_) => Produced { failed: records, ..Produced::default() },
        };
        self.add_produced((topic, completion.partition), produced);
    }

    fn add_produced(&mut self, partition: (usize, usize), more: Produced) {
        let produced = self.produced.entry(partition).or_default();
        produced.acknowledged += more.acknowledged;
        produced.fingerprint = produced.fingerprint.wrapping_add(more.fingerprint);
        produced.failed += more.failed;
    }

    pub fn add_ownership(&mut self, partition: SetPartition, ownership: Ownership) {
        self.ownerships.entry(partition).or_default().push(ownership);
    }

    pub fn merge(&mut self, other: Self) {
        other.produced.into_iter().for_each(|(partition, produced)| self.add_produced(partition, produced));
        for (partition, ownerships) in other.ownerships {
            self.ownerships.entry(partition).or_default().extend(ownerships);
        }
    }

    /// Sums the results of all partitions, whose end offsets are `ends`.
    pub fn verification(&self, sets: usize, ends: &[Vec<Offset>], unreached: UnreachedOffsets) -> VerificationCounts {
        let mut sum = VerificationCounts::default();
        for (topic, ends) in ends.iter().enumerate() {
            for (partition, end) in ends.iter().enumerate() {
                let produced = self.produced.get(&(topic, partition)).copied().unwrap_or_default();
                for set in 0..sets {
                    let ownerships = self.ownerships.get(&SetPartition { set, topic, partition });
                    let read = read_once(ownerships.map_or(&[], Vec::as_slice));
                    let offsets_left = (end - read.end).max(0) as u64;
                    let unread = match unreached {
                        UnreachedOffsets::Lost => 0,
                        UnreachedOffsets::Unread => offsets_left,
                        UnreachedOffsets::UnreadAmongMarkers => {
                            offsets_left.min(produced.acknowledged.saturating_sub(read.records))
                        }
                    };
                    let one = read.verify(produced, unread);
                    sum.checked += one.checked;
                    sum.lost += one.lost;
                    sum.doubled += one.doubled;
                    sum.reordered += one.reordered;
                    sum.aborted_reads += one.aborted_reads;
                    sum.unread += one.unread;
                }
            }
        }
        sum
    }

    /// Returns how many records were read by more than one owner of their partition.
    pub fn reread_records(&self) -> u64 {
        let reread = |ownerships: &Vec<Ownership>| {
            let all: u64 = ownerships.iter().flat_map(Ownership::ranges).map(|range| range.records).sum();
            all - read_once(ownerships).records
        };
        self.ownerships.values().map(reread).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PARTITION: SetPartition = SetPartition { set: 0, topic: 0, partition: 0 };

    /// Parses a record such as `b2`, which is the record with sequence 2 from producer b. `b2!` was aborted.
    fn stamp(name: &str) -> Stamp {
        let is_aborted = name.ends_with('!');
        Stamp { producer: name.as_bytes()[0].into(), sequence: name.as_bytes()[1].into(), intended: 0, is_aborted }
    }

    /// Each owner reads from an offset, and `|` is an attempt to commit.
    fn verifier(acknowledged: &str, failed: u64, owners: &[(Offset, &str)]) -> RecordVerifier {
        let mut producers = RecordVerifier::default();
        let mut consumers = RecordVerifier::default();
        producers.add_produced((0, 0), Produced { failed, ..Produced::default() });
        for stamp in acknowledged.split_whitespace().map(stamp) {
            producers.add_produced((0, 0), Produced { acknowledged: 1, fingerprint: stamp.fingerprint(), failed: 0 });
        }
        for (start, consumed) in owners {
            let mut ownership = Ownership::new(*start, 0);
            for word in consumed.split_whitespace() {
                match word {
                    "|" => drop(ownership.position_to_commit()),
                    record => ownership.add(ownership.position(), stamp(record)),
                }
            }
            consumers.add_ownership(PARTITION, ownership);
        }
        consumers.merge(producers);
        consumers
    }

    fn faults(verification: VerificationCounts) -> [u64; 3] {
        [verification.lost, verification.doubled, verification.reordered]
    }

    /// Returns the numbers of lost, doubled and reordered records.
    fn verify(acknowledged: &str, failed: u64, consumed: &str) -> [u64; 3] {
        faults(verifier(acknowledged, failed, &[(0, consumed)]).verification(1, &[vec![9]], UnreachedOffsets::Lost))
    }

    #[test]
    fn producers_may_interleave_and_skip_numbers() {
        assert_eq!(verify("a0 a5 b1 b2", 0, "b1 a0 b2 a5"), [0, 0, 0]);
    }

    #[test]
    fn each_kind_of_fault_is_told_apart() {
        assert_eq!(verify("a0 a1 a2", 0, "a0 a1"), [1, 0, 0]);
        assert_eq!(verify("a0 a1 b0", 0, "a0 a1 b0 a1"), [0, 1, 0]);
        assert_eq!(verify("a0 a1 b0", 0, "a1 b0 a0"), [0, 0, 1]);
    }

    #[test]
    fn a_duplicate_does_not_make_up_for_a_loss() {
        assert_eq!(verify("a0 a1 a2", 0, "a0 a0 a2"), [1, 1, 0]);
    }

    #[test]
    fn an_aborted_record_does_not_make_up_for_a_committed_one() {
        let found = verifier("a0 a2", 0, &[(0, "a0 a1!")]).verification(1, &[vec![5]], UnreachedOffsets::Lost);
        assert_eq!(found, VerificationCounts { checked: 1, lost: 1, aborted_reads: 1, ..Default::default() });
    }

    #[test]
    fn unread_markers_are_not_doubled_records() {
        let stopped = verifier("a0 a1 a2", 0, &[(0, "a0")]);
        let with_end = |end| stopped.verification(1, &[vec![end]], UnreachedOffsets::UnreadAmongMarkers);
        assert_eq!(with_end(6), VerificationCounts { checked: 1, unread: 2, ..Default::default() });
        assert_eq!(faults(with_end(2)), [1, 0, 0]);
    }

    #[test]
    fn a_failed_record_may_or_may_not_be_there() {
        assert_eq!(verify("a0 a2", 1, "a0 a2"), [0, 0, 0]);
        assert_eq!(verify("a0 a2", 1, "a0 a1 a2"), [0, 0, 0]);
    }

    #[test]
    fn a_record_that_the_next_owner_reads_again_is_not_doubled() {
        let verifier = verifier("a0 a1 a2 a3 a4", 0, &[(0, "a0 | a1 a2 a3 |"), (1, "a1 | a2 a3 a4")]);
        assert_eq!(
            verifier.verification(1, &[vec![5]], UnreachedOffsets::Lost),
            VerificationCounts { checked: 5, ..Default::default() }
        );
        assert_eq!(verifier.reread_records(), 3);
    }

    #[test]
    fn a_record_that_no_owner_reads_is_lost() {
        let skipped =
            verifier("a0 a1 a2", 0, &[(0, "a0 |"), (2, "a2")]).verification(1, &[vec![3]], UnreachedOffsets::Lost);
        assert_ne!(skipped.lost, 0);
        assert_eq!(faults(verifier("a0 a1", 0, &[]).verification(1, &[vec![2]], UnreachedOffsets::Lost)), [2, 0, 0]);
    }

    #[test]
    fn records_that_there_was_no_time_to_read_are_still_counted() {
        let stopped_with_end =
            |end| verifier("a0 a1 a2", 0, &[(0, "a0")]).verification(1, &[vec![end]], UnreachedOffsets::Unread);
        assert_eq!(stopped_with_end(3), VerificationCounts { checked: 1, unread: 2, ..Default::default() });
        assert_eq!([2, 4].map(|end| faults(stopped_with_end(end))), [[1, 0, 0], [0, 1, 0]]);
    }
}
