//! These tests append as follower and truncate.

use std::ops::Range;

use bytes::{Bytes, BytesMut};
use logwheel_protocol::{Codec, Offset, batch::Batch};
use logwheel_storage::{AppendError, LogConfig, LogError};

use logwheel_faulty_disk::ENOSPC;

use crate::{SequenceError, fixture::*};

const LEADER_EPOCH: i32 = 9;

fn with_offset_and_epoch(mut batch: Batch<BytesMut>, offset: Offset, epoch: i32) -> Vec<u8> {
    batch.set_offset_and_leader_epoch(offset, epoch);
    batch.bytes().to_vec()
}

/// Returns one batch for each offset. The timestamps go up and down, and differ by epoch.
fn fetched(offsets: Range<Offset>, epoch: i32) -> Vec<u8> {
    offsets
        .flat_map(|offset| {
            with_offset_and_epoch(numbered(offset + offset * Offset::from(7 + epoch) % 5), offset, epoch)
        })
        .collect()
}

impl TestLog {
    fn append_fetched(&self, fetched: Vec<u8>) -> Result<(), LogError> {
        self.run(self.log.append_as_follower(&Bytes::from(fetched), LEADER_EPOCH, Offset::MAX, 0))
    }

    fn with_fetched(replies: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let log = Self::new(small_segments());
        for reply in replies {
            log.append_fetched(reply).unwrap();
        }
        log
    }

    /// Truncates the log, and returns its start and end offsets.
    fn truncate(&self, offset: Offset) -> Range<Offset> {
        self.run(self.log.truncate_to(offset)).unwrap();
        self.bounds()
    }

    fn bounds(&self) -> Range<Offset> {
        self.log.log_start_offset()..self.log.log_end_offset()
    }

    fn after_power_cut(self) -> Self {
        self.disk.cut_power();
        let log = self.run(open(&self.disk, LEADER_EPOCH, self.config)).unwrap();
        Self { log, ..self }
    }
}

#[test]
fn fetched_batches_keep_their_offsets_and_epochs_and_an_incomplete_one_is_left_out() {
    let reply = [fetched(0..12, 1), fetched(12..15, 4)].concat();
    let log = TestLog::with_fetched([reply[..1_450].to_vec()]);
    assert_eq!((log.bounds(), log.segment_bases()), (0..14, vec![0, 10]));
    assert_eq!(*log.log.leader_epochs(), [(1, 0), (4, 12)]);
    assert_eq!(log.closed()[FIRST_LOG], reply[..1_000]);
}

#[test]
fn a_fetched_batch_that_is_corrupt_duplicated_or_of_a_wrong_epoch_is_rejected() {
    let log = TestLog::with_fetched([fetched(0..3, 2)]);
    let mut damaged = fetched(3..5, 2);
    damaged[190] ^= 1;
    for reply in [damaged, fetched(2..5, 2), fetched(3..5, 1), fetched(3..5, LEADER_EPOCH + 1)] {
        assert!(matches!(log.append_fetched(reply), Err(LogError::InvalidLeaderBatch { .. })));
        assert_eq!(log.bounds(), 0..3);
    }
}

#[test]
fn gaps_from_a_compacted_leader_survive_recovery() {
    let far = 5 + 3 * Offset::from(i32::MAX);
    let log = TestLog::with_fetched([fetched(2..3, 0), fetched(5..6, 0), fetched(far..far + 1, 0)]).reopened();
    assert_eq!((log.bounds(), log.offsets()), (0..far + 1, vec![2, 5, far]));
}

#[test]
fn after_a_truncation_anywhere_the_files_are_as_if_the_rest_had_never_been_written() {
    for (offset, has_recovery_point) in (0..=25).flat_map(|offset| [(offset, false), (offset, true)]) {
        let log = TestLog::with_fetched([fetched(0..25, 1)]);
        if has_recovery_point {
            log.run(log.log.checkpoint_recovery_point()).unwrap();
        }
        assert_eq!(log.truncate(offset), 0..offset);
        log.append_fetched(fetched(offset..28, 2)).unwrap();
        let never_truncated = TestLog::with_fetched([fetched(0..offset, 1), fetched(offset..28, 2)]);
        assert_eq!(log.closed(), never_truncated.closed(), "truncated to {offset}");
    }
}

#[test]
fn a_truncation_below_the_recovery_point_survives_a_power_cut_and_lowers_epochs_and_high_watermark() {
    let log = TestLog::with_fetched([fetched(0..8, 1), fetched(8..25, 3)]);
    log.log.raise_high_watermark(20);
    log.run(log.log.checkpoint_recovery_point()).unwrap();
    log.truncate(7);
    let log = log.after_power_cut();
    assert_eq!((log.bounds(), log.segment_bases(), log.log.high_watermark()), (0..7, vec![0], 7));
    assert_eq!(*log.log.leader_epochs(), [(1, 0)]);
}

