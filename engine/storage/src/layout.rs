//! The names in a partition's folder, which are Kafka's, and its `partition.metadata`.

use std::path::{Path, PathBuf};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use logwheel_protocol::Offset;
use uuid::Uuid;

pub(crate) const PARTITION_METADATA: &str = "partition.metadata";
pub(crate) const RECOVERY_POINT: &str = "recovery-point";
/// Of a file that is still being written, and is worthless after a crash.
pub(crate) const TEMPORARY_SUFFIX: &str = ".tmp";

/// Of a compacted segment's file, before it is renamed into place.
pub(crate) const CLEANED_SUFFIX: &str = ".cleaned";

/// The files that are named after an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum FileKind {
    Log,
    OffsetIndex,
    TimeIndex,
    Snapshot,
}

impl FileKind {
    pub const INDEXES: [Self; 2] = [Self::OffsetIndex, Self::TimeIndex];
    /// The log comes last, so that a crash while deleting leaves no index without one.
    pub const OF_SEGMENT: [Self; 3] = [Self::OffsetIndex, Self::TimeIndex, Self::Log];

    fn suffix(self) -> &'static str {
        [".log", ".index", ".timeindex", ".snapshot"][self as usize]
    }

    pub fn name(self, offset: Offset) -> String {
        format!("{offset:020}{}", self.suffix())
    }

    pub fn cleaned_name(self, offset: Offset, generation: u64) -> String {
        format!("{}.{generation}{CLEANED_SUFFIX}", self.name(offset))
    }

    pub fn offset_in(self, name: &str) -> Option<Offset> {
        name.strip_suffix(self.suffix())?.parse().ok().filter(|offset| *offset >= 0 && self.name(*offset) == name)
    }
}

pub fn partition_directory(data_directory: &Path, topic: &str, partition: i32) -> PathBuf {
    data_directory.join(format!("{topic}-{partition}"))
}

pub fn parse_directory_name(name: &str) -> Option<(&str, i32)> {
    let (topic, partition) = name.rsplit_once('-')?;
    Some((topic, partition.parse().ok()?))
}

/// A topic's or a cluster's id as Kafka prints it.
pub fn encode_id(id: Uuid) -> String {
    URL_SAFE_NO_PAD.encode(id)
}

pub(crate) fn partition_metadata(topic_id: Uuid) -> String {
    format!("version: 0\ntopic_id: {}", encode_id(topic_id))
}

/// The topic that a partition's folder belongs to, unless a crash has lost the file that says so. This blocks.
pub fn read_topic_id(directory: &Path) -> Option<Uuid> {
    let text = std::fs::read_to_string(directory.join(PARTITION_METADATA)).ok()?;
    Uuid::from_slice(&URL_SAFE_NO_PAD.decode(text.split_once("topic_id: ")?.1.trim()).ok()?).ok()
}
