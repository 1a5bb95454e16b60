use crate::shell::broker;

#[test]
fn a_topic_is_created_grown_described_and_deleted() {
    let broker = broker();
    let create = "topics --create --topic a --replica-assignment 1,1 --config retention.ms=5000";
    assert_eq!(broker.run(create).ok(), "Created topic a.\n");
    broker.run(create).fails(1, "already exists");
    assert_eq!(broker.run(&format!("{create} --if-not-exists")).ok(), "");
    assert_eq!(broker.run("topics --alter --topic a --partitions 3 --replica-assignment 1,1,1").ok(), "");
    broker.run("topics --alter --topic a --partitions 2").fails(1, "INVALID_PARTITIONS");

    let described = broker.run("topics --describe --topic a").ok();
    let lines: Vec<_> = described.lines().collect();
    let [topic, id, count, factor, configs] = Vec::from_iter(lines[0].split('\t'))[..] else { panic!("{described}") };
    assert_eq!([topic, count, factor], ["Topic: a", "PartitionCount: 3", "ReplicationFactor: 1"]);
    assert!(configs.starts_with("Configs: ") && configs.contains("retention.ms=5000"));
    assert_eq!(lines[3..], ["\tTopic: a\tPartition: 2\tLeader: 1\tReplicas: 1\tIsr: 1\tElr: \tLastKnownElr: "]);
    assert_eq!(broker.run(&format!("topics --describe --topic-id {}", &id["TopicId: ".len()..])).ok(), described);
    assert_eq!(broker.run("topics --describe --topic a --topics-with-overrides").ok().trim_end(), lines[0]);

    assert_eq!(broker.run("topics --list").ok(), "a\nt\n");
    assert_eq!(broker.run("topics --delete --topic a").ok(), "");
    broker.run("topics --delete --topic a").fails(1, "topic 'a' does not exist");
    broker.run("topics --delete --topic a --if-exists").ok();
    assert_eq!(broker.run("topics --list").ok(), "t\n");
}

#[test]
fn a_name_is_a_pattern_only_if_no_topic_has_it() {
    let broker = broker();
    for name in ["a.b", "a-b", "ab"] {
        broker.run(&format!("topics --create --topic {name}")).ok();
    }
    broker.run("topics --delete --topic a.b").ok();
    broker.run("topics --delete --topic a.b --if-exists").ok();
    assert_eq!(broker.run("topics --list --topic a.{1,2}").ok(), "a-b\nab\n");
    broker.run("topics --delete --topic ab,t").ok();
    assert_eq!(broker.run("topics --list").ok(), "a-b\n");
}

#[test]
fn a_topic_of_several_pages_is_described_whole() {
    let broker = broker();
    broker.run("topics --alter --topic t --partitions 2001").ok();
    let mut running = broker.spawn("topics --describe --topic t");
    let described = std::io::read_to_string(running.child().stdout.take().unwrap()).unwrap();
    assert_eq!(described.lines().count(), 2002);
}
