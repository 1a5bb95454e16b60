//! Moves a run through its stages, on the caller's thread.

use std::{
    collections::BTreeMap,
    sync::{atomic::Ordering::SeqCst, mpsc},
    time::Duration,
};

use logwheel_protocol::Offset;

use super::{
    Stage, cast::Cast, cold_reader::LatencyByTurn, meter::Totals, series::Series, stage::Board, worker::Event,
};
use crate::{
    Admin, BatchSample, Drain, Endpoint, LoadError, Observer, Outcome,
    clock::{MILLISECOND, NEVER, Nanos, SECOND, nanos},
    ledger::Ledger,
    tally::add_errors,
};

const STOP_POLL: Nanos = 100 * MILLISECOND;
/// How long, beyond linger, the measured period stays open for late records.
const CLOSING_GRACE: Nanos = 2 * SECOND;
/// How long the log's end may stand still before the records that are missing from it count as lost.
const END_PATIENCE: Nanos = SECOND;

pub(super) struct Conductor<'a> {
    endpoint: &'a Endpoint,
    cast: &'a Cast<'a>,
    board: &'a Board,
    observer: &'a dyn Observer,
    inbox: mpsc::Receiver<Event>,
    workers: usize,
    /// How many workers are through each stage.
    through: BTreeMap<Stage, usize>,
    series: Series<'a>,
    finished: Vec<Totals>,
    /// Only with a cold reader.
    latency_by_turn: Option<LatencyByTurn>,
    /// Once the cold reader has finished.
    cold_bytes: Option<u64>,
}

impl<'a> Conductor<'a> {
    pub fn new(
        endpoint: &'a Endpoint,
        cast: &'a Cast<'a>,
        board: &'a Board,
        observer: &'a dyn Observer,
        inbox: mpsc::Receiver<Event>,
        workers: usize,
    ) -> Self {
        Self {
            endpoint,
            cast,
            board,
            observer,
            inbox,
            workers,
            through: BTreeMap::new(),
            series: Series::new(workers, cast, observer),
            finished: Vec::new(),
            latency_by_turn: cast.cold_reader().map(|_| LatencyByTurn::new(cast.workload)),
            cold_bytes: None,
        }
    }

    pub fn conduct(mut self) -> Result<Outcome, LoadError> {
        let workload = self.cast.workload;
        let backlog_bytes = self.cast.clients().map_or(0, |clients| clients.backlog_bytes);
        self.wait_for_workers(Stage::Connecting, NEVER, u64::MAX)?;
        if backlog_bytes > 0 {
            self.board.enter(Stage::BuildingBacklog);
            self.wait(NEVER, backlog_bytes, |_| false)?;
            self.observer.backlog_built();
        } else {
            let start = self.board.enter(Stage::WarmingUp);
            self.wait(start + nanos(workload.warmup), workload.max_bytes / 4, |_| false)?;
        }

        let backlog_records = self.board.records_written.load(SeqCst);
        self.observer.measuring();
        let start = self.board.enter(Stage::Measuring);
        // However small the budget, the measured period holds an acknowledgement.
        let max_bytes = workload.max_bytes.max(self.bytes_written() + 1);
        if workload.is_disrupted {
            let written = self.bytes_written();
            self.wait(start + nanos(workload.duration) / 3, written + max_bytes.saturating_sub(written) / 3, |_| {
                false
            })?;
            self.board.disrupted_at.store(self.board.clock.now(), SeqCst);
            self.observer.disrupt();
        }
        self.wait(start + nanos(workload.duration), max_bytes, |_| false)?;
        let ended_by_bytes = self.bytes_written() >= max_bytes;
        let closing = self.board.enter(Stage::Closing);
        if let Some(clients) = self.cast.clients().filter(|clients| clients.rate.is_some()) {
            self.wait_for_workers(Stage::Closing, closing + nanos(clients.producer.linger) + CLOSING_GRACE, max_bytes)?;
        }
        let measured = Duration::from_nanos(self.board.enter(Stage::Settling) - start);
        self.observer.measured();

        self.wait_for_workers(Stage::Settling, NEVER, u64::MAX)?;
        if self.cast.consumers() > 0 {
            self.publish_end_offsets()?;
        }
        self.board.enter(Stage::Verifying);
        self.wait(NEVER, u64::MAX, Self::have_all_finished)?;
        let drain = (backlog_bytes > 0).then(|| self.drain(backlog_records, start));
        Ok(self.outcome(measured, ended_by_bytes, drain))
    }

    fn have_all_finished(&self) -> bool {
        self.finished.len() == self.workers && (self.cast.cold_reader().is_none() || self.cold_bytes.is_some())
    }

    fn bytes_written(&self) -> u64 {
        self.board.bytes_written.load(SeqCst)
    }

    fn wait_for_workers(&mut self, stage: Stage, deadline: Nanos, bytes: u64) -> Result<(), LoadError> {
        self.wait(deadline, bytes, |run| run.through.get(&stage) == Some(&run.workers))
    }

