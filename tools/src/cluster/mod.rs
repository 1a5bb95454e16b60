//! `logwheel cluster`: Kafka's tool of that name, and the commands that rebalance, drain and replace brokers.

mod flags;
mod moves;
mod registrations;
mod retire;

use std::{
    io::{self, Write},
    process::ExitCode,
};

pub use flags::Args;
use logwheel_report::printable;

use self::{flags::Action, moves::Job};
use crate::{broker_api_versions, failure::CommandResult};

pub fn execute(args: &Args) -> CommandResult {
    let connect = || args.connection.connect();
    match &args.action {
        Action::ClusterId => writeln!(io::stdout(), "Cluster ID: {}", printable(&connect()?.describe_cluster()?.id))?,
        Action::ListEndpoints { include_fenced_brokers } => {
            registrations::list(&mut connect()?, *include_fenced_brokers)?
        }
        Action::ApiVersions => return broker_api_versions::print(&mut connect()?),
        Action::Unregister { id } => registrations::unregister(&mut connect()?, *id)?,
        Action::Rebalance(flags) => {
            let mut job = Job::new(connect()?, flags.goal(), &flags.moves)?;
            let cluster = job.observe()?;
            job.run(&cluster)?;
        }
        Action::Drain(old) => retire::retire(&args.connection, old, &[])?,
        Action::Replace { old, with } => retire::retire(&args.connection, old, with)?,
    }
    Ok(ExitCode::SUCCESS)
}
