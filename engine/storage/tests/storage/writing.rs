//! These tests append as leader, flush, and apply retention.

use logwheel_protocol::Codec;
use logwheel_storage::{AppendError::*, CloseOutcome, LogConfig, LogError};

use logwheel_faulty_disk::ENOSPC;

use crate::{SequenceError, fixture::*};

#[test]
fn batches_that_wait_together_share_one_write() {
    let log = TestLog::new(LogConfig::KAFKA_DEFAULTS);
    log.disk.0.borrow_mut().calls.clear();
    assert_eq!(log.append_all((0..40).map(numbered)), (0..40).map(Ok).collect::<Vec<_>>());
    assert_eq!(log.disk.0.borrow().calls["write"], 1);
}

#[test]
fn a_write_is_split_where_the_segment_is_full() {
    let log = TestLog::new(small_segments());
    log.append_all((0..25).map(numbered));
    assert_eq!(log.segment_bases(), [0, 10, 20]);
    assert_eq!(log.disk.files()[FIRST_LOG].len(), 1_000);
    assert_eq!(log.append(batch_of(&[entry(0, &"x".repeat(1_000))], Codec::None, None)), Err(LargerThanSegment));
}

#[test]
fn a_segment_rolls_once_its_records_span_segment_ms() {
    let log = TestLog::new(LogConfig { segment_ms: 2, ..LogConfig::KAFKA_DEFAULTS });
    for number in 0..7 {
        assert_eq!(log.append(numbered(number)), Ok(number));
    }
    assert_eq!(log.segment_bases(), [0, 3, 6]);
}

#[test]
fn indexes_hold_what_kafka_would_put_in_them() {
    let files = TestLog::with_numbered(6).closed();
    let offsets: Vec<_> = [2, 200, 4, 400].into_iter().flat_map(u32::to_be_bytes).collect();
    assert_eq!(files["00000000000000000000.index"], offsets);
    let time = |number: u32| [&i64::from(number).to_be_bytes()[..], &number.to_be_bytes()].concat();
    assert_eq!(files["00000000000000000000.timeindex"], [time(2), time(4), time(5)].concat());
    assert_eq!(files[FIRST_LOG].len(), 600);
}

#[test]
fn a_retry_of_any_of_the_last_five_batches_gets_its_first_offset() {
    let mut log = TestLog::new(small_segments());
    log.append_all((0..6).map(|number| idempotent_batch(0, 2 * number, 2)));
    for restart in [TestLog::reopened, |log: TestLog| TestLog::from_files(log.closed()).unwrap(), |log| log] {
        assert_eq!(log.append(idempotent_batch(0, 2, 2)), Ok(2));
        assert_eq!(log.append(idempotent_batch(0, 10, 2)), Ok(10));
        assert_eq!(log.append(idempotent_batch(0, 0, 2)), Err(Producer(SequenceError::OutOfOrder)));
        assert_eq!(log.append(idempotent_batch(0, 13, 1)), Err(Producer(SequenceError::OutOfOrder)));
        assert_eq!(log.log.log_end_offset(), 12);
        log = restart(log);
    }
}

#[test]
fn a_new_epoch_starts_at_zero_and_fences_the_old_one() {
    let log = TestLog::new(small_segments());
    let batches =
        [idempotent_batch(3, 41, 1), idempotent_batch(4, 42, 1), idempotent_batch(4, 0, 1), idempotent_batch(3, 42, 1)];
    assert_eq!(
        log.append_all(batches),
        [Ok(0), Err(Producer(SequenceError::OutOfOrder)), Ok(1), Err(Producer(SequenceError::StaleEpoch))]
    );
}

#[test]
fn sequences_wrap_inside_a_batch_and_across_a_restart() {
    let log = TestLog::new(small_segments());
    assert_eq!(log.append(idempotent_batch(0, i32::MAX - 1, 3)), Ok(0));
    let log = TestLog::from_files(log.closed()).unwrap();
    assert_eq!(log.append_all([idempotent_batch(0, i32::MAX - 1, 3), idempotent_batch(0, 1, 1)]), [Ok(0), Ok(3)]);
}

