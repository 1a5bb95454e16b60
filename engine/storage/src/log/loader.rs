//! The log loader finds out what a partition's directory holds, which is the first half of recovery. It scans only what
//! the recovery point does not cover. It changes nothing, so that damage to synced data is found before anything is
//! truncated.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Bound::{Excluded, Unbounded},
    path::Path,
};

use logwheel_protocol::{Offset, batch::Batch};
use uuid::Uuid;

use crate::{
    Disk, DiskFile, LogConfig, LogError, LogFiles,
    error::AtPath,
    file_names::{FLUSH_POINT, FileKind, RECOVERY_POINT},
    flush_point::FlushPoint,
    producer_state::ProducerState,
    reader::BatchReader,
    recovery_point::RecoveryPoint,
    segment::Segment,
    transaction_state::TransactionState,
};

const SCAN_BYTES: usize = 512 << 10;

pub(super) struct LogLoader<'a, D: Disk> {
    pub files: &'a LogFiles<D>,
    pub directory: &'a Path,
    leader_epoch: i32,
    config: LogConfig,
    now_ms: i64,
    /// The map holds every file in the directory, by name.
    pub file_sizes: BTreeMap<String, u64>,
    /// The recovery point is empty if there is none on disk. Its epochs and transactions, like `producers`, are updated as
    /// batches are scanned.
    pub point: RecoveryPoint,
    pub flush_point: Option<FlushPoint>,
    pub producers: ProducerState,
    /// Batches from this offset on are not in `producers` yet.
    replay_from: Offset,
    pub segments: VecDeque<Segment>,
    /// The recovery point is there and unreadable, so any segment may have been synced.
    is_point_damaged: bool,
    /// Something that the recovery point lists had to be rebuilt.
    pub has_rebuilt: bool,
    pub has_lost_first_segments: bool,
}

impl<'a, D: Disk> LogLoader<'a, D> {
    pub async fn new(
        files: &'a LogFiles<D>,
        directory: &'a Path,
        leader_epoch: i32,
        config: LogConfig,
        now_ms: i64,
    ) -> Result<Self, LogError> {
        let mut loader = Self {
            file_sizes: files.disk.list(directory).await.at(directory)?,
            point: RecoveryPoint::default(),
            producers: ProducerState::default(),
            replay_from: 0,
            segments: VecDeque::new(),
            is_point_damaged: false,
            has_rebuilt: false,
            has_lost_first_segments: false,
            flush_point: None,
            files,
            directory,
            leader_epoch,
            config,
            now_ms,
        };
        loader.flush_point = loader.read(FLUSH_POINT).await?.and_then(|bytes| FlushPoint::from_bytes(&bytes));
        let Some(mut point) = loader.read_recovery_point().await? else {
            let with_records = loader.flush_point.filter(|point| point.is_beyond(0));
            loader.point.log_start_offset = with_records.map_or(0, |point| point.log_start_offset);
            return Ok(loader);
        };
        // The segments before the log start offset were being deleted.
        let first_live = point.segments.partition_point(|segment| segment.base_offset <= point.log_start_offset);
        point.segments.drain(..first_live.saturating_sub(1));

        let snapshot = loader.read(&FileKind::Snapshot.name(point.offset)).await?;
        // A snapshot from an earlier recovery point at the same offset may have survived its deletion, and must be
        // ignored.
        let producers = match snapshot {
            Some(bytes) if point.has_snapshot => ProducerState::from_snapshot(&bytes),
            _ => None,
        };
        if producers.is_some() || !point.has_snapshot {
            loader.producers = producers.unwrap_or_default();
            loader.replay_from = point.offset;
        } else {
            tracing::warn!(directory = %directory.display(), "rebuilding producer state");
            point.transactions = TransactionState::default();
            loader.has_rebuilt = true;
        }
        loader.point = point;
        Ok(loader)
    }

    /// Returns the recovery point with the segments of its segment list, or `None` if it is missing or damaged.
    async fn read_recovery_point(&mut self) -> Result<Option<RecoveryPoint>, LogError> {
        let Some(bytes) = self.read(RECOVERY_POINT).await? else { return Ok(None) };
        let mut point = RecoveryPoint::from_bytes(&bytes);
        if let Some(list) = point.as_ref().and_then(|point| point.segment_list) {
            let listed = self.read(&list.file_name()).await?.and_then(|file| list.parse(&file));
            point = point.zip(listed).map(|(point, listed)| RecoveryPoint {
                segments: listed.into_iter().chain(point.segments).collect(),
                ..point
            });
        }
        if point.is_none() {
            tracing::warn!(directory = %self.directory.display(), "the recovery point is damaged, so the whole log is scanned");
            self.is_point_damaged = true;
        }
        Ok(point)
    }

