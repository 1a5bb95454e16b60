//! These tests append through the journal, crash, and replay.

use logwheel_faulty_disk::{ENOSPC, FaultyDisk};
use logwheel_protocol::{Codec, Offset};
use logwheel_storage::{JournalMode, LogError};

use crate::{fixture::*, journal_fixture::*, seeds::set_faults};

/// The files are made at the first append, so this is the journal's first.
const JOURNAL_FILE: &str = "0-synced-0.journal";

fn with_log(disk: &FaultyDisk, count: i64) -> (Process, JournaledLog) {
    let mut process = Process::start(disk, 0);
    let log = process.open(0, 0, small_segments()).unwrap().unwrap();
    append_numbered(&mut process, &log, 0..count);
    (process, log)
}

fn append_numbered(process: &mut Process, log: &JournaledLog, numbers: impl Iterator<Item = i64>) {
    for number in numbers {
        assert!(process.run(append(log, numbered(number), 0, false)).unwrap());
        process.run(until_journaled(log));
    }
}

fn numbers_in(process: &mut Process, log: &JournaledLog) -> Vec<i64> {
    let records = process.run(read_from(log, log.log_start_offset(), 250)).unwrap().unwrap();
    records.into_values().map(|record| record.value.unwrap().parse().unwrap()).collect()
}

/// The next process has another core, as after a change of `--cores`.
fn restarted(disk: &FaultyDisk) -> Result<Vec<i64>, LogError> {
    let mut process = Process::start(disk, 1);
    process.replay().unwrap()?;
    assert!(!disk.files().keys().any(|name| name.ends_with(".journal")));
    let log = process.open(0, 1, small_segments()).unwrap()?;
    Ok(numbers_in(&mut process, &log))
}

#[test]
fn a_journaled_record_is_flushed_and_readable_before_its_segment_is_written() {
    let disk = FaultyDisk::default();
    let (mut process, log) = with_log(&disk, 4);
    assert_eq!((log.flushed_offset(), log.needs_sync()), (4, false));
    assert!(disk.files()[FIRST_LOG].iter().all(|byte| *byte == 0));
    assert_eq!(numbers_in(&mut process, &log), [0, 1, 2, 3]);
    drop(process);
    disk.cut_power();
    assert_eq!(restarted(&disk).unwrap(), [0, 1, 2, 3]);
}

#[test]
fn nothing_is_written_or_flushed_before_its_entry_is() {
    let (mut process, log) = with_log(&FaultyDisk::default(), 1);
    assert!(log.try_append_as_leader(&mut numbered(1), 0, 0, false, is_next).is_some());
    log.on_journal_write();
    assert_eq!([log.log_end_offset(), log.written_offset(), log.flushed_offset()], [2, 1, 1]);
    process.run(until_journaled(&log));
    assert_eq!([log.written_offset(), log.flushed_offset()], [2, 2]);
}

#[test]
fn the_appends_of_many_logs_share_one_write() {
    let disk = FaultyDisk::default();
    let mut process = Process::start(&disk, 0);
    let logs = [0, 1, 2].map(|partition| process.open(partition, 0, small_segments()).unwrap().unwrap());
    for log in &logs {
        append_numbered(&mut process, log, 0..1);
    }
    // These entries fill a file, so the next one has room for three records.
    append_numbered(&mut process, &logs[0], 1..4);
    process.run(pass_polls(200));
    let before = process.entries_written.get();
    for log in &logs {
        assert!(log.try_append_as_leader(&mut numbered(1), 0, 0, false, is_next).is_some());
    }
    process.run(until_journaled(&logs[0]));
    for log in &logs {
        log.on_journal_write();
    }
    assert_eq!((logs.map(|log| log.flushed_offset()), process.entries_written.get() - before), ([5, 2, 2], 1));
}

#[test]
fn a_large_append_goes_to_its_segment_and_holds_back_later_ones_until_that_is_synced() {
    let disk = FaultyDisk::default();
    let (mut process, log) = with_log(&disk, 1);
    let large = batch_of(&[entry(0, &format!("{:0500}", 1))], Codec::None, None);
    process.run(append(&log, large, 0, false));
    append_numbered(&mut process, &log, 2..3);
    assert_eq!((log.written_offset(), log.flushed_offset(), log.needs_sync()), (3, 1, true));
    process.run(log.flush()).unwrap().unwrap();
    assert_eq!((log.flushed_offset(), log.needs_sync()), (3, false));
}

#[test]
fn replay_brings_back_nothing_that_was_truncated_or_deleted() {
    let disk = FaultyDisk::default();
    let (mut process, log) = with_log(&disk, 14);
    process.run(log.truncate_to(7)).unwrap().unwrap();
    append_numbered(&mut process, &log, 50..51);
    process.run(log.delete_records_before(5)).unwrap().unwrap();
    drop(process);
    assert_eq!(restarted(&disk).unwrap(), [5, 6, 50]);
}

