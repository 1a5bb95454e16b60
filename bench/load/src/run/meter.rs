//! One worker's counts. It hands them to the conductor second by second.

use std::{
    collections::BTreeMap,
    sync::{atomic::Ordering::SeqCst, mpsc},
    time::Duration,
};

use logwheel_protocol::Offset;
use rustix::time::{ClockId, clock_gettime};

use super::{Stage, stage::Board, worker::Event};
use crate::{
    BatchSample, Clock, Tally,
    clock::{Nanos, SECOND},
    ledger::Ledger,
    tally::add_errors,
};

pub(crate) struct Meter<'a> {
    pub clock: Clock,
    /// The present second, or all that lies outside the measured period.
    pub tally: Tally,
    pub totals: Totals,
    board: &'a Board,
    events: mpsc::Sender<Event>,
    period: Period,
    unpublished: (u64, u64),
}

/// What is counted over the whole run.
#[derive(Default)]
pub(crate) struct Totals {
    pub ledger: Ledger,
    pub records_behind: u64,
    /// What arrived in the measured period.
    pub(super) batch_sample: BatchSample,
    pub(super) errors_outside: BTreeMap<String, u64>,
    /// This thread's CPU time in the measured period.
    pub(super) cpu: Duration,
    pub(super) drained_payload_bytes: u64,
    pub(super) last_caught_up: Nanos,
    /// For each producer, its topic and the longest gap in each partition.
    pub(super) gaps: Vec<(usize, Vec<Nanos>)>,
}

enum Period {
    Before,
    Measuring { second: u64, cpu_at_start: Duration },
    After,
}

fn thread_cpu() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().expect("CPU time is not negative")
}

impl<'a> Meter<'a> {
    pub(super) fn new(board: &'a Board, events: mpsc::Sender<Event>) -> Self {
        let tally = Tally::for_partitions(&board.partition_counts);
        let (totals, period) = (Totals::default(), Period::Before);
        Self { clock: board.clock, tally, totals, board, events, period, unpublished: (0, 0) }
    }

    pub fn entered_at(&self, stage: Stage) -> Nanos {
        self.board.entered_at(stage)
    }

    pub(super) fn disrupted_at(&self) -> Nanos {
        self.board.disrupted_at.load(SeqCst)
    }

    pub fn end_offsets(&self, topic: usize) -> Option<&[Offset]> {
        self.board.end_offsets.get().map(|topics| &topics[topic][..])
    }

    pub fn wrote(&mut self, bytes: u64, records: u64) {
        self.unpublished = (self.unpublished.0 + bytes, self.unpublished.1 + records);
    }

    pub fn sampled(&mut self, sample: BatchSample) {
        if matches!(self.period, Period::Measuring { .. }) {
            self.totals.batch_sample.add(sample);
        }
    }

    /// A consumer that had not caught up has read more, and may have caught up with that.
    pub fn draining(&mut self, payload_bytes: u64, caught_up: Option<Nanos>) {
        if matches!(self.period, Period::After) {
            return;
        }
        self.totals.drained_payload_bytes += payload_bytes;
        if let Some(time) = caught_up {
            self.totals.last_caught_up = time;
            self.board.consumers_behind.fetch_sub(1, SeqCst);
        }
    }

    /// Publishes the counts that are due, and returns the stage that the next ones belong to.
    pub(super) fn turn(&mut self) -> Stage {
        self.publish_bytes();
        let (now, stage) = (self.clock.now(), self.board.stage());
        if matches!(self.period, Period::Before) && stage >= Stage::Measuring {
            self.discard_tally();
            self.period = Period::Measuring { second: 0, cpu_at_start: thread_cpu() };
        }
        while let Period::Measuring { second, cpu_at_start } = self.period {
            let second_end = self.entered_at(Stage::Measuring).saturating_add((second + 1) * SECOND);
            self.period = if now >= second_end && self.entered_at(Stage::Settling) > second_end {
                Period::Measuring { second: second + 1, cpu_at_start }
            } else if stage >= Stage::Settling {
                self.totals.cpu = thread_cpu() - cpu_at_start;
                Period::After
            } else {
                break;
            };
            let tally = Box::new(self.take_tally());
            let _ = self.events.send(Event::Second(second, tally));
        }
        stage
    }

    fn publish_bytes(&mut self) {
        let (bytes, records) = std::mem::take(&mut self.unpublished);
        if records > 0 {
            self.board.records_written.fetch_add(records, SeqCst);
            let before = self.board.bytes_written.fetch_add(bytes, SeqCst);
            if (before + 1..=before + bytes).contains(&self.board.byte_alarm.load(SeqCst)) {
                let _ = self.events.send(Event::ByteAlarm);
            }
        }
    }

    fn take_tally(&mut self) -> Tally {
        std::mem::replace(&mut self.tally, Tally::for_partitions(&self.board.partition_counts))
    }

    fn discard_tally(&mut self) {
        let outside = self.take_tally();
        add_errors(&mut self.totals.errors_outside, &outside.errors);
    }

    pub(super) fn finish(mut self) -> Totals {
        self.discard_tally();
        self.totals
    }
}
