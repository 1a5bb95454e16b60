//! In this simulation three logs share a core's journals. They append, truncate, compact, delete records and
//! change their journal, while calls fail, and the process dies at any call, with or without a power cut.

use std::{cell::RefCell, collections::BTreeMap};

use fastrand::Rng;
use futures_util::future::join_all;
use logwheel_faulty_disk::FaultyDisk;
use logwheel_protocol::{Codec, Offset};
use logwheel_storage::{JournalMode, LogConfig};

use crate::{
    fixture::*,
    journal_fixture::*,
    seeds::{run_seeds, set_faults},
};

const COMPACTED: usize = 2;

#[derive(Default)]
struct Model {
    /// A recovered log may have no other record at an offset.
    records: BTreeMap<Offset, TestRecord>,
    /// A recovery found these gone, by a truncation that was not yet synced. A power cut may bring them back where nothing
    /// has been flushed since.
    maybe_truncated: Vec<(Offset, TestRecord)>,
    written_offset: Offset,
    flushed_offset: Offset,
    /// A deletion has begun up to the first of these offsets, and has ended up to the second.
    log_start: (Offset, Offset),
    epoch: i32,
}

impl Model {
    fn observe(&mut self, log: &JournaledLog) {
        log.on_journal_write();
        self.written_offset = self.written_offset.max(log.written_offset());
        self.flushed_offset = self.flushed_offset.max(log.flushed_offset());
    }

    fn check(&mut self, partition: usize, log: &JournaledLog, found: BTreeMap<Offset, TestRecord>) {
        assert!(log.log_end_offset() >= self.written_offset, "log {partition} has lost records");
        assert!(log.log_start_offset() >= self.log_start.1, "log {partition} has deleted records back");
        for (offset, record) in &found {
            if *offset >= self.flushed_offset && self.maybe_truncated.contains(&(*offset, record.clone())) {
                self.records.insert(*offset, record.clone());
            }
            assert_eq!(self.records.get(offset), Some(record), "log {partition} differs at {offset}");
        }
        for (offset, record) in self.records.range(..log.log_end_offset()).filter(|(at, _)| **at >= self.log_start.0) {
            let is_superseded = || found.range(offset..).any(|(_, later)| later.key == record.key);
            assert!(
                found.contains_key(offset) || (partition == COMPACTED && is_superseded()),
                "log {partition} lacks offset {offset}"
            );
        }
        self.maybe_truncated.extend(self.records.split_off(&log.log_end_offset()));
        self.log_start = (log.log_start_offset(), self.log_start.1);
        self.written_offset = log.log_end_offset();
    }
}

fn config_of(partition: usize) -> LogConfig {
    LogConfig { compaction: (partition == COMPACTED).then_some(EAGER_COMPACTION), ..small_segments() }
}

async fn work_on(partition: usize, log: &JournaledLog, model: &RefCell<Model>, mut rng: Rng) {
    for _ in 0..60 {
        let end = log.log_end_offset();
        let flushed_offset = model.borrow().flushed_offset.min(end).max(log.log_start_offset());
        match rng.u8(..40) {
            _ if !log.is_writable() => return,
            0 => log.set_journal_mode(rng.choice(JournalMode::ALL).unwrap()),
            1 => drop(log.checkpoint_recovery_point().await),
            2 | 3 if log.needs_sync() => drop(log.flush().await),
            4 | 5 if partition == COMPACTED => {
                if let Ok(limit) = log.position_of(flushed_offset).await {
                    drop(log.compact(0, limit).await);
                }
            }
            4 | 5 => {
                let offset = (end - rng.i64(0..12)).max(model.borrow().log_start.0);
                truncate(log, model, offset).await;
            }
            6 => {
                let offset = rng.i64(log.log_start_offset()..=flushed_offset);
                let (begun, _) = model.borrow().log_start;
                model.borrow_mut().log_start.0 = begun.max(offset);
                if log.delete_records_before(offset).await.is_ok() {
                    model.borrow_mut().log_start.1 = offset;
                }
            }
            7..16 => until_journaled(log).await,
            _ => {
                let value = format!("{:0width$}", rng.u32(..), width = rng.choice([10, 10, 10, 150, 450]).unwrap());
                let record = TestRecord { timestamp: 0, key: Some(rng.u8(..6).to_string()), value: Some(value) };
                let epoch = model.borrow().epoch;
                // An append that has failed may still be on the disk, so it is repeated as a producer would.
                let record = model.borrow_mut().records.entry(end).or_insert(record).clone();
                append(log, batch_of(&[record], Codec::None, None), epoch, rng.bool()).await;
            }
        }
        if log.is_writable() {
            model.borrow_mut().observe(log);
        }
    }
}

