//! In this simulation appends, flushes, recovery points, retention, compaction and reads run concurrently on a disk
//! that fails. The process dies at a random call, with or without a power cut, also during recovery. Every record that
//! was acknowledged and synced must survive.
//!
//! `LOGWHEEL_SEEDS=0..10000` runs other seeds.

use std::{cell::RefCell, collections::BTreeMap};

use futures_util::future::join4;
use logwheel_protocol::{Codec, Offset, batch::ProducerSequence};
use logwheel_storage::{AppendError, CompactionConfig, Log, LogConfig};

use logwheel_faulty_disk::FaultyDisk;

use crate::{SequenceError, fixture::*, seeds::*};

const RESTARTS: i32 = 12;
const STEPS_PER_RUN: usize = 8;
const RETENTION_BYTES: u64 = 2_500;

/// The model holds what the log has promised to its callers.
#[derive(Default)]
struct Model {
    random: fastrand::Rng,
    acknowledged: BTreeMap<Offset, TestRecord>,
    /// The batch that starts at each offset was last acknowledged in this leader epoch.
    acknowledged_in_epoch: BTreeMap<Offset, i32>,
    /// Acknowledged records below this were synced.
    synced: Offset,
    /// Records below this were deleted, and that was acknowledged.
    deleted: Offset,
    /// Records below this may have been deleted.
    may_start_at: Offset,
    /// This is the producer's next sequence number. Each record also holds its sequence number as its value.
    sequence: i32,
    time: i64,
    leader_epoch: i32,
    is_compacted: bool,
    has_faults: bool,
    is_retaining: bool,
}

impl Model {
    fn next_batch(&mut self, sequence: i32) -> Vec<TestRecord> {
        let entry = |sequence: i32| {
            self.time += 1;
            let key = Some(format!("key{}", self.random.u8(0..12)));
            TestRecord { timestamp: self.time, key, value: Some(format!("{sequence:020}")) }
        };
        // A retry must be as long as the first attempt.
        (sequence..=sequence + sequence % 3).map(entry).collect()
    }

    /// Retention may advance the log start offset only as far as leaves `retention.bytes`.
    fn allow_for_retention(&mut self, log: &Log<FaultyDisk>) {
        if std::mem::take(&mut self.is_retaining) && log.log_start_offset() > self.may_start_at {
            assert!(log.size_bytes() >= RETENTION_BYTES);
            self.may_start_at = log.log_start_offset();
        }
    }

    /// Checks a recovered log against what was promised, and continues from whatever else the log has kept.
    fn check(&mut self, log: &Log<FaultyDisk>, found: BTreeMap<Offset, TestRecord>) {
        let start = log.log_start_offset();
        let end = log.log_end_offset();
        assert!(end >= self.synced, "the log ends at {end}, and was synced to {}", self.synced);
        assert!(start >= self.deleted, "deleted records are back");
        // What was never synced may be lost, but only from the end. A power cut may also undo recovery's truncation of a
        // write that an earlier process never acknowledged, which then shows by its older leader epoch.
        let mut unsynced = self.acknowledged_in_epoch.range(self.synced..end);
        let first_lost =
            unsynced.find(|(offset, epoch)| log.leader_epoch_at(**offset).is_some_and(|found| found < **epoch));
        let kept_end = first_lost.map_or(end, |(offset, _)| *offset);
        self.acknowledged_in_epoch.split_off(&kept_end);
        for (offset, entry) in self.acknowledged.range(self.may_start_at.min(kept_end)..kept_end) {
            let is_superseded = || found.range(offset + 1..).any(|(_, later)| later.key == entry.key);
            match found.get(offset) {
                None => assert!(
                    self.is_compacted && is_superseded() || *offset < start && *offset >= self.synced,
                    "offset {offset} is lost"
                ),
                kept => assert_eq!(kept, Some(entry)),
            }
        }
        for (offset, entry) in &found {
            assert_eq!(sequence_of(entry), *offset as i32, "a record was lost or duplicated before offset {offset}");
        }
        self.acknowledged = found;
        self.may_start_at = self.may_start_at.min(end).max(start);
        self.sequence = end as i32;
    }
}

fn sequence_of(entry: &TestRecord) -> i32 {
    entry.value.as_ref().unwrap().parse().unwrap()
}

/// Acts as an idempotent producer, which resends from its first failed batch.
async fn produce(log: &Log<FaultyDisk>, model: &RefCell<Model>) {
    for _ in 0..STEPS_PER_RUN {
        let (batches, time, leader_epoch) = {
            let model = &mut *model.borrow_mut();
            let mut sequence = model.sequence;
            let batches: Vec<_> = (0..model.random.usize(1..5))
                .map(|_| {
                    let entries = model.next_batch(sequence);
                    let producer_sequence = ProducerSequence { id: 1, epoch: 0, base_sequence: sequence };
                    sequence += entries.len() as i32;
                    (
                        batch_of(
                            &entries,
                            if model.random.u8(0..16) == 0 { Codec::Snappy } else { Codec::None },
                            Some(producer_sequence),
                        ),
                        entries,
                    )
                })
                .collect();
            (batches, model.time, model.leader_epoch)
        };
        let report = |entries: Vec<TestRecord>,
                      result: Result<logwheel_storage::BatchOffsets, AppendError<SequenceError>>| {
            match result {
                Ok(written) => {
                    let mut model = model.borrow_mut();
                    model.sequence += entries.len() as i32;
                    model.acknowledged_in_epoch.insert(written.base_offset, leader_epoch);
                    model.acknowledged.extend((written.base_offset..).zip(entries));
                }
                Err(error) => assert_eq!(error, AppendError::Storage),
            }
        };
        log.append_as_leader(batches.into_iter(), leader_epoch, time, checking_at(time), report).await;
    }
}

