use logwheel_report::{
    DiskFigures, DiskLayer, DiskParams, DiskPoint, Durability, Params, Point, Report, Second, Warning, render_page,
};

use crate::synthetic::*;

fn page(report: Report) -> String {
    render_page(&[named("report", report)])
}

fn figures(page: &str) -> Vec<&str> {
    page.split("<figure id=\"").skip(1).map(|rest| rest.split('"').next().unwrap()).collect()
}

#[test]
fn a_sweep_gets_every_chart_after_its_findings() {
    let page = page(report(&grid(), 2));
    let first_panels: Vec<_> = figures(&page).into_iter().filter_map(|id| id.strip_suffix("-1")).collect();
    let throughput = ["throughput-heat-map", "throughput-partitions", "throughput-time"];
    let latency = ["latency-heat-map", "latency-throughput", "latency-percentiles", "batch-partitions", "latency-time"];
    assert_eq!(first_panels, [throughput.as_slice(), &latency].concat());
    assert!(page.find("Throughput peaked").unwrap() < page.find("<svg").unwrap());
}

#[test]
fn other_shapes_get_the_charts_that_they_can_fill() {
    assert_eq!(figures(&page(report(&[saturated()], 1))), ["throughput-bars-1", "throughput-time-1"]);
    let replay = report(&[replayed("single", 200), replayed("16k", 16 << 10)], 1);
    assert_eq!(figures(&page(replay)), ["replay-bars-1", "replay-cpu-1", "replay-time-1"]);
    assert_says(&page(Report { points: vec![Point::default()], ..Report::default() }), "did not finish");
}

#[test]
fn runs_that_measured_nothing_still_give_a_page() {
    let mut report = report(&grid(), 2);
    edit_runs(&mut report, |run| *run = Default::default());
    assert_says(&page(report), "32 runs measured no records");
}

#[test]
fn a_large_sweep_says_which_panels_it_left_out() {
    let wide = |producers| grid().into_iter().take(8).map(move |params| Params { producers, ..params });
    let machine = &mut Machine { with_latency: false, ..Machine::quiet() };
    let page = page(machine.run(&[("logwheel", 1.0)], &(1..=40).flat_map(wide).collect::<Vec<_>>(), 1));
    assert_says(&page, "the first 12 of 80 panels");
    assert_eq!(page.matches("<tr><td").count(), 2 * 320);
}

#[test]
fn a_long_run_says_that_its_steps_are_the_worst_seconds() {
    let page_of_run = |secs: u32| {
        let mut report = report(&[saturated()], 1);
        let second = |start| Second { start_secs: f64::from(start), secs: 1.0, records_acked: 9, ..Second::default() };
        report.points[0].runs[0].series = (0..secs).map(second).collect();
        page(report)
    };
    assert!(!page_of_run(150).contains("shows the worst"));
    assert_says(&page_of_run(151), "shows the worst");
}

#[test]
fn several_reports_are_contenders_whose_runs_are_not_paired() {
    let slow = Machine::quiet().run(&[("logwheel", 2.0)], &[saturated()], 3);
    let page = render_page(&[named("before", slow), named("after", report(&[saturated()], 3))]);
    assert_says(&page, "after led before in throughput");
    assert_says(&page, "3 independent runs a side");
}

#[test]
fn a_page_of_several_disk_reports_keeps_their_warnings() {
    let disk_report = |warnings| {
        let params = DiskParams {
            layer: DiskLayer::Bare,
            write_size: 4096,
            partitions: 1,
            durability: Durability::Disk,
            writes_in_flight: 1,
        };
        let mut point = DiskPoint::new(params);
        point.push_run(DiskFigures { mib_per_sec: 100.0, warnings, ..DiskFigures::default() });
        Report { complete: true, disk_points: vec![point], ..Report::default() }
    };
    let tmpfs = Warning { code: "tmpfs".into(), message: "the data was in memory".into() };
    let page = render_page(&[named("disk", disk_report(Vec::new())), named("memory", disk_report(vec![tmpfs]))]);
    assert_says(&page, "tmpfs: the data was in memory (1 of 2 points)");
}

#[test]
fn markup_stays_text() {
    let page = page(report_with_markup());
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script"));
    assert_printable(&page);
}
