//! The tools that change a cluster: `reassign-partitions`, `cluster` and `metadata-quorum`.

use std::fs;

use crate::{
    nodes::Cluster,
    shell::{Ended, Running, spawn},
    support::{Stop, wait_until},
};

/// The disk that the tests run on may be nearly full.
const EXECUTE: &str = "--execute --max-disk-fill 100";

impl Cluster {
    fn spawn_tool(&self, line: &str) -> Running {
        spawn(&format!("{line} --bootstrap-server {},{}", self.address(1), self.address(2)))
    }

    fn run(&self, line: &str) -> Ended {
        self.spawn_tool(line).end()
    }

    fn await_output(&self, line: &str, words: &str) {
        wait_until(|| self.run(line).ok().contains(words));
    }

    /// Starts broker 4, beside the three voters.
    fn grow(&mut self) {
        self.start(&[4]);
        self.await_output("cluster list-endpoints", "\n4 ");
    }

    fn lose_fourth_broker(&mut self) {
        self.stop(&[4], Stop::Clean);
        self.await_output("cluster list-endpoints --include-fenced-brokers", " fenced");
    }

    /// Returns the replicas of each partition of topic `t`, and checks that the first one leads.
    fn assignment(&self) -> Vec<String> {
        let replicas = |row: &String| {
            let words: Vec<_> = row.split(' ').collect();
            assert!(words[7].starts_with(words[5]), "{row}");
            words[7].to_owned()
        };
        self.run("topics --describe --topic t").rows()[1..].iter().map(replicas).collect()
    }

    fn throttles(&self, entity: &str) -> Vec<String> {
        let rows = self.run(&format!("configs --describe {entity}")).rows();
        rows.iter().filter(|row| row.contains("throttled")).map(|row| row.split(' ').next().unwrap().into()).collect()
    }
}

