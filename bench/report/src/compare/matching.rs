//! Which point is compared with which, and what stands in the way.

use std::collections::BTreeSet;

use super::result::Difference;
use crate::{
    AckWait, Labels, NamedReport, Point, Report, Setting,
    contenders::{is_plain, variants},
    durability::unequal_waits,
    group_by::group_by,
    kind::Kind,
    printable,
    settings::{BROKER_PREFIX, DURABILITY, ISOLATION_LEVEL, TARGET, value_of},
    text::some_of,
    units,
};

pub struct Pair<'a> {
    pub base: &'a Point,
    pub new: &'a Point,
    pub same_report: bool,
}

/// A contender and its base, before any statistics.
#[derive(Default)]
pub struct Matched<'a> {
    pub base: String,
    pub new: String,
    pub pairs: Vec<Pair<'a>>,
    /// The settings that are the subject of the comparison.
    pub varied: Vec<String>,
    pub differences: Vec<Difference>,
    pub obstacles: Vec<String>,
}

impl Matched<'_> {
    /// Returns a line for each way in which the sides are known to have waited for different things.
    pub fn unequal_durability(&self) -> Vec<String> {
        let known = self.unequal_waits().into_iter().filter(|(base, new)| ![*base, *new].contains(&AckWait::Unknown));
        let line = |(base, new): (AckWait, AckWait)| {
            format!(
                "{} and {} differ in durability: acknowledgements waited for {} against {}",
                self.base,
                self.new,
                base.in_words(),
                new.in_words()
            )
        };
        known.map(line).collect()
    }

    /// Returns a warning if only one side is known to have waited for something.
    pub fn uncertain_durability(&self) -> Option<String> {
        let is_uncertain = self.unequal_waits().iter().any(|(base, new)| [*base, *new].contains(&AckWait::Unknown));
        is_uncertain.then(|| {
            format!(
                "{} and {} may differ in durability: one of them does not say what its acknowledgements waited for",
                self.base, self.new
            )
        })
    }

    fn unequal_waits(&self) -> BTreeSet<(AckWait, AckWait)> {
        self.pairs.iter().filter_map(|pair| unequal_waits(pair.base, pair.new)).collect()
    }
}

/// The points of one target in one report.
struct Side<'a> {
    name: String,
    target: &'a str,
    report: &'a Report,
    points: Vec<&'a Point>,
}

/// Matches each target of `new` with the one of the same name in `base`, or with the only one there.
pub fn between<'a>(base: &'a NamedReport, new: &'a NamedReport) -> Vec<Matched<'a>> {
    let named_sides = |named: &'a NamedReport| {
        let mut sides = sides(&named.report);
        let file = printable(&named.name);
        let several = sides.len() > 1;
        for side in &mut sides {
            side.name = if several { format!("{} in {file}", side.name) } else { file.clone() };
        }
        sides
    };
    let bases = named_sides(base);
    let news = named_sides(new);
    let meets = |base: &Side, new: &Side| bases.len() == 1 || base.target == new.target;
    let mut matched = Vec::new();
    for base in &bases {
        matched.extend(news.iter().filter(|new| meets(base, new)).flat_map(|new| match_targets(base, new)));
        if !news.iter().any(|new| meets(base, new)) {
            let obstacles =
                vec![format!("{} has no points for {}: targets are matched by name", printable(&new.name), base.name)];
            matched.push(Matched {
                base: base.name.clone(),
                new: printable(&new.name),
                obstacles,
                ..Matched::default()
            });
        }
    }
    matched
}

pub fn within<'a>(
    NamedReport { report, .. }: &'a NamedReport,
    baseline: &[String],
) -> Result<Vec<Matched<'a>>, String> {
    // A cluster is named after its addresses, with commas between them.
    let chosen = match find_setting(report, &baseline.join(",")) {
        Ok(whole) => vec![whole],
        Err(_) => baseline.iter().map(|typed| find_setting(report, typed)).collect::<Result<_, _>>()?,
    };
    let mut sides = sides(report);
    match chosen.as_slice() {
        [] if sides.len() > 1 => {}
        [only] if only.name == TARGET => sides.sort_by_key(|side| side.name != only.value),
        [] => {
            return Ok(Kind::ALL.into_iter().filter_map(|kind| against_first(&kind.select(&report.points))).collect());
        }
        _ => return Ok(vec![against_chosen(&report.points.iter().collect::<Vec<_>>(), &chosen)]),
    }
    Ok(sides[1..].iter().flat_map(|new| match_targets(&sides[0], new)).collect())
}

