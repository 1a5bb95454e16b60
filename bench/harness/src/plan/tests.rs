use super::*;
use crate::test_bed::TestBedOptions;

fn test_bed(servers: &[&str]) -> TestBed {
    with_ample_resources(TestBedOptions {
        bootstrap_servers: servers.iter().map(|&server| server.into()).collect(),
        ..TestBedOptions::default()
    })
}

fn cluster(brokers: Option<usize>) -> TestBed {
    with_ample_resources(TestBedOptions { brokers, ..TestBedOptions::default() })
}

fn with_ample_resources(options: TestBedOptions) -> TestBed {
    let mut test_bed = TestBed::new(options).unwrap();
    (test_bed.filesystem.free_bytes, test_bed.memory_bytes) = (Some(100 << 30), Some(16 << 30));
    test_bed
}

fn plan(scenario: Option<&str>, flags: &[&str], test_bed: &TestBed) -> Result<Plan> {
    let scenario = scenario.map(|name| Scenario::find(name.as_ref()).unwrap());
    Plan::new(PlanRequest { scenario, flags: Settings::of(flags)?, ..PlanRequest::default() }, test_bed)
}

#[test]
fn every_built_in_scenario_makes_a_plan_without_notes() {
    for scenario in Scenario::built_in().map(Result::unwrap) {
        assert!(!scenario.description.is_empty());
        let test_bed = cluster(scenario.brokers);
        let plan = Plan::new(PlanRequest { scenario: Some(scenario), ..PlanRequest::default() }, &test_bed).unwrap();
        assert_eq!(plan.notes, [""; 0], "{}", plan.name);
    }
}

#[test]
fn retention_by_size_lets_a_run_write_more_than_the_disk_holds() {
    let mut test_bed = test_bed(&[]);
    test_bed.filesystem.free_bytes = Some(30 << 30);
    assert!(plan(Some("soak"), &[], &test_bed).is_ok());
    let refusal = plan(Some("soak"), &["topic-config retention.bytes=-1"], &test_bed).err().unwrap();
    assert!(refusal.to_string().contains("has 30 GiB free"), "{refusal}");
}

#[test]
fn the_default_plan_is_keyed_repeated_and_about_two_minutes_long() {
    let test_bed = test_bed(&[]);
    let plan = plan(None, &[], &test_bed).unwrap();
    assert!(plan.trials().all(|trial| trial.setup.keys > 0 && trial.setup.repeats > 1));
    let time = plan.expected_time(&test_bed);
    assert!((100..140).contains(&time.as_secs()), "{time:?}");
}

#[test]
fn grid_flags_alone_describe_their_own_grid_and_method_flags_keep_the_default() {
    let test_bed = test_bed(&[]);
    let own = plan(None, &["batch-size 1k,2k"], &test_bed).unwrap();
    let expected = [1024, 2048].map(|batch_size| Params { batch_size, ..Setup::default().params() });
    assert_eq!(own.trials().map(|trial| trial.setup.params()).collect::<Vec<_>>(), expected);
    assert_eq!(plan(None, &["repeats 1"], &test_bed).unwrap().runs().len(), 24);
}

#[test]
fn a_flag_overrides_its_axis_in_every_grid_and_equal_points_merge() {
    let plan = plan(Some("default"), &["rate max", "linger-ms 5", "partitions 4"], &test_bed(&[])).unwrap();
    let batch_sizes: Vec<_> = plan.trials().map(|trial| trial.setup.producer.batch_size >> 10).collect();
    assert_eq!(batch_sizes, [1, 16, 128]);
}

#[test]
fn contenders_are_adjacent_and_take_turns_at_going_first() {
    let plan = plan(None, &["partitions 1,2", "repeats 2"], &test_bed(&["localhost:1", "localhost:2"])).unwrap();
    let order: Vec<_> =
        plan.runs().into_iter().map(|(trial, round)| (round, trial.setup.partitions, trial.target)).collect();
    assert_eq!(order, [(0, 1, 0), (0, 1, 1), (0, 2, 0), (0, 2, 1), (1, 1, 1), (1, 1, 0), (1, 2, 1), (1, 2, 0)]);
}

#[test]
fn no_saturated_run_comes_between_runs_at_a_fixed_rate() {
    let plan = plan(None, &["rate 10,max,20", "repeats 2"], &test_bed(&[])).unwrap();
    let order: Vec<_> = plan.runs().into_iter().map(|(trial, round)| (trial.setup.rate, round)).collect();
    assert_eq!(order, [(None, 0), (None, 1), (Some(10), 0), (Some(20), 0), (Some(10), 1), (Some(20), 1)]);
}

