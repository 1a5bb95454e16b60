//! These tests check `--from-env`, and the cluster's id, which comes with it.

use std::{path::Path, process::Command};

use crate::{cluster::nodes::Cluster, support::*};

/// These are the variables of a usual compose file for one node of Kafka, on free ports.
const ONE_NODE: [(&str, &str); 11] = [
    ("CLUSTER_ID", "MkU3OEVBNTcwNTJENDM2Qk"),
    ("KAFKA_NODE_ID", "7"),
    ("KAFKA_PROCESS_ROLES", "broker,controller"),
    ("KAFKA_LISTENERS", "PLAINTEXT_HOST://127.0.0.1:0,CONTROLLER://127.0.0.1:0,PLAINTEXT://127.0.0.1:0"),
    ("KAFKA_LISTENER_SECURITY_PROTOCOL_MAP", "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT"),
    ("KAFKA_CONTROLLER_LISTENER_NAMES", "CONTROLLER"),
    ("KAFKA_CONTROLLER_QUORUM_VOTERS", "7@localhost:29093"),
    ("KAFKA_INTER_BROKER_LISTENER_NAME", "PLAINTEXT"),
    ("KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR", "1"),
    ("KAFKA_LOG_DIRS", "logwheel-data"),
    ("KAFKA_NUM_PARTITIONS", "3"),
];

fn from_env(home: &Path) -> Command {
    let mut command = serve(home);
    command.arg("--from-env").envs(ONE_NODE);
    command
}

#[test]
fn variables_win_over_the_file_and_flags_over_them() {
    let broker = Broker::start_with(|home| {
        std::fs::write(home.join("server.properties"), "num.partitions=2\nnode.id=1\nfetch.max.bytes=2048").unwrap();
        let mut command = from_env(home);
        command.args(["server.properties", "--override=num.partitions=4"]).env("KAFKA_CONFLUENT_LICENSE", "hunter2");
        command
    });
    let mut client = broker.connect();
    let described = client.call(&metadata(&[]));
    assert_eq!((described.cluster_id.as_deref(), described.brokers[0].node_id.0), (Some(ONE_NODE[0].1), 7));
    assert_eq!(["num.partitions", "fetch.max.bytes"].map(|key| client.setting(Resource(4, "7"), key)), ["4", "2048"]);
    assert!(broker.log().contains("confluent.license has no effect") && !broker.log().contains("hunter2"));
}

#[test]
fn without_the_flag_variables_are_not_read() {
    let broker = Broker::start_with(|home| {
        let mut command = serve(home);
        command.arg("--listen=127.0.0.1:0").envs(ONE_NODE);
        command
    });
    assert_eq!(broker.connect().call(&metadata(&[])).brokers[0].node_id.0, 1);
}

#[test]
fn a_directory_is_refused_under_another_cluster_id() {
    let mut broker = Broker::start_with(from_env);
    broker.stop(Stop::Kill);
    let mut other = from_env(broker.data().parent().unwrap());
    assert_fails_to_start(other.env("CLUSTER_ID", "another"), 1, &["another id", "CLUSTER_ID"]);
    assert_eq!(broker.start_again().call(&metadata(&[])).cluster_id.as_deref(), Some(ONE_NODE[0].1));
}

#[test]
fn a_cluster_has_the_id_that_it_was_founded_with_and_refuses_a_node_with_another() {
    let mut cluster = Cluster::of_three(&["cluster.id=4L6g3nShT-eMCtK--X86sw"]);
    cluster.spawn(4, &["cluster.id=another"]);
    assert_eq!(cluster.exit_code(4), Some(1));
    assert!(cluster.log(4).contains("cluster.id names another"), "{}", cluster.log(4));

    cluster.settings.pop();
    cluster.start(&[4]);
    assert_eq!(cluster.connect(4).call(&metadata(&[])).cluster_id.as_deref(), Some("4L6g3nShT-eMCtK--X86sw"));
}
