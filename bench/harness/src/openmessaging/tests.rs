use std::path::Path;

use anyhow::Result;
use logwheel_report::Params;

use super::{driver, workload};
use crate::{input::parse_yaml, setup::Setup};

const WORKLOAD: &str = "topics: 2\npartitionsPerTopic: 12\nmessageSize: 64\nproducersPerTopic: 3\n\
    subscriptionsPerTopic: 2\nconsumerPerSubscription: 4\nproducerRate: 9000\ntestDurationMinutes: 5\n";

fn read(more: &str, directory: &Path) -> Result<(Params, Vec<String>)> {
    let file = workload(&parse_yaml(&format!("{WORKLOAD}{more}"))?, directory)?;
    let mut base = Setup::default();
    base.use_samples(file.samples);
    Ok((file.settings.expand(&base)?[0].params(), file.notes))
}

#[test]
fn a_workload_becomes_one_point() {
    let more = "keyDistributor: KEY_ROUND_ROBIN\nconsumerBacklogSizeGB: 1\n\
                useRandomizedPayloads: true\nrandomBytesRatio: 0.7";
    let expected = Params {
        topics: 2,
        partitions: 12,
        record_size: 64,
        producers: 3,
        consumer_sets: 2,
        consumers: 4,
        rate: Some(9000),
        keys: 10_000,
        key_distribution: "round-robin".into(),
        payload: "compressible:0.3".into(),
        backlog_bytes: 1 << 30,
        duration_ms: 300_000,
        warmup_ms: 0,
        ..Setup::default().params()
    };
    assert_eq!(read(more, Path::new("")).unwrap(), (expected, Vec::new()));
}

#[test]
fn a_payload_file_is_used_whole_or_stood_in_for() {
    let directory = tempfile::tempdir().unwrap();
    let (params, notes) = read("payloadFile: value.data", directory.path()).unwrap();
    assert_eq!((params.payload.as_str(), params.record_size), ("random", 64));
    assert_eq!(params.warmup_ms, 60_000);
    assert!(notes[0].contains("is absent"));

    std::fs::write(directory.path().join("value.data"), [b'\n'; 64]).unwrap();
    let (params, _) = read("payloadFile: value.data", directory.path()).unwrap();
    assert_eq!((params.payload.as_str(), params.record_size), ("file:value.data", 64));

    std::fs::write(directory.path().join("value.data"), [0; 65]).unwrap();
    assert!(read("payloadFile: value.data", directory.path()).unwrap_err().to_string().contains("has 65 bytes"));
}

#[test]
fn a_misspelt_key_gets_a_suggestion() {
    let error = read("consumersBacklogSizeGB: 1", Path::new("")).unwrap_err().to_string();
    assert!(error.contains("did you mean `consumerBacklogSizeGB`?"), "{error}");
}

#[test]
fn a_forks_own_keys_get_a_warning_even_if_they_begin_like_a_known_one() {
    for key in ["drainProducerRate", "producerRateList", "partitionsPerTopicList", "topicNames", "consumerOnly"] {
        let (_, notes) = read(&format!("{key}: 1"), Path::new("")).unwrap();
        assert!(notes.len() == 1 && notes[0].contains(key) && notes[0].contains("has no effect"), "{notes:?}");
    }
}

#[test]
fn more_topics_than_a_run_takes_are_lowered_with_a_warning() {
    let text = WORKLOAD.replace("topics: 2", "topics: 1000000").replace("Minutes: 5", "Minutes: ${minutes:-15}");
    let file = workload(&parse_yaml(&text).unwrap(), Path::new("")).unwrap();
    let setup = &file.settings.expand(&Setup::default()).unwrap()[0];
    setup.check().unwrap();
    assert_eq!((setup.topics, setup.duration.as_secs()), (1250, 900));
    assert!(file.notes[0].contains("it has 1,250 of them"), "{:?}", file.notes);
}

#[test]
fn a_transactional_driver_is_not_run_without_its_transactions() {
    let mapping = parse_yaml("driverClass: a.kafka.KafkaTransactionBenchmarkDriver").unwrap();
    assert!(driver(&mapping).err().unwrap().to_string().contains("--transaction-size"));
}

#[test]
fn a_driver_may_have_an_empty_block_and_ask_for_a_reset() {
    let text = "driverClass: a.kafka.Driver\nreplicationFactor: 3\nreset: true\ntopicConfig: |\n\
                producerConfig: |\n  linger.ms=1\n";
    let driver = driver(&parse_yaml(text).unwrap()).unwrap();
    assert_eq!(driver.settings.expand(&Setup::default()).unwrap()[0].replication_factor, Some(3));
    assert_eq!(driver.client_properties, [("linger.ms".into(), "1".into())]);
    assert!(driver.notes[0].starts_with("reset has no effect"));
}
