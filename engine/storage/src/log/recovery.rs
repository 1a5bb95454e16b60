//! Opening a log, after a clean stop or a crash.
//!
//! A survey reads and changes nothing, so that damage to synced data leaves every file as it was. Only then are the
//! torn tail cut and the indexes made whole.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, VecDeque},
    path::{Path, PathBuf},
    rc::Rc,
};

use async_lock::Mutex;
use logwheel_protocol::{Offset, batch::Batch};
use uuid::Uuid;

use super::{Health, Log, Mark, State, locate::RecentWrites};
use crate::{
    Disk, DiskFile, LogConfig, LogError, Store,
    error::AtPath,
    layout::{FileKind, PARTITION_METADATA, RECOVERY_POINT, TEMPORARY_SUFFIX, partition_metadata},
    producers::Producers,
    reader::BatchReader,
    recovery_point::RecoveryPoint,
    segment::Segment,
};

const SCAN_BYTES: usize = 512 << 10;

struct Survey<'a, D: Disk> {
    store: &'a Store<D>,
    directory: &'a Path,
    config: LogConfig,
    now_ms: i64,
    /// Names and sizes.
    listing: BTreeMap<String, u64>,
    /// Its epochs, and `producers`, move on as batches are scanned.
    point: RecoveryPoint,
    producers: Producers,
    /// Batches from here on are not in `producers` yet.
    replay_from: Offset,
    segments: VecDeque<Segment>,
    /// Something differs from the recovery point, which must be written anew.
    is_stale: bool,
}

impl<D: Disk> Log<D> {
    /// Opens the log in `directory`, or starts an empty one there.
    pub async fn open(
        store: Rc<Store<D>>,
        directory: PathBuf,
        topic_id: Uuid,
        config: LogConfig,
        now_ms: i64,
    ) -> Result<Self, LogError> {
        store.disk.create_directory(&directory).await.at(&directory)?;
        let mut survey = Survey::begin(&store, &directory, config, now_ms).await?;
        survey.read_segments().await?;
        survey.repair(topic_id).await?;
        let is_new = survey.segments.is_empty();
        if is_new {
            survey.segments.push_back(Segment::empty(store.new_segment_id(), survey.point.offset));
        }
        let is_stale = survey.is_stale;
        let state = RefCell::new(survey.into_state());
        let (appending, maintaining) = (Mutex::new(()), Mutex::new(()));
        let log = Self { store, directory, config: Cell::new(config), state, appending, maintaining };
        if is_new {
            log.create_segment_files(log.written().offset).await?;
        }
        log.delete_segments_before_start().await?;
        if is_stale {
            log.state.borrow_mut().distrust_everything();
        }
        Ok(log)
    }
}

impl State {
    /// The next recovery point syncs every file again.
    fn distrust_everything(&mut self) {
        self.recovery_point = Mark { offset: -1, segment: -1, position: 0 };
    }
}

impl<'a, D: Disk> Survey<'a, D> {
    async fn begin(store: &'a Store<D>, directory: &'a Path, config: LogConfig, now_ms: i64) -> Result<Self, LogError> {
        let mut survey = Self {
            listing: store.disk.list(directory).await.at(directory)?,
            point: RecoveryPoint::default(),
            producers: Producers::default(),
            replay_from: 0,
            segments: VecDeque::new(),
            is_stale: false,
            store,
            directory,
            config,
            now_ms,
        };
        let Some(bytes) = survey.read(RECOVERY_POINT).await? else { return Ok(survey) };
        let Some(point) = RecoveryPoint::from_bytes(&bytes) else {
            tracing::warn!("{} is damaged, so the whole log is scanned", directory.join(RECOVERY_POINT).display());
            return Ok(survey);
        };
        let snapshot = survey.read(&FileKind::Snapshot.name(point.offset)).await?;
        let producers = snapshot.and_then(|bytes| Producers::from_snapshot(&bytes));
        if producers.is_some() || !point.has_snapshot {
            (survey.producers, survey.replay_from) = (producers.unwrap_or_default(), point.offset);
        } else {
            tracing::warn!("rebuilding the producer state of {}", directory.display());
        }
        survey.point = point;
        Ok(survey)
    }

