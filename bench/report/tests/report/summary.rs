use hdrhistogram::Histogram;
use logwheel_report::{Latency, Measurement, Point, Run, Warning};

use crate::synthetic::latency;

fn summary(runs: impl IntoIterator<Item = Measurement>) -> Measurement {
    let mut point = Point::default();
    runs.into_iter().for_each(|measurement| point.push_run(Run { measurement, ..Run::default() }));
    point.summary
}

#[test]
fn percentiles_come_from_the_merged_histogram() {
    let run = |latency| Measurement { ack_latency_us: Some(latency), ..Measurement::default() };
    let merged = summary([run(latency([10; 995])), run(latency([1_000_000; 5]))]).ack_latency_us.unwrap();
    assert_eq!((merged.count, merged.p50, merged.p99), (1000, 10, 10));
    assert!(merged.p999.abs_diff(1_000_000) < 10_000);
}

#[test]
fn counts_add_up_and_rates_are_medians() {
    let run = |records_per_sec, code: &str| Measurement {
        records_acked: 10,
        records_per_sec,
        errors: [("TIMEOUT".into(), 2)].into(),
        warnings: vec![Warning { code: code.into(), message: format!("at {records_per_sec}") }],
        ..Measurement::default()
    };
    let summary = summary([run(100.0, "a"), run(900.0, "b"), run(110.0, "a")]);
    assert_eq!((summary.records_acked, summary.records_per_sec, summary.errors["TIMEOUT"]), (30, 110.0, 6));
    assert_eq!(summary.warnings.iter().map(|warning| &warning.code).collect::<Vec<_>>(), ["a", "b"]);
    assert_eq!((summary.broker_cpu_ns_per_record, summary.ack_latency_us), (None, None));
}

#[test]
fn an_empty_histogram_is_no_latency_and_a_damaged_one_no_histogram() {
    assert_eq!(Latency::from_histogram(&Histogram::new(3).unwrap()), None);
    let mut latency = latency(1..=100);
    assert_eq!(latency.to_histogram().unwrap().len(), 100);
    latency.histogram.replace_range(20..24, "AAAA");
    assert!(latency.to_histogram().is_none());
}
