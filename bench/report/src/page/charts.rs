//! Which charts a kind of point gets, and what goes into them. A chart that would show nothing is left out.

use super::{
    chart::{Chart, Name, Unit, WHISKERS, lines, mark, marks, over_time, series},
    draw::{self, Axis, Bar, Cell, HeatScale, Mark, Series, Style},
    panels,
};
use crate::{
    Labels, Metric, Point, RampStep, Second,
    contenders::Contenders,
    disk::Layers,
    durability::distinct_waits,
    group_by::group_by,
    settings::{BATCH_SIZE, LINGER, PARTITIONS, RATE, TARGET},
    statistics::span,
    units,
};

const BARS_PER_PANEL: usize = 12;

pub fn saturated(points: &[&Point]) -> Vec<Chart> {
    let metric = Metric::Throughput;
    let map = heat_map(Name("throughput-heat-map", "Records a second by batch.size and linger.ms"), points, metric);
    let several_targets = points.iter().any(|point| point.target != points[0].target);
    let bars =
        (map.is_none() || several_targets).then(|| bars(Name("throughput-bars", "Records a second"), points, metric));
    let charts = [
        map,
        bars.flatten(),
        transaction_bars(Name("transaction-bars", "Transactions committed a second"), points, Metric::Transactions),
        against_partitions(Name("throughput-partitions", "Throughput against partitions"), points, metric, "records/s"),
        throughput_over_time(Name("throughput-time", "Throughput over time"), points),
        lag_over_time(Name("throughput-lag-time", "Consumer lag over time"), points),
    ];
    charts.into_iter().flatten().collect()
}

pub fn fixed_rate(points: &[&Point], saturated: &[&Point]) -> Vec<Chart> {
    let per_batch = Name("batch-partitions", "Records per batch against partitions");
    let p99_each_second = |second: &Second| Some(second.ack_p99_us? as f64);
    let steady: Vec<&Point> = points.iter().copied().filter(|point| point.params.ramp.is_none()).collect();
    let charts = [
        heat_map(Name("latency-heat-map", "p99 latency by batch.size and linger.ms"), points, Metric::P99),
        latency_against_throughput(&steady, saturated),
        percentiles(&steady),
        transaction_bars(Name("commit-bars", "p99 commit latency (less is better)"), &steady, Metric::CommitP99),
        transaction_bars(Name("end-to-end-bars", "End-to-end p99 (less is better)"), &steady, Metric::EndToEndP99),
        against_partitions(per_batch, points, Metric::RecordsPerBatch, "records per batch"),
        over_time(
            Name("latency-time", "p99 latency over time"),
            points,
            Metric::P99,
            ("p99 of each second", &units::micros),
            p99_each_second,
        ),
        against_offered_rate(
            Name("ramp-latency", "p99 latency along the ramp"),
            points,
            ("p99 latency", &units::micros),
            |step| Some(step.end_to_end_latency_us.as_ref().or(step.ack_latency_us.as_ref())?.p99 as f64),
        ),
        against_offered_rate(
            Name("ramp-throughput", "Throughput along the ramp"),
            points,
            ("achieved records/s", &units::rate),
            |step| Some(step.records_per_sec.min(step.consumed_per_sec.unwrap_or(f64::INFINITY))),
        ),
        points
            .iter()
            .any(|point| point.params.burst.is_some())
            .then(|| throughput_over_time(Name("burst-time", "Throughput over time"), points))
            .flatten(),
        lag_over_time(Name("lag-time", "Consumer lag over time"), points),
        over_time(
            Name("end-to-end-time", "End-to-end p99 over time"),
            points,
            Metric::EndToEndP99,
            ("p99 of each second", &units::micros),
            |second| Some(second.end_to_end_p99_us? as f64),
        ),
    ];
    charts.into_iter().flatten().collect()
}

pub fn replayed(points: &[&Point]) -> Vec<Chart> {
    let charts = [
        bars(Name("replay-bars", "Requests a second"), points, Metric::Requests),
        bars(Name("replay-cpu", "Broker CPU per record (less is better)"), points, Metric::BrokerCpu),
        throughput_over_time(Name("replay-time", "Throughput over time"), points),
    ];
    charts.into_iter().flatten().collect()
}

