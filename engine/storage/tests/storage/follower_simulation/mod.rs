//! In this simulation a follower appends, truncates and sometimes leads, while flushes, recovery points, deletion and
//! compaction run on a disk that fails. The process dies at a random call, with or without a power cut. The recovered
//! log must be a prefix of the leader's log from before a truncation or from after it, and never a mix of the two.
//! `LOGWHEEL_SEEDS=0..10000` runs other seeds.

mod derived;
mod leader_log;

use std::{cell::RefCell, collections::BTreeSet};

use fastrand::Rng;
use futures_util::future::join;
use logwheel_protocol::Offset;
use logwheel_storage::{AppendError, Log, LogConfig, LogError};

use self::leader_log::{LeaderLog, RECORDS_PER_BATCH};
use logwheel_faulty_disk::FaultyDisk;

use crate::{SequenceError, fixture::*, seeds::*};

const RESTARTS: usize = 10;
const STEPS_PER_RUN: usize = 8;
const ANY_EPOCH: i32 = i32::MAX;

#[derive(Default)]
struct Model {
    random: Rng,
    leader_log: LeaderLog,
    /// A crash may still bring back any of these, until a truncation or an append has succeeded.
    former_leader_logs: Vec<LeaderLog>,
    /// While a truncation is unfinished, only this much of a former leader's log is sure to be on disk.
    synced_before_truncation: Option<Offset>,
    /// Records below this offset may have been deleted, or may be missing again when a crash undoes a truncation.
    may_start_at: Offset,
    /// The follower is fetching in this leader epoch. An epoch that has ended is never used again.
    epoch: Option<i32>,
    used_epochs: BTreeSet<i32>,
    is_compacted: bool,
    truncations: usize,
}

impl Model {
    /// After a truncation, the new leader's records may have an older epoch than the truncated ones.
    fn epoch(&mut self, log: &Log<FaultyDisk>) -> i32 {
        if self.epoch.is_none() || self.random.u8(..8) == 0 {
            let last = self.leader_log.last_epoch().max(log.leader_epochs().last().map(|(epoch, _)| *epoch));
            let mut unused = (last.unwrap_or(0)..).filter(|one| !self.used_epochs.contains(one));
            self.epoch = unused.nth(self.random.usize(..3));
            self.used_epochs.extend(self.epoch);
        }
        self.epoch.unwrap()
    }

    fn add_batch(&mut self, log: &Log<FaultyDisk>, may_skip: bool) {
        let epoch = self.epoch(log);
        let skips = may_skip && self.is_compacted && self.random.u8(..5) == 0;
        self.leader_log.add_batch(epoch, if skips { self.random.i64(1..4) } else { 0 }, &mut self.random);
    }

    /// Finds the leader's log of which the recovered log is a prefix, and continues from there.
    fn check(&mut self, tested: &TestLog, synced: Offset) {
        let start = tested.log.log_start_offset();
        let end = tested.log.log_end_offset();
        let found = tested.entries().split_off(&start);
        let synced = synced.min(self.synced_before_truncation.take().unwrap_or(synced));
        assert!(end >= synced, "the log ends at {end}, and was synced to {synced}");
        self.former_leader_logs.push(std::mem::take(&mut self.leader_log));
        let difference = |leader_log: &LeaderLog| {
            // A power cut may lose the directory entry of a first segment that was never synced.
            let lost_its_start = start.min(synced) > self.may_start_at.max(leader_log.start);
            lost_its_start.then(|| format!("it starts at {start}")).or_else(|| leader_log.difference(tested, &found))
        };
        let differences: Vec<_> = self.former_leader_logs.iter().map(difference).collect();
        let Some(kept) = differences.iter().rposition(Option::is_none) else {
            panic!("the log matches no leader's log: {differences:?}");
        };
        self.leader_log = self.former_leader_logs[kept].clone();
        self.leader_log.truncate_to(end);
        self.leader_log.start = start;
        self.may_start_at = self.may_start_at.max(start);
        self.epoch = None;

        derived::check_indexes(tested, &found, &mut self.random);
        derived::check_epochs(tested);
        derived::check_that_retries_are_known(tested, &self.leader_log, &found);
    }
}

async fn append_as_follower(log: &Log<FaultyDisk>, model: &RefCell<Model>) {
    let fetched = {
        let model = &mut *model.borrow_mut();
        for _ in 0..model.random.usize(1..6) {
            model.add_batch(log, true);
        }
        if log.log_end_offset() % RECORDS_PER_BATCH > 0 {
            // The log truncates itself to the start of its first batch.
            model.synced_before_truncation.get_or_insert(log.log_end_offset() / RECORDS_PER_BATCH * RECORDS_PER_BATCH);
        }
        model.leader_log.fetch(log.log_end_offset()).freeze()
    };
    let mut appended = log.append_as_follower(&fetched, ANY_EPOCH, Offset::MAX, 0).await;
    // A last batch that follows a gap is taken only at the start of the next response.
    if appended.is_ok() && log.log_end_offset() < model.borrow().leader_log.end() {
        let rest = model.borrow().leader_log.fetch(log.log_end_offset()).freeze();
        appended = log.append_as_follower(&rest, ANY_EPOCH, Offset::MAX, 0).await;
    }
    match appended {
        Ok(()) => {
            let model = &mut *model.borrow_mut();
            assert_eq!(log.log_end_offset(), model.leader_log.end());
            model.former_leader_logs = Vec::new();
            model.synced_before_truncation = None;
        }
        Err(error) => {
            assert!(!matches!(error, LogError::InvalidLeaderBatch { .. } | LogError::Damaged { .. }), "{error}")
        }
    }
}