#[test]
fn an_idle_producer_expires_and_may_then_start_anywhere() {
    let log = TestLog::new(small_segments());
    log.append(idempotent_batch(0, 0, 1)).unwrap();
    log.log.expire_producers_silent_since(-1);
    assert_eq!(log.append(idempotent_batch(0, 9, 1)), Err(Producer(SequenceError::OutOfOrder)));
    log.log.expire_producers_silent_since(0);
    assert_eq!(log.append(idempotent_batch(0, 9, 1)), Ok(1));
}

#[test]
fn a_full_disk_rolls_back_offsets_and_sequences_and_the_retry_goes_in() {
    let log = TestLog::new(small_segments());
    log.append(idempotent_batch(0, 0, 1)).unwrap();
    log.disk.0.borrow_mut().broken = Some(("write", ENOSPC));
    assert_eq!(log.append_all([idempotent_batch(0, 1, 1), idempotent_batch(0, 1, 1), numbered(9)]), [Err(Storage); 3]);
    assert_eq!(log.offsets(), [0]);
    log.disk.0.borrow_mut().broken = None;
    assert_eq!(
        log.append_all([idempotent_batch(0, 2, 1), idempotent_batch(0, 1, 1)]),
        [Err(Producer(SequenceError::OutOfOrder)), Ok(1)]
    );
}

#[test]
fn the_zeros_that_follow_some_writes_are_never_taken_for_records_or_left_behind() {
    let log = TestLog::new(LogConfig::KAFKA_DEFAULTS);
    // Eleven batches of 100 bytes pass the end of the first aligned block.
    for number in 0..11 {
        assert_eq!(log.append(numbered(number)), Ok(number));
    }
    assert_eq!(log.disk.unsynced_bytes(FIRST_LOG), 2_048);
    assert_eq!(log.append(numbered(11)), Ok(11));
    let log = log.reopened();
    assert_eq!(log.offsets(), Vec::from_iter(0..12));
    assert_eq!(log.closed()[FIRST_LOG].len(), 1_200);
}

#[test]
fn no_zeros_are_written_into_space_that_the_disk_did_not_grant() {
    let log = TestLog::new(LogConfig::KAFKA_DEFAULTS);
    log.disk.0.borrow_mut().broken = Some(("allocate", ENOSPC));
    for number in 0..11 {
        assert_eq!(log.append(numbered(number)), Ok(number));
    }
    assert_eq!(log.disk.unsynced_bytes(FIRST_LOG), 1_100);
}

#[test]
fn closing_on_a_full_disk_still_syncs_the_batches() {
    let log = TestLog::with_numbered(5);
    log.disk.0.borrow_mut().broken = Some(("write", ENOSPC));
    assert_eq!(log.run(log.log.close()).unwrap(), CloseOutcome::WithoutFlushPoint);
    assert_eq!((log.log.flushed_offset(), log.disk.unsynced_bytes(FIRST_LOG)), (5, 0));
}

#[test]
fn a_close_is_clean_with_a_flush_point_even_if_the_recovery_point_cannot_be_replaced() {
    let log = TestLog::with_numbered(5);
    log.disk.0.borrow_mut().broken = Some(("rename", ENOSPC));
    assert_eq!(log.run(log.log.close()).unwrap(), CloseOutcome::Clean);
}

#[test]
fn after_a_failed_sync_nothing_is_written_or_synced_again() {
    let log = TestLog::with_numbered(1);
    log.disk.0.borrow_mut().broken = Some(("sync", ENOSPC));
    assert!(matches!(log.run(log.log.flush()), Err(LogError::Io { .. })));
    log.disk.0.borrow_mut().broken = None;
    assert!(matches!(log.run(log.log.flush()), Err(LogError::Failed)));
    assert_eq!(log.append(numbered(1)), Err(Storage));
    assert_eq!(log.log.flushed_offset(), 0);
}

#[test]
fn after_a_failed_sync_only_what_was_synced_before_is_read() {
    let log = TestLog::with_numbered(2);
    log.run(log.log.flush()).unwrap();
    assert_eq!(log.append(numbered(2)), Ok(2));
    log.disk.0.borrow_mut().broken = Some(("sync", ENOSPC));
    log.run(log.log.flush()).unwrap_err();
    let length_from =
        |offset| log.run(log.log.locate(offset, 1_000, log.log.log_end())).map(|range| range.unwrap().length);
    assert_eq!(length_from(0).unwrap(), 2 * numbered(0).size());
    assert!(matches!(length_from(2), Err(LogError::Failed)));
    assert_eq!(log.run(log.log.offset_for_timestamp(2, log.log.log_end())).unwrap(), None);
}

