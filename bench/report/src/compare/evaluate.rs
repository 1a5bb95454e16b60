//! Tests every matched pair of points, and decides the outcome of the comparison.

use super::{
    matching::{self, Matched},
    metric_test::MetricTest,
    question::Question,
    result::{Change, Comparison, Contest, Outcome},
    verdict::{Criteria, Verdict},
};
use crate::{Labels, Metric, NamedReport, Point, printable, tables};

impl Comparison {
    /// Compares each further report with the first.
    pub fn between(reports: &[NamedReport], question: &Question) -> Comparison {
        let matched = reports.iter().skip(1).flat_map(|new| matching::between(&reports[0], new)).collect();
        let merged = NamedReport::merge(&reports[1..]);
        Comparison::evaluate(reports, matched, &merged.points.iter().collect::<Vec<_>>(), question)
    }

    /// Compares the targets of one report, or its configurations if it has only one target.
    ///
    /// `baseline` holds `NAME=VALUE` settings that pick the base; the error says which of them fits no point.
    pub fn within(named: &NamedReport, baseline: &[String], question: &Question) -> Result<Comparison, String> {
        let matched = matching::within(named, baseline)?;
        // Where there is a base, the limits are for those that are set against it.
        let is_contender = |point: &&Point| {
            matched.iter().flat_map(|matched| &matched.pairs).any(|pair| std::ptr::eq(pair.new, *point))
        };
        let limited: Vec<_> =
            named.report.points.iter().filter(|point| question.threshold.is_none() || is_contender(point)).collect();
        Ok(Comparison::evaluate(std::slice::from_ref(named), matched, &limited, question))
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.contests.iter().flat_map(|contest| &contest.changes)
    }

    fn evaluate(
        reports: &[NamedReport],
        mut matched: Vec<Matched>,
        limited: &[&Point],
        question: &Question,
    ) -> Comparison {
        if question.has_only_limits() {
            matched.clear();
        }
        let mut warnings = tables::warnings(&NamedReport::merge(reports).points);
        warnings.extend(matched.iter().filter_map(Matched::uncertain_durability));
        let mut obstacles = Vec::new();
        for NamedReport { name, report } in reports {
            obstacles.extend(report.faults().iter().map(|fault| format!("in {} {fault}", printable(name))));
        }
        let any_fixed_rate =
            matched.iter().flat_map(|matched| &matched.pairs).any(|pair| pair.new.params.rate.is_some());
        let tests: Vec<Vec<MetricTest>> =
            matched.iter().map(|matched| matched.tests(question, any_fixed_rate)).collect();
        let count = |is_watched| {
            tests.iter().flatten().filter(|test| test.estimate.is_some() && test.is_watched == is_watched).count()
        };
        let criteria = Criteria::new(question.threshold, count(false));
        let watched_criteria = Criteria::of_watched(count(true));

        let mut contests = Vec::new();
        for (matched, tests) in matched.iter().zip(&tests) {
            let Matched { base, new, differences, .. } = matched;
            obstacles.extend_from_slice(&matched.obstacles);
            obstacles.extend(matched.unequal_durability());
            let unmeasured = |metric: &Metric| {
                tests.iter().any(|test| test.metric == *metric && !test.is_watched && !test.is_complete())
            };
            obstacles.extend(
                Metric::all().filter(|metric| question.requires_metrics() && unmeasured(metric)).map(not_measured),
            );
            let changes = tests
                .iter()
                .filter_map(|test| test.change(if test.is_watched { &watched_criteria } else { &criteria }))
                .collect();
            contests.push(Contest { base: base.clone(), new: new.clone(), differences: differences.clone(), changes });
        }

        let mut limits = Vec::new();
        let labels = Labels::of(limited.iter().copied());
        for limit in &question.limits {
            match limit.check(limited, &labels) {
                Ok(checks) => limits.extend(checks),
                Err(metric) => obstacles.push(not_measured(metric)),
            }
        }

        let mut comparison =
            Comparison { outcome: None, threshold_percent: question.threshold, obstacles, warnings, contests, limits };
        let any = |verdict| comparison.changes().any(|change| change.verdict == verdict);
        let regressed = any(Verdict::Regression) || comparison.limits.iter().any(|check| !check.is_met);
        let unclear = any(Verdict::CannotTell);
        // Falling behind a fixed rate must not let a contender pass, but neither does it excuse a regression.
        if !regressed {
            comparison.obstacles.extend(matched.iter().filter_map(Matched::shortfall));
        }
        let is_empty = if question.has_only_limits() {
            comparison.limits.is_empty()
        } else {
            comparison.changes().next().is_none()
        };
        if comparison.obstacles.is_empty() && is_empty {
            comparison.obstacles.push(
                "no two points can be compared: give a second report, or one with two targets or configurations".into(),
            );
        }
        let is_gated = question.threshold.is_some() || !question.limits.is_empty();
        comparison.outcome = is_gated.then_some(match () {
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
        Metric::Transactions | Metric::CommitP50 | Metric::CommitP99 => {
            "it needs --transaction-size or --transaction-interval"
        }
        _ => "choose another --metric",
    };
    format!("{} was not measured in every run: {way_out}", metric.in_words())
}
