//! Absolute limits, such as a p99 of at most 20 ms, which need no base to compare with.

use serde::Serialize;

use crate::{
    Labels, Metric, Point, printable,
    table::{Column, Table},
};

/// A bound on a metric, in the report's units.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Limit {
    pub metric: Metric,
    pub bound: f64,
    pub is_maximum: bool,
}

/// One limit at one point. The value is that of the point's summary.
#[derive(Debug, Serialize)]
pub struct LimitCheck {
    pub point: String,
    #[serde(flatten)]
    pub limit: Limit,
    pub value: f64,
    pub is_met: bool,
}

impl Limit {
    pub fn maximum(text: &str) -> Result<Limit, String> {
        Limit::parse(text, true)
    }

    pub fn minimum(text: &str) -> Result<Limit, String> {
        Limit::parse(text, false)
    }

    fn parse(text: &str, is_maximum: bool) -> Result<Limit, String> {
        let (metric, bound) =
            text.split_once('=').ok_or("expected METRIC=VALUE, such as p99=20ms or throughput=50k")?;
        let metric: Metric = metric.parse()?;
        let bound = bound.trim();
        let time =
            || humantime::parse_duration(bound).map_err(|_| format!("{} is no time, such as 20ms", printable(bound)));
        let bound = match metric {
            _ if metric.is_latency() => time()?.as_nanos() as f64 / 1e3,
            Metric::BrokerCpu | Metric::ClientCpu => time()?.as_nanos() as f64,
            _ => count(bound).ok_or_else(|| format!("{} is no number, such as 50000 or 50k", printable(bound)))?,
        };
        Ok(Limit { metric, bound, is_maximum })
    }

    /// Checks the points that the limit applies to. The error is the metric, if one of them did not measure it.
    pub(super) fn check(self, points: &[&Point], labels: &Labels) -> Result<Vec<LimitCheck>, Metric> {
        // Latency at saturation is queueing, and throughput at a fixed rate is that rate. Each is judged only where
        // there is no other.
        let is_meaningful = |point: &&Point| match self.metric {
            metric if metric.is_latency() => point.params.rate.is_some(),
            Metric::Throughput | Metric::Requests | Metric::Consumed | Metric::Transactions => {
                point.params.rate.is_none()
            }
            _ => true,
        };
        // A scenario may set points without transactions beside those that have them.
        let is_of_transactions = matches!(self.metric, Metric::Transactions | Metric::CommitP50 | Metric::CommitP99);
        let mut points = points.to_vec();
        if is_of_transactions && points.iter().any(|point| point.params.has_transactions()) {
            points.retain(|point| point.params.has_transactions());
        }
        let has_meaningful = points.iter().any(is_meaningful);
        let check = |point: &Point| {
            let value = self.metric.of(&point.summary).ok_or(self.metric)?;
            let is_met = if self.is_maximum { value <= self.bound } else { value >= self.bound };
            Ok(LimitCheck { point: labels.label(point), limit: self, value, is_met })
        };
        points.iter().copied().filter(|point| !has_meaningful || is_meaningful(point)).map(check).collect()
    }
}

fn count(text: &str) -> Option<f64> {
    let text = text.to_lowercase();
    let scaled = [("k", 1e3), ("m", 1e6), ("", 1.0)]
        .into_iter()
        .find_map(|(unit, factor)| Some((text.strip_suffix(unit)?, factor)));
    let (digits, factor) = scaled?;
    digits.parse().ok().map(|number: f64| number * factor).filter(|number| number.is_finite() && *number > 0.0)
}

pub(super) fn table(checks: &[LimitCheck]) -> Option<Table> {
    let column = |heading, cell: fn(&LimitCheck) -> String| {
        Column::figures(heading, checks, |check| Some(cell(check)).filter(|text| !text.is_empty()))
    };
    let words = |heading, cell| Column { numeric: false, ..column(heading, cell) };
    (!checks.is_empty()).then(|| {
        Table::of_filled([
            words("point", |check| check.point.clone()),
            words("metric", |check| check.limit.metric.name().into()),
            column("all runs", |check| check.limit.metric.format(check.value)),
            column("limit", |LimitCheck { limit, .. }| {
                format!(
                    "{} {}",
                    if limit.is_maximum { "at most" } else { "at least" },
                    limit.metric.format(limit.bound)
                )
            }),
            words("verdict", |check| if check.is_met { "pass" } else { "FAIL" }.into()),
        ])
    })
}
