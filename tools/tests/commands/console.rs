use std::io::Write;

use logwheel_mock::{Cluster, Fault};
use logwheel_protocol::batch::BatchBuilder;

use crate::{
    shell::{broker, spawn},
    support::*,
};

const KEYED: &str = "console-producer --topic t --property parse.key=true";

#[test]
fn any_bytes_pass_unchanged_under_every_codec() {
    let broker = broker();
    let mut line: Vec<u8> = (0..=255).filter(|byte| *byte != b'\n').collect();
    line.extend("Привет 世界\n\n".as_bytes());
    broker.run("topics --create --topic one").ok();
    for codec in Codec::ALL {
        broker.feed(&format!("console-producer --topic one --compression-codec {codec}"), &line).ok();
    }
    broker.feed("console-producer --topic one", "windows\r\nunended").ok();
    let read = broker.run("console-consumer --topic one --from-beginning --max-messages 12");
    assert_eq!(read.out, [&line.repeat(5)[..], b"windows\nunended\n"].concat());
    assert_eq!((read.status, read.errors.as_str()), (Some(0), "Processed a total of 12 messages\n"));
}

#[test]
fn keys_choose_javas_partitions_and_headers_and_nulls_survive() {
    let broker = broker();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "parse.headers=true\nnull.marker=NULL\nheaders.delimiter=\\t\n").unwrap();
    let lines = "h:1,i:NULL\tk1\tv1\nNULL\tk2\tNULL\nh:2\tk3\tv3\n";
    broker.feed(&format!("{KEYED} --sync --reader-config {}", file.path().display()), lines).ok();
    let columns = "--property print.partition=true print.offset=true print.headers=true print.key=true null.literal=-";
    let read = |flags| broker.run(&format!("console-consumer --topic t {flags} {columns}")).ok();
    assert_eq!(
        read("--partition 1 --offset earliest --max-messages 2"),
        "Partition:1\tOffset:0\th:1,i:-\tk1\tv1\nPartition:1\tOffset:1\tNO_HEADERS\tk2\t-\n"
    );
    assert_eq!(read("--partition 0 --offset 0 --max-messages 1"), "Partition:0\tOffset:0\th:2\tk3\tv3\n");
    assert_eq!(read("--timeout-ms 200"), "");
}

#[test]
fn a_header_key_need_not_be_text() {
    let broker = broker();
    let mut client = broker.connect();
    let mut builder = BatchBuilder::new(Vec::new(), now_ms());
    let mut record = builder.next_record(now_ms(), None, Some(b"value"));
    // The headers are in their wire format, whose zigzag encoding doubles each count and length.
    record.headers = b"\x04\x02\xff\x021\x0aempty\x00";
    builder.push(&record);
    let topic = client.create("raw", 1, &[]);
    client.append(&topic, 0, &with_crc(builder.finish(Codec::None)));
    let read =
        broker.run("console-consumer --topic raw --from-beginning --max-messages 1 --property print.headers=true");
    assert_eq!((read.status, &read.out[..]), (Some(0), &b"\xff:1,empty:\tvalue\n"[..]), "{}", read.errors);
}

#[test]
fn only_producers_refuse_a_file_for_what_it_asks_of_producers() {
    let broker = broker();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "transactional.id=app\nmax.in.flight.requests.per.connection=10\n").unwrap();
    let with_file = |line: &str| broker.run(&format!("{line} --command-config {}", file.path().display()));
    assert_eq!(with_file("topics --list").ok(), "t\n");
    assert_eq!(with_file("console-consumer --topic t --timeout-ms 1").ok(), "");
    with_file("console-producer --topic t").fails(2, "only producer-perf-test takes a transactional.id");
}

#[test]
fn a_line_is_sent_while_the_input_stays_open_and_a_closed_pipe_ends_the_consumer() {
    let broker = broker();
    let mut consumer = broker.spawn("console-consumer --topic t --from-beginning");
    let mut producer =
        broker.spawn("console-producer --topic t --timeout 3600000 --producer-property linger.ms=100000");
    producer.child().stdin.as_ref().unwrap().write_all(b"typed\nhalf a li").unwrap();
    assert_eq!(consumer.read_line(), "typed\n");
    drop(consumer.child().stdout.take());
    let ended = consumer.end();
    assert_eq!((ended.status, ended.errors.as_str()), (Some(0), ""));
}

#[test]
fn a_bad_line_is_named_and_those_before_it_are_sent() {
    let broker = broker();
    broker.feed(KEYED, "k1\ta\nno key\nk1\tb\n").fails(1, "line 2: it has no key.separator");
    broker.feed(KEYED, format!("k1\tc\nk1\t{}\n", "x".repeat(2 << 20))).fails(1, "line 2: it does not fit");
    broker.feed(KEYED, "k1\td\n").ok();
    let read = broker.run("console-consumer --topic t --from-beginning --max-messages 3");
    assert_eq!(read.ok(), "a\nc\nd\n");
    broker.run("topics --create --topic keyed --config cleanup.policy=compact").ok();
    broker.feed("console-producer --topic keyed", "no key\n").fails(1, "not acknowledged: INVALID_RECORD");
}

