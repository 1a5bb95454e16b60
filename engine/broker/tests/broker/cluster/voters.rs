//! These tests add and remove voters, and recover a quorum that has lost most of them.

use std::{fs, process::Command};

use super::nodes::*;
use crate::support::*;

/// A cluster whose nodes list only some voters, and have controller listeners at the addresses that are kept for voters.
struct Growing {
    cluster: Cluster,
    quorum_addresses: Vec<String>,
}

impl Growing {
    fn new() -> Self {
        let mut cluster = Cluster::unstarted(&[]);
        let voters = cluster.settings.remove(0);
        let quorum_addresses = voters.split(',').map(|voter| voter.split_once('@').unwrap().1.to_owned()).collect();
        Self { cluster, quorum_addresses }
    }

    fn first_voter(&self) -> String {
        format!("controller.quorum.voters=1@{}", self.quorum_addresses[0])
    }

    fn spawn(&mut self, node: i32, settings: &[&str]) {
        let quorum_address = &self.quorum_addresses[node as usize - 1];
        let listeners = format!("listeners=PLAINTEXT://{},CONTROLLER://{quorum_address}", self.cluster.address(node));
        self.cluster.spawn(node, &[&[&*listeners], settings].concat());
    }

    fn start(&mut self, nodes: &[i32]) {
        for node in nodes {
            self.spawn(*node, &[&self.first_voter()]);
        }
        self.cluster.await_ready(nodes);
    }

    /// Node 1 founds the cluster alone, and nodes 2 and 3 become voters.
    fn grow_to_three(&mut self) {
        self.start(&[1]);
        self.start(&[2, 3]);
        add(&self.cluster, 2, 2);
        add(&self.cluster, 2, 3);
    }

    fn of_three() -> Self {
        let mut growing = Self::new();
        growing.grow_to_three();
        growing
    }
}

fn voters(cluster: &Cluster, asked: i32) -> Vec<i32> {
    cluster.quorum(asked).current_voters.iter().map(|voter| voter.replica_id.0).collect()
}

fn until_answered(mut send: impl FnMut() -> i16) -> Result<(), ErrorCode> {
    let mut code = 0;
    wait_until(|| {
        code = send();
        code != RequestTimedOut.code()
    });
    outcome(code, ())
}

fn add(cluster: &Cluster, asked: i32, node: i32) {
    until_answered(|| cluster.connect(asked).call(&add_voter(node)).error_code).unwrap();
}

fn remove(cluster: &Cluster, asked: i32, node: i32) -> Result<(), ErrorCode> {
    until_answered(|| cluster.connect(asked).call(&remove_voter(node)).error_code)
}

fn recover(cluster: &Cluster, node: i32) -> Result<(), String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_logwheel"));
    command.args([
        "recover-quorum",
        "--execute",
        "--override",
        &cluster.settings[0],
        "--override",
        &format!("node.id={node}"),
    ]);
    let output = command.arg("--data-dir").arg(cluster.data(node)).output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
}

#[test]
fn a_lone_node_grows_into_three_voters_that_restart_and_outlive_it_with_their_first_configs() {
    let mut growing = Growing::of_three();
    let topic = growing.cluster.create("t", &[2, 3], &[]);
    growing.cluster.stop(&[1, 2, 3], Stop::Kill);
    growing.start(&[2, 3]);
    let cluster = &growing.cluster;
    assert_eq!(voters(cluster, 2), [1, 2, 3]);
    assert_eq!(cluster.connect(2).call(&add_voter(3)).error_code, DuplicateVoter.code());
    // Two voters of which one is down would have no majority.
    assert_eq!(cluster.connect(2).call(&remove_voter(3)).error_code, RequestTimedOut.code());
    assert_eq!([1, 1].map(|node| remove(cluster, 2, node)), [Ok(()), Err(VoterNotFound)]);
    cluster.connect(3).edit(topic.resource(), &["segment.jitter.ms=5"]).unwrap();
}

#[test]
fn the_first_node_of_a_cluster_that_has_grown_founds_no_other_on_a_new_disk() {
    let mut growing = Growing::of_three();
    growing.cluster.create("t", &[2, 3], &[]);
    growing.cluster.stop(&[1], Stop::Kill);
    fs::remove_dir_all(growing.cluster.data(1)).unwrap();
    growing.start(&[1]);
    assert_eq!(growing.cluster.connect(1).topic_names(), ["t"]);
}

#[test]
fn a_second_cluster_with_the_same_id_is_refused_by_the_first() {
    let mut growing = Growing::new();
    growing.cluster.settings.push("cluster.id=MkU3OEVBNTcwNTJENDM2Qg".to_owned());
    growing.grow_to_three();
    let topic = growing.cluster.create("t", &[2, 3], &[]);
    growing.cluster.produce(2, &topic, &batch(2, 10), -1).unwrap();
    growing.cluster.stop(&[1, 2, 3], Stop::Kill);
    fs::remove_dir_all(growing.cluster.data(1)).unwrap();
    growing.start(&[1]);
    growing.start(&[2, 3]);
    let cluster = &growing.cluster;
    assert_eq!([1, 2].map(|node| cluster.connect(node).topic_names().len()), [0, 1]);
    assert_eq!(cluster.brokers(1), [1]);
    assert!(cluster.log(1).contains("a node of another cluster is refused"));
}

