//! A search's result as a properties file, with the reasons as comments.

use std::time::Duration;

use logwheel_report::{
    AckWait, Labels, Params, Point, printable,
    units::{count, counted, micros, rate},
};

use super::{
    reasons::{self, kept_up, p99_us},
    search::{LIMIT_SHARE, Winner},
};
use crate::{setup::Setup, units::show_size};

pub enum TuneResult {
    /// The advice, as properties to paste into a client's file.
    Advice(String),
    /// Why there is no advice, and what came closest.
    NothingMeets(String),
}

/// `asked` is any of the candidates, and `point` has all the runs of the winner. The search chose among the first
/// `searched` of `tried`.
pub fn properties(
    limit: Duration,
    asked: &Setup,
    winner: Winner,
    point: &Point,
    tried: &[Point],
    searched: usize,
) -> String {
    let limit_us = limit.as_micros() as f64;
    let params = &point.params;
    let figures = &point.summary;
    let mut comments = vec![
        format!(
            "At {} records/s, {} p99 was {} over the records of all {}, as the report shows it.",
            count(winner.choice.rate),
            if params.consumers > 0 { "end-to-end" } else { "ack" },
            micros(p99_us(figures).unwrap_or_default()),
            counted(point.runs.len(), "run"),
        ),
        format!(
            "The 95% upper bound on a run's p99, from the last {}, is {}: {:.0}% under the limit of {}.",
            asked.repeats,
            micros(winner.p99_bound_us),
            (1.0 - winner.p99_bound_us / limit_us) * 100.0,
            micros(limit_us),
        ),
    ];
    if asked.rate.is_none() {
        comments.push(
            "That is the highest rate that was confirmed. Your producers must be fast enough to offer it.".into(),
        );
    }
    comments.extend(reasons::sizing(point, tried));
    comments.extend(reasons::batching(figures));
    comments.extend(reasons::neighbours(point, tried));
    comments.extend(figures.detail.latency_split_us.map(|split| {
        let [lag, wait, trip] = [split.schedule_lag, split.batch_wait, split.round_trip].map(micros);
        format!("A record spent {lag} behind schedule, {wait} in its batch and {trip} on the round trip, on average.")
    }));
    comments.push(workload(params));
    comments.extend(durability(point));
    if let Some(error_us) = figures.detail.clock_error_us
        && params.consumers > 0
    {
        comments.push(format!("The load hosts' clocks may move the p99 by up to {}.", micros(error_us as f64)));
    }
    if asked.samples.is_some() && tried.iter().all(|other| other.params.compression == params.compression) {
        comments.push(
            "No other compression was tried. --compression none,lz4,zstd weighs its CPU against the bytes saved."
                .into(),
        );
    }
    // Tuning judges only the p99, so a warning of too few samples for the p99.9 is dropped.
    let enough_samples = figures.records_acked >= 1000 * point.runs.len() as u64;
    let warnings = figures.warnings.iter().filter(|warning| warning.code != "few_samples" || !enough_samples);
    comments.extend(warnings.map(|warning| format!("Warning: {}.", warning.message)));
    if tried.iter().flat_map(|other| &other.summary.warnings).any(|warning| warning.code == "payload_repeats") {
        comments.push(
            "Where values repeated within a batch, the bytes below cannot be trusted, and cost counts no saving."
                .into(),
        );
    }
    comments.extend(reasons::costs(point, &tried[..searched]));

    let mut text: String = comments.iter().map(|comment| format!("# {}\n", printable(comment))).collect();
    text += &format!("batch.size={}\nlinger.ms={}\n", params.batch_size, params.linger_ms);
    text += &format!("compression.type={}\nacks={}\n", params.compression, params.acks);
    if !params.idempotence {
        text += "enable.idempotence=false\n";
    }
    text
}

fn workload(params: &Params) -> String {
    format!(
        "Measured with {} of {} values, {}, {} and {}.",
        counted(params.producers as usize, "producer"),
        show_size(params.record_size as u64),
        if params.keys > 0 { counted(params.keys as usize, "key") } else { "no keys".into() },
        counted(params.partitions as usize, "partition"),
        counted(params.replication_factor.into(), "replica"),
    )
}

fn durability(point: &Point) -> Option<String> {
    let config: String = point.durability_config.iter().map(|(key, value)| format!(", with {key}={value}")).collect();
    matches!(point.ack_waited_for, AckWait::Cache | AckWait::Disk)
        .then(|| format!("Acknowledgements waited for {}{config}.", point.ack_waited_for.in_words()))
}

pub fn shortfall(limit: Duration, tried: &[Point], labels: &Labels) -> String {
    let limit_us = limit.as_micros() as f64;
    let measured = tried.iter().filter_map(|point| Some((p99_us(&point.summary)?, point)));
    let closest = measured.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(p99_us, point)| {
        let setting = Some(labels.label(point)).filter(|label| !label.is_empty()).unwrap_or("the only setting".into());
        let flaw = if !kept_up(&point.summary) {
            ", and it fell behind"
        } else if p99_us <= limit_us * LIMIT_SHARE {
            ", but it did not hold that reliably"
        } else {
            ""
        };
        let warnings = point.summary.warnings.iter().filter(|warning| warning.code != "few_samples");
        format!(
            "\n  Closest was {setting}: p99 {} at {} of {} records/s{flaw}.{}",
            micros(p99_us),
            rate(point.summary.records_per_sec),
            rate(point.params.rate.unwrap_or_default() as f64),
            warnings.map(|warning| format!("\n  Warning: {}.", printable(&warning.message))).collect::<String>(),
        )
    });
    format!(
        "no setting meets a p99 of {} with {:.0}% to spare{}\n  Raise --p99, lower --rate, or give other lists to choose from.",
        micros(limit_us),
        (1.0 - LIMIT_SHARE) * 100.0,
        closest.unwrap_or_default()
    )
}
