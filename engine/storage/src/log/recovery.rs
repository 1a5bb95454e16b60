//! This module opens a log, after a clean stop or a crash. Once the log loader has found no damage to synced data, it
//! truncates a torn tail, deletes leftover files and repairs the indexes.

use std::{
    cell::{Cell, RefCell},
    path::PathBuf,
    rc::Rc,
};

use tokio::sync::{Mutex, RwLock};
use uuid::Uuid;

use super::{
    Log, OffsetPosition,
    loader::LogLoader,
    progress::Progress,
    recent_writes::RecentWrites,
    state::{Health, LogState},
};
use crate::{
    Disk, DiskFile, LogConfig, LogError, LogFiles,
    error::AtPath,
    file_names::{CLEANED_SUFFIX, FileKind, PARTITION_METADATA, SEGMENT_LIST_PREFIX, TEMPORARY_SUFFIX},
    identity::partition_metadata,
    journal::JournalMode,
    segment::Segment,
    tail::Tail,
};

/// Recovery reads this much after a segment's last batch, to tell a torn write from preallocated zeros.
const TORN_WRITE_SAMPLE_BYTES: usize = 4 << 10;

impl<D: Disk> Log<D> {
    /// Opens the log in `directory`, or starts an empty one there. `leader_epoch` is the one that
    /// appends will use, and should be higher than before.
    pub async fn open(
        files: Rc<LogFiles<D>>,
        directory: PathBuf,
        topic_id: Uuid,
        leader_epoch: i32,
        config: LogConfig,
        now_ms: i64,
    ) -> Result<Self, LogError> {
        files.disk.create_directory(&directory).await.at(&directory)?;
        let mut loader = LogLoader::new(&files, &directory, leader_epoch, config, now_ms).await?;
        loader.check_topic_id(topic_id)?;
        loader.complete_swaps().await?;
        loader.load_segments().await?;
        loader.remove_leftovers().await?;
        loader.repair_segments().await?;
        let metadata = partition_metadata(topic_id);
        let has_topic_id = loader.read(PARTITION_METADATA).await?.as_deref() == Some(metadata.as_bytes());
        if !has_topic_id {
            files.write(&directory.join(PARTITION_METADATA), metadata).await?;
        }

        // A compacted segment must not become the active one, or the next recovery would treat its gaps as damage.
        let last = loader.segments.back();
        let new_base = match last {
            None => Some(0),
            Some(last) if last.generation > 0 => Some(last.next_offset),
            Some(_) => None,
        };
        if let Some(base_offset) = new_base {
            loader.segments.push_back(Segment::empty(files.new_segment_id(), base_offset));
        }
        let log = Self {
            state: RefCell::new(loader.into_state(has_topic_id)),
            topic_id,
            flush_point_id: files.new_segment_id(),
            config: Cell::new(config),
            append_lock: Mutex::new(()),
            maintenance_lock: Mutex::new(()),
            rename_lock: RwLock::new(()),
            write_behind_lock: Mutex::new(()),
            link: None,
            files,
            directory,
        };
        if let Some(base_offset) = new_base {
            log.create_segment_files(base_offset).await?;
        }
        Ok(log)
    }
}

