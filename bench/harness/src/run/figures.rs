//! From the generator's counts to the figures of a report.

use std::{collections::BTreeMap, time::Duration};

use logwheel_load::{Departure, Drain, Interval, Outcome, Verdict};
use logwheel_report::{
    BacklogDrain, BatchesLeft, ColdReading, Detail, Latency, LatencySplit, Measurement, Run, Second, Verification,
    printable, units::counted,
};

use super::{failover::Victim, meter::Usage, warnings};
use crate::{setup::Setup, units::MIB};

/// All that is known of a finished run.
#[derive(Clone)]
pub struct Evidence<'a> {
    pub setup: &'a Setup,
    pub outcome: Outcome,
    pub usage: Usage,
    pub victim: Option<Victim>,
    /// How many brokers the harness started.
    pub own_nodes: usize,
    pub load_cpus: &'a [usize],
    pub broker_cpus: Option<&'a [usize]>,
    pub is_local: bool,
    pub is_data_in_memory: bool,
    /// The load's congestion control, if it went over loopback.
    pub loopback_congestion: Option<String>,
}

impl Evidence<'_> {
    pub fn to_run(&self, repeat: u32) -> Run {
        let tally = &self.outcome.tally;
        let nanos_per_record = |cpu: Option<Duration>| per(cpu?.as_nanos() as f64, tally.records);
        let mut measurement = Measurement {
            records_acked: tally.records,
            records_per_sec: self.per_sec(tally.records),
            payload_mib_per_sec: self.per_sec(tally.payload_bytes) / MIB as f64,
            errors: tally.errors.clone(),
            ack_latency_us: Latency::from_histogram(&tally.ack_latency),
            end_to_end_latency_us: Latency::from_histogram(&tally.end_to_end_latency),
            records_per_batch: ratio(tally.records, tally.batches),
            batches_per_request: ratio(tally.batches, tally.requests),
            broker_cpu_ns_per_record: nanos_per_record(self.usage.broker_cpu),
            client_cpu_ns_per_record: nanos_per_record(self.usage.harness_cpu),
            warnings: Vec::new(),
            detail: self.detail(),
        };
        measurement.warnings = warnings::of(self, &measurement);
        Run { repeat, measurement, series: self.outcome.series.iter().map(second).collect() }
    }

    fn detail(&self) -> Detail {
        let Outcome { tally, measured, verdict, drain, .. } = &self.outcome;
        let if_counted = |count: u64| (count > 0).then(|| self.per_sec(count));
        let busy_share = |cpu: Option<Duration>, cpus: &[usize]| per(cpu?.div_duration_f64(*measured), distinct(cpus));
        let left = |reason: Departure| tally.departures[reason as usize];
        let mean_micros = |sum_ns: u128| sum_ns as f64 / 1e3 / tally.records as f64;
        Detail {
            measured_secs: measured.as_secs_f64(),
            requests_per_sec: if_counted(tally.requests),
            wire_mib_per_sec: if_counted(tally.wire_bytes).map(|bytes| bytes / MIB as f64),
            bytes_per_batch: ratio(tally.wire_bytes, tally.batches),
            compression_ratio: ratio(tally.wire_bytes, tally.uncompressed_bytes),
            partition_skew: skew(&tally.partition_records.concat()),
            batches_left: (tally.departures != [0; 4]).then(|| BatchesLeft {
                full: left(Departure::Full),
                linger: left(Departure::Linger),
                pulled_along: left(Departure::PulledAlong),
                memory: left(Departure::Memory),
            }),
            latency_split_us: (tally.records > 0 && tally.batch_wait_ns + tally.round_trip_ns > 0).then(|| {
                LatencySplit {
                    schedule_lag: mean_micros(tally.schedule_lag_ns),
                    batch_wait: mean_micros(tally.batch_wait_ns),
                    round_trip: mean_micros(tally.round_trip_ns),
                }
            }),
            retries: tally.retries,
            consumed_records_per_sec: verdict.map(|_| self.per_sec(tally.consumed_records)),
            verification: verdict.map(|Verdict { checked, lost, doubled, reordered }| Verification {
                checked,
                lost,
                doubled,
                reordered,
            }),
            backlog_drain: drain.map(|Drain { backlog_records, took, payload_bytes }| BacklogDrain {
                backlog_records,
                secs: took.map(|took| took.as_secs_f64()),
                payload_mib_per_sec: over(payload_bytes, took.unwrap_or(*measured)) / MIB as f64,
            }),
            cold_reading: self.outcome.cold_reading.as_ref().map(|reading| ColdReading {
                wire_mib_per_sec: over(reading.bytes, reading.time) / MIB as f64,
                ack_latency_alone_us: Latency::from_histogram(&reading.ack_latency_alone),
                ack_latency_beside_us: Latency::from_histogram(&reading.ack_latency_beside),
            }),
            failover: self.victim.as_ref().map(|victim| victim.figures(&self.outcome.gaps)),
            broker_cpu_share: self.broker_cpus.and_then(|cpus| busy_share(self.usage.broker_cpu, cpus)),
            client_cpu_share: busy_share(self.usage.harness_cpu, self.load_cpus),
            stolen_cpu_share: self.usage.stolen_share,
            broker_anonymous_memory_bytes: self.usage.broker_anonymous_memory_bytes,
        }
    }

    fn per_sec(&self, count: u64) -> f64 {
        over(count, self.outcome.measured)
    }
}

