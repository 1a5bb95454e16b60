//! The subcommands and flags of kafka-features.sh.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use clap::ArgGroup;

use super::releases::{METADATA_VERSION, levels_of_release, metadata_level};
use crate::common::{ConnectionFlags, broker_id};

#[derive(clap::Args)]
#[command(
    mut_args(|flag| flag.global(true)),
    args_override_self = true,
    after_help = "Example:\n  logwheel features --bootstrap-server 127.0.0.1:9092 describe"
)]
pub struct Args {
    #[command(flatten)]
    pub connection: ConnectionFlags,
    #[command(subcommand)]
    pub action: Action,
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Print each feature's supported and finalized levels
    Describe {
        /// Ask this broker
        #[arg(long, value_name = "ID", value_parser = broker_id)]
        node_id: Option<i32>,
    },
    /// Raise feature levels
    Upgrade {
        #[command(flatten)]
        levels: LevelFlags,
        /// Only check that it could be done
        #[arg(long)]
        dry_run: bool,
    },
    /// Lower feature levels
    Downgrade {
        #[command(flatten)]
        levels: LevelFlags,
        #[command(flatten)]
        how: DowngradeFlags,
    },
    /// Lower features to level 0
    Disable {
        /// A feature's name; may be repeated
        #[arg(long, value_name = "NAME", required = true)]
        feature: Vec<String>,
        #[command(flatten)]
        how: DowngradeFlags,
    },
}

#[derive(clap::Args)]
#[group(skip)]
#[command(group(ArgGroup::new("levels").required(true).multiple(true)))]
pub struct LevelFlags {
    /// A feature and its new level; may be repeated
    #[arg(long, group = "levels", value_name = "NAME=LEVEL", value_parser = feature_level)]
    feature: Vec<(String, i16)>,
    /// The levels of all features in a release of Apache Kafka, such as 4.1
    #[arg(long, group = "levels", value_name = "VERSION", value_parser = metadata_level, conflicts_with_all = ["feature", "metadata"])]
    release_version: Option<i16>,
    /// The level of metadata.version alone, such as 4.1-IV1
    #[arg(long, group = "levels", value_name = "VERSION", value_parser = metadata_level)]
    metadata: Option<i16>,
}

#[derive(clap::Args)]
pub struct DowngradeFlags {
    /// Do it even if metadata may be lost
    #[arg(long = "unsafe")]
    pub may_lose_metadata: bool,
    /// Only check that it could be done
    #[arg(long)]
    pub dry_run: bool,
}

fn feature_level(text: &str) -> Result<(String, i16)> {
    let pair =
        text.split_once('=').and_then(|(name, level)| Some((name.trim().to_owned(), level.trim().parse().ok()?)));
    pair.context("expected a name and a number, such as group.version=1")
}

impl LevelFlags {
    pub fn levels(&self, is_upgrade: bool) -> Result<BTreeMap<String, i16>> {
        if let Some(release) = self.release_version {
            let mut levels = levels_of_release(release);
            // An upgrade leaves alone the features that the release does not have.
            levels.retain(|_, level| !is_upgrade || *level > 0);
            return Ok(levels);
        }
        let mut levels = BTreeMap::from_iter(self.metadata.map(|level| (METADATA_VERSION.to_owned(), level)));
        for (name, level) in &self.feature {
            ensure!(levels.insert(name.clone(), *level).is_none(), "the feature {name} is given twice");
        }
        Ok(levels)
    }
}