    async fn read(&self, name: &str) -> Result<Option<Vec<u8>>, LogError> {
        match self.listing.get(name) {
            Some(0) => Ok(Some(Vec::new())),
            Some(size) => self.store.read(&self.directory.join(name), *size).await.map(Some),
            None => Ok(None),
        }
    }

    fn damaged(&self, base_offset: Offset, position: u64, problem: &'static str) -> LogError {
        LogError::Damaged { path: self.directory.join(FileKind::Log.name(base_offset)), position, problem }
    }

    /// Takes segments in order, up to the first that is torn or does not follow the one before.
    async fn read_segments(&mut self) -> Result<(), LogError> {
        let logs = self.listing.iter().filter_map(|(name, size)| Some((FileKind::Log.offset_in(name)?, *size)));
        let logs: BTreeMap<_, _> = logs.collect();
        // Retention may have deleted the first ones since the recovery point, but never a later one without them.
        let first = logs.keys().copied().find(|base| self.known(*base).is_some() || *base >= self.point.offset);
        let mut expected = self.point.segments.iter().map(|known| known.base_offset);
        if let Some(missing) = expected.find(|base| first.is_none_or(|first| *base > first) && !logs.contains_key(base))
        {
            return Err(self.damaged(missing, 0, "the file is missing"));
        }
        for (&base_offset, &file_size) in logs.range(first.unwrap_or(0)..) {
            let follows = self.segments.back().is_none_or(|last| last.next_offset == base_offset);
            if !follows && self.known(base_offset).is_none() && base_offset >= self.point.offset {
                break;
            }
            let segment = self.read_segment(base_offset, file_size).await?;
            self.segments.push_back(segment);
        }
        Ok(())
    }

    fn known(&self, base_offset: Offset) -> Option<&Segment> {
        let found = self.point.segments.binary_search_by_key(&base_offset, |segment| segment.base_offset);
        found.ok().map(|number| &self.point.segments[number])
    }

    async fn read_segment(&mut self, base_offset: Offset, file_size: u64) -> Result<Segment, LogError> {
        let known = self.known(base_offset).cloned();
        let synced_size = known.as_ref().map_or(0, |known| known.size);
        if file_size < synced_size {
            return Err(self.damaged(base_offset, file_size, "the file ends before data that was synced"));
        }
        let id = self.store.new_segment_id();
        let mut segment = match known {
            Some(known) if known.next_offset <= self.replay_from && self.has_indexes_of(&known).await? => {
                known.with_id(id)
            }
            known => {
                self.is_stale |= known.is_some();
                Segment::empty(id, base_offset)
            }
        };
        if segment.size < file_size {
            self.scan(&mut segment, file_size).await?;
        }
        if segment.size < synced_size {
            return Err(self.damaged(base_offset, segment.size, "a batch that was synced fails its checks"));
        }
        Ok(segment)
    }

