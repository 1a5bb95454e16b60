//! Combines the runs of a point into its summary.

use std::collections::BTreeMap;

use crate::{
    BacklogDrain, BatchesLeft, ColdReading, ConsumerLag, Detail, GroupFigures, Knee, Latency, LatencySplit,
    Measurement, Point, RampStep, Run, TransactionFigures, Verification, Warning, WorstPartition, statistics::median,
};

impl Point {
    /// Returns the records a second that a fixed rate offered.
    pub(crate) fn offered_per_sec(&self) -> Option<f64> {
        self.summary.detail.offered_per_sec.or(self.params.rate.map(|rate| rate as f64))
    }

    /// Adds a repeat and brings the summary up to date.
    pub fn push_run(&mut self, run: Run) {
        self.runs.push(run);
        self.summarize();
    }

    pub(crate) fn summarize(&mut self) {
        self.summary = Runs(&self.runs).summary();
    }
}

#[derive(Clone, Copy)]
struct Runs<'a>(&'a [Run]);

impl<'a> Runs<'a> {
    fn summary(self) -> Measurement {
        Measurement {
            records_acked: self.each().map(|run| run.records_acked).sum(),
            records_per_sec: self.median(|run| Some(run.records_per_sec)).unwrap_or_default(),
            payload_mib_per_sec: self.median(|run| Some(run.payload_mib_per_sec)).unwrap_or_default(),
            errors: self.errors(),
            ack_latency_us: self.merged(|run| run.ack_latency_us.as_ref()),
            end_to_end_latency_us: self.merged(|run| run.end_to_end_latency_us.as_ref()),
            records_per_batch: self.median(|run| run.records_per_batch),
            batches_per_request: self.median(|run| run.batches_per_request),
            broker_cpu_ns_per_record: self.median(|run| run.broker_cpu_ns_per_record),
            client_cpu_ns_per_record: self.median(|run| run.client_cpu_ns_per_record),
            warnings: self.warnings(),
            detail: self.detail(),
        }
    }

    fn detail(self) -> Detail {
        let details = || self.each().map(|run| &run.detail);
        let ramp_steps = self.ramp_steps();
        Detail {
            measured_secs: details().map(|detail| detail.measured_secs).sum(),
            warmup_secs: details().filter_map(|detail| detail.warmup_secs).reduce(f64::min),
            offered_per_sec: self.median(|run| run.detail.offered_per_sec),
            worst_partition: self.worst_partition(),
            knee: Knee::of(&ramp_steps),
            ramp_steps,
            consumer_lag: details().filter_map(|detail| detail.consumer_lag).reduce(|most, run| ConsumerLag {
                max_records: most.max_records.max(run.max_records),
                end_records: most.end_records.max(run.end_records),
            }),
            busiest_consumer_share: self.median(|run| run.detail.busiest_consumer_share),
            group: self.group(),
            transactions: self.transactions(),
            clock_error_us: details().filter_map(|detail| detail.clock_error_us).max(),
            other_cpu_share: self.median(|run| run.detail.other_cpu_share),
            requests_per_sec: self.median(|run| run.detail.requests_per_sec),
            wire_mib_per_sec: self.median(|run| run.detail.wire_mib_per_sec),
            disk_written_mib_per_sec: self.median(|run| run.detail.disk_written_mib_per_sec),
            bytes_per_batch: self.median(|run| run.detail.bytes_per_batch),
            compression_ratio: self.median(|run| run.detail.compression_ratio),
            partition_skew: self.median(|run| run.detail.partition_skew),
            batches_left: details().filter_map(|detail| detail.batches_left).reduce(|sum, run| BatchesLeft {
                full: sum.full + run.full,
                linger: sum.linger + run.linger,
                pulled_along: sum.pulled_along + run.pulled_along,
                memory: sum.memory + run.memory,
                transaction_end: sum.transaction_end + run.transaction_end,
            }),
            latency_split_us: self.latency_split(),
            retries: details().map(|detail| detail.retries).sum(),
            consumed_records_per_sec: self.median(|run| run.detail.consumed_records_per_sec),
            verification: details().filter_map(|detail| detail.verification).reduce(|sum, run| Verification {
                checked: sum.checked + run.checked,
                lost: sum.lost + run.lost,
                doubled: sum.doubled + run.doubled,
                reordered: sum.reordered + run.reordered,
                aborted_reads: sum.aborted_reads + run.aborted_reads,
                unread: sum.unread + run.unread,
            }),
            backlog_drain: self.backlog_drain(),
            cold_reading: self.cold_reading(),
            failover: details().filter_map(|detail| detail.failover).max_by_key(|failover| failover.gap_us),
            broker_cpu_share: self.median(|run| run.detail.broker_cpu_share),
            client_cpu_share: self.median(|run| run.detail.client_cpu_share),
            stolen_cpu_share: self.median(|run| run.detail.stolen_cpu_share),
            broker_anonymous_memory_bytes: details().filter_map(|detail| detail.broker_anonymous_memory_bytes).max(),
        }
    }

