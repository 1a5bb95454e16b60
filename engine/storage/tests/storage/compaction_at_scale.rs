//! These tests compact logs that have more keys than fit in memory, and logs on a full disk. They count bytes, not time.

use std::{cell::RefCell, collections::BTreeMap, ops::Range, path::Path, sync::Arc};

use futures_util::future::join;
use logwheel_faulty_disk::FaultyDisk;
use logwheel_protocol::{Codec, Offset};
use logwheel_storage::{AppendError, CleanerSetup, CompactionConfig, Log, LogConfig, LogError, LogFiles, Reserve};
use uuid::Uuid;

use crate::{fixture::*, seeds::*};

const SEGMENT_BYTES: u64 = 10_000;
const RECORDS_PER_BATCH: usize = 20;

type Entries = BTreeMap<Offset, TestRecord>;

fn log_with_memory_for(max_keys_in_memory: usize) -> TestLog {
    log_with(CompactionConfig { max_keys_in_memory, ..EAGER_COMPACTION })
}

fn log_with(compaction: CompactionConfig) -> TestLog {
    TestLog::new(LogConfig {
        segment_bytes: SEGMENT_BYTES,
        segment_ms: 1,
        compaction: Some(compaction),
        ..LogConfig::KAFKA_DEFAULTS
    })
}

/// Returns a record of about 50 bytes.
fn value_for(key: u32) -> TestRecord {
    TestRecord { key: Some(format!("{key:08}")), ..entry(0, &"v".repeat(35)) }
}

fn tombstone_for(key: u32) -> TestRecord {
    TestRecord { value: None, ..value_for(key) }
}

fn write(log: &TestLog, records: impl IntoIterator<Item = TestRecord>) {
    for records in Vec::from_iter(records).chunks(RECORDS_PER_BATCH) {
        log.append(batch_of(records, Codec::None, None)).unwrap();
    }
}

fn write_values(log: &TestLog, keys: impl IntoIterator<Item = u32>) {
    write(log, keys.into_iter().map(value_for));
}

fn shuffled(keys: Range<u32>, seed: u64) -> Vec<u32> {
    let mut keys = Vec::from_iter(keys);
    fastrand::Rng::with_seed(seed).shuffle(&mut keys);
    keys
}

/// Starts a new segment, with a record that is too new for the old one and has a key of its own.
fn roll(log: &TestLog) {
    let end = log.log.log_end_offset();
    write(log, [TestRecord { key: Some(format!("roll-{end}")), ..entry(10 * end, "") }]);
}

fn last_of_each_key(entries: &Entries) -> Entries {
    let last: BTreeMap<_, _> = entries.iter().map(|(offset, record)| (&record.key, *offset)).collect();
    last.into_values().map(|offset| (offset, entries[&offset].clone())).collect()
}

/// Returns what a consumer holds once it has read the log.
fn table(entries: &Entries) -> BTreeMap<String, Offset> {
    let live = last_of_each_key(entries).into_iter().filter(|(_, record)| record.value.is_some());
    live.map(|(offset, record)| (record.key.unwrap(), offset)).collect()
}

fn fill_disk(log: &TestLog) {
    let disk = &mut *log.disk.0.borrow_mut();
    disk.capacity_bytes = Some(disk.used_bytes());
}

/// Returns the bytes that a pass reads and writes.
fn cost_of_pass(log: &TestLog, now_ms: i64) -> [u64; 2] {
    let counters = || [log.disk.0.borrow().bytes_read, log.disk.0.borrow().bytes_written];
    let before = counters();
    log.compact(now_ms);
    [0, 1].map(|counter| counters()[counter] - before[counter])
}

fn assert_no_work_files(log: &TestLog) {
    let names = Vec::from_iter(log.disk.files().into_keys());
    assert!(!names.iter().any(|name| name.ends_with(".tmp") || name.ends_with(".cleaned")), "{names:?}");
}

#[test]
fn one_pass_costs_in_proportion_to_the_log_however_many_keys_there_are() {
    let [small, large] = [2_000, 20_000].map(|keys| {
        let log = log_with_memory_for(1_000);
        log.log.set_config(LogConfig { segment_bytes: 10 * SEGMENT_BYTES, ..log.config });
        write_values(&log, [shuffled(0..keys, 1), shuffled(0..keys, 2), shuffled(0..keys / 2, 3)].concat());
        roll(&log);
        let expected = last_of_each_key(&log.entries());
        let cost = cost_of_pass(&log, 0);
        assert!(log.entries() == expected);
        assert_no_work_files(&log);
        assert_eq!(cost_of_pass(&log, 0), [0, 0], "no work is left for a second pass");
        cost
    });
    assert!(large[0] <= 12 * small[0] && large[1] <= 12 * small[1], "{small:?} became {large:?}");
}