    async fn has_indexes_of(&self, segment: &Segment) -> Result<bool, LogError> {
        for kind in FileKind::INDEXES {
            let name = kind.name(segment.base_offset);
            if !self.read(&name).await?.is_some_and(|file| segment.index(kind).is_stored_in(&file)) {
                tracing::warn!("rebuilding {}", self.directory.join(name).display());
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Adds batches up to the first that is none. The zeros of allocated space end it as a torn write does.
    async fn scan(&mut self, segment: &mut Segment, file_size: u64) -> Result<(), LogError> {
        let path = self.directory.join(FileKind::Log.name(segment.base_offset));
        let file = self.store.disk.open(&path).await.at(&path)?;
        let mut reader = BatchReader::new(&file, segment.size, file_size, SCAN_BYTES);
        while let Some(batch) = reader.intact_batch().await.at(&path)?.filter(|batch| self.may_follow(segment, batch)) {
            segment.add(&batch, self.config.index_interval_bytes, self.now_ms);
            self.point.epochs.observe(batch.leader_epoch(), batch.base_offset());
            if let Some(stamp) = batch.producer().filter(|_| batch.base_offset() >= self.replay_from) {
                self.producers.record(stamp, batch.base_offset(), batch.last_offset_delta(), self.now_ms);
            }
            let size = batch.size();
            reader.advance(size);
            self.store.disk.pause().await;
        }
        Ok(())
    }

    /// Checks what the CRC leaves out.
    fn may_follow(&self, segment: &Segment, batch: &Batch<&[u8]>) -> bool {
        batch.base_offset() == segment.next_offset
            && batch.last_offset_delta() >= 0
            && batch
                .last_offset()
                .checked_sub(segment.base_offset)
                .is_some_and(|span| (0..=i32::MAX.into()).contains(&span))
            && batch.leader_epoch() >= self.point.epochs.epoch_at(batch.base_offset()).unwrap_or(0)
    }

    async fn repair(&mut self, topic_id: Uuid) -> Result<(), LogError> {
        let mut has_removed = false;
        // Newest first, so that a crash in between leaves no hole.
        for name in self.listing.keys().rev().filter(|name| self.is_leftover(name)) {
            self.store.remove_if_there(&self.directory.join(name)).await?;
            has_removed = true;
        }
        if has_removed {
            // A segment that came back later could pass for the sequel of new appends.
            self.store.disk.sync_directory(self.directory).await.at(self.directory)?;
        }
        for number in 0..self.segments.len() {
            if number + 1 < self.segments.len() {
                self.segments[number].index_max_timestamp();
            }
            self.repair_segment(number).await?;
        }
        let metadata = partition_metadata(topic_id);
        if self.read(PARTITION_METADATA).await?.as_deref() != Some(metadata.as_bytes()) {
            self.store.write(&self.directory.join(PARTITION_METADATA), metadata).await?;
        }
        Ok(())
    }

    fn is_leftover(&self, name: &str) -> bool {
        let is_kept = |base| self.segments.binary_search_by_key(&base, |segment| segment.base_offset).is_ok();
        name.ends_with(TEMPORARY_SUFFIX)
            || FileKind::OF_SEGMENT.iter().any(|kind| kind.offset_in(name).is_some_and(|base| !is_kept(base)))
            || FileKind::Snapshot.offset_in(name).is_some_and(|offset| offset != self.point.offset)
    }

    async fn repair_segment(&mut self, number: usize) -> Result<(), LogError> {
        let (disk, segment) = (&self.store.disk, &mut self.segments[number]);
        let name = FileKind::Log.name(segment.base_offset);
        if self.listing[&name] > segment.size {
            let path = self.directory.join(name);
            let file = disk.open(&path).await.at(&path)?;
            file.truncate(segment.size).await.at(&path)?;
        }
        for kind in FileKind::INDEXES {
            let name = kind.name(segment.base_offset);
            let (path, index) = (self.directory.join(&name), segment.index_mut(kind));
            if self.listing.get(&name) != Some(&(index.stored_bytes as u64)) || !index.unstored.is_empty() {
                let file = if index.stored_bytes == 0 { disk.create(&path).await } else { disk.open(&path).await }
                    .at(&path)?;
                file.truncate(index.stored_bytes as u64).await.at(&path)?;
                file.write_all_at(index.stored_bytes as u64, &[index.unstored.clone().into()]).await.at(&path)?;
                index.mark_stored();
            }
        }
        Ok(())
    }

    fn into_state(self) -> State {
        let (first, active) = (&self.segments[0], &self.segments[self.segments.len() - 1]);
        let start = Mark { offset: first.base_offset, segment: first.base_offset, position: 0 };
        let recovery_point = self.point.segments.last().map_or(start, Mark::end_of).max(start);
        State {
            log_start_offset: self.point.log_start_offset.max(first.base_offset),
            allocated_bytes: active.size,
            tail_is_soiled: false,
            synced: recovery_point,
            names_are_unsynced: true,
            snapshot_offset: self.point.has_snapshot.then_some(self.point.offset),
            recent_writes: RecentWrites::default(),
            health: Health::Good,
            producers: self.producers,
            epochs: self.point.epochs,
            segments: self.segments,
            recovery_point,
        }
    }
}
