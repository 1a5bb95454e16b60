//! These tests check the broker's metrics and log lines.

use std::{
    fs,
    io::Read,
    net::TcpStream,
    process::Command,
    time::{Duration, Instant},
};

use serde_json::Value;

use crate::support::*;

#[test]
fn metrics_count_what_clients_did() {
    on_each_setup(&[METRICS], |broker| {
        let mut client = broker.connect();
        let _resting = broker.connect();
        let topic = client.create("counted", 2, &[]);
        let small = batch(2, 10);
        let large = batch(1, 100_000);
        assert_eq!((small.len(), large.len()), (95, 100_072));
        for (index, batch) in [(0, &small), (0, &small), (1, &large)] {
            client.append(&topic, index, batch);
        }
        assert_eq!(client.produce(&topic, 2, &small), Err(UnknownTopicOrPartition));
        wait_until(|| broker.metric("logwheel_write_behind_bytes") == 0.0);
        assert_eq!([0, 1].map(|index| client.read_all(&topic, index).len()), [190, 100_072]);

        let remote_batches = if broker.cpus.len() > 1 { 1 } else { 0 };
        let written = if broker.is_hybrid {
            "logwheel_file_bytes_total path=pwritev"
        } else {
            "logwheel_file_bytes_total path=ring_write"
        };
        for (selector, expected) in [
            ("logwheel_connections", 2),
            ("logwheel_partitions", 2),
            ("logwheel_offline_partitions", 0),
            ("logwheel_offline_replicas", 0),
            ("logwheel_under_min_isr_partitions", 0),
            ("logwheel_quorum_has_leader", 1),
            ("logwheel_ready", 1),
            ("logwheel_topic_bytes_in_total topic=counted", 100_262),
            ("logwheel_topic_bytes_out_total topic=counted", 100_262),
            ("logwheel_refused_batches_total error=KAFKA_STORAGE_ERROR", 0),
            ("logwheel_appended_batches_total", 3),
            ("logwheel_appends_total", 3),
            ("logwheel_local_batches_total core=0", 3 - remote_batches),
            ("logwheel_remote_batches_total core=0", remote_batches),
            ("logwheel_refused_batches_total error=UNKNOWN_TOPIC_OR_PARTITION", 1),
            ("logwheel_log_bytes topic=counted partition=0", 190),
            ("logwheel_log_bytes topic=counted partition=1", 100_072),
            ("logwheel_high_watermark topic=counted partition=0", 4),
            ("logwheel_request_seconds_count api=Produce", 4),
            ("logwheel_request_seconds_bucket api=Produce le=+Inf", 4),
            ("logwheel_request_seconds_count api=Fetch", 2),
        ] {
            assert_eq!(broker.metric(selector), f64::from(expected), "{selector}");
        }
        // The journal and each partition's small metadata files are counted too.
        assert!(broker.metric(written) >= 100_262.0);
        assert!(broker.metric("logwheel_journal_bytes_total") >= 100_262.0);
        assert!(broker.metric("logwheel_journal_sync_seconds_count") >= 3.0);
        assert!(
            (100_262.0..broker.metric("logwheel_journal_size_bytes"))
                .contains(&broker.metric("logwheel_journal_used_bytes"))
        );
        let sent = ["ring_splice", "sendfile"].map(|path| format!("logwheel_file_bytes_total path={path}"));
        wait_until(|| broker.metric(&sent[0]) + broker.metric(&sent[1]) == 100_072.0);
        assert!(broker.is_hybrid || broker.metric(&sent[1]) == 0.0);
        let of_cores = broker.metric("logwheel_core_cpu_seconds_total");
        assert!(0.0 < of_cores && of_cores < broker.metric("process_cpu_seconds_total"));
    });
}

#[test]
fn only_metrics_and_probes_are_served_and_each_scrape_is_whole() {
    let broker = Broker::start(&[METRICS]);
    for (method, path) in [("GET", "/"), ("GET", "/metrics/more"), ("POST", "/metrics")] {
        let (head, body) = broker.monitored().http(method, path);
        assert_eq!(
            (head.lines().next(), &*body),
            (Some("HTTP/1.1 404 Not Found"), "Only GET /metrics, /health and /ready are served here.\n")
        );
    }
    let (head, page) = broker.monitored().http("GET", "/metrics?name=any");
    assert!(head.starts_with("HTTP/1.1 200 OK\r\nContent-Type: application/openmetrics-text;"), "{head}");
    assert!(head.contains(&format!("Content-Length: {}\r\n", page.len())), "{head}");
    assert!(page.ends_with("\n# EOF\n"), "{page}");
}

