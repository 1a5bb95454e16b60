//! What the directories show of how the broker's last run ended, which decides whether its logs count as complete (KIP-966).

use std::{fs, io};

use logwheel_cluster::BrokerEpoch;
use logwheel_storage::{identified_segment_bytes, parse_directory_name};
use serde::{Deserialize, Serialize};

use super::{
    directory::{CLEAN_STOP, LogDir},
    discovery::has_served,
    set::LogDirs,
};

#[derive(Serialize, Deserialize)]
struct CleanShutdown {
    broker_epoch: BrokerEpoch,
    /// If a partition's directory has gone since the stop, the broker has lost records after all.
    partitions: usize,
    /// Another size shows that a segment, or the file with a topic's id, has gone. A mark of data format 1 has none.
    segment_bytes: Option<u64>,
}

impl LogDirs {
    /// Every log must be closed and synced. The logs of a directory that is offline are not, so there is then no mark.
    pub fn mark_clean_shutdown(&self, broker_epoch: BrokerEpoch) -> io::Result<()> {
        self.partition_list.write();
        if self.offline_count() > 0 {
            return Err(io::Error::other("a log directory is offline"));
        }
        let (partitions, segment_bytes) = self.measure_partitions()?;
        let mark = CleanShutdown { broker_epoch, partitions, segment_bytes: Some(segment_bytes) };
        self.metadata_directory().replace(CLEAN_STOP, &serde_json::to_vec(&mark)?)
    }

    /// Returns the broker epoch that last ended with everything on disk.
    pub fn clean_shutdown_epoch(&self) -> Option<BrokerEpoch> {
        let mark = fs::read(self.metadata_directory().path().join(CLEAN_STOP)).ok()?;
        let stop: CleanShutdown = serde_json::from_slice(&mark).ok()?;
        let (partitions, segment_bytes) = self.measure_partitions().ok()?;
        let is_unchanged =
            partitions == stop.partitions && stop.segment_bytes.is_none_or(|bytes| bytes == segment_bytes);
        is_unchanged.then_some(stop.broker_epoch)
    }

    /// Returns the broker epoch that last ended in a crash, if the directories still hold all that was synced in it. One
    /// that is empty or missing does not count, since each of its partitions is found lost by itself.
    pub fn crash_epoch(&self) -> Option<BrokerEpoch> {
        let metadata = self.metadata_directory();
        let epoch = self.partition_list.broker_epoch()?;
        // Some acknowledged records were only in the journal.
        let has_journal = |directory: &LogDir| directory.journal_directory().is_dir();
        let is_whole = |directory: &LogDir| {
            let is_current = directory.owner().is_some_and(|owner| owner.broker_epoch == Some(epoch));
            (is_current && has_journal(directory)) || has_served(directory.path()).is_ok_and(|has_served| !has_served)
        };
        // A clean stop is judged by its own mark, which knows more.
        let has_crashed = !metadata.path().join(CLEAN_STOP).exists();
        (has_crashed && has_journal(metadata) && self.all[1..].iter().all(is_whole)).then_some(epoch)
    }

    /// Returns the number of partitions' directories, and the size of the segments in those that have a topic's id.
    fn measure_partitions(&self) -> io::Result<(usize, u64)> {
        let mut partitions = 0;
        let mut segment_bytes = 0;
        for directory in &self.all {
            for entry in fs::read_dir(directory.path())?.flatten() {
                if parse_directory_name(&entry.file_name().to_string_lossy()).is_some() {
                    partitions += 1;
                    segment_bytes += identified_segment_bytes(&entry.path()).unwrap_or(0);
                }
            }
        }
        Ok((partitions, segment_bytes))
    }
}
