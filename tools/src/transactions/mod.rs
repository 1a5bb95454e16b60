//! `logwheel transactions`: Kafka's tool of that name (KIP-664).

mod abort;
mod describe;
mod find_hanging;
mod flags;
mod lookup;

use std::process::ExitCode;

pub use flags::Args;
use logwheel_client::TransactionFilter;

use self::flags::Action;
use crate::failure::CommandResult;

pub fn execute(args: &Args) -> CommandResult {
    let admin = &mut args.connection.connect()?;
    match &args.action {
        Action::List { duration_filter, transactional_id_pattern } => {
            let filter = TransactionFilter {
                older_than_ms: duration_filter.filter(|ms| *ms >= 0),
                pattern: transactional_id_pattern.as_deref(),
                ..TransactionFilter::default()
            };
            describe::list(admin, &filter)
        }
        Action::Describe { transactional_id } => describe::transaction(admin, transactional_id),
        Action::DescribeProducers { partition, broker_id } => describe::producers(admin, partition, *broker_id),
        Action::FindHanging(flags) => find_hanging::find_hanging(admin, flags),
        Action::Abort(flags) => abort::abort(admin, flags),
        Action::ForceTerminateTransaction { transactional_id } => abort::force_terminate(admin, transactional_id),
    }?;
    Ok(ExitCode::SUCCESS)
}
