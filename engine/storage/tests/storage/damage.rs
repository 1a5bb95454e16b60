//! These tests damage what has been synced, and check that it is neither cut nor served.

use std::path::Path;

use logwheel_faulty_disk::FaultyDisk;
use logwheel_protocol::Codec;
use logwheel_storage::{LogConfig, LogError};

use crate::fixture::*;

/// Returns a log whose batches were each synced, with no recovery point.
fn synced_one_by_one(count: i64) -> TestLog {
    let log = TestLog::new(small_segments());
    for number in 0..count {
        log.append(numbered(number)).unwrap();
        log.run(log.log.flush()).unwrap();
    }
    log
}

fn is_refused_untouched(log: &TestLog, name: &str, position: usize) -> bool {
    let mut files = log.disk.files();
    files.get_mut(name).unwrap()[position] ^= 0x10;
    let disk = FaultyDisk::holding(Path::new(DIRECTORY), files.clone());
    matches!(TestLog::on(disk.clone(), small_segments()), Err(LogError::Damaged { .. })) && disk.files() == files
}

/// Returns how many damaged places one round finds.
fn scrub(log: &TestLog) -> Result<usize, LogError> {
    let mut position = None;
    let mut found = 0;
    loop {
        let step = log.run(log.log.scrub(position, 250))?;
        found += usize::from(step.damage.is_some());
        position = step.next;
        if position.is_none() {
            return Ok(found);
        }
    }
}

#[test]
fn after_a_kill_a_flipped_bit_in_any_synced_batch_is_not_taken_for_a_torn_tail() {
    let log = synced_one_by_one(5);
    assert_eq!((0..500).find(|position| !is_refused_untouched(&log, FIRST_LOG, *position)), None);
}

#[test]
fn damage_to_a_synced_batch_is_found_though_the_flush_point_has_a_flipped_bit_too() {
    let log = synced_one_by_one(5);
    log.disk.damage("flush-point", |bytes| bytes[28] ^= 1);
    assert!(is_refused_untouched(&log, FIRST_LOG, 280));
}

#[test]
fn damage_to_a_synced_batch_is_found_after_a_power_cut() {
    for seed in 0..8 {
        let log = synced_one_by_one(20);
        log.disk.0.borrow_mut().random.seed(seed);
        log.disk.cut_power();
        assert!(is_refused_untouched(&log, FIRST_LOG, 980));
        assert!(is_refused_untouched(&log, "00000000000000000010.log", 980));
    }
}

#[test]
fn the_topics_id_is_on_disk_before_any_record_is_acknowledged_as_synced() {
    assert!(synced_one_by_one(1).disk.durably_holds(b"topic_id: AAAAAAAAAAAAAAAAAAAAAQ"));
}

#[test]
fn deleted_records_stay_deleted_though_the_recovery_point_is_damaged() {
    let log = TestLog::with_numbered(5);
    log.run(log.log.delete_records_before(3)).unwrap();
    log.disk.damage("recovery-point", |bytes| bytes[20] ^= 1);
    assert_eq!(log.reopened().offsets(), [3, 4]);
}

#[test]
fn a_scrub_finds_a_flipped_bit_anywhere_in_a_batch_and_nothing_in_a_whole_log() {
    assert_eq!(scrub(&TestLog::with_numbered(25)).unwrap(), 0);
    for position in 300..400 {
        let log = TestLog::with_numbered(25);
        log.disk.damage(FIRST_LOG, |bytes| bytes[position] ^= 1);
        assert_eq!(scrub(&log).unwrap(), 1, "at {position}");
    }
}

#[test]
fn a_damaged_batch_is_not_served_once_it_is_known_and_the_others_are() {
    let log = TestLog::with_numbered(25);
    log.disk.damage(FIRST_LOG, |bytes| bytes[280] ^= 1);
    assert!(matches!(log.run(log.log.check_read(2, 150)), Err(LogError::Damaged { position: 200, .. })));
    let length_from =
        |offset| log.run(log.log.locate(offset, 1 << 20, log.log.log_end())).map(|range| range.unwrap().length);
    assert_eq!([0, 2, 3].map(|offset| length_from(offset).ok()), [Some(200), None, Some(700)]);
}

#[test]
fn a_small_fetch_does_not_read_ahead_into_known_damage() {
    let log = TestLog::new(LogConfig::KAFKA_DEFAULTS);
    for number in 0..200 {
        log.append(numbered(number)).unwrap();
    }
    log.disk.damage(FIRST_LOG, |bytes| bytes[10_080] ^= 1);
    assert!(matches!(log.run(log.log.check_read(100, 150)), Err(LogError::Damaged { position: 10_000, .. })));
    log.disk.0.borrow_mut().bytes_read = 0;
    assert_eq!(log.run(log.log.locate(1, 16_000, log.log.log_end())).unwrap().unwrap().length, 9_900);
    assert!(log.disk.0.borrow().bytes_read < 10_000);
}

