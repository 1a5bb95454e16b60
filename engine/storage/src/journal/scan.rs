//! This module reads a journal's files, and tells a torn tail from damage. It changes nothing.
//!
//! An entry that a later one confirms was written whole, so a fault in it is damage. The entries after the last confirmed
//! one were in flight, and count up to the first that is not whole. A cached journal promises nothing after a power cut,
//! so each of its records counts if it is whole.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use bytes::Bytes;

use super::{
    config::JournalMode,
    entry::EntryHeader,
    file_header::{FileHeader, MAX_BLOCK_BYTES},
    record::{LogId, Record, RecordKind},
    repair::holds_valid_batches,
};
use crate::{Disk, DiskFile, LogError, LogFiles, error::AtPath};

/// A file is read in pieces of this size and at most one entry more, which bounds the memory that replay takes.
const READ_BYTES: usize = 8 << 20;
/// The scan would miss a larger entry, so `JournalConfig::max_entry_bytes` must not exceed this.
const MAX_ENTRY_BYTES: usize = 1 << 20;

struct ScannedEntry {
    header: EntryHeader,
    position: usize,
    has_valid_batches: bool,
    /// This is `None` if the entry's table is beyond repair.
    truncations: Option<Vec<(usize, Record)>>,
}

struct ScannedFile {
    path: PathBuf,
    block_bytes: usize,
    entries: Vec<ScannedEntry>,
}

/// A record's place in a journal is its entry's number, and its own within that entry.
type Place = (u64, usize);

pub(crate) struct JournalContents {
    /// The oldest file comes first. Each holds only the entries that count.
    files: Vec<ScannedFile>,
    truncations: BTreeMap<LogId, Vec<(Place, Record)>>,
}

/// A chunk is a run of entries that are read together.
pub(super) struct Chunk<'a> {
    path: &'a Path,
    entries: &'a [ScannedEntry],
}

impl JournalContents {
    pub async fn scan<D: Disk>(files: &LogFiles<D>, paths: Vec<PathBuf>, mode: JournalMode) -> Result<Self, LogError> {
        let mut scanned = Vec::new();
        for path in paths {
            scanned.push(scan_file(files, path, mode).await?);
        }
        scanned.sort_by_key(|file| file.entries.first().map(|entry| entry.header.sequence));
        match mode {
            JournalMode::Synced => drop_torn_tail(&mut scanned)?,
            JournalMode::Cached => {
                for file in &mut scanned {
                    file.entries.retain(|entry| entry.truncations.is_some());
                }
            }
        }
        let mut truncations = BTreeMap::<_, Vec<_>>::new();
        for entry in scanned.iter().flat_map(|file| &file.entries) {
            for (number, record) in entry.truncations.iter().flatten() {
                truncations.entry(record.log).or_default().push(((entry.header.sequence, *number), *record));
            }
        }
        Ok(Self { files: scanned, truncations })
    }

    /// Returns the files oldest first. Deleting them in this order leaves a journal that can be replayed again.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|file| &*file.path)
    }

    pub(super) fn chunks(&self) -> impl Iterator<Item = Chunk<'_>> {
        self.files.iter().flat_map(|file| {
            let runs = file.entries.chunk_by(|left, right| left.position / READ_BYTES == right.position / READ_BYTES);
            runs.map(|entries| Chunk { path: &file.path, entries })
        })
    }

    /// Returns what truncations have left of the chunk's appends, in their order. One whose batches are damaged has none.
    pub(super) async fn read<D: Disk>(
        &self,
        files: &LogFiles<D>,
        Chunk { path, entries }: Chunk<'_>,
    ) -> Result<Vec<(Record, Bytes)>, LogError> {
        let start = entries[0].position;
        let end = entries.last().map_or(start, |last| last.position + last.header.bytes());
        let file = files.disk.open(path).await.at(path)?;
        let bytes = Bytes::from(file.read_at(start as u64, end - start).await.at(path)?);
        let mut appends = Vec::new();
        for ScannedEntry { header, position, .. } in entries {
            let changed = || damaged(path, *position, "the entry changed while it was being replayed");
            if bytes.len() != end - start {
                return Err(changed());
            }
            let entry = bytes.slice(position - start..);
            let records = header.records(&entry).ok_or_else(changed)?;
            let valid_batches = header.valid_batches(&entry, &records);
            let has_valid_batches = valid_batches.is_some();
            let mut batches = valid_batches.unwrap_or_else(|| header.batches(&entry));
            for (number, record) in records.into_iter().enumerate() {
                let own_batches = batches.split_to(record.length as usize);
                if record.kind == RecordKind::Truncation {
                    continue;
                }
                let is_intact = has_valid_batches || holds_valid_batches(&record, &own_batches);
                let truncations = self.truncations.get(&record.log).into_iter().flatten();
                let later = truncations.filter(|(place, _)| *place > (header.sequence, number));
                let record = later.fold(record, |record, (_, truncation)| record.after(truncation));
                appends.push((record, own_batches.slice(..if is_intact { record.length as usize } else { 0 })));
            }
        }
        Ok(appends)
    }
}

