//! Reports as CSV: a row for each point, or a row for each second of each run. Columns have the JSON's names.

use serde::Serialize;
use serde_json::Value;

use crate::{Labels, NamedReport, group_by::group_by, printable, text::spreadsheet_cell};

/// These fields do not fit a cell.
const LEFT_OUT: [&str; 2] = ["histogram", "ramp_steps"];

#[derive(Clone, Default)]
struct Row(Vec<(String, String)>);

pub fn points_csv(reports: &[NamedReport]) -> String {
    let mut rows = Vec::new();
    for NamedReport { name, report } in reports {
        for (point, number) in report.points.iter().zip(1..) {
            let row = Row::default().with("report", name).with("point", number).with("target", &point.target);
            let row = row.with("", &point.params).with("ack_waited_for", point.ack_waited_for);
            rows.push(row.with("runs", point.runs.len()).with("", &point.summary));
        }
        for (point, number) in report.disk_points.iter().zip(1..) {
            let row = Row::default().with("report", name).with("point", number).with("", point.params);
            rows.push(row.with("runs", point.runs.len()).with("", &point.summary));
        }
    }
    write(&rows)
}

pub fn series_csv(reports: &[NamedReport]) -> String {
    let mut rows = Vec::new();
    for NamedReport { name, report } in reports {
        let labels = Labels::of(&report.points);
        for (point, number) in report.points.iter().zip(1..) {
            let row = Row::default().with("report", name).with("point", number).with("target", &point.target);
            let row = row.with("label", labels.label(point));
            for run in &point.runs {
                rows.extend(run.series.iter().map(|second| row.clone().with("repeat", run.repeat).with("", second)));
            }
        }
    }
    write(&rows)
}

impl Row {
    fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.add(name, &serde_json::to_value(value).expect("every map in a report has strings as keys"));
        self
    }

    /// An object gives a column for each field, as in `ack_latency_us.p99`.
    fn add(&mut self, name: &str, value: &Value) {
        let cell = match value {
            Value::Null => return,
            Value::Object(fields) => {
                for (field, value) in fields.iter().filter(|(field, _)| !LEFT_OUT.contains(&field.as_str())) {
                    self.add(format!("{name}.{field}").trim_start_matches('.'), value);
                }
                return;
            }
            // A warning is given by its code.
            Value::Array(items) => {
                items.iter().map(|item| text(item.get("code").unwrap_or(item))).collect::<Vec<_>>().join(" ")
            }
            scalar => text(scalar),
        };
        self.0.push((printable(name), cell));
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| spreadsheet_cell(&printable(text)))
}

/// A column that no row has a value for is left out.
fn write(rows: &[Row]) -> String {
    let cells =
        rows.iter().enumerate().flat_map(|(index, row)| row.0.iter().map(move |(name, cell)| (name, index, cell)));
    let columns = group_by(cells, |(name, ..)| *name);
    let mut table = vec![vec![""; columns.len()]; rows.len()];
    for (column, (_, cells)) in columns.iter().enumerate() {
        cells.iter().for_each(|(_, row, cell)| table[*row][column] = cell);
    }
    let header: Vec<&str> = columns.iter().map(|(name, _)| name.as_str()).collect();
    let mut csv = csv::Writer::from_writer(Vec::new());
    for record in [header].iter().chain(&table).filter(|record| !record.is_empty()) {
        csv.write_record(record).expect("memory takes any write");
    }
    String::from_utf8_lossy(&csv.into_inner().expect("memory takes any write")).into_owned()
}