fn heat_map(name: Name, points: &[&Point], metric: Metric) -> Option<Chart> {
    let sizes = distinct(points.iter().map(|point| point.params.batch_size as u64));
    let lingers = distinct(points.iter().map(|point| point.params.linger_ms));
    if sizes.len() < 2 || lingers.len() < 2 {
        return None;
    }
    let cell = |point: &&Point| {
        Some(Cell {
            column: sizes.binary_search(&(point.params.batch_size as u64)).ok()?,
            row: lingers.binary_search(&point.params.linger_ms).ok()?,
            value: metric.of(&point.summary)?,
            spread: metric.spread(point),
        })
    };
    let labels = Labels::of(points.iter().copied()).without(&[BATCH_SIZE, LINGER]);
    let panel = |(label, points): (String, Vec<&Point>)| {
        (labels.with_ack_wait(&label, &points), points.iter().filter_map(cell).collect())
    };
    let panels: Vec<(String, Vec<Cell>)> = labels.group(points).into_iter().map(panel).collect();
    let scale = HeatScale {
        columns: (BATCH_SIZE, sizes.iter().map(|size| units::size(*size)).collect()),
        rows: (LINGER, lingers.iter().map(u64::to_string).collect()),
        span: span(panels.iter().flat_map(|(_, cells)| cells).map(|cell| cell.value))?,
        metric,
    };
    name.chart("All panels share one colour scale. ± is half the range of the runs.", &panels, |heading, cells| {
        draw::heat_map(heading, &scale, cells)
    })
}

/// Draws a bar chart. With several targets a bar is as long as its ratio to the first, so that unlike configurations
/// fit one scale.
fn bars(name: Name, points: &[&Point], metric: Metric) -> Option<Chart> {
    let contenders = Contenders::of(points);
    let targets: Vec<String> = contenders.all.iter().map(|(name, _)| name.clone()).collect();
    let relative = targets.len() > 1;
    let mut bars = Vec::new();
    let labels = contenders.configurations(&Labels::of(points.iter().copied()));
    for (label, mut alike) in labels.group(points) {
        alike.sort_by_key(|point| contenders.index_of(point));
        let measured: Vec<_> = alike.iter().filter_map(|point| Some((point, metric.of(&point.summary)?))).collect();
        for (index, &(point, value)) in measured.iter().enumerate() {
            let unit = if relative { measured[0].1 } else { 1.0 };
            let ratio = if index > 0 { format!(" ({})", units::times(value / unit)) } else { String::new() };
            bars.push(Bar {
                heading: (index == 0).then(|| label.clone()),
                colour: contenders.index_of(point),
                length: value / unit,
                span: metric.span(point).map(|(low, high)| (low / unit, high / unit)),
                text: labels.with_ack_wait(&(metric.format(value) + &ratio), &[point]),
            });
        }
    }
    let (_, longest) = span(bars.iter().map(|bar| bar.span.map_or(bar.length, |(_, high)| high.max(bar.length))))?;
    let figure_width = draw::figure_width(&bars);
    let subtitle = if relative { "Each group is scaled to its first bar" } else { "" };
    let panels: Vec<_> = bars
        .chunks((BARS_PER_PANEL / targets.len()).max(1) * targets.len())
        .map(|bars| (subtitle.into(), bars))
        .collect();
    name.chart(WHISKERS, &panels, |heading, bars| draw::bars(heading, &targets, bars, longest, figure_width))
}

/// Draws bars only if some point has transactions. The others get a bar too if they have the metric, to show the cost.
fn transaction_bars(name: Name, points: &[&Point], metric: Metric) -> Option<Chart> {
    if points.iter().any(|point| point.params.has_transactions()) { bars(name, points, metric) } else { None }
}

fn against_partitions(name: Name, points: &[&Point], metric: Metric, unit: &'static str) -> Option<Chart> {
    let counts = distinct(points.iter().map(|point| point.params.partitions.max(1).into()));
    if counts.len() < 2 {
        return None;
    }
    let panels = series(points, &[PARTITIONS], Style::Measured, &|point| {
        mark(point, metric, point.params.partitions.max(1).into()).into_iter().collect()
    });
    lines(name, WHISKERS, &panels, &Axis::at_counts(PARTITIONS, &counts), (unit, &|value| metric.format(value)))
}

/// Draws a curve for each configuration that ran at several rates. Otherwise it draws a scatter plot that includes the
/// saturated points.
fn latency_against_throughput(points: &[&Point], saturated: &[&Point]) -> Option<Chart> {
    points.first()?;
    let at_its_rate = |point: &Point| mark(point, Metric::P99, Metric::Throughput.of(&point.summary)?);
    let (panels, caption) = if Labels::of(points.iter().copied()).varies(RATE) {
        (series(points, &[RATE], Style::Measured, &|point| at_its_rate(point).into_iter().collect()), WHISKERS)
    } else {
        let all = || points.iter().chain(saturated).copied();
        // These labels hold no settings, so they name what was waited for even where `durability` would show it.
        let targets = Labels { names_ack_wait: distinct_waits(all()).len() > 1, ..Labels::of(all()) };
        let mut scatters = Vec::new();
        for (load, points) in [("fixed rate", points), ("saturated (queueing)", saturated)] {
            for ((target, _), points) in group_by(points.iter().copied(), |point| (&point.target, point.ack_wait())) {
                let label =
                    if targets.varies(TARGET) { format!("{}, {load}", crate::printable(target)) } else { load.into() };
                let label = targets.with_ack_wait(&label, &points);
                let marks = points.iter().filter_map(|point| at_its_rate(point)).collect();
                scatters.push(Series { label, colour: scatters.len(), style: Style::Scattered, marks });
            }
        }
        let panels = scatters.chunks(panels::MAX_LINES).map(|scatters| (String::new(), scatters.to_vec()));
        (panels.collect(), "Each mark is one configuration. Latency at saturation is the producer's own queue.")
    };
    let x = Axis::fitting("achieved records/s", marks(&panels).map(|mark| mark.x), units::rate)?;
    lines(
        Name("latency-throughput", "Latency against throughput"),
        caption,
        &panels,
        &x,
        ("p99 latency", &units::micros),
    )
}