/// Returns the points of each target, in the order of the report's targets.
fn sides(report: &Report) -> Vec<Side<'_>> {
    let mut groups = group_by(&report.points, |point| point.target.as_str());
    // A target that never ran gets an empty side, so that it does not go unnoticed.
    let idle = report.targets.iter().filter(|target| report.points.iter().all(|point| point.target != target.name));
    if report.targets.len() > 1 {
        groups.extend(idle.map(|target| (target.name.as_str(), Vec::new())));
    }
    groups.sort_by_key(|(name, _)| report.targets.iter().position(|target| target.name == *name));
    groups.into_iter().map(|(target, points)| Side { name: printable(target), target, report, points }).collect()
}

/// Matches two targets. If only one has broker settings, each of its variants is matched with the other by itself.
fn match_targets<'a>(base: &Side<'a>, new: &Side<'a>) -> Vec<Matched<'a>> {
    let split = |side: &Side<'a>| -> Vec<Side<'a>> {
        variants(&side.name, &side.points).into_iter().map(|(name, points)| Side { name, points, ..*side }).collect()
    };
    let [bases, news] = [base, new].map(split);
    // One target with one more setting than before is a changed measurement, and not a contest.
    let is_contest = base.target != new.target || bases.len() + news.len() > 2;
    if is_plain(&base.points) == is_plain(&new.points) || !is_contest || bases.is_empty() || news.is_empty() {
        return vec![match_sides(base, new, false)];
    }
    bases.iter().flat_map(|base| news.iter().map(|new| match_sides(base, new, true))).collect()
}

/// Pairs equal configurations, leaving aside any setting that has one value throughout each side.
fn match_sides<'a>(base: &Side<'a>, new: &Side<'a>, may_differ_in_broker_settings: bool) -> Matched<'a> {
    let [base_labels, new_labels] =
        [base, new].map(|side| Labels::of_params(side.points.iter().map(|point| &point.params)));
    let mut differences = differences(&base_labels.shared, &new_labels.shared);
    differences.retain(|Difference { name, .. }| !base_labels.varies(name) && !new_labels.varies(name));
    if base.points.is_empty() || new.points.is_empty() {
        differences.clear();
    }
    let identity = |point: &Point| {
        let mut settings = point.params.settings();
        settings.retain(|setting| differences.iter().all(|difference| difference.name != setting.name));
        (Kind::of(&point.params), settings)
    };

    let mut unmatched: Vec<_> = new.points.iter().map(|&point| (identity(point), point)).collect();
    let mut pairs = Vec::new();
    let mut missing = Vec::new();
    for &point in &base.points {
        let wanted = identity(point);
        match unmatched.iter().position(|(identity, _)| *identity == wanted) {
            Some(index) => pairs.push(Pair {
                base: point,
                new: unmatched.remove(index).1,
                same_report: std::ptr::eq(base.report, new.report),
            }),
            None => missing.push(point),
        }
    }

    let sides = format!("{} and {}", base.name, new.name);
    // What the acknowledgements really waited for is compared in place of what was asked for.
    let is_fair = |name: &str| name == DURABILITY || (may_differ_in_broker_settings && name.starts_with(BROKER_PREFIX));
    let unfair = differences.iter().filter(|difference| !is_fair(&difference.name));
    let mut obstacles: Vec<String> = unfair.map(|difference| unequal(difference, &sides)).collect();
    if pairs.is_empty() {
        obstacles.push(format!("{sides} have no point in common: run both with the same flags"));
    } else if !missing.is_empty() {
        let labels: Vec<String> = missing.iter().map(|point| base_labels.label(point)).collect();
        obstacles.push(format!(
            "{} lacks {} of the base ({})",
            new.name,
            units::counted(missing.len(), "point"),
            some_of(&labels, 3)
        ));
    }
    let facts = |side: &Side| [side.report.machine_facts(), side.report.target_facts(side.target)].concat();
    differences.extend(self::differences(&facts(base), &facts(new)));
    Matched { base: base.name.clone(), new: new.name.clone(), pairs, varied: Vec::new(), differences, obstacles }
}

fn against_first<'a>(points: &[&'a Point]) -> Option<Matched<'a>> {
    let labels = Labels::of(points.iter().copied());
    let chosen = labels.settings_of(points.first()?);
    let pairs: Vec<Pair> = points[1..].iter().map(|new| Pair { base: points[0], new, same_report: true }).collect();
    (!pairs.is_empty()).then(|| configurations(&chosen, pairs))
}