    fn each(self) -> impl Iterator<Item = &'a Measurement> {
        self.0.iter().map(|run| &run.measurement)
    }

    fn median(self, figure: fn(&Measurement) -> Option<f64>) -> Option<f64> {
        median(self.each().filter_map(figure))
    }

    fn merged(self, latency: fn(&Measurement) -> Option<&Latency>) -> Option<Latency> {
        Latency::merged(self.each().filter_map(latency))
    }

    /// Returns the worst partition of the median run.
    fn worst_partition(self) -> Option<WorstPartition> {
        let mut all: Vec<_> = self.each().filter_map(|run| run.detail.worst_partition).collect();
        all.sort_by_key(|worst| (worst.end_to_end_p99_us, worst.ack_p99_us, worst.records_per_sec as u64));
        all.get(all.len() / 2).copied()
    }

    fn ramp_steps(self) -> Vec<RampStep> {
        let step = |index: usize| {
            let steps = || self.each().filter_map(|run| run.detail.ramp_steps.get(index));
            let typical = |figure: fn(&RampStep) -> f64| median(steps().map(figure));
            Some(RampStep {
                secs: typical(|step| step.secs)?,
                offered_per_sec: typical(|step| step.offered_per_sec)?,
                records_per_sec: typical(|step| step.records_per_sec)?,
                payload_mib_per_sec: typical(|step| step.payload_mib_per_sec)?,
                consumed_per_sec: median(steps().filter_map(|step| step.consumed_per_sec)),
                ack_latency_us: Latency::merged(steps().filter_map(|step| step.ack_latency_us.as_ref())),
                end_to_end_latency_us: Latency::merged(steps().filter_map(|step| step.end_to_end_latency_us.as_ref())),
            })
        };
        (0..).map_while(step).collect()
    }

    fn group(self) -> Option<GroupFigures> {
        let groups = || self.each().filter_map(|run| run.detail.group.as_ref());
        let longest_pause = groups().max_by_key(|group| group.rebalance_pause_us)?;
        Some(GroupFigures {
            commit_latency_us: Latency::merged(groups().filter_map(|group| group.commit_latency_us.as_ref())),
            refused_commits: groups().map(|group| group.refused_commits).sum(),
            rebalance_pause_us: longest_pause.rebalance_pause_us,
            paused_partitions: longest_pause.paused_partitions,
            reread_records: groups().map(|group| group.reread_records).sum(),
        })
    }

    fn transactions(self) -> Option<TransactionFigures> {
        let all = || self.each().filter_map(|run| run.detail.transactions.as_ref());
        Some(TransactionFigures {
            protocol: all().next()?.protocol.clone(),
            committed: all().map(|run| run.committed).sum(),
            aborted: all().map(|run| run.aborted).sum(),
            // A run in which no transaction ended counts as the slowest.
            committed_per_sec: self
                .median(|run| Some(run.detail.transactions.as_ref().map_or(0.0, |run| run.committed_per_sec)))?,
            records_per_transaction: median(all().map(|run| run.records_per_transaction))?,
            partitions_per_transaction: median(all().map(|run| run.partitions_per_transaction))?,
            broker_cpu_ns_per_transaction: median(all().filter_map(|run| run.broker_cpu_ns_per_transaction)),
            commit_latency_us: Latency::merged(all().filter_map(|run| run.commit_latency_us.as_ref())),
            end_txn_latency_us: Latency::merged(all().filter_map(|run| run.end_txn_latency_us.as_ref())),
        })
    }

    fn errors(self) -> BTreeMap<String, u64> {
        let mut errors = BTreeMap::new();
        for (name, count) in self.each().flat_map(|run| &run.errors) {
            *errors.entry(name.clone()).or_default() += count;
        }
        errors
    }

    fn warnings(self) -> Vec<Warning> {
        let mut united: Vec<Warning> = Vec::new();
        for warning in self.each().flat_map(|run| &run.warnings) {
            if united.iter().all(|known| known.code != warning.code) {
                united.push(warning.clone());
            }
        }
        united
    }

    /// Averages the splits weighted by records, so that the parts still add up to the mean of the merged histogram.
    fn latency_split(self) -> Option<LatencySplit> {
        let splits = || self.each().filter_map(|run| Some((run.detail.latency_split_us?, run.records_acked as f64)));
        let records: f64 = splits().map(|(_, records)| records).sum();
        let mean = |part: fn(LatencySplit) -> f64| splits().map(|(split, weight)| part(split) * weight / records).sum();
        (records > 0.0).then(|| LatencySplit {
            schedule_lag: mean(|split| split.schedule_lag),
            batch_wait: mean(|split| split.batch_wait),
            round_trip: mean(|split| split.round_trip),
        })
    }

    fn cold_reading(self) -> Option<ColdReading> {
        Some(ColdReading {
            wire_mib_per_sec: self.median(|run| Some(run.detail.cold_reading.as_ref()?.wire_mib_per_sec))?,
            ack_latency_alone_us: self.merged(|run| run.detail.cold_reading.as_ref()?.ack_latency_alone_us.as_ref()),
            ack_latency_beside_us: self.merged(|run| run.detail.cold_reading.as_ref()?.ack_latency_beside_us.as_ref()),
        })
    }

    fn backlog_drain(self) -> Option<BacklogDrain> {
        let drains = || self.each().filter_map(|run| run.detail.backlog_drain);
        Some(BacklogDrain {
            backlog_records: median(drains().map(|drain| drain.backlog_records as f64))? as u64,
            // A run that never caught up counts as the slowest.
            secs: median(drains().map(|drain| drain.secs.unwrap_or(f64::INFINITY))).filter(|secs| secs.is_finite()),
            payload_mib_per_sec: median(drains().map(|drain| drain.payload_mib_per_sec))?,
        })
    }
}