#[test]
fn a_plan_in_a_file_is_generated_executed_cancelled_and_verified() {
    let mut cluster = Cluster::of_three(&[]);
    cluster.grow();
    cluster.run("topics --create --topic t --replica-assignment 1:2").ok();
    let path = cluster.data(1).with_file_name("plan.json");
    fs::write(&path, r#"{"topics": [{"topic": "t"}], "version": 1}"#).unwrap();
    let generate = format!("reassign-partitions --generate --topics-to-move-json-file {}", path.display());
    cluster.run(&format!("{generate} --broker-list 1")).fails(1, "--broker-list has 1 broker");
    let plan = cluster.run(&format!("{generate} --broker-list 1,4")).rows().pop().unwrap();
    assert_eq!(
        plan,
        r#"{"version":1,"partitions":[{"topic":"t","partition":0,"replicas":[1,4],"log_dirs":["any","any"]}]}"#
    );
    fs::write(&path, plan).unwrap();
    let tool = format!("reassign-partitions --reassignment-json-file {}", path.display());

    cluster.lose_fourth_broker();
    let started = cluster.run(&format!("{tool} --execute --throttle 1000000")).rows();
    assert_eq!(started.last().unwrap(), "Successfully started partition reassignment for t-0");
    cluster.await_output("reassign-partitions --list", "t-0: replicas: 1,4,2. adding: 4. removing: 2.\n");
    cluster.await_output("topics --describe", "\tAdding Replicas: 4\tRemoving Replicas: 2\t");
    assert_eq!(cluster.run("topics --describe --under-replicated-partitions").ok(), "");
    cluster.run(&format!("{tool} --execute")).fails(1, "--additional");
    assert!(cluster.run(&format!("{tool} --verify")).ok().contains("t-0 is still in progress"));
    assert_eq!(cluster.throttles("--topic t").len(), 2);
    assert!(cluster.run(&format!("{tool} --cancel")).ok().starts_with("Successfully cancelled"));
    assert!(cluster.throttles("--topic t").is_empty() && cluster.throttles("--broker 1").is_empty());

    cluster.grow();
    cluster.run(&format!("{tool} --execute --disallow-replication-factor-change")).ok();
    cluster.await_output(&format!("{tool} --verify"), "t-0 is completed");
    // What the first run printed for a rollback names the replicas' directories.
    fs::write(&path, &started[2]).unwrap();
    cluster.run(&format!("{tool} --execute")).ok();
    cluster.await_output(&format!("{tool} --verify"), "t-0-2 completed successfully");
    fs::write(&path, r#"{"partitions": [{"topic": "t", "partition": 0, "replicas": [1]}]}"#).unwrap();
    cluster
        .run(&format!("{tool} --execute --disallow-replication-factor-change"))
        .fails(1, "INVALID_REPLICATION_FACTOR");
}

#[test]
fn a_killed_rebalance_is_resumed_and_a_drained_broker_is_removed() {
    let mut cluster = Cluster::of_three(&[]);
    cluster.grow();
    cluster.run("topics --create --topic t --replica-assignment 1,1,1,1").ok();
    cluster.run("producer-perf-test --topic t --num-records 2000 --record-size 1000 --throughput -1").ok();
    let offsets = cluster.run("get-offsets --topic t").ok();
    cluster.run("configs --alter --broker 2 --add-config leader.replication.throttled.rate=9000000").ok();
    cluster.run("configs --alter --topic t --add-config follower.replication.throttled.replicas=7:7").ok();
    let rebalance = "cluster rebalance --replication-factor 3";
    assert!(cluster.run(&format!("{rebalance} --max-disk-fill 100")).ok().contains("Nothing has been changed"));
    assert_eq!(cluster.assignment(), ["1"; 4]);

    let slow = cluster.spawn_tool(&format!("{rebalance} {EXECUTE} --throttle 16k --max-moves 2"));
    cluster.await_output("reassign-partitions --list", "adding");
    drop(slow);
    assert_eq!(cluster.throttles("--broker 1").len(), 2);
    assert!(cluster.run("reassign-partitions --list").rows().len() <= 3);
    cluster.run(&format!("{rebalance} {EXECUTE}")).ok();
    wait_until(|| cluster.run(&format!("{rebalance} --max-disk-fill 100")).ok().ends_with("Nothing to move.\n"));
    assert_eq!(cluster.assignment().concat().matches('4').count(), 3);
    assert_eq!(cluster.throttles("--topic t"), ["follower.replication.throttled.replicas=7:7"]);
    assert_eq!(cluster.throttles("--broker 2"), ["leader.replication.throttled.rate=9000000"]);
    assert!(cluster.throttles("--broker 1").is_empty());

    cluster.run("cluster drain --broker 3,4").fails(1, "only 2 live brokers would remain");
    cluster.run("cluster drain --broker 9").fails(1, "broker 9 is not registered");
    let out = cluster.run(&format!("cluster drain --broker 4 {EXECUTE}")).ok();
    assert!(!cluster.assignment().concat().contains('4'));
    cluster.lose_fourth_broker();
    let (_, advice) = out.trim().rsplit_once("logwheel ").unwrap();
    assert_eq!(spawn(&advice.replace('\'', "")).end().ok(), "Broker 4 is no longer registered.\n");
    cluster.await_output("get-offsets --topic t", &offsets);
}

#[test]
fn a_stalled_move_says_why_and_a_dead_broker_is_replaced() {
    let mut cluster = Cluster::of_three(&[]);
    cluster.grow();
    cluster.run("topics --create --topic t --replica-assignment 4:1,1:4").ok();
    cluster.await_output("topics --describe --topic t", "Leader: 4");
    cluster.lose_fourth_broker();
    cluster.run(&format!("cluster rebalance {EXECUTE}")).fails(1, "skipping t-0, t-1: broker 4 is down");

    let path = cluster.data(1).with_file_name("plan.json");
    fs::write(&path, r#"{"partitions": [{"topic": "t", "partition": 1, "replicas": [2, 4]}]}"#).unwrap();
    cluster.run(&format!("reassign-partitions --execute --reassignment-json-file {}", path.display())).ok();
    cluster.await_output("reassign-partitions --list", "adding");
    cluster.run(&format!("cluster rebalance {EXECUTE} --stall-timeout 1s")).fails(1, "  t-1: broker 4 is down");

    let out = cluster.run(&format!("cluster replace --broker 4 --with 3 {EXECUTE} --unregister")).ok();
    assert!(out.ends_with("Broker 4 holds no replicas.\nBroker 4 is no longer registered.\n"), "{out}");
    assert_eq!(cluster.assignment(), ["3,1", "2,3"]);
}

#[test]
fn a_voter_is_removed_and_added_again() {
    let cluster = Cluster::of_three(&[]);
    cluster.run("metadata-quorum add-controller --controller-id 4 --timeout 0s").fails(1, "does not follow the quorum");
    cluster.run("metadata-quorum add-controller --controller-id 3").fails(1, "is a voter already");
    assert!(cluster.run("metadata-quorum remove-controller -i 3").ok().starts_with("Removed KRaft controller 3 "));
    cluster.await_output("metadata-quorum describe --status", "CurrentObservers:       [{\"id\": 3");
    cluster.run("metadata-quorum remove-controller -i 3").fails(1, "not among the voters");

    let path = cluster.data(3).with_file_name("node.properties");
    fs::write(&path, "node.id=3\ncompression.type=producer\n").unwrap();
    let added = cluster.run(&format!("metadata-quorum --command-config {} add-controller", path.display()));
    assert!(added.ok().starts_with("Added controller 3 with directory id ") && added.errors.is_empty());
    cluster.await_output("metadata-quorum describe --status", "CurrentObservers:       []");
}
