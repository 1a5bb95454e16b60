//! Comparing reports, targets or configurations: each change with an interval and a verdict.

mod matching;
mod output;
mod trial;
mod verdict;

use std::collections::BTreeMap;

use serde::Serialize;

pub use self::verdict::{Threshold, Verdict};
use self::{matching::Matched, trial::Trial, verdict::Judge};
use crate::{Metric, Named, Point, kind::Kind, printable, tables};

#[derive(Clone, Debug, Default)]
pub struct Question {
    /// Empty for the usual ones of each kind of point.
    pub metrics: Vec<Metric>,
    /// How much worse a metric may be. Without it nothing is gated.
    pub threshold: Option<Threshold>,
}

/// All text in here is safe to print.
#[derive(Debug, Serialize)]
pub struct Comparison {
    /// `None` when nothing is gated.
    pub outcome: Option<Outcome>,
    pub threshold_percent: Option<Threshold>,
    /// Why the sides are not comparable.
    pub obstacles: Vec<String>,
    pub warnings: Vec<String>,
    pub contests: Vec<Contest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Pass,
    Regression,
    CannotTell,
    NotComparable,
}

/// One contender against its base.
#[derive(Debug, Serialize)]
pub struct Contest {
    pub base: String,
    pub new: String,
    pub differences: Vec<Difference>,
    pub changes: Vec<Change>,
}

/// A setting or a fact of the environment that is not the same on both sides.
#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    pub name: String,
    pub base: String,
    pub new: String,
}

/// One metric at one point.
#[derive(Debug, Serialize)]
pub struct Change {
    /// The settings that tell this point from the others.
    pub point: String,
    pub settings: BTreeMap<String, String>,
    pub metric: Metric,
    /// The figures of a typical run, in the report's units.
    pub base: f64,
    pub new: f64,
    pub change_percent: f64,
    pub interval_percent: Option<(f64, f64)>,
    pub runs: usize,
    pub paired: bool,
    pub verdict: Verdict,
    pub repeats_needed: Option<usize>,
}

impl Comparison {
    /// Each further report against the first.
    pub fn between(reports: &[Named], question: &Question) -> Comparison {
        let matched = reports.iter().skip(1).flat_map(|new| matching::between(&reports[0], new)).collect();
        Comparison::judge(reports, matched, question)
    }

    /// The targets of one report, or if it has only one, its configurations.
    ///
    /// `baseline` holds `NAME=VALUE` settings that pick the base; the error says which of them fits no point.
    pub fn within(named: &Named, baseline: &[String], question: &Question) -> Result<Comparison, String> {
        Ok(Comparison::judge(std::slice::from_ref(named), matching::within(named, baseline)?, question))
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.contests.iter().flat_map(|contest| &contest.changes)
    }

    fn judge(reports: &[Named], matched: Vec<Matched>, question: &Question) -> Comparison {
        let warnings = tables::warnings(&Named::merge(reports).points);
        let mut obstacles = Vec::new();
        for Named { name, report } in reports {
            obstacles.extend(report.faults().iter().map(|fault| format!("in {} {fault}", printable(name))));
        }
        let any_fixed_rate =
            matched.iter().flat_map(|matched| &matched.pairs).any(|pair| pair.new.params.rate.is_some());
        let trials: Vec<Vec<Trial>> = matched.iter().map(|matched| matched.trials(question, any_fixed_rate)).collect();
        let tests = trials.iter().flatten().filter(|trial| trial.estimate.is_some()).count();
        let judge = Judge::new(question.threshold, tests);

        let mut contests = Vec::new();
        for (Matched { base, new, differences, obstacles: found, .. }, trials) in matched.iter().zip(&trials) {
            obstacles.extend_from_slice(found);
            let unmeasured = |metric: &Metric| trials.iter().any(|trial| trial.metric == *metric && !trial.is_whole());
            obstacles.extend(Metric::all().filter(|metric| question.insists() && unmeasured(metric)).map(not_measured));
            let changes = trials.iter().filter_map(|trial| trial.change(&judge)).collect();
            contests.push(Contest { base: base.clone(), new: new.clone(), differences: differences.clone(), changes });
        }

        let mut comparison =
            Comparison { outcome: None, threshold_percent: question.threshold, obstacles, warnings, contests };
        let any = |verdict| comparison.changes().any(|change| change.verdict == verdict);
        let (regressed, unclear) = (any(Verdict::Regression), any(Verdict::CannotTell));
        // Falling behind must not let a contender pass, but neither does it excuse a regression.
        if !regressed {
            comparison.obstacles.extend(matched.iter().filter_map(Matched::shortfall));
        }
        if comparison.obstacles.is_empty() && comparison.changes().next().is_none() {
            comparison.obstacles.push(
                "no two points can be compared: give a second report, or one with two targets or configurations".into(),
            );
        }
        comparison.outcome = question.threshold.map(|_| match () {
            _ if !comparison.obstacles.is_empty() => Outcome::NotComparable,
            _ if regressed => Outcome::Regression,
            _ if unclear => Outcome::CannotTell,
            _ => Outcome::Pass,
        });
        comparison
    }
}

fn not_measured(metric: Metric) -> String {
    let way_out = match metric {
        Metric::BrokerCpu => "give `bench run` a --broker-pid, or choose another --metric",
        Metric::Consumed | Metric::EndToEndP50 | Metric::EndToEndP99 => "it needs --consumers",
        _ => "choose another --metric",
    };
    format!("{} was not measured in every run: {way_out}", metric.in_words())
}

impl Question {
    /// Whether a metric that is missing is an obstacle, and not just a row fewer.
    fn insists(&self) -> bool {
        self.threshold.is_some() || !self.metrics.is_empty()
    }

    fn metrics_for(&self, point: &Point, any_fixed_rate: bool) -> Vec<Metric> {
        let saturated = point.params.rate.is_none();
        let headline = Kind::of(&point.params).headline();
        match (self.metrics.is_empty(), self.threshold.is_some(), saturated) {
            (true, true, true) => vec![headline],
            (true, true, false) => vec![Metric::BrokerCpu],
            (true, false, true) => vec![headline, Metric::BrokerCpu],
            (true, false, false) => vec![Metric::P50, Metric::P99, Metric::BrokerCpu],
            // Latency at saturation is queueing, so it is judged only where there is no other.
            (false, ..) => {
                let fits = |metric: &Metric| !(metric.is_latency() && saturated && any_fixed_rate);
                Metric::all().filter(|metric| self.metrics.contains(metric)).filter(fits).collect()
            }
        }
    }
}
