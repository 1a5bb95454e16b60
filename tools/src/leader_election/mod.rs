//! `logwheel leader-election`: Kafka's tool of that name.

mod flags;

use std::io::{self, Write};

pub use flags::Args;
use logwheel_protocol::ErrorCode;

use crate::failure::{CommandResult, Failures, usage_error};

pub fn execute(args: &Args) -> CommandResult {
    let partitions = args.partitions().map_err(usage_error)?;
    let outcomes = args.connection.connect()?.elect_leaders(args.election_type, partitions.as_ref())?;
    let mut elected = Vec::new();
    let mut unchanged = Vec::new();
    let mut failures = Failures::default();
    for (partition, outcome) in outcomes {
        let name = partition.name();
        if outcome.as_ref().is_err_and(|error| error.code() == Some(ErrorCode::ElectionNotNeeded)) {
            unchanged.push(name);
        } else if failures.note(outcome.map_err(Into::into)).is_some() {
            elected.push(name);
        }
    }
    if !elected.is_empty() {
        let kind = format!("{:?}", args.election_type).to_uppercase();
        writeln!(
            io::stdout(),
            "Successfully completed leader election ({kind}) for partitions {}",
            elected.join(", ")
        )?;
    }
    if !unchanged.is_empty() {
        writeln!(io::stdout(), "Valid replica already elected for partitions {}", unchanged.join(", "))?;
    }
    Ok(failures.exit_code())
}
