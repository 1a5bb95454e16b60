//! Finds the metadata directory among those of the config, so that a start never founds a new cluster beside old data.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use logwheel_storage::parse_directory_name;

use super::{
    directory::{CLEAN_STOP, KAFKA_MARKER, METADATA_LOG},
    error::LogDirError,
    format::FORMAT_FILE,
    owner::OWNER_FILE,
};

/// Returns the place of the directory that holds the node's metadata, or has held it, or 0 if none has.
pub(super) fn find_metadata_directory(directories: &[PathBuf]) -> Result<usize, LogDirError> {
    if directories.len() == 1 {
        return Ok(0);
    }
    let mut found = Vec::new();
    let mut first_error = None;
    for (place, directory) in directories.iter().enumerate() {
        match is_metadata_directory(directory) {
            Ok(true) => found.push(place),
            Ok(false) => {}
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    match found[..] {
        [first, second, ..] => {
            Err(LogDirError::OfSeveralNodes(directories[first].clone(), directories[second].clone()))
        }
        [only] => Ok(only),
        // A directory that cannot be listed may be the one with the metadata.
        [] => first_error.map_or(Ok(0), Err),
    }
}

fn is_metadata_directory(directory: &Path) -> Result<bool, LogDirError> {
    let has = |wanted: &str| holds(directory, |name| name == wanted);
    if has(KAFKA_MARKER)? {
        return Err(LogDirError::BelongsToKafka(directory.to_owned()));
    }
    Ok(has(METADATA_LOG)? || (has(FORMAT_FILE)? && !has(OWNER_FILE)? && has_served(directory)?))
}

/// Whether the directory holds files that only a broker that has joined a cluster writes.
pub(super) fn has_served(directory: &Path) -> Result<bool, LogDirError> {
    // Other directories have names like a partition's too, such as `backup-1`.
    let has_segment = |name: &str| holds(&directory.join(name), |file| file.ends_with(".log")).unwrap_or(false);
    holds(directory, |name| name == CLEAN_STOP || (parse_directory_name(name).is_some() && has_segment(name)))
}

fn holds(directory: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<bool, LogDirError> {
    let failed = |cause| LogDirError::Io { path: directory.to_owned(), cause };
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        entries => entries.map_err(failed)?,
    };
    for entry in entries {
        if is_wanted(&entry.map_err(failed)?.file_name().to_string_lossy()) {
            return Ok(true);
        }
    }
    Ok(false)
}