#[test]
fn lag_is_the_end_less_the_commit_and_goes_with_its_group_or_topic() {
    let broker = Broker::start(&[METRICS, FEW_OFFSET_PARTITIONS]);
    let monitored = broker.monitored();
    let mut client = broker.connect();
    let topic = client.create("read", 3, &[]);
    client.append(&topic, 0, &batch(10, 10));
    client.append(&topic, 1, &batch(5, 10));
    for group in ["plain", "a\"} 1\nb\\"] {
        client.open_group(group);
        client.call(&Member::outside(group).commit(&topic, [(0, 3), (1, 9), (2, -1)], ""));
    }
    let lag =
        |index| monitored.find_metric(&format!("logwheel_consumer_group_lag group=plain topic=read partition={index}"));
    wait_until(|| [0, 1, 2].map(lag) == [Some(7.0), Some(0.0), None]);
    let escaped = r#"logwheel_consumer_group_lag{group="a\"} 1\nb\\",topic="read",partition="0"} 7"#;
    assert!(monitored.page().lines().any(|line| line.starts_with(escaped)), "{}", monitored.page());

    client.call(&DeleteGroupsRequest::default().with_groups_names(vec![text("plain")]));
    assert_eq!(lag(0), None);
    client.call(&delete_topic("read"));
    wait_until(|| !monitored.page().contains("topic=\"read\""));
    client.create("read", 1, &[]);
    assert_eq!(monitored.metric("logwheel_topic_bytes_in_total topic=read"), 0.0);
}

#[test]
fn groups_past_the_limit_on_series_are_left_out_whole_and_counted() {
    let broker = Broker::start(&[METRICS, FEW_OFFSET_PARTITIONS, "metrics.max.lag.series=5"]);
    let mut client = broker.connect();
    let topic = client.create("read", 2, &[]);
    for group in ["a", "b", "c", &"long".repeat(200)] {
        client.open_group(group);
        client.call(&Member::outside(group).commit(&topic, [(0, 0), (1, 0)], ""));
    }
    wait_until(|| broker.monitored().page().matches("logwheel_consumer_group_lag{").count() == 4);
    assert_eq!(broker.metric("logwheel_consumer_groups_omitted"), 2.0);
}

#[test]
fn silent_and_slow_scrapers_block_no_probe_and_hold_few_files() {
    let broker = Broker::start(&[METRICS, FEW_OFFSET_PARTITIONS, "metrics.max.lag.series=1000000"]);
    let monitored = broker.monitored();
    let mut client = broker.connect();
    // The page is then larger than a socket's buffers.
    let (topic, group) = (client.create("read", 300, &[]), "g".repeat(30_000));
    client.open_group(&group);
    for first in [0, 100, 200] {
        let commit = Member::outside(&group).commit(&topic, (first..first + 100).map(|index| (index, 0)), "");
        assert!(commit_outcomes(&client.call(&commit)).iter().all(Result::is_ok));
    }
    wait_until(|| monitored.page().len() > 9_000_000);
    let descriptors = format!("/proc/{}/fd", broker.pid().as_raw_nonzero());
    let sockets = || {
        let files = fs::read_dir(&descriptors).unwrap().flatten().flat_map(|file| fs::read_link(file.path()));
        files.filter(|file| file.to_string_lossy().starts_with("socket:")).count()
    };
    let sockets_before = sockets();

    let mut held = Vec::new();
    for _ in 0..10 {
        held.extend((0..10).map(|_| monitored.request("GET", "/metrics")));
        held.extend((0..20).map(|_| TcpStream::connect(&monitored.address).unwrap()));
        let start = Instant::now();
        assert_eq!(["/health", "/ready"].map(|path| monitored.status(path)), [200, 200]);
        // A probe that waited behind the silent connections would take 2 s for each.
        assert!(start.elapsed() < Duration::from_secs(10));
        // The limit is 72, and a connection is accepted before the one that it displaces is closed.
        assert!(sockets() <= sockets_before + 74);
    }
    assert!(monitored.page().ends_with("\n# EOF\n"));
    assert_eq!(held.last().unwrap().read(&mut [0]).unwrap(), 0, "a silent connection is closed");
}