#[test]
fn a_truncation_inside_a_batch_removes_all_of_it_and_its_producer_may_send_it_again() {
    let log = TestLog::with_fetched(
        (0..4).map(|number| with_offset_and_epoch(idempotent_batch(0, 2 * number, 2), 2 * Offset::from(number), 0)),
    );
    assert_eq!(log.append(idempotent_batch(0, 6, 2)), Ok(6));
    assert_eq!(log.truncate(5), 0..4);
    assert_eq!(log.append(idempotent_batch(0, 6, 2)), Err(AppendError::Producer(SequenceError::OutOfOrder)));
    assert_eq!((log.append(idempotent_batch(0, 2, 2)), log.bounds()), (Ok(2), 0..4));
    assert_eq!((log.append(idempotent_batch(0, 4, 2)), log.bounds()), (Ok(4), 0..6));
}

#[test]
fn a_truncation_into_a_compacted_segment_removes_all_of_it() {
    let log = TestLog::new(LogConfig { compaction: Some(EAGER_COMPACTION), ..small_segments() });
    for offset in 0..25 {
        let entry = TestRecord { key: Some(format!("{:02}", offset.max(3))), ..entry(offset, &"x".repeat(30)) };
        log.append_fetched(with_offset_and_epoch(batch_of(&[entry], Codec::None, None), offset, 0)).unwrap();
    }
    log.compact(0);
    assert_eq!(log.offsets()[0], 3);
    assert_eq!(log.truncate(6), 0..0);
    log.append_fetched(fetched(0..2, 1)).unwrap();
    log.run(log.log.flush()).unwrap();
    assert_eq!(log.after_power_cut().offsets(), [0, 1]);
}

#[test]
fn a_log_is_fully_truncated_beyond_its_end_and_before_its_start() {
    let log = TestLog::with_fetched([fetched(0..15, 1)]);
    assert_eq!(log.truncate(100), 100..100);
    log.append_fetched(fetched(100..115, 3)).unwrap();
    assert_eq!((log.segment_bases(), log.log.leader_epochs().to_vec()), (vec![100, 110], vec![(3, 100)]));
    assert_eq!(log.truncate(40), 40..40);
    let log = log.after_power_cut();
    assert_eq!((log.bounds(), log.segment_bases(), log.log.high_watermark()), (40..40, vec![40], 40));
    assert_eq!(*log.log.leader_epochs(), []);
}

#[test]
fn a_full_truncation_anywhere_leaves_no_record_epoch_or_producer() {
    for offset in [0, 3, 4, 8, 20] {
        let log = TestLog::with_fetched(
            (0..4).map(|number| with_offset_and_epoch(idempotent_batch(0, 2 * number, 2), 2 * Offset::from(number), 1)),
        );
        log.run(log.log.truncate_fully_and_start_at(offset)).unwrap();
        let log = log.after_power_cut();
        assert_eq!((log.bounds(), log.log.leader_epochs().len()), (offset..offset, 0));
        assert_eq!((log.append(idempotent_batch(0, 0, 2)), log.bounds()), (Ok(offset), offset..offset + 2));
    }
}

#[test]
fn a_log_fully_truncated_inside_a_batch_takes_the_whole_batch() {
    let log = TestLog::with_fetched([]);
    log.truncate(11);
    log.append_fetched(with_offset_and_epoch(idempotent_batch(0, 0, 3), 10, 1)).unwrap();
    assert_eq!((log.offsets(), log.segment_bases()), (vec![10, 11, 12], vec![10]));
}

#[test]
fn a_log_fully_truncated_further_back_expects_nothing_of_its_producers() {
    let log = TestLog::with_fetched([]);
    log.truncate(10);
    log.append_fetched(with_offset_and_epoch(idempotent_batch(0, 8, 2), 10, 0)).unwrap();
    log.truncate(4);
    assert_eq!(log.append(idempotent_batch(0, 2, 2)), Ok(4));
}

#[test]
fn a_truncation_that_fails_half_way_stops_all_writes() {
    let log = TestLog::with_fetched([fetched(0..25, 1)]);
    log.disk.0.borrow_mut().broken = Some(("truncate", ENOSPC));
    assert!(log.run(log.log.truncate_to(5)).is_err());
    log.disk.0.borrow_mut().broken = None;
    assert!(matches!(log.append_fetched(fetched(5..6, 2)), Err(LogError::Failed)));
}

