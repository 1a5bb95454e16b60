//! Gives a cluster that has lost most of its voters for good a quorum again. It works on the files of a node that is stopped.

use logwheel_cluster::{LogSummary, MetadataLog};
use uuid::Uuid;

use super::error::ServeError;
use crate::{config::BrokerConfig, replicas::LogDirs};

/// Returns how far the node's metadata log goes, and changes nothing in it.
pub fn inspect_metadata_log(config: &BrokerConfig) -> Result<LogSummary, ServeError> {
    let (_locked, log) = open(config)?;
    Ok(log.summary()?)
}

/// Makes the node its cluster's only voter.
pub fn recover_quorum(config: &BrokerConfig) -> Result<(), ServeError> {
    let (log_dirs, log) = open(config)?;
    log_dirs.upgrade_format()?;
    Ok(log.become_only_voter()?)
}

fn open(config: &BrokerConfig) -> Result<(LogDirs, MetadataLog), ServeError> {
    let log_dirs = LogDirs::open(config)?;
    let log =
        MetadataLog::open(config.for_quorum(Uuid::new_v4(), None), &log_dirs.metadata_log(), log_dirs.has_served()?)?;
    Ok((log_dirs, log))
}
