//! The trend over many reports.

use logwheel_report::{AckWait, NamedReport, Report, render_page};

use crate::synthetic::*;

/// Each day has a build of its own, and the last day's is half as fast. The reports come newest first.
fn daily(days: u32) -> Vec<NamedReport> {
    let on = |day: u32| {
        let cost = if day == days { 2.0 } else { 1.0 };
        let report = Machine::quiet().run(&[(&format!("build-{day}"), cost)], &[saturated()], 3);
        named(&format!("day-{day}"), Report { started_at: format!("2026-01-{day:02}T00:00:00Z"), ..report })
    };
    (1..=days).rev().map(on).collect()
}

#[test]
fn reports_are_put_in_the_order_of_their_times_and_the_latest_is_set_against_the_rest() {
    let page = render_page(&daily(12));
    for phrase in [
        "Trend over 12 reports",
        "trend-throughput-1",
        "In day-12, throughput",
        "-50.0% against the median of the 11 reports",
    ] {
        assert_says(&page, phrase);
    }
    assert_says(&page, "day-12 against day-1<");
    assert!(!page.contains("day-2 against"));
}

#[test]
fn two_reports_make_no_trend() {
    assert!(!render_page(&daily(2)).contains("Trend over"));
}

#[test]
fn a_change_of_durability_is_named() {
    let mut reports = daily(3);
    for (named, wait) in reports.iter_mut().zip([AckWait::Disk, AckWait::Cache, AckWait::Cache]) {
        named.report.points[0].ack_waited_for = wait;
    }
    assert_says(&render_page(&reports), "They differ in what acknowledgements waited for.");
}
