//! These tests find batches by offset and by timestamp.

use logwheel_protocol::Codec;
use logwheel_storage::{LogConfig, TimestampAndOffset};

use crate::fixture::*;

#[test]
fn every_offset_is_found_in_batches_of_any_size() {
    let mut random = fastrand::Rng::with_seed(1);
    let log =
        TestLog::new(LogConfig { segment_bytes: 400_000, index_interval_bytes: 200, ..LogConfig::KAFKA_DEFAULTS });
    let mut starts = Vec::new();
    for _ in 0..900 {
        let value = "v".repeat(*random.choice(&[1, 1, 30, 300, 300, 300, 9_000]).unwrap());
        let batch = batch_of(&vec![entry(0, &value); random.usize(1..3)], Codec::None, None);
        let size = batch.size();
        let records = batch.record_count();
        let base = log.append(batch).unwrap();
        starts.extend((0..records).map(|_| (base, size)));
    }
    for (offset, (base, size)) in (0..).zip(starts) {
        let range = log.run(log.log.locate(offset, 0, log.log.log_end())).unwrap().unwrap();
        let head = log.run(logwheel_storage::DiskFile::read_at(&range.file, range.position, 8)).unwrap();
        assert_eq!((head, range.length), (base.to_be_bytes().to_vec(), size), "offset {offset}");
    }
}

#[test]
fn a_range_ends_at_the_limit_at_its_segment_or_on_an_indexed_batch() {
    let log = TestLog::with_numbered(13);
    let limit = log.log.log_end();
    log.append(numbered(13)).unwrap();
    let locate = |offset, max_bytes| {
        let range = log.run(log.log.locate(offset, max_bytes, limit)).unwrap();
        range.map(|range| (range.position, range.length, range.has_more))
    };
    assert_eq!(locate(1, 10_000), Some((100, 900, true)));
    assert_eq!(locate(1, 450), Some((100, 300, true)));
    assert_eq!(locate(11, 10_000), Some((100, 200, false)));
    assert_eq!(locate(13, 10_000), None);
}

#[test]
fn a_consumer_that_keeps_up_costs_no_read() {
    let log = TestLog::with_numbered(8);
    log.disk.0.borrow_mut().calls.clear();
    assert_eq!(log.run(log.log.locate(6, 1 << 20, log.log.log_end())).unwrap().unwrap().position, 600);
    assert!(!log.disk.0.borrow().calls.contains_key("read"));
}

#[test]
fn the_read_that_finds_a_small_range_also_returns_its_bytes() {
    let log = TestLog::with_numbered(13).reopened();
    let range = log.run(log.log.locate(1, 450, log.log.log_end())).unwrap().unwrap();
    let in_file = log.run(logwheel_storage::DiskFile::read_at(&range.file, 100, 300)).unwrap();
    assert_eq!(range.split(), (0, in_file.into()));
}

#[test]
fn a_time_finds_the_first_record_at_or_after_it_however_times_are_shuffled() {
    let mut random = fastrand::Rng::with_seed(2);
    let log = TestLog::new(small_segments());
    for number in 0..120 {
        let entries: Vec<_> = (0..random.usize(1..4)).map(|_| entry(3 * number + random.i64(0..60), "v")).collect();
        log.append(batch_of(&entries, *random.choice(&Codec::ALL).unwrap(), None)).unwrap();
    }
    let log = log.reopened();
    let records: Vec<_> = log
        .entries()
        .into_iter()
        .map(|(offset, entry)| TimestampAndOffset { offset, timestamp: entry.timestamp })
        .collect();
    for time in 0..430 {
        let expected = records.iter().find(|record| record.timestamp >= time).copied();
        assert_eq!(log.run(log.log.offset_for_timestamp(time, log.log.log_end())).unwrap(), expected, "time {time}");
    }
    let latest = records.iter().rev().max_by_key(|record| record.timestamp).copied();
    assert_eq!(log.run(log.log.offset_of_max_timestamp(log.log.log_end())).unwrap(), latest);
}

#[test]
fn the_latest_time_is_among_the_committed_records() {
    let log = TestLog::with_numbered(15);
    let limit = log.log.log_end();
    log.append(numbered(9_999)).unwrap();
    assert_eq!(
        log.run(log.log.offset_of_max_timestamp(limit)).unwrap(),
        Some(TimestampAndOffset { offset: 14, timestamp: 14 })
    );
}
