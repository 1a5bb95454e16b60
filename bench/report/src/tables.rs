//! A report's points as tables, one for each kind of point.

use comfy_table::{CellAlignment, ContentArrangement, LineStyle, TableStyle};
use serde::Serialize;

use crate::{
    Labels, Metric, Point, Report,
    kind::Kind,
    printable,
    settings::{RATE, TARGET, group_by},
    text::{TERMINAL_COLUMNS, paragraph, some_of},
    units::{self, ABSENT},
};

/// What `bench run` prints: the tables, then the warnings.
pub fn render_tables(report: &Report) -> String {
    let mut blocks = Vec::new();
    for kind in Kind::ALL {
        let points = kind.select(&report.points);
        if !points.is_empty() {
            let table = Table::of_points(kind, &points);
            let notes: String = notes(kind, &points).iter().map(|note| paragraph("  ", note)).collect();
            blocks.push(format!("{}\n{}\n{notes}", kind.title(), table.for_terminal()));
        }
    }
    let warnings: String = warnings(&report.points).iter().map(|warning| paragraph("- ", warning)).collect();
    if !warnings.is_empty() {
        blocks.push(format!("Warnings\n{warnings}"));
    }
    blocks.join("\n")
}

/// What a reader needs to know about the table of `points`.
pub fn notes(kind: Kind, points: &[&Point]) -> Vec<String> {
    let runs = || points.iter().map(|point| point.runs.len());
    let basis = match (runs().min().unwrap_or(0), runs().max().unwrap_or(0)) {
        (_, 1) => "One run of each point.".into(),
        (fewest, most) => {
            let runs = if fewest == most { most.to_string() } else { format!("{fewest} to {most}") };
            format!("Rates and costs are medians of {runs} runs; ± is half their range.")
        }
    };
    let meaning = match kind {
        Kind::Saturated => " Latency at saturation is queueing in the producer.",
        Kind::FixedRate => " Latency runs from the intended send to the ack.",
        Kind::Replayed => "",
    };
    vec![basis + meaning, format!("All with {}", Labels::of(points.iter().copied()).shared_line())]
}

/// One line for each kind of warning, with the points that have it.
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

#[derive(Debug, Serialize)]
pub struct Table {
    pub columns: Vec<Column>,
}

#[derive(Debug, Serialize)]
pub struct Column {
    /// May hold a line break.
    pub heading: String,
    pub cells: Vec<String>,
    pub numeric: bool,
    /// When a table is too wide, the columns with the highest rank go first; those of rank 0 never do.
    pub spare_rank: u8,
}

impl Table {
    pub fn of_points(kind: Kind, points: &[&Point]) -> Table {
        let mut labels = Labels::of(points.iter().copied());
        // Contenders stand next to each other.
        let rivals = labels.without(&[TARGET]).group(points);
        let rows: Vec<&Point> = rivals.iter().flat_map(|(_, rivals)| rivals).copied().collect();
        if kind == Kind::FixedRate {
            labels = labels.without(&[RATE]);
        }
        let values: Vec<_> = rows.iter().map(|point| labels.values(point)).collect();
        let settings = labels.varying.iter().enumerate().map(|(index, name)| Column {
            heading: name.replacen('.', ".\n", 1).replacen(['-', ':'], "\n", usize::from(!name.contains('.'))),
            cells: values.iter().map(|row| row[index].clone()).collect(),
            numeric: false,
            spare_rank: 0,
        });
        let mut columns: Vec<Column> = settings.collect();
        columns.extend(figures(kind, &rows, labels.varies(TARGET)));
        Table { columns }
    }

    pub fn rows(&self) -> Vec<Vec<&str>> {
        let rows = 0..self.columns.first().map_or(0, |column| column.cells.len());
        rows.map(|row| self.columns.iter().map(|column| column.cells[row].as_str()).collect()).collect()
    }

    /// Fits the terminal by leaving out spare columns, and only then by wrapping cells.
    pub fn for_terminal(mut self) -> String {
        loop {
            let mut table = self.laid_out();
            let fits = table.lines().all(|line| line.chars().count() <= TERMINAL_COLUMNS);
            let spare = (0..self.columns.len()).max_by_key(|index| self.columns[*index].spare_rank);
            match spare.filter(|index| self.columns[*index].spare_rank > 0) {
                _ if fits => return table.trim_fmt(),
                Some(index) => drop(self.columns.remove(index)),
                None => {
                    return table
                        .set_width(TERMINAL_COLUMNS as u16)
                        .set_content_arrangement(ContentArrangement::Dynamic)
                        .trim_fmt();
                }
            }
        }
    }

