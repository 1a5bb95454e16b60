//! Consumers that form real groups, and that take their time over each record.

use logwheel_client::{Admin, Endpoint};
use logwheel_report::{Measurement, Verification};
use rustix::process::Signal;

use crate::directory::{TestDirectory, wait_until};

/// The runs end by their bytes, so that they do the same work on a machine of any speed.
const GROUP: &str = "bench run --rate 2000 --keys 1k --partitions 6 --group-protocol classic --warmup 0s --duration 2m \
    --repeats 1 --command-config quick.properties --out report.json";

fn with_quick_heartbeats(more: &str) -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write("quick.properties", format!("heartbeat.interval.ms=20\nauto.commit.interval.ms=100\n{more}"));
    directory
}

fn summaries(directory: &TestDirectory) -> Vec<Measurement> {
    directory.report().points.into_iter().map(|point| point.summary).collect()
}

/// Returns the id of the broker's only group, once that has committed an offset in all six partitions.
fn group_that_has_committed(admin: &mut Admin) -> Option<String> {
    let group = admin.groups().ok()?.into_keys().next()?;
    let partitions = admin.committed_offsets(&group).unwrap().values().filter(|committed| committed.offset > 0).count();
    (partitions == 6).then_some(group)
}

#[track_caller]
fn assert_each_set_read_everything(summary: &Measurement, sets: u64) {
    let verification = summary.detail.verification.unwrap();
    assert_eq!(verification, Verification { checked: verification.checked, ..Verification::default() });
    assert!(verification.checked >= sets * summary.records_acked && summary.records_acked > 0);
}

#[test]
fn partitions_change_hands_when_a_member_joins_or_leaves_and_every_record_is_read_once() {
    let directory = with_quick_heartbeats("");
    let flags = "--consumers 2 --consumer-sets 2 --member-change none,join,leave --process-time 100us --max-bytes 1MiB";
    let ended = directory.expect(0, &format!("{GROUP} {flags}"));
    for phrase in ["When a member joined", "When a member left", "commit", "highest"] {
        assert!(ended.stdout.contains(phrase), "{phrase} in {}", ended.stdout);
    }
    for (summary, changes) in summaries(&directory).iter().zip([false, true, true]) {
        assert_each_set_read_everything(summary, 2);
        let group = summary.detail.group.as_ref().unwrap();
        assert!(group.commit_latency_us.as_ref().unwrap().count >= 4, "{group:?}");
        let is_unfinished = summary.warnings.iter().any(|warning| warning.code == "rebalance_unfinished");
        assert_eq!(group.rebalance_pause_us.is_some() || is_unfinished, changes, "{group:?}");
    }
}

#[test]
fn without_auto_commit_each_poll_is_committed_and_spare_members_stay_idle() {
    let directory = with_quick_heartbeats("enable.auto.commit=false\nmax.poll.records=10");
    directory.expect(0, &format!("{GROUP} --consumers 8 --max-bytes 256k"));
    let summary = &summaries(&directory)[0];
    assert_each_set_read_everything(summary, 1);
    let commits = summary.detail.group.as_ref().unwrap().commit_latency_us.as_ref().unwrap().count;
    let processed = summary.detail.consumed_records_per_sec.unwrap() * summary.detail.measured_secs;
    // Each member may be in the middle of a poll when the measured period ends.
    assert!(10 * (commits + 8) >= processed as u64, "{commits} commits for {processed} records");
}

#[test]
fn slow_consumers_fall_behind_and_what_is_left_is_checked_at_full_speed() {
    let directory = TestDirectory::new();
    let flags = "--rate 2000 --consumers 1 --process-time 50ms --warmup 0s --duration 2m --max-bytes 512k --repeats 1";
    directory.expect(0, &format!("bench run {flags} --out report.json"));
    let summary = &summaries(&directory)[0];
    assert_each_set_read_everything(summary, 1);
    assert!(summary.detail.consumed_records_per_sec.unwrap() < 25.0);
    assert!(summary.detail.consumer_lag.unwrap().end_records > summary.records_acked / 2);
    assert!(summary.warnings.iter().any(|warning| warning.code == "consumers_behind"), "{:?}", summary.warnings);
}

#[test]
fn a_running_broker_sees_the_commits_and_keeps_no_group_after_ctrl_c() {
    let directory = with_quick_heartbeats("");
    let (_broker, address) = directory.serve();
    let admin = std::cell::RefCell::new(Admin::connect(&Endpoint::new(&address)).unwrap());
    let port = address.trim_start_matches("127.0.0.1");
    let harness = directory.start(&format!("{GROUP} --consumers 2 --bootstrap-server {port}"));
    wait_until("the group has committed", || group_that_has_committed(&mut admin.borrow_mut()).is_some());
    harness.signal(Signal::INT);
    assert_eq!(harness.wait().status, Some(1));
    assert_eq!(admin.borrow_mut().groups().unwrap().len(), 0);
}

#[test]
fn with_the_consumer_protocol_the_broker_sees_a_kip_848_group_that_commits() {
    let directory = TestDirectory::new();
    directory.write("quick.properties", "auto.commit.interval.ms=100");
    let (_broker, address) = directory.serve();
    let admin = std::cell::RefCell::new(Admin::connect(&Endpoint::new(&address)).unwrap());
    let run = GROUP.replace("--group-protocol classic", "--group-protocol consumer");
    // A second member would wait for the first one's next heartbeat, which is due only after 5 s.
    let harness = directory.start(&format!("{run} --consumers 1 --bootstrap-server {address}"));
    wait_until("the group has committed", || group_that_has_committed(&mut admin.borrow_mut()).is_some());

    let admin = &mut admin.into_inner();
    let id = group_that_has_committed(admin).unwrap();
    let group = admin.describe_group(&id).unwrap().unwrap();
    assert!(group.epochs.is_some(), "only a classic group has no group epoch");
    let members = Vec::from_iter(group.members.iter().map(|member| (member.is_upgraded, member.assignment.len())));
    assert_eq!(members, [(Some(true), 6)]);
    harness.signal(Signal::INT);
    assert_eq!(harness.wait().status, Some(1));
}
