//! The console consumer as one member among others.

use crate::{
    shell::{Running, broker},
    support::*,
};

const KEYED: &str = "console-producer --topic t --property parse.key=true";

fn member(broker: &Broker, properties: &str) -> Running {
    broker.spawn(&format!("console-consumer --topic t --group g --from-beginning --command-property {properties}"))
}

/// Waits until the group's members have these numbers of partitions.
fn await_shares(broker: &Broker, expected: &[&str]) {
    wait_until(|| {
        let described = broker.run("consumer-groups --describe --group g --members");
        let table = String::from_utf8_lossy(&described.out);
        let mut shares: Vec<_> = table.trim().lines().skip(1).flat_map(|row| row.split_whitespace().last()).collect();
        shares.sort_unstable();
        shares == expected
    });
}

#[test]
fn members_share_the_partitions_and_repeat_nothing_under_every_assignor() {
    for properties in [
        "heartbeat.interval.ms=50",
        "heartbeat.interval.ms=50 partition.assignment.strategy=roundrobin",
        "heartbeat.interval.ms=50 partition.assignment.strategy=org.apache.kafka.clients.consumer.CooperativeStickyAssignor",
        "group.protocol=consumer",
    ] {
        let quick = ["group.consumer.min.heartbeat.interval.ms=50", "group.consumer.heartbeat.interval.ms=50"];
        let broker = Broker::start(&[&quick[..], &[NO_INITIAL_DELAY, FEW_OFFSET_PARTITIONS]].concat());
        broker.run("topics --create --topic t --partitions 2").ok();
        broker.feed(KEYED, "k1\told\nk3\told\n").ok();
        let mut first = member(&broker, properties);
        assert_eq!([first.read_line(), first.read_line()], ["old\n"; 2]);
        let mut second = member(&broker, properties);
        await_shares(&broker, &["1", "1"]);
        broker.feed(KEYED, "k1\tshared\nk3\tshared\n").ok();
        assert_eq!([first.read_line(), second.read_line()], ["shared\n"; 2], "{properties}");
        assert_eq!(first.terminate().ok(), "");
        broker.feed(KEYED, "k1\tlast\nk3\tlast\n").ok();
        assert_eq!([second.read_line(), second.read_line()], ["last\n"; 2], "{properties}");
        assert_eq!(second.terminate().ok(), "");
        assert_eq!(broker.connect().committed("g"), [3, 3]);
    }
}

#[test]
fn a_cooperative_member_keeps_its_place_without_any_commit() {
    let broker = broker();
    let properties =
        "heartbeat.interval.ms=50 enable.auto.commit=false partition.assignment.strategy=cooperative-sticky";
    broker.feed(KEYED, "k1\told\nk3\told\n").ok();
    let mut first = member(&broker, properties);
    assert_eq!([first.read_line(), first.read_line()], ["old\n"; 2]);
    let mut second = member(&broker, properties);
    assert_eq!(second.read_line(), "old\n");
    broker.feed(KEYED, "k1\tnew\nk3\tnew\n").ok();
    assert_eq!([first.read_line(), second.read_line()], ["new\n"; 2]);
}

#[test]
fn a_static_member_keeps_its_partitions_over_a_restart() {
    for protocol in ["classic", "consumer"] {
        let broker = broker();
        let properties = format!("group.protocol={protocol} group.instance.id=one --max-messages 1");
        broker.feed(KEYED, "k1\ta\nk1\tb\n").ok();
        assert_eq!(member(&broker, &properties).end().ok(), "a\n");
        await_shares(&broker, &["2"]);
        assert_eq!(member(&broker, &properties).end().ok(), "b\n");
    }
}

#[test]
fn a_member_whose_output_is_not_read_leaves_and_comes_back() {
    let broker = broker();
    let large = "x".repeat(200_000);
    broker.feed(KEYED, format!("k1\t{large}\n")).ok();
    let mut stalled = member(&broker, "heartbeat.interval.ms=50 max.poll.interval.ms=1000");
    wait_until(|| stalled.has_output());
    await_shares(&broker, &[]);
    assert_eq!(stalled.read_line().len(), large.len() + 1);
    // The group has no offset, and the member goes on where it was, not from the beginning.
    broker.feed(KEYED, "k1\tnext\n").ok();
    assert!(stalled.read_line() == "next\n");
}

#[test]
fn a_member_takes_in_new_partitions() {
    let broker = broker();
    let _member = member(&broker, "heartbeat.interval.ms=50");
    await_shares(&broker, &["2"]);
    broker.run("topics --alter --topic t --partitions 3").ok();
    await_shares(&broker, &["3"]);
}

#[test]
fn settings_that_cannot_work_are_named() {
    let broker = broker();
    member(&broker, "partition.assignment.strategy=StickyAssignor").end().fails(2, "CooperativeStickyAssignor");
    member(&broker, "group.remote.assignor=range").end().fails(2, "needs group.protocol=consumer");
    member(&broker, "group.protocol=consumer group.remote.assignor=typo").end().fails(1, "UNSUPPORTED_ASSIGNOR");
    member(&broker, "heartbeat.interval.ms=45000").end().fails(2, "less than session.timeout.ms");
    member(&broker, "request.timeout.ms=0").end().fails(2, "more than 0");
    member(&broker, "max.poll.interval.ms=0").end().fails(2, "at least 1000");
    let without_reset = "console-consumer --topic t --group g --command-property auto.offset.reset=none";
    broker.run(without_reset).fails(1, "auto.offset.reset is none");
}
