//! This module writes a journal's records into their segments, for logs that are not open.
//!
//! It also raises each log's flush point to what the journal says was flushed. If a record is lost from both the journal
//! and its segment, the log loader then reports damage, and does not take the gap for a torn tail.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::ErrorKind::NotFound,
    path::{Path, PathBuf},
};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use logwheel_protocol::Offset;

use super::{
    config::JournalMode,
    record::{LogId, Record},
    scan::JournalContents,
};
use crate::{
    Disk, DiskFile, LogError, LogFiles,
    error::AtPath,
    file_names::{FLUSH_POINT, FileKind, PARTITION_METADATA, RECOVERY_POINT},
    flush_point::FlushPoint,
    identity::partition_metadata,
    recovery_point::RecoveryPoint,
};

/// Syncs that are in flight together share the file system's commits. Each of these logs holds one file open.
const CONCURRENT_LOGS: usize = 16;

/// `directory_of` returns `None` for a log that must be left alone, such as a deleted topic's. Returns the bytes written.
pub(crate) async fn replay<D: Disk>(
    files: &LogFiles<D>,
    contents: &JournalContents,
    mode: JournalMode,
    directory_of: impl Fn(LogId) -> Option<PathBuf>,
) -> Result<u64, LogError> {
    let mut logs = BTreeMap::<LogId, Option<LogReplay>>::new();
    for chunk in contents.chunks() {
        for (record, batches) in contents.read(files, chunk).await? {
            let log =
                logs.entry(record.log).or_insert_with(|| Some(LogReplay::new(record.log, directory_of(record.log)?)));
            if let Some(log) = log {
                log.appends.push((record, batches));
            }
        }
        let due = logs.values_mut().flatten().filter(|log| !log.appends.is_empty());
        stream::iter(due).map(Ok).try_for_each_concurrent(CONCURRENT_LOGS, |log| log.write(files, mode)).await?;
    }
    let all = || logs.values().flatten();
    stream::iter(all()).map(Ok).try_for_each_concurrent(CONCURRENT_LOGS, |log| log.finish(files, mode)).await?;
    for data_directory in BTreeSet::from_iter(all().filter_map(|log| log.directory.parent())) {
        files.sync_directory(data_directory).await?;
    }
    Ok(all().map(|log| log.written_bytes).sum())
}

struct LogReplay {
    id: LogId,
    directory: PathBuf,
    /// This is `None` until the directory has been read.
    found: Option<FoundFiles>,
    appends: Vec<(Record, Bytes)>,
    written_segments: BTreeSet<Offset>,
    written_bytes: u64,
    has_created_files: bool,
    flushed_offset: Offset,
}

#[derive(Default)]
struct FoundFiles {
    segments: BTreeSet<Offset>,
    flush_point: Option<FlushPoint>,
    /// Records below this offset are synced. Compaction may have replaced their segments, or retention deleted them.
    synced_offset: Offset,
    log_start_offset: Offset,
    /// The segment in which the recovery point ends has lost bytes before it. Recovery finds that by the file's size alone,
    /// so a write behind the gap would hide it.
    is_cut_short: bool,
}

impl FoundFiles {
    async fn read<D: Disk>(files: &LogFiles<D>, directory: &Path) -> Result<Self, LogError> {
        let sizes = match files.disk.list(directory).await {
            Err(error) if error.kind() == NotFound => return Ok(Self::default()),
            listed => listed.at(directory)?,
        };
        let read = async |name| match sizes.get(name) {
            Some(size) => files.read(&directory.join(name), *size).await,
            None => Ok(Vec::new()),
        };
        let flush_point = FlushPoint::from_bytes(&read(FLUSH_POINT).await?);
        let recovery_point = RecoveryPoint::from_bytes(&read(RECOVERY_POINT).await?).unwrap_or_default();
        let segments: BTreeSet<_> = sizes.keys().filter_map(|name| FileKind::Log.offset_in(name)).collect();
        let is_cut_short = recovery_point.segments.last().is_some_and(|last| {
            let size = sizes.get(&FileKind::Log.name(last.base_offset)).copied().unwrap_or(0);
            size < last.size && segments.first().is_some_and(|first| *first <= last.base_offset)
        });
        Ok(Self {
            segments,
            is_cut_short,
            synced_offset: flush_point.map_or(0, |point| point.flushed_offset).max(recovery_point.offset),
            log_start_offset: flush_point
                .map_or(0, |point| point.log_start_offset)
                .max(recovery_point.log_start_offset),
            flush_point,
        })
    }