fn percentiles(points: &[&Point]) -> Option<Chart> {
    let panels = series(points, &[], Style::Continuous, &|point| {
        let Some(histogram) = point.summary.ack_latency_us.as_ref().and_then(|latency| latency.to_histogram()) else {
            return Vec::new();
        };
        // A percentile with fewer than ten records beyond it is too uncertain to draw.
        let most_nines = (histogram.len() as f64 / 10.0).log10().min(5.0);
        let nines = (1..).map(|step| f64::from(step) / 10.0).take_while(|nines| *nines <= most_nines);
        nines
            .map(|x| Mark { x, y: histogram.value_at_quantile(1.0 - 0.1_f64.powf(x)).max(1) as f64, span: None })
            .collect()
    });
    let x = Axis::percentiles(span(marks(&panels).map(|mark| mark.x))?.1);
    let caption = "All runs merged. A curve ends where fewer than ten records lie beyond it.";
    lines(Name("latency-percentiles", "Latency by percentile"), caption, &panels, &x, ("ack latency", &units::micros))
}

fn throughput_over_time(name: Name, points: &[&Point]) -> Option<Chart> {
    // The short last interval of a run holds too few responses to give a rate.
    let rate = |second: &Second| (second.secs >= 0.25).then(|| second.records_acked as f64 / second.secs);
    over_time(name, points, Metric::Throughput, ("records/s", &units::rate), rate)
}

fn lag_over_time(name: Name, points: &[&Point]) -> Option<Chart> {
    over_time(name, points, Metric::EndToEndP99, ("records behind", &units::rate), |second| {
        Some(second.lag_records? as f64)
    })
}

fn against_offered_rate(
    name: Name,
    points: &[&Point],
    unit: Unit,
    figure: fn(&RampStep) -> Option<f64>,
) -> Option<Chart> {
    let ramps: Vec<&Point> = points.iter().copied().filter(|point| point.params.ramp.is_some()).collect();
    let panels = series(&ramps, &[], Style::Measured, &|point| {
        let mark = |step: &RampStep| Some(Mark { x: step.offered_per_sec, y: figure(step)?, span: None });
        point.summary.detail.ramp_steps.iter().filter_map(mark).collect()
    });
    let x = Axis::from_zero("offered records/s", span(marks(&panels).map(|mark| mark.x))?.1, units::rate);
    lines(
        name,
        "Each mark is one step, over all runs. Where there are consumers, figures are end to end.",
        &panels,
        &x,
        unit,
    )
}

/// Draws both layers of `bench disk`, with a panel for each durability and number of partitions.
pub fn disk(configurations: &[Layers]) -> Option<Chart> {
    let mut panels = Vec::new();
    for ((durability, partitions), alike) in
        group_by(configurations, |layers| (layers.params.durability, layers.params.partitions))
    {
        let mut bars = Vec::new();
        for Layers { params, bare, engine } in alike {
            let heading =
                format!("writes of {}, {} in flight", units::size(params.write_size as u64), params.writes_in_flight);
            for (colour, figures) in [bare, engine].into_iter().enumerate() {
                let length = figures.map_or(0.0, |figures| figures.mib_per_sec);
                let heading = (colour == 0).then(|| heading.clone());
                bars.push(Bar { heading, colour, length, span: None, text: units::number(length) });
            }
        }
        panels.push((format!("durability={} partitions={partitions}", durability.name()), bars));
    }
    let layers = ["bare disk".to_owned(), "engine".to_owned()];
    Name("disk-bars", "MiB a second").chart("Each panel has its own scale.", &panels, |heading, bars| {
        let longest = bars.iter().map(|bar| bar.length).fold(f64::MIN_POSITIVE, f64::max);
        draw::bars(heading, &layers, bars, longest, draw::figure_width(bars))
    })
}

fn distinct(values: impl Iterator<Item = u64>) -> Vec<u64> {
    values.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}
