//! `logwheel recover-quorum`: makes one node the only voter of a cluster that has lost most of its voters for good.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use logwheel_broker::{inspect_metadata_log, recover_quorum};

use crate::{failure::CommandResult, node_config::NodeConfigArgs};

#[derive(clap::Args)]
#[command(after_help = "\
Stop every node that survives, and run this on each without --execute. Then run it with --execute on the one with the \
highest epoch, and among those the highest end offset. Never start a lost voter with its old data again.")]
pub struct Args {
    #[command(flatten)]
    config: NodeConfigArgs,
    /// Make this node the only voter. Without it, the command only shows how far the node's metadata log goes.
    #[arg(long)]
    execute: bool,
}

pub fn execute(args: Args) -> CommandResult {
    let (config, _) = args.config.read()?;
    let log = inspect_metadata_log(&config)?;
    let mut out = io::stdout();
    writeln!(out, "Epoch: {}\nEndOffset: {}\nVoters: {:?}", log.epoch, log.end_offset, log.voters)?;
    if args.execute {
        recover_quorum(&config)?;
        writeln!(
            out,
            "This node is now the only voter. Start it, then the other nodes that survive, and add voters again."
        )?;
    }
    Ok(ExitCode::SUCCESS)
}
