//! The directories together: opening them, preparing them once the broker has registered, and placing partitions in them.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use logwheel_cluster::{BrokerEpoch, MetadataImage, NodeId, PartitionId};
use logwheel_storage::{identified_segment_bytes, parse_directory_name, partition_directory};

use super::{
    directory::{CLEAN_STOP, LogDir, METADATA_LOG},
    discovery::{find_metadata_directory, has_served},
    error::LogDirError,
    future_log::end_earlier_moves,
    owner::Owner,
    partition_list::PartitionList,
    placement::DirectoryPlacement,
    stale_directories::{damaged_copy_name, delete_partition_directory, remove_stale_directories, rename_to_stray},
    topic_work::TopicWork,
};
use crate::config::BrokerConfig;

pub(crate) struct LogDirs {
    node: NodeId,
    /// A directory is known by its place here. The first is the metadata directory.
    pub all: Vec<LogDir>,
    /// These directories of the config could not be opened, and are offline until the next start.
    pub unopened: Vec<PathBuf>,
    /// A `metadata.log.dir` that is not in `log.dirs` gets no partitions.
    pub(in crate::replicas) first_for_partitions: usize,
    placement: Mutex<DirectoryPlacement>,
    damaged_copies_at_start: OnceLock<HashSet<String>>,
    pub opening: Arc<TopicWork>,
    pub deleting: Arc<TopicWork>,
    pub(in crate::replicas) partition_list: Arc<PartitionList>,
}

/// A list may name one directory twice, also through a link.
fn is_same_directory(first: &Path, second: &Path) -> bool {
    let resolve = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    resolve(first) == resolve(second)
}

impl LogDirs {
    pub fn open(config: &BrokerConfig) -> Result<Self, LogDirError> {
        let mut paths: Vec<PathBuf> = Vec::new();
        for path in config.metadata_directory.iter().chain(&config.data_directories) {
            if !paths.iter().any(|earlier| is_same_directory(earlier, path)) {
                paths.push(path.clone());
            }
        }
        let is_for_partitions =
            |path: &Path| config.data_directories.iter().any(|listed| is_same_directory(listed, path));
        let metadata_path = paths.remove(find_metadata_directory(&paths)?);
        let metadata = LogDir::open(&metadata_path)?;
        metadata.check_owner(config.node_id)?;
        metadata.format_if_new().map_err(|cause| metadata.error(cause))?;
        let partition_list = Arc::new(PartitionList::read(metadata.path()).map_err(|cause| metadata.error(cause))?);
        let mut log_dirs = Self {
            node: config.node_id,
            all: vec![metadata],
            unopened: Vec::new(),
            first_for_partitions: usize::from(!is_for_partitions(&metadata_path)),
            placement: Mutex::default(),
            damaged_copies_at_start: OnceLock::new(),
            opening: Arc::default(),
            deleting: Arc::default(),
            partition_list,
        };
        for path in paths {
            if is_for_partitions(&path) {
                log_dirs.open_further(path)?;
            } else {
                tracing::warn!(
                    "metadata.log.dir is not used, since the metadata is in {} already",
                    metadata_path.display()
                );
            }
        }
        Ok(log_dirs)
    }

