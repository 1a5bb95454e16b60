//! These tests open logs after a crash, and with damaged files.

use std::{collections::BTreeMap, path::Path};

use logwheel_storage::{AppendError, LogError};

use logwheel_faulty_disk::FaultyDisk;

use crate::{SequenceError, fixture::*};

type Files = BTreeMap<String, Vec<u8>>;

/// Returns the files of a log with three synced batches and two that are not synced.
fn crashed() -> Files {
    let log = TestLog::with_numbered(3);
    log.run(log.log.checkpoint_recovery_point()).unwrap();
    log.append_all([numbered(3), numbered(4)]);
    log.disk.files()
}

fn edited(mut files: Files, name: &str, edit: impl FnOnce(&mut Vec<u8>)) -> Files {
    edit(files.get_mut(name).unwrap());
    files
}

fn assert_recovers_to(files: Files, end: i64) {
    let log = TestLog::from_files(files).unwrap();
    assert_eq!(log.append(numbered(99)), Ok(end));
    assert_eq!(log.reopened().offsets(), (0..=end).collect::<Vec<_>>());
}

fn assert_offline(files: Files, message: &str) {
    let disk = FaultyDisk::holding(Path::new(DIRECTORY), files.clone());
    let Err(error @ LogError::Damaged { .. }) = TestLog::on(disk.clone(), small_segments()) else {
        panic!("it opened")
    };
    assert!(error.to_string().starts_with(&format!("{DIRECTORY}/{message}")), "{error}");
    assert!(disk.files() == files);
}

#[test]
fn a_tail_is_truncated_wherever_it_tore_and_whatever_follows() {
    assert_recovers_to(crashed(), 5);
    // The last byte of a record without headers is a zero anyway.
    for length in 400..499 {
        for filler in [None, Some(0), Some(0xa5)] {
            let tear = |bytes: &mut Vec<u8>| {
                bytes.truncate(length);
                bytes.extend(filler.iter().flat_map(|byte| [*byte; 200]));
            };
            assert_recovers_to(edited(crashed(), FIRST_LOG, tear), 4);
        }
    }
}

#[test]
fn a_whole_batch_behind_a_hole_does_not_come_back() {
    assert_recovers_to(edited(crashed(), FIRST_LOG, |bytes| bytes[300..400].fill(0)), 3);
}

#[test]
fn a_flipped_bit_in_an_unsynced_header_ends_the_log_there() {
    for position in 400..461 {
        assert_recovers_to(edited(crashed(), FIRST_LOG, |bytes| bytes[position] ^= 0x80), 4);
    }
}

#[test]
fn only_what_lies_past_the_recovery_point_is_read() {
    let files = TestLog::with_numbered(35).closed();
    let blanked = files.into_iter().map(|(name, bytes)| {
        let bytes = if name.ends_with(".log") { vec![0xff; bytes.len()] } else { bytes };
        (name, bytes)
    });
    assert_eq!(TestLog::from_files(blanked.collect()).unwrap().log.log_end_offset(), 35);
}

#[test]
fn any_file_but_the_log_can_be_lost_or_damaged() {
    let log = TestLog::with_numbered(25);
    log.append(idempotent_batch(0, 0, 1)).unwrap();
    let files = log.closed();
    for name in files.keys().filter(|name| !name.ends_with(".log")) {
        let mut without = files.clone();
        without.remove(name);
        let edits: [fn(&mut Vec<u8>); 4] =
            [Vec::clear, |bytes| bytes.truncate(bytes.len() / 2), |bytes| bytes[7] ^= 1, |bytes| bytes.extend([0; 24])];
        for damaged in edits.map(|edit| edited(files.clone(), name, edit)).into_iter().chain([without]) {
            let log = TestLog::from_files(damaged).unwrap();
            assert_eq!(log.offsets(), (0..26).collect::<Vec<_>>(), "{name}");
            assert_eq!(
                log.append_all([idempotent_batch(0, 0, 1), idempotent_batch(0, 2, 1)]),
                [Ok(25), Err(AppendError::Producer(SequenceError::OutOfOrder))]
            );
            // A recovery point that covers the whole log makes the flush point unnecessary until the next flush.
            assert!(name == "flush-point" || log.closed() == files, "{name} was not restored");
        }
    }
}

#[test]
fn damage_to_synced_data_is_named_and_nothing_is_touched() {
    let files = TestLog::with_numbered(25).closed();
    assert_offline(
        edited(files.clone(), FIRST_LOG, |bytes| bytes.truncate(950)),
        &format!("{FIRST_LOG} is damaged at position 950"),
    );
    for position in 300..400 {
        let mut flipped = edited(files.clone(), FIRST_LOG, |bytes| bytes[position] ^= 0x80);
        flipped.remove("00000000000000000000.index");
        assert_offline(flipped, &format!("{FIRST_LOG} is damaged at position "));
    }
    for lost in ["00000000000000000010.log", "00000000000000000020.log"] {
        let mut files = files.clone();
        files.remove(lost);
        assert_offline(files, &format!("{lost} is damaged at position 0: the file is missing"));
    }
}

#[test]
fn appends_after_a_damaged_offset_that_passed_for_a_gap_survive_the_next_recovery() {
    let files = edited(TestLog::with_numbered(12).disk.files(), FIRST_LOG, |bytes| bytes[707] = 8);
    let log = TestLog::from_files(files).unwrap();
    assert_eq!(log.append(numbered(99)), Ok(9));
    assert_eq!(log.reopened().offsets()[6..], [6, 8, 9]);
}

#[test]
fn with_its_recovery_point_damaged_too_a_bad_sealed_segment_is_not_taken_for_a_torn_tail() {
    let files = edited(TestLog::with_numbered(25).closed(), "recovery-point", Vec::clear);
    for position in [306, 390] {
        let files = edited(files.clone(), FIRST_LOG, |bytes| bytes[position] ^= 1);
        assert_offline(files, &format!("{FIRST_LOG} is damaged at position 300"));
    }
}

/// Returns a log with a recovery point after each roll.
fn with_segments(count: i64) -> TestLog {
    let log = TestLog::new(small_segments());
    for segment in 0..count {
        log.append_all((0..10).map(|number| numbered(10 * segment + number)));
        log.run(log.log.checkpoint_recovery_point()).unwrap();
    }
    log
}

#[test]
fn a_recovery_point_stays_small_however_many_segments_there_are() {
    let largest = |count| with_segments(count).disk.files()["recovery-point"].len();
    assert!(largest(160) <= largest(16) * 11 / 10);
}

#[test]
fn a_segment_list_follows_retention_and_truncation_and_may_be_damaged() {
    let log = with_segments(60);
    log.run(log.log.delete_records_before(105)).unwrap();
    log.run(log.log.truncate_to(455)).unwrap();
    let files = log.closed();
    let lists: Vec<_> = files.keys().filter(|name| name.starts_with("segment-list")).collect();
    assert_eq!(lists.len(), 1);
    for files in [edited(files.clone(), lists[0], |bytes| bytes[30] ^= 1), files.clone()] {
        assert_eq!(TestLog::from_files(files).unwrap().offsets(), Vec::from_iter(105..455));
    }
    let mut without_a_listed_segment = files.clone();
    without_a_listed_segment.remove("00000000000000000200.log");
    assert_offline(without_a_listed_segment, "00000000000000000200.log is damaged at position 0: the file is missing");
}
