//! Checks consumed records against acknowledged ones, in memory that does not grow with their number.
//!
//! Each side keeps a count and a sum of fingerprints for each partition. Consumers also note every record whose
//! sequence is not above the last one from its producer.

use std::collections::HashMap;

use crate::{Settled, Verdict, source::Stamp};

/// What the producers know of one partition.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Written {
    acknowledged: u64,
    fingerprint: u64,
    /// These may or may not be in the log.
    failed: u64,
}

/// What one consumer saw in one partition.
#[derive(Clone, Debug, Default)]
pub(crate) struct Read {
    records: u64,
    fingerprint: u64,
    steps_back: u64,
    /// The latest producer and its highest sequence. Records come in runs, so the map is seldom touched.
    latest: Option<(u16, u64)>,
    highest_sequences: HashMap<u16, u64>,
}

/// Both sides of a run, by topic and partition.
#[derive(Debug, Default)]
pub(crate) struct Ledger {
    written: HashMap<(usize, usize), Written>,
    read: Vec<((usize, usize), Read)>,
}

impl Read {
    #[inline]
    pub fn add(&mut self, stamp: Stamp) {
        self.records += 1;
        self.fingerprint = self.fingerprint.wrapping_add(stamp.fingerprint());
        let highest = match self.latest {
            Some((producer, sequence)) if producer == stamp.producer => Some(sequence),
            other => {
                self.highest_sequences.extend(other);
                self.highest_sequences.get(&stamp.producer).copied()
            }
        };
        self.steps_back += u64::from(highest.is_some_and(|highest| stamp.sequence <= highest));
        self.latest = Some((stamp.producer, highest.unwrap_or(0).max(stamp.sequence)));
    }

    /// Counts are exact for faults of one kind, and a lower bound when kinds mix in a partition.
    fn judge(&self, written: Written) -> Verdict {
        let mut lost = written.acknowledged.saturating_sub(self.records);
        let mut doubled = self.records.saturating_sub(written.acknowledged + written.failed);
        if lost + doubled + written.failed == 0 && self.fingerprint != written.fingerprint {
            (lost, doubled) = (1, self.steps_back.min(1));
        }
        Verdict { checked: self.records, lost, doubled, reordered: self.steps_back.saturating_sub(doubled) }
    }
}

impl Ledger {
    pub fn settled(&mut self, topic: usize, settled: &Settled<'_>) {
        let (records, fingerprint) = (settled.contents.records, settled.contents.fingerprint);
        let written = match settled.result {
            Ok(()) => Written { acknowledged: records, fingerprint, failed: 0 },
            Err(_) => Written { failed: records, ..Written::default() },
        };
        self.add_written((topic, settled.partition), written);
    }

    fn add_written(&mut self, partition: (usize, usize), more: Written) {
        let written = self.written.entry(partition).or_default();
        written.acknowledged += more.acknowledged;
        written.fingerprint = written.fingerprint.wrapping_add(more.fingerprint);
        written.failed += more.failed;
    }

    pub fn add_read(&mut self, topic: usize, partition: usize, read: Read) {
        self.read.push(((topic, partition), read));
    }

    pub fn merge(&mut self, other: Self) {
        other.written.into_iter().for_each(|(partition, written)| self.add_written(partition, written));
        self.read.extend(other.read);
    }

    /// `None` when nobody read.
    pub fn verdict(&self) -> Option<Verdict> {
        let verdicts = self
            .read
            .iter()
            .map(|(partition, read)| read.judge(self.written.get(partition).copied().unwrap_or_default()));
        verdicts.reduce(|sum, one| Verdict {
            checked: sum.checked + one.checked,
            lost: sum.lost + one.lost,
            doubled: sum.doubled + one.doubled,
            reordered: sum.reordered + one.reordered,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `b2` is the record with sequence 2 from producer b.
    fn stamps(records: &str) -> impl Iterator<Item = Stamp> {
        let stamp = |name: &[u8]| Stamp { producer: name[0].into(), sequence: name[1].into(), intended: 0 };
        records.split_whitespace().map(str::as_bytes).map(stamp)
    }

    /// Lost, doubled and reordered.
    fn judge(acknowledged: &str, failed: u64, consumed: &str) -> [u64; 3] {
        let (mut producers, mut consumers, mut read) = (Ledger::default(), Ledger::default(), Read::default());
        producers.add_written((0, 0), Written { failed, ..Written::default() });
        for stamp in stamps(acknowledged) {
            producers.add_written((0, 0), Written { acknowledged: 1, fingerprint: stamp.fingerprint(), failed: 0 });
        }
        stamps(consumed).for_each(|stamp| read.add(stamp));
        consumers.add_read(0, 0, read);
        consumers.merge(producers);
        let verdict = consumers.verdict().unwrap();
        [verdict.lost, verdict.doubled, verdict.reordered]
    }

    #[test]
    fn producers_may_interleave_and_skip_numbers() {
        assert_eq!(judge("a0 a5 b1 b2", 0, "b1 a0 b2 a5"), [0, 0, 0]);
    }

    #[test]
    fn each_kind_of_fault_is_told_apart() {
        assert_eq!(judge("a0 a1 a2", 0, "a0 a1"), [1, 0, 0]);
        assert_eq!(judge("a0 a1 b0", 0, "a0 a1 b0 a1"), [0, 1, 0]);
        assert_eq!(judge("a0 a1 b0", 0, "a1 b0 a0"), [0, 0, 1]);
    }

    #[test]
    fn a_double_does_not_make_up_for_a_loss() {
        assert_eq!(judge("a0 a1 a2", 0, "a0 a0 a2"), [1, 1, 0]);
    }

    #[test]
    fn a_failed_record_may_or_may_not_be_there() {
        assert_eq!(judge("a0 a2", 1, "a0 a2"), [0, 0, 0]);
        assert_eq!(judge("a0 a2", 1, "a0 a1 a2"), [0, 0, 0]);
    }

    #[test]
    fn without_consumers_there_is_no_verdict() {
        assert_eq!(Ledger::default().verdict(), None);
    }
}
