//! Adds up the workers' counts for each second, and for each step of a ramp. Only the seconds that some worker has yet
//! to report keep a histogram.

use std::{collections::BTreeMap, time::Duration};

use super::client_set::ClientSet;
use crate::{
    counts::Counts,
    histogram::quantile,
    notice::SecondEnd,
    outcome::{Interval, Observer, RampStepOutcome},
    rate::RateProfile,
    workload::Clients,
};

const ONE_SECOND: Duration = Duration::from_secs(1);

pub(super) struct Series<'a> {
    observer: &'a dyn Observer,
    rate_profile: Option<RateProfile>,
    sets: u64,
    has_transactions: bool,
    total: Counts,
    open: BTreeMap<u64, OpenSecond>,
    closed: Vec<Interval>,
    steps: Vec<Counts>,
}

#[derive(Default)]
struct OpenSecond {
    reports: usize,
    counts: Counts,
    end: SecondEnd,
}

impl<'a> Series<'a> {
    pub fn new(client_set: &ClientSet<'_>, observer: &'a dyn Observer) -> Self {
        Self {
            observer,
            rate_profile: client_set.workload.rate_profile(),
            sets: client_set.workload.clients().map_or(0, Clients::sets) as u64,
            has_transactions: client_set.workload.has_transactions(),
            total: Counts::for_partitions(&client_set.partition_counts),
            open: BTreeMap::new(),
            closed: Vec::new(),
            steps: Vec::new(),
        }
    }

    /// Adds the report of one of `workers`. Returns the second if that has completed it.
    pub fn add(&mut self, second: u64, counts: &Counts, end: SecondEnd, workers: usize) -> Option<Interval> {
        self.total.add(counts);
        let open = self.open.entry(second).or_default();
        open.counts.add(counts);
        open.end.written += end.written;
        open.end.read += end.read;
        open.end.cpu = open.end.cpu.max(end.cpu);
        open.reports += 1;
        if open.reports == workers { self.close_oldest() } else { None }
    }

    fn close_oldest(&mut self) -> Option<Interval> {
        let (second, OpenSecond { counts, end, .. }) = self.open.pop_first()?;
        let start = Duration::from_secs(second);
        if let Some(profile) = self.rate_profile.filter(|profile| start < profile.duration)
            && let Some(step_secs) = profile.step_secs()
        {
            let step = (second / step_secs) as usize;
            self.steps.resize_with(step + 1, Counts::default);
            self.steps[step].add(&counts);
        }
        let latency = &counts.ack_latency;
        Some(
            *self.closed.push_mut(Interval {
                start,
                length: ONE_SECOND,
                offered_records: self.rate_profile.map(|profile| profile.records_in(start, ONE_SECOND)),
                records: counts.records,
                payload_bytes: counts.payload_bytes,
                consumed_records: counts.consumed_records,
                committed_transactions: (self.has_transactions)
                    .then(|| counts.transactions.as_ref().map_or(0, |transactions| transactions.committed)),
                lag_records: end.read.checked_div(self.sets).map(|read| end.written.saturating_sub(read)),
                end_to_end_p99_us: quantile(&counts.end_to_end_latency, 0.99),
                ack_latency_us: (!latency.is_empty())
                    .then(|| [0.5, 0.99, 1.0].map(|share| latency.value_at_quantile(share))),
                busiest_worker_cpu: end.cpu,
                broker_memory_bytes: self.observer.broker_memory_bytes(),
            }),
        )
    }

    pub fn finish(mut self, measured: Duration) -> (Counts, Vec<Interval>, Vec<RampStepOutcome>) {
        while self.close_oldest().is_some() {}
        for interval in &mut self.closed {
            interval.length = interval.length.min(measured.saturating_sub(interval.start));
            interval.offered_records =
                self.rate_profile.map(|profile| profile.records_in(interval.start, interval.length));
        }
        let mut steps = Vec::new();
        if let Some(profile) = self.rate_profile
            && let Some(step_secs) = profile.step_secs()
        {
            let planned = self.closed.partition_point(|interval| interval.start < profile.duration);
            for (seconds, counts) in self.closed[..planned].chunks(step_secs as usize).zip(self.steps) {
                let length = seconds.iter().map(|second| second.length).sum();
                let offered_records = seconds.iter().filter_map(|second| second.offered_records).sum();
                steps.push(RampStepOutcome { length, offered_records, counts });
            }
        }
        (self.total, self.closed, steps)
    }
}
