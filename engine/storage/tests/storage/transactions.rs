//! These tests follow transactions through reads, recovery, truncation, retention and compaction.

use bytes::BytesMut;
use logwheel_protocol::{
    Codec, Offset,
    batch::{Batch, EndTxnMarker, ProducerSequence, TransactionResult, whole_batches},
};
use logwheel_storage::{LogConfig, LogError};

use crate::fixture::*;

/// `1:a=x` is a record of producer 1, `1:commit` and `1:abort` are its markers, and `a=x` is a record outside any transaction.
fn batch(step: &str, timestamp: i64) -> Batch<BytesMut> {
    let (producer, step) = step.split_once(':').map_or((None, step), |(id, step)| (id.parse().ok(), step));
    let Some((key, value)) = step.split_once('=') else {
        let marker = EndTxnMarker { result: TransactionResult::from_committed(step == "commit"), coordinator_epoch: 5 };
        return Batch::marker(producer.unwrap(), 0, marker, timestamp);
    };
    let record = TestRecord { timestamp, key: Some(key.to_owned()), value: Some(value.to_owned()) };
    let mut batch =
        batch_of(&[record], Codec::None, producer.map(|id| ProducerSequence { id, epoch: 0, base_sequence: 0 }));
    if producer.is_some() {
        batch.set_transactional();
        batch.update_crc();
    }
    batch
}

/// Each batch gets a segment of its own if `segment_ms` is 1.
fn log_of(config: LogConfig, steps: &str) -> TestLog {
    let log = TestLog::new(config);
    log.write(steps);
    log.log.raise_high_watermark(Offset::MAX);
    log
}

fn segment_for_each_batch() -> LogConfig {
    LogConfig { segment_ms: 1, ..small_segments() }
}

fn compacted() -> LogConfig {
    LogConfig { compaction: Some(EAGER_COMPACTION), ..segment_for_each_batch() }
}

impl TestLog {
    fn write(&self, steps: &str) {
        for step in steps.split(' ') {
            self.append(batch(step, 10 * (self.log.log_end_offset() + 1))).unwrap();
        }
    }

    /// Returns the producer and the first offset of each aborted transaction that a fetch from this offset is told of.
    fn aborts_from(&self, offset: Offset) -> Vec<(i64, Offset)> {
        let limit = self.run(self.log.position_of(self.log.last_stable_offset())).unwrap();
        let range = self.run(self.log.locate_with_aborts(offset, 1 << 20, limit)).unwrap().unwrap();
        range.aborted_transactions.iter().map(|aborted| (aborted.producer_id, aborted.first_offset)).collect()
    }

    fn compact_stable(&self, now_ms: i64) {
        let limit = self.run(self.log.position_of(self.log.last_stable_offset())).unwrap();
        self.run(self.log.compact(now_ms, limit)).unwrap();
    }

    /// Returns the offsets of the markers that have not been emptied.
    fn markers(&self) -> Vec<Offset> {
        let segments = self.disk.files().into_iter().filter(|(name, _)| name.ends_with(".log")).map(|(_, bytes)| bytes);
        let markers = |bytes: Vec<u8>| {
            Vec::from_iter(
                whole_batches(&bytes).filter(|batch| batch.end_txn_marker().is_some()).map(|one| one.base_offset()),
            )
        };
        segments.flat_map(markers).collect()
    }

    fn transaction_indexes(&self) -> Vec<Offset> {
        self.disk.files().keys().filter_map(|name| name.strip_suffix(".txnindex")?.parse().ok()).collect()
    }
}

#[test]
fn the_last_stable_offset_waits_for_the_marker_to_pass_the_high_watermark() {
    let log = log_of(small_segments(), "a=0 1:a=1 2:a=2 a=3");
    assert_eq!(log.log.last_stable_offset(), 1);
    log.write("1:commit 2:abort");
    assert_eq!(log.log.last_stable_offset(), 1);
    log.log.raise_high_watermark(5);
    assert_eq!(log.log.last_stable_offset(), 2);
    log.log.raise_high_watermark(6);
    assert_eq!(log.log.last_stable_offset(), 6);
}

#[test]
fn a_fetch_is_told_of_the_aborts_that_overlap_it_in_whichever_segment_they_end() {
    let log = log_of(segment_for_each_batch(), "1:a=0 2:a=1 2:abort 2:a=3 1:abort 2:commit 3:abort 1:a=7 1:abort a=9");
    let by_offset = [0, 1, 2, 3, 4, 5, 7, 9].map(|offset| log.aborts_from(offset));
    let (first, second) = ((1, 0), (2, 1));
    assert_eq!(
        by_offset,
        [vec![first], vec![second, first], vec![second, first], vec![first], vec![first], vec![], vec![(1, 7)], vec![]]
    );
    // The marker of producer 3 ended nothing, and has no entry.
    assert_eq!(log.transaction_indexes(), [2, 4, 8]);
    let entry = [&[0, 0][..], &[2_i64, 1, 2, 0].map(i64::to_be_bytes).concat()].concat();
    assert_eq!(log.disk.files()["00000000000000000002.txnindex"], entry);
}