#[test]
fn the_byte_budget_leaves_most_of_a_small_disk_free() {
    let mut test_bed = test_bed(&[]);
    test_bed.filesystem.free_bytes = Some(400 << 20);
    assert!(plan(None, &[], &test_bed).unwrap().trials().all(|trial| trial.setup.max_bytes == 100 << 20));
    assert!(plan(None, &["max-bytes 1g"], &test_bed).err().unwrap().to_string().contains("400 MiB free"));
}

#[test]
fn the_journal_counts_in_the_disk_plan() {
    let mut test_bed = test_bed(&[]);
    test_bed.filesystem.free_bytes = Some(800 << 20);
    assert!(plan(None, &["max-bytes 700m"], &test_bed).unwrap().summary(&test_bed).contains("100 MiB of journal"));
    assert!(plan(None, &["max-bytes 701m"], &test_bed).err().unwrap().to_string().contains("800 MiB free"));
}

#[test]
fn durabilities_are_contenders_on_one_workload() {
    let plan = plan(None, &["replay 16k", "durability cache,disk", "repeats 2"], &test_bed(&[])).unwrap();
    let order: Vec<_> = plan.runs().into_iter().map(|(trial, _)| trial.setup.params().durability.name()).collect();
    assert_eq!(order, ["cache", "disk", "disk", "cache"]);
}

#[test]
fn every_replica_counts_in_the_disk_plan_and_the_byte_budget() {
    let test_bed = cluster(Some(3));
    let plan = plan(None, &["rate 1000", "replication-factor 1,3", "max-bytes 30m"], &test_bed).unwrap();
    let [one, three] = plan.trials().collect::<Vec<_>>()[..] else { panic!("two points") };
    assert_eq!(three.max_written_bytes(), 3 * one.max_written_bytes());
    assert_eq!([one, three].map(|trial| trial.setup.workload("", &[], 0).max_bytes), [30 << 20, 10 << 20]);
}

#[test]
fn a_saturated_run_is_not_expected_to_outlast_its_bytes() {
    let test_bed = test_bed(&[]);
    let time = plan(None, &["partitions 1", "duration 1h", "repeats 1"], &test_bed).unwrap().expected_time(&test_bed);
    assert!(time < Duration::from_secs(30), "{time:?}");
}

#[test]
fn impossible_points_are_refused_with_a_way_out() {
    for (flags, way_out) in [
        (&["replication-factor 3"][..], "--replication-factor 1"),
        (&["backlog 1m"], "--consumers 1"),
        (&["backlog 1t", "consumers 1", "max-bytes 1g"], "--max-bytes"),
        (&["rate 1m", "warmup 1m", "max-bytes 1g"], "give --max-bytes 8679MiB"),
        (&["rate 1k..2k", "steps 4", "duration 5s"], "--duration 8s"),
        (&["rate 1k..2k", "burst 2x:1s/2s"], "not both"),
        (&["rate 1k..10k", "warmup 0s", "max-bytes 1m"], "give --max-bytes 4MiB"),
        (&["key-field id"], "add --payload-file"),
        (&["consumers 1", "group-protocol classic", "member-change leave"], "--consumers 2"),
        (&["consumers 1", "group-protocol classic", "process-time 1s"], "lower max.poll.records"),
        (&["record-size 1", "consumers 1"], "bytes or more"),
        (&["replay 1000p", "partitions 4"], "--partitions 100"),
        (&["durability cache", "topic-config flush.messages=1"], "contradicts the topic config flush.messages=1"),
        (&["durability cache", "topic-config write.caching=false"], "contradicts the topic config write.caching"),
        (&["durability disk", "topic-config write.caching=true"], "contradicts the topic config write.caching"),
        (&["repeats 1000"], "lower --repeats"),
        (&["producers 1000"], "a lower buffer.memory"),
        (&["producers 1000", "partitions 20k", "rate 1k"], "lower one of them"),
    ] {
        let error = format!("{:#}", plan(None, flags, &test_bed(&[])).err().unwrap());
        assert!(error.contains(way_out), "{error}");
    }
}

#[test]
fn a_plan_that_only_the_default_budget_rules_out_can_still_be_shown() {
    for flags in [&["backlog 1t", "consumers 1"], &["rate 1m", "warmup 1m"]] {
        assert!(plan(None, flags, &test_bed(&[])).unwrap().refusal.unwrap().contains("--max-bytes"));
    }
}