async fn keep_syncing(log: &Log<FaultyDisk>, model: &RefCell<Model>) {
    for _ in 0..STEPS_PER_RUN {
        let written = log.log_end_offset();
        if log.flush().await.is_ok() {
            let mut model = model.borrow_mut();
            model.synced = model.synced.max(written);
        }
    }
}

async fn maintain(log: &Log<FaultyDisk>, model: &RefCell<Model>) {
    for _ in 0..3 {
        let (choice, time) = {
            let model = &mut *model.borrow_mut();
            (model.random.u8(0..8), model.time)
        };
        // An operation that fails promises nothing, so its error is ignored.
        let _ = match choice {
            0 => log.checkpoint_recovery_point().await,
            1 | 2 => {
                model.borrow_mut().is_retaining = true;
                let enforced = log.enforce_retention(time, log.log_end()).await;
                model.borrow_mut().allow_for_retention(log);
                enforced
            }
            3 => {
                let offset = model.borrow_mut().random.i64(0..=log.log_end_offset());
                let may_start_at = model.borrow().may_start_at.max(offset);
                model.borrow_mut().may_start_at = may_start_at;
                let deleted = model.borrow().deleted.max(offset);
                log.delete_records_before(offset).await.map(|()| model.borrow_mut().deleted = deleted)
            }
            _ => log.compact(time, log.log_end()).await,
        };
    }
}

/// Faults may fail a read, but none may give a wrong record.
async fn consume(log: &Log<FaultyDisk>, model: &RefCell<Model>) {
    for _ in 0..2 {
        let max_bytes = model.borrow_mut().random.usize(0..600);
        let read = read_from(log, log.log_start_offset(), max_bytes).await;
        assert!(read.is_ok() || model.borrow().has_faults, "{read:?}");
        for (offset, entry) in read.unwrap_or_default() {
            assert_eq!(model.borrow().acknowledged.get(&offset), Some(&entry));
        }
    }
}

/// Retries the last batch, which must be detected as a duplicate. Batches hold one record and two alternately.
fn check_that_the_last_batch_is_known(recovered: &TestLog) {
    let end = recovered.log.log_end_offset();
    if end > recovered.log.log_start_offset() {
        let records = if end % 3 == 1 { 1 } else { 2 };
        let producer_sequence = ProducerSequence { id: 1, epoch: 0, base_sequence: (end - records) as i32 };
        let retry = batch_of(&vec![entry(0, "retry"); records as usize], Codec::None, Some(producer_sequence));
        assert_eq!(recovered.append(retry), Ok(end - records), "a retry was not recognised");
    }
}

/// Runs one seed, and returns how many records were synced.
fn simulate(seed: u64) -> (Offset, Trace) {
    let mut random = fastrand::Rng::with_seed(seed);
    let disk = FaultyDisk::default();
    disk.0.borrow_mut().random = random.fork();
    // The log has 12 keys, so with room for fewer a pass spills.
    let max_keys_in_memory = random.choice([9, 100]).unwrap();
    let compaction = random.bool().then_some(CompactionConfig { max_keys_in_memory, ..EAGER_COMPACTION });
    let config =
        LogConfig { retention_bytes: random.bool().then_some(RETENTION_BYTES), compaction, ..small_segments() };
    let model = RefCell::new(Model { random: random.fork(), is_compacted: compaction.is_some(), ..Model::default() });
    let mut trace = Trace::default();
    for leader_epoch in 0..RESTARTS {
        model.borrow_mut().leader_epoch = leader_epoch;
        while random.bool() {
            recover_with_faults(&disk, leader_epoch, config, &mut random);
        }
        let recovered = recover(&disk, leader_epoch, config);
        let log = &recovered.log;
        model.borrow_mut().check(log, recovered.entries());

        check_that_the_last_batch_is_known(&recovered);

        let fault_rate = *random.choice(&[0.0, 0.0, 0.01, 0.05]).unwrap();
        model.borrow_mut().has_faults = fault_rate > 0.0;
        set_faults(&disk, Some(random.u64(0..300)), fault_rate);
        if random.u8(0..4) == 0 {
            let disk = &mut *disk.0.borrow_mut();
            disk.capacity_bytes = Some(disk.used_bytes() + random.u64(0..3_000));
        }
        run_until_crash(&disk, async {
            join4(produce(log, &model), keep_syncing(log, &model), maintain(log, &model), consume(log, &model)).await;
            if log.close().await.is_ok() {
                model.borrow_mut().synced = log.log_end_offset();
            }
        });
        disk.0.borrow_mut().capacity_bytes = None;
        let model = &mut *model.borrow_mut();
        model.allow_for_retention(log);
        // The broker acknowledges up to the flushed offset, whichever operation advanced it.
        model.synced = model.synced.max(log.flushed_offset());
        trace.record(&disk);
        if random.bool() {
            disk.cut_power();
        }
    }
    (model.into_inner().synced, trace)
}

#[test]
fn nothing_synced_is_lost_and_nothing_is_duplicated() {
    let synced = run_seeds(|seed| simulate(seed).0);
    assert!(synced.iter().sum::<Offset>() > 50 * synced.len() as Offset, "too little was written to prove anything");
}

#[test]
fn a_seed_replays_exactly() {
    assert_seeds_replay(simulate);
}
