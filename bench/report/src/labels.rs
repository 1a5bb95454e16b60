//! Names points by the settings in which they differ.

use crate::{
    Params, Point,
    durability::distinct_waits,
    group_by::group_by,
    settings::{
        ACKS, BATCH_SIZE, BROKER_PREFIX, DURABILITY, IDEMPOTENCE, ISOLATION_LEVEL, LINGER, READ_COMMITTED, REPLAY,
        Setting, TARGET, TRANSACTION_INTERVAL, TRANSACTION_SIZE, UNSET, value_of,
    },
};

/// The settings of some points, split into those that all share and those that tell them apart.
#[derive(Clone, Debug)]
pub struct Labels {
    pub shared: Vec<Setting>,
    pub varying: Vec<String>,
    /// Whether the points' acknowledgements waited for different things, which their durability does not already name.
    pub(crate) names_ack_wait: bool,
}

impl Labels {
    /// Returns labels for points, where the target counts as a setting.
    pub fn of<'a>(points: impl IntoIterator<Item = &'a Point>) -> Labels {
        let points: Vec<&Point> = points.into_iter().collect();
        let mut labels = Labels::of_settings(&points.iter().map(|point| point.settings()).collect::<Vec<_>>());
        let is_as_asked = |point: &&Point| point.params.durability.ack_wait() == Some(point.ack_waited_for);
        let is_named_by_durability = labels.varies(DURABILITY) && points.iter().all(is_as_asked);
        labels.names_ack_wait = distinct_waits(points).len() > 1 && !is_named_by_durability;
        labels
    }

    /// Returns labels for configurations, whichever target they ran on.
    pub fn of_params<'a>(params: impl IntoIterator<Item = &'a Params>) -> Labels {
        Labels::of_settings(&params.into_iter().map(Params::settings).collect::<Vec<_>>())
    }

    pub(crate) fn of_settings(all: &[Vec<Setting>]) -> Labels {
        let first = all.first().into_iter().flatten();
        let shared: Vec<_> = first.filter(|setting| all.iter().all(|one| one.contains(setting))).cloned().collect();
        let mut varying: Vec<String> = Vec::new();
        for setting in all.iter().flatten() {
            if !varying.contains(&setting.name) && !shared.contains(setting) {
                varying.push(setting.name.clone());
            }
        }
        // A replayed shape's name stands for the settings that come with it.
        if all.iter().all(|one| value_of(one, REPLAY) != UNSET) {
            let first_alike = |one| all.iter().find(|first| value_of(first, REPLAY) == value_of(one, REPLAY));
            varying.retain(|name| {
                [REPLAY, TARGET].contains(&name.as_str())
                    || all
                        .iter()
                        .any(|one| first_alike(one).is_some_and(|first| value_of(first, name) != value_of(one, name)))
            });
        }
        // Only acks=all allows idempotence, so where idempotence follows acks it needs no label of its own.
        if all.iter().all(|one| (value_of(one, ACKS) == "all") == (value_of(one, IDEMPOTENCE) == "true")) {
            varying.retain(|name| name != IDEMPOTENCE);
        }
        // Likewise the isolation level needs none where every point has its default.
        if all.iter().all(|one| has_usual_isolation_level(one)) {
            varying.retain(|name| name != ISOLATION_LEVEL);
        }
        varying.sort_by_key(|name| name == TARGET);
        Labels { shared, varying, names_ack_wait: false }
    }

    pub fn varies(&self, name: &str) -> bool {
        self.varying.iter().any(|varying| varying == name)
    }

    /// Returns these labels without the settings `names`.
    pub fn without(&self, names: &[&str]) -> Labels {
        let mut labels = self.clone();
        labels.varying.retain(|name| !names.contains(&name.as_str()));
        labels
    }

    /// Returns these labels with the settings `names` added.
    pub(crate) fn with(mut self, names: &[String]) -> Labels {
        let added: Vec<String> = names.iter().filter(|name| !self.varies(name)).cloned().collect();
        self.varying.extend(added);
        self
    }

    /// Returns the point's value for each varying setting.
    pub fn values(&self, point: &Point) -> Vec<String> {
        let settings = point.settings();
        self.varying.iter().map(|name| value_of(&settings, name).into()).collect()
    }

    /// Returns the varying settings that the point has, or that are at a default which can be typed.
    pub(crate) fn settings_of(&self, point: &Point) -> Vec<Setting> {
        let pairs = self.varying.iter().cloned().zip(self.values(point));
        pairs.filter(|(_, value)| value != UNSET).map(|(name, value)| Setting { name, value }).collect()
    }

    /// Returns a label such as `batch.size=16k partitions=1`, which is empty when nothing varies.
    pub fn label(&self, point: &Point) -> String {
        let pairs = self.varying.iter().zip(self.values(point));
        let goes_without_saying =
            |name: &str| [REPLAY, BATCH_SIZE, LINGER].contains(&name) || name.starts_with(BROKER_PREFIX);
        let telling = pairs.filter(|(name, value)| value != UNSET || !goes_without_saying(name));
        telling.map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
    }

    /// Adds ` (ack: disk)` or the like to the text about `points`, if they agree in it and others of these labels do
    /// not.
    pub(crate) fn with_ack_wait(&self, text: &str, points: &[&Point]) -> String {
        match distinct_waits(points.iter().copied())[..] {
            [wait] if self.names_ack_wait => format!("{text} (ack: {})", wait.name()).trim_start().into(),
            _ => text.into(),
        }
    }

    /// Returns the point's label, with what its acknowledgements waited for where that differs between points.
    pub fn label_with_ack_wait(&self, point: &Point) -> String {
        self.with_ack_wait(&self.label(point), &[point])
    }

    /// Returns the shared settings in one line.
    pub fn shared_line(&self) -> String {
        self.shared.iter().map(Setting::to_string).collect::<Vec<_>>().join(" ")
    }

    /// Groups the points by their label, in order of first appearance.
    pub(crate) fn group<'a>(&self, points: &[&'a Point]) -> Vec<(String, Vec<&'a Point>)> {
        group_by(points.iter().copied(), |point| self.label(point))
    }
}

fn has_usual_isolation_level(settings: &[Setting]) -> bool {
    let has = |name: &str| settings.iter().any(|setting| setting.name == name);
    let has_transactions = has(TRANSACTION_SIZE) || has(TRANSACTION_INTERVAL);
    !has(ISOLATION_LEVEL) || has_transactions == (value_of(settings, ISOLATION_LEVEL) == READ_COMMITTED)
}
