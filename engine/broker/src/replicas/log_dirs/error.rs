//! Why the broker cannot use its directories.

use std::{io, path::PathBuf};

use logwheel_cluster::NodeId;

use super::format::{FORMAT_FILE, FORMAT_VERSION};

#[derive(Debug, thiserror::Error)]
pub enum LogDirError {
    #[error("the data directory {} is locked by another broker\n  Stop that one, or choose another directory with --data-dir.", .0.display())]
    Locked(PathBuf),
    #[error("the data directory {} has format {found:?}, and this build reads only up to {FORMAT_VERSION}\n  Nothing was changed. Use the Logwheel that wrote it, or a later one. If none has, {FORMAT_FILE} is damaged: write {FORMAT_VERSION} into it.", .path.display())]
    Newer { path: PathBuf, found: String },
    #[error("the data directory {} is Apache Kafka's\n  Nothing was changed. Choose another directory with --data-dir.", .0.display())]
    BelongsToKafka(PathBuf),
    #[error("cannot use the data directory {}: {cause}\n  Choose another with --data-dir.", .path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("log.dirs names {} and {}, which both hold data, each of a node of its own\n  Nothing was changed. Name only the one to use, and empty the other before you add it.", .0.display(), .1.display())]
    OfSeveralNodes(PathBuf, PathBuf),
    #[error("the data directory {} belongs to node {owner}\n  Take it out of log.dirs, or empty it.", .path.display())]
    OtherNode { path: PathBuf, owner: NodeId },
    #[error("the data directory {} belongs to another cluster\n  Take it out of log.dirs, or empty it.", .0.display())]
    OtherCluster(PathBuf),
    #[error("partitions are in two places:\n  {}\n  Keep the log that goes further, as logwheel dump-log shows, and move the other out of its directory.", .0.join("\n  "))]
    Duplicates(Vec<String>),
}
