//! A future log is the copy that a partition has in another directory while it moves there (KIP-113). It is made file by file.
//!
//! The swap takes three steps, each synced before the next, so that a crash leaves one whole log: the old directory is
//! renamed as moved, the copy gets the partition's name, and the old directory is deleted.

use std::{
    collections::HashMap,
    ffi::OsString,
    fs::{self, File, Metadata},
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::PathBuf,
};

use logwheel_cluster::{MetadataImage, PartitionId};
use logwheel_protocol::Offset;
use uuid::Uuid;

use super::{
    directory::LogDir,
    stale_directories::{delete_partition_directory, path_for_deletion},
};

const FUTURE_SUFFIX: &str = "-future";
const MOVED_SUFFIX: &str = "-moved";
/// The names of a segment's files start with its base offset, in this many digits.
const OFFSET_DIGITS: usize = 20;

pub(in crate::replicas) enum SwapError {
    /// The log is where it was.
    NotBegun(io::Error),
    /// Only the next start can tell where the log is.
    HalfDone(io::Error),
}

pub(in crate::replicas) struct FutureLog {
    source: PathBuf,
    path: PathBuf,
    /// The swap leaves the old log here.
    old_log: PathBuf,
    /// Each file has been copied as it was at its stamp.
    copied: HashMap<OsString, Stamp>,
    waiting: Vec<OsString>,
    current_file: Option<FileCopy>,
}

/// Any write, truncation or replacement of a file changes its stamp.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Stamp {
    inode: u64,
    bytes: u64,
    changed_at: (i64, i64),
}

struct FileCopy {
    name: OsString,
    from: File,
    to: File,
    found: Metadata,
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        Self { inode: metadata.ino(), bytes: metadata.len(), changed_at: (metadata.ctime(), metadata.ctime_nsec()) }
    }
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// A topic's own name may leave no room for a suffix.
fn name_of(id: &PartitionId, suffix: &str) -> String {
    format!("{}.{}{suffix}", id.topic_id.simple(), id.index)
}

fn parse_name(name: &str, suffix: &str) -> Option<(Uuid, i32)> {
    let (topic_id, index) = name.strip_suffix(suffix)?.split_once('.')?;
    Some((Uuid::try_parse(topic_id).ok()?, index.parse().ok()?))
}

impl FutureLog {
    pub fn create(id: &PartitionId, from: &LogDir, to: &LogDir) -> io::Result<Self> {
        let path = to.path().join(name_of(id, FUTURE_SUFFIX));
        unless_missing(fs::remove_dir_all(&path))?;
        fs::create_dir(&path)?;
        let source = from.partition_directory(id);
        Ok(Self {
            old_log: path_for_deletion(&source),
            source,
            path,
            copied: HashMap::new(),
            waiting: Vec::new(),
            current_file: None,
        })
    }

    /// Lists the files of the segments before `end` that have not been copied as they are. The other files change all the
    /// time, so they are listed only without an `end`, once the log has been closed.
    pub fn begin_round(&mut self, end: Option<Offset>) -> io::Result<()> {
        let mut present = HashMap::new();
        for entry in fs::read_dir(&self.source)? {
            let entry = entry?;
            let name = entry.file_name();
            let base_offset = name.to_str().and_then(|name| name.get(..OFFSET_DIGITS)?.parse::<Offset>().ok());
            if end.is_none_or(|end| base_offset.is_some_and(|offset| offset < end))
                && let Some(metadata) = unless_missing(entry.metadata())?
            {
                present.insert(name, Stamp::of(&metadata));
            }
        }
        for (name, _) in self.copied.extract_if(|name, stamp| present.get(name) != Some(stamp)) {
            fs::remove_file(self.path.join(name))?;
        }
        self.waiting = present.into_keys().filter(|name| !self.copied.contains_key(name)).collect();
        Ok(())
    }

    /// Copies up to `max_bytes`, and returns how many, or `None` at the end of the round.
    pub fn copy_some(&mut self, max_bytes: u64) -> io::Result<Option<u64>> {
        let Some(mut copy) = self.current_file.take() else {
            let Some(name) = self.waiting.pop() else { return Ok(None) };
            // Retention or compaction may have taken the file since it was listed.
            if let Some(from) = unless_missing(File::open(self.source.join(&name)))? {
                self.current_file =
                    Some(FileCopy { to: File::create(self.path.join(&name))?, found: from.metadata()?, from, name });
            }
            return Ok(Some(0));
        };
        let bytes = io::copy(&mut (&copy.from).take(max_bytes), &mut copy.to)?;
        if bytes == max_bytes {
            self.current_file = Some(copy);
        } else {
            // Retention goes by this time where a segment's records have no timestamps.
            copy.to.set_modified(copy.found.modified()?)?;
            copy.to.sync_all()?;
            self.copied.insert(copy.name, Stamp::of(&copy.found));
        }
        Ok(Some(bytes))
    }

    /// Copies what is left of the closed log, and returns how many bytes that was.
    pub fn complete(&mut self) -> io::Result<u64> {
        self.begin_round(None)?;
        let total = std::iter::from_fn(|| self.copy_some(u64::MAX).transpose()).sum();
        File::open(&self.path)?.sync_all().and(total)
    }

    /// Puts the complete copy in the log's place.
    pub fn swap(&self, id: &PartitionId, from: &LogDir, to: &LogDir) -> Result<(), SwapError> {
        let moved = from.path().join(name_of(id, MOVED_SUFFIX));
        fs::rename(&self.source, &moved).map_err(SwapError::NotBegun)?;
        let finish = || {
            from.sync()?;
            fs::rename(&self.path, to.partition_directory(id))?;
            to.sync()?;
            // The new log must take no write while a crash could still bring the old one back.
            fs::rename(&moved, &self.old_log)?;
            from.sync()
        };
        finish().map_err(SwapError::HalfDone)
    }

    /// Deletes the copy if it has not been swapped in, and the old log if it has.
    pub fn clean_up(self) -> io::Result<()> {
        unless_missing(fs::remove_dir_all(&self.path))?;
        unless_missing(fs::remove_dir_all(&self.old_log)).map(drop)
    }
}

/// Deletes the copies that an earlier process was making in `directory`, and finishes or undoes its swaps out of there. A swap
/// is undone only if every directory could be read, since the new log may be in one that could not.
pub(super) fn end_earlier_moves(
    directory: &LogDir,
    all: &[LogDir],
    are_all_read: bool,
    image: &MetadataImage,
) -> io::Result<()> {
    for entry in fs::read_dir(directory.path())? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if parse_name(&name, FUTURE_SUFFIX).is_some() {
            fs::remove_dir_all(entry.path())?;
        } else if let Some((topic_id, index)) = parse_name(&name, MOVED_SUFFIX) {
            let id =
                image.topics.values().find(|topic| topic.id == topic_id).map(|topic| PartitionId::of(topic, index));
            match id {
                Some(id) if all.iter().any(|other| other.partition_directory(&id).exists()) => {
                    delete_partition_directory(&entry.path())?
                }
                Some(id) if are_all_read => fs::rename(entry.path(), directory.partition_directory(&id))?,
                None if image.deleted_topics.contains(&topic_id) => delete_partition_directory(&entry.path())?,
                _ => {}
            }
        }
    }
    Ok(())
}
