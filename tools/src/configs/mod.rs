//! `logwheel configs`: Kafka's tool of that name.

mod flags;
mod quotas;
mod settings;

use std::{
    io::{self, Write},
    process::ExitCode,
};

pub use flags::Args;

use self::flags::Name;
use crate::failure::{CommandResult, wrong_call};

pub fn execute(args: &Args) -> CommandResult {
    let (entities, edits) = (args.entities().map_err(wrong_call)?, args.edits().map_err(wrong_call)?);
    let (cluster, (kind, name)) = (&mut args.connection.connect()?, &entities[0]);
    match (args.describe, kind.has_quotas()) {
        (true, true) => quotas::describe(cluster, &entities)?,
        (true, false) => settings::describe(cluster, *kind, name, args.all)?,
        (false, true) => quotas::alter(cluster, &entities, &edits)?,
        (false, false) => settings::alter(cluster, *kind, name, &edits)?,
    }
    match name {
        _ if args.describe => {}
        Name::Given(name) => writeln!(io::stdout(), "Completed updating config for {} {name}.", kind.noun())?,
        _ => writeln!(io::stdout(), "Completed updating default config for {}s in the cluster.", kind.noun())?,
    }
    Ok(ExitCode::SUCCESS)
}