#[test]
fn a_consumer_names_what_is_missing_and_creates_nothing() {
    let broker = broker();
    for tool in ["console-consumer", "console-consumer --group g", "consumer-perf-test --num-records 1"] {
        broker.run(&format!("{tool} --topic typo")).fails(1, "topic 'typo' does not exist");
        broker.run(&format!("{tool} --include typo.*")).fails(1, "no topic matches 'typo.*'");
    }
    broker.run("console-consumer --topic t --partition 2").fails(1, "no partition 2: its last is 1");
    broker.run("console-consumer --topic t --partition 0 --offset 9").fails(1, "no offset 9");
    assert_eq!(broker.run("topics --list").ok(), "t\n");
}

#[test]
fn a_group_commits_what_was_printed_and_no_more() {
    let broker = broker();
    broker.feed(KEYED, "k1\ta\nk1\t\0\0\0\x07\nk1\tc\nk1\t\0\0\0\x08\nk1\te\n").ok();
    let consume = "console-consumer --topic t --group g --from-beginning";
    let numbers = format!("{consume} --value-deserializer org.apache.kafka.common.serialization.IntegerDeserializer");
    assert_eq!(broker.run(&format!("{consume} --max-messages 1")).ok(), "a\n");
    let stopped = broker.run(&numbers);
    stopped.fails(1, "offset 2 in partition 1 of topic 't': its value: 1 bytes");
    assert_eq!((&stopped.out[..], broker.connect().committed("g")), (&b"7\n"[..], vec![0, 2]));
    assert_eq!(broker.run(&format!("{numbers} --skip-message-on-error --max-messages 2")).ok(), "8\n");
    let mut running = broker.spawn(consume);
    assert_eq!(running.read_line(), "e\n");
    assert_eq!(running.terminate().errors, "Processed a total of 1 messages\n");
    assert_eq!(broker.connect().committed("g"), [0, 5]);
}

#[test]
fn a_pattern_takes_in_topics_that_are_created_later() {
    let broker = broker();
    broker.feed("console-producer --topic t", "old\n").ok();
    let mut consumer = broker.spawn(r"console-consumer --whitelist t\d* --from-beginning");
    assert_eq!(consumer.read_line(), "old\n");
    let created = broker.feed("console-producer --topic t2", "new\n");
    created.fails(0, "warning: topic 't2' does not exist");
    assert_eq!(consumer.read_line(), "new\n");
    assert_eq!(consumer.terminate().errors, "Processed a total of 2 messages\n");
}

#[test]
fn a_group_that_has_read_nothing_gets_what_was_sent_while_it_was_away() {
    let broker = broker();
    broker.feed(KEYED, "k1\tbefore\n").ok();
    let mut client = broker.connect();
    client.open_group("g");
    let first = broker.spawn("console-consumer --topic t --group g --consumer-property auto.commit.interval.ms=10");
    wait_until(|| client.committed("g") == [0, 1]);
    assert_eq!(first.terminate().ok(), "");
    broker.feed(KEYED, "k1\tmeanwhile\n").ok();
    assert_eq!(broker.run("console-consumer --topic t --group g --max-messages 1").ok(), "meanwhile\n");
}

#[test]
fn an_offset_that_the_log_has_lost_is_named() {
    let broker = broker();
    let mut client = broker.connect();
    let topic = client.create("short", 1, &[]);
    broker.feed("console-producer --topic short", "a\nb\nc\n").ok();
    let consume = || broker.run("console-consumer --topic short --group g --from-beginning --max-messages 1");
    assert_eq!(consume().ok(), "a\n");
    assert_eq!(log_starts(&client.call(&topic.delete_before([(0, 2)]))), [Ok(2)]);
    let resumed = consume();
    resumed.fails(0, "partition 0 of topic 'short' has no offset 1");
    assert_eq!(resumed.ok(), "c\n");
}

#[test]
fn the_producer_follows_leaders_and_doubles_nothing() {
    let cluster =
        Cluster::start(3, 3, |request| [Some(Fault::MoveLeaders), Some(Fault::LoseReply), None][request as usize % 3]);
    let mut producer = spawn(&format!("{KEYED} --sync --broker-list {}", cluster.address()));
    (0..6).for_each(|number| writeln!(producer.child().stdin.as_ref().unwrap(), "{number}\t{number}").unwrap());
    producer.end().ok();
    let mut values: Vec<_> = cluster.records("t").into_iter().flat_map(|(_, value)| value).collect();
    values.sort_unstable();
    assert_eq!(values, b"012345");
}

#[test]
fn the_perf_test_counts_keys_and_values() {
    let broker = broker();
    broker.feed(KEYED, format!("key\t{}\n", "v".repeat(1021)).repeat(1024)).ok();
    let out = broker.run("consumer-perf-test --topic t --messages 512 --date-format 'at'yy").ok();
    let rows: Vec<Vec<_>> = out.lines().map(|line| line.split(", ").collect()).collect();
    assert_eq!((rows.len(), rows[0].len(), rows[1].len()), (2, 10, 10));
    assert_eq!(
        [rows[0][2], rows[1][2], rows[0][4], rows[1][4]],
        ["data.consumed.in.MB", "0.5000", "data.consumed.in.nMsg", "512"]
    );
    assert!(rows[1][0].strip_prefix("at").is_some_and(|year| year.parse::<u8>().is_ok()));

    let short =
        broker.run("consumer-perf-test --topic t --num-records 9 --from-latest --timeout 200 --show-detailed-stats");
    short.fails(0, "0 of 9 records were read");
    assert!(short.ok().starts_with("time, threadId, ") && short.ok().contains(", 0, 0.0000, 0.0000, 0, 0.0000, "));
}