#[test]
fn any_amount_of_memory_gives_the_same_log_with_or_without_space_to_spill() {
    // With room for two keys, the buckets of the first spill overflow too.
    for (max_keys, is_disk_full) in [(2, false), (50, false), (5_000, false), (50, true), (333, true)] {
        let log = log_with_memory_for(max_keys);
        let mut random = fastrand::Rng::with_seed(max_keys as u64);
        // The later passes find a clean part, whose records only dirty ones can supersede.
        for records in [1_500, 20, 1_500] {
            log.disk.0.borrow_mut().capacity_bytes = None;
            write_values(&log, (0..records).map(|_| random.u32(0..1_200)));
            roll(&log);
            let expected = last_of_each_key(&log.entries());
            if is_disk_full {
                // A rewritten segment fits, and the keys of the whole log do not.
                fill_disk(&log);
                *log.disk.0.borrow_mut().capacity_bytes.as_mut().unwrap() += SEGMENT_BYTES + 500;
            }
            log.compact(0);
            assert!(log.entries() == expected, "with memory for {max_keys} keys, after {records} records");
        }
    }
}

#[test]
fn a_segment_in_which_nothing_changes_is_not_written_again() {
    let log = log_with_memory_for(10_000);
    // Each of these segments is a third full, so two of them would fit in one.
    for first in (0..600).step_by(60) {
        write_values(&log, first..first + 60);
        roll(&log);
    }
    assert_eq!(cost_of_pass(&log, 0)[1], 0);

    write_values(&log, (1_000..1_060).chain([300]));
    roll(&log);
    let expected = last_of_each_key(&log.entries());
    let renames_before = log.disk.0.borrow().calls.get("rename").copied().unwrap_or(0);
    let [_, written] = cost_of_pass(&log, 0);
    assert!(log.entries() == expected);
    assert!(log.disk.0.borrow().calls["rename"] - renames_before < 6, "more than one segment was replaced");
    assert!(written < SEGMENT_BYTES, "{written} bytes were written");
}

#[test]
fn segments_that_compaction_has_emptied_are_merged_by_the_next_pass() {
    let log = log_with_memory_for(100);
    for _ in 0..2 {
        write_values(&log, (0..2_000).map(|_| 1));
        roll(&log);
        log.compact(0);
    }
    let first_round = log.segment_bases().into_iter().filter(|base| *base < 1_900);
    assert_eq!(Vec::from_iter(first_round), [0]);
}

#[test]
fn damage_to_the_spill_file_fails_the_pass_and_removes_nothing() {
    let log = log_with_memory_for(50);
    write_values(&log, 0..1_000);
    roll(&log);
    let before = log.entries();
    let compaction = async {
        let damage = async {
            while log.disk.damage_deleted_files(|bytes| bytes[20] ^= 1) == 0 {
                tokio::task::yield_now().await;
            }
        };
        join(log.log.compact(0, log.log.log_end()), damage).await.0
    };
    assert!(matches!(log.run(compaction), Err(LogError::Io { .. })));
    log.compact(0);
    assert!(log.entries() == before);
}

#[test]
fn a_batch_whose_offset_is_damaged_stops_the_pass() {
    let log = log_with_memory_for(100);
    write_values(&log, [1; 100]);
    roll(&log);
    log.disk.damage(FIRST_LOG, |bytes| bytes[5] ^= 1);
    assert!(matches!(log.run(log.log.compact(0, log.log.log_end())), Err(LogError::Damaged { .. })));
}

#[test]
fn a_full_disk_is_freed_whatever_the_dirty_ratio_and_also_from_the_active_segment() {
    // The first disk holds less than one segment.
    for capacity in [RESERVE_BYTES + SEGMENT_BYTES * 2 / 3, 5 * SEGMENT_BYTES] {
        let log = log_with(CompactionConfig { min_dirty_ratio: 1.0, ..EAGER_COMPACTION });
        log.disk.0.borrow_mut().capacity_bytes = Some(capacity);
        let append = || log.append(batch_of(&vec![value_for(1); 5], Codec::None, None));
        // The reserve is there again for the second time.
        for _ in 0..2 {
            let appended = std::iter::from_fn(|| append().ok()).count();
            assert!(appended > 10);
            fill_disk(&log);
            log.compact(0);
            // An active segment that is still small is not rolled.
            assert!(log.log.size_bytes() < SEGMENT_BYTES / 3);
            assert_eq!(log.offsets().last(), Some(&(log.log.log_end_offset() - 1)));
        }
    }
}

#[test]
fn a_full_disk_is_freed_with_more_keys_than_fit_in_memory() {
    let log = log_with_memory_for(100);
    log.log.set_config(LogConfig { segment_bytes: 20 * SEGMENT_BYTES, ..log.config });
    let keys = [shuffled(0..1_500, 1), shuffled(0..1_500, 2), shuffled(0..1_497, 3)].concat();
    write(&log, keys.into_iter().map(|key| TestRecord { value: Some("v".repeat(300)), ..value_for(key) }));
    roll(&log);
    let expected = last_of_each_key(&log.entries());
    let log_bytes = log.log.size_bytes();
    fill_disk(&log);
    let [read, _] = cost_of_pass(&log, 0);
    assert!(log.entries() == expected);
    assert!(read < 15 * log_bytes, "the pass did not spill once it had freed the space: it read {read} bytes");
    assert_no_work_files(&log);
}

