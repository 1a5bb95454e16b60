//! A report's points as tables, one for each kind of point.

use crate::{
    AckWait, Detail, Labels, Latency, Metric, Point, RampStep, Report, TransactionFigures, Verification,
    contenders::Contenders,
    disk,
    durability::distinct_waits,
    group_by::group_by,
    kind::Kind,
    printable,
    settings::RATE,
    table::{Column, Table},
    text::{paragraph, prefixed, some_of},
    units,
};

/// Returns what `bench run` prints: the tables, then the warnings.
pub fn render_tables(report: &Report) -> String {
    let mut blocks = Vec::new();
    for kind in Kind::ALL {
        let points = kind.select(&report.points);
        if !points.is_empty() {
            let table = results(kind, &points);
            let notes: String = notes(kind, &points).iter().map(|note| paragraph("", note)).collect();
            blocks.push(format!("{}\n\n{}\n\n{notes}", kind.title(), table.for_terminal()));
        }
    }
    for (title, table) in further_tables(&report.points) {
        blocks.push(format!("{title}\n\n{}\n", table.for_terminal()));
    }
    if !report.disk_points.is_empty() {
        blocks.push(format!("{}\n\n{}", disk::table(&report.disk_points).for_terminal(), paragraph("", disk::NOTE)));
    }
    let warnings = [warnings(&report.points), disk::warnings(&report.disk_points)].concat();
    let warnings: String = warnings.iter().map(|warning| paragraph("- ", warning)).collect();
    if !warnings.is_empty() {
        blocks.push(format!("Warnings\n{warnings}"));
    }
    blocks.join("\n")
}

/// Returns what a reader needs to know about the table of `points`.
pub fn notes(kind: Kind, points: &[&Point]) -> Vec<String> {
    let runs = || points.iter().map(|point| point.runs.len());
    let basis = match (runs().min().unwrap_or(0), runs().max().unwrap_or(0)) {
        (_, 1) => "One run of each point.".into(),
        (fewest, most) => {
            format!(
                "Rates and costs are medians of {} runs; ± is half their range. Percentiles are of all runs' records together.",
                units::range(fewest, most)
            )
        }
    };
    let meaning = match kind {
        Kind::Saturated => " Latency at saturation is queueing in the producer.",
        Kind::FixedRate => " Latency runs from the intended send to the ack.",
        Kind::Replayed => "",
    };
    let durability = match distinct_waits(points.iter().copied())[..] {
        [wait @ (AckWait::Cache | AckWait::Disk)] => format!(" Every acknowledgement waited for {}.", wait.in_words()),
        _ => String::new(),
    };
    let clock_error = points
        .iter()
        .filter(|point| point.params.consumers > 0)
        .filter_map(|point| point.summary.detail.clock_error_us)
        .max();
    let clocks = clock_error.map(|error| {
        format!(" The load hosts' clocks may move end-to-end latency by up to {}.", units::micros(error as f64))
    });
    vec![
        basis + meaning + &durability + &clocks.unwrap_or_default(),
        format!("All with {}", Labels::of(points.iter().copied()).shared_line()),
    ]
}

/// Returns one line for each kind of warning, with the points that have it.
pub fn warnings(points: &[Point]) -> Vec<String> {
    let all = points.iter().flat_map(|point| point.summary.warnings.iter().map(move |warning| (warning, point)));
    let labels = Labels::of(points);
    let lines = group_by(all, |(warning, _)| &warning.code).into_iter().map(|(code, found)| {
        let place = if found.len() == points.len() {
            "every point".into()
        } else {
            let names: Vec<String> = found.iter().map(|(_, point)| labels.label(point)).collect();
            format!("{} of {} points: {}", found.len(), points.len(), some_of(&names, 2))
        };
        printable(&format!("{code}: {} ({place})", found[0].0.message))
    });
    lines.collect()
}

