//! What needs no broker: usage errors, unreachable brokers, and completions.

use std::net::TcpListener;

use crate::shell::{run, spawn};

const CLIENTS: [&str; 16] = [
    "broker-api-versions",
    "cluster cluster-id",
    "cluster rebalance",
    "features describe",
    "get-offsets",
    "metadata-quorum describe --status",
    "acls --list",
    "topics --list",
    "configs --describe --topic t",
    "consumer-groups --list",
    "transactions list",
    "leader-election --election-type preferred --all-topic-partitions",
    "console-producer --topic t",
    "console-consumer --topic t",
    "consumer-perf-test --topic t --messages 1",
    "producer-perf-test --topic t --num-records 1 --record-size 1 --throughput 1",
];

#[test]
fn every_tool_says_how_to_reach_a_broker() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for tool in CLIENTS {
        run(&format!("{tool} --zookeeper localhost:2181")).fails(2, "Type --bootstrap-server localhost:9092 instead");
        run(&format!("{tool} --bootstrap-controller localhost:9093")).fails(2, "through a broker");
        run(tool).fails(2, "give --bootstrap-server HOST:PORT");
        run(&format!("{tool} --broker-list {closed}")).fails(1, &format!("cannot reach a broker at {closed}"));
    }
}

#[test]
fn flags_that_do_not_fit_together_are_refused() {
    for (line, words) in [
        ("topics --delete", "--topic"),
        ("topics --alter --topic t", "needs --partitions"),
        ("topics --alter --topic t --config a=b", "logwheel configs --alter"),
        ("topics --create --topic t --partitions 3 --replica-assignment 1,1", "all 3 partitions"),
        ("configs --alter --entity-type topics --add-config a=b", "needs --entity-name"),
        ("configs --alter --topic t --add-config cleanup.policy=compact,delete", "KEY=[a,b]"),
        ("configs --describe --broker one", "which is a number"),
        ("configs --alter --user-defaults --add-config SCRAM-SHA-256=[password=p]", "belongs to one user"),
        ("configs --alter --user u --add-config SCRAM-SHA-256=[password=p],producer_byte_rate=1", "another command"),
        ("acls --add --topic t", "--allow-principal"),
        ("acls --add --allow-principal User:a", "name a resource"),
        ("acls --add --allow-principal ann --topic t", "User:ann"),
        ("acls --add --allow-principal User:a --group g --operation Write", "has no operation Write"),
        ("acls --add --allow-principal User:a --topic t --consumer", "--group"),
        ("acls --add --allow-principal User:a --topic t --resource-pattern-type match", "literal or prefixed"),
        ("acls --remove --topic t --operation Read", "--allow-principal"),
        ("acls --remove --topic t --producer", "--allow-principal"),
        ("acls --remove --topic t --principal User:a", "cannot be used with"),
        ("consumer-groups --describe", "--group"),
        ("consumer-groups --delete --group g --topic t", "cannot be used with"),
        ("consumer-groups --delete --group g --dry-run", "cannot be used with"),
        ("consumer-groups --delete-offsets --group g", "--topic"),
        ("consumer-groups --reset-offsets --group g --to-latest", "--topic or --all-topics"),
        ("consumer-groups --reset-offsets --group g --all-topics --to-latest --shift-by 1", "cannot be used with"),
        ("consumer-groups --reset-offsets --group g --all-topics --to-datetime 31/01/2025", "2025-01-31T"),
        ("transactions --bootstrap-server 127.0.0.1:1", "requires a subcommand"),
        ("transactions describe --transactional-id=", "a value is required"),
        ("transactions describe-producers --topic t", "--partition"),
        ("transactions find-hanging", "--broker-id <ID>|--topic"),
        ("transactions find-hanging --broker-id 1 --partition 0", "--topic"),
        ("transactions abort --topic t --partition 0", "--start-offset <OFFSET>|--producer-id"),
        ("transactions abort --topic t --partition 0 --producer-id 1 --producer-epoch 0", "--coordinator-epoch"),
        ("transactions abort --topic t --partition 0 --start-offset 0 --producer-epoch 0", "cannot be used with"),
        ("reassign-partitions --execute", "--reassignment-json-file"),
        ("reassign-partitions --generate --topics-to-move-json-file f", "--broker-list"),
        ("reassign-partitions --list --throttle 1000", "cannot be used with"),
        ("reassign-partitions --execute --reassignment-json-file f --throttle 0", "no move would end"),
        ("cluster drain", "--broker"),
        ("cluster replace --broker 1 --with 1", "copies its replicas back"),
        ("cluster replace --broker 1,2 --with 3", "as many brokers"),
        ("cluster replace --broker 1,1 --with 3,4", "names broker 1 twice"),
        ("cluster rebalance --throttle fast", "a size such as"),
        ("cluster rebalance --max-disk-fill 0.85", "from 1 to 100"),
        ("metadata-quorum describe", "--status|--replication"),
        ("metadata-quorum add-controller", "--controller-id"),
        ("metadata-quorum remove-controller -i 1 -d 7", "22 characters"),
        ("features upgrade", "--feature"),
        ("features upgrade --feature a=1 --feature a=2", "twice"),
        ("get-offsets --topic t --topic-partitions t:1", "cannot be used with"),
        ("get-offsets --time soon", "a timestamp"),
        ("log-dirs --describe --broker-list localhost:9092", "a broker's id"),
        ("dump-log --files a.log --offsets-decoder --transaction-log-decoder", "cannot be used with"),
        ("console-consumer --topic t --offset 3", "--partition"),
        ("console-consumer --topic t --group g --offset 3", "--offset"),
        ("console-consumer --include *", "regular expression"),
        ("console-consumer --topic t --property print.key=yes", "true or false"),
        ("console-producer --topic t --property key.separator=", "key.separator is empty"),
    ] {
        run(line).fails(2, words);
    }
}

#[test]
fn completions_know_the_flags_and_survive_a_closed_pipe() {
    for shell in ["bash", "zsh", "fish"] {
        let mut running = spawn(&format!("completions {shell}"));
        let script = std::io::read_to_string(running.child().stdout.take().unwrap()).unwrap();
        assert!(script.contains("consumer-groups") && script.contains("reset-offsets"));
    }
    let mut running = spawn("completions bash");
    drop(running.child().stdout.take());
    let ended = running.end();
    assert_eq!((ended.status, ended.errors.as_str()), (Some(0), ""));
}
