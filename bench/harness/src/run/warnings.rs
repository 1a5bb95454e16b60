//! Reasons not to trust a run. Scripts rely on the codes, and docs/benchmarking.md lists the thresholds.

use std::time::Duration;

use logwheel_client::IsolationLevel;
use logwheel_load::Interval;
use logwheel_protocol::Codec;
use logwheel_report::{Measurement, Warning, units};

use super::finished_run::{FinishedRun, distinct};
use crate::{
    machine::{cpu_time, cpus, network},
    setup::Setup,
};

/// A thread or a broker that is this busy has nothing to spare.
const BUSY_SHARE: f64 = 0.9;
const STOLEN_SHARE: f64 = 0.03;
/// A consumer that is this busy has no time to make up for a delay.
const FULL_CONSUMER_SHARE: f64 = 0.95;
/// A percentile means little until this many samples lie beyond it.
const TAIL_SAMPLES: u64 = 10;
const MIN_TRANSACTIONS_PER_PRODUCER: u64 = 10;

type Check = fn(&FinishedRun, &Measurement) -> Option<String>;

const CHECKS: [(&str, Check); 20] = [
    ("generator_limited", generator_limited),
    ("rate_missed", rate_missed),
    ("consumers_behind", consumers_behind),
    ("few_samples", few_samples),
    ("few_transactions", few_transactions),
    ("drifting", drifting),
    ("short_run", short_run),
    ("warmup_cut", warmup_cut),
    ("payload_repeats", payload_repeats),
    ("page_cache_only", page_cache_only),
    ("tmpfs", tmpfs),
    ("cores_shared", cores_shared),
    ("brokers_crowded", brokers_crowded),
    ("cpu_stolen", cpu_stolen),
    ("machine_busy", machine_busy),
    ("bbr_on_loopback", bbr_on_loopback),
    ("backlog_not_drained", backlog_not_drained),
    ("rebalance_unfinished", rebalance_unfinished),
    ("records_unread", records_unread),
    ("failed_outside", failed_outside),
];

pub fn of(run: &FinishedRun, figures: &Measurement) -> Vec<Warning> {
    let warning = |(code, check): (&str, Check)| Some(Warning { code: code.into(), message: check(run, figures)? });
    CHECKS.into_iter().filter_map(warning).collect()
}

fn generator_limited(run: &FinishedRun, figures: &Measurement) -> Option<String> {
    // A thread notices the end of the measured period late, but cannot have used more of it than its process did.
    let mut busiest = run.outcome.busiest_worker_share.min(run.load_cpu().div_duration_f64(run.outcome.measured));
    let has_knee = figures.detail.knee.is_some_and(|knee| knee.exceeded_per_sec.is_some());
    if has_knee {
        // Only the end of a ramp is busy.
        busiest = run
            .outcome
            .series
            .iter()
            .map(|second| second.busiest_worker_cpu.as_secs_f64().min(1.0))
            .fold(busiest, f64::max);
    }
    let wanted_more = run.setup.rate.is_none() || has_knee || rate_missed(run, figures).is_some();
    let broker_had_room = figures.detail.broker_cpu_share.is_none_or(|share| share < BUSY_SHARE);
    (busiest >= BUSY_SHARE && wanted_more && broker_had_room).then(|| {
        format!(
            "a load thread was {} busy, so the broker may be able to do more. Compare its CPU per record, \
             or add --producers and --load-cores",
            units::percent(busiest)
        )
    })
}

fn rate_missed(FinishedRun { setup, outcome, .. }: &FinishedRun, figures: &Measurement) -> Option<String> {
    // A ramp is meant to go past what can be done.
    if setup.ramp.is_some() {
        return None;
    }
    let due = outcome.offered_records?;
    let rate = due / outcome.measured.as_secs_f64();
    // Poisson arrivals and batches that straddle the end of the period do not count as a shortfall.
    let slack = 0.02 * due + 4.0 * due.sqrt();
    let in_batches = rate * setup.burst.map_or(1.0, |burst| burst.factor) * setup.producer.linger.as_secs_f64();
    let is_short = (figures.records_acked as f64) < due - slack - in_batches || outcome.records_behind as f64 > slack;
    is_short.then(|| {
        format!(
            "{} of {} records/s were acknowledged, so latency grows with the length of the run. Lower --rate",
            units::rate(figures.records_per_sec),
            units::rate(rate)
        )
    })
}