#[test]
fn a_damaged_base_offset_does_not_pass_for_a_gap() {
    let log = TestLog::with_numbered(25);
    log.disk.damage(FIRST_LOG, |bytes| bytes[307] ^= 4);
    assert!(matches!(log.run(log.log.locate(3, 1, log.log.log_end())), Err(LogError::Damaged { .. })));

    let follower = TestLog::new(small_segments());
    let fetched = log.disk.files()[FIRST_LOG][..400].to_vec().into();
    follower.run(follower.log.append_as_follower(&fetched, 0, 25, 0)).unwrap();
    assert_eq!(follower.log.log_end_offset(), 3);
}

#[test]
fn a_follower_fills_no_gap_that_ends_above_the_high_watermark() {
    let mut segment = TestLog::with_numbered(5).closed()[FIRST_LOG].clone();
    segment[200] ^= 0x40;
    for (held, fetched) in [(0, 0..500), (2, 200..300)] {
        let follower = TestLog::with_numbered(held);
        let appended = follower.run(follower.log.append_as_follower(&segment[fetched].to_vec().into(), 0, 5, 0));
        assert!(matches!(appended, Err(LogError::InvalidLeaderBatch { offset: 2 })));
    }
}

/// Returns a log whose first segment has lost offsets 0 to 2 to compaction.
fn with_gap() -> TestLog {
    let log = TestLog::new(LogConfig { compaction: Some(EAGER_COMPACTION), ..small_segments() });
    for number in 0..25 {
        let entry = TestRecord { key: Some(format!("{:02}", number.max(3))), ..entry(number, &"x".repeat(30)) };
        log.append(batch_of(&[entry], Codec::None, None)).unwrap();
    }
    log.compact(0);
    log
}

#[test]
fn a_compacted_log_that_has_lost_its_recovery_point_can_still_be_followed() {
    let mut files = with_gap().closed();
    files.remove("recovery-point").unwrap();
    let leader = TestLog::from_files(files).unwrap();
    let range = leader.run(leader.log.locate(0, 1, leader.log.log_end())).unwrap().unwrap();
    let fetched = leader.run(range.read()).unwrap();
    let follower = TestLog::new(small_segments());
    follower.run(follower.log.append_as_follower(&fetched, 0, leader.log.high_watermark(), 0)).unwrap();
    assert_eq!(follower.offsets(), [3]);
}

#[test]
fn in_a_compacted_segment_a_damaged_base_offset_does_not_pass_for_a_gap() {
    for offset in 3..10 {
        let log = with_gap();
        let locate = |offset| log.run(log.log.locate(offset, 1, log.log.log_end()));
        assert!(locate(0).is_ok());
        let position = locate(offset).unwrap().unwrap().position as usize;
        let name = log.disk.files().into_keys().find(|name| name.ends_with(".log")).unwrap();
        log.disk.damage(&name, |bytes| bytes[position + 7] += 1);
        assert!(matches!(locate(offset), Err(LogError::Damaged { .. })), "at {offset}");
    }
}

#[test]
fn a_search_by_time_does_not_take_a_damaged_header_for_the_end_of_its_segment() {
    let log = TestLog::new(LogConfig { index_interval_bytes: 4_096, ..small_segments() });
    log.append_all((0..25).map(numbered));
    log.disk.damage(FIRST_LOG, |bytes| bytes[316] ^= 1);
    let found = log.run(log.log.offset_for_timestamp(6, log.log.log_end()));
    assert!(matches!(found, Err(LogError::Damaged { position: 300, .. })), "{found:?}");
}

#[test]
fn a_scrub_fails_a_log_with_a_damaged_index_so_that_recovery_rebuilds_it() {
    let log = TestLog::with_numbered(25);
    log.run(log.log.checkpoint_recovery_point()).unwrap();
    log.disk.damage("00000000000000000010.index", |bytes| bytes[7] ^= 1);
    assert!(scrub(&log).is_err() && !log.log.is_writable());
    assert_eq!(scrub(&log.reopened()).unwrap(), 0);
}

#[test]
fn a_range_in_flight_keeps_its_records_when_committed_ones_are_truncated_and_replaced() {
    for truncation_offset in [0, 2] {
        let log = TestLog::with_numbered(5);
        log.log.raise_high_watermark(5);
        let range = log.run(log.log.locate(0, 1 << 20, log.log.log_end())).unwrap().unwrap();
        let read = || log.run(range.read()).unwrap();
        let before = read();
        log.run(log.log.truncate_to(truncation_offset)).unwrap();
        log.append_all((50..55).map(numbered));
        assert!(read() == before);
        assert_eq!(log.reopened().offsets().len() as i64, truncation_offset + 5);
    }
}
