//! Turns the generator's counts into the figures of a report.

use std::{collections::BTreeMap, time::Duration};

use logwheel_client::SendReason;
use logwheel_load::{Drain, Interval, Outcome, RampStepOutcome, VerificationCounts};
use logwheel_report::{
    BacklogDrain, BatchesLeft, ColdReading, ConsumerLag, Detail, GroupFigures, Knee, Latency, LatencySplit,
    Measurement, RampStep, Run, Second, TransactionFigures, Verification, WorstPartition, printable, units::counted,
};

use super::{
    finished_run::{FinishedRun, distinct},
    warnings,
};
use crate::units::MIB;

impl FinishedRun<'_> {
    pub fn to_run(&self, repeat: u32) -> Run {
        let counts = &self.outcome.counts;
        let nanos_per_record = |cpu: Option<Duration>| per(cpu?.as_nanos() as f64, counts.records);
        let mut measurement = Measurement {
            records_acked: counts.records,
            records_per_sec: self.per_sec(counts.records),
            payload_mib_per_sec: self.per_sec(counts.payload_bytes) / MIB as f64,
            errors: counts.errors.clone(),
            ack_latency_us: Latency::from_histogram(&counts.ack_latency),
            end_to_end_latency_us: Latency::from_histogram(&counts.end_to_end_latency),
            records_per_batch: ratio(counts.records, counts.batches),
            batches_per_request: ratio(counts.batches, counts.requests),
            broker_cpu_ns_per_record: nanos_per_record(self.usage.broker_cpu),
            client_cpu_ns_per_record: nanos_per_record(Some(self.load_cpu())),
            warnings: Vec::new(),
            detail: self.detail(),
        };
        measurement.warnings = warnings::of(self, &measurement);
        Run { repeat, measurement, series: self.outcome.series.iter().map(second).collect() }
    }

    fn detail(&self) -> Detail {
        let Outcome { counts, measured, verification, drain, .. } = &self.outcome;
        let if_counted = |count: u64| (count > 0).then(|| self.per_sec(count));
        let busy_share = |cpu: Option<Duration>, cpus: u64| per(cpu?.div_duration_f64(*measured), cpus);
        let left = |reason: SendReason| counts.send_reasons[reason as usize];
        let mean_micros = |sum_ns: u128| sum_ns as f64 / 1e3 / counts.records as f64;
        let disk_written_bytes = if self.is_local { self.usage.disk_written_bytes } else { None };
        let ramp_steps: Vec<_> =
            self.outcome.steps.iter().filter(|step| !step.length.is_zero()).map(|step| self.ramp_step(step)).collect();
        let mut lags = self.outcome.series.iter().filter_map(|second| second.lag_records);
        Detail {
            measured_secs: measured.as_secs_f64(),
            warmup_secs: Some(self.outcome.warmed_up.as_secs_f64()),
            offered_per_sec: self.outcome.offered_records.map(|records| records / measured.as_secs_f64()),
            worst_partition: self.worst_partition(),
            knee: Knee::of(&ramp_steps),
            ramp_steps,
            consumer_lag: lags
                .clone()
                .max()
                .zip(lags.next_back())
                .map(|(max_records, end_records)| ConsumerLag { max_records, end_records }),
            busiest_consumer_share: (!self.setup.process_time.is_zero()).then_some(self.outcome.busiest_consumer_share),
            group: self.outcome.groups.as_ref().map(|groups| GroupFigures {
                commit_latency_us: Latency::from_histogram(&groups.commit_latency),
                refused_commits: groups.refused_commits,
                rebalance_pause_us: groups.pause.map(|pause| pause.as_micros() as u64),
                paused_partitions: groups.paused_partitions,
                reread_records: groups.reread_records,
            }),
            transactions: self.transactions(),
            clock_error_us: self.outcome.hosts.as_ref().map(|hosts| hosts.clock_error.as_nanos().div_ceil(1000) as u64),
            other_cpu_share: self.other_processes().map(|(_, share)| share),
            requests_per_sec: if_counted(counts.requests),
            wire_mib_per_sec: if_counted(counts.wire_bytes).map(|bytes| bytes / MIB as f64),
            disk_written_mib_per_sec: disk_written_bytes.map(|bytes| self.per_sec(bytes) / MIB as f64),
            bytes_per_batch: ratio(counts.wire_bytes, counts.batches),
            compression_ratio: ratio(counts.wire_bytes, counts.uncompressed_bytes),
            partition_skew: skew(&counts.partition_records.concat()),
            batches_left: (counts.send_reasons != [0; 5]).then(|| BatchesLeft {
                full: left(SendReason::Full),
                linger: left(SendReason::Linger),
                pulled_along: left(SendReason::PulledAlong),
                memory: left(SendReason::Memory),
                transaction_end: left(SendReason::TransactionEnd),
            }),
            latency_split_us: (counts.records > 0 && counts.batch_wait_ns + counts.round_trip_ns > 0).then(|| {
                LatencySplit {
                    schedule_lag: mean_micros(counts.schedule_lag_ns),
                    batch_wait: mean_micros(counts.batch_wait_ns),
                    round_trip: mean_micros(counts.round_trip_ns),
                }
            }),
            retries: counts.retries,
            consumed_records_per_sec: verification.map(|_| self.per_sec(counts.consumed_records)),
            verification: verification.map(
                |VerificationCounts { checked, lost, doubled, reordered, aborted_reads, unread }| Verification {
                    checked,
                    lost,
                    doubled,
                    reordered,
                    aborted_reads,
                    unread,
                },
            ),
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
            failover: self.stopped_leader.as_ref().map(|stopped_leader| stopped_leader.figures(&self.outcome.gaps)),
            broker_cpu_share: self.broker_cpus.and_then(|cpus| busy_share(self.usage.broker_cpu, distinct(cpus))),
            client_cpu_share: busy_share(Some(self.load_cpu()), self.load_cpu_count()),
            stolen_cpu_share: self.usage.stolen_share,
            broker_anonymous_memory_bytes: self.usage.broker_anonymous_memory_bytes,
        }
    }

    fn transactions(&self) -> Option<TransactionFigures> {
        let counts = self.outcome.counts.transactions.as_ref()?;
        let ended = counts.committed + counts.aborted;
        Some(TransactionFigures {
            protocol: counts.protocol.name().into(),
            committed: counts.committed,
            aborted: counts.aborted,
            committed_per_sec: self.per_sec(counts.committed),
            records_per_transaction: counts.records as f64 / ended as f64,
            partitions_per_transaction: counts.partitions as f64 / ended as f64,
            commit_latency_us: Latency::from_histogram(&counts.commit_latency),
            end_txn_latency_us: Latency::from_histogram(&counts.end_txn_latency),
            broker_cpu_ns_per_transaction: self.usage.broker_cpu.and_then(|cpu| per(cpu.as_nanos() as f64, ended)),
        })
    }

    fn worst_partition(&self) -> Option<WorstPartition> {
        let Outcome { counts, partition_p99s, .. } = &self.outcome;
        let mut all = Vec::new();
        for (topic, partitions) in counts.partition_records.iter().enumerate() {
            all.extend(partitions.iter().enumerate().map(|(partition, records)| {
                let p99 = partition_p99s.get(&(topic, partition)).copied().unwrap_or_default();
                (p99.end_to_end_us, p99.ack_us, *records, topic, partition)
            }));
        }
        if all.len() < 2 {
            return None;
        }
        let (end_to_end_p99_us, ack_p99_us, records, topic, partition) = all.into_iter().max()?;
        Some(WorstPartition { topic, partition, records_per_sec: self.per_sec(records), ack_p99_us, end_to_end_p99_us })
    }

    fn ramp_step(&self, RampStepOutcome { length, offered_records, counts }: &RampStepOutcome) -> RampStep {
        let sets = f64::from(self.setup.consumer_sets);
        RampStep {
            secs: length.as_secs_f64(),
            offered_per_sec: offered_records / length.as_secs_f64(),
            records_per_sec: over(counts.records, *length),
            payload_mib_per_sec: over(counts.payload_bytes, *length) / MIB as f64,
            consumed_per_sec: (self.setup.consumers > 0).then(|| over(counts.consumed_records, *length) / sets),
            ack_latency_us: Latency::from_histogram(&counts.ack_latency),
            end_to_end_latency_us: Latency::from_histogram(&counts.end_to_end_latency),
        }
    }

    fn per_sec(&self, count: u64) -> f64 {
        over(count, self.outcome.measured)
    }
}

