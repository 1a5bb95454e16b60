//! The `logwheel` binary: a module per command, with its flags and its output.

mod acls;
mod bench;
mod broker_api_versions;
mod cluster;
mod common;
mod configs;
mod console_consumer;
mod console_producer;
mod consumer_groups;
mod consumer_perf_test;
mod delete_records;
mod dump_log;
mod failure;
mod features;
mod get_offsets;
mod kafka_environment;
mod leader_election;
mod log_dirs;
mod metadata_quorum;
mod node_config;
mod output;
mod planner;
mod probe;
mod producer_perf_test;
mod reassign_partitions;
mod recover_quorum;
mod serve;
mod topics;
mod transactions;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::{CommandFactory, Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A Kafka-compatible log broker, and a harness that measures any Kafka broker.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the broker.
    Serve(serve::Args),
    /// Exit with 0 if a node is ready, or healthy, and with 1 if it is not.
    Probe(probe::Args),
    /// Measure a broker, and compare and chart the results.
    #[command(subcommand)]
    Bench(bench::Command),
    /// Create, list, describe, grow and delete topics, as kafka-topics.sh does.
    Topics(topics::Args),
    /// Show and change the settings of topics, brokers, groups and users, as kafka-configs.sh does.
    Configs(configs::Args),
    /// List, add and remove ACLs, as kafka-acls.sh does.
    Acls(acls::Args),
    /// Send each line of standard input as a record, as kafka-console-producer.sh does.
    ConsoleProducer(console_producer::Args),
    /// Print a topic's records, as kafka-console-consumer.sh does.
    ConsoleConsumer(console_consumer::Args),
    /// Show groups and their lag, and reset their offsets, as kafka-consumer-groups.sh does.
    ConsumerGroups(consumer_groups::Args),
    /// Show transactions, and find and abort hanging ones, as kafka-transactions.sh does.
    Transactions(transactions::Args),
    /// Bring preferred leaders back, or accept a loss of records, as kafka-leader-election.sh does.
    LeaderElection(leader_election::Args),
    /// Rebalance the cluster, drain or replace a broker, and do what kafka-cluster.sh does.
    Cluster(cluster::Args),
    /// Move partitions by a plan in a file, as kafka-reassign-partitions.sh does.
    ReassignPartitions(reassign_partitions::Args),
    /// Show the metadata quorum, and add and remove voters, as kafka-metadata-quorum.sh does.
    MetadataQuorum(metadata_quorum::Args),
    /// Print the size of each replica in each log directory, as kafka-log-dirs.sh does.
    LogDirs(log_dirs::Args),
    /// Print partitions' offsets, as kafka-get-offsets.sh does.
    GetOffsets(get_offsets::Args),
    /// Delete the records before an offset, as kafka-delete-records.sh does.
    DeleteRecords(delete_records::Args),
    /// Show and change feature levels, as kafka-features.sh does.
    Features(features::Args),
    /// Print the APIs that each broker serves, as kafka-broker-api-versions.sh does.
    BrokerApiVersions(broker_api_versions::Args),
    /// Make a stopped node the only voter, after most voters have been lost for good.
    RecoverQuorum(recover_quorum::Args),
    /// Print and check a partition's files, as kafka-dump-log.sh does.
    DumpLog(dump_log::Args),
    /// Send records and print their rate and latency, as kafka-producer-perf-test.sh does.
    ProducerPerfTest(producer_perf_test::Args),
    /// Read records and print their rate, as kafka-consumer-perf-test.sh does.
    ConsumerPerfTest(consumer_perf_test::Args),
    /// Print a script that completes commands and flags in a shell.
    #[command(after_help = "Example:\n  source <(logwheel completions bash)")]
    Completions { shell: clap_complete::Shell },
}

fn print_completions(shell: clap_complete::Shell) -> failure::CommandResult {
    // The script is generated into memory, because the generator panics if a write fails, as one to a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "logwheel", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    failure::exit_code(match Cli::parse().command {
        Command::Serve(args) => serve::execute(args),
        Command::Probe(args) => probe::execute(args),
        Command::Bench(command) => bench::execute(command),
        Command::Topics(args) => topics::execute(&args),
        Command::Configs(args) => configs::execute(&args),
        Command::Acls(args) => acls::execute(&args),
        Command::ConsoleProducer(args) => console_producer::execute(&args),
        Command::ConsoleConsumer(args) => console_consumer::execute(&args),
        Command::ConsumerGroups(args) => consumer_groups::execute(&args),
        Command::Transactions(args) => transactions::execute(&args),
        Command::LeaderElection(args) => leader_election::execute(&args),
        Command::Cluster(args) => cluster::execute(&args),
        Command::ReassignPartitions(args) => reassign_partitions::execute(&args),
        Command::MetadataQuorum(args) => metadata_quorum::execute(&args),
        Command::LogDirs(args) => log_dirs::execute(&args),
        Command::GetOffsets(args) => get_offsets::execute(&args),
        Command::DeleteRecords(args) => delete_records::execute(&args),
        Command::Features(args) => features::execute(&args),
        Command::BrokerApiVersions(args) => broker_api_versions::execute(&args),
        Command::RecoverQuorum(args) => recover_quorum::execute(args),
        Command::DumpLog(args) => dump_log::execute(&args),
        Command::ProducerPerfTest(args) => producer_perf_test::execute(&args),
        Command::ConsumerPerfTest(args) => consumer_perf_test::execute(&args),
        Command::Completions { shell } => print_completions(shell),
    })
}
