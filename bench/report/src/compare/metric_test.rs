//! The statistical test of one metric at one pair of points.

use super::{
    matching::{Matched, Pair},
    question::Question,
    result::Change,
    verdict::Criteria,
};
use crate::{
    Labels, Metric,
    group_by::group_by,
    kind::Kind,
    settings::{RATE, REPLAY, TARGET},
    statistics::{Estimate, share_noise, typical},
    text::some_of,
    units,
};

/// At a fixed rate, a contender that delivers less than this share of the base's records did less work.
const EQUAL_WORK: f64 = 0.9;

pub struct MetricTest<'a> {
    pair: &'a Pair<'a>,
    label: String,
    pub metric: Metric,
    /// Whether this is one of the latencies that a gate only watches for a large regression.
    pub is_watched: bool,
    /// There is no estimate when one side never measured the metric.
    pub estimate: Option<Estimate>,
}

impl Matched<'_> {
    pub fn tests(&self, question: &Question, any_fixed_rate: bool) -> Vec<MetricTest<'_>> {
        let mut tests = Vec::new();
        for (pair, label) in self.labelled() {
            let watched = question.watched_latencies(pair.new);
            for metric in question.metrics_for(pair.new, any_fixed_rate).into_iter().chain(watched.iter().copied()) {
                let estimate = if pair.same_report { Estimate::interleaved } else { Estimate::independent };
                let estimate = estimate(&metric.samples(pair.base), &metric.samples(pair.new));
                tests.push(MetricTest {
                    pair,
                    label: label.clone(),
                    metric,
                    is_watched: watched.contains(&metric),
                    estimate,
                });
            }
        }
        // A gate does not assume that its points are equally noisy.
        if question.threshold.is_none() {
            for (_, alike) in group_by(&mut tests, |test| (Kind::of(&test.pair.new.params), test.metric)) {
                share_noise(alike.into_iter().filter_map(|test| test.estimate.as_mut()));
            }
        }
        tests
    }

    /// Describes where the contender fell behind a fixed rate that its base kept up with.
    pub fn shortfall(&self) -> Option<String> {
        let mut behind = Vec::new();
        for (Pair { base, new, .. }, label) in self.labelled() {
            let (before, after) = (base.summary.records_per_sec, new.summary.records_per_sec);
            if new.params.rate.is_some() && new.params.rate == base.params.rate && after < before * EQUAL_WORK {
                behind.push(
                    format!("{label} {} against {} records/s", units::rate(after), units::rate(before)).trim().into(),
                );
            }
        }
        (!behind.is_empty())
            .then(|| format!("{} did not keep up with the fixed rate ({})", self.new, some_of(&behind, 3)))
    }

    /// Returns the pairs kind by kind, each with the label that tells it from the others.
    fn labelled(&self) -> Vec<(&Pair<'_>, String)> {
        let kinds = group_by(&self.pairs, |pair| Kind::of(&pair.new.params));
        let mut labelled = Vec::new();
        for (kind, pairs) in &kinds {
            let mut labels = Labels::of(pairs.iter().map(|pair| pair.new)).without(&[TARGET]).with(&self.varied);
            if kinds.len() > 1 {
                labels = labels.with(&[if *kind == Kind::Replayed { REPLAY } else { RATE }.into()]);
            }
            labelled.extend(pairs.iter().map(|&pair| (pair, labels.label(pair.new))));
        }
        labelled
    }
}

impl MetricTest<'_> {
    /// Returns whether every run of both sides measured the metric.
    pub fn is_complete(&self) -> bool {
        let points = [self.pair.base, self.pair.new];
        self.estimate.is_some() && points.iter().all(|point| self.metric.samples(point).len() == point.runs.len())
    }

    pub fn change(&self, criteria: &Criteria) -> Option<Change> {
        let estimate = self.estimate?;
        let level = |point| typical(&self.metric.samples(point));
        let percent = |offset: f64| (estimate.log + offset).exp_m1() * 100.0;
        let (verdict, repeats_needed) = criteria.verdict(self.metric, &estimate);
        Some(Change {
            point: self.label.clone(),
            settings: self.pair.new.settings().into_iter().map(|setting| (setting.name, setting.value)).collect(),
            metric: self.metric,
            base: level(self.pair.base)?,
            new: level(self.pair.new)?,
            change_percent: percent(0.0),
            interval_percent: criteria.margin(&estimate).map(|margin| (percent(-margin), percent(margin))),
            runs: estimate.runs,
            paired: estimate.paired,
            limit_percent: criteria.limit_percent(),
            verdict,
            repeats_needed,
            base_ack_waited_for: self.pair.base.ack_wait(),
            new_ack_waited_for: self.pair.new.ack_wait(),
        })
    }
}
