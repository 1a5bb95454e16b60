//! A comparison for a terminal, a pull request, a spreadsheet or a script.

use super::{
    limit,
    result::{Change, Comparison, Contest, Difference, Outcome},
    verdict::Verdict,
};
use crate::{
    statistics::MAX_REPEATS,
    table::{Column, Table},
    text::{markdown, paragraph, spreadsheet_cell},
    units::{self, ABSENT},
};

/// The repeats to advise when one run gave no hint of the noise. They are the fewest with which a disturbed run is
/// trimmed.
const FIRST_REPEATS: usize = 6;

const TYPICAL_RUN: &str =
    "The figures are those of a typical run, so a percentile differs from that of all runs' records together.";

impl Comparison {
    pub fn to_table(&self) -> String {
        let mut blocks = Vec::new();
        for contest in &self.contests {
            let differences: String =
                contest.differences.iter().map(|difference| paragraph("  ", &difference.line())).collect();
            let table = contest.table().map(|table| table.for_terminal() + "\n");
            blocks.push(format!("{}{differences}{}", paragraph("", &contest.title()), table.unwrap_or_default()));
        }
        blocks.extend(limit::table(&self.limits).map(|table| format!("Limits\n{}\n", table.for_terminal())));
        for (heading, lines) in self.remarks() {
            blocks.push(format!("{heading}\n{}", lines.iter().map(|line| paragraph("- ", line)).collect::<String>()));
        }
        blocks.push(self.method().iter().chain([&self.conclusion()]).map(|line| paragraph("", line)).collect());
        blocks.join("\n")
    }

    pub fn to_markdown(&self) -> String {
        let item = |line: &str| format!("- {}\n", markdown(line));
        let mut blocks = vec![format!("**{}**\n", markdown(&self.conclusion()))];
        for contest in &self.contests {
            blocks.push(format!("### {}\n", markdown(&contest.title())));
            blocks.extend(contest.table().map(|table| table.for_markdown()));
            blocks.push(contest.differences.iter().map(|difference| item(&difference.line())).collect());
        }
        blocks.extend(limit::table(&self.limits).map(|table| format!("### Limits\n\n{}", table.for_markdown())));
        for (heading, lines) in self.remarks() {
            blocks.push(format!("### {heading}\n\n{}", lines.iter().map(|line| item(line)).collect::<String>()));
        }
        blocks.extend(self.method().map(|method| markdown(&method) + "\n"));
        blocks.retain(|block| !block.is_empty());
        blocks.join("\n")
    }

    pub fn to_csv(&self) -> String {
        let mut csv = csv::Writer::from_writer(Vec::new());
        let header = "base,new,point,metric,base_value,new_value,change_percent,low_percent,high_percent,runs,paired,verdict,repeats_needed,base_ack_waited_for,new_ack_waited_for";
        csv.write_record(header.split(',')).expect("memory takes any write");
        for Contest { base, new, changes, .. } in &self.contests {
            for change in changes {
                let names = [base, new, &change.point].map(|name| spreadsheet_cell(name));
                let (low, high) = change.interval_percent.unzip();
                let figures = (change.metric, change.base, change.new, change.change_percent, low, high);
                let waits = (change.base_ack_waited_for, change.new_ack_waited_for);
                let row = (names, figures, change.runs, change.paired, change.verdict, change.repeats_needed, waits);
                csv.serialize(row).expect("each row has the header's length");
            }
        }
        // In a limit's row, the bound takes the column of the base's value.
        for check in &self.limits {
            let names = ["limit".into(), String::new(), spreadsheet_cell(&check.point)];
            let verdict = if check.is_met { Verdict::Pass } else { Verdict::Regression };
            let row = (names, check.limit.metric, check.limit.bound, check.value, [""; 5], verdict, [""; 3]);
            csv.serialize(row).expect("each row has the header's length");
        }
        String::from_utf8_lossy(&csv.into_inner().expect("memory takes any write")).into_owned()
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("every map in a comparison has strings as keys") + "\n"
    }

    /// Returns the result in a sentence or two.
    pub fn conclusion(&self) -> String {
        let broken = self.limits.iter().filter(|check| !check.is_met).count();
        let limits = self.limits.len();
        match self.outcome {
            Some(Outcome::NotComparable) => format!("Not comparable: {}.", self.obstacles[0]),
            _ if broken > 0 => format!("Fail: {broken} of {limits} figures are beyond their limit."),
            Some(_) if self.threshold_percent.is_none() => {
                format!("Pass: every figure is within its limit ({limits} tested).")
            }
            _ => self.conclusion_on_changes(),
        }
    }

