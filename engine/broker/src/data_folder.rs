//! The data folder: its lock, its format version, the mark of a clean stop, and folders that belong to no topic. These calls block.

use std::{
    collections::HashSet,
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
};

use logwheel_cluster::{BrokerEpoch, Image};
use logwheel_storage::{parse_directory_name, read_topic_id};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The newest format that this build reads, and the one it writes.
const FORMAT_VERSION: u32 = 1;
const FORMAT_FILE: &str = "logwheel.format";
const METADATA_LOG: &str = "metadata.redb";
const CLEAN_STOP: &str = "clean-stop";
const KAFKA_MARKER: &str = "meta.properties";
const DELETED_SUFFIX: &str = "-delete";
const STRAY_SUFFIX: &str = "-stray";

#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    #[error("the data folder {} is locked by another broker\n  Stop that one, or choose another folder with --data-dir.", .0.display())]
    Locked(PathBuf),
    #[error("the data folder {} has format {found:?}, and this build reads only {FORMAT_VERSION}\n  Nothing was changed. Use the Logwheel that wrote it, or a later one.", .path.display())]
    Newer { path: PathBuf, found: String },
    #[error("the data folder {} is Apache Kafka's\n  Nothing was changed. Choose another folder with --data-dir.", .0.display())]
    Kafkas(PathBuf),
    #[error("cannot use the data folder {}: {cause}\n  Choose another with --data-dir.", .path.display())]
    Io { path: PathBuf, cause: io::Error },
}

#[derive(Serialize, Deserialize)]
struct CleanStop {
    broker_epoch: BrokerEpoch,
    /// If a folder has gone since, the broker has lost records after all.
    partitions: usize,
}

/// Holds the lock for as long as it lives.
pub(crate) struct DataFolder {
    pub path: PathBuf,
    handle: File,
}

impl DataFolder {
    pub fn open(path: &Path) -> Result<Self, FolderError> {
        let failed = |cause| FolderError::Io { path: path.to_owned(), cause };
        if path.is_file() {
            return Err(failed(io::ErrorKind::NotADirectory.into()));
        }
        fs::create_dir_all(path).map_err(failed)?;
        let folder = Self { path: path.canonicalize().map_err(failed)?, handle: File::open(path).map_err(failed)? };
        folder.handle.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => FolderError::Locked(folder.path.clone()),
            TryLockError::Error(cause) => failed(cause),
        })?;
        if path.join(KAFKA_MARKER).exists() {
            return Err(FolderError::Kafkas(folder.path));
        }
        match fs::read_to_string(path.join(FORMAT_FILE)) {
            Ok(found) if found.trim().parse() == Ok(FORMAT_VERSION) => Ok(folder),
            Ok(found) => Err(FolderError::Newer { path: folder.path, found: found.trim().to_owned() }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => folder.mark().map(|()| folder).map_err(failed),
            Err(cause) => Err(failed(cause)),
        }
    }

    fn mark(&self) -> io::Result<()> {
        self.replace(FORMAT_FILE, format!("{FORMAT_VERSION}\n").as_bytes())?;
        match File::open(self.path.parent().unwrap_or(&self.path)) {
            // Then an administrator has made the folder, and not this process.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
            parent => parent?.sync_all(),
        }
    }

    fn replace(&self, name: &str, contents: &[u8]) -> io::Result<()> {
        let temporary = self.path.join(name).with_added_extension("tmp");
        let mut file = File::create(&temporary)?;
        file.write_all(contents)?;
        file.sync_data()?;
        fs::rename(temporary, self.path.join(name))?;
        self.handle.sync_all()
    }

    /// Every log must be closed and synced. The mark is never removed, since the next registration outdates it.
    pub fn mark_clean_stop(&self, broker_epoch: BrokerEpoch) -> io::Result<()> {
        self.replace(
            CLEAN_STOP,
            &serde_json::to_vec(&CleanStop { broker_epoch, partitions: self.count_partitions()? })?,
        )
    }

    pub fn clean_epoch(&self) -> Option<BrokerEpoch> {
        let stop: CleanStop = serde_json::from_slice(&fs::read(self.path.join(CLEAN_STOP)).ok()?).ok()?;
        (self.count_partitions().ok()? == stop.partitions).then_some(stop.broker_epoch)
    }

    fn count_partitions(&self) -> io::Result<usize> {
        let names = fs::read_dir(&self.path)?.flatten().map(|entry| entry.file_name());
        Ok(names.filter(|name| parse_directory_name(&name.to_string_lossy()).is_some()).count())
    }

    pub fn metadata_log(&self) -> PathBuf {
        self.path.join(METADATA_LOG)
    }

    /// Finishes the deletions that the broker missed, or that a crash cut short. A folder is deleted only if the metadata log says so.
    pub fn tidy(&self, image: &Image) -> Result<(), FolderError> {
        let deleted = &image.deleted_topics.iter().copied().collect();
        let tidy = || {
            for entry in fs::read_dir(&self.path)? {
                tidy_entry(&entry?.path(), image, deleted)?;
            }
            self.handle.sync_all()
        };
        tidy().map_err(|cause| FolderError::Io { path: self.path.clone(), cause })
    }
}

fn tidy_entry(path: &Path, image: &Image, deleted: &HashSet<Uuid>) -> io::Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name.strip_suffix(DELETED_SUFFIX).is_some_and(|id| Uuid::try_parse(id).is_ok()) {
        return fs::remove_dir_all(path);
    }
    let (Some((topic, _)), Some(id)) = (parse_directory_name(&name), read_topic_id(path)) else { return Ok(()) };
    if deleted.contains(&id) {
        delete_partition(path)
    } else if image.topics.get(topic).is_none_or(|topic| topic.id != id) {
        set_aside(path)
    } else {
        Ok(())
    }
}

/// The rename comes first, so that no half-deleted folder keeps a partition's name.
pub(crate) fn delete_partition(path: &Path) -> io::Result<()> {
    let doomed = path.with_file_name(format!("{}{DELETED_SUFFIX}", Uuid::new_v4().simple()));
    // On a full disk even a rename may fail, and deleting is the cure.
    let renamed = fs::rename(path, &doomed).is_ok();
    match fs::remove_dir_all(if renamed { &doomed } else { path }) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Frees a partition's name, and keeps whatever was under it.
pub(crate) fn set_aside(path: &Path) -> io::Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let stray = path.with_file_name(format!("{name:.200}.{}{STRAY_SUFFIX}", Uuid::new_v4().simple()));
    match fs::rename(path, &stray) {
        Ok(()) => tracing::warn!("{} belongs to no topic, and is kept as {}", path.display(), stray.display()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => return Err(error),
    }
    Ok(())
}
