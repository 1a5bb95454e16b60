//! The `logwheel` binary: a module per command, with its flags and its output.

mod bench;
mod failure;
mod producer_perf_test;
mod serve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
    /// Measure a broker, and compare and chart the results.
    #[command(subcommand)]
    Bench(bench::Command),
    /// Send records and print their rate and latency, as kafka-producer-perf-test.sh does.
    ProducerPerfTest(producer_perf_test::Args),
}

fn main() -> ExitCode {
    failure::exit_code(match Cli::parse().command {
        Command::Serve(args) => serve::execute(args),
        Command::Bench(command) => bench::execute(command),
        Command::ProducerPerfTest(args) => producer_perf_test::execute(&args),
    })
}
