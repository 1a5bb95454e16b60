//! Which directory holds each partition. The directories themselves are the record, so this is read from them at each start.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use logwheel_cluster::PartitionId;

/// Partitions are known by name, since a name is what must be unique among the directories.
#[derive(Default)]
pub(super) struct DirectoryPlacement {
    by_name: HashMap<(Arc<str>, i32), usize>,
    counts: HashMap<usize, usize>,
    /// The swap of each of these partitions has failed half way, so its log may be in either of two directories.
    pub half_swapped: Vec<PartitionId>,
    /// These logs could not be deleted while their directory was offline, and are deleted when it works again.
    pub undeleted: HashMap<usize, HashSet<(Arc<str>, i32)>>,
}

impl DirectoryPlacement {
    pub fn get(&self, id: &PartitionId) -> Option<usize> {
        self.by_name.get(&(id.topic.clone(), id.index)).copied()
    }

    pub fn count_in(&self, directory: usize) -> usize {
        self.counts.get(&directory).copied().unwrap_or(0)
    }

    /// Returns the directory that the partition had before.
    pub fn set(&mut self, topic: Arc<str>, index: i32, directory: Option<usize>) -> Option<usize> {
        let before = match directory {
            Some(directory) => {
                *self.counts.entry(directory).or_default() += 1;
                self.undeleted.entry(directory).or_default().remove(&(topic.clone(), index));
                self.by_name.insert((topic, index), directory)
            }
            None => self.by_name.remove(&(topic, index)),
        };
        before.inspect(|directory| *self.counts.entry(*directory).or_default() -= 1)
    }
}