fn consumers_behind(FinishedRun { setup, outcome, .. }: &FinishedRun, figures: &Measurement) -> Option<String> {
    // In these kinds of run, consumers are meant to be behind for a time.
    if setup.ramp.is_some() || setup.backlog_bytes > 0 || setup.failover.is_some() {
        return None;
    }
    let lag = figures.detail.consumer_lag?;
    if outcome.busiest_consumer_share >= FULL_CONSUMER_SHARE {
        return Some(format!(
            "a consumer spent {} of its time on records, so its lag does not shrink, and end-to-end latency grows with \
             the length of the run. Add --consumers and --partitions",
            units::percent(outcome.busiest_consumer_share)
        ));
    }
    let mut written = figures.records_acked as f64;
    let mut in_open_transactions = 0.0;
    if setup.has_transactions() && setup.isolation_level() == IsolationLevel::ReadCommitted {
        let transactions = figures.detail.transactions.as_ref()?;
        written = transactions.committed as f64 * transactions.records_per_transaction;
        // A consumer waits for the oldest open transaction, so it may lack one transaction of each producer.
        in_open_transactions = producers(setup) as f64 * transactions.records_per_transaction;
    }
    let unread =
        written - in_open_transactions - outcome.counts.consumed_records as f64 / f64::from(setup.consumer_sets);
    (setup.burst.is_none() && unread > 0.1 * written + 4.0 * written.sqrt()).then(|| {
        format!(
            "the consumers fell {} behind, so end-to-end latency grows with the length of the run",
            units::counted(lag.end_records as usize, "record")
        )
    })
}

fn few_samples(run: &FinishedRun, figures: &Measurement) -> Option<String> {
    if figures.records_acked == 0 {
        return Some("nothing was acknowledged in the measured period of a run. Raise --duration".into());
    }
    // Only a run at a fixed rate is made for its latency, so others need no samples.
    run.setup.rate?;
    let samples = figures.ack_latency_us.as_ref().map_or(0, |latency| latency.count);
    let (name, one_in) =
        [("p99", 100), ("p99.9", 1000)].into_iter().find(|(_, one_in)| samples < one_in * TAIL_SAMPLES)?;
    let samples = units::count(samples);
    let needed = units::count(one_in * TAIL_SAMPLES);
    Some(format!("{samples} samples in a run are too few for {name}, which needs {needed}. Raise --duration"))
}

fn few_transactions(FinishedRun { setup, .. }: &FinishedRun, figures: &Measurement) -> Option<String> {
    let ended = figures.detail.transactions.as_ref().map_or(0, |counts| counts.committed + counts.aborted);
    (setup.has_transactions() && ended < MIN_TRANSACTIONS_PER_PRODUCER * producers(setup)).then(|| {
        format!(
            "only {} ended in a run, so those that were open at its start and its end distort their rate. Raise --duration",
            units::counted(ended as usize, "transaction")
        )
    })
}

fn producers(setup: &Setup) -> u64 {
    u64::from(setup.topics) * u64::from(setup.producers)
}

fn drifting(FinishedRun { setup, outcome, .. }: &FinishedRun, _: &Measurement) -> Option<String> {
    let seconds = || outcome.series.iter().filter(|second| second.length >= Duration::from_millis(900));
    let (what, values, least_factor): (_, Vec<f64>, _) = match setup.rate {
        _ if setup.backlog_bytes > 0 || setup.failover.is_some() || setup.ramp.is_some() => return None,
        None => ("throughput", seconds().map(records_per_sec).collect(), 1.25),
        Some(_) => {
            let medians = seconds().filter_map(|second| Some(second.ack_latency_us?[0] as f64));
            ("median latency", medians.collect(), 2.0)
        }
    };
    let factor = step_between_halves(&values).filter(|factor| factor.max(factor.recip()) >= least_factor)?;
    let change = units::change(factor);
    Some(format!("{what} changed by {change} from the first half of a run to the second. Raise --warmup or --duration"))
}

