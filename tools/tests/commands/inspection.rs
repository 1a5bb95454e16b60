//! The small tools that need only one broker: offsets, directories, versions, features, and the cluster's description.

use std::fs;

use serde_json::Value;

use crate::shell::broker;

#[test]
fn offsets_follow_what_is_written_and_deleted() {
    let broker = broker();
    broker.run("topics --create --topic one --partitions 1").ok();
    broker.feed("console-producer --topic one", "a\nb\nc\n").ok();
    assert_eq!(broker.run("get-offsets").ok(), "one:0:3\nt:0:0\nt:1:0\n");
    assert_eq!(broker.run("get-offsets --topic-partitions o.*:0,t:1-").ok(), "one:0:3\nt:1:0\n");
    assert_eq!(broker.run("get-offsets --topic t --partitions 1").ok(), "t:1:0\n");
    assert_eq!(broker.run("get-offsets --time 0").ok(), "one:0:0\n");
    broker.run("get-offsets --topic absent").fails(1, "no partition matches");

    let path = broker.data().with_file_name("offsets.json");
    let delete = |entries: &str| {
        // Windows editors save a byte-order mark and CRLF.
        fs::write(&path, format!("\u{feff}{{\"partitions\": [{entries}],\r\n\"version\": 1}}\r\n\r\n")).unwrap();
        broker.run(&format!("delete-records --offset-json-file {}", path.display()))
    };
    assert_eq!(
        delete(r#"{"topic": "one", "partition": 0, "offset": 2}"#).ok(),
        "Executing records delete operation\nRecords delete operation completed:\npartition: one-0\tlow_watermark: 2\n"
    );
    assert_eq!(broker.run("get-offsets --topic one --time -2").ok(), "one:0:2\n");
    let ended = delete(
        r#"{"topic": "one", "partition": 0, "offset": -1}, {"topic": "t", "partition": 0, "offset": 9},
           {"topic": "absent", "partition": 0, "offset": 0}"#,
    );
    let out = String::from_utf8(ended.out).unwrap();
    assert_eq!(ended.status, Some(1));
    for words in ["one-0\tlow_watermark: 3", "OFFSET_OUT_OF_RANGE", "UNKNOWN_TOPIC_OR_PARTITION"] {
        assert!(out.contains(words), "{out}");
    }
    delete(r#"{"topic": "one", "partition": 0}"#).fails(2, "its \"offset\" must be");
}

#[test]
fn log_dirs_prints_the_sizes_of_the_chosen_topics() {
    let broker = broker();
    broker.run("topics --create --topic one --partitions 1").ok();
    broker.feed("console-producer --topic one", "a\n").ok();
    let out = broker.run("log-dirs --describe --topic-list one").ok();
    let json: Value = serde_json::from_str(out.lines().nth(2).unwrap()).unwrap();
    let partitions = json["brokers"][0]["logDirs"][0]["partitions"].as_array().unwrap();
    assert_eq!((partitions.len(), &partitions[0]["partition"]), (1, &"one-0".into()));
    assert!(partitions[0]["size"].as_u64().unwrap() > 0);
    broker.run("log-dirs --describe --broker-list 77").fails(1, "broker 77 is not among");
}

#[test]
fn a_broker_describes_itself() {
    let broker = broker();
    let id = broker.run("cluster cluster-id").ok().strip_prefix("Cluster ID: ").unwrap().trim().to_owned();
    let status = broker.run("metadata-quorum describe --status").rows();
    assert_eq!((&status[0], &*status[4]), (&format!("ClusterId: {id}"), "MaxFollowerLag: 0"));
    assert!(
        broker.run("metadata-quorum describe --replication --human-readable").rows()[1].ends_with(" ms ago Leader")
    );
    let endpoints = broker.run("cluster list-endpoints").rows();
    assert!(endpoints[1].ends_with(&format!("{} null unfenced broker", broker.address.to_string().replace(':', " "))));
    assert!(broker.run("broker-api-versions").ok().contains(" -> (\n\tProduce(0): 0 to 13 [usable: 13],\n"));
    let features = broker.run("features describe").rows();
    assert!(features[0].starts_with("Feature: group.version SupportedMinVersion: 0 SupportedMaxVersion: 1"));
    broker.run("features disable --feature group.version").fails(1, "lacks the API UpdateFeatures");
}
