//! These tests start a broker from a user's config file, and check each way in which a start fails.

use std::{collections::BTreeMap, fs, net::TcpListener, path::Path, process::Command};

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::support::*;

const KRAFT_NODE: &str = "\
# One node in both roles.
process.roles=broker,controller
node.id=7
controller.quorum.voters=7@localhost:9093
listeners=PLAINTEXT://127.0.0.1:0,CONTROLLER://127.0.0.1:0
advertised.listeners=PLAINTEXT://kafka.example:19092,CONTROLLER://localhost:9093
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL

log.dirs = kraft-logs
num.partitions: 4
num.io.threads=8
offsets.topic.replication.factor=1
log.retention.hours=168
";

#[test]
fn a_kraft_nodes_file_works_with_one_warning_for_each_key_without_effect() {
    let saved_on_windows = format!("\u{feff}{}", KRAFT_NODE.replace('\n', " \r\n"));
    for contents in [KRAFT_NODE, &saved_on_windows] {
        let broker = Broker::start_with(|home| {
            fs::write(home.join("server.properties"), contents).unwrap();
            let mut command = serve(home);
            command.arg("server.properties");
            command
        });
        broker.connect().auto_create("first");
        let response = broker.connect().call(&metadata(&["first"]));
        let node = &response.brokers[0];
        assert_eq!((node.node_id.0, node.host.as_str(), node.port), (7, "kafka.example", 19092));
        assert_eq!(response.topics[0].partitions.len(), 4);
        wait_until(|| broker.data().with_file_name("kraft-logs").join("first-3").exists());

        let log = broker.log();
        let warnings = log.lines().filter_map(|line| line.split_once(" WARN ")).map(|(_, warning)| warning);
        let ignored = ["num.io.threads"];
        assert_eq!(Vec::from_iter(warnings), ignored.map(|key| format!("{key} has no effect here")));
    }
}

fn on_a_free_port(home: &Path) -> Command {
    let mut command = serve(home);
    command.args(["--listen", "127.0.0.1:0"]);
    command
}

#[test]
fn a_usage_error_exits_2_and_creates_no_directory() {
    let home = tempfile::tempdir().unwrap();
    for (arguments, phrases) in [
        ("--override num.partitions=many", ["num.partitions", "must be a whole number"]),
        ("--override num.partitions", ["--override", "KEY=VALUE"]),
        ("--override listeners=SSL://127.0.0.1:0", ["ssl.keystore.location", "needs a key store"]),
        ("--override authorizer.class.name=StandardAuthorizer", ["authorizer.class.name", "must be one of"]),
        ("--override metrics.listen=9404", ["metrics.listen", "HOST:PORT"]),
        ("--log-format xml", ["--log-format", "json"]),
        ("--listen 9092", ["--listen", "HOST:PORT"]),
        ("--cores 100000", ["CPU 100000", "may use only"]),
        ("--data-dri here", ["--data-dri", "--data-dir"]),
        ("missing.properties", ["missing.properties", "No such file"]),
    ] {
        assert_fails_to_start(serve(home.path()).args(arguments.split(' ')), 2, &phrases);
    }
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 0);
}

#[test]
fn a_taken_port_is_named() {
    let home = tempfile::tempdir().unwrap();
    let port_holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = port_holder.local_addr().unwrap().to_string();
    assert_fails_to_start(
        serve(home.path()).args(["--listen", &address]),
        1,
        &[&address, "already in use", "--listen"],
    );
    let phrases = ["cannot serve metrics", &address, "already in use", "metrics.listen"];
    assert_fails_to_start(on_a_free_port(home.path()).arg(format!("--override=metrics.listen={address}")), 1, &phrases);
}

#[test]
fn a_directory_with_topics_refuses_another_node_id_and_still_serves_its_own() {
    let home = tempfile::tempdir().unwrap();
    let mut broker = Broker::start(&["node.id=7"]);
    let topic = broker.connect().create("owned", 1, &[]);
    let kept = broker.connect().append(&topic, 0, &batch(1, 10));
    broker.stop(Stop::Clean);
    let phrases = ["belongs to node 7, and this is node 1", "Set node.id=7"];
    assert_fails_to_start(on_a_free_port(home.path()).arg("--data-dir").arg(broker.data()), 1, &phrases);
    assert_eq!(broker.start_again().read_all(&topic, 0), kept);
}

#[test]
fn a_second_broker_shares_neither_port_nor_directory_and_the_first_serves_on() {
    let home = tempfile::tempdir().unwrap();
    let first = Broker::start(&[]);
    assert_fails_to_start(serve(home.path()).args(["--listen", &first.address]), 1, &["already in use"]);
    let phrases = ["logwheel-data is locked by another broker", "--data-dir"];
    assert_fails_to_start(on_a_free_port(home.path()).arg("--data-dir").arg(first.data()), 1, &phrases);
    first.connect().create("still-here", 1, &[]);
}

#[test]
fn a_directory_in_a_newer_format_or_of_kafkas_is_left_untouched() {
    for (name, contents, phrase) in
        [("logwheel.format", "3\n", "has format \"3\""), ("meta.properties", "version=1\n", "is Apache Kafka's")]
    {
        let home = tempfile::tempdir().unwrap();
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join(name), contents).unwrap();
        assert_fails_to_start(
            on_a_free_port(home.path()).arg("--data-dir").arg(directory.path()),
            1,
            &[phrase, "Nothing was changed"],
        );
        let files = fs::read_dir(&directory).unwrap().map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap());
        assert_eq!(Vec::from_iter(files), [contents]);
    }
}

