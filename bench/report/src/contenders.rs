//! Decides what is compared with what. A contender is a target. Beside a target that has no broker settings, such as a
//! running Kafka, each variant of another target's settings is a contender of its own.

use crate::{
    Labels, Params, Point,
    group_by::group_by,
    printable,
    settings::{BROKER_PREFIX, TARGET},
    text::prefixed,
};

pub struct Contenders<'a> {
    /// Each contender's name and points. The first is the base.
    pub all: Vec<(String, Vec<&'a Point>)>,
    has_variants: bool,
}

impl<'a> Contenders<'a> {
    pub fn of(points: &[&'a Point]) -> Self {
        let mut targets: Vec<Vec<&Point>> =
            group_by(points.iter().copied(), |point| &point.target).into_iter().map(|(_, points)| points).collect();
        let has_variants = !is_plain(points) && targets.iter().any(|points| is_plain(points));
        if has_variants {
            targets.sort_by_key(|points| !is_plain(points));
        }
        let named = |points: Vec<&'a Point>| {
            let name = printable(&points[0].target);
            if has_variants { variants(&name, &points) } else { vec![(name, points)] }
        };
        Self { all: targets.into_iter().flat_map(named).collect(), has_variants }
    }

    pub fn index_of(&self, point: &Point) -> usize {
        let has_it = |(_, points): &(String, Vec<&Point>)| points.iter().any(|known| std::ptr::eq(*known, point));
        self.all.iter().position(has_it).unwrap_or_default()
    }

    pub fn name_of(&self, point: &Point) -> &str {
        &self.all[self.index_of(point)].0
    }

    /// Returns the base's point with the same configuration, if there are several contenders.
    pub fn base_of(&self, point: &Point) -> Option<&'a Point> {
        let [(_, base), _, ..] = &self.all[..] else { return None };
        let broker_config = if self.has_variants { Default::default() } else { point.params.broker_config.clone() };
        let params = Params { broker_config, ..point.params.clone() };
        base.iter().copied().find(|base| base.params == params)
    }

    /// Returns the labels without the settings that a contender's name stands for.
    pub fn configurations(&self, labels: &Labels) -> Labels {
        let mut labels = labels.without(&[TARGET]);
        labels.varying.retain(|name| !(self.has_variants && name.starts_with(BROKER_PREFIX)));
        labels
    }
}

/// Returns whether none of the points has a broker setting.
pub fn is_plain(points: &[&Point]) -> bool {
    points.iter().all(|point| point.params.broker_config.is_empty())
}

/// Splits one target's points by their broker settings, and names each part after those that differ.
pub fn variants<'a>(target: &str, points: &[&'a Point]) -> Vec<(String, Vec<&'a Point>)> {
    let mut labels = Labels::of(points.iter().copied());
    labels.varying.retain(|name| name.starts_with(BROKER_PREFIX));
    let named = |(label, points): (String, _)| {
        (format!("{target}{}", prefixed(" ", &label.replace(BROKER_PREFIX, ""))), points)
    };
    labels.group(points).into_iter().map(named).collect()
}