#[test]
fn producers_that_retry_do_not_take_the_space_of_the_reserve() {
    for seed in 0..20 {
        let log = log_with_memory_for(100);
        log.disk.0.borrow_mut().random = fastrand::Rng::with_seed(seed);
        write_values(&log, [1; 180]);
        roll(&log);
        // Closing gives back what was preallocated.
        log.run(log.log.close()).unwrap();
        let log = log.reopened();
        fill_disk(&log);
        let compacted = RefCell::new(None);
        let compact = async { compacted.replace(Some(log.log.compact(0, log.log.log_end()).await)) };
        let produce = async {
            while compacted.borrow().is_none() {
                let batch = [(batch_of(&vec![value_for(2); 4], Codec::None, None), ())];
                log.log.append_as_leader(batch.into_iter(), 0, 0, checking_at(0), |(), _| {}).await;
                tokio::task::yield_now().await;
            }
        };
        log.run(join(compact, produce));
        compacted.into_inner().unwrap().unwrap();
        assert_eq!(log.offsets()[0], 179);
        assert_eq!(log.disk.files()["compaction.reserve"].len() as u64, RESERVE_BYTES);
    }
}

#[test]
fn space_that_the_reserve_lacks_is_given_to_neither_an_append_nor_a_probe() {
    const FREE_BYTES: u64 = 2 << 20;
    let disk = FaultyDisk::default();
    let reserve = Arc::new(Reserve::new(Path::new(DIRECTORY).join("compaction.reserve"), 2 * FREE_BYTES));
    let files = LogFiles::with_cleaner(disk.clone(), 2, CleanerSetup::new(Some(reserve)));
    let config = small_segments();
    let log = run_until_crash(&disk, Log::open(files, DIRECTORY.into(), Uuid::from_u128(1), 0, config, 0));
    let log = TestLog { disk, log: log.unwrap().unwrap(), config };
    for (capacity, is_writable) in [(FREE_BYTES, false), (3 * FREE_BYTES, true)] {
        log.disk.0.borrow_mut().capacity_bytes = Some(capacity);
        assert_eq!(log.run(log.log.probe_append()).is_ok(), is_writable);
        assert_eq!(log.append(numbered(0)).is_ok(), is_writable);
    }
}

#[test]
fn a_segment_that_does_not_fit_is_passed_over_and_keeps_its_tombstones_alive() {
    let log = log_with_memory_for(1_000);
    write_values(&log, 0..180);
    // This segment frees less than the first one needs.
    roll(&log);
    write(&log, [tombstone_for(0)]);
    write_values(&log, [500; 60]);
    roll(&log);
    let before = log.entries();
    fill_disk(&log);
    for now_ms in [0, 10_000, 1_000_000] {
        log.compact(now_ms);
        assert_eq!(table(&log.entries()), table(&before));
        assert_eq!(log.entries().len(), before.len() - 59);
    }
    assert_eq!(cost_of_pass(&log, 1_000_001), [0, 0], "a pass that cannot free anything is not repeated");

    log.disk.0.borrow_mut().capacity_bytes = None;
    log.compact(1_000_002);
    log.compact(1_010_000);
    assert_eq!(log.entries().len(), before.len() - 61);
    assert_eq!(table(&log.entries()), table(&before));
}

#[test]
fn a_disk_that_is_full_of_records_that_must_stay_is_left_as_it_is() {
    let log = log_with_memory_for(100);
    write_values(&log, 0..900);
    log.run(log.log.close()).unwrap();
    let log = log.reopened();
    let before = log.entries();
    fill_disk(&log);
    assert_eq!(cost_of_pass(&log, 0)[1], 0);
    assert_eq!(log.append(batch_of(&[value_for(1)], Codec::None, None)), Err(AppendError::Storage));
    assert!(log.entries() == before);
}

#[test]
fn a_crash_at_any_point_of_freeing_a_full_disk_changes_no_key() {
    run_seeds(|seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut log = log_with_memory_for(40);
        log.disk.0.borrow_mut().random = random.fork();
        let keys = (0..800).map(|number| if number < 600 { random.u32(0..100) } else { number % 100 });
        write(&log, keys.map(|key| if key % 7 == 0 { tombstone_for(key) } else { value_for(key) }).collect::<Vec<_>>());
        roll(&log);
        log.run(log.log.checkpoint_recovery_point()).unwrap();
        let expected = table(&log.entries());
        fill_disk(&log);
        for now_ms in [0, 2_000, 4_000] {
            set_faults(&log.disk, Some(random.u64(0..300)), random.choice([0.0, 0.01]).unwrap());
            run_until_crash(&log.disk, log.log.compact(now_ms, log.log.log_end()));
            if random.bool() {
                log.disk.cut_power();
            }
            let TestLog { disk, config, log: crashed } = log;
            drop(crashed);
            log = recover(&disk, 0, config);
            assert_eq!(table(&log.entries()), expected);
        }
        log.compact(6_000);
        log.compact(8_000);
        assert_eq!(log.entries().len(), expected.len(), "the disk was not freed in the end");
    });
}