    fn open_further(&mut self, path: PathBuf) -> Result<(), LogDirError> {
        let open = || {
            let directory = LogDir::open(&path)?;
            directory.check_owner(self.node)?;
            let owner = Owner { node: self.node, cluster_id: None, broker_epoch: None };
            let claimed = if directory.owner().is_none() { directory.set_owner(&owner) } else { Ok(()) };
            claimed.and_then(|()| directory.format_if_new()).map_err(|cause| directory.error(cause))?;
            Ok(directory)
        };
        match open() {
            Ok(directory) => self.all.push(directory),
            Err(LogDirError::Io { cause, .. }) => {
                tracing::error!(directory = %path.display(), error = %cause, "a log directory and its replicas are offline until the next start");
                self.unopened.push(std::path::absolute(&path).unwrap_or(path));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub(super) fn metadata_directory(&self) -> &LogDir {
        &self.all[0]
    }

    pub fn metadata_log(&self) -> PathBuf {
        self.metadata_directory().path().join(METADATA_LOG)
    }

    pub fn upgrade_format(&self) -> Result<(), LogDirError> {
        self.all.iter().try_for_each(LogDir::upgrade_format)
    }

    /// Whether a broker that had joined a cluster has used any of the directories.
    pub fn has_served(&self) -> Result<bool, LogDirError> {
        let has_cluster =
            self.all.iter().any(|directory| directory.owner().is_some_and(|owner| owner.cluster_id.is_some()));
        let further = self.all[1..].iter().any(|directory| has_served(directory.path()).unwrap_or(false));
        Ok(has_served(self.metadata_directory().path())? || has_cluster || further)
    }

    pub(super) fn is_single(&self) -> bool {
        self.all.len() == 1 && self.unopened.is_empty()
    }

    pub fn offline_count(&self) -> usize {
        self.unopened.len() + self.all.iter().filter(|directory| directory.is_offline()).count()
    }

    /// Returns the place of the directory that takes partitions and has this path.
    pub fn find_by_path(&self, path: &Path) -> Option<usize> {
        (self.first_for_partitions..self.all.len()).find(|place| is_same_directory(self.all[*place].path(), path))
    }

    pub fn for_partitions(&self) -> impl Iterator<Item = (usize, &LogDir)> {
        self.all.iter().enumerate().skip(self.first_for_partitions)
    }

    /// A failure of the metadata directory stops the start, and one of any other takes only that offline.
    fn for_each_at_start(&self, mut work: impl FnMut(usize, &LogDir) -> io::Result<()>) -> Result<(), LogDirError> {
        for (place, directory) in self.all.iter().enumerate().filter(|(_, directory)| !directory.has_failed_to_start())
        {
            match work(place, directory) {
                Ok(()) => {}
                Err(cause) if place == 0 => return Err(directory.error(cause)),
                Err(error) => directory.keep_offline(&error),
            }
        }
        Ok(())
    }

    /// Records that the broker has registered, and finishes the deletions and moves that it missed or that a crash cut short.
    /// Until then the directories must show how the last run ended.
    pub fn begin_epoch(&self, image: &MetadataImage, epoch: BrokerEpoch) -> Result<(), LogDirError> {
        let is_foreign = |directory: &&LogDir| {
            directory.owner().and_then(|owner| owner.cluster_id).is_some_and(|id| id != image.cluster_id)
        };
        if let Some(foreign) = self.all.iter().find(is_foreign) {
            return Err(LogDirError::OtherCluster(foreign.path().to_owned()));
        }
        let metadata = self.metadata_directory();
        // The mark is outdated now, but a flipped bit in its epoch could still make a crash pass for a clean stop.
        let has_stopped_cleanly = fs::remove_file(metadata.path().join(CLEAN_STOP)).is_ok();
        // If any of these writes fails, the next start merely distrusts the logs.
        for (place, directory) in self.all.iter().enumerate() {
            let _ = fs::create_dir(directory.journal_directory());
            if place > 0 {
                let _ = directory.set_owner(&Owner {
                    node: self.node,
                    cluster_id: Some(image.cluster_id),
                    broker_epoch: Some(epoch),
                });
            }
        }
        // Format 1 kept no list, and its crash may have come before a new partition was made.
        let must_have_list = metadata.found_format != Some(1) || has_stopped_cleanly;
        self.partition_list.begin_epoch(image, self.node, epoch, must_have_list);
        self.partition_list.write();

        let mut damaged_copies = HashSet::new();
        self.for_each_at_start(|_, directory| {
            end_earlier_moves(directory, &self.all, !self.has_unread_directory(), image)?;
            damaged_copies.extend(remove_stale_directories(directory.path(), image, self.node)?);
            directory.sync()
        })?;
        self.damaged_copies_at_start.get_or_init(|| damaged_copies);
        Ok(())
    }

    /// This follows the replay of the journals, which may bring back a directory that a power cut took.
    pub fn find_partitions(&self, image: &MetadataImage) -> Result<(), LogDirError> {
        if self.is_single() {
            return Ok(());
        }
        let mut placement = self.placement.lock().unwrap();
        let mut duplicates = Vec::new();
        self.for_each_at_start(|place, directory| {
            for entry in fs::read_dir(directory.path())? {
                let entry = entry?;
                let name = entry.file_name().to_string_lossy().into_owned();
                let Some((topic, index)) =
                    parse_directory_name(&name).filter(|(topic, _)| image.topics.contains_key(*topic))
                else {
                    continue;
                };
                let Some(earlier) = placement.set(topic.into(), index, Some(place)) else { continue };
                // A start while a disk was not mounted has made empty logs in place of those on it.
                let own = entry.path();
                let other = self.all[earlier].path().join(&name);
                if identified_segment_bytes(&own)? == 0 {
                    rename_to_stray(&own)?;
                    placement.set(topic.into(), index, Some(earlier));
                } else if identified_segment_bytes(&other)? == 0 {
                    rename_to_stray(&other)?;
                } else {
                    duplicates.push(format!("{} and {}", other.display(), own.display()));
                }
            }
            Ok(())
        })?;
        if duplicates.is_empty() { Ok(()) } else { Err(LogDirError::Duplicates(duplicates)) }
    }

    /// After a swap that failed half way, only the next start can tell where the partition's log is.
    pub(in crate::replicas) fn mark_half_swapped(&self, id: &PartitionId) {
        self.set_place(id, None);
        self.placement.lock().unwrap().half_swapped.push(id.clone());
    }

    pub(in crate::replicas) fn delete_later(&self, id: &PartitionId, place: usize) {
        self.placement.lock().unwrap().undeleted.entry(place).or_default().insert((id.topic.clone(), id.index));
    }

    /// The directory must still count as offline, so that no partition is placed in it meanwhile.
    pub(super) fn finish_deletions(&self, place: usize) {
        let undeleted = self.placement.lock().unwrap().undeleted.remove(&place).unwrap_or_default();
        for (topic, index) in undeleted {
            let path = partition_directory(self.all[place].path(), &topic, index);
            if let Err(error) = delete_partition_directory(&path) {
                tracing::error!(directory = %path.display(), %error, "cannot delete");
            }
        }
    }

    /// Whether a partition that has no place may have a log even so.
    pub(in crate::replicas) fn may_be_elsewhere(&self, id: &PartitionId) -> bool {
        self.has_unread_directory() || self.placement.lock().unwrap().half_swapped.contains(id)
    }

    fn has_unread_directory(&self) -> bool {
        !self.unopened.is_empty() || self.all.iter().any(LogDir::has_failed_to_start)
    }

    pub(in crate::replicas) fn place_of(&self, id: &PartitionId) -> Option<usize> {
        if self.is_single() { Some(0) } else { self.placement.lock().unwrap().get(id) }
    }

    /// As in Kafka, a new partition goes to the directory that has the fewest. Returns `None` if all are offline.
    pub(in crate::replicas) fn place(&self, id: &PartitionId) -> Option<usize> {
        let mut placement = self.placement.lock().unwrap();
        let online = self.for_partitions().filter(|(_, directory)| !directory.is_offline());
        let (place, _) = online.min_by_key(|(place, _)| placement.count_in(*place))?;
        placement.set(id.topic.clone(), id.index, Some(place));
        Some(place)
    }

    pub(in crate::replicas) fn set_place(&self, id: &PartitionId, place: Option<usize>) {
        self.placement.lock().unwrap().set(id.topic.clone(), id.index, place);
    }

    pub(in crate::replicas) fn had_damaged_copy(&self, id: &PartitionId) -> bool {
        self.damaged_copies_at_start
            .get()
            .is_some_and(|names| !names.is_empty() && names.contains(&damaged_copy_name(id)))
    }
}
