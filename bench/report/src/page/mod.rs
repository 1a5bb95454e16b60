//! One self-contained HTML page for any number of reports.

mod chart;
mod charts;
mod draw;
mod panels;
mod trend_charts;

use serde::Serialize;

use self::chart::Chart;
use crate::{
    NamedReport, Point, Report, Setting,
    compare::{Comparison, Question},
    disk, findings,
    kind::Kind,
    printable,
    table::Table,
    tables,
    trend::Trend,
    units,
};

/// Of more reports than this, only the trend has all. Its oldest and its latest are the contenders on the rest of the
/// page.
const MAX_CONTENDERS: usize = 4;

#[derive(Serialize)]
struct Page {
    title: String,
    byline: Vec<String>,
    faulty: bool,
    findings: Vec<String>,
    warnings: Vec<String>,
    sections: Vec<Section>,
    further_tables: Vec<(String, Table)>,
    comparison: Option<Contests>,
    environment: Vec<Facts>,
}

#[derive(Serialize)]
struct Section {
    id: String,
    title: String,
    charts: Vec<Chart>,
    results: Table,
    explanations: Option<Table>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Contests {
    tables: Vec<(String, Table)>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Facts {
    title: String,
    facts: Vec<(String, String)>,
}

/// Renders a page that needs no network and no script. With several reports, each is a contender in the same charts.
pub fn render_page(all_reports: &[NamedReport]) -> String {
    let trend = Trend::of(all_reports);
    let reports = &match trend.as_ref().map(|trend| &trend.reports[..]) {
        Some([oldest, .., latest]) if all_reports.len() > MAX_CONTENDERS => vec![(*oldest).clone(), (*latest).clone()],
        _ => all_reports.to_vec(),
    };
    let names: Vec<String> = reports.iter().map(|named| printable(&named.name)).collect();
    let merged = NamedReport { name: "this report".into(), report: NamedReport::merge(reports) };
    let report = &merged.report;
    let disk_points = || reports.iter().flat_map(|named| &named.report.disk_points);
    let runs: Vec<usize> =
        report.points.iter().map(|point| point.runs.len()).chain(disk_points().map(|point| point.runs.len())).collect();
    let started = reports.iter().map(|named| printable(&named.report.started_at)).filter(|time| !time.is_empty()).min();
    let byline =
        [printable(&report.name), units::counted(runs.len(), "point"), units::counted(runs.iter().sum(), "run")];
    let kinds = Kind::ALL.into_iter().filter_map(|kind| section(kind, report));
    let disks = reports
        .iter()
        .zip(1..)
        .filter_map(|(named, number)| disk_section(named, (reports.len() > 1).then_some(number)));
    let page = Page {
        title: names.join(if reports.len() < all_reports.len() { " to " } else { ", " }),
        byline: byline.into_iter().chain(started).filter(|part| !part.is_empty()).collect(),
        faulty: !report.faults().is_empty(),
        findings: findings(report).into_iter().chain(trend.iter().flat_map(Trend::findings)).collect(),
        warnings: [tables::warnings(&report.points), disk::warnings(disk_points())].concat(),
        sections: trend.iter().map(|trend| trend_section(trend, reports.len())).chain(kinds).chain(disks).collect(),
        further_tables: tables::further_tables(&report.points),
        comparison: contests(&merged),
        environment: reports.iter().flat_map(|named| environment(named, reports.len() > 1)).collect(),
    };
    // The `.html` in the template's name turns escaping on.
    let templates = minijinja::Environment::new();
    templates.render_named_str("page.html", include_str!("page.html"), page).expect("the template fits `Page`")
}

fn section(kind: Kind, report: &Report) -> Option<Section> {
    let points: Vec<&Point> = kind.select(&report.points);
    let (id, charts) = match kind {
        _ if points.is_empty() => return None,
        Kind::Saturated => ("throughput", charts::saturated(&points)),
        Kind::FixedRate => ("latency", charts::fixed_rate(&points, &Kind::Saturated.select(&report.points))),
        Kind::Replayed => ("replay", charts::replayed(&points)),
    };
    Some(Section {
        id: id.into(),
        title: kind.title().into(),
        charts,
        results: tables::results(kind, &points),
        explanations: Some(tables::explanations(&points)),
        notes: tables::notes(kind, &points),
    })
}

fn trend_section(trend: &Trend, contenders: usize) -> Section {
    let note = "The rest of this page sets the latest report against the oldest.";
    Section {
        id: "trend".into(),
        title: format!("Trend over {}", units::counted(trend.reports.len(), "report")),
        charts: trend_charts::all(trend),
        results: trend.table(),
        explanations: None,
        notes: Vec::from_iter((contenders < trend.reports.len()).then(|| note.into())),
    }
}

/// `number` tells the report from others on the page.
fn disk_section(NamedReport { name, report }: &NamedReport, number: Option<usize>) -> Option<Section> {
    let points = &report.disk_points;
    let findings = if number.is_some() { disk::findings(points) } else { Vec::new() };
    Some(Section {
        id: number.map_or("disk".into(), |number| format!("disk-{number}")),
        title: number
            .map_or("The disk and the engine".into(), |_| format!("The disk and the engine in {}", printable(name))),
        charts: vec![charts::disk(&disk::by_configuration(points))?],
        results: disk::table(points),
        explanations: None,
        notes: [vec![disk::NOTE.into()], findings].concat(),
    })
}

fn contests(merged: &NamedReport) -> Option<Contests> {
    let points = &merged.report.points;
    if points.iter().all(|point| point.target == points[0].target) {
        return None;
    }
    let comparison = Comparison::within(merged, &[], &Question::default()).ok()?;
    let obstacles = comparison.obstacles.iter().map(|obstacle| format!("Not like for like: {obstacle}."));
    Some(Contests {
        tables: comparison.contests.iter().filter_map(|contest| Some((contest.title(), contest.table()?))).collect(),
        notes: obstacles.chain([comparison.conclusion()]).chain(comparison.method()).collect(),
    })
}

fn environment(NamedReport { name, report }: &NamedReport, name_the_report: bool) -> Vec<Facts> {
    let facts = |title: String, facts: Vec<Setting>| Facts {
        title: printable(&if name_the_report { format!("{title} in {name}") } else { title }),
        facts: facts.into_iter().map(|fact| (fact.name, fact.value)).collect(),
    };
    let targets =
        report.targets.iter().map(|target| facts(format!("Target {}", target.name), report.target_facts(&target.name)));
    [facts("Machine".into(), report.machine_facts())].into_iter().chain(targets).collect()
}