#[test]
fn a_new_segment_is_not_taken_for_a_deleted_one_that_the_recovery_point_still_lists() {
    for restarts in [false, true] {
        for calls in 0.. {
            let mut log = TestLog::with_fetched([fetched(0..25, 1)]);
            log.run(log.log.checkpoint_recovery_point()).unwrap();
            log.disk.0.borrow_mut().broken = Some(("rename", ENOSPC));
            assert!(log.run(log.log.delete_records_before(15)).is_err());
            log.disk.0.borrow_mut().broken = None;
            if restarts {
                log = log.reopened();
            }
            assert!(log.segment_bases()[0] > 0);

            log.disk.0.borrow_mut().calls_until_crash = Some(calls);
            let has_ended = run_until_crash(&log.disk, log.log.truncate_to(0)).is_some();
            crate::seeds::set_faults(&log.disk, None, 0.0);
            let end = log.reopened().log.log_end_offset();
            assert!(end == 0 || end == 25 && !has_ended, "the log ends at {end} after {calls} calls");
            if has_ended {
                break;
            }
        }
    }
}

#[test]
fn a_truncation_above_much_that_is_unsynced_rolls_instead_of_waiting_for_the_disk() {
    let log = TestLog::new(LogConfig::KAFKA_DEFAULTS);
    let large = batch_of(&[entry(0, &"x".repeat(17 << 20))], Codec::None, None);
    log.append_fetched([with_offset_and_epoch(large, 0, 1), fetched(1..4, 1)].concat()).unwrap();
    log.truncate(2);
    assert_eq!((log.segment_bases(), log.disk.0.borrow().calls.get("sync")), (vec![0, 2], None));
    log.append_fetched(fetched(2..3, 2)).unwrap();
    log.run(log.log.flush()).unwrap();
    let log = log.after_power_cut();
    assert_eq!((log.bounds(), log.log.leader_epochs().to_vec()), (0..3, vec![(1, 0), (2, 2)]));
}

#[test]
fn an_offset_position_lets_a_reader_see_the_whole_batches_before_its_offset() {
    let log = TestLog::with_fetched(
        (0..30).map(|number| with_offset_and_epoch(idempotent_batch(0, 2 * number, 2), 2 * Offset::from(number), 0)),
    );
    let batch_bytes = idempotent_batch(0, 0, 2).size();
    for offset in 0..=62 {
        let limit = log.run(log.log.position_of(offset)).unwrap();
        assert_eq!(limit.offset, offset.min(60) / 2 * 2);
        assert!(log.run(log.log.locate(limit.offset, 1 << 20, limit)).unwrap().is_none());
        if limit.offset > 0 {
            let last = log.run(log.log.locate(limit.offset - 1, 1 << 20, limit)).unwrap().unwrap();
            assert_eq!(last.length, batch_bytes);
        }
    }
    log.run(log.log.delete_records_before(30)).unwrap();
    assert_eq!(log.run(log.log.position_of(3)).unwrap().offset, 30);
}

/// Kills the process at each disk call of a truncation to offset 3 in turn. Each time, `next_process` runs on the
/// recovered log, and then the power fails in various ways.
fn after_interrupted_truncations<T>(end: Offset, next_process: impl Fn(&TestLog) -> T) -> Vec<(T, TestLog)> {
    let mut recovered = Vec::new();
    for (calls, seed) in (0..).flat_map(|calls| (0..30).map(move |seed| (calls, seed))) {
        let log = TestLog::with_fetched([fetched(0..3, 1), fetched(3..end, 5)]);
        log.run(log.log.checkpoint_recovery_point()).unwrap();
        log.disk.0.borrow_mut().calls_until_crash = Some(calls);
        if run_until_crash(&log.disk, log.log.truncate_to(3)).is_some() {
            break;
        }
        {
            let disk = &mut *log.disk.0.borrow_mut();
            disk.calls_until_crash = None;
            disk.has_crashed = false;
            disk.random = fastrand::Rng::with_seed(seed);
        }
        let log = TestLog { log: log.run(open(&log.disk, LEADER_EPOCH, log.config)).unwrap(), ..log };
        recovered.push((next_process(&log), log.after_power_cut()));
    }
    recovered
}

#[test]
fn a_truncation_does_not_count_on_a_recovery_point_that_is_only_in_the_cache() {
    for (_, log) in after_interrupted_truncations(8, |log| log.truncate(log.bounds().end.min(6))) {
        assert!((3..=8).contains(&log.bounds().end));
    }
}

#[test]
fn what_an_interrupted_truncation_removed_does_not_come_back_behind_later_appends() {
    let next_process = |log: &TestLog| {
        if log.bounds().end == 3 {
            log.append_fetched(fetched(3..4, 2)).unwrap();
        }
    };
    for ((), log) in after_interrupted_truncations(8, next_process) {
        let epochs = log.log.leader_epochs();
        assert!(epochs.len() <= 2, "two histories are mixed: {epochs:?}");
    }
}

#[test]
fn a_segment_that_an_interrupted_truncation_deleted_does_not_replace_later_appends() {
    let next_process =
        |log: &TestLog| (log.bounds().end == 10).then(|| log.append_fetched(fetched(10..11, 7)).unwrap());
    for (copied, log) in after_interrupted_truncations(15, next_process) {
        assert!(copied.is_none() || log.bounds().end <= 11, "the log is back to {:?}", log.bounds());
    }
}