/// Why a run's figures do not stand, if they do not.
pub fn failure(outcome: &Outcome) -> Option<String> {
    let mut failed = BTreeMap::<String, u64>::new();
    for (name, count) in outcome.tally.errors.iter().chain(&outcome.errors_outside) {
        *failed.entry(format!("failed with {}", printable(name))).or_default() += count;
    }
    let Verdict { lost, doubled, reordered, .. } = outcome.verdict.unwrap_or_default();
    let spoilt = [("lost", lost), ("doubled", doubled), ("reordered", reordered)];
    let fates =
        failed.iter().map(|(fate, count)| (fate.as_str(), *count)).chain(spoilt).filter(|(_, count)| *count > 0);
    let faults: Vec<_> = fates.map(|(fate, count)| format!("{} {fate}", counted(count as usize, "record"))).collect();
    (!faults.is_empty()).then(|| faults.join(", "))
}

fn second(interval: &Interval) -> Second {
    let [ack_p50_us, ack_p99_us, ack_max_us] = interval.ack_latency_us.map_or([None; 3], |latency| latency.map(Some));
    Second {
        start_secs: interval.start.as_secs_f64(),
        secs: interval.length.as_secs_f64(),
        records_acked: interval.records,
        records_consumed: interval.consumed_records,
        ack_p50_us,
        ack_p99_us,
        ack_max_us,
        broker_anonymous_memory_bytes: interval.broker_memory_bytes,
    }
}

fn skew(partition_records: &[u64]) -> Option<f64> {
    ratio(partition_records.iter().max()? * partition_records.len() as u64, partition_records.iter().sum())
}

pub(super) fn distinct(cpus: &[usize]) -> u64 {
    std::collections::BTreeSet::from_iter(cpus).len() as u64
}

/// JSON has no infinity, so a period of no length has a rate of zero.
fn over(count: u64, period: Duration) -> f64 {
    if period.is_zero() { 0.0 } else { count as f64 / period.as_secs_f64() }
}

fn per(amount: f64, count: u64) -> Option<f64> {
    Some(amount / count as f64).filter(|each| each.is_finite())
}

/// A count of zero means that the client does not tell.
fn ratio(count: u64, other: u64) -> Option<f64> {
    per(count as f64, other).filter(|_| count > 0)
}

#[cfg(test)]
pub(super) mod tests {
    use hdrhistogram::Histogram;
    use logwheel_load::Tally;

    use super::*;

