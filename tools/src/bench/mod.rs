//! `logwheel bench`: the harness.

mod compare;
mod flags;
mod list;
mod progress;
mod report;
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
    /// Compare reports, targets or configurations, and gate on regressions.
    Compare(compare::Args),
    /// Draw reports as one self-contained HTML page.
    Report(report::Args),
}

pub fn execute(command: Command) -> CommandResult {
    match command {
        Command::Run(args) => run::execute(args),
        Command::Tune(args) => tune::execute(args),
        Command::List => list::execute(),
        Command::Compare(args) => compare::execute(args),
        Command::Report(args) => report::execute(args),
    }
}