/// Returns a table with a row of figures for each point.
pub fn results(kind: Kind, points: &[&Point]) -> Table {
    // A steady rate has a column of its own.
    let is_steady = kind == Kind::FixedRate && points.iter().all(|point| point.params.ramp.is_none());
    let (settings, rows) = settings(points, if is_steady { &[RATE] } else { &[] });
    let column = |heading, cell: fn(&Point) -> Option<String>| Column::figures(heading, &rows, |point| cell(point));
    let metric = |heading, metric| metric_column(heading, &rows, metric);
    let contenders = Contenders::of(points);
    let ratio = |heading, metric: Metric| {
        Column::figures(heading, &rows, |point| {
            let base = contenders.base_of(point)?;
            Some(units::times(metric.of(&point.summary)? / metric.of(&base.summary)?))
        })
    };
    let spread = Column::figures("±", &rows, |point| kind.headline().spread(point));
    let mib_per_sec = column("MiB/s", |point| Some(units::number(point.summary.payload_mib_per_sec))).spare(5);

    let particular = match kind {
        Kind::Saturated => vec![
            metric("records/s", Metric::Throughput),
            spread.spare(4),
            ratio("ratio", Metric::Throughput),
            mib_per_sec,
            metric("queueing\np99", Metric::P99).spare(7),
            metric("consumed\n/s", Metric::Consumed).spare(3),
        ],
        Kind::FixedRate => vec![
            column("offered\n/s", |point| point.offered_per_sec().map(units::rate)),
            metric("achieved\n/s", Metric::Throughput),
            metric("p50", Metric::P50),
            metric("p99", Metric::P99),
            spread.spare(8),
            ratio("p99\nratio", Metric::P99),
            metric("p99.9", Metric::P999).spare(7),
            metric("end to\nend p99", Metric::EndToEndP99).spare(1),
            column("p99 in worst\npartition", |point| {
                let worst = point.summary.detail.worst_partition?;
                Some(units::micros(worst.end_to_end_p99_us.or(worst.ack_p99_us)? as f64))
            })
            .spare(4),
        ],
        Kind::Replayed => vec![
            metric("requests/s", Metric::Requests),
            spread.spare(4),
            ratio("ratio", Metric::Requests),
            metric("records/s", Metric::Throughput).spare(3),
            mib_per_sec,
        ],
    };
    let verified = |heading, cell: fn(Verification) -> String| {
        Column::figures(heading, &rows, |point| {
            point.params.failover.as_ref().and(point.summary.detail.verification).map(cell)
        })
    };
    let common = [
        column("longest\ngap", |point| Some(units::micros(point.summary.detail.failover?.gap_us? as f64))),
        verified("records\nchecked", |found| units::count(found.checked)).spare(1),
        verified("lost/doubled\n/reordered", |found| format!("{}/{}/{}", found.lost, found.doubled, found.reordered)),
        column("backlog\ndrained in", |point| {
            Some(point.summary.detail.backlog_drain?.secs.map_or("never".into(), |secs| units::nanos(secs * 1e9)))
        }),
        column("cold reader\nMiB/s", |point| {
            Some(units::number(point.summary.detail.cold_reading.as_ref()?.wire_mib_per_sec))
        }),
        column("p99 without\n/with it", |point| {
            let reading = point.summary.detail.cold_reading.as_ref()?;
            let p99 = |latency: &Option<Latency>| Some(units::micros(latency.as_ref()?.p99 as f64));
            Some(format!("{}/{}", p99(&reading.ack_latency_alone_us)?, p99(&reading.ack_latency_beside_us)?))
        }),
        metric("records\n/batch", Metric::RecordsPerBatch).spare(1),
        column("what set\noff a send", |point| {
            point.summary.detail.batches_left?.commonest().map(|(reason, percent)| format!("{reason} {percent:.0}%"))
        })
        .spare(3),
        metric("broker CPU\n/record", Metric::BrokerCpu).spare(2),
        ratio("CPU\nratio", Metric::BrokerCpu).spare(if kind == Kind::Replayed { 2 } else { 9 }),
        metric("client CPU\n/record", Metric::ClientCpu).spare(6),
        column("failed", |point| {
            point
                .summary
                .errors
                .values()
                .copied()
                .reduce(u64::saturating_add)
                .filter(|failed| *failed > 0)
                .map(units::count)
        }),
    ];
    Table::of_filled(settings.into_iter().chain(particular).chain(common))
}

