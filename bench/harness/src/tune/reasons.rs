//! The reasons for a piece of advice. Each is something that was counted, or that a run with one setting changed
//! showed.

use logwheel_report::{
    BatchesLeft, Column, Labels, Measurement, Params, Point, Table,
    units::{counted, micros, nanos, number, percent, size},
};

use super::cost::{Cost, NANOS_PER_BYTE, bytes_per_record, requests_per_record};
use crate::units::show_size;

/// The table of settings has at most this many rows.
const MAX_ROWS: usize = 16;

/// Returns the end-to-end p99 if there are consumers, and that of the acknowledgement otherwise.
pub fn p99_us(figures: &Measurement) -> Option<f64> {
    figures.end_to_end_latency_us.as_ref().or(figures.ack_latency_us.as_ref()).map(|latency| latency.p99 as f64)
}

pub fn kept_up(figures: &Measurement) -> bool {
    !figures.warnings.iter().any(|warning| ["rate_missed", "consumers_behind"].contains(&warning.code.as_str()))
}

/// Says what set off the sends. A batch that another pulled along had no reason of its own.
pub fn batching(figures: &Measurement) -> Option<String> {
    let BatchesLeft { full, linger, pulled_along, memory, transaction_end } = figures.detail.batches_left?;
    let causes = [
        (full, "were full"),
        (linger, "had waited for linger.ms"),
        (memory, "left for lack of buffer.memory"),
        (transaction_end, "ended a transaction"),
    ];
    let ready = (full + linger + memory + transaction_end) as f64;
    let causes =
        causes.into_iter().map(|(batches, cause)| (batches as f64 / ready, cause)).filter(|(share, _)| *share >= 0.005);
    let causes: Vec<_> = causes.map(|(share, cause)| format!("{} {cause}", percent(share))).collect();
    let pulled = pulled_along as f64 / ready;
    Some(format!(
        "Batches averaged {} records in {}. Of those that set off a send, {}{}.",
        number(figures.records_per_batch?),
        show_size(figures.detail.bytes_per_batch? as u64),
        causes.join(" and "),
        if pulled >= 0.1 { format!(", and each pulled {} others along", number(pulled)) } else { String::new() },
    ))
}

/// Says what the next larger `batch.size` and the next longer `linger.ms` did, with all else as chosen.
pub fn neighbours(chosen: &Point, tried: &[Point]) -> Vec<String> {
    let params = &chosen.params;
    let next = |value: fn(&Params) -> u64, is_alike: &dyn Fn(&Params) -> bool| {
        let above = tried.iter().filter(|point| is_alike(&point.params) && value(&point.params) > value(params));
        above.min_by_key(|point| value(&point.params))
    };
    let larger = next(|params| params.batch_size as u64, &|other| {
        Params { batch_size: params.batch_size, ..other.clone() } == *params
    });
    let longer =
        next(|params| params.linger_ms, &|other| Params { linger_ms: params.linger_ms, ..other.clone() } == *params);
    let changed = [
        larger.map(|point| (format!("batch.size={}", size(point.params.batch_size as u64)), point)),
        longer.map(|point| (format!("linger.ms={}", point.params.linger_ms), point)),
    ];
    let describe = |(setting, point): (String, &Point)| {
        Some(format!(
            "With {setting} and all else the same, batches averaged {} records and the p99 was {}, in {}.",
            number(point.summary.records_per_batch?),
            micros(p99_us(&point.summary)?),
            counted(point.runs.len(), "run"),
        ))
    };
    changed.into_iter().flatten().filter_map(describe).collect()
}

/// Says how many partitions and consumers to have, and what the next fewer did at best.
pub fn sizing(chosen: &Point, tried: &[Point]) -> Option<String> {
    let size_of = |point: &Point| (point.params.partitions, point.params.consumers);
    if tried.iter().all(|point| size_of(point) == size_of(chosen)) {
        return None;
    }
    let in_words = |point: &Point| match size_of(point) {
        (partitions, 0) => counted(partitions as usize, "partition"),
        (partitions, consumers) => {
            format!("{} and {}", counted(partitions as usize, "partition"), counted(consumers as usize, "consumer"))
        }
    };
    let busy = chosen
        .summary
        .detail
        .busiest_consumer_share
        .map(|share| format!(", of which the busiest worked {} of the time", percent(share)));
    let at_its_rate = || tried.iter().filter(|point| point.params.rate == chosen.params.rate);
    let next_fewer = at_its_rate().map(size_of).filter(|size| *size < size_of(chosen)).max();
    let ranked = at_its_rate().filter(|point| Some(size_of(point)) == next_fewer);
    let best = ranked
        .min_by_key(|point| (!kept_up(&point.summary), p99_us(&point.summary).map_or(u64::MAX, |p99| p99 as u64)));
    let fewer = match best.zip(best.and_then(|best| p99_us(&best.summary))) {
        Some((best, p99)) if kept_up(&best.summary) => {
            format!("With {} the best p99 was {}, and no setting was confirmed.", in_words(best), micros(p99))
        }
        Some((best, _)) => format!("With {} no setting kept up.", in_words(best)),
        None => "Fewer were not tried at this rate.".into(),
    };
    Some(format!("Give the topic {}{}. {fewer}", in_words(chosen), busy.unwrap_or_default()))
}