#[test]
fn transactions_are_the_same_after_any_kind_of_restart() {
    let steps = "1:a=0 2:a=1 1:abort 1:a=3 1:abort a=5 3:a=6 2:abort";
    let check = |log: TestLog| {
        log.log.raise_high_watermark(Offset::MAX);
        assert_eq!((log.log.last_stable_offset(), log.aborts_from(3)), (6, vec![(1, 3), (2, 1)]));
        let mut open: Vec<_> = log
            .log
            .active_producers()
            .iter()
            .map(|one| (one.id, one.coordinator_epoch, one.transaction_start_offset))
            .collect();
        open.sort_unstable();
        assert_eq!(open, [(1, 5, None), (2, 5, None), (3, -1, Some(6))]);
    };
    for config in [small_segments(), segment_for_each_batch()] {
        check(log_of(config, steps).reopened());
        let files = log_of(config, steps).closed();
        check(TestLog::from_files(files.clone()).unwrap());
        for lost in files.keys().filter(|name| !name.ends_with(".log")) {
            let mut files = files.clone();
            files.remove(lost);
            check(TestLog::from_files(files).unwrap());
        }
    }
}

#[test]
fn a_truncation_opens_the_transactions_whose_markers_it_cuts() {
    // A high watermark above the cut stands for an unclean election, after which the log must be scanned.
    for (high_watermark, restarts) in [(3, false), (3, true), (7, false), (7, true)] {
        let mut log = TestLog::new(small_segments());
        log.write("3:a=0 3:abort 1:a=2 2:a=3 1:abort 2:commit 1:a=6");
        log.log.raise_high_watermark(high_watermark);
        if restarts {
            log = TestLog::from_files(log.closed()).unwrap();
        }
        log.run(log.log.truncate_to(4)).unwrap();
        log.write("a=4");
        log.log.raise_high_watermark(5);
        assert_eq!(log.log.last_stable_offset(), 2);
        assert_eq!(log.log.producers().get(2).unwrap().transaction_epoch, Some(0));
        log.write("1:commit 2:abort");
        let log = log.reopened();
        log.log.raise_high_watermark(7);
        assert_eq!((log.log.last_stable_offset(), log.aborts_from(0)), (7, vec![(3, 0), (2, 3)]));
    }
}

#[test]
fn a_truncation_that_must_scan_a_damaged_marker_fails_and_cuts_nothing() {
    const MAGIC: usize = 16;
    const CRC: usize = 17;
    for field in [MAGIC, CRC] {
        let log = log_of(segment_for_each_batch(), "1:a=0 1:commit 2:a=2 a=3 2:abort");
        log.disk.damage("00000000000000000001.log", |bytes| bytes[field] ^= 1);
        assert!(matches!(log.run(log.log.truncate_to(4)), Err(LogError::Damaged { .. })));
        assert_eq!(log.log.log_end_offset(), 5);
    }
}

#[test]
fn an_open_transaction_outlasts_the_deletion_of_its_records_and_the_expiry_of_producers() {
    let log = log_of(segment_for_each_batch(), "1:a=0 2:a=1 2:commit a=3 1:a=4");
    log.run(log.log.delete_records_before(3)).unwrap();
    let log = log.reopened();
    log.log.expire_producers_silent_since(i64::MAX);
    assert_eq!((log.log.last_stable_offset(), log.log.active_producers().len()), (3, 1));
    log.write("1:abort");
    log.log.raise_high_watermark(6);
    assert_eq!(log.aborts_from(4), [(1, 0)]);
}

#[test]
fn compaction_drops_aborted_records_and_stops_at_the_last_stable_offset() {
    let log = log_of(compacted(), "a=old 1:a=aborted 1:abort b=old 2:b=new 2:commit c=old 3:c=open d=1 d=2 e=1");
    log.compact_stable(0);
    let values = log.entries().into_values().filter_map(|record| Some(format!("{}={}", record.key?, record.value?)));
    let values: Vec<_> = values.filter(|record| !record.starts_with('\0')).collect();
    assert_eq!(values, ["a=old", "b=new", "c=old", "c=open", "d=1", "d=2", "e=1"]);
    assert_eq!((log.markers(), log.log.last_stable_offset()), (vec![2, 5], 7));
}

#[test]
fn a_marker_goes_only_after_its_records_and_once_every_replica_has_passed_it() {
    let log = log_of(compacted(), "1:a=aborted 1:abort 2:b=old 2:commit 3:c=kept 3:commit b=new");
    log.log.expire_producers_silent_since(i64::MAX);
    let pass = |now_ms| {
        log.write("z=1");
        log.log.raise_high_watermark(Offset::MAX);
        log.compact_stable(now_ms);
    };
    for now_ms in [0, 10_000, 20_000] {
        pass(now_ms);
    }
    assert_eq!((log.markers(), log.aborts_from(0)), (vec![1, 3, 5], vec![(1, 0)]));

    log.log.set_offset_on_all_replicas(2);
    pass(30_000);
    pass(30_000 + EAGER_COMPACTION.tombstone_ms - 1);
    assert_eq!(log.markers(), [1, 3, 5]);
    pass(30_000 + EAGER_COMPACTION.tombstone_ms);
    assert_eq!((log.markers(), log.aborts_from(0), log.transaction_indexes()), (vec![3, 5], vec![], vec![]));

    log.log.set_offset_on_all_replicas(Offset::MAX);
    pass(40_000);
    pass(50_000);
    assert_eq!(log.reopened().markers(), [5]);
}