#[test]
fn the_directory_with_the_metadata_is_found_wherever_log_dirs_lists_it() {
    let disks = tempfile::tempdir().unwrap();
    let log_dirs = |names: &[&str]| {
        format!(
            "log.dirs={}",
            Vec::from_iter(names.iter().map(|name| format!("{}/{name}", disks.path().display()))).join(",")
        )
    };
    Broker::start(&[&log_dirs(&["a", "b"])]).connect().create("kept", 1, &[]);
    for names in [&["b", "a"][..], &["c", "a", "./a"]] {
        let broker = Broker::start(&[&log_dirs(names)]);
        assert_eq!(broker.connect().topic_names(), ["kept"]);
    }

    let only_b = log_dirs(&["b"]);
    assert_fails_to_start(on_a_free_port(disks.path()).args(["--override", &only_b]), 1, &["it is missing or empty"]);
    let as_other_node = ["--override", &only_b, "--override", "node.id=2"];
    assert_fails_to_start(on_a_free_port(disks.path()).args(as_other_node), 1, &["belongs to node 1"]);
    fs::remove_dir_all(disks.path().join("b")).unwrap();
    drop(Broker::start(&[&only_b]));
    let phrases = ["/b and ", "/a, which both hold data", "Nothing was changed"];
    assert_fails_to_start(on_a_free_port(disks.path()).args(["--override", &log_dirs(&["b", "a"])]), 1, &phrases);
}

#[test]
fn a_lone_node_refuses_a_metadata_log_that_is_damaged_or_lost_and_changes_nothing() {
    let home = tempfile::tempdir().unwrap();
    let mut broker = Broker::start(&[]);
    broker.connect().create("acknowledged", 1, &[]);
    broker.stop(Stop::Clean);
    let log = broker.data().join("metadata.redb");
    let whole = fs::read(&log).unwrap();
    let files = || {
        let paths = fs::read_dir(broker.data()).unwrap().map(|entry| entry.unwrap().path());
        BTreeMap::from_iter(paths.map(|path| (path.clone(), fs::read(path).ok())))
    };
    for damaged in
        [Some(with_bit_flipped_in(&whole, "acknowledged")), Some(whole[..8192].to_vec()), Some(Vec::new()), None]
    {
        damaged.map_or_else(|| fs::remove_file(&log), |bytes| fs::write(&log, bytes)).unwrap();
        let before = files();
        let phrases = ["metadata.redb is damaged", "Nothing was changed"];
        assert_fails_to_start(on_a_free_port(home.path()).arg("--data-dir").arg(broker.data()), 1, &phrases);
        assert!(files() == before);
    }
    fs::write(&log, whole).unwrap();
    assert_eq!(broker.start_again().topic_names(), ["acknowledged"]);
}

#[test]
fn a_file_in_place_of_the_directory_is_named() {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("logwheel-data"), "").unwrap();
    assert_fails_to_start(
        &mut on_a_free_port(home.path()),
        1,
        &["cannot use the data directory logwheel-data", "--data-dir"],
    );
}

pub fn under_ulimit(home: &Path, flags: &str) -> Command {
    let mut command = Command::new("sh");
    let inner = on_a_free_port(home);
    command.args(["-c", &format!(r#"ulimit {flags} && exec "$0" "$@""#)]).current_dir(home);
    command.arg(inner.get_program()).args(inner.get_args());
    command
}

#[test]
fn a_low_limit_on_locked_memory_is_raised_if_it_is_soft_and_explained_if_it_is_hard() {
    Broker::start_with(|home| under_ulimit(home, "-S -l 64")).connect().create("served", 1, &[]);
    let home = tempfile::tempdir().unwrap();
    assert_fails_to_start(&mut under_ulimit(home.path(), "-l 64"), 1, &["locked memory, 64 KiB", "ulimit -l 8192"]);
}

#[test]
fn more_partitions_than_descriptors_are_served() {
    let mut broker = Broker::start_with(|home| under_ulimit(home, "-n 256"));
    let mut client = broker.connect();
    let topic = client.create("many", 300, &[]);
    let batch = batch(1, 10);
    let response = client.call(&topic.produce_many((0..300).map(|index| (index, batch.clone()))));
    assert_eq!(base_offsets(&response), [Ok(0); 300]);
    for index in 0..300 {
        assert_eq!(client.read_all(&topic, index), stored(&batch, 0));
    }
    broker.stop(Stop::Kill);
}

#[test]
fn blocked_io_uring_is_explained_with_dockers_option() {
    let rules = BTreeMap::from([(libc::SYS_io_uring_setup, vec![])]);
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into().unwrap());
    let program = BpfProgram::try_from(filter.unwrap()).unwrap();
    // The seccomp filter applies only to this thread and its children.
    let filtered = std::thread::spawn(move || {
        seccompiler::apply_filter(&program).unwrap();
        let home = tempfile::tempdir().unwrap();
        assert_fails_to_start(
            &mut on_a_free_port(home.path()),
            1,
            &["cannot set up io_uring", "--security-opt seccomp=deploy/seccomp.json"],
        );
    });
    filtered.join().unwrap();
}
