//! The subcommands and flags of kafka-cluster.sh, and those that move replicas.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{builder::NonEmptyStringValueParser, value_parser};
use logwheel_harness::units::{self, KIB, TIB};

use crate::{
    common::{ConnectionFlags, broker_id},
    planner::Goal,
};

#[derive(clap::Args)]
#[command(
    mut_arg("bootstrap_server", |flag| flag.short('b')),
    mut_arg("command_config", |flag| flag.short('c').alias("config")),
    mut_args(|flag| flag.global(true)),
    args_override_self = true,
    after_help = "Examples:\n  logwheel cluster list-endpoints --bootstrap-server 127.0.0.1:9092\n  \
                  logwheel cluster rebalance --bootstrap-server 127.0.0.1:9092\n  \
                  logwheel cluster drain --bootstrap-server 127.0.0.1:9092 --broker 4 --execute"
)]
pub struct Args {
    #[command(flatten)]
    pub connection: ConnectionFlags,
    #[command(subcommand)]
    pub action: Action,
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Print the cluster's id
    ClusterId,
    /// Print the brokers, with their addresses and racks
    ListEndpoints {
        /// Also print the brokers that are registered but not up
        #[arg(long)]
        include_fenced_brokers: bool,
    },
    /// Print the APIs that each broker serves
    ApiVersions,
    /// Remove a broker's registration. This moves no replicas: drain the broker first
    Unregister {
        /// The broker's id
        #[arg(long, short = 'i', value_parser = broker_id)]
        id: i32,
    },
    /// Even out what the brokers hold and lead, or change replication factors
    Rebalance(RebalanceFlags),
    /// Move all replicas off a broker
    Drain(RetireFlags),
    /// Move all replicas of a broker, which may be dead, to another
    Replace {
        #[command(flatten)]
        old: RetireFlags,
        /// The broker that takes its place; one for each --broker, in the same order
        #[arg(long, value_name = "ID", required = true, value_delimiter = ',', value_parser = broker_id)]
        with: Vec<i32>,
    },
}

#[derive(clap::Args)]
pub struct RebalanceFlags {
    /// Count and move only these topics, with commas
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    topic: Vec<String>,
    /// Give each partition this many replicas
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    replication_factor: Option<u16>,
    /// Leave a broker alone if it is within so many percent of the mean
    #[arg(long, value_name = "PERCENT", default_value = "5", value_parser = percent)]
    tolerance: f64,
    #[command(flatten)]
    pub moves: MoveFlags,
}

#[derive(clap::Args)]
pub struct RetireFlags {
    /// The broker's id, or several with commas
    #[arg(long, value_name = "ID", required = true, value_delimiter = ',', value_parser = broker_id)]
    broker: Vec<i32>,
    /// With --execute, unregister the broker once it holds nothing
    #[arg(long)]
    pub unregister: bool,
    #[command(flatten)]
    pub moves: MoveFlags,
}

#[derive(clap::Args)]
pub struct MoveFlags {
    /// Carry out the plan. Without this, nothing is changed
    #[arg(long)]
    pub execute: bool,
    /// The most that a broker sends or fetches for moves in a second, or "none"
    #[arg(long, value_name = "RATE", default_value = "50MiB/s", value_parser = rate)]
    pub throttle: Rate,
    /// Copy no more than so many partitions at a time
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = value_parser!(u16).range(1..))]
    pub max_moves: u16,
    /// Fill no broker's disk past so many percent
    #[arg(long, value_name = "PERCENT", default_value = "85", value_parser = percent)]
    pub max_disk_fill: f64,
    /// Give up when no move has made progress for so long
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = units::time)]
    pub stall_timeout: Duration,
    /// List every move, and not only the first 20
    #[arg(long)]
    pub verbose: bool,
}

/// Bytes a second, or `None` for no limit. The alias keeps clap from taking the flag for an optional one.
pub type Rate = Option<u64>;

fn rate(text: &str) -> Result<Rate> {
    if text.eq_ignore_ascii_case("none") {
        return Ok(None);
    }
    units::size(text.trim_end_matches("/s"), 16 * KIB..=TIB).map(Some)
}

/// Returns a fraction of 1.
fn percent(text: &str) -> Result<f64> {
    Ok(units::real(text.trim_end_matches('%'), 1.0..=100.0)? / 100.0)
}

impl RebalanceFlags {
    pub fn goal(&self) -> Goal {
        Goal {
            evens_out: true,
            tolerance: self.tolerance,
            replication_factor: self.replication_factor.map(Into::into),
            topics: self.topic.iter().map(|name| name.trim().to_owned()).collect(),
            ..Goal::default()
        }
    }
}

impl RetireFlags {
    /// `successors` is empty for a drain.
    pub fn goal(&self, successors: &[i32]) -> Result<Goal> {
        ensure!(
            successors.is_empty() || successors.len() == self.broker.len(),
            "--with must name as many brokers as --broker"
        );
        ensure!(
            successors.iter().all(|new| !self.broker.contains(new)),
            "a broker cannot be in both --broker and --with\n  \
             One that starts with an empty disk and its old id copies its replicas back by itself."
        );
        for (place, old) in self.broker.iter().enumerate() {
            ensure!(
                successors.is_empty() || !self.broker[..place].contains(old),
                "--broker names broker {old} twice, but only one broker can take its place"
            );
        }
        let leaving = self.broker.iter().enumerate().map(|(place, old)| (*old, successors.get(place).copied()));
        Ok(Goal { leaving: leaving.collect(), ..Goal::default() })
    }
}
