//! The list of the partitions whose logs this broker has made, by which it tells a directory that has been lost from one
//! that was never made.
//!
//! A partition is listed after its directory has been synced, and before it serves. So a power cut cannot take the
//! directory of a listed partition, and one that is not listed has acknowledged nothing. The file has a line of JSON for
//! each entry. It is written anew at each start, and then appended to.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use logwheel_cluster::{BrokerEpoch, MetadataImage, NodeId};
use logwheel_runtime::unblock;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::durable_file::{append_to_file, replace_file};
use crate::metadata::PartitionKey;

const FILE_NAME: &str = "partition-list";
/// The file is written anew once it lists this many deleted partitions, and more of them than live ones.
const MAX_DELETED_LISTED: usize = 1_000;

type ByTopic = BTreeMap<Uuid, BTreeSet<i32>>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry {
    /// The broker has used the directory in this epoch, which a copy from an earlier run does not show.
    BrokerEpoch(BrokerEpoch),
    Made {
        topic_id: Uuid,
        partitions: BTreeSet<i32>,
    },
}

pub(in crate::replicas) struct PartitionList {
    path: PathBuf,
    data_directory: File,
    was_found: bool,
    contents: Mutex<Contents>,
    /// One write is in flight at a time, and the partitions that are made meanwhile share the next.
    write_lock: async_lock::Mutex<()>,
}

#[derive(Default)]
struct Contents {
    broker_epoch: Option<BrokerEpoch>,
    partitions: ByTopic,
    /// No write has taken these partitions yet.
    unwritten: ByTopic,
    deleted_since_rewrite: usize,
    /// The file is missing, or may lack entries, so it cannot be appended to.
    must_rewrite: bool,
}

impl PartitionList {
    /// This blocks. A line that is torn or damaged is skipped, and its partitions are listed again when they open.
    pub fn read(data_directory: &Path) -> io::Result<Self> {
        let path = data_directory.join(FILE_NAME);
        let file = fs::read(&path).ok();
        let mut contents = Contents { must_rewrite: true, ..Contents::default() };
        for line in file.iter().flat_map(|file| file.split(|byte| *byte == b'\n')) {
            match serde_json::from_slice(line) {
                Ok(Entry::BrokerEpoch(epoch)) => contents.broker_epoch = Some(epoch),
                Ok(Entry::Made { topic_id, partitions }) => {
                    contents.partitions.entry(topic_id).or_default().extend(partitions);
                }
                Err(_) => {}
            }
        }
        Ok(Self {
            path,
            data_directory: File::open(data_directory)?,
            // Every file that has been written starts with an epoch.
            was_found: contents.broker_epoch.is_some(),
            contents: contents.into(),
            write_lock: async_lock::Mutex::new(()),
        })
    }

    pub fn broker_epoch(&self) -> Option<BrokerEpoch> {
        self.contents.lock().unwrap().broker_epoch
    }

    /// Brings the list in line with the image that shows the broker's registration. With `must_exist`, a list that was not
    /// found counts as lost, as on an emptied disk, and every partition that relies on the broker counts as made.
    pub fn begin_epoch(&self, image: &MetadataImage, node: NodeId, epoch: BrokerEpoch, must_exist: bool) {
        let mut contents = self.contents.lock().unwrap();
        contents.broker_epoch = Some(epoch);
        let mut found = std::mem::take(&mut contents.partitions);
        for topic in image.topics.values() {
            let mut partitions = found.remove(&topic.id).unwrap_or_default();
            partitions
                .retain(|index| topic.partitions.get(*index as usize).is_some_and(|state| state.keeps_log_on(node)));
            if must_exist && !self.was_found {
                let relied_on = (0..).zip(&topic.partitions).filter(|(_, state)| state.relies_on(node));
                partitions.extend(relied_on.map(|(index, _)| index));
            }
            if !partitions.is_empty() {
                contents.partitions.insert(topic.id, partitions);
            }
        }
    }