fn records_per_sec(second: &Interval) -> f64 {
    second.records as f64 / second.length.as_secs_f64()
}

/// Returns the second half's mean over the first's, if the halves differ so consistently that a lone stall cannot be
/// the cause.
fn step_between_halves(values: &[f64]) -> Option<f64> {
    let half = values.len() / 2;
    let early = &values[..half];
    let late = &values[values.len() - half..];
    let rises = early.iter().flat_map(|before| late.iter().filter(move |after| *after > before)).count();
    let agreement = rises.max(half * half - rises) as f64 / (half * half) as f64;
    (half >= 2 && agreement >= 0.9).then(|| late.iter().sum::<f64>() / early.iter().sum::<f64>())
}

fn short_run(FinishedRun { setup, outcome, .. }: &FinishedRun, _: &Measurement) -> Option<String> {
    if outcome.cold_reading.as_ref().is_some_and(|reading| reading.bytes == 0) {
        return Some("a run ended before the cold reader had read anything. Raise --max-bytes or --duration".into());
    }
    // Saturating a fast broker reaches any byte limit early, which is a fault only if little time is left to measure.
    let expected = if setup.rate.is_some() { setup.duration } else { setup.duration.min(Duration::from_secs(1)) };
    (outcome.ended_by_bytes && outcome.measured < expected / 2).then(|| {
        let measured = units::nanos(outcome.measured.as_nanos() as f64);
        format!("a run reached its byte budget after measuring for {measured}. Raise --max-bytes")
    })
}

fn warmup_cut(FinishedRun { setup, outcome, .. }: &FinishedRun, _: &Measurement) -> Option<String> {
    let [ran, asked] = [outcome.warmed_up, setup.warmup].map(|time| units::nanos(time.as_nanos() as f64));
    outcome.is_warmup_cut.then(|| format!("the byte budget cut a warm-up to {ran} of its {asked}. Raise --max-bytes"))
}

fn payload_repeats(FinishedRun { setup, .. }: &FinishedRun, figures: &Measurement) -> Option<String> {
    if setup.producer.compression == Codec::None {
        return None;
    }
    let distinct = setup.samples.as_ref()?.distinct;
    // Each partition goes through the whole file, unless the file's keys or librdkafka deal its records out.
    let sharing = if setup.key_field.is_some() || (setup.librdkafka && setup.keys > 0) { setup.partitions } else { 1 };
    let needed = figures.records_per_batch? * f64::from(sharing);
    (needed > distinct as f64).then(|| {
        format!(
            "batches held the same values more than once, so compression, bytes and batch sizes look better than they will be, \
             and cannot be trusted. The payload file has {}; give {} or more",
            units::counted(distinct, "distinct record"),
            units::count((2.0 * needed) as u64)
        )
    })
}

fn page_cache_only(run: &FinishedRun, _: &Measurement) -> Option<String> {
    let FinishedRun { setup, outcome, usage, .. } = run;
    if !run.is_local || run.is_data_in_memory {
        None
    } else if let Some(reading) = &outcome.cold_reading {
        let message = "the cold reader read from the page cache. Lower segment.bytes or raise --warmup, or for a running \
                       broker retain more than its memory holds";
        (usage.disk_read_bytes? < reading.bytes / 2).then(|| message.into())
    } else if setup.backlog_bytes > 0 {
        let advice =
            if setup.cold_reads { "although it was evicted" } else { "where a real one may not be; see --cold-reads" };
        (usage.disk_read_bytes? < setup.backlog_bytes / 10)
            .then(|| format!("the backlog was read from the page cache, {advice}"))
    } else {
        // A fixed rate makes no claim about how much the broker can take.
        let claims_capacity = setup.rate.is_none() && !setup.is_fetch_shape();
        let message = "the data stayed in the page cache, so this is a burst that the disk may not sustain. \
                       For that rate, raise --duration and --max-bytes";
        (claims_capacity && usage.disk_written_bytes? < outcome.counts.wire_bytes / 10).then(|| message.into())
    }
}