#[test]
fn replay_skips_a_deleted_topic() {
    let disk = FaultyDisk::default();
    drop(with_log(&disk, 3));
    let mut process = Process::start(&disk, 0);
    let logs = process.logs.clone();
    assert_eq!(process.run(logs.replay_journals(|_| true, |_| None)).unwrap().unwrap(), 0);
    assert!(restarted(&disk).unwrap().is_empty());
}

#[test]
fn replay_survives_a_power_cut_at_any_call() {
    for calls in 0.. {
        let disk = FaultyDisk::default();
        disk.0.borrow_mut().random.seed(calls);
        drop(with_log(&disk, 25));
        disk.cut_power();
        disk.0.borrow_mut().calls_until_crash = Some(calls);
        let has_ended = Process::start(&disk, 0).replay().is_some();
        disk.cut_power();
        set_faults(&disk, None, 0.0);
        assert_eq!(restarted(&disk).unwrap(), Vec::from_iter(0..25), "after {calls} calls");
        if has_ended {
            return assert!(calls > 30);
        }
    }
}

/// Returns a disk whose journal alone holds two records, which a later entry confirms.
fn with_confirmed_records() -> FaultyDisk {
    let disk = FaultyDisk::default();
    let (mut process, log) = with_log(&disk, 2);
    process.run(pass_polls(200));
    process.logs.do_upkeep();
    process.run(pass_polls(200));
    assert_eq!(log.flushed_offset(), 2);
    disk
}

#[test]
fn any_one_damaged_byte_is_repaired_in_the_last_entry_too() {
    for position in 0..900 {
        let disk = FaultyDisk::default();
        drop(with_log(&disk, 2));
        disk.damage(JOURNAL_FILE, |bytes| bytes[position] ^= (position % 255) as u8 + 1);
        assert_eq!(restarted(&disk).unwrap(), [0, 1], "at {position}");
    }
}

#[test]
fn more_damage_to_a_confirmed_batch_is_reported_for_its_log_and_not_taken_for_a_torn_tail() {
    for damaged in [250..270, 640..660] {
        let disk = with_confirmed_records();
        disk.damage(JOURNAL_FILE, |bytes| bytes[damaged.clone()].fill(0x55));
        assert!(matches!(restarted(&disk), Err(LogError::Damaged { path, .. }) if path.ends_with(FIRST_LOG)));
    }
}

#[test]
fn a_lost_header_or_entry_stops_the_replay_with_every_file_untouched() {
    for lost in [0..128, 128..512, 512..896] {
        let disk = with_confirmed_records();
        disk.damage(JOURNAL_FILE, |bytes| bytes[lost.clone()].fill(0));
        let files = disk.files();
        assert!(matches!(restarted(&disk), Err(LogError::Damaged { path, .. }) if path.starts_with("/data/journal")));
        assert!(disk.files() == files);
    }
}

#[test]
fn replay_does_not_hide_that_a_segment_was_cut_short_below_its_recovery_point() {
    let disk = FaultyDisk::default();
    let (mut process, log) = with_log(&disk, 4);
    process.run(log.checkpoint_recovery_point()).unwrap().unwrap();
    append_numbered(&mut process, &log, 4..6);
    drop(process);
    disk.damage(FIRST_LOG, |bytes| bytes.truncate(250));
    assert!(matches!(restarted(&disk), Err(LogError::Damaged { position: 250, .. })));
}

#[test]
fn a_file_header_outlasts_the_loss_of_either_half_of_its_block() {
    for lost in [0..64, 64..128] {
        let disk = with_confirmed_records();
        disk.damage(JOURNAL_FILE, |bytes| bytes[lost.clone()].fill(0));
        assert_eq!(restarted(&disk).unwrap(), [0, 1]);
    }
}

#[test]
fn a_closed_log_is_not_replayed_once_its_topic_is_deleted() {
    let disk = FaultyDisk::default();
    let (mut process, log) = with_log(&disk, 3);
    let logs = process.logs.clone();
    process.run(log.close_without_flush());
    drop(log);
    process.run(logs.discard(log_id(0)));
    process.run(logs.release_closed_logs()).unwrap().unwrap();
    assert!(disk.files()[FIRST_LOG].iter().all(|byte| *byte == 0));
}

#[test]
fn a_journal_that_cannot_have_a_second_file_frees_its_only_one() {
    (0..50).for_each(free_only_file);
}

