//! These tests count what deleting records costs.

use logwheel_protocol::Offset;

use crate::fixture::*;

/// Returns the number of files and of directories that are synced.
fn syncs_to_delete_before(log: &TestLog, offset: Offset) -> [u64; 2] {
    log.disk.0.borrow_mut().calls.clear();
    log.run(log.log.delete_records_before(offset)).unwrap();
    ["sync", "sync_directory"].map(|call| log.disk.0.borrow().calls.get(call).copied().unwrap_or(0))
}

fn checkpointed(records: i64) -> TestLog {
    let log = TestLog::with_numbered(records);
    log.run(log.log.checkpoint_recovery_point()).unwrap();
    log
}

#[test]
fn deleting_many_segments_takes_no_more_syncs_than_deleting_one() {
    let [one, many] = [10, 500].map(|offset| {
        let log = checkpointed(505);
        let syncs = syncs_to_delete_before(&log, offset);
        assert_eq!(log.segment_bases()[0], offset);
        syncs.into_iter().sum::<u64>()
    });
    assert!(many <= one + 1, "{one} syncs became {many}");
}

#[test]
fn emptying_a_log_syncs_no_index() {
    let [files, _] = syncs_to_delete_before(&checkpointed(5), 5);
    // These are the two segments, the flush point and the recovery point.
    assert!(files <= 4, "{files} files were synced");
}

#[test]
fn a_deletion_is_repeated_without_a_sync_only_if_it_succeeded() {
    let log = checkpointed(5);
    syncs_to_delete_before(&log, 2);
    assert_eq!([2, 1].map(|offset| syncs_to_delete_before(&log, offset)), [[0, 0]; 2]);

    log.disk.0.borrow_mut().broken = Some(("rename", logwheel_faulty_disk::ENOSPC));
    assert!(log.run(log.log.delete_records_before(3)).is_err());
    log.disk.0.borrow_mut().broken = None;
    assert_ne!(syncs_to_delete_before(&log, 3), [0, 0]);
    log.disk.cut_power();
    assert_eq!(log.reopened().log.log_start_offset(), 3);
}

#[test]
fn a_log_start_offset_counts_as_durable_only_once_a_power_cut_would_keep_it() {
    for calls in 0.. {
        let log = TestLog::with_numbered(5);
        log.disk.0.borrow_mut().calls_until_crash = Some(calls);
        let has_ended = run_until_crash(&log.disk, log.log.delete_records_before(3)).is_some();
        let durable = log.log.durable_log_start_offset();
        log.disk.cut_power();
        crate::seeds::set_faults(&log.disk, None, 0.0);
        assert!(log.reopened().log.log_start_offset() >= durable, "after {calls} calls");
        if has_ended {
            return assert_eq!(durable, 3);
        }
    }
}
