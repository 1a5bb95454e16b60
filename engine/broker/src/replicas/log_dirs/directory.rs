//! One directory: its lock, its format version, its health, and the names of what it holds.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use logwheel_cluster::PartitionId;
use logwheel_storage::{LogError, Reserve, partition_directory};

use super::{
    durable_file::replace_file,
    error::LogDirError,
    format::{FORMAT_FILE, FORMAT_VERSION},
    stale_directories::{damaged_copy_name, delete_partition_directory},
};

pub(super) const KAFKA_MARKER: &str = "meta.properties";
pub(super) const METADATA_LOG: &str = "metadata.redb";
pub(super) const CLEAN_STOP: &str = "clean-stop";
const JOURNAL: &str = "journal";
const COMPACTION_RESERVE: &str = "compaction.reserve";
/// This is the default `offsets.topic.segment.bytes`, so that a full disk does not stop the compaction of committed offsets.
const COMPACTION_RESERVE_BYTES: u64 = 8 << 20;

/// The directory stays locked for as long as this lives.
pub(crate) struct LogDir {
    path: PathBuf,
    handle: File,
    /// A directory that is new has no format yet.
    pub(super) found_format: Option<u32>,
    pub(in crate::replicas) reserve: Arc<Reserve>,
    /// This is set from when a probe fails until one succeeds.
    pub(super) is_failing: AtomicBool,
    /// The directory could not be read or replayed at the start, so it stays offline until the next.
    has_failed_to_start: AtomicBool,
}

impl LogDir {
    /// Makes the directory if it is missing, and changes nothing in it.
    pub(super) fn open(path: &Path) -> Result<Self, LogDirError> {
        let failed = |cause| LogDirError::Io { path: path.to_owned(), cause };
        if path.is_file() {
            return Err(failed(io::ErrorKind::NotADirectory.into()));
        }
        fs::create_dir_all(path).map_err(failed)?;
        let handle = File::open(path).map_err(failed)?;
        let path = path.canonicalize().map_err(failed)?;
        match handle.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(LogDirError::Locked(path)),
            Err(TryLockError::Error(cause)) => return Err(failed(cause)),
        }
        if path.join(KAFKA_MARKER).exists() {
            return Err(LogDirError::BelongsToKafka(path));
        }
        let found_format = match fs::read_to_string(path.join(FORMAT_FILE)) {
            Ok(found) => match found.trim().parse() {
                Ok(format @ 1..=FORMAT_VERSION) => Some(format),
                _ => return Err(LogDirError::Newer { path, found: found.trim().to_owned() }),
            },
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(cause) => return Err(failed(cause)),
        };
        let reserve = Arc::new(Reserve::new(path.join(COMPACTION_RESERVE), COMPACTION_RESERVE_BYTES));
        Ok(Self { path, handle, found_format, reserve, is_failing: false.into(), has_failed_to_start: false.into() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn error(&self, cause: io::Error) -> LogDirError {
        LogDirError::Io { path: self.path.clone(), cause }
    }

    pub fn is_offline(&self) -> bool {
        self.is_failing.load(Ordering::Relaxed) || self.has_failed_to_start()
    }

    pub(super) fn has_failed_to_start(&self) -> bool {
        self.has_failed_to_start.load(Ordering::Relaxed)
    }

    pub(in crate::replicas) fn keep_offline(&self, error: &dyn std::error::Error) {
        self.has_failed_to_start.store(true, Ordering::Relaxed);
        tracing::error!(directory = %self.path.display(), %error, "a log directory and its replicas are offline until the next start");
    }

    /// Gives a new directory this build's format.
    pub(super) fn format_if_new(&self) -> io::Result<()> {
        if self.found_format.is_some() {
            return Ok(());
        }
        self.write_format()?;
        match File::open(self.path.parent().unwrap_or(&self.path)) {
            // If the parent cannot be read, an administrator has made the directory, so its name needs no sync.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
            parent => parent?.sync_all(),
        }
    }

    /// Marks a directory of an older format as one of this build's, which older builds refuse. The metadata log records its
    /// own version, so its migration can be done again after a crash between the two.
    pub(super) fn upgrade_format(&self) -> Result<(), LogDirError> {
        if let Some(found) = self.found_format
            && found < FORMAT_VERSION
        {
            tracing::info!("migrating the data directory from format {found} to {FORMAT_VERSION}");
            self.write_format().map_err(|cause| self.error(cause))?;
        }
        Ok(())
    }

    fn write_format(&self) -> io::Result<()> {
        self.replace(FORMAT_FILE, format!("{FORMAT_VERSION}\n").as_bytes())
    }

    pub(super) fn replace(&self, name: &str, contents: &[u8]) -> io::Result<()> {
        replace_file(&self.handle, &self.path.join(name), contents)
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }

    pub(in crate::replicas) fn journal_directory(&self) -> PathBuf {
        self.path.join(JOURNAL)
    }

    pub(in crate::replicas) fn partition_directory(&self, id: &PartitionId) -> PathBuf {
        partition_directory(&self.path, &id.topic, id.index)
    }

    pub(in crate::replicas) fn damaged_copy_directory(&self, id: &PartitionId) -> PathBuf {
        self.path.join(damaged_copy_name(id))
    }

    /// If an earlier damaged copy is still there, this log is only a part of the leader's, and is deleted instead.
    pub(in crate::replicas) fn move_damaged_log_aside(&self, id: &PartitionId) -> Result<(), LogError> {
        let path = self.partition_directory(id);
        let aside = self.damaged_copy_directory(id);
        let moved = if aside.exists() { delete_partition_directory(&path) } else { fs::rename(&path, &aside) };
        match moved.and_then(|()| self.sync()) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(LogError::Io { path, cause }),
            _ => {
                tracing::warn!(directory = %aside.display(), "a damaged log is kept while it is copied again from its leader")
            }
        }
        Ok(())
    }
}