    fn laid_out(&self) -> comfy_table::Table {
        let mut table = comfy_table::Table::new();
        table.load_style(TableStyle::new().header_separator(LineStyle::none().fill('─')));
        table.set_header(self.columns.iter().map(|column| &column.heading)).add_rows(self.rows());
        for (laid_out, column) in table.column_iter_mut().zip(&self.columns) {
            laid_out.set_cell_alignment(if column.numeric { CellAlignment::Right } else { CellAlignment::Left });
        }
        table
    }
}

/// The measured columns, without those that no row has a figure for.
fn figures(kind: Kind, rows: &[&Point], several_targets: bool) -> Vec<Column> {
    let column = |heading: &str, spare_rank, cell: &dyn Fn(&Point) -> Option<String>| Column {
        heading: heading.into(),
        cells: rows.iter().map(|point| cell(point).unwrap_or_else(|| ABSENT.into())).collect(),
        numeric: true,
        spare_rank,
    };
    let metric =
        |heading, rank, metric: Metric| column(heading, rank, &|point| Some(metric.format(metric.of(&point.summary)?)));
    let ratio = |heading, rank, metric: Metric| {
        column(heading, rank, &|point| {
            let base = rows.iter().find(|base| base.target == rows[0].target && base.params == point.params)?;
            let ratio = metric.of(&point.summary)? / metric.of(&base.summary)?;
            several_targets.then(|| format!("{}×", units::number(ratio)))
        })
    };
    let spread = column("±", 4, &|point| half_range(kind.headline(), point));
    let mib_per_sec = column("MiB/s", 5, &|point| Some(units::number(point.summary.payload_mib_per_sec)));

    let mut columns = match kind {
        Kind::Saturated => vec![
            metric("records/s", 0, Metric::Throughput),
            spread,
            ratio("ratio", 0, Metric::Throughput),
            mib_per_sec,
            metric("queueing\np99", 7, Metric::P99),
            metric("consumed/s", 3, Metric::Consumed),
        ],
        Kind::FixedRate => vec![
            column("offered\n/s", 0, &|point| Some(units::rate(point.params.rate? as f64))),
            metric("achieved\n/s", 0, Metric::Throughput),
            metric("p50", 0, Metric::P50),
            metric("p99", 0, Metric::P99),
            Column { spare_rank: 8, ..spread },
            ratio("p99\nratio", 0, Metric::P99),
            metric("p99.9", 7, Metric::P999),
            metric("end to\nend p99", 1, Metric::EndToEndP99),
        ],
        Kind::Replayed => vec![
            metric("requests/s", 0, Metric::Requests),
            spread,
            ratio("ratio", 0, Metric::Requests),
            metric("records/s", 3, Metric::Throughput),
            mib_per_sec,
        ],
    };
    columns.extend([
        column("backlog\ndrained in", 0, &|point| {
            Some(point.summary.detail.backlog_drain?.secs.map_or("never".into(), |secs| units::nanos(secs * 1e9)))
        }),
        metric("records\n/batch", 1, Metric::RecordsPerBatch),
        column("batches\nleft", 3, &|point| {
            point.summary.detail.batches_left?.commonest().map(|(reason, percent)| format!("{reason} {percent:.0}%"))
        }),
        metric("broker CPU\n/record", 2, Metric::BrokerCpu),
        ratio("CPU\nratio", if kind == Kind::Replayed { 2 } else { 9 }, Metric::BrokerCpu),
        metric("client CPU\n/record", 6, Metric::ClientCpu),
        column("failed", 0, &|point| {
            let failed = point.summary.errors.values().fold(0, |sum: u64, count| sum.saturating_add(*count));
            (failed > 0).then(|| units::count(failed))
        }),
    ]);
    columns.retain(|column| column.cells.iter().any(|cell| cell != ABSENT));
    columns
}

fn half_range(metric: Metric, point: &Point) -> Option<String> {
    let values: Vec<f64> = metric.samples(point).into_iter().map(|(_, value)| value).collect();
    let range = values.iter().copied().reduce(f64::max)? - values.iter().copied().reduce(f64::min)?;
    let middle = crate::statistics::median(values.iter().copied())?;
    (values.len() > 1).then(|| format!("{:.0}%", 50.0 * range / middle))
}
