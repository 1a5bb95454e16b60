//! The directories that no replica uses: those of deleted topics and moved replicas, those of no known topic, and damaged copies. These calls
//! block.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

use logwheel_cluster::{MetadataImage, NodeId, PartitionId, Topic};
use logwheel_storage::{DirectoryOwner, PARTITION_METADATA, parse_directory_name, read_directory_owner};
use uuid::Uuid;

const DELETED_SUFFIX: &str = "-delete";
const STRAY_SUFFIX: &str = "-stray";
const DAMAGED_SUFFIX: &str = "-damaged";

/// The topic's name is cut short, since a file's name has at most 255 bytes.
pub(in crate::replicas) fn damaged_copy_name(id: &PartitionId) -> String {
    format!("{:.180}-{}.{}{DAMAGED_SUFFIX}", id.topic, id.index, id.topic_id.simple())
}

/// Returns the names of the damaged copies that remain.
pub(in crate::replicas) fn remove_stale_directories(
    data_directory: &Path,
    image: &MetadataImage,
    node: NodeId,
) -> io::Result<HashSet<String>> {
    let deleted: HashSet<_> = image.deleted_topics.iter().copied().collect();
    let mut damaged_copies = HashSet::new();
    for entry in fs::read_dir(data_directory)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let id_before = |suffix| Uuid::try_parse(name.strip_suffix(suffix)?.rsplit('.').next()?).ok();
        if id_before(DELETED_SUFFIX).is_some() {
            fs::remove_dir_all(&path)?;
        } else if let Some(topic_id) = id_before(DAMAGED_SUFFIX) {
            let index = name
                .rsplit_once('.')
                .and_then(|(partition, _)| parse_directory_name(partition))
                .map(|(_, index)| index);
            let topic = image.topics.values().find(|topic| topic.id == topic_id);
            if deleted.contains(&topic_id)
                || topic.zip(index).is_some_and(|(topic, index)| has_moved_away(topic, index, node))
            {
                delete_partition_directory(&path)?;
            } else {
                damaged_copies.insert(name.into_owned());
            }
        } else if let Some((topic, index)) = parse_directory_name(&name) {
            let topic = image.topics.get(topic);
            let has_moved_away = topic.is_some_and(|topic| has_moved_away(topic, index, node));
            remove_if_stale(&path, topic.map(|topic| topic.id), has_moved_away, image, &deleted)?;
        }
    }
    Ok(damaged_copies)
}

fn has_moved_away(topic: &Topic, index: i32, node: NodeId) -> bool {
    topic.partitions.get(index as usize).is_some_and(|partition| partition.former_replicas.contains(&node))
}

/// Synced records are deleted only if the metadata log says that their topic was, or that their replica has moved.
fn remove_if_stale(
    path: &Path,
    expected: Option<Uuid>,
    has_moved_away: bool,
    image: &MetadataImage,
    deleted: &HashSet<Uuid>,
) -> io::Result<()> {
    // A directory that cannot be read takes only its own partition offline.
    let Ok(owner) = read_directory_owner(path, expected) else { return Ok(()) };
    match owner {
        DirectoryOwner::Topic(id) if Some(id) == expected && has_moved_away => delete_partition_directory(path),
        DirectoryOwner::Lost { .. } if has_moved_away => delete_partition_directory(path),
        DirectoryOwner::Topic(id) if Some(id) == expected => Ok(()),
        DirectoryOwner::Topic(id) if deleted.contains(&id) => delete_partition_directory(path),
        DirectoryOwner::Topic(_) => rename_to_stray(path),
        _ if deleted.is_empty() => Ok(()),
        DirectoryOwner::Lost { .. } if expected.is_none() => delete_partition_directory(path),
        // Only a node of a cluster can have missed a deletion, and so may hold the records of an earlier namesake.
        DirectoryOwner::Lost { has_records: true } | DirectoryOwner::Foreign
            if expected.is_some() && image.brokers.len() > 1 =>
        {
            rename_to_stray(path)
        }
        // A log with no record and no id starts afresh, whatever its other files say.
        DirectoryOwner::Lost { has_records: false } if image.brokers.len() > 1 => delete_log_files(path),
        DirectoryOwner::Lost { .. } | DirectoryOwner::Foreign => Ok(()),
    }
}

/// A directory that is missing or has no files would count as a lost log, so the file for the topic's id stays.
fn delete_log_files(path: &Path) -> io::Result<()> {
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        if entry.file_name() != PARTITION_METADATA {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

/// Whether a partition's directory is missing or has no files. One that cannot be read is left for its log to report.
pub(in crate::replicas) fn is_gone(path: &Path) -> bool {
    match fs::read_dir(path) {
        Ok(mut entries) => entries.next().is_none(),
        Err(error) => error.kind() == io::ErrorKind::NotFound,
    }
}

/// A start deletes whatever it finds under such a name.
pub(super) fn path_for_deletion(path: &Path) -> PathBuf {
    path.with_file_name(format!("{}{DELETED_SUFFIX}", Uuid::new_v4().simple()))
}

/// The rename comes first, so that no half-deleted directory keeps a partition's name.
pub(in crate::replicas) fn delete_partition_directory(path: &Path) -> io::Result<()> {
    let renamed_path = path_for_deletion(path);
    // On a full disk even a rename may fail, and deleting is what frees the space.
    let renamed = fs::rename(path, &renamed_path).is_ok();
    match fs::remove_dir_all(if renamed { &renamed_path } else { path }) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Renames a damaged copy as a stray, so that only an operator deletes it.
pub(in crate::replicas) fn keep_damaged_copy(path: &Path) -> io::Result<()> {
    let stray = stray_path(path);
    match fs::rename(path, &stray) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        renamed => renamed?,
    }
    tracing::warn!(
        "a damaged log may hold records that an unclean election gave up, and is kept as {}",
        stray.display()
    );
    Ok(())
}

fn stray_path(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.with_file_name(format!("{name:.200}.{}{STRAY_SUFFIX}", Uuid::new_v4().simple()))
}

/// Frees a partition's name, and keeps whatever was under it.
pub(in crate::replicas) fn rename_to_stray(path: &Path) -> io::Result<()> {
    let stray = stray_path(path);
    match fs::rename(path, &stray) {
        Ok(()) => tracing::warn!("{} belongs to no topic, and is kept as {}", path.display(), stray.display()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => return Err(error),
    }
    Ok(())
}