#[test]
fn the_leader_can_be_removed_and_stays_a_broker_and_the_last_voter_cannot() {
    let cluster = Cluster::of_three(&[]);
    for _ in 0..2 {
        let leader = cluster.quorum(1).leader_id.0;
        remove(&cluster, leader, leader).unwrap();
        assert!(!voters(&cluster, 1).contains(&leader));
    }
    assert_eq!(remove(&cluster, 1, voters(&cluster, 1)[0]), Err(InvalidRequest));
    let topic = cluster.create("t", &[1, 2, 3], &[]);
    assert_eq!(cluster.produce(1, &topic, &batch(1, 10), -1), Ok(0));
}

#[test]
fn a_node_without_a_fixed_port_or_that_is_down_does_not_become_a_voter() {
    let mut cluster = Cluster::of_three(&[]);
    assert_eq!(cluster.connect(1).call(&add_voter(4)).error_code, RequestTimedOut.code());
    cluster.start(&[4]);
    assert_eq!(until_answered(|| cluster.connect(1).call(&add_voter(4)).error_code), Err(InvalidRequest));
}

#[test]
fn nodes_find_their_cluster_by_bootstrap_servers_and_one_that_is_no_broker_can_vote() {
    let mut growing = Growing::new();
    let servers = format!("controller.quorum.bootstrap.servers={}", growing.quorum_addresses[..2].join(","));
    growing.spawn(2, &[&servers]);
    growing.spawn(1, &[&servers]);
    growing.spawn(3, &[&servers, "process.roles=controller"]);
    let cluster = &mut growing.cluster;
    cluster.await_ready(&[1, 2]);
    assert_eq!(voters(cluster, 2), [1]);
    add(cluster, 1, 2);
    add(cluster, 1, 3);
    remove(cluster, 1, 3).unwrap();
    add(cluster, 1, 3);
    cluster.stop(&[1], Stop::Kill);
    wait_until(|| cluster.brokers(2) == [2]);
}

#[test]
fn a_node_that_is_no_broker_can_be_unregistered() {
    let mut growing = Growing::new();
    growing.start(&[1]);
    growing.spawn(2, &[&growing.first_voter(), "process.roles=controller"]);
    let cluster = &mut growing.cluster;
    wait_until(|| cluster.quorum(1).observers.len() == 1);
    cluster.stop(&[2], Stop::Kill);
    assert_eq!(cluster.connect(1).call(&unregister(2)).error_code, 0);
    wait_until(|| cluster.quorum(1).observers.is_empty());
}

#[test]
fn lost_voters_that_come_back_as_a_majority_do_not_lead_the_recovered_one() {
    let mut cluster = Cluster::of_three(&[]);
    cluster.stop(&[1, 2, 3], Stop::Kill);
    recover(&cluster, 3).unwrap();
    cluster.start(&[3]);
    let topic = cluster.create("t", &[3], &[]);
    cluster.stop(&[3], Stop::Kill);
    // Each start raises their term above the recovered node's.
    cluster.start(&[1, 2]);
    for _ in 0..2 {
        cluster.stop(&[1, 2], Stop::Kill);
        cluster.start(&[1, 2]);
    }
    cluster.start(&[3]);
    cluster.connect(3).edit(topic.resource(), &["segment.jitter.ms=5"]).unwrap();
    assert_eq!(voters(&cluster, 3), [3]);
}

#[test]
fn a_survivor_becomes_the_only_voter_and_the_lost_ones_are_replaced() {
    let mut cluster = Cluster::of_three(&[]);
    let topic = cluster.create("t", &[3, 1], &[]);
    cluster.produce(3, &topic, &batch(2, 10), -1).unwrap();
    cluster.stop(&[1, 2], Stop::Kill);
    assert!(recover(&cluster, 3).unwrap_err().contains("is locked by another broker"));
    cluster.stop(&[3], Stop::Kill);
    for node in [1, 2] {
        fs::remove_dir_all(cluster.data(node)).unwrap();
    }
    assert!(recover(&cluster, 1).unwrap_err().contains("holds no metadata log"));
    recover(&cluster, 3).unwrap();

    cluster.start(&[3]);
    assert_eq!((voters(&cluster, 3), cluster.end_offset(3, &topic)), (vec![3], 2));
    cluster.start(&[1, 2]);
    add(&cluster, 3, 1);
    add(&cluster, 3, 2);
    cluster.await_in_sync(3, &topic, 2);
    cluster.stop(&[3], Stop::Kill);
    assert_eq!(cluster.end_offset(1, &topic), 2);
}