/// Returns the tables that only some plans have, with their titles: that of the consumers, those of
/// transactions, and one for each ramp.
pub fn further_tables(points: &[Point]) -> Vec<(String, Table)> {
    let has_real_consumers = |point: &&Point| point.params.group_protocol.is_some() || point.params.process_time_us > 0;
    let with_consumers: Vec<&Point> = points.iter().filter(has_real_consumers).collect();
    let mut tables = Vec::new();
    if !with_consumers.is_empty() {
        tables.push(("Consumers".into(), consumers(&with_consumers)));
    }
    for (kind, title) in
        [(Kind::Saturated, "Transactions at saturation"), (Kind::FixedRate, "Transactions at a fixed rate")]
    {
        let mut selected = kind.select(points);
        selected.retain(|point| point.summary.detail.transactions.is_some());
        if !selected.is_empty() {
            tables.push((title.into(), transactions(&selected)));
        }
    }
    let labels = Labels::of(points);
    for point in points.iter().filter(|point| !point.summary.detail.ramp_steps.is_empty()) {
        let title = format!("Steps of the ramp{}", prefixed(" with ", &labels.label_with_ack_wait(point)));
        tables.push((title, ramp_steps(&point.summary.detail.ramp_steps)));
    }
    tables
}

fn consumers(points: &[&Point]) -> Table {
    let (settings, rows) = settings(points, &[]);
    let column = |heading, cell: fn(&Detail) -> Option<String>| {
        Column::figures(heading, &rows, |point| cell(&point.summary.detail))
    };
    let metric = |heading, metric| metric_column(heading, &rows, metric);
    let figures = [
        metric("consumed\n/s", Metric::Consumed).spare(3),
        metric("end to\nend p50", Metric::EndToEndP50).spare(4),
        metric("end to\nend p99", Metric::EndToEndP99),
        column("in the worst\npartition", |detail| {
            Some(units::micros(detail.worst_partition?.end_to_end_p99_us? as f64))
        })
        .spare(2),
        column("highest\nlag", |detail| Some(units::count(detail.consumer_lag?.max_records))),
        column("busiest\nconsumer", |detail| detail.busiest_consumer_share.map(units::percent)),
        column("commit\np50", |detail| {
            Some(units::micros(detail.group.as_ref()?.commit_latency_us.as_ref()?.p50 as f64))
        })
        .spare(5),
        column("commit\np99", |detail| {
            Some(units::micros(detail.group.as_ref()?.commit_latency_us.as_ref()?.p99 as f64))
        })
        .spare(1),
        column("rebalance\npause", |detail| Some(units::micros(detail.group.as_ref()?.rebalance_pause_us? as f64))),
    ];
    Table::of_filled(settings.into_iter().chain(figures))
}

fn transactions(points: &[&Point]) -> Table {
    let (settings, rows) = settings(points, &[]);
    let column = |heading, cell: fn(&TransactionFigures) -> Option<String>| {
        Column::figures(heading, &rows, |point| cell(point.summary.detail.transactions.as_ref()?))
    };
    let metric = |heading, metric| metric_column(heading, &rows, metric);
    let contenders = Contenders::of(points);
    let ratio = |point: &&Point| {
        // At a fixed rate every contender commits as often, so a ratio would show nothing.
        if point.params.rate.is_some() {
            return None;
        }
        let base = contenders.base_of(point)?;
        Some(units::times(Metric::Transactions.of(&point.summary)? / Metric::Transactions.of(&base.summary)?))
    };
    let aborted_reads = |point: &&Point| {
        let is_checked = point.params.reads_committed() && point.params.abort_share > 0.0;
        is_checked.then_some(units::count(point.summary.detail.verification?.aborted_reads))
    };
    let figures = [
        metric("commits\n/s", Metric::Transactions),
        Column::figures("ratio", &rows, ratio),
        metric("commit\np50", Metric::CommitP50).spare(1),
        metric("commit\np99", Metric::CommitP99),
        column("EndTxn\np50", |figures| Some(units::micros(figures.end_txn_latency_us.as_ref()?.p50 as f64))).spare(7),
        metric("end to\nend p50", Metric::EndToEndP50).spare(4),
        metric("end to\nend p99", Metric::EndToEndP99),
        column("records\neach", |figures| Some(units::number(figures.records_per_transaction))).spare(5),
        column("partitions\neach", |figures| Some(units::number(figures.partitions_per_transaction))).spare(8),
        column("broker CPU\neach", |figures| figures.broker_cpu_ns_per_transaction.map(units::nanos)).spare(3),
        Column::figures("aborted\nreads", &rows, aborted_reads).spare(2),
        column("protocol", |figures| Some(printable(&figures.protocol))).spare(6),
    ];
    Table::of_filled(settings.into_iter().chain(figures))
}

