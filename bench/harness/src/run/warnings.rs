//! Reasons not to trust a run. The codes are a promise to scripts; docs/benchmarking.md lists the thresholds.

use std::time::Duration;

use logwheel_load::Interval;
use logwheel_report::{Measurement, Warning, units};

use super::figures::{Evidence, distinct};
use crate::machine::{cpus, network};

/// A thread or a broker that is this busy has nothing to spare.
const BUSY_SHARE: f64 = 0.9;
const STOLEN_SHARE: f64 = 0.03;
/// A percentile means little until this many samples lie beyond it.
const TAIL_SAMPLES: u64 = 10;

type Check = fn(&Evidence, &Measurement) -> Option<String>;

const CHECKS: [(&str, Check); 13] = [
    ("generator_limited", generator_limited),
    ("rate_missed", rate_missed),
    ("few_samples", few_samples),
    ("drifting", drifting),
    ("short_run", short_run),
    ("page_cache_only", page_cache_only),
    ("tmpfs", tmpfs),
    ("cores_shared", cores_shared),
    ("brokers_crowded", brokers_crowded),
    ("cpu_stolen", cpu_stolen),
    ("bbr_on_loopback", bbr_on_loopback),
    ("backlog_not_drained", backlog_not_drained),
    ("failed_outside", failed_outside),
];

pub fn of(evidence: &Evidence, figures: &Measurement) -> Vec<Warning> {
    let warning =
        |(code, check): (&str, Check)| Some(Warning { code: code.into(), message: check(evidence, figures)? });
    CHECKS.into_iter().filter_map(warning).collect()
}

fn generator_limited(evidence: &Evidence, figures: &Measurement) -> Option<String> {
    // A thread notices the end of the measured period late, but cannot have used more of it than its process did.
    let process_share = evidence.usage.harness_cpu.map(|cpu| cpu.div_duration_f64(evidence.outcome.measured));
    let busiest = evidence.outcome.busiest_worker_share.min(process_share.unwrap_or(1.0));
    let wanted_more = evidence.setup.rate.is_none() || rate_missed(evidence, figures).is_some();
    let broker_had_room = figures.detail.broker_cpu_share.is_none_or(|share| share < BUSY_SHARE);
    (busiest >= BUSY_SHARE && wanted_more && broker_had_room).then(|| {
        format!(
            "a load thread was {} busy, so the broker may be able to do more. Compare its CPU per record, \
             or add --producers and --load-cores",
            units::percent(busiest)
        )
    })
}

fn rate_missed(Evidence { setup, outcome, .. }: &Evidence, figures: &Measurement) -> Option<String> {
    let rate = setup.rate? as f64;
    let due = rate * outcome.measured.as_secs_f64();
    // Chance arrivals and batches that straddle the end of the period are no shortfall.
    let slack = 0.02 * due + 4.0 * due.sqrt();
    let in_batches = rate * setup.producer.linger.as_secs_f64();
    let is_short = (figures.records_acked as f64) < due - slack - in_batches || outcome.records_behind as f64 > slack;
    is_short.then(|| {
        format!(
            "{} of {} records/s were acknowledged, so latency grows with the length of the run. Lower --rate",
            units::rate(figures.records_per_sec),
            units::rate(rate)
        )
    })
}

fn few_samples(evidence: &Evidence, figures: &Measurement) -> Option<String> {
    if figures.records_acked == 0 {
        return Some("nothing was acknowledged in the measured period of a run. Raise --duration".into());
    }
    // Only a fixed rate is run for its latency.
    evidence.setup.rate?;
    let samples = figures.ack_latency_us.as_ref().map_or(0, |latency| latency.count);
    let (name, one_in) =
        [("p99", 100), ("p99.9", 1000)].into_iter().find(|(_, one_in)| samples < one_in * TAIL_SAMPLES)?;
    let (samples, needed) = (units::count(samples), units::count(one_in * TAIL_SAMPLES));
    Some(format!("{samples} samples in a run are too few for {name}, which needs {needed}. Raise --duration"))
}

