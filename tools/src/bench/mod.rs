//! `logwheel bench`: the harness.

mod flags;
mod list;
mod progress;
mod run;
mod tune;

use clap::Subcommand;

use crate::failure::CommandResult;

#[derive(Subcommand)]
pub enum Command {
    /// Measure a grid of settings, on a broker of its own or on any Kafka broker.
    Run(run::Args),
    /// Find the producer settings, or the partition count, that meet a latency limit.
    Tune(tune::Args),
    /// List the built-in scenarios.
    List,
}

pub fn execute(command: Command) -> CommandResult {
    match command {
        Command::Run(args) => run::execute(args),
        Command::Tune(args) => tune::execute(args),
        Command::List => list::execute(),
    }
}