fn ramp_steps(steps: &[RampStep]) -> Table {
    let latency = |heading, pick: fn(&RampStep) -> Option<u64>| {
        Column::figures(heading, steps, |step| Some(units::micros(pick(step)? as f64)))
    };
    Table::of_filled([
        Column::figures("offered\n/s", steps, |step| Some(units::rate(step.offered_per_sec))),
        Column::figures("achieved\n/s", steps, |step| Some(units::rate(step.records_per_sec))),
        Column::figures("MiB/s", steps, |step| Some(units::number(step.payload_mib_per_sec))),
        Column::figures("consumed\n/s", steps, |step| step.consumed_per_sec.map(units::rate)),
        latency("p50", |step| Some(step.ack_latency_us.as_ref()?.p50)),
        latency("p99", |step| Some(step.ack_latency_us.as_ref()?.p99)),
        latency("end to\nend p50", |step| Some(step.end_to_end_latency_us.as_ref()?.p50)),
        latency("end to\nend p99", |step| Some(step.end_to_end_latency_us.as_ref()?.p99)),
    ])
}

/// Returns a table of the explaining figures that [`results`] has no room for.
pub fn explanations(points: &[&Point]) -> Table {
    let (settings, rows) = settings(points, &[]);
    let figure = |heading, format: fn(f64) -> String, figure: fn(&Detail) -> Option<f64>| {
        Column::figures(heading, &rows, |point| figure(&point.summary.detail).map(format))
    };
    let figures = [
        figure("bytes\n/batch", units::number, |detail| detail.bytes_per_batch),
        Column::figures("batches\n/request", &rows, |point| point.summary.batches_per_request.map(units::number)),
        figure("requests/s", units::rate, |detail| detail.requests_per_sec),
        figure("compressed\nto", units::percent, |detail| detail.compression_ratio),
        figure("partition\nskew", units::number, |detail| detail.partition_skew),
        figure("worst partition\nrecords/s", units::rate, |detail| Some(detail.worst_partition?.records_per_sec)),
        figure("mean lag\nbehind schedule", units::micros, |detail| Some(detail.latency_split_us?.schedule_lag)),
        figure("mean wait\nin a batch", units::micros, |detail| Some(detail.latency_split_us?.batch_wait)),
        figure("mean\nround trip", units::micros, |detail| Some(detail.latency_split_us?.round_trip)),
        figure("broker\nbusy", units::percent, |detail| detail.broker_cpu_share),
        figure("client\nbusy", units::percent, |detail| detail.client_cpu_share),
    ];
    Table::of_filled(settings.into_iter().chain(figures))
}

fn metric_column(heading: &str, rows: &[&Point], metric: Metric) -> Column {
    Column::figures(heading, rows, |point| Some(metric.format(metric.of(&point.summary)?)))
}

/// Returns a column for each setting that varies, and the points in the order of its cells, with contenders next to
/// each other.
fn settings<'a>(points: &[&'a Point], omitted: &[&str]) -> (Vec<Column>, Vec<&'a Point>) {
    let labels = Labels::of(points.iter().copied());
    // Values keep the order in which they were asked for, and the leftmost column changes slowest.
    let all: Vec<_> = points.iter().map(|point| labels.values(point)).collect();
    let mut rows = points.to_vec();
    rows.sort_by_cached_key(|point| {
        let first_use = |(column, value): (usize, String)| all.iter().position(|row| row[column] == value);
        labels.values(point).into_iter().enumerate().map(first_use).collect::<Vec<_>>()
    });
    let labels = labels.without(omitted);
    let values: Vec<_> = rows.iter().map(|point| labels.values(point)).collect();
    let columns = labels.varying.iter().enumerate().map(|(index, name)| {
        let mut heading = name.clone();
        if let Some(separator) = name.find([':', '.', '-']) {
            heading.insert(separator + 1, '\n');
        }
        Column { numeric: false, ..Column::figures(&heading, &values, |row| Some(row[index].clone())) }
    });
    let mut columns: Vec<Column> = columns.collect();
    if labels.names_ack_wait {
        let waits = Column::figures("ack\nwaited for", &rows, |point| Some(point.ack_wait()?.name().into()));
        columns.push(Column { numeric: false, ..waits });
    }
    (columns, rows)
}