#[test]
fn no_setting_is_dropped_in_silence() {
    for (flags, note) in [
        (&["replay 16k", "linger-ms 1,2"][..], "--linger-ms has no effect"),
        (&["replay fsync,16k", "durability cache"], "runs with durability disk"),
        (&["acks 1", "durability disk"], "without --acks all"),
        (&["process-time 1ms"], "without --consumers"),
        (&["consumers 2", "member-change join"], "--group-protocol"),
        (&["rate 1k", "steps 5"], "without a ramp"),
        (&["arrivals poisson"], "without a fixed --rate"),
        (&["topic-config min.insync.replicas=2"], "lowered to the replication factor, 1"),
        (&["partitions 1", "duration 10m"], "likely to end before its 10m"),
        (&["payload-file Cargo.toml", "compression lz4"], "compress too well"),
        (&["rate 1m", "duration 10m"], "ends after about 15s"),
    ] {
        let notes = plan(None, flags, &test_bed(&[])).unwrap().notes;
        assert!(notes.len() == 1 && notes[0].contains(note), "{notes:?}");
    }
}

#[test]
fn compressibility_keeps_the_size_of_a_workloads_payload() {
    let samples = Some(crate::payloads::Samples::new("payload".as_ref(), vec![vec![0; 1024]]));
    let scenario = Some(Scenario { samples, ..Scenario::single("workload", Settings::default()) });
    let request =
        PlanRequest { scenario, flags: Settings::of(&["compressibility 0.5"]).unwrap(), ..PlanRequest::default() };
    let plan = Plan::new(request, &test_bed(&[])).unwrap();
    assert_eq!(Vec::from_iter(plan.trials().map(|trial| trial.setup.params().record_size)), [1024]);
}

#[test]
fn the_stronger_source_chooses_between_a_file_and_generated_values() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "x".repeat(300)).unwrap();
    let from_file = format!("payload-file {}", file.path().display());
    for (lower, upper, expected) in [
        (&*from_file, "compressibility 0.5", (300, false)),
        (&from_file, "record-size 200", (200, false)),
        ("record-size 100,200", &from_file, (300, true)),
        ("compressibility 0.5", &from_file, (300, true)),
    ] {
        let scenario = Some(Scenario::single("lower", Settings::of(&[lower]).unwrap()));
        let request = PlanRequest { scenario, flags: Settings::of(&[upper]).unwrap(), ..PlanRequest::default() };
        let plan = Plan::new(request, &test_bed(&[])).unwrap();
        let values = plan.trials().map(|trial| (trial.setup.record_size, trial.setup.samples.is_some()));
        assert_eq!(Vec::from_iter(values), [expected], "{upper} over {lower}");
    }
}

#[test]
fn a_client_file_outranks_the_scenario_and_a_flag_outranks_the_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "batch.size=2000\nlinger.ms=0.5\nacks=all\nenable.idempotence=true\nbuffer.memory=900000")
        .unwrap();
    let request = PlanRequest {
        scenario: Some(Scenario::find("batching".as_ref()).unwrap()),
        client: ClientFile::read(None, Some(file.path())).unwrap(),
        flags: Settings::of(&["acks 1", "rate max"]).unwrap(),
    };
    let plan = Plan::new(request, &test_bed(&[])).unwrap();
    assert!(plan.notes.iter().any(|note| note.contains("sweep of linger-ms")), "{:?}", plan.notes);
    let points: Vec<_> = plan.trials().map(|trial| trial.setup.params()).collect();
    let [Params { batch_size: 2000, idempotence: false, acks, client_config, .. }] = &points[..] else {
        panic!("{points:?}")
    };
    assert_eq!([acks, &client_config["linger.ms"], &client_config["buffer.memory"]], ["1", "0.5", "900000"]);
}

#[test]
fn transactions_bring_read_committed_and_their_settings_change_no_other_point() {
    let flags = ["consumers 1", "transaction-size none,10", "abort-share 0,0.5"];
    let plan = plan(None, &flags, &test_bed(&[])).unwrap();
    let params: Vec<_> = plan.trials().map(|trial| trial.setup.params()).collect();
    let shown: Vec<_> =
        params.iter().map(|one| (one.transaction_size, one.abort_share, one.isolation_level.as_deref())).collect();
    let committed = Some("read_committed");
    assert_eq!(shown, [(None, 0.0, None), (Some(10), 0.0, committed), (Some(10), 0.5, committed)]);
}
