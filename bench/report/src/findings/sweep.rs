//! What the points of one kind show together: the best of them, which target won, and what each setting did.

use super::contrast::Contrast;
use crate::{
    Labels, Metric, Point,
    contenders::Contenders,
    durability::unequal_waits,
    group_by::group_by,
    kind::Kind,
    settings::{
        ABORT_SHARE, BATCH_SIZE, ISOLATION_LEVEL, LINGER, PARTITIONS, RATE, REPLAY, TARGET, TRANSACTION_INTERVAL,
        TRANSACTION_SIZE, value_of,
    },
    statistics::median,
    text::{prefixed, some_of},
    units,
};

const MAX_LISTED: usize = 8;
/// These settings show in the end-to-end latency, and hardly in that of an acknowledgement.
const CONSUMER_SETTINGS: [&str; 9] = [
    "consumers",
    "consumer-sets",
    "group-protocol",
    "member-change",
    "process-time",
    TRANSACTION_SIZE,
    TRANSACTION_INTERVAL,
    ABORT_SHARE,
    ISOLATION_LEVEL,
];

pub struct Sweep<'a> {
    kind: Kind,
    points: Vec<&'a Point>,
    labels: Labels,
    contenders: Contenders<'a>,
}

impl<'a> Sweep<'a> {
    pub fn new(kind: Kind, points: Vec<&'a Point>) -> Self {
        Self { kind, labels: Labels::of(points.iter().copied()), contenders: Contenders::of(&points), points }
    }

    pub fn findings(&self) -> Vec<String> {
        self.best().into_iter().chain(self.contests()).chain(self.effects()).collect()
    }

    fn best(&self) -> Option<String> {
        let metric = self.kind.headline();
        let (lowest, highest) = extremes(&self.points, metric)?;
        let point = self.points[if metric.higher_is_better() { highest } else { lowest }];
        let value = metric.format_with_unit(metric.of(&point.summary)?);
        let place = prefixed(" with ", &self.labels.label_with_ack_wait(point));
        let mib_per_sec = units::number(point.summary.payload_mib_per_sec);
        Some(match self.kind {
            Kind::Saturated => format!("Throughput peaked at {value} ({mib_per_sec} MiB/s){place}."),
            // Different request shapes cannot be ranked, so all of their rates are listed.
            Kind::Replayed => {
                let rate = |point: &&Point| {
                    Some(
                        metric.format(metric.of(&point.summary)?)
                            + &prefixed(" with ", &self.labels.label_with_ack_wait(point)),
                    )
                };
                let rates: Vec<String> = self.points.iter().filter_map(rate).collect();
                return (!self.labels.varies(TARGET))
                    .then(|| format!("Requests a second were {}.", some_of(&rates, MAX_LISTED)));
            }
            Kind::FixedRate => format!(
                "The {}p99 latency was {value}{place}, at {} of {} records/s offered.{}",
                if self.points.len() > 1 { "lowest " } else { "" },
                units::rate(point.summary.records_per_sec),
                units::rate(point.offered_per_sec()?),
                Metric::EndToEndP99
                    .of(&point.summary)
                    .map(|p99| format!(" End to end it was {}.", units::micros(p99)))
                    .unwrap_or_default(),
            ),
        })
    }

    /// Compares each further contender with the first, over the configurations that both ran.
    fn contests(&self) -> Vec<String> {
        self.contenders.all.iter().skip(1).filter_map(|(_, points)| self.contest(points)).collect()
    }

    fn contest(&self, other: &[&Point]) -> Option<String> {
        let metric = self.kind.headline();
        let mut contrasts: Vec<Contrast> =
            other.iter().filter_map(|to| Contrast::new(metric, self.contenders.base_of(to)?, to)).collect();
        let improved = |ratio: f64| (ratio > 1.0) == metric.higher_is_better();
        if !improved(median(contrasts.iter().map(Contrast::ratio))?) {
            contrasts =
                contrasts.iter().filter_map(|contrast| Contrast::new(metric, contrast.to, contrast.from)).collect();
        }
        contrasts.sort_by(|a, b| a.ratio().total_cmp(&b.ratio()));
        let typical = &contrasts[contrasts.len() / 2];
        let winner = self.contenders.name_of(typical.to);
        let loser = self.contenders.name_of(typical.from);
        let clear = Contrast::beyond_noise(&contrasts, contrasts.len());
        let clearly = |better| {
            contrasts
                .iter()
                .zip(&clear)
                .filter(|(contrast, clear)| **clear == Some(true) && improved(contrast.ratio()) == better)
                .count()
        };
        let [lowest, highest] =
            [&contrasts[0], &contrasts[contrasts.len() - 1]].map(|contrast| units::times(contrast.ratio()));
        let configurations = self.contenders.configurations(&self.labels);
        let size = match contrasts.len() {
            1 => format!(
                "{} against {} ({lowest})",
                metric.format_with_unit(typical.after),
                metric.format(typical.before)
            ),
            ..=MAX_LISTED if self.kind == Kind::Replayed => {
                let shape = |contrast: &Contrast| {
                    format!("{} with {}", units::times(contrast.ratio()), configurations.label(contrast.to))
                };
                contrasts.iter().rev().map(shape).collect::<Vec<_>>().join(", ")
            }
            points => format!("{lowest} to {highest} over {points} configurations"),
        };
        let durability = unequal_durability(&contrasts, &self.contenders);
        let certainty = match (clearly(true), clearly(false)) {
            (0, 0) if clear.contains(&Some(false)) => {
                return Some(format!(
                    "In {}, {winner} against {loser} was within the noise: {size}.{durability}",
                    metric.in_words()
                ));
            }
            (0, 0) => String::new(),
            (wins, _) if wins == contrasts.len() => String::new(),
            (wins, 0) => format!(", beyond the noise in {wins}"),
            (wins, losses) => format!(", clearly ahead in {wins} and clearly behind in {losses}"),
        };
        let place = prefixed(" with ", &configurations.label(typical.to));
        let cost = Contrast::new(Metric::BrokerCpu, typical.from, typical.to).map(|cpu| {
            format!(
                " {} took {} of broker CPU per record against {}{place}.",
                if durability.is_empty() { "It" } else { winner },
                units::nanos(cpu.after),
                units::nanos(cpu.before)
            )
        });
        Some(format!(
            "{winner} led {loser} in {}: {size}{certainty}.{durability}{}",
            metric.in_words(),
            cost.unwrap_or_default()
        ))
    }