    /// Retention deletes the oldest segment first, so only a power cut takes one that follows another, or a new log's first.
    fn may_create(&self, record: &Record) -> bool {
        self.segments.first().map_or((record.segment, record.position) == (0, 0), |first| *first < record.segment)
    }
}

impl LogReplay {
    fn new(id: LogId, directory: PathBuf) -> Self {
        Self {
            id,
            directory,
            found: None,
            appends: Vec::new(),
            written_segments: BTreeSet::new(),
            written_bytes: 0,
            has_created_files: false,
            flushed_offset: 0,
        }
    }

    async fn write<D: Disk>(&mut self, files: &LogFiles<D>, mode: JournalMode) -> Result<(), LogError> {
        let mut appends = std::mem::take(&mut self.appends);
        let found = match &mut self.found {
            Some(found) => found,
            unread => unread.insert(FoundFiles::read(files, &self.directory).await?),
        };
        // The log loader refuses a log that is cut short or belongs to another topic, so its files stay as they are.
        if found.is_cut_short || found.flush_point.is_some_and(|point| point.topic_id != self.id.topic_id) {
            return Ok(());
        }
        // A cached journal cannot tell whether it has all of a log that is gone, and a part would hide the loss.
        if mode == JournalMode::Cached && found.segments.is_empty() {
            return Ok(());
        }
        self.flushed_offset =
            appends.iter().map(|(record, _)| record.flushed_offset).fold(self.flushed_offset, i64::max);
        appends.retain(|(record, batches)| !batches.is_empty() && record.end_offset > found.synced_offset);
        let adjoins = |(left, _): &(Record, Bytes), (right, _): &(Record, Bytes)| {
            (left.segment, left.position + left.length) == (right.segment, right.position)
        };
        for run in appends.chunk_by(adjoins) {
            let first = run[0].0;
            let path = self.directory.join(FileKind::Log.name(first.segment));
            let file = if found.segments.contains(&first.segment) {
                files.disk.open(&path).await
            } else if found.may_create(&first) {
                files.disk.create_directory(&self.directory).await.at(&self.directory)?;
                found.segments.insert(first.segment);
                self.has_created_files = true;
                files.disk.create(&path).await
            } else {
                continue;
            };
            let file = file.at(&path)?;
            let batches: Vec<_> = run.iter().map(|(_, batches)| batches.clone()).collect();
            let write = async || file.write_all_at(first.position.into(), &batches).await.at(&path);
            files.retry_with_reserve(write).await?;
            self.written_segments.insert(first.segment);
            self.written_bytes += batches.iter().map(|bytes| bytes.len() as u64).sum::<u64>();
        }
        Ok(())
    }

    /// Makes what was written as safe as the journal had made it.
    async fn finish<D: Disk>(&self, files: &LogFiles<D>, mode: JournalMode) -> Result<(), LogError> {
        let Some(found) = self.found.as_ref().filter(|found| !found.segments.is_empty()) else { return Ok(()) };
        if mode == JournalMode::Cached {
            return if self.has_created_files { files.sync_directory(&self.directory).await } else { Ok(()) };
        }
        for segment in &self.written_segments {
            let path = self.directory.join(FileKind::Log.name(*segment));
            files.disk.open(&path).await.at(&path)?.sync_data().await.at(path)?;
        }
        if self.written_segments.is_empty() && self.flushed_offset <= found.synced_offset {
            return Ok(());
        }
        // After kill -9, files that exist may still be unsynced.
        files.sync_directory(&self.directory).await?;
        match self.store_flush_point(files, found).await {
            // A log is safe without its flush point, which a full disk may have no room for.
            Err(error) if error.is_out_of_space() => Ok(()),
            stored => stored,
        }
    }

    async fn store_flush_point<D: Disk>(&self, files: &LogFiles<D>, found: &FoundFiles) -> Result<(), LogError> {
        let flushed_offset = self.flushed_offset.max(found.synced_offset);
        let log_start_offset = found.log_start_offset.min(flushed_offset);
        let point = FlushPoint { topic_id: self.id.topic_id, log_start_offset, flushed_offset }.to_bytes();
        let path = self.directory.join(FLUSH_POINT);
        if found.flush_point.is_some() {
            return files.disk.open(&path).await.at(&path)?.write_synced_at(0, &point).await.at(path);
        }
        // `partition.metadata` is synced first, since a log that finds a flush point assumes that it has been.
        let metadata = (self.directory.join(PARTITION_METADATA), partition_metadata(self.id.topic_id).into());
        for (path, contents) in [metadata, (path, point)] {
            files.write(&path, contents).await?.sync_data().await.at(path)?;
        }
        files.sync_directory(&self.directory).await
    }
}