/// Returns why the run counts as failed: records that failed, or were lost, doubled, reordered, or read although
/// aborted.
pub fn failure(outcome: &Outcome) -> Option<String> {
    let mut failed = BTreeMap::<String, u64>::new();
    for (name, count) in outcome.counts.errors.iter().chain(&outcome.errors_outside) {
        *failed.entry(format!("failed with {}", printable(name))).or_default() += count;
    }
    let VerificationCounts { lost, doubled, reordered, aborted_reads, .. } = outcome.verification.unwrap_or_default();
    let mishandled =
        [("lost", lost), ("doubled", doubled), ("reordered", reordered), ("read although aborted", aborted_reads)];
    let problems = failed
        .iter()
        .map(|(problem, count)| (problem.as_str(), *count))
        .chain(mishandled)
        .filter(|(_, count)| *count > 0);
    let faults: Vec<_> =
        problems.map(|(problem, count)| format!("{} {problem}", counted(count as usize, "record"))).collect();
    (!faults.is_empty()).then(|| faults.join(", "))
}

pub fn second(interval: &Interval) -> Second {
    let [ack_p50_us, ack_p99_us, ack_max_us] = interval.ack_latency_us.map_or([None; 3], |latency| latency.map(Some));
    Second {
        start_secs: interval.start.as_secs_f64(),
        secs: interval.length.as_secs_f64(),
        records_offered: interval.offered_records.map(|records| records.round() as u64),
        records_acked: interval.records,
        payload_bytes: Some(interval.payload_bytes),
        lag_records: interval.lag_records,
        end_to_end_p99_us: interval.end_to_end_p99_us,
        records_consumed: interval.consumed_records,
        transactions_committed: interval.committed_transactions,
        ack_p50_us,
        ack_p99_us,
        ack_max_us,
        broker_anonymous_memory_bytes: interval.broker_memory_bytes,
    }
}

fn skew(partition_records: &[u64]) -> Option<f64> {
    ratio(partition_records.iter().max()? * partition_records.len() as u64, partition_records.iter().sum())
}

/// Returns a rate. JSON has no infinity, so a period of no length has a rate of zero.
fn over(count: u64, period: Duration) -> f64 {
    if period.is_zero() { 0.0 } else { count as f64 / period.as_secs_f64() }
}

fn per(amount: f64, count: u64) -> Option<f64> {
    Some(amount / count as f64).filter(|each| each.is_finite())
}

/// Returns `None` for a count of zero, which means that the producer does not report it.
fn ratio(count: u64, other: u64) -> Option<f64> {
    if count == 0 { None } else { per(count as f64, other) }
}
