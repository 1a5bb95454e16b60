//! The flags of kafka-leader-election.sh.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use clap::{ArgGroup, value_parser};
use logwheel_client::{ElectionType, TopicPartition};

use crate::common::{ConnectionFlags, json_file};

#[derive(clap::Args)]
#[command(
    group(ArgGroup::new("which").required(true)),
    mut_arg("command_config", |flag| flag.alias("admin.config")),
    args_override_self = true,
    after_help = "Example:\n  logwheel leader-election --bootstrap-server 127.0.0.1:9092 --election-type preferred --all-topic-partitions"
)]
pub struct Args {
    #[command(flatten)]
    pub connection: ConnectionFlags,
    /// "preferred" moves the lead to the first replica. "unclean" gives a partition without a leader to a live replica,
    /// and gives up the records that this one lacks
    #[arg(long, value_name = "TYPE", value_parser = election_type)]
    pub election_type: ElectionType,
    /// The topic of the one partition to elect a leader for
    #[arg(long, group = "which", requires = "partition")]
    topic: Option<String>,
    /// The number of that partition
    #[arg(long, conflicts_with_all = ["all_topic_partitions", "path_to_json_file"], value_parser = value_parser!(i32).range(0..))]
    partition: Option<i32>,
    /// Every partition that needs such an election
    #[arg(long, group = "which")]
    all_topic_partitions: bool,
    /// A file of the form {"partitions": [{"topic": "orders", "partition": 0}]}
    #[arg(long, group = "which", value_name = "FILE")]
    path_to_json_file: Option<PathBuf>,
}

impl Args {
    /// Returns `None` for all partitions.
    pub fn partitions(&self) -> Result<Option<BTreeSet<TopicPartition>>> {
        if let Some(path) = &self.path_to_json_file {
            return read_partitions(path).map(Some);
        }
        Ok(self.topic.as_ref().zip(self.partition).map(|(topic, index)| [TopicPartition::new(topic, index)].into()))
    }
}

fn election_type(word: &str) -> Result<ElectionType> {
    match &*word.to_ascii_lowercase() {
        "preferred" => Ok(ElectionType::Preferred),
        "unclean" => Ok(ElectionType::Unclean),
        _ => bail!("it must be preferred or unclean"),
    }
}

fn read_partitions(path: &Path) -> Result<BTreeSet<TopicPartition>> {
    Ok(json_file::read_partitions(path, |_| Ok(()))?.into_keys().collect())
}
