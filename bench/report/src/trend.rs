//! How the points that several reports share have changed over time.

use crate::{
    Labels, Metric, NamedReport, Point,
    durability::distinct_waits,
    group_by::group_by,
    kind::Kind,
    printable,
    settings::TARGET,
    statistics::{median, span},
    table::{Column, Table},
    text::prefixed,
    units,
};

/// Fewer reports than this make a comparison, and not a trend.
const MIN_REPORTS: usize = 3;
/// The findings name the lines that moved most.
const MAX_FINDINGS: usize = 4;

pub struct Trend<'a> {
    /// The reports, oldest first.
    pub reports: Vec<&'a NamedReport>,
    pub lines: Vec<TrendLine<'a>>,
}

/// One point, with the index of each report that has it.
pub struct TrendLine<'a> {
    pub label: String,
    pub kind: Kind,
    pub points: Vec<(usize, &'a Point)>,
}

impl TrendLine<'_> {
    fn differs_in_durability(&self) -> bool {
        distinct_waits(self.points.iter().map(|(_, point)| *point)).len() > 1
    }
}

impl<'a> Trend<'a> {
    pub fn of(reports: &'a [NamedReport]) -> Option<Self> {
        let mut reports: Vec<&NamedReport> = reports.iter().collect();
        reports.sort_by_key(|named| &named.report.started_at);
        // A lone target may be named after a build, and so have another name in each report.
        let tells_targets = reports.iter().any(|named| Labels::of(&named.report.points).varies(TARGET));
        let all = reports
            .iter()
            .enumerate()
            .flat_map(|(index, named)| named.report.points.iter().map(move |point| (index, point)));
        let mut alike =
            group_by(all, |(_, point)| if tells_targets { point.settings() } else { point.params.settings() });
        alike.retain(|(_, points)| points.len() >= MIN_REPORTS);
        let labels = Labels::of(alike.iter().map(|(_, points)| points[0].1)).without(if tells_targets {
            &[]
        } else {
            &[TARGET]
        });
        let line = |(_, points): (_, Vec<(usize, &'a Point)>)| TrendLine {
            label: labels.label(points[0].1),
            kind: Kind::of(&points[0].1.params),
            points,
        };
        let lines: Vec<_> = alike.into_iter().map(line).collect();
        (!lines.is_empty()).then_some(Self { reports, lines })
    }

    /// Sets the latest report against those before it.
    pub fn findings(&self) -> Vec<String> {
        let describe = |line: &TrendLine| {
            let metric = line.kind.headline();
            let (&(index, latest), earlier) = line.points.split_last()?;
            let value = metric.of(&latest.summary)?;
            let earlier = || earlier.iter().filter_map(|(_, point)| metric.of(&point.summary));
            let ratio = value / median(earlier())?;
            let (lowest, highest) = span(earlier())?;
            let sentence = format!(
                "In {}, {}{} was {}: {} against the median of the {} before it, which ranged from {} to {}.{}",
                printable(&self.reports[index].name),
                metric.in_words(),
                prefixed(" with ", &line.label),
                metric.format_with_unit(value),
                units::change(ratio),
                units::counted(earlier().count(), "report"),
                metric.format(lowest),
                metric.format(highest),
                if line.differs_in_durability() { " They differ in what acknowledgements waited for." } else { "" },
            );
            Some((ratio.ln().abs(), sentence))
        };
        let mut sentences: Vec<_> = self.lines.iter().filter_map(describe).collect();
        sentences.sort_by(|a, b| b.0.total_cmp(&a.0));
        sentences.into_iter().take(MAX_FINDINGS).map(|(_, sentence)| sentence).collect()
    }

    /// Returns a row for each report, with the headline figure of each line.
    pub fn table(&self) -> Table {
        let rows: Vec<_> = self.reports.iter().enumerate().collect();
        let words = |heading, cell: fn(&NamedReport) -> String| Column {
            numeric: false,
            ..Column::figures(heading, &rows, |(_, named)| Some(cell(named)).filter(|text| !text.is_empty()))
        };
        let about = [
            Column::figures("number", &rows, |(index, _)| Some((index + 1).to_string())),
            words("report", |named| printable(&named.name)),
            words("started", |named| printable(&named.report.started_at)),
            words("faults", |named| named.report.faults().join("; ")),
        ];
        let figures = self.lines.iter().map(|line| {
            let metric: Metric = line.kind.headline();
            let heading = format!("{}{}", metric.name(), prefixed("\n", &line.label.replace(' ', "\n")));
            Column::figures(&heading, &rows, |(row, _)| {
                let (_, point) = line.points.iter().find(|(index, _)| index == row)?;
                let mut cell = metric.format(metric.of(&point.summary)?);
                if let Some(wait) = point.ack_wait()
                    && line.differs_in_durability()
                {
                    cell += &format!(" (ack: {})", wait.name());
                }
                Some(cell)
            })
        });
        Table::of_filled(about.into_iter().chain(figures))
    }
}