#[test]
fn retention_by_size_keeps_at_least_that_much() {
    let log = TestLog::with_numbered(35);
    log.log.set_config(LogConfig { retention_bytes: Some(1_400), ..small_segments() });
    log.run(log.log.enforce_retention(0, log.log.log_end())).unwrap();
    assert_eq!((log.log.log_start_offset(), log.segment_bases()), (20, vec![20, 30]));
}

#[test]
fn retention_by_time_can_empty_the_log_and_keeps_its_offsets_and_producers() {
    let log = TestLog::with_numbered(15);
    log.append(idempotent_batch(0, 0, 1)).unwrap();
    log.log.set_config(LogConfig { retention_ms: Some(100), ..small_segments() });
    log.run(log.log.enforce_retention(110, log.log.log_end())).unwrap();
    assert_eq!(log.segment_bases(), [10]);
    log.run(log.log.enforce_retention(115, log.log.log_end())).unwrap();
    let log = log.reopened();
    assert_eq!((log.log.log_start_offset(), log.offsets()), (16, vec![]));
    assert_eq!(log.append_all([idempotent_batch(0, 0, 1), idempotent_batch(0, 1, 1)]), [Ok(15), Ok(16)]);
}

#[test]
fn deleted_records_stay_deleted_through_a_power_cut() {
    let log = TestLog::with_numbered(25);
    log.run(log.log.delete_records_before(13)).unwrap();
    log.run(log.log.delete_records_before(5)).unwrap();
    log.disk.cut_power();
    let log = log.reopened();
    assert_eq!((log.offsets(), log.segment_bases()), ((13..25).collect(), vec![10, 20]));
}

#[test]
fn retention_frees_space_on_a_disk_too_full_for_a_recovery_point() {
    let log = TestLog::with_numbered(25);
    log.run(log.log.checkpoint_recovery_point()).unwrap();
    log.log.set_config(LogConfig { retention_bytes: Some(500), ..small_segments() });
    log.disk.0.borrow_mut().broken = Some(("write", ENOSPC));
    assert!(log.run(log.log.enforce_retention(0, log.log.log_end())).is_err());
    log.disk.0.borrow_mut().broken = None;
    assert_eq!(log.reopened().offsets(), [20, 21, 22, 23, 24]);
}

#[test]
fn a_new_producers_second_batch_cannot_overtake_the_retry_of_its_first() {
    let log = TestLog::new(small_segments());
    log.disk.0.borrow_mut().broken = Some(("write", ENOSPC));
    assert_eq!(log.append(idempotent_batch(0, 0, 1)), Err(Storage));
    log.disk.0.borrow_mut().broken = None;
    assert_eq!(
        log.append_all([idempotent_batch(0, 1, 1), idempotent_batch(0, 0, 1)]),
        [Err(Producer(SequenceError::OutOfOrder)), Ok(0)]
    );
}

#[test]
fn sealed_segments_are_deleted_even_if_there_is_no_room_to_empty_the_log() {
    let log = TestLog::with_numbered(25);
    log.disk.0.borrow_mut().broken = Some(("create", ENOSPC));
    assert!(log.run(log.log.delete_records_before(25)).is_err());
    assert_eq!(log.segment_bases(), [20]);
}

#[test]
fn a_producer_goes_on_after_a_full_disk_had_its_batches_deleted_with_no_recovery_point() {
    let log = TestLog::new(small_segments());
    log.append(idempotent_batch(0, 0, 2)).unwrap();
    log.run(log.log.checkpoint_recovery_point()).unwrap();
    log.append(idempotent_batch(0, 2, 2)).unwrap();
    log.disk.0.borrow_mut().broken = Some(("rename", ENOSPC));
    assert!(log.run(log.log.delete_records_before(4)).is_err());
    assert_eq!(log.reopened().append(idempotent_batch(0, 4, 2)), Ok(4));
}
