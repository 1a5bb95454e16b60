//! The subcommands and flags of kafka-metadata-quorum.sh.

use std::time::Duration;

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use clap::ArgGroup;
use logwheel_harness::units;
use uuid::Uuid;

use crate::common::{ConnectionFlags, broker_id};

#[derive(clap::Args)]
#[command(
    mut_args(|flag| flag.global(true)),
    args_override_self = true,
    after_help = "Examples:\n  logwheel metadata-quorum --bootstrap-server 127.0.0.1:9092 describe --status\n  \
                  logwheel metadata-quorum --bootstrap-server 127.0.0.1:9092 add-controller --controller-id 4"
)]
pub struct Args {
    #[command(flatten)]
    pub connection: ConnectionFlags,
    #[command(subcommand)]
    pub action: Action,
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Print the quorum's leader, voters and observers
    #[command(group(ArgGroup::new("what").required(true)))]
    Describe {
        /// Print a summary
        #[arg(long, group = "what")]
        status: bool,
        /// Print how far each node has copied the metadata log
        #[arg(long, group = "what")]
        replication: bool,
        /// With --replication, print times as ages
        #[arg(long, conflicts_with = "status")]
        human_readable: bool,
    },
    /// Make a running node a voter
    AddController {
        /// The node's id. By default it is the node.id in --command-config
        #[arg(long, short = 'i', value_name = "ID", value_parser = broker_id)]
        controller_id: Option<i32>,
        #[command(flatten)]
        change: ChangeFlags,
    },
    /// Take a node out of the voters
    RemoveController {
        /// The node's id
        #[arg(long, short = 'i', value_name = "ID", value_parser = broker_id)]
        controller_id: i32,
        /// The voter's directory id. By default it is looked up
        #[arg(long, short = 'd', value_name = "ID", allow_hyphen_values = true, value_parser = directory_id)]
        controller_directory_id: Option<Uuid>,
        #[command(flatten)]
        change: ChangeFlags,
    },
}

#[derive(clap::Args)]
pub struct ChangeFlags {
    /// Only print what would be done
    #[arg(long)]
    pub dry_run: bool,
    /// How long to wait for the node to catch up, or for another change to end
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = units::time)]
    pub timeout: Duration,
}

fn directory_id(text: &str) -> Result<Uuid> {
    let id = BASE64_URL_SAFE_NO_PAD.decode(text).ok().and_then(|bytes| Uuid::from_slice(&bytes).ok());
    id.context("expected 22 characters, as `describe --replication` prints them")
}