fn tmpfs(run: &FinishedRun, _: &Measurement) -> Option<String> {
    let message = "the broker's data was on tmpfs, which is memory and makes fsync free. Give --data-dir on a disk";
    run.is_data_in_memory.then(|| message.into())
}

fn cores_shared(run: &FinishedRun, _: &Measurement) -> Option<String> {
    if !run.is_load_on_this_machine() {
        return None;
    }
    let Some(broker_cpus) = run.broker_cpus else {
        let message = "the broker is on this machine and may share the load's CPUs. Pin it, and give --broker-pid";
        return run.is_local.then(|| message.into());
    };
    let shared: Vec<_> = run.load_cpus.iter().copied().filter(|cpu| broker_cpus.contains(cpu)).collect();
    (!shared.is_empty()).then(|| {
        format!(
            "the broker and the load shared CPU {}, so each slowed the other. Give each its own",
            cpus::show(&shared)
        )
    })
}

fn brokers_crowded(run: &FinishedRun, _: &Measurement) -> Option<String> {
    let nodes = run.own_nodes;
    let cpus = distinct(run.broker_cpus?) as usize;
    (cpus < nodes).then(|| {
        format!(
            "{nodes} brokers took turns on {}, so rates and latencies understate a real cluster. \
             Compare CPU per record",
            units::counted(cpus, "CPU")
        )
    })
}

fn cpu_stolen(run: &FinishedRun, _: &Measurement) -> Option<String> {
    let share = run.usage.stolen_share.filter(|share| *share >= STOLEN_SHARE)?;
    Some(format!(
        "the hypervisor took {} of the CPU time in a run, which decides tail latency. Repeat it",
        units::percent(share)
    ))
}

fn machine_busy(run: &FinishedRun, _: &Measurement) -> Option<String> {
    let (time, share) = run.other_processes()?;
    let is_broker_among_them = run.is_local && run.usage.broker_cpu.is_none();
    cpu_time::is_disturbing(time, share).then(|| {
        format!(
            "other processes{} took {} of a run's CPUs, which lowers rates and raises latency. Stop them, or choose other CPUs",
            if is_broker_among_them { ", which may include the broker without --broker-pid," } else { "" },
            units::percent(share)
        )
    })
}

fn bbr_on_loopback(run: &FinishedRun, _: &Measurement) -> Option<String> {
    let control = run.loopback_congestion.as_ref().filter(|control| network::distorts_loopback(control))?;
    Some(format!("the congestion control was {control}, whose pacing can halve throughput on loopback. Use cubic"))
}

fn backlog_not_drained(run: &FinishedRun, _: &Measurement) -> Option<String> {
    let message = "the consumers had not caught up when the run ended. Raise --duration or lower --rate";
    run.outcome.drain?.took.is_none().then(|| message.into())
}

fn rebalance_unfinished(run: &FinishedRun, _: &Measurement) -> Option<String> {
    let message =
        "a rebalance had not ended when the run did, so its pause may be longer than is shown. Raise --duration";
    run.outcome.groups.as_ref()?.is_rebalance_unfinished.then(|| message.into())
}

fn records_unread(run: &FinishedRun, _: &Measurement) -> Option<String> {
    let unread = run.outcome.verification?.unread;
    (unread > 0).then(|| {
        format!(
            "the consumers had no time left to read {}, of which only the number was checked",
            units::counted(unread as usize, "record")
        )
    })
}

/// Warns of errors that the report's counts leave out, since those cover the measured period alone.
fn failed_outside(run: &FinishedRun, _: &Measurement) -> Option<String> {
    let errors = run.outcome.errors_outside.iter().map(|(name, count)| format!("{} {name}", units::count(*count)));
    let errors = errors.reduce(|all, one| format!("{all}, {one}"))?;
    Some(format!("records failed before or after the measured period: {errors}"))
}
