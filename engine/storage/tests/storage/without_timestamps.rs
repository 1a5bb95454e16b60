//! Records without a timestamp follow the time-based rules by the broker's clock.

use logwheel_protocol::Codec;
use logwheel_storage::{CompactionConfig, LogConfig};

use crate::fixture::*;

const NO_TIMESTAMP: i64 = -1;

impl TestLog {
    fn append_at(&self, now_ms: i64, timestamp: i64) {
        let batches = [(batch_of(&[entry(timestamp, &"x".repeat(32))], Codec::None, None), ())].into_iter();
        self.run(
            self.log.append_as_leader(batches, 0, now_ms, checking_at(now_ms), |(), result| assert!(result.is_ok())),
        );
    }
}

#[test]
fn a_segment_that_starts_without_a_timestamp_rolls_by_the_time_since_its_first_append() {
    let by_lag = Some(CompactionConfig { max_lag_ms: 100, ..EAGER_COMPACTION });
    let defaults = LogConfig::KAFKA_DEFAULTS;
    for config in [LogConfig { segment_ms: 100, ..defaults }, LogConfig { compaction: by_lag, ..defaults }] {
        let mut log = TestLog::new(config);
        for now_ms in [1_000, 1_100, 1_101, 1_150] {
            log.append_at(now_ms, NO_TIMESTAMP);
        }
        log.run(log.log.checkpoint_recovery_point()).unwrap();
        log = log.reopened();
        log.append_at(1_202, 5);
        // This segment starts with a timestamp, so only timestamps make it old.
        log.append_at(9_000, NO_TIMESTAMP);
        assert_eq!(log.segment_bases(), [0, 2, 4]);
    }
}

#[test]
fn retention_counts_from_the_last_append_also_after_a_truncation() {
    for end in 1..6 {
        let log = TestLog::new(LogConfig { retention_ms: Some(100), ..small_segments() });
        for _ in 0..6 {
            log.append_at(1_000, NO_TIMESTAMP);
        }
        log.run(log.log.truncate_to(end)).unwrap();
        let start_at = |now_ms| {
            log.run(log.log.enforce_retention(now_ms, log.log.log_end())).unwrap();
            log.log.log_start_offset()
        };
        assert_eq!([start_at(1_100), start_at(1_101)], [0, end]);
    }
}

#[test]
fn the_largest_timestamp_is_that_of_the_first_record_until_one_has_a_timestamp() {
    let log = TestLog::new(small_segments());
    let largest =
        |limit| log.run(log.log.offset_of_max_timestamp(limit)).unwrap().map(|one| (one.offset, one.timestamp));
    assert_eq!(largest(log.log.log_end()), None);
    log.append_at(0, NO_TIMESTAMP);
    log.append_at(0, NO_TIMESTAMP);
    let end_without_timestamps = log.log.log_end();
    assert_eq!(largest(end_without_timestamps), Some((0, NO_TIMESTAMP)));
    log.append_at(0, 7);
    assert_eq!([end_without_timestamps, log.log.log_end()].map(largest), [Some((0, NO_TIMESTAMP)), Some((2, 7))]);
}
