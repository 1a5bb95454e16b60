//! `logwheel metadata-quorum`: Kafka's tool of that name (KIP-836, KIP-853).

mod describe;
mod flags;
mod node_config;
mod voters;

use std::process::ExitCode;

pub use flags::Args;

use self::flags::Action;
use crate::failure::CommandResult;

pub fn execute(args: &Args) -> CommandResult {
    let connection = &args.connection;
    match &args.action {
        Action::Describe { status: true, .. } => describe::status(&mut connection.connect()?),
        Action::Describe { human_readable, .. } => describe::replication(&mut connection.connect()?, *human_readable),
        Action::AddController { controller_id, change } => voters::add(connection, *controller_id, change),
        Action::RemoveController { controller_id, controller_directory_id, change } => {
            voters::remove(connection, *controller_id, *controller_directory_id, change)
        }
    }?;
    Ok(ExitCode::SUCCESS)
}