    /// Returns a sentence for each setting that mattered, and one for those that did not.
    fn effects(&self) -> Vec<String> {
        let load = match self.points.first().and_then(|point| point.params.rate) {
            Some(rate) if !self.labels.varies(RATE) => format!("At {} records/s", units::rate(rate as f64)),
            Some(_) => "At a fixed rate".into(),
            None => "At saturation".into(),
        };
        let mut sentences = Vec::new();
        let mut unclear = Vec::new();
        for setting in self.labels.without(&[TARGET, REPLAY]).varying {
            let Some((contrast, clear)) = self.largest_contrast(&setting) else { continue };
            let metric = contrast.metric;
            let change = units::change(contrast.ratio());
            if clear == Some(false) {
                unclear.push(format!("{setting} (up to {change} in {})", metric.in_words()));
                continue;
            }
            let [from, to] =
                [contrast.from, contrast.to].map(|point| value_of(&point.settings(), &setting).to_string());
            let others = self.labels.without(&[&setting]);
            sentences.push(format!(
                "{load}, {setting} {from} → {to} took {} from {} to {} ({change}){}{}.",
                metric.in_words(),
                metric.format(contrast.before),
                metric.format_with_unit(contrast.after),
                prefixed(" with ", &others.with_ack_wait(&others.label(contrast.to), &[contrast.from, contrast.to])),
                prefixed(": ", &contrast.reasons().join(", and ")),
            ));
        }
        if !unclear.is_empty() {
            sentences.push(format!(
                "{load}, the effect of {} was within the noise of these runs.",
                unclear.join(" and of ")
            ));
        }
        sentences
    }

    /// Returns the largest change that `setting` made with all else equal, preferring one that is beyond the noise.
    fn largest_contrast(&self, setting: &str) -> Option<(Contrast<'_>, Option<bool>)> {
        let has_consumers = self.points.iter().all(|point| point.params.consumers > 0);
        let has_slow_consumers = self.points.iter().all(|point| point.params.process_time_us > 0);
        let metric = match (self.kind, setting) {
            (Kind::FixedRate, _) if CONSUMER_SETTINGS.contains(&setting) && has_consumers => Metric::EndToEndP99,
            (Kind::FixedRate, PARTITIONS) if has_slow_consumers => Metric::EndToEndP99,
            (Kind::FixedRate, PARTITIONS) => Metric::RecordsPerBatch,
            // The median shows a wait that every record shares, and a stall does not move it.
            (Kind::FixedRate, LINGER | BATCH_SIZE) => Metric::P50,
            (kind, _) => kind.headline(),
        };
        let slices = self.labels.without(&[setting]).group(&self.points);
        let contrasts = slices.iter().filter_map(|(_, slice)| {
            let (lowest, highest) = extremes(slice, metric).filter(|(lowest, highest)| lowest != highest)?;
            Contrast::new(metric, slice[lowest.min(highest)], slice[lowest.max(highest)])
        });
        let contrasts: Vec<Contrast> = contrasts.collect();
        // The contrast is the largest of many, so it is corrected for all the pairs that could have been chosen.
        let tests = slices.iter().map(|(_, slice)| slice.len() * (slice.len() - 1) / 2).sum();
        let clear = Contrast::beyond_noise(&contrasts, tests);
        contrasts.into_iter().zip(clear).max_by(|a, b| a.1.cmp(&b.1).then(a.0.factor().total_cmp(&b.0.factor())))
    }
}

/// Returns a sentence for each way in which two targets' acknowledgements waited for different things.
fn unequal_durability(contrasts: &[Contrast], contenders: &Contenders) -> String {
    let unequal = contrasts.iter().filter_map(|contrast| Some((unequal_waits(contrast.to, contrast.from)?, contrast)));
    let mut sentences = String::new();
    for ((winner_wait, loser_wait), alike) in group_by(unequal, |(waits, _)| *waits) {
        let (_, contrast) = alike[0];
        let opening = if alike.len() == contrasts.len() {
            "Acknowledgements".into()
        } else {
            format!("In {} of the {} configurations, acknowledgements", alike.len(), contrasts.len())
        };
        sentences += &format!(
            " {opening} waited for {} on {}, and for {} on {}.",
            winner_wait.in_words(),
            contenders.name_of(contrast.to),
            loser_wait.in_words(),
            contenders.name_of(contrast.from),
        );
    }
    sentences
}

/// Returns the indexes in `points` at which the metric is lowest and highest.
fn extremes(points: &[&Point], metric: Metric) -> Option<(usize, usize)> {
    let values = || points.iter().enumerate().filter_map(|(index, point)| Some((index, metric.of(&point.summary)?)));
    Some((values().min_by(|a, b| a.1.total_cmp(&b.1))?.0, values().max_by(|a, b| a.1.total_cmp(&b.1))?.0))
}