    pub fn check_topic_id(&self, topic_id: Uuid) -> Result<(), LogError> {
        if self.flush_point.is_some_and(|point| point.topic_id != topic_id) {
            let path = self.directory.join(FLUSH_POINT);
            return Err(LogError::Damaged { path, position: 0, problem: "it names another topic" });
        }
        Ok(())
    }

    pub async fn read(&self, name: &str) -> Result<Option<Vec<u8>>, LogError> {
        match self.file_sizes.get(name) {
            Some(0) => Ok(Some(Vec::new())),
            Some(size) => self.files.read(&self.directory.join(name), *size).await.map(Some),
            None => Ok(None),
        }
    }

    fn damaged(&self, base_offset: Offset, position: u64, problem: &'static str) -> LogError {
        LogError::Damaged { path: self.directory.join(FileKind::Log.name(base_offset)), position, problem }
    }

    /// Loads the segments that the recovery point lists, and then the later ones for as long as each starts where the
    /// previous one ends.
    pub async fn load_segments(&mut self) -> Result<(), LogError> {
        let logs = self.file_sizes.iter().filter_map(|(name, size)| Some((FileKind::Log.offset_in(name)?, *size)));
        let is_live = |(base, _): &(Offset, u64)| self.known(*base).is_some() || *base >= self.point.offset;
        let logs: BTreeMap<_, _> = logs.filter(is_live).collect();
        // Retention may have deleted the first ones since the recovery point, but never a later one without them.
        let first = logs.keys().next().copied().unwrap_or(-1);
        let mut expected = self.point.segments.iter().map(|known| known.base_offset);
        if let Some(missing) = expected.find(|base| *base > first && !logs.contains_key(base)) {
            return Err(self.damaged(missing, 0, "the file is missing"));
        }
        if let Some(gone) = self.point.segments.first().filter(|known| known.base_offset < first) {
            let from = gone.base_offset;
            let directory = self.directory.display();
            tracing::warn!(%directory, from, to = first, "the first segments are gone, so the log starts later");
            self.has_lost_first_segments = self.flush_point.is_none_or(|point| point.log_start_offset < first);
        }
        if first > self.point.offset {
            // On a full disk, retention deleted batches that no recovery point had covered, so what that knows of them
            // is out of date.
            (self.producers, self.point.epochs, self.point.transactions) = Default::default();
        }
        if self.must_rebuild_transaction_index(first).await? {
            // An entry needs the start of its transaction, which may lie in any earlier segment.
            (self.producers, self.point.transactions, self.replay_from) = Default::default();
        }
        for (&base_offset, &file_size) in &logs {
            match self.segments.back() {
                Some(last) if base_offset != last.next_offset && self.is_point_damaged => {
                    return Err(self.damaged(last.base_offset, last.size, "it does not reach the next segment"));
                }
                Some(last) if base_offset != last.next_offset => break,
                _ => {}
            }
            let next_base = logs.range((Excluded(base_offset), Unbounded)).next().map(|(base, _)| *base);
            let segment = self.load_segment(base_offset, file_size, next_base).await?;
            self.segments.push_back(segment);
        }
        self.check_reaches_flush_point()
    }