fn damaged(path: &Path, position: usize, problem: &'static str) -> LogError {
    LogError::Damaged { path: path.to_owned(), position: position as u64, problem }
}

/// Finds every entry of the file's present use, also those that follow a gap.
async fn scan_file<D: Disk>(files: &LogFiles<D>, path: PathBuf, mode: JournalMode) -> Result<ScannedFile, LogError> {
    let file = files.disk.open(&path).await.at(&path)?;
    let first_bytes = file.read_at(0, 2 * MAX_BLOCK_BYTES).await.at(&path)?;
    let (block_bytes, salt) = match FileHeader::parse(&first_bytes) {
        Some(FileHeader { block_bytes, salt: Some(salt) }) => (block_bytes, salt),
        // A file is all zeros until it gets its header, and its first entry follows that.
        None if mode == JournalMode::Synced && first_bytes.iter().any(|byte| *byte != 0) => {
            return Err(damaged(&path, 0, "its header is unreadable"));
        }
        _ => return Ok(ScannedFile { path, block_bytes: 0, entries: Vec::new() }),
    };
    let mut entries = Vec::new();
    let mut position = block_bytes;
    loop {
        let start = position;
        let bytes = Bytes::from(file.read_at(start as u64, READ_BYTES + MAX_ENTRY_BYTES).await.at(&path)?);
        while position < start + bytes.len().min(READ_BYTES) {
            let entry = bytes.slice(position - start..);
            let Some(header) = EntryHeader::parse(&entry, salt) else {
                position += block_bytes;
                continue;
            };
            let is_truncation = |(_, record): &(usize, Record)| record.kind == RecordKind::Truncation;
            let records = header.records(&entry);
            let has_valid_batches =
                records.as_ref().is_some_and(|records| header.valid_batches(&entry, records).is_some());
            let truncations = records.map(|records| records.into_iter().enumerate().filter(is_truncation).collect());
            entries.push(ScannedEntry { header, position, has_valid_batches, truncations });
            position += header.bytes().next_multiple_of(block_bytes);
        }
        if bytes.len() <= READ_BYTES {
            return Ok(ScannedFile { path, block_bytes, entries });
        }
        files.disk.pause().await;
    }
}

fn drop_torn_tail(files: &mut [ScannedFile]) -> Result<(), LogError> {
    let entries = files.iter().flat_map(|file| &file.entries);
    let confirmed = entries.map(|entry| entry.header.confirmed).max().unwrap_or(0);
    let mut expected = None;
    let mut is_torn = false;
    for file in files {
        let mut whole_entries = 0;
        for ScannedEntry { header, position, has_valid_batches, truncations } in &file.entries {
            // A file's entries start after its header, so one that is found later has had one before it.
            let sequence = expected.unwrap_or(header.sequence - u64::from(*position > file.block_bytes));
            let is_readable = header.sequence == sequence && truncations.is_some();
            if sequence <= confirmed && !is_readable {
                return Err(damaged(&file.path, *position, "an entry that was synced is missing or unreadable"));
            }
            if !is_torn && sequence > confirmed && !(is_readable && *has_valid_batches) {
                tracing::warn!(file = %file.path.display(), position, "dropping the journal's torn tail");
                is_torn = true;
            }
            if !is_torn && !has_valid_batches {
                tracing::error!(file = %file.path.display(), position, "batches in the journal are damaged");
            }
            whole_entries += usize::from(!is_torn);
            expected = Some(sequence + 1);
        }
        file.entries.truncate(whole_entries);
    }
    Ok(())
}