#[test]
fn the_alert_rules_and_the_dashboard_name_only_real_metrics() {
    let page = Broker::start(&[METRICS]).monitored().page();
    let series_of = |family: &str| {
        let (name, kind) = family.split_once(' ').unwrap();
        let suffixes = match kind {
            "counter" => &["_total"][..],
            "histogram" => &["_bucket", "_count", "_sum"],
            _ => &[""],
        };
        Vec::from_iter(suffixes.iter().map(|suffix| format!("{name}{suffix}")))
    };
    let real = Vec::from_iter(page.lines().filter_map(|line| line.strip_prefix("# TYPE ")).flat_map(series_of));
    let names_in = |text: &str| {
        let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
        Vec::from_iter(words.filter(|word| word.starts_with("logwheel_")).map(str::to_owned))
    };

    let dashboard: Value = serde_json::from_str(include_str!("../../../../deploy/grafana/dashboard.json")).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let variables = dashboard["templating"]["list"].to_string();
    let rules = include_str!("../../../../deploy/prometheus/alerts.yml");
    for text in targets.map(|target| target["expr"].as_str().unwrap()).chain([&*variables, rules]) {
        let names = names_in(text);
        assert!(!names.is_empty() && names.iter().all(|name| real.contains(name)), "{names:?} in {text}");
    }
}

#[test]
fn the_probe_command_tells_by_its_status() {
    let mut broker = Broker::start(&[METRICS]);
    let monitored = broker.monitored();
    let probe = |address: &str, what| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_logwheel"));
        command.args(["probe", what]).env("KAFKA_METRICS_LISTEN", address).output().unwrap().status.code()
    };
    let on_every_interface = monitored.address.trim_start_matches("127.0.0.1");
    assert_eq!([probe(&monitored.address, "ready"), probe(on_every_interface, "health")], [Some(0); 2]);
    assert_eq!([probe(&broker.address, "ready"), probe("", "ready")], [Some(1), Some(2)]);
    assert_eq!(monitored.http("HEAD", "/ready").1, "");
    broker.stop(Stop::Clean);
    assert_eq!(probe(&monitored.address, "ready"), Some(1));
}

#[test]
fn with_write_caching_a_sync_follows_flush_ms_or_flush_messages_and_nothing_else() {
    let broker = Broker::start(&[METRICS, "log.write.caching=true"]);
    let mut client = broker.connect();
    let topic = client.create("flushed", 2, &[]);
    let syncs = || broker.metric("logwheel_syncs_total");
    client.append(&topic, 0, &batch(1, 10));
    assert_eq!(client.edit(topic.resource(), &["flush.ms=3600000"]), Ok(()));
    client.append(&topic, 0, &batch(1, 10));
    assert_eq!(syncs(), 0.0, "the acknowledgement does not wait for the timer");

    assert_eq!(client.edit(topic.resource(), &["flush.ms=10"]), Ok(()));
    wait_until(|| syncs() == 1.0);
    client.append(&topic, 1, &batch(1, 10));
    wait_until(|| syncs() == 2.0);

    let counted = client.create("counted", 1, &["flush.messages=3"]);
    let after_each = [(); 6].map(|()| {
        client.append(&counted, 0, &batch(1, 10));
        syncs()
    });
    assert_eq!(after_each, [2.0, 2.0, 3.0, 3.0, 3.0, 4.0]);
}

#[test]
fn json_logs_are_one_object_a_line_with_the_facts_in_fields() {
    let broker = Broker::start_with(|home| {
        let mut command = serve(home);
        command.args(["--listen=127.0.0.1:0", "--log-format=json", "--override=num.io.threads=8"]);
        command
    });
    let client = broker.connect();
    client.write(&[0; 4]);
    assert!(client.is_closed());

    let lines = Vec::from_iter(broker.log().lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert!(lines.iter().all(|line| line["timestamp"].is_string()));
    let [ignored, closed] = Vec::from_iter(lines.iter().filter(|line| line["level"] == "WARN"))[..] else {
        panic!("{lines:?}")
    };
    assert_eq!(ignored["message"], "num.io.threads has no effect here");
    let peer = client.stream.local_addr().unwrap().to_string();
    assert_eq!(
        ["message", "peer", "reason"].map(|field| &closed[field]),
        ["connection closed", &peer, "the message ends early"]
    );
}