fn free_only_file(seed: u64) {
    let disk = FaultyDisk::default();
    disk.0.borrow_mut().random = fastrand::Rng::with_seed(seed);
    let mut process = Process::start(&disk, 0);
    process.repeat(async |logs| {
        logs.until_checkpoint_due(JournalMode::Synced, u64::MAX).await;
        logs.checkpoint(JournalMode::Synced).await.unwrap();
    });
    let log = process.open(0, 0, small_segments()).unwrap().unwrap();
    process.run(log.until_journal_has_room(100));
    disk.0.borrow_mut().capacity_bytes = Some(20_000);
    append_numbered(&mut process, &log, 0..6);
    process.run(log.until_journal_has_room(0));
    assert_eq!(process.logs.usage(JournalMode::Synced).size_bytes, SMALL_JOURNAL.min_file_bytes);
    process.run(log.truncate_to(1)).unwrap().unwrap();
}

#[test]
fn a_torn_last_entry_is_dropped() {
    let disk = FaultyDisk::default();
    drop(with_log(&disk, 2));
    disk.damage(JOURNAL_FILE, |bytes| bytes[600..664].fill(0));
    assert_eq!(restarted(&disk).unwrap(), [0]);
}

#[test]
fn damage_to_a_large_append_is_found_after_a_power_cut_though_its_flush_point_was_not_synced() {
    for seed in 0..8 {
        let disk = FaultyDisk::default();
        disk.0.borrow_mut().random.seed(seed);
        let (mut process, log) = with_log(&disk, 1);
        process.run(append(&log, batch_of(&[entry(0, &format!("{:0500}", 1))], Codec::None, None), 0, false));
        process.run(log.flush()).unwrap().unwrap();
        process.run(pass_polls(200));
        drop(process);
        disk.cut_power();
        disk.damage(FIRST_LOG, |bytes| bytes[400] ^= 1);
        assert!(matches!(restarted(&disk), Err(LogError::Damaged { .. })));
    }
}

#[test]
fn a_failed_journal_write_flushes_nothing_and_the_log_recovers_with_what_was_flushed() {
    let disk = FaultyDisk::default();
    let (mut process, log) = with_log(&disk, 3);
    disk.0.borrow_mut().broken = Some(("write", ENOSPC));
    assert!(log.try_append_as_leader(&mut numbered(3), 0, 0, false, is_next).is_some());
    process.run(until_journaled(&log));
    assert_eq!((log.flushed_offset(), log.is_writable()), (3, false));
    process.run(log.close_without_flush());
    let logs = process.logs.clone();
    assert!(process.run(logs.release_closed_logs()).unwrap().is_err());

    disk.0.borrow_mut().broken = None;
    process.run(logs.release_closed_logs()).unwrap().unwrap();
    logs.do_upkeep();
    let log = process.open(0, 1, small_segments()).unwrap().unwrap();
    process.run(append(&log, numbered(9), 1, false));
    process.run(until_journaled(&log));
    assert_eq!((numbers_in(&mut process, &log), log.flushed_offset()), (vec![0, 1, 2, 9], 4));
}

#[test]
fn a_full_journal_pushes_back_until_a_checkpoint_frees_it_and_stays_within_its_limit() {
    let disk = FaultyDisk::default();
    let (mut process, log) = with_log(&disk, 1);
    let logs = process.logs.clone();
    let usage = || logs.usage(JournalMode::Synced);
    while usage().used_bytes + 2_048 < usage().limit_bytes || !log.is_journal_pushing_back(100) {
        append_numbered(&mut process, &log, 0..1);
    }
    process.run(logs.checkpoint(JournalMode::Synced)).unwrap().unwrap();
    process.run(log.until_journal_has_room(100));
    assert!(usage().used_bytes <= 2_048 && usage().size_bytes <= SMALL_JOURNAL.max_bytes[0]);
}

#[test]
fn on_a_disk_too_small_for_a_journal_appends_are_synced_in_place() {
    let disk = FaultyDisk::default();
    disk.0.borrow_mut().capacity_bytes = Some(20_000);
    let (mut process, log) = with_log(&disk, 3);
    assert_eq!((log.written_offset(), log.needs_sync()), (3, true));
    process.run(log.flush()).unwrap().unwrap();
    drop(process);
    disk.cut_power();
    assert_eq!(restarted(&disk).unwrap(), [0, 1, 2]);
}

#[test]
fn after_a_clean_stop_the_segments_alone_hold_everything() {
    let disk = FaultyDisk::default();
    let (mut process, log) = with_log(&disk, 25);
    let logs = process.logs.clone();
    process.run(log.close()).unwrap().unwrap();
    process.run(logs.close()).unwrap().unwrap();
    assert_eq!(disk.files(), TestLog::with_numbered(25).closed());
    assert_eq!(logs.tail_memory_bytes(), 0);
    assert_eq!(restarted(&disk).unwrap().len() as Offset, 25);
}
