//! `logwheel dump-log`: Kafka's tool of that name. It reads files, and needs no broker.

mod batches;
mod group_records;
mod indexes;
mod log;
mod snapshot;

use std::{
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use logwheel_protocol::Offset;

use crate::{
    client::size,
    failure::{CommandResult, Failures},
};

#[derive(clap::Args)]
#[command(
    args_override_self = true,
    after_help = "Example:\n  logwheel dump-log --print-data-log --files logwheel-data/orders-0/00000000000000000000.log"
)]
pub struct Args {
    /// Files that end in .log, .index, .timeindex or .snapshot, with commas or spaces between them
    #[arg(long, value_name = "FILE", required = true, num_args = 1.., value_delimiter = ',')]
    files: Vec<PathBuf>,
    /// Print a line for each record, beside those for batches
    #[arg(long)]
    deep_iteration: bool,
    /// Print each record's key and value too
    #[arg(long)]
    print_data_log: bool,
    /// Print the keys and values of __consumer_offsets as JSON
    #[arg(long)]
    offsets_decoder: bool,
    /// Leave offsets, times and sizes out of the records' lines
    #[arg(long)]
    skip_record_metadata: bool,
    /// Stop at the last batch that ends within so many bytes of each log
    #[arg(long, value_name = "BYTES", value_parser = size)]
    max_bytes: Option<u64>,
    /// Hold indexes against their logs without printing their entries
    #[arg(long)]
    verify_index_only: bool,
    /// Only check that indexes are whole and in order, without reading their logs
    #[arg(long)]
    index_sanity_check: bool,
    /// Has no effect: batches of any size are read
    #[arg(long, value_name = "BYTES", value_parser = size)]
    max_message_size: Option<u64>,
}

pub fn execute(args: &Args) -> CommandResult {
    let (mut out, mut failures) = (BufWriter::new(io::stdout().lock()), Failures::default());
    for path in &args.files {
        let (dumped, flushed) = (dump(path, args, &mut out), out.flush());
        failures.note(dumped.with_context(|| path.display().to_string()).and(flushed.map_err(Into::into)));
    }
    Ok(failures.exit_code())
}

fn dump(path: &Path, args: &Args, out: &mut dyn Write) -> Result<()> {
    ensure!(!path.metadata().context("cannot read it")?.is_dir(), "it is a folder: name the files in it");
    let dump = match path.extension().and_then(|suffix| suffix.to_str()) {
        Some("log") => log::dump,
        Some("index") => indexes::dump_offsets,
        Some("timeindex") => indexes::dump_times,
        Some("snapshot") => snapshot::dump,
        _ => bail!("its name ends in none of .log, .index, .timeindex and .snapshot"),
    };
    writeln!(out, "Dumping {}", path.display())?;
    dump(path, args, out)
}

/// `None` for a file that has been renamed.
fn base_offset(path: &Path) -> Option<Offset> {
    path.file_stem()?.to_str()?.parse().ok()
}