    async fn must_rebuild_transaction_index(&self, first_base_offset: Offset) -> Result<bool, LogError> {
        for known in &self.point.segments {
            if known.has_aborts() && known.base_offset >= first_base_offset && !self.has_valid_indexes(known).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Only what was never synced may be taken for a torn tail.
    fn check_reaches_flush_point(&self) -> Result<(), LogError> {
        let (base_offset, size, next_offset) =
            self.segments.back().map_or((0, 0, 0), |last| (last.base_offset, last.size, last.next_offset));
        if self.flush_point.is_some_and(|point| point.is_beyond(next_offset)) {
            return Err(self.damaged(base_offset, size, "a batch that was synced is missing, or fails its checks"));
        }
        Ok(())
    }

    fn known(&self, base_offset: Offset) -> Option<&Segment> {
        let found = self.point.segments.binary_search_by_key(&base_offset, |segment| segment.base_offset);
        found.ok().map(|number| &self.point.segments[number])
    }

    async fn load_segment(
        &mut self,
        base_offset: Offset,
        file_size: u64,
        next_base: Option<Offset>,
    ) -> Result<Segment, LogError> {
        let id = self.files.new_segment_id();
        let known = self.known(base_offset).cloned();
        let (synced_bytes, synced_offset) =
            known.as_ref().map_or((0, base_offset), |known| (known.size, known.next_offset));
        if file_size < synced_bytes {
            return Err(self.damaged(base_offset, file_size, "the file ends before data that was synced"));
        }
        let mut segment = Segment::empty(id, base_offset);
        match known {
            Some(known) if known.next_offset <= self.replay_from && self.has_valid_indexes(&known).await? => {
                segment = known.with_id(id);
            }
            Some(known) => {
                segment.generation = known.generation;
                self.has_rebuilt = true;
            }
            None => {}
        }
        // Without a recovery point, any sealed segment may be a compacted one.
        let may_be_compacted = segment.generation > 0 || self.point.segments.is_empty();
        let gaps_end = if may_be_compacted { next_base } else { None };
        if segment.size < file_size {
            self.scan(&mut segment, file_size, gaps_end).await?;
        }
        if segment.size < synced_bytes || (segment.size == synced_bytes && segment.next_offset != synced_offset) {
            return Err(self.damaged(base_offset, segment.size, "a batch that was synced fails its checks"));
        }
        Ok(segment)
    }

    async fn has_valid_indexes(&self, segment: &Segment) -> Result<bool, LogError> {
        for &kind in segment.index_kinds() {
            let name = kind.name(segment.base_offset);
            if !self.read(&name).await?.is_some_and(|file| segment.index(kind).is_stored_in(&file)) {
                tracing::warn!(file = %self.directory.join(name).display(), "rebuilding an index");
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Adds batches to the segment up to the first invalid one. Preallocated zeros end the scan as a torn write does.
    /// `gaps_end` is the next segment's base offset, if this one may have been compacted.
    async fn scan(&mut self, segment: &mut Segment, file_size: u64, gaps_end: Option<Offset>) -> Result<(), LogError> {
        let path = self.directory.join(FileKind::Log.name(segment.base_offset));
        let file = self.files.disk.open(&path).await.at(&path)?;
        // Records without a timestamp age from their append, and a restart must not make them young again.
        let appended_ms = file.modified_ms().map_or(self.now_ms, |modified_ms| modified_ms.min(self.now_ms));
        let mut reader = BatchReader::new(&file, segment.size, file_size, SCAN_BYTES);
        while let Some(batch) = reader.valid_batch().await.at(&path)?
            && self.may_follow(segment, &batch, gaps_end)
        {
            segment.generation = segment.generation.max((batch.base_offset() > segment.next_offset).into());
            segment.add(&batch, self.config.index_interval_bytes, appended_ms);
            self.point.epochs.assign(batch.leader_epoch(), batch.base_offset());
            if batch.base_offset() >= self.replay_from {
                self.producers.record(&batch, self.now_ms);
                if let Some(aborted) = self.point.transactions.record(&batch) {
                    segment.index_mut(FileKind::TransactionIndex).push(aborted);
                }
                self.point.transactions.on_high_watermark(self.point.high_watermark);
            }
            let size = batch.size();
            reader.advance(size);
            self.files.disk.pause().await;
        }
        Ok(())
    }

    /// Checks the offsets and the leader epoch, which the CRC does not cover. The epoch check also rejects a batch that
    /// an earlier recovery had truncated.
    fn may_follow(&self, segment: &Segment, batch: &Batch<&[u8]>, gaps_end: Option<Offset>) -> bool {
        let span = batch.last_offset().checked_sub(segment.base_offset);
        (batch.base_offset() == segment.next_offset
            || gaps_end.is_some_and(|end| (segment.next_offset..end).contains(&batch.base_offset())))
            && (batch.base_offset()..Offset::MAX).contains(&batch.last_offset())
            && span.is_some_and(|span| span <= i32::MAX.into())
            && (self.point.epochs.epoch_at(batch.base_offset()).unwrap_or(0)..=self.leader_epoch)
                .contains(&batch.leader_epoch())
    }
}
