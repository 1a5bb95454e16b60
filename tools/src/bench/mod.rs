//! `logwheel bench`: the harness.

use clap::Subcommand;

use crate::failure::CommandResult;

#[derive(Subcommand)]
pub enum Command {}

pub fn execute(command: Command) -> CommandResult {
    match command {}
}