    fn conclusion_on_changes(&self) -> String {
        let count = |verdict| self.changes().filter(|change| change.verdict == verdict).count();
        let all = self.changes().count();
        let Some((outcome, threshold)) = self.outcome.zip(self.threshold_percent) else {
            let (better, worse, unclear) = (count(Verdict::Better), count(Verdict::Worse), count(Verdict::CannotTell));
            let advice = if self.changes().any(|change| change.runs == 1) { self.advice() } else { String::new() };
            return format!(
                "{better} better, {worse} worse, {unclear} that the runs cannot tell from no change.{advice}"
            );
        };
        let has_watched = self.contests.iter().any(Contest::has_several_limits);
        let limit = if has_watched { format!("{threshold} (twofold for latency)") } else { threshold.to_string() };
        match outcome {
            Outcome::Pass if has_watched => {
                let is_beyond =
                    |change: &&Change| change.metric.is_latency() && Some(change.change_percent) > change.limit_percent;
                let doubt = self.changes().find(is_beyond).map(|change| {
                    format!(
                        " The {} looks {} as high, but that is within the noise.",
                        change.metric.in_words(),
                        percent(change.change_percent)
                    )
                });
                format!(
                    "Pass: no gated figure is {threshold} worse, and no latency has clearly doubled ({all} tested).{}",
                    doubt.unwrap_or_default()
                )
            }
            Outcome::Pass => format!("Pass: no gated figure is {limit} worse ({all} tested)."),
            Outcome::Regression => {
                format!("Regression: more than {limit} worse in {} of {all} gated figures.", count(Verdict::Regression))
            }
            Outcome::CannotTell | Outcome::NotComparable => {
                let unclear = count(Verdict::CannotTell);
                format!("Cannot tell whether {unclear} of {all} gated figures stayed within {limit}.{}", self.advice())
            }
        }
    }

    fn advice(&self) -> String {
        let unclear = || self.changes().filter(|change| change.verdict == Verdict::CannotTell);
        if unclear().any(|change| change.runs == 1) {
            return format!(" One run says nothing about noise: run again with --repeats {FIRST_REPEATS}.");
        }
        match unclear()
            .map(|change| change.repeats_needed)
            .collect::<Option<Vec<_>>>()
            .and_then(|all| all.into_iter().max())
        {
            Some(repeats) => format!(" With this much noise, --repeats {repeats} should tell."),
            None => format!(" With this much noise it may take over {MAX_REPEATS} repeats."),
        }
    }

    /// Describes how the intervals were made, if there are any.
    pub(crate) fn method(&self) -> Option<String> {
        let (fewest, most) =
            (self.changes().map(|change| change.runs).min()?, self.changes().map(|change| change.runs).max()?);
        let runs = if self.changes().all(|change| change.paired) {
            "interleaved pairs of runs"
        } else {
            "independent runs a side"
        };
        let bounds = if self.outcome.is_some() {
            "Each end of an interval is a one-sided 95% bound"
        } else {
            "Intervals have 95% confidence"
        };
        let tests = units::counted(self.changes().count(), "test");
        (most > 1).then(|| {
            format!("{bounds}, corrected for {tests}, from {} {runs}. {TYPICAL_RUN}", units::range(fewest, most))
        })
    }

    fn remarks(&self) -> impl Iterator<Item = (&'static str, &Vec<String>)> {
        [("Warnings", &self.warnings), ("Not like for like", &self.obstacles)]
            .into_iter()
            .filter(|(_, lines)| !lines.is_empty())
    }
}

impl Contest {
    pub(crate) fn title(&self) -> String {
        format!("{} against {}", self.new, self.base)
    }

    fn has_several_limits(&self) -> bool {
        self.changes.iter().any(|change| change.limit_percent != self.changes[0].limit_percent)
    }

    pub(crate) fn table(&self) -> Option<Table> {
        let column = |heading: &str, cell: fn(&Change) -> Option<String>| Column::figures(heading, &self.changes, cell);
        let words = |heading, cell| Column { numeric: false, ..column(heading, cell) };
        let mut points = words("point", |change| Some(change.point.clone()).filter(|label| !label.is_empty()));
        // A point's name stands beside its first metric only.
        for same in points.cells.chunk_by_mut(|above, below| above == below && above != ABSENT) {
            same[1..].fill(String::new());
        }
        let differs = self.changes.iter().any(|change| change.base_ack_waited_for != change.new_ack_waited_for);
        let waits = Column::figures("ack\nwaited for", &self.changes, |change| {
            let (base, new) = change.base_ack_waited_for.zip(change.new_ack_waited_for)?;
            differs.then(|| if base == new { base.name().into() } else { format!("{} → {}", base.name(), new.name()) })
        });
        let table = Table::of_filled([
            points,
            Column { numeric: false, ..waits },
            words("metric", |change| Some(change.metric.name().into())),
            column("base,\ntypical run", |change| Some(change.metric.format(change.base))),
            column("new,\ntypical run", |change| Some(change.metric.format(change.new))),
            column("change", |change| Some(percent(change.change_percent))),
            column("interval", |change| {
                change.interval_percent.map(|(low, high)| format!("{} to {}", percent(low), percent(high)))
            }),
            Column::figures("limit", &self.changes, |change| {
                if self.has_several_limits() { change.limit_percent.map(percent) } else { None }
            }),
            words("verdict", |change| Some(change.verdict.in_words().into())),
            column("repeats\nto tell", |change| match change.repeats_needed {
                Some(repeats) => Some(repeats.to_string()),
                None => {
                    (change.verdict == Verdict::CannotTell && change.runs > 1).then(|| format!("over {MAX_REPEATS}"))
                }
            }),
        ]);
        (!self.changes.is_empty()).then_some(table)
    }
}

impl Difference {
    fn line(&self) -> String {
        format!("{}: {} → {}", self.name, self.base, self.new)
    }
}

fn percent(change_percent: f64) -> String {
    if change_percent.is_finite() { units::change(1.0 + change_percent / 100.0) } else { ABSENT.into() }
}