    pub fn contains(&self, key: PartitionKey) -> bool {
        contains(&self.contents.lock().unwrap().partitions, key)
    }

    /// Lists a partition whose log has been made, and returns once that is on disk or has failed.
    pub async fn add(self: &Arc<Self>, key: PartitionKey) {
        {
            let mut contents = self.contents.lock().unwrap();
            contents.partitions.entry(key.topic_id).or_default().insert(key.index);
            contents.unwritten.entry(key.topic_id).or_default().insert(key.index);
        }
        let _writing = self.write_lock.lock().await;
        if contains(&self.contents.lock().unwrap().unwritten, key) {
            let list = self.clone();
            unblock(move || list.write()).await;
        }
    }

    /// The file may go on listing the partition, since that counts only while the partition relies on this broker.
    pub fn remove(&self, key: PartitionKey) {
        let mut contents = self.contents.lock().unwrap();
        let Some(partitions) = contents.partitions.get_mut(&key.topic_id) else { return };
        partitions.remove(&key.index);
        if partitions.is_empty() {
            contents.partitions.remove(&key.topic_id);
        }
        contents.deleted_since_rewrite += 1;
    }

    /// Writes what the file lacks. This blocks, and must not run beside [`Self::add`]. A failure, as on a full disk, keeps
    /// no partition from serving, and the next write makes up for it.
    pub fn write(&self) {
        let (lines, is_whole_file) = self.contents.lock().unwrap().take_lines();
        if lines.is_empty() {
            return;
        }
        // ext4 and XFS log changes in order, so a listed directory also has its files after a power cut.
        let written = self.data_directory.sync_all().and_then(|()| {
            if is_whole_file {
                replace_file(&self.data_directory, &self.path, &lines)
            } else {
                append_to_file(&self.path, &lines)
            }
        });
        if let Err(error) = written {
            tracing::warn!(file = %self.path.display(), %error, "cannot record which partitions have been made");
            self.contents.lock().unwrap().must_rewrite = true;
        }
    }
}

impl Contents {
    /// Returns the lines to write, and whether they replace the file.
    fn take_lines(&mut self) -> (Vec<u8>, bool) {
        let live = || self.partitions.values().map(BTreeSet::len).sum();
        let is_mostly_deleted = self.deleted_since_rewrite >= MAX_DELETED_LISTED && self.deleted_since_rewrite > live();
        let is_whole_file = std::mem::take(&mut self.must_rewrite) || is_mostly_deleted;
        let mut topics = std::mem::take(&mut self.unwritten);
        let mut entries = Vec::new();
        if is_whole_file {
            self.deleted_since_rewrite = 0;
            topics.clone_from(&self.partitions);
            entries.extend(self.broker_epoch.map(Entry::BrokerEpoch));
        }
        entries.extend(topics.into_iter().map(|(topic_id, partitions)| Entry::Made { topic_id, partitions }));
        let mut lines = Vec::new();
        for entry in entries {
            serde_json::to_writer(&mut lines, &entry).expect("an entry has only ids and numbers");
            lines.push(b'\n');
        }
        (lines, is_whole_file)
    }
}

fn contains(topics: &ByTopic, key: PartitionKey) -> bool {
    topics.get(&key.topic_id).is_some_and(|partitions| partitions.contains(&key.index))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_is_appended_to_until_it_lists_mostly_deleted_partitions() {
        let topic = |id| ByTopic::from([(Uuid::from_u128(id), BTreeSet::from([0]))]);
        let mut contents = Contents { broker_epoch: Some(1), partitions: topic(1), ..Contents::default() };
        contents.partitions.extend(topic(2));
        let mut write_after = |deleted| {
            contents.unwritten = topic(2);
            contents.deleted_since_rewrite += deleted;
            let (lines, is_whole_file) = contents.take_lines();
            (lines.iter().filter(|byte| **byte == b'\n').count(), is_whole_file)
        };
        assert_eq!([MAX_DELETED_LISTED - 1, 1, 1].map(&mut write_after), [(1, false), (3, true), (1, false)]);
    }
}