    /// Takes in events until the deadline, until so many bytes are written, or until `done`.
    fn wait(&mut self, deadline: Nanos, bytes: u64, done: impl Fn(&Self) -> bool) -> Result<(), LoadError> {
        self.board.byte_alarm.store(bytes, SeqCst);
        loop {
            let now = self.board.clock.now();
            if self.observer.should_stop() {
                return Err(LoadError::Stopped);
            }
            if now >= deadline || self.bytes_written() >= bytes || done(self) {
                return Ok(());
            }
            match self.inbox.recv_timeout(Duration::from_nanos(STOP_POLL.min(deadline - now))) {
                Ok(Event::Through(stage)) => *self.through.entry(stage).or_default() += 1,
                Ok(Event::Second(second, tally)) => {
                    self.series.add(second, &tally);
                    if let Some(latency) = &mut self.latency_by_turn {
                        latency.add(second, &tally.ack_latency);
                    }
                }
                Ok(Event::Finished(totals)) => self.finished.push(*totals?),
                Ok(Event::ColdReaderFinished(read)) => self.cold_bytes = Some(read?),
                Ok(Event::ByteAlarm) | Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => panic!("a load thread ended without a word"),
            }
        }
    }

    /// With fewer acks than all, records may become visible some time after they were settled.
    fn publish_end_offsets(&mut self) -> Result<(), LoadError> {
        let (mut most, mut grew_at) = (0, self.board.clock.now());
        loop {
            let ends = self.end_offsets()?;
            let (visible, now) = (ends.iter().flatten().sum::<i64>() as u64, self.board.clock.now());
            if visible > most {
                (most, grew_at) = (visible, now);
            }
            if visible >= self.board.records_written.load(SeqCst) || now >= grew_at + END_PATIENCE {
                self.board.end_offsets.get_or_init(|| ends);
                return Ok(());
            }
            self.wait(now + 20 * MILLISECOND, u64::MAX, |_| false)?;
        }
    }

    /// From whichever brokers are left, once they have replaced any leader that is gone.
    fn end_offsets(&mut self) -> Result<Vec<Vec<Offset>>, LoadError> {
        let mut endpoint = self.endpoint.clone();
        endpoint.bootstrap.extend(self.cast.brokers.iter().cloned());
        let patience = self.cast.clients().map_or(0, |clients| clients.producer.patience().leader);
        let deadline = self.board.clock.now() + patience;
        let may_pass = |error: &LoadError| error.is_retriable() || matches!(error, LoadError::Unreachable { .. });
        loop {
            match Admin::connect(&endpoint)?.end_offsets(&self.cast.workload.topics) {
                Err(error) if may_pass(&error) && self.board.clock.now() < deadline => {}
                result => return result,
            }
            self.wait(self.board.clock.now() + STOP_POLL, u64::MAX, |_| false)?;
        }
    }

    fn drain(&self, backlog_records: u64, start: Nanos) -> Drain {
        let caught_up = self.finished.iter().map(|totals| totals.last_caught_up).max().unwrap_or(start);
        Drain {
            backlog_records,
            took: (self.board.consumers_behind.load(SeqCst) == 0).then(|| Duration::from_nanos(caught_up - start)),
            payload_bytes: self.finished.iter().map(|totals| totals.drained_payload_bytes).sum(),
        }
    }

    fn outcome(self, measured: Duration, ended_by_bytes: bool, drain: Option<Drain>) -> Outcome {
        let (mut tally, series) = self.series.finish(measured);
        let cold_reading =
            self.latency_by_turn.zip(self.cold_bytes).map(|(latency, bytes)| latency.into_reading(bytes, &series));
        let (mut ledger, mut errors_outside) = (Ledger::default(), BTreeMap::new());
        let (mut records_behind, mut most_cpu) = (0, Duration::ZERO);
        let mut batch_sample = BatchSample::default();
        let mut gaps = BTreeMap::<_, Duration>::new();
        for totals in self.finished {
            for (topic, longest) in totals.gaps {
                for (partition, gap) in longest.into_iter().enumerate() {
                    let known = gaps.entry((topic, partition)).or_default();
                    *known = Duration::from_nanos(gap).max(*known);
                }
            }
            batch_sample.add(totals.batch_sample);
            ledger.merge(totals.ledger);
            add_errors(&mut errors_outside, &totals.errors_outside);
            records_behind += totals.records_behind;
            most_cpu = most_cpu.max(totals.cpu);
        }
        tally.infer_batches(batch_sample);
        Outcome {
            measured,
            tally,
            series,
            ended_by_bytes,
            records_behind,
            errors_outside,
            busiest_worker_share: most_cpu.div_duration_f64(measured).min(1.0),
            verdict: ledger.verdict(),
            drain,
            cold_reading,
            gaps,
        }
    }
}