impl<D: Disk> LogLoader<'_, D> {
    /// Renames the compacted files that the recovery point has committed.
    async fn complete_swaps(&mut self) -> Result<(), LogError> {
        for segment in self.point.segments.iter().filter(|segment| segment.generation > 0) {
            for kind in FileKind::OF_SEGMENT {
                let cleaned = kind.cleaned_name(segment.base_offset, segment.generation);
                let name = kind.name(segment.base_offset);
                let Some(size) = self.file_sizes.remove(&cleaned) else { continue };
                // The recovery point may not be durable yet, and must not be lost once files have been renamed because
                // of it.
                self.files.sync_directory(self.directory).await?;
                let path = self.directory.join(&name);
                self.files.disk.rename(&self.directory.join(cleaned), &path).await.at(path)?;
                self.file_sizes.insert(name, size);
            }
        }
        Ok(())
    }

    async fn remove_leftovers(&self) -> Result<(), LogError> {
        let leftovers: Vec<_> = self.file_sizes.keys().filter(|name| self.is_leftover(name)).collect();
        if leftovers.is_empty() {
            return Ok(());
        }
        // The directory is synced first, so that the recovery point that makes these files obsolete is durable. It is
        // synced again afterwards, since a deleted segment that came back could be taken for a new one.
        self.files.sync_directory(self.directory).await?;

        for name in leftovers {
            if FileKind::Log.offset_in(name).is_some_and(|base_offset| base_offset >= self.point.offset) {
                tracing::warn!(file = %self.directory.join(name).display(), "deleting a segment that follows a torn one");
            }
            self.files.remove_if_exists(&self.directory.join(name)).await?;
        }
        self.files.sync_directory(self.directory).await
    }

    fn is_leftover(&self, name: &str) -> bool {
        let is_kept = |base| self.segments.binary_search_by_key(&base, |segment| segment.base_offset).is_ok();
        [TEMPORARY_SUFFIX, CLEANED_SUFFIX].iter().any(|suffix| name.ends_with(suffix))
            || FileKind::OF_SEGMENT.iter().any(|kind| kind.offset_in(name).is_some_and(|base| !is_kept(base)))
            || FileKind::Snapshot.offset_in(name).is_some_and(|offset| offset != self.point.offset)
            || (name.starts_with(SEGMENT_LIST_PREFIX)
                && self.point.segment_list.is_none_or(|list| list.file_name() != name))
    }

    async fn repair_segments(&mut self) -> Result<(), LogError> {
        let disk = &self.files.disk;
        let count = self.segments.len();
        for (number, segment) in self.segments.iter_mut().enumerate() {
            let name = FileKind::Log.name(segment.base_offset);
            if self.file_sizes[&name] > segment.size {
                let path = self.directory.join(name);
                let file = disk.open(&path).await.at(&path)?;
                // Zeros are only preallocated space, which needs no warning.
                if file.read_at(segment.size, TORN_WRITE_SAMPLE_BYTES).await.at(&path)?.iter().any(|byte| *byte != 0) {
                    let position = segment.size;
                    let offset = segment.next_offset;
                    tracing::warn!(file = %path.display(), position, offset, "truncating a torn tail past the flush point");
                }
                file.truncate(segment.size).await.at(&path)?;
            }
            // The active segment's index entries stay in memory like any new ones, so that the log can open on a full
            // disk.
            let is_sealed = number + 1 < count || segment.generation > 0;
            if is_sealed {
                segment.index_max_timestamp();
            }
            for kind in FileKind::INDEXES {
                let name = kind.name(segment.base_offset);
                let path = self.directory.join(&name);
                let index = segment.index_mut(kind);
                if kind == FileKind::TransactionIndex && index.stored_bytes == 0 && (index.is_empty() || !is_sealed) {
                    if self.file_sizes.contains_key(&name) {
                        self.files.remove_if_exists(&path).await?;
                    }
                    continue;
                }
                let must_store = is_sealed && !index.unstored.is_empty();
                if must_store || self.file_sizes.get(&name) != Some(&(index.stored_bytes as u64)) {
                    let file = if index.stored_bytes == 0 { disk.create(&path).await } else { disk.open(&path).await };
                    let file = file.at(&path)?;
                    file.truncate(index.stored_bytes as u64).await.at(&path)?;
                    if must_store {
                        file.write_all_at(index.stored_bytes as u64, &[index.unstored.clone().into()])
                            .await
                            .at(&path)?;
                        index.mark_stored();
                    }
                }
            }
        }
        Ok(())
    }

    fn into_state(mut self, has_topic_id: bool) -> LogState {
        self.producers.set_open_transactions(&self.point.transactions);
        let first = &self.segments[0];
        let active = &self.segments[self.segments.len() - 1];
        let start = OffsetPosition { offset: first.base_offset, position: 0, ..OffsetPosition::end_of(first) };
        let recovery_point = self.point.segments.last().map_or(start, OffsetPosition::end_of).max(start);
        let is_all_synced = self.flush_point.is_some_and(|point| point.flushed_offset == active.next_offset);
        let synced = if is_all_synced && active.size > 0 { OffsetPosition::end_of(active) } else { recovery_point };
        let log_start_offset = self.point.log_start_offset.clamp(first.base_offset, active.next_offset);
        // Only committed records are compacted. Without its recovery point the log must still know that, since followers
        // accept no gap above the high watermark.
        let last_compacted = self.segments.iter().rfind(|segment| segment.generation > 0);
        let high_watermark = self.point.high_watermark.max(last_compacted.map_or(0, |segment| segment.next_offset));
        LogState {
            log_start_offset,
            stored_log_start_offset: log_start_offset,
            is_log_start_durable: false,
            high_watermark: high_watermark.min(active.next_offset),
            allocated_bytes: active.size,
            allocation_is_reserved: false,
            has_failed_write: false,
            is_truncation_durable: !self.file_sizes.contains_key(&FileKind::Log.name(active.base_offset)),
            progress: Progress::new(synced, active.next_offset),
            tail: Tail::default(),
            is_tail_listed: false,
            is_tail_large: false,
            has_write_behind_failed: false,
            journal_mode: JournalMode::Synced,
            last_sequences: [0; 2],
            is_listed_in_journal: [false; 2],
            is_discarded: false,
            directory_needs_sync: true,
            // What was rebuilt is not synced, so the next recovery point must cover everything.
            recovery_point: if self.has_rebuilt { OffsetPosition { offset: -1, ..start } } else { recovery_point },
            snapshot_offset: self.point.has_snapshot.then_some(self.point.offset),
            segment_list: self.point.segment_list,
            is_segment_list_current: !self.has_rebuilt,
            last_list_generation: self.point.segment_list.map_or(0, |list| list.generation),
            // The id is synced before the flush point is created.
            is_topic_id_durable: has_topic_id && self.flush_point.is_some(),
            damaged_ranges: Vec::new(),
            has_unrecorded_deletion: self.point.segments.first().map_or(self.point.offset, |listed| listed.base_offset)
                < first.base_offset,
            has_lost_first_segments: self.has_lost_first_segments,
            first_dirty_offset: self.point.clean_to,
            blocked_pass: None,
            last_generation: self.segments.iter().map(|segment| segment.generation).max().unwrap_or(0),
            recent_writes: RecentWrites::default(),
            last_append_failed: false,
            health: Health::Healthy,
            producers: self.producers,
            transactions: self.point.transactions,
            offset_on_all_replicas: 0,
            epochs: self.point.epochs,
            segments: self.segments,
        }
    }
}