    /// Five steady seconds at 10,000 records a second.
    pub fn healthy(setup: &Setup) -> Evidence<'_> {
        let mut ack_latency = Histogram::new(3).unwrap();
        ack_latency.record_n(600, 50_000).unwrap();
        let tally = Tally {
            records: 50_000,
            payload_bytes: 5 * MIB,
            batches: 5000,
            requests: 1000,
            wire_bytes: 5_000_000,
            uncompressed_bytes: 10_000_000,
            retries: 0,
            errors: BTreeMap::new(),
            ack_latency,
            schedule_lag_ns: 50_000 * 100_000,
            batch_wait_ns: 50_000 * 200_000,
            round_trip_ns: 50_000 * 300_000,
            departures: [1, 999, 4000, 0],
            partition_records: vec![vec![10_000, 10_000], vec![25_000, 5000]],
            consumed_records: 0,
            consumed_payload_bytes: 0,
            end_to_end_latency: Histogram::new(3).unwrap(),
        };
        let interval = |start| Interval {
            start: Duration::from_secs(start),
            length: Duration::from_secs(1),
            records: 10_000,
            consumed_records: 0,
            ack_latency_us: Some([600; 3]),
            broker_memory_bytes: None,
        };
        let outcome = Outcome {
            measured: Duration::from_secs(5),
            tally,
            series: (0..5).map(interval).collect(),
            ended_by_bytes: false,
            records_behind: 0,
            errors_outside: BTreeMap::new(),
            busiest_worker_share: 0.1,
            verdict: None,
            drain: None,
            cold_reading: None,
            gaps: BTreeMap::new(),
        };
        let usage = Usage {
            broker_cpu: Some(Duration::from_secs(1)),
            harness_cpu: Some(Duration::from_millis(500)),
            stolen_share: Some(0.0),
            disk_read_bytes: Some(0),
            disk_written_bytes: Some(5_000_000),
            broker_anonymous_memory_bytes: None,
        };
        let (load_cpus, broker_cpus) = (&[2], Some(&[0, 1, 1][..]));
        let loopback_congestion = Some("cubic".into());
        Evidence {
            setup,
            outcome,
            usage,
            victim: None,
            own_nodes: 1,
            load_cpus,
            broker_cpus,
            is_local: true,
            is_data_in_memory: false,
            loopback_congestion,
        }
    }

    #[test]
    fn counts_become_rates_and_ratios() {
        let figures = healthy(&Setup::default()).to_run(0).measurement;
        assert_eq!((figures.records_per_sec, figures.payload_mib_per_sec), (10_000.0, 1.0));
        assert_eq!((figures.records_per_batch, figures.batches_per_request), (Some(10.0), Some(5.0)));
        assert_eq!((figures.broker_cpu_ns_per_record, figures.client_cpu_ns_per_record), (Some(2e4), Some(1e4)));
        let detail = figures.detail;
        assert_eq!((detail.compression_ratio, detail.partition_skew), (Some(0.5), Some(2.0)));
        assert_eq!((detail.broker_cpu_share, detail.client_cpu_share), (Some(0.1), Some(0.1)));
        assert_eq!(detail.batches_left, Some(BatchesLeft { full: 1, linger: 999, pulled_along: 4000, memory: 0 }));
        let split = LatencySplit { schedule_lag: 100.0, batch_wait: 200.0, round_trip: 300.0 };
        assert_eq!(detail.latency_split_us, Some(split));
    }

    #[test]
    fn what_the_client_does_not_tell_is_null() {
        let setup = Setup::default();
        let mut evidence = healthy(&setup);
        let tally = &mut evidence.outcome.tally;
        (tally.batches, tally.wire_bytes, tally.departures) = (0, 0, [0; 4]);
        (tally.batch_wait_ns, tally.round_trip_ns) = (0, 0);
        let Measurement { records_per_batch, batches_per_request, detail, .. } = evidence.to_run(0).measurement;
        assert_eq!(
            [records_per_batch, batches_per_request, detail.wire_mib_per_sec, detail.compression_ratio],
            [None; 4]
        );
        assert_eq!((detail.batches_left, detail.latency_split_us, detail.verification), (None, None, None));
    }

    #[test]
    fn one_spoilt_record_fails_a_run_even_outside_the_measured_period() {
        let mut outcome = healthy(&Setup::default()).outcome;
        assert_eq!(failure(&outcome), None);
        outcome.verdict = Some(Verdict { checked: 9, lost: 1, doubled: 0, reordered: 2 });
        outcome.errors_outside.insert("MESSAGE_TOO_LARGE".into(), 1);
        let expected = "1 record failed with MESSAGE_TOO_LARGE, 1 record lost, 2 records reordered";
        assert_eq!(failure(&outcome).unwrap(), expected);
    }
}