async fn truncate(log: &JournaledLog, model: &RefCell<Model>, offset: Offset) {
    {
        let model = &mut *model.borrow_mut();
        model.written_offset = model.written_offset.min(offset);
        model.flushed_offset = model.flushed_offset.min(offset);
        model.epoch += 1;
    }
    if log.truncate_to(offset).await.is_ok() {
        model.borrow_mut().records.split_off(&offset);
    }
}

fn start_background_work(process: &mut Process, rng: &mut Rng) {
    process.repeat(async |logs| logs.write_next_tail().await);
    for mode in JournalMode::ALL {
        let used_bytes = rng.choice([0, u64::MAX]).unwrap();
        process.repeat(async move |logs| {
            logs.until_checkpoint_due(mode, used_bytes).await;
            drop(logs.checkpoint(mode).await);
        });
    }
    let polls = rng.choice([100, 3_000]).unwrap();
    process.repeat(async move |logs| {
        pass_polls(polls).await;
        logs.do_upkeep();
    });
}

/// Returns `None` if the process dies first.
fn open_and_check(process: &mut Process, models: &[RefCell<Model>]) -> Option<Vec<JournaledLog>> {
    let mut logs = Vec::new();
    for (partition, model) in models.iter().enumerate() {
        model.borrow_mut().epoch += 1;
        let log = process.open(partition as i32, model.borrow().epoch, config_of(partition))?.unwrap();
        let found = process.run(read_from(&log, log.log_start_offset(), 400))?.unwrap();
        model.borrow_mut().check(partition, &log, found);
        logs.push(log);
    }
    Some(logs)
}

fn run_process(disk: &FaultyDisk, models: &[RefCell<Model>], rng: &mut Rng, checks: &mut usize) -> Option<()> {
    let mut process = Process::start(disk, rng.usize(..2));
    process.replay()?.unwrap();
    start_background_work(&mut process, rng);
    let manager = process.logs.clone();
    loop {
        let logs = open_and_check(&mut process, models)?;
        *checks += 1;
        let has_faults = rng.u8(..3) == 0;
        disk.0.borrow_mut().fault_rate = if has_faults { 0.01 } else { 0.0 };
        let work = logs.iter().zip(models).enumerate();
        let outcome = process.run(join_all(work.map(|(place, (log, model))| work_on(place, log, model, rng.fork()))));
        disk.0.borrow_mut().fault_rate = 0.0;
        for (log, model) in logs.iter().zip(models) {
            // A failed sync may drop what was only written.
            let model = &mut *model.borrow_mut();
            if has_faults || !log.is_writable() {
                model.written_offset = model.flushed_offset;
            }
        }
        outcome?;
        // The logs are recovered while the process lives on, as a repair does it.
        for log in &logs {
            process.run(until_journaled(log))?;
            process.run(log.close_without_flush())?;
        }
        process.run(manager.release_closed_logs())?.unwrap();
    }
}

fn simulate(seed: u64) -> usize {
    let mut rng = Rng::with_seed(seed);
    let disk = FaultyDisk::default();
    disk.0.borrow_mut().random = rng.fork();
    let models: [RefCell<Model>; 3] = Default::default();
    let mut checks = 0;
    for _ in 0..6 {
        set_faults(&disk, rng.choice([60, 600, 2_500]).map(|most| rng.u64(..most)), 0.0);
        run_process(&disk, &models, &mut rng, &mut checks);
        if rng.bool() {
            disk.cut_power();
            for model in &models {
                let model = &mut *model.borrow_mut();
                model.written_offset = model.flushed_offset;
            }
        }
    }
    checks
}

#[test]
fn no_crash_loses_what_was_flushed_or_brings_back_what_was_removed() {
    let checks = run_seeds(simulate);
    assert!(checks.iter().sum::<usize>() >= checks.len(), "too few processes lived to check their logs");
}
