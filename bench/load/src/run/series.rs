//! Adds up the workers' seconds. Only the seconds that some worker still owes keep a histogram.

use std::{collections::BTreeMap, time::Duration};

use super::cast::Cast;
use crate::{Interval, Observer, Tally};

pub(super) struct Series<'a> {
    observer: &'a dyn Observer,
    workers: usize,
    total: Tally,
    /// With how many workers have reported.
    open: BTreeMap<u64, (usize, Tally)>,
    closed: Vec<Interval>,
}

impl<'a> Series<'a> {
    pub fn new(workers: usize, cast: &Cast<'_>, observer: &'a dyn Observer) -> Self {
        let total = Tally::for_partitions(&cast.partition_counts);
        Self { observer, workers, total, open: BTreeMap::new(), closed: Vec::new() }
    }

    pub fn add(&mut self, second: u64, tally: &Tally) {
        self.total.add(tally);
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

    pub fn finish(mut self, measured: Duration) -> (Tally, Vec<Interval>) {
        while !self.open.is_empty() {
            self.close_oldest();
        }
        for interval in &mut self.closed {
            interval.length = interval.length.min(measured.saturating_sub(interval.start));
        }
        (self.total, self.closed)
    }
}