fn drifting(Evidence { setup, outcome, .. }: &Evidence, _: &Measurement) -> Option<String> {
    let seconds = || outcome.series.iter().filter(|second| second.length >= Duration::from_millis(900));
    let (what, values, least_factor): (_, Vec<f64>, _) = match setup.rate {
        _ if setup.backlog_bytes > 0 || setup.failover.is_some() => return None,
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

/// The second half's mean over the first's, if the halves are far enough apart that a lone stall cannot be why.
fn step_between_halves(values: &[f64]) -> Option<f64> {
    let half = values.len() / 2;
    let (early, late) = (&values[..half], &values[values.len() - half..]);
    let rises = early.iter().flat_map(|before| late.iter().filter(move |after| *after > before)).count();
    let agreement = rises.max(half * half - rises) as f64 / (half * half) as f64;
    (half >= 2 && agreement >= 0.9).then(|| late.iter().sum::<f64>() / early.iter().sum::<f64>())
}

fn short_run(Evidence { setup, outcome, .. }: &Evidence, _: &Measurement) -> Option<String> {
    if outcome.cold_reading.as_ref().is_some_and(|reading| reading.bytes == 0) {
        return Some("a run ended before the cold reader had read anything. Raise --max-bytes or --duration".into());
    }
    // Saturating a fast broker spends any budget early; that is only a fault when little time is left to measure.
    let expected = if setup.rate.is_some() { setup.duration } else { setup.duration.min(Duration::from_secs(1)) };
    (outcome.ended_by_bytes && outcome.measured < expected / 2).then(|| {
        let measured = units::nanos(outcome.measured.as_nanos() as f64);
        format!("a run reached its byte budget after measuring for {measured}. Raise --max-bytes")
    })
}

fn page_cache_only(evidence: &Evidence, _: &Measurement) -> Option<String> {
    let Evidence { setup, outcome, usage, .. } = evidence;
    if !evidence.is_local || evidence.is_data_in_memory {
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
        (claims_capacity && usage.disk_written_bytes? < outcome.tally.wire_bytes / 10).then(|| message.into())
    }
}

fn tmpfs(evidence: &Evidence, _: &Measurement) -> Option<String> {
    let message = "the broker's data was on tmpfs, which is memory and makes fsync free. Give --data-dir on a disk";
    evidence.is_data_in_memory.then(|| message.into())
}

fn cores_shared(evidence: &Evidence, _: &Measurement) -> Option<String> {
    let Some(broker_cpus) = evidence.broker_cpus else {
        let message = "the broker is on this machine and may share the load's CPUs. Pin it, and give --broker-pid";
        return evidence.is_local.then(|| message.into());
    };
    let shared: Vec<_> = evidence.load_cpus.iter().copied().filter(|cpu| broker_cpus.contains(cpu)).collect();
    (!shared.is_empty()).then(|| {
        format!(
            "the broker and the load shared CPU {}, so each slowed the other. Give each its own",
            cpus::show(&shared)
        )
    })
}

fn brokers_crowded(evidence: &Evidence, _: &Measurement) -> Option<String> {
    let (nodes, cpus) = (evidence.own_nodes, distinct(evidence.broker_cpus?) as usize);
    (cpus < nodes).then(|| {
        format!(
            "{nodes} brokers took turns on {}, so rates and latencies understate a real cluster. \
             Compare CPU per record",
            units::counted(cpus, "CPU")
        )
    })
}

fn cpu_stolen(evidence: &Evidence, _: &Measurement) -> Option<String> {
    let share = evidence.usage.stolen_share.filter(|share| *share >= STOLEN_SHARE)?;
    Some(format!(
        "the hypervisor took {} of the CPU time in a run, which decides tail latency. Repeat it",
        units::percent(share)
    ))
}

fn bbr_on_loopback(evidence: &Evidence, _: &Measurement) -> Option<String> {
    let control = evidence.loopback_congestion.as_ref().filter(|control| network::distorts_loopback(control))?;
    Some(format!("the congestion control was {control}, whose pacing can halve throughput on loopback. Use cubic"))
}

fn backlog_not_drained(evidence: &Evidence, _: &Measurement) -> Option<String> {
    let message = "the consumers had not caught up when the run ended. Raise --duration or lower --rate";
    evidence.outcome.drain?.took.is_none().then(|| message.into())
}

/// The report's error counts cover the measured period alone.
fn failed_outside(evidence: &Evidence, _: &Measurement) -> Option<String> {
    let errors = evidence.outcome.errors_outside.iter().map(|(name, count)| format!("{} {name}", units::count(*count)));
    let errors = errors.reduce(|all, one| format!("{all}, {one}"))?;
    Some(format!("records failed before or after the measured period: {errors}"))
}

#[cfg(test)]
mod tests {
    use logwheel_load::Drain;

    use super::*;
    use crate::{run::figures::tests::healthy, setup::Setup};

    const SATURATED: Option<u64> = None;
    const ON_TARGET: Option<u64> = Some(10_000);

    fn codes(rate: Option<u64>, spoil: fn(&mut Evidence)) -> String {
        let setup = Setup { rate, ..Setup::default() };
        let mut evidence = healthy(&setup);
        spoil(&mut evidence);
        let warnings = evidence.to_run(0).measurement.warnings;
        warnings.into_iter().map(|warning| warning.code).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_healthy_run_has_no_warning_and_a_lone_stall_is_no_drift() {
        assert_eq!(codes(SATURATED, |_| {}), "");
        assert_eq!(codes(ON_TARGET, |_| {}), "");
        assert_eq!(
            codes(SATURATED, |run| (run.outcome.series[3].records, run.outcome.series[4].records) = (10, 10_001)),
            ""
        );
    }

    #[test]
    fn the_generator_is_blamed_only_when_the_broker_had_room() {
        fn keep_busy(run: &mut Evidence) {
            (run.outcome.busiest_worker_share, run.usage.harness_cpu) = (0.99, Some(run.outcome.measured));
        }
        assert_eq!(codes(SATURATED, keep_busy), "generator_limited");
        assert_eq!(codes(Some(20_000), keep_busy), "generator_limited rate_missed");
        assert_eq!(codes(SATURATED, |run| run.outcome.busiest_worker_share = 0.99), "");
        let both_busy = |run: &mut Evidence| {
            keep_busy(run);
            run.usage.broker_cpu = Some(Duration::from_secs(10));
        };
        assert_eq!(codes(SATURATED, both_busy), "");
    }

    #[test]
    fn each_fault_has_its_code() {
        assert_eq!(codes(Some(11_000), |_| {}), "rate_missed");
        assert_eq!(codes(ON_TARGET, |run| run.outcome.records_behind = 5000), "rate_missed");
        assert_eq!(codes(ON_TARGET, |run| run.outcome.tally.ack_latency.clear()), "few_samples");
        assert_eq!(codes(SATURATED, |run| run.outcome.series[3..].iter_mut().for_each(|s| s.records *= 2)), "drifting");
        let cut_short =
            |run: &mut Evidence| (run.outcome.ended_by_bytes, run.outcome.measured) = (true, Duration::from_secs(1));
        assert_eq!((codes(ON_TARGET, cut_short).as_str(), codes(SATURATED, cut_short).as_str()), ("short_run", ""));
        assert_eq!(codes(SATURATED, |run| run.usage.disk_written_bytes = Some(4096)), "page_cache_only");
        assert_eq!(codes(SATURATED, |run| run.is_data_in_memory = true), "tmpfs");
        assert_eq!(codes(SATURATED, |run| run.load_cpus = &[1, 2]), "cores_shared");
        assert_eq!(codes(SATURATED, |run| run.broker_cpus = None), "cores_shared");
        assert_eq!(codes(SATURATED, |run| run.own_nodes = 3), "brokers_crowded");
        assert_eq!(codes(SATURATED, |run| run.usage.stolen_share = Some(0.1)), "cpu_stolen");
        assert_eq!(codes(SATURATED, |run| run.loopback_congestion = Some("bbr".into())), "bbr_on_loopback");
        let undrained =
            |run: &mut Evidence| run.outcome.drain = Some(Drain { backlog_records: 1, took: None, payload_bytes: 0 });
        assert_eq!(codes(ON_TARGET, undrained), "backlog_not_drained");
        assert_eq!(codes(ON_TARGET, |run| run.outcome.errors_outside = [("X".into(), 1)].into()), "failed_outside");
    }
}
