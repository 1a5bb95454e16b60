//! `logwheel delete-records`: Kafka's tool of that name.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;
use logwheel_report::printable;

use crate::{
    common::{ConnectionFlags, json_file},
    failure::{CommandResult, usage_error},
    output::announce,
};

#[derive(clap::Args)]
#[command(
    args_override_self = true,
    after_help = "Example:\n  logwheel delete-records --bootstrap-server 127.0.0.1:9092 --offset-json-file offsets.json"
)]
pub struct Args {
    #[command(flatten)]
    connection: ConnectionFlags,
    /// A file of the form {"partitions": [{"topic": "orders", "partition": 0, "offset": 100}]}. The records before each
    /// offset are deleted, and -1 deletes all
    #[arg(long, value_name = "FILE")]
    offset_json_file: PathBuf,
}

pub fn execute(args: &Args) -> CommandResult {
    let offsets = json_file::read_partitions(&args.offset_json_file, |entry| {
        let offset = entry["offset"].as_i64().filter(|offset| *offset >= -1);
        offset.context("its \"offset\" must be a whole number from 0 up, or -1 for all records")
    });
    let offsets = offsets.map_err(usage_error)?;
    let mut admin = args.connection.connect()?;
    announce("Executing records delete operation")?;
    let outcomes = admin.delete_records(&offsets)?;
    announce("Records delete operation completed:")?;
    for (partition, outcome) in &outcomes {
        let result = match outcome {
            Ok(offset) => format!("low_watermark: {offset}"),
            Err(error) => format!("error: {error}"),
        };
        announce(format_args!("partition: {}\t{}", printable(&partition.name()), printable(&result)))?;
    }
    Ok(ExitCode::from(u8::from(outcomes.values().any(Result::is_err))))
}
