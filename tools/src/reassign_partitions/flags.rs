//! The flags of kafka-reassign-partitions.sh.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ArgGroup;
use logwheel_harness::units;

use crate::common::{ConnectionFlags, broker_id};

#[derive(clap::Args)]
#[command(
    group(ArgGroup::new("action").required(true)),
    mut_arg("bootstrap_server", |flag| flag.visible_alias(None)),
    args_override_self = true,
    after_help = "Examples:\n  \
        logwheel reassign-partitions --bootstrap-server 127.0.0.1:9092 --execute --reassignment-json-file plan.json\n  \
        logwheel reassign-partitions --bootstrap-server 127.0.0.1:9092 --verify --reassignment-json-file plan.json\n\n\
        `logwheel cluster` rebalances, drains and replaces brokers without a file."
)]
pub struct Args {
    #[command(flatten)]
    pub connection: ConnectionFlags,
    /// Print a plan that puts some topics on some brokers
    #[arg(long, group = "action", requires_all = ["topics_to_move_json_file", "broker_list"])]
    pub generate: bool,
    /// Start the plan's moves
    #[arg(long, group = "action", requires = "reassignment_json_file")]
    pub execute: bool,
    /// Print the state of the plan's moves, and remove the throttles once no move is left
    #[arg(long, group = "action", requires = "reassignment_json_file")]
    pub verify: bool,
    /// Cancel the plan's moves, and remove the throttles
    #[arg(long, group = "action", requires = "reassignment_json_file")]
    pub cancel: bool,
    /// Print the moves that are under way
    #[arg(long, group = "action")]
    pub list: bool,
    /// The plan: {"partitions": [{"topic": "orders", "partition": 0, "replicas": [1, 2], "log_dirs": ["any", "/b"]}]}.
    /// log_dirs may be left out
    #[arg(long, value_name = "FILE", conflicts_with_all = ["generate", "list"])]
    pub reassignment_json_file: Option<PathBuf>,
    /// With --generate, a file of the form {"topics": [{"topic": "orders"}]}
    #[arg(long, value_name = "FILE", conflicts_with_all = NOT_GENERATE)]
    pub topics_to_move_json_file: Option<PathBuf>,
    /// With --generate, the brokers' ids, with commas
    #[arg(long, value_name = "IDS", value_delimiter = ',', value_parser = broker_id, conflicts_with_all = NOT_GENERATE)]
    pub broker_list: Vec<i32>,
    /// With --generate, ignore the brokers' racks
    #[arg(long, conflicts_with_all = NOT_GENERATE)]
    pub disable_rack_aware: bool,
    /// With --execute, the most that a broker sends or fetches for moves, in bytes a second; -1 for no limit
    #[arg(long, value_name = "RATE", allow_negative_numbers = true, value_parser = rate, conflicts_with_all = NOT_EXECUTE)]
    throttle: Option<i64>,
    /// With --execute, the most that a broker copies between its directories, in bytes a second
    #[arg(long, value_name = "RATE", allow_negative_numbers = true, value_parser = rate, conflicts_with_all = NOT_EXECUTE)]
    replica_alter_log_dirs_throttle: Option<i64>,
    /// With --execute, start although other moves are under way. This also changes the throttle of a plan that has
    /// started
    #[arg(long, conflicts_with_all = NOT_EXECUTE)]
    pub additional: bool,
    /// With --execute, have the controller refuse a move that changes the number of replicas
    #[arg(long, conflicts_with_all = NOT_EXECUTE)]
    pub disallow_replication_factor_change: bool,
    /// With --verify or --cancel, leave the throttles as they are
    #[arg(long, conflicts_with_all = ["generate", "execute", "list"])]
    pub preserve_throttles: bool,
    /// How long to wait for a move between directories to start
    #[arg(long, value_name = "MS", default_value_t = 10_000, conflicts_with_all = ["generate", "verify", "list"])]
    pub timeout: u32,
}

const NOT_GENERATE: [&str; 4] = ["execute", "verify", "cancel", "list"];
const NOT_EXECUTE: [&str; 4] = ["generate", "verify", "cancel", "list"];

fn rate(text: &str) -> Result<i64> {
    if text == "-1" {
        return Ok(-1);
    }
    let rate = units::size(text.trim_end_matches("/s"), 0..=i64::MAX as u64)?;
    ensure!(rate > 0, "at a rate of 0 no move would end");
    Ok(rate)
}

impl Args {
    pub fn throttle(&self) -> Option<i64> {
        self.throttle.filter(|rate| *rate > 0)
    }

    pub fn log_dir_throttle(&self) -> Option<i64> {
        self.replica_alter_log_dirs_throttle.filter(|rate| *rate > 0)
    }
}
