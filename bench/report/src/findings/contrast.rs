//! One metric at two points that differ in one setting: whether it really moved, and what moved with it.

use crate::{
    BatchesLeft, Metric, Point,
    durability::unequal_waits,
    statistics::{Estimate, RISK, share_noise},
    units,
};

/// A figure explains a difference only if it moved by this factor itself.
const NOTABLE: f64 = 1.15;

pub struct Contrast<'a> {
    pub metric: Metric,
    pub from: &'a Point,
    pub to: &'a Point,
    pub before: f64,
    pub after: f64,
    estimate: Estimate,
}

impl<'a> Contrast<'a> {
    pub fn new(metric: Metric, from: &'a Point, to: &'a Point) -> Option<Contrast<'a>> {
        let estimate = Estimate::interleaved(&metric.samples(from), &metric.samples(to))?;
        Some(Contrast { metric, from, to, before: metric.of(&from.summary)?, after: metric.of(&to.summary)?, estimate })
    }

    pub fn ratio(&self) -> f64 {
        self.after / self.before
    }

    pub fn factor(&self) -> f64 {
        self.ratio().max(self.ratio().recip())
    }

    fn is_better(&self) -> bool {
        (self.after > self.before) == self.metric.higher_is_better()
    }

    /// Returns whether each contrast is beyond the noise, as one of `tests` two-sided tests. A single run gives `None`.
    pub fn beyond_noise(contrasts: &[Contrast], tests: usize) -> Vec<Option<bool>> {
        let mut estimates: Vec<Estimate> = contrasts.iter().map(|contrast| contrast.estimate).collect();
        share_noise(&mut estimates);
        let differs = |estimate: &Estimate| Some(estimate.log.abs() > estimate.margin(RISK / 2.0 / tests as f64)?);
        estimates.iter().map(differs).collect()
    }

    /// Returns the explaining figures that moved with the metric.
    pub fn reasons(&self) -> Vec<String> {
        let moved = |metric: Metric| {
            // A figure that got worse does not explain one that got better.
            let explains =
                |contrast: &Contrast| contrast.factor() >= NOTABLE && contrast.is_better() == self.is_better();
            let contrast = Contrast::new(metric, self.from, self.to).filter(explains)?;
            Some(format!(
                "{} went from {} to {}",
                metric.in_words(),
                metric.format(contrast.before),
                metric.format(contrast.after)
            ))
        };
        let reasons = match self.metric {
            _ if self.factor() < NOTABLE => [None, None],
            // The producer's waits do not explain what consumers do.
            Metric::EndToEndP99 => [None, None],
            Metric::RecordsPerBatch => [self.why_batches_left(), moved(Metric::BrokerCpu)],
            Metric::Throughput | Metric::Requests => [moved(Metric::RecordsPerBatch), moved(Metric::BrokerCpu)],
            _ => [self.wait_that_moved(), self.why_batches_left()],
        };
        let durability = unequal_waits(self.from, self.to).map(|(before, after)| {
            format!("acknowledgements waited for {} in place of {}", after.in_words(), before.in_words())
        });
        [durability].into_iter().chain(reasons).flatten().collect()
    }

    fn why_batches_left(&self) -> Option<String> {
        let (reason, percent) = self.to.summary.detail.batches_left?.commonest()?;
        let how = match reason {
            "full" => "were full",
            "linger" => "had waited for linger.ms",
            "commit" => "ended a transaction",
            _ => "left for lack of buffer.memory",
        };
        Some(format!("{percent:.0}% of the batches that then set off a send {how}"))
    }

    fn wait_that_moved(&self) -> Option<String> {
        let (from, to) = (self.from.summary.detail.latency_split_us?, self.to.summary.detail.latency_split_us?);
        let parts = [
            ("lag behind the schedule", from.schedule_lag, to.schedule_lag),
            ("wait in a batch", from.batch_wait, to.batch_wait),
            ("round trip", from.round_trip, to.round_trip),
        ];
        let along = |(_, before, after): &(&str, f64, f64)| (after - before) * (self.after - self.before);
        let (part, before, after) =
            parts.into_iter().filter(|part| along(part) > 0.0).max_by(|a, b| along(a).total_cmp(&along(b)))?;
        Some(format!("the mean {part} went from {} to {}", units::micros(before), units::micros(after)))
    }
}

impl BatchesLeft {
    /// Returns the commonest reason for a send in a word, and its share in percent. A batch that was pulled along had
    /// no reason of its own, and is not counted.
    pub(crate) fn commonest(&self) -> Option<(&'static str, f64)> {
        let reasons =
            [("full", self.full), ("linger", self.linger), ("memory", self.memory), ("commit", self.transaction_end)];
        let total: f64 = reasons.iter().map(|(_, count)| *count as f64).sum();
        let (reason, count) = reasons.into_iter().max_by_key(|(_, count)| *count)?;
        (count > 0).then(|| (reason, 100.0 * count as f64 / total))
    }
}