/// Matches each point with the one that has the `chosen` settings and is otherwise the same.
fn against_chosen<'a>(points: &[&'a Point], chosen: &[Setting]) -> Matched<'a> {
    let names: Vec<&str> = chosen.iter().map(|setting| setting.name.as_str()).collect();
    let mut pairs = Vec::new();
    for (_, alike) in Labels::of(points.iter().copied()).without(&names).group(points) {
        let is_base =
            |point: &&Point| chosen.iter().all(|setting| value_of(&point.settings(), &setting.name) == setting.value);
        let (bases, others): (Vec<&Point>, Vec<&Point>) = alike.into_iter().partition(is_base);
        if let Some(&base) = bases.first() {
            let others = others.into_iter().filter(|new| Kind::of(&new.params) == Kind::of(&base.params));
            pairs.extend(others.map(|new| Pair { base, new, same_report: true }));
        }
    }
    configurations(chosen, pairs)
}

/// Matches configurations. Their tuning may differ, but a difference in durability or workload is an obstacle.
fn configurations<'a>(base: &[Setting], pairs: Vec<Pair<'a>>) -> Matched<'a> {
    let all = pairs.iter().flat_map(|pair| differences(&pair.base.settings(), &pair.new.settings()));
    let mut varied = group_by(all, |difference| difference.name.clone());
    // An isolation level that only follows from having transactions is no difference of its own.
    if !Labels::of(pairs.iter().flat_map(|pair| [pair.base, pair.new])).varies(ISOLATION_LEVEL) {
        varied.retain(|(name, _)| name != ISOLATION_LEVEL);
    }
    let unfair = varied.iter().filter(|(name, _)| is_durability(name) || is_workload(name));
    Matched {
        base: base.iter().map(Setting::to_string).collect::<Vec<_>>().join(" "),
        new: "other configurations".into(),
        obstacles: unfair.map(|(_, differences)| unequal(&differences[0], "the configurations")).collect(),
        varied: varied.into_iter().map(|(name, _)| name).collect(),
        differences: Vec::new(),
        pairs,
    }
}

/// Finds the setting that `typed` means, spelt as a flag, a Kafka property or a label.
fn find_setting(report: &Report, typed: &str) -> Result<Setting, String> {
    let (name, value) =
        typed.split_once('=').map_or((TARGET, typed.trim()), |(name, value)| (name.trim(), value.trim()));
    let plain = |name: &str| name.rsplit(':').next().unwrap_or(name).replace(['-', '_'], ".");
    let as_size = value.parse().map(units::size).ok();
    let labels = Labels::of(&report.points);
    let choices = report.points.iter().flat_map(|point| labels.settings_of(point));
    let choices: Vec<Setting> = group_by(choices, Setting::clone).into_iter().map(|(setting, _)| setting).collect();
    let fits = |setting: &&Setting| {
        plain(&setting.name) == plain(name) && (setting.value == value || Some(&setting.value) == as_size.as_ref())
    };
    choices.iter().find(fits).cloned().ok_or_else(|| {
        let choices: Vec<String> = choices.iter().map(Setting::to_string).collect();
        let way_out = if choices.is_empty() {
            "Its points are all alike".into()
        } else {
            format!("Choose from {}", some_of(&choices, 20))
        };
        format!("--baseline {} picks out no point of the report. {way_out}", printable(typed))
    })
}

fn differences(base: &[Setting], new: &[Setting]) -> Vec<Difference> {
    let names = group_by(base.iter().chain(new), |setting| &setting.name).into_iter().map(|(name, _)| name);
    let all = names.map(|name| Difference {
        name: name.clone(),
        base: value_of(base, name).into(),
        new: value_of(new, name).into(),
    });
    all.filter(|difference| difference.base != difference.new).collect()
}

fn unequal(Difference { name, base, new }: &Difference, sides: &str) -> String {
    let aspect = if is_durability(name) {
        "durability"
    } else if is_workload(name) {
        "workload"
    } else {
        "settings"
    };
    format!("{sides} differ in {aspect}: {name} is {base} against {new}")
}

fn is_durability(name: &str) -> bool {
    ["acks", "replication-factor"].contains(&name)
        || name.contains("flush.")
        || name.ends_with("write.caching")
        || name.ends_with("min.insync.replicas")
}

fn is_workload(name: &str) -> bool {
    [
        "replay",
        "rate",
        "steps",
        "burst",
        "record-size",
        "keys",
        "key-distribution",
        "key-field",
        "arrivals",
        "payload",
        "consumer-sets",
        "member-change",
        "process-time",
        "transaction-size",
        "transaction-interval",
        "abort-share",
        "isolation-level",
        "backlog",
        "cold-reads",
        "cold-reader",
        "failover",
    ]
    .contains(&name)
}
