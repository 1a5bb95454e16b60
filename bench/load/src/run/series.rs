//! Adds up the workers' seconds. Only the seconds that some worker still owes keep a histogram.

use std::{collections::BTreeMap, time::Duration};

use super::{cast::Cast, cold_reader::Turns};
use crate::{ColdReading, Interval, Observer, Tally};

pub(super) struct Series<'a> {
    observer: &'a dyn Observer,
    workers: usize,
    total: Tally,
    /// With how many workers have reported.
    open: BTreeMap<u64, (usize, Tally)>,
    closed: Vec<Interval>,
    /// With the totals outside its turns and in them.
    cold_reader: Option<(Turns, [Tally; 2])>,
}

impl<'a> Series<'a> {
    pub fn new(workers: usize, cast: &Cast<'_>, observer: &'a dyn Observer) -> Self {
        let total = Tally::for_partitions(&cast.partition_counts);
        let cold_reader = cast.has_cold_reader().then(|| (Turns::of(cast.workload), Default::default()));
        Self { observer, workers, total, open: BTreeMap::new(), closed: Vec::new(), cold_reader }
    }

    pub fn add(&mut self, second: u64, tally: &Tally) {
        self.total.add(tally);
        if let Some((turns, totals)) = &mut self.cold_reader {
            totals[usize::from(turns.reads_in(second))].add(tally);
        }
        let (reports, sum) = self.open.entry(second).or_default();
        sum.add(tally);
        *reports += 1;
        if *reports == self.workers {
            self.close_oldest();
        }
    }

    fn close_oldest(&mut self) {
        let Some((second, (_, tally))) = self.open.pop_first() else { return };
        let latency = &tally.ack_latency;
        self.closed.push(Interval {
            start: Duration::from_secs(second),
            length: Duration::from_secs(1),
            records: tally.records,
            consumed_records: tally.consumed_records,
            ack_latency_us: (!latency.is_empty())
                .then(|| [0.5, 0.99, 1.0].map(|share| latency.value_at_quantile(share))),
            broker_memory_bytes: self.observer.broker_memory_bytes(),
        });
    }

    pub fn finish(mut self, measured: Duration) -> (Tally, Vec<Interval>, Option<ColdReading>) {
        while !self.open.is_empty() {
            self.close_oldest();
        }
        for interval in &mut self.closed {
            interval.length = interval.length.min(measured.saturating_sub(interval.start));
        }
        let cold_reading = self.cold_reader.map(|(turns, [alone, beside])| {
            let in_turns = self.closed.iter().filter(|interval| turns.reads_in(interval.start.as_secs()));
            let time = in_turns.map(|interval| interval.length).sum();
            ColdReading { bytes: 0, time, ack_latency_alone: alone.ack_latency, ack_latency_beside: beside.ack_latency }
        });
        (self.total, self.closed, cold_reading)
    }
}
