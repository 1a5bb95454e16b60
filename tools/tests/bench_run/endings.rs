//! However a session ends, its report is true and nothing of it is left.

use std::collections::BTreeMap;

use logwheel_load::{Admin, Endpoint};
use logwheel_mock::{Cluster, Fault};
use rustix::process::{Signal, kill_process};

use crate::workshop::{A_FEW_RECORDS, BRIEFLY, Workshop, wait_until};

/// Ends only when something ends it.
const FOR_LONG: &str = "bench run --rate 1000 --partitions 2 --duration 2m --out report.json";

#[track_caller]
fn assert_incomplete(workshop: &Workshop, reason: &str) {
    let report = workshop.report();
    let stopped_because = report.stopped_because.unwrap_or_default();
    assert!(!report.complete && stopped_because.contains(reason), "{stopped_because}");
}

#[test]
fn ctrl_c_keeps_the_runs_so_far_and_leaves_no_process_or_folder() {
    let workshop = Workshop::new();
    workshop.write("two.yaml", "rate: 1000\nwarmup: 0s\ngrids:\n- duration: 100ms\n- duration: 2m\n");
    let harness = workshop.start("bench run two.yaml --out report.json");
    wait_until("a run is saved", || {
        workshop.path().join("report.json").exists() && !workshop.report().points.is_empty()
    });
    workshop.await_records();
    harness.signal(Signal::INT);

    assert_eq!(harness.wait().status, Some(1));
    assert_incomplete(&workshop, "interrupted");
    assert_eq!(workshop.report().points.len(), 1);
    assert_eq!(workshop.names(), ["report.json", "two.yaml"]);
    assert_eq!(workshop.processes(""), []);
}

#[test]
fn a_killed_broker_ends_the_session() {
    let workshop = Workshop::new();
    let harness = workshop.start(FOR_LONG);
    workshop.await_records();
    kill_process(workshop.processes("serve")[0], Signal::KILL).unwrap();

    assert_eq!(harness.wait().status, Some(1));
    assert_incomplete(&workshop, "the broker was killed by signal 9");
    assert_eq!(workshop.names(), ["report.json"]);
    assert_eq!(workshop.processes(""), []);
}

#[test]
fn a_killed_harness_takes_its_broker_and_its_folder_with_it() {
    let workshop = Workshop::new();
    let harness = workshop.start(FOR_LONG);
    workshop.await_records();
    harness.signal(Signal::KILL);

    wait_until("all is gone", || workshop.processes("").is_empty() && workshop.names() == ["report.json"]);
    assert!(!workshop.report().complete);
}

#[test]
fn on_a_running_broker_only_its_own_topics_come_and_go() {
    let workshop = Workshop::new();
    let (broker, address) = workshop.serve();
    let mut admin = Admin::connect(&Endpoint::new(&address)).unwrap();
    admin.create_topics(&["orders".into()], 1, 1, &BTreeMap::new()).unwrap();
    let target = format!("--bootstrap-server {address} --broker-pid {}", broker.pid().as_raw_pid());

    let both = format!("{target}+{}", std::process::id());
    workshop.expect(0, &format!("bench run {both} --topics 2 --repeats 2 {A_FEW_RECORDS}"));
    assert!(workshop.report().points[0].summary.broker_cpu_ns_per_record.is_some());
    assert!(workshop.bench_partitions().is_empty());

    let harness = workshop.start(&format!("{FOR_LONG} {target}"));
    workshop.await_records();
    harness.signal(Signal::TERM);
    assert_eq!(harness.wait().status, Some(1));
    assert_incomplete(&workshop, "interrupted");
    assert!(workshop.bench_partitions().is_empty());
    assert!(workshop.path().join("data/orders-0").is_dir());
}

#[test]
fn a_running_broker_that_dies_is_reported_with_the_topic_that_it_keeps() {
    let workshop = Workshop::new();
    let (broker, address) = workshop.serve();
    let harness = workshop.start(&format!("{FOR_LONG} --bootstrap-server {address}"));
    workshop.await_records();
    drop(broker);

    let ended = harness.wait();
    assert_eq!(ended.status, Some(1));
    assert!(ended.stderr.contains("topic logwheel-bench-"), "{}", ended.stderr);
    assert_incomplete(&workshop, &address);
}

#[test]
fn failed_sends_are_saved_and_fail_the_session() {
    let workshop = Workshop::new();
    let too_large = "--rate 200 --record-size 4k --topic-config max.message.bytes=1024";
    let ended = workshop.expect(1, &format!("bench run {too_large} {BRIEFLY}"));
    assert!(ended.stderr.contains("failed with MESSAGE_TOO_LARGE"), "{}", ended.stderr);
    assert_incomplete(&workshop, "MESSAGE_TOO_LARGE");
    assert_eq!(workshop.report().points[0].summary.records_acked, 0);
}

#[test]
fn one_lost_record_is_saved_and_fails_the_session() {
    let workshop = Workshop::new();
    let cluster = Cluster::start(1, 1, |request| (request == 2).then_some(Fault::DropRecord));
    let load = format!("--bootstrap-server {} --batch-size 1k --consumers 1", cluster.address());
    workshop.expect(1, &format!("bench run {load} {A_FEW_RECORDS}"));
    assert_incomplete(&workshop, "1 record lost");
    assert_eq!(workshop.report().points[0].summary.detail.verification.unwrap().lost, 1);
}