/// The producer continues from the log end, whatever it had written beyond that before a truncation.
async fn append_as_leader(log: &Log<FaultyDisk>, model: &RefCell<Model>) {
    let end = log.log_end_offset();
    let (batch, epoch, may_have_gap) = {
        let model = &mut *model.borrow_mut();
        if end != model.leader_log.end() || end == log.log_start_offset() {
            return;
        }
        model.add_batch(log, false);
        (model.leader_log.batch_at(end).unwrap(), model.leader_log.last_epoch().unwrap(), model.is_compacted)
    };
    let report = |(), result: Result<logwheel_storage::BatchOffsets, _>| match result {
        Ok(written) => assert_eq!((written.base_offset, log.log_end_offset()), (end, end + RECORDS_PER_BATCH)),
        Err(error) => assert!(
            error == AppendError::Storage || may_have_gap && error == AppendError::Producer(SequenceError::OutOfOrder)
        ),
    };
    log.append_as_leader([(batch, ())].into_iter(), epoch, 0, checking_at(0), report).await;
}

async fn truncate(log: &Log<FaultyDisk>, model: &RefCell<Model>) {
    let end = log.log_end_offset();
    let offset = {
        let model = &mut *model.borrow_mut();
        let offset = match model.random.u8(..8) {
            0 => end + model.random.i64(1..20),
            1 => model.random.i64(0..=end),
            2 | 3 => model.random.i64(log.log_start_offset()..=end),
            _ => (end - model.random.i64(0..8)).max(0),
        };
        model.former_leader_logs.extend([LeaderLog::starting_at(offset), model.leader_log.clone()]);
        model.synced_before_truncation.get_or_insert(log.flushed_offset());
        model.may_start_at = model.may_start_at.max(model.leader_log.start);
        offset
    };
    let result = log.truncate_to(offset).await;
    assert!(!matches!(result, Err(LogError::Damaged { .. })), "{result:?}");
    if result.is_ok() && offset != end {
        let model = &mut *model.borrow_mut();
        let new_end = log.log_end_offset();
        let is_full_truncation = new_end == offset && log.log_start_offset() == offset;
        assert!(
            is_full_truncation || new_end <= offset && (model.is_compacted || new_end > offset - RECORDS_PER_BATCH)
        );
        // After a truncation to an earlier offset, records before the log start offset may still exist, and a later
        // truncation may expose them.
        if offset > end {
            model.leader_log = LeaderLog::starting_at(offset);
        }
        model.leader_log.truncate_to(new_end);
        model.former_leader_logs = Vec::new();
        model.synced_before_truncation = None;
        model.epoch = None;
        model.truncations += 1;
    }
}

async fn replicate(log: &Log<FaultyDisk>, model: &RefCell<Model>) {
    for _ in 0..STEPS_PER_RUN {
        let choice = model.borrow_mut().random.u8(..8);
        match choice {
            _ if !log.is_writable() => return,
            0 | 1 => truncate(log, model).await,
            2 | 3 => append_as_leader(log, model).await,
            _ => append_as_follower(log, model).await,
        }
    }
}

async fn maintain(log: &Log<FaultyDisk>, model: &RefCell<Model>) {
    let mut random = model.borrow_mut().random.fork();
    for _ in 0..random.usize(..6) {
        let offset = random.i64(0..=log.log_end_offset());
        let result = match random.u8(..8) {
            0 | 1 => log.flush().await,
            2 | 3 => log.checkpoint_recovery_point().await,
            4 => {
                let may_start_at = model.borrow().may_start_at.max(offset);
                model.borrow_mut().may_start_at = may_start_at;
                log.delete_records_before(offset).await
            }
            _ => async { log.compact(0, log.position_of(log.log_end_offset() - offset / 4).await?).await }.await,
        };
        // A truncation may remove what is being read, so errors are expected here.
        drop(result);
    }
}

/// Runs one seed, and returns the number of truncations.
fn simulate(seed: u64) -> (usize, Trace) {
    let mut random = Rng::with_seed(seed);
    let disk = FaultyDisk::default();
    disk.0.borrow_mut().random = random.fork();
    let config = LogConfig { compaction: random.bool().then_some(EAGER_COMPACTION), ..small_segments() };
    let model =
        RefCell::new(Model { random: random.fork(), is_compacted: config.compaction.is_some(), ..Model::default() });
    let mut trace = Trace::default();
    let mut synced = 0;
    for _ in 0..RESTARTS {
        while random.u8(..3) == 0 {
            recover_with_faults(&disk, ANY_EPOCH, config, &mut random);
        }
        let tested = recover(&disk, ANY_EPOCH, config);
        model.borrow_mut().check(&tested, synced);

        let fault_rate = random.choice([0.0, 0.0, 0.01, 0.05]).unwrap();
        set_faults(&disk, Some(random.u64(0..150)), fault_rate);
        let log = &tested.log;
        if run_until_crash(&disk, join(replicate(log, &model), maintain(log, &model))).is_some() && fault_rate == 0.0 {
            set_faults(&disk, None, 0.0);
            model.borrow_mut().check(&tested, log.flushed_offset());
        }
        synced = log.flushed_offset();
        trace.record(&disk);
        if random.bool() {
            disk.cut_power();
        }
    }
    (model.into_inner().truncations, trace)
}

#[test]
fn a_recovered_log_is_a_prefix_of_one_leaders_log() {
    let truncations = run_seeds(|seed| simulate(seed).0);
    assert!(
        truncations.iter().sum::<usize>() >= 3 * truncations.len() || truncations.len() < 100,
        "too few truncations to prove anything"
    );
}

#[test]
fn a_seed_replays_exactly() {
    assert_seeds_replay(simulate);
}
