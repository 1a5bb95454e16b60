//! Appends, syncs, recovery points, retention, compaction and reads run at once on a disk that fails, and the process dies at a
//! random call, with or without a power cut, also while it recovers. Whatever was acknowledged and synced must be there.
//!
//! `LOGWHEEL_SEEDS=0..10000` runs other seeds.

use std::{cell::RefCell, collections::BTreeMap};

use futures_util::future::join4;
use logwheel_protocol::{Codec, Offset, batch::ProducerStamp};
use logwheel_storage::{AppendError, Log, LogConfig, LogError};

use crate::{disk::SimDisk, fixture::*};

const LIVES: i32 = 12;
const STEPS_PER_LIFE: usize = 8;

/// What the log's users know.
#[derive(Default)]
struct Model {
    random: fastrand::Rng,
    acknowledged: BTreeMap<Offset, Entry>,
    /// Acknowledged records below this were synced.
    synced: Offset,
    /// Records below this were deleted, and that was acknowledged.
    deleted: Offset,
    /// Records below this may have been deleted.
    may_start_at: Offset,
    /// The producer's next sequence number, which each record also holds as its value.
    sequence: i32,
    time: i64,
    leader_epoch: i32,
    is_compacted: bool,
}

impl Model {
    fn next_batch(&mut self, sequence: i32) -> Vec<Entry> {
        let entry = |sequence: i32| {
            self.time += 1;
            let key = Some(format!("key{}", self.random.u8(0..12)));
            Entry { timestamp: self.time, key, value: Some(format!("{sequence:020}")) }
        };
        // A retry must be as long as the first attempt.
        (sequence..=sequence + sequence % 3).map(entry).collect()
    }

    /// Holds a recovered log against what was promised, and adopts what it kept of the rest.
    fn check(&mut self, log: &Log<SimDisk>, found: BTreeMap<Offset, Entry>) {
        let (start, end) = (log.log_start_offset(), log.written().offset);
        assert!(end >= self.synced, "the log ends at {end}, and was synced to {}", self.synced);
        assert!(start >= self.deleted, "deleted records are back");
        // What was never synced may be lost, but only from the end.
        for (offset, entry) in self.acknowledged.range(self.may_start_at.min(end)..end) {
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
            assert_eq!(sequence_of(entry), *offset as i32, "a record was lost or doubled before offset {offset}");
        }
        self.acknowledged = found;
        self.may_start_at = self.may_start_at.min(end).max(start);
        self.sequence = end as i32;
    }
}

fn sequence_of(entry: &Entry) -> i32 {
    entry.value.as_ref().unwrap().parse().unwrap()
}

/// An idempotent producer, which starts again from its first failure.
async fn produce(log: &Log<SimDisk>, model: &RefCell<Model>) {
    for _ in 0..STEPS_PER_LIFE {
        let (batches, time, leader_epoch) = {
            let model = &mut *model.borrow_mut();
            let mut sequence = model.sequence;
            let batches: Vec<_> = (0..model.random.usize(1..5))
                .map(|_| {
                    let entries = model.next_batch(sequence);
                    let stamp = ProducerStamp { id: 1, epoch: 0, base_sequence: sequence };
                    sequence += entries.len() as i32;
                    (
                        batch_of(
                            &entries,
                            if model.random.u8(0..16) == 0 { Codec::Snappy } else { Codec::None },
                            Some(stamp),
                        ),
                        entries,
                    )
                })
                .collect();
            (batches, model.time, model.leader_epoch)
        };
        let report = |entries: Vec<Entry>, result: Result<logwheel_storage::Written, AppendError>| match result {
            Ok(written) => {
                let mut model = model.borrow_mut();
                model.sequence += entries.len() as i32;
                model.acknowledged.extend((written.base_offset..).zip(entries));
            }
            Err(error) => assert_eq!(error, AppendError::Storage),
        };
        log.append(batches.into_iter(), leader_epoch, time, report).await;
    }
}

async fn keep_syncing(log: &Log<SimDisk>, model: &RefCell<Model>) {
    for _ in 0..STEPS_PER_LIFE {
        let written = log.written().offset;
        if log.sync().await.is_ok() {
            let mut model = model.borrow_mut();
            model.synced = model.synced.max(written);
        }
    }
}

async fn maintain(log: &Log<SimDisk>, model: &RefCell<Model>) {
    for _ in 0..3 {
        let (choice, time) = {
            let model = &mut *model.borrow_mut();
            (model.random.u8(0..8), model.time)
        };
        // A failure here promises nothing.
        let _ = match choice {
            0 => log.checkpoint().await,
            1 | 2 => log.enforce_retention(time, log.written()).await,
            3 => {
                let offset = model.borrow_mut().random.i64(0..=log.written().offset);
                log.delete_before(offset).await.map(|()| model.borrow_mut().deleted = offset)
            }
            _ => log.compact(time, log.written()).await,
        };
    }
}

/// Faults may fail a read, but none may give a wrong record.
async fn consume(log: &Log<SimDisk>, model: &RefCell<Model>) {
    for _ in 0..2 {
        let max_bytes = model.borrow_mut().random.usize(0..600);
        for (offset, entry) in read_from(log, log.log_start_offset(), max_bytes).await.unwrap_or_default() {
            assert_eq!(model.borrow().acknowledged.get(&offset), Some(&entry));
        }
    }
}

fn simulate(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let disk = SimDisk::default();
    disk.0.borrow_mut().random = random.fork();
    let compaction = random.bool().then_some(EAGER);
    let config = LogConfig { retention_bytes: random.bool().then_some(2_500), compaction, ..small_segments() };
    let model = RefCell::new(Model { random: random.fork(), is_compacted: compaction.is_some(), ..Model::default() });
    let set_faults = |calls_until_crash, fault_rate| {
        let disk = &mut *disk.0.borrow_mut();
        (disk.calls_until_crash, disk.fault_rate, disk.has_crashed) = (calls_until_crash, fault_rate, false);
    };
    for leader_epoch in 0..LIVES {
        model.borrow_mut().leader_epoch = leader_epoch;
        while random.bool() {
            set_faults(Some(random.u64(0..40)), 0.02);
            if let Some(Err(error)) = run_until_crash(&disk, open(&disk, leader_epoch, config)) {
                assert!(matches!(error, LogError::Io { .. }), "{error}");
            }
            if random.bool() {
                disk.cut_power();
            }
        }
        set_faults(None, 0.0);
        let log = run_until_crash(&disk, open(&disk, leader_epoch, config)).unwrap().unwrap();
        let recovered = TestLog { disk: disk.clone(), log, config };
        let log = &recovered.log;
        model.borrow_mut().check(log, recovered.entries());

        set_faults(Some(random.u64(0..300)), *random.choice(&[0.0, 0.0, 0.01, 0.05]).unwrap());
        run_until_crash(&disk, async {
            join4(produce(log, &model), keep_syncing(log, &model), maintain(log, &model), consume(log, &model)).await;
            if log.close().await.is_ok() {
                model.borrow_mut().synced = log.written().offset;
            }
        });
        let model = &mut *model.borrow_mut();
        model.may_start_at = model.may_start_at.max(log.log_start_offset());
        if random.bool() {
            disk.cut_power();
        }
    }
}

#[test]
fn nothing_synced_is_lost_and_nothing_is_doubled() {
    let seeds = std::env::var("LOGWHEEL_SEEDS").unwrap_or("0..200".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        assert!(std::panic::catch_unwind(|| simulate(seed)).is_ok(), "seed {seed} failed");
    }
}