/// Shows CPU and bytes side by side for the settings that differ from the chosen one only in the producer.
pub fn costs(chosen: &Point, tried: &[Point]) -> Vec<String> {
    let workload = |point: &Point| (point.params.rate, point.params.partitions, point.params.consumers);
    let mut rows: Vec<&Point> = tried.iter().filter(|point| workload(point) == workload(chosen)).collect();
    let cost = |point: &Point| Cost::of(&point.params, &point.summary);
    let fewest_bytes = rows.iter().map(|point| cost(point).bytes).fold(f64::INFINITY, f64::min);
    let total = |point: &Point| cost(point).in_nanos(fewest_bytes);
    rows.sort_by(|a, b| total(a).total_cmp(&total(b)));
    // The chosen setting is always shown, and so is the cheapest of each codec.
    let is_needed = |index: usize| {
        let is_first_of_codec =
            rows[..index].iter().all(|earlier| earlier.params.compression != rows[index].params.compression);
        is_first_of_codec || rows[index].params == chosen.params
    };
    let mut spare_rows = 0..MAX_ROWS.saturating_sub((0..rows.len()).filter(|index| is_needed(*index)).count());
    let rows: Vec<&Point> = (0..rows.len())
        .filter(|index| is_needed(*index) || spare_rows.next().is_some())
        .map(|index| rows[index])
        .collect();

    let labels = Labels::of(rows.iter().copied());
    let column =
        |heading, cell: &dyn Fn(&Point) -> Option<String>| Column::figures(heading, &rows, |point| cell(point));
    let setting = |point: &Point| {
        Some(format!("{} {}", if point.params == chosen.params { '>' } else { ' ' }, labels.label(point)))
    };
    let table = Table::of_filled([
        Column { numeric: false, ..column("  setting", &setting) },
        column("runs", &|point| Some(point.runs.len().to_string())),
        column("p99", &|point| {
            if kept_up(&point.summary) { p99_us(&point.summary).map(micros) } else { Some("behind".into()) }
        }),
        column("broker CPU", &|point| point.summary.broker_cpu_ns_per_record.map(nanos)),
        column("requests", &|point| {
            // Requests stand in for the broker's CPU time where that is not known.
            if point.summary.broker_cpu_ns_per_record.is_some() {
                return None;
            }
            requests_per_record(&point.summary).map(|requests| format!("{requests:.4}"))
        }),
        column("client CPU", &|point| point.summary.client_cpu_ns_per_record.map(nanos)),
        column("bytes", &|point| bytes_per_record(&point.summary).map(number)),
        column("cost", &|point| Some(nanos(total(point)))),
    ]);
    let heading = format!(
        "Figures for one record. Cost is CPU, and {NANOS_PER_BYTE} ns for each byte above the fewest, each time it is sent or stored."
    );
    let choice = "Settings are ranked by their first run, and a difference under 10% goes to the smaller one.";
    [heading, choice.into()].into_iter().chain(table.for_terminal().lines().map(String::from)).collect()
}

#[cfg(test)]
mod tests {
    use logwheel_report::{Detail, Latency};

    use super::*;

    fn point(batch_size: usize, linger_ms: u64, records_per_batch: f64, p99: u64) -> Point {
        let batches_left = Some(BatchesLeft { full: 100, pulled_along: 1100, ..Default::default() });
        let summary = Measurement {
            records_per_batch: Some(records_per_batch),
            ack_latency_us: Some(Latency { p99, ..Latency::default() }),
            detail: Detail { batches_left, bytes_per_batch: Some(1024.0 * records_per_batch), ..Detail::default() },
            ..Measurement::default()
        };
        Point {
            params: Params { batch_size, linger_ms, ..Params::default() },
            runs: vec![Default::default()],
            summary,
            ..Point::default()
        }
    }

    #[test]
    fn a_full_batch_that_pulls_the_others_along_is_the_reason_for_all() {
        let reason = batching(&point(16 << 10, 100, 10.0, 0).summary).unwrap();
        assert!(
            reason.ends_with("Of those that set off a send, 100% were full, and each pulled 11.0 others along."),
            "{reason}"
        );
    }

    #[test]
    fn what_a_setting_changes_is_taken_from_the_run_that_changed_it_alone() {
        let tried = [
            point(16 << 10, 100, 10.0, 45_000),
            point(256 << 10, 100, 26.0, 102_000),
            point(64 << 10, 200, 47.0, 190_000),
            point(64 << 10, 100, 25.0, 101_000),
        ];
        assert_eq!(
            neighbours(&tried[0], &tried),
            [
                "With batch.size=64k and all else the same, batches averaged 25.0 records and the p99 was 101 ms, in 1 run."
            ]
        );
    }
}
