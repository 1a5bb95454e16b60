//! This module appends as leader: it checks batches and assigns their offsets, writes them with one call, and then
//! commits or rolls back. A small append needs no write of its own, and goes to the journal and to the log's tail.

use std::{cell::RefMut, iter::Peekable, ops::Range, rc::Rc};

use bytes::{Bytes, BytesMut};
use logwheel_protocol::{Offset, batch::Batch};
use logwheel_runtime::prefetch;
use smallvec::SmallVec;

use super::{Log, OffsetPosition, position::SegmentKey, state::LogState};
use crate::{
    AppendError, Disk, DiskFile, JournalMode, LogConfig, LogError, ProducerEntry, ProducerState, error::AtPath,
    file_names::FileKind,
};

/// A segment's file is preallocated in steps of its own size, within these bounds.
const MIN_ALLOCATION_BYTES: u64 = 64 << 10;
const MAX_ALLOCATION_BYTES: u64 = 32 << 20;
/// A disk that has room for a batch of the default largest size counts as writable.
const PROBE_BYTES: usize = 1 << 20;
/// Offset index entries wait in memory until they reach this size.
const MAX_UNSTORED_INDEX_BYTES: usize = 2 << 10;
const MAX_UNSTORED_ABORT_BYTES: usize = 8 << 10;

/// A write is padded with at most these zeros, since more measured no faster.
static ZEROS: [u8; 128 << 10] = [0; _];

/// These are the offsets of a batch in the log, and its append time. For a duplicate, they are those of the original.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchOffsets {
    pub base_offset: Offset,
    pub next_offset: Offset,
    pub append_time_ms: i64,
}

type AppendResult<E> = Result<BatchOffsets, AppendError<E>>;

/// A pending write holds the batches that go to the active segment in one call.
pub(super) struct PendingWrite<T, E> {
    start: OffsetPosition,
    pub bytes: u64,
    buffers: SmallVec<[Bytes; 4]>,
    /// Each caller gets its result here if the write succeeds.
    results: SmallVec<[(T, AppendResult<E>); 4]>,
    producers_before: Vec<(i64, Option<ProducerEntry>)>,
}

impl<T, E> PendingWrite<T, E> {
    pub fn at(start: OffsetPosition) -> Self {
        Self { start, bytes: 0, buffers: SmallVec::new(), results: SmallVec::new(), producers_before: Vec::new() }
    }

    pub fn push(&mut self, batch: Bytes) {
        self.bytes += batch.len() as u64;
        self.buffers.push(batch);
    }
}

impl<D: Disk> Log<D> {
    /// Appends validated batches in order, and reports on each with the token that came with it.
    ///
    /// `check_producer` is called for every batch that has a producer id, and may be called twice for one batch. For a
    /// duplicate it returns the original's offsets, and the batch is not appended.
    pub async fn append_as_leader<T, E>(
        &self,
        batches: impl Iterator<Item = (Batch<BytesMut>, T)>,
        leader_epoch: i32,
        now_ms: i64,
        check_producer: impl Fn(&mut ProducerState, &Batch<BytesMut>, &T) -> Result<Option<BatchOffsets>, E>,
        mut report: impl FnMut(T, Result<BatchOffsets, AppendError<E>>),
    ) {
        let _append_guard = self.append_lock.lock().await;
        let mut batches = batches.peekable();
        while batches.peek().is_some() {
            let pending = self.state.borrow_mut().prepare(
                &mut batches,
                &check_producer,
                leader_epoch,
                now_ms,
                &self.config.get(),
            );
            let outcome = if pending.results.is_empty() {
                Box::pin(self.roll()).await
            } else {
                self.write(&pending, now_ms).await
            };
            if let Err(error) = outcome {
                let mut state = self.state.borrow_mut();
                if !std::mem::replace(&mut state.last_append_failed, true) {
                    tracing::error!(directory = %self.directory.display(), %error, "cannot append");
                }
                for saved in pending.producers_before.into_iter().rev() {
                    state.producers.restore(saved);
                }
                // The remaining batches fail too, so that none overtakes a failed one.
                let mut tokens: Vec<_> = pending.results.into_iter().map(|(token, _)| token).collect();
                for (batch, token) in batches {
                    if batch.producer().is_some() {
                        // The check registers a new producer, so that its later batches cannot overtake this one.
                        let _ = check_producer(&mut state.producers, &batch, &token);
                    }
                    tokens.push(token);
                }
                drop(state);
                for token in tokens {
                    report(token, Err(AppendError::Storage));
                }
                return;
            }
            for (token, result) in pending.results {
                report(token, result);
            }
        }
        self.store_indexes_if_due().await;
    }

    /// Appends one batch at once, if it needs no wait and its producer may append it. Otherwise the caller must
    /// give it to [`Self::append_as_leader`]. With `is_also_cached` it is written to the cached journal too, where it
    /// survives kill -9 sooner than a synced write ends.
    pub fn try_append_as_leader(
        &self,
        batch: &mut Batch<BytesMut>,
        leader_epoch: i32,
        now_ms: i64,
        is_also_cached: bool,
        may_append: impl FnOnce(&mut ProducerState, &Batch<BytesMut>) -> bool,
    ) -> Option<BatchOffsets> {
        let _append_guard = self.append_lock.try_lock().ok()?;
        let state = &mut *self.state.borrow_mut();
        let config = self.config.get();
        let start = state.log_end();
        let needs_no_wait = state.check_writable().is_ok()
            && start.position > 0
            && state.active().has_room(start.position, start.offset, batch, &config, now_ms)
            && !state.are_indexes_due()
            && self.may_add_to_tail(state, batch.size())
            && self.may_journal(state, batch.size());
        if !needs_no_wait || (batch.producer().is_some() && !may_append(&mut state.producers, batch)) {
            return None;
        }
        let offsets = state.assign_offsets(batch, start.offset, leader_epoch, now_ms);
        self.commit(state, &[batch.bytes()], Destination::Tail { is_also_cached }, now_ms);
        Some(offsets)
    }

    /// Finds out whether appends would succeed again, by writing zeros behind the last batch.
    pub async fn probe_append(&self) -> Result<(), LogError> {
        let _append_guard = self.append_lock.lock().await;
        self.state.borrow().check_writable()?;
        self.write_behind().await?;
        self.trim().await?;
        let _reserve_guard = self.files.protect_reserve().await?;
        let end = self.log_end();
        let segment = SegmentKey::from(self.state.borrow().active());
        let file = self.file(segment, FileKind::Log).await?;
        let zeros = [const { Bytes::from_static(&ZEROS) }; PROBE_BYTES / ZEROS.len()];
        self.state.borrow_mut().allocated_bytes = end.position + PROBE_BYTES as u64;
        let written = file.write_all_at(end.position, &zeros).await;
        self.trim().await.and(written.at(self.path(FileKind::Log, segment.base_offset)))
    }

    pub fn producers(&self) -> RefMut<'_, ProducerState> {
        RefMut::map(self.state.borrow_mut(), |state| &mut state.producers)
    }

    /// Starts to load the log into the CPU's cache.
    pub fn prefetch(self: &Rc<Self>) {
        prefetch(Rc::as_ptr(self));
    }

    /// Starts to load what an append touches beyond the log itself, which should be in the cache by now.
    pub fn prefetch_end(&self) {
        let state = self.state.borrow();
        prefetch(state.active());
        state.epochs.prefetch_latest();
        state.recent_writes.prefetch_next();
        state.tail.prefetch_end();
    }

    pub(super) async fn store_indexes_if_due(&self) {
        if self.state.borrow().are_indexes_due() {
            // If the write fails, the entries stay in memory, where lookups still find them.
            let _ = Box::pin(self.store_indexes()).await;
        }
    }

    /// Puts the batches at the log end, and commits them unless that fails.
    pub(super) async fn write<T, E>(&self, pending: &PendingWrite<T, E>, now_ms: i64) -> Result<(), LogError> {
        self.state.borrow().check_writable()?;
        if pending.buffers.is_empty() {
            return Ok(());
        }
        if self.state.borrow().has_failed_write {
            Box::pin(self.trim()).await?;
            // A sync that failed meanwhile may have lost the trim, and the failed batches could then come back.
            self.state.borrow().check_writable()?;
        }
        let segment = SegmentKey::from(self.state.borrow().active());
        let file = self.file(segment, FileKind::Log).await?;
        let end = pending.start.position + pending.bytes;
        let is_allocated = end <= self.state.borrow().allocated_bytes;
        let takes_space = !is_allocated || !self.state.borrow().allocation_is_reserved;
        let _reserve_guard = if takes_space { Box::pin(self.files.protect_reserve()).await? } else { None };
        if !is_allocated {
            let ahead = end.clamp(MIN_ALLOCATION_BYTES, MAX_ALLOCATION_BYTES);
            let new_size = (end + ahead).min(self.config.get().segment_bytes).max(end);
            // Preallocation only saves time. If the disk has no space or no support for it, the write itself may still
            // succeed.
            let is_reserved = file.allocate(pending.start.position, new_size - pending.start.position).await.is_ok();
            let mut state = self.state.borrow_mut();
            state.allocated_bytes = new_size;
            state.allocation_is_reserved = is_reserved;
        }
        if self.try_add_to_tail(pending, now_ms)? {
            return Ok(());
        }
        self.write_behind().await?;
        // That may have freed the memory that was lacking.
        if self.try_add_to_tail(pending, now_ms)? {
            return Ok(());
        }
        // Zeros are written only into reserved space, so that they cannot make the append fail on a full disk.
        let room = {
            let state = self.state.borrow();
            if state.allocation_is_reserved { state.allocated_bytes - end } else { 0 }
        };
        let written = match zeros_after(pending.start.position..end).min(room) {
            0 => file.write_all_at(pending.start.position, &pending.buffers).await,
            zeros => {
                let zeros = Bytes::from_static(&ZEROS[..zeros as usize]);
                file.write_all_at(pending.start.position, &[&pending.buffers[..], &[zeros]].concat()).await
            }
        };
        if written.is_err() {
            // The failed write may have left whole batches, which recovery would treat as acknowledged.
            self.state.borrow_mut().has_failed_write = true;
            let _ = Box::pin(self.trim()).await;
        }
        written.at_with(|| self.path(FileKind::Log, segment.base_offset))?;
        self.commit(&mut self.state.borrow_mut(), &pending.buffers, Destination::Segment, now_ms);
        Ok(())
    }

    fn try_add_to_tail<T, E>(&self, pending: &PendingWrite<T, E>, now_ms: i64) -> Result<bool, LogError> {
        let state = &mut *self.state.borrow_mut();
        state.check_writable()?;
        let bytes = pending.bytes as usize;
        let may_add = self.may_add_to_tail(state, bytes) && self.may_journal(state, bytes);
        if may_add {
            self.commit(state, &pending.buffers, Destination::Tail { is_also_cached: false }, now_ms);
        }
        Ok(may_add)
    }

    /// Moves the log end past the batches, which have their offsets.
    fn commit(&self, state: &mut LogState, batches: &[impl AsRef<[u8]>], destination: Destination, now_ms: i64) {
        let start = state.log_end();
        let index_interval_bytes = self.config.get().index_interval_bytes;
        for bytes in batches {
            let batch = Batch::new(bytes.as_ref()).expect("only batches are appended");
            state.epochs.assign(batch.leader_epoch(), batch.base_offset());
            state.active_mut().add(&batch, index_interval_bytes, now_ms);
            if let Some(aborted) = state.transactions.record(&batch) {
                state.active_mut().index_mut(FileKind::TransactionIndex).push(aborted);
            }
        }
        let end = state.log_end();
        let sequences = match destination {
            Destination::Tail { is_also_cached } => {
                for bytes in batches {
                    self.add_to_tail(state, bytes.as_ref());
                }
                self.journal_append(state, start, batches, is_also_cached)
            }
            // When only memory is short, the journal still saves the segment's sync.
            Destination::Segment
                if state.journal_mode == JournalMode::Synced
                    && state.check_writable().is_ok()
                    && self.may_journal(state, (end.position - start.position) as usize) =>
            {
                self.journal_append(state, start, batches, false)
            }
            Destination::Segment => [None; 2],
        };
        if state.progress.on_append(end, sequences, destination == Destination::Segment) {
            state.recent_writes.push(start, batches[0].as_ref().len());
        }
        state.last_append_failed = false;
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Destination {
    /// The batches have been written to the segment's file.
    Segment,
    Tail {
        is_also_cached: bool,
    },
}

/// Returns how many zeros to write after the batches. The page cache allocates memory in pieces as large as the write
/// that first touches it, and small pieces are slow. So a write that enters an aligned block of about eight times its
/// size fills the rest of the block with zeros, which later writes replace.
fn zeros_after(write: Range<u64>) -> u64 {
    let bytes = write.end - write.start;
    let longest = ZEROS.len() as u64;
    let block = (8 * bytes).next_power_of_two().min(longest);
    let enters_block = write.start / block < write.end / block;
    if enters_block && bytes < longest { write.end.next_multiple_of(block) - write.end } else { 0 }
}

impl LogState {
    /// Takes the batches that fit in the active segment, and assigns their offsets. Producer state is updated at once,
    /// so that each batch is checked against the ones before it.
    fn prepare<T, E>(
        &mut self,
        batches: &mut Peekable<impl Iterator<Item = (Batch<BytesMut>, T)>>,
        check_producer: impl Fn(&mut ProducerState, &Batch<BytesMut>, &T) -> Result<Option<BatchOffsets>, E>,
        leader_epoch: i32,
        now_ms: i64,
        config: &LogConfig,
    ) -> PendingWrite<T, E> {
        let start = self.log_end();
        let mut pending = PendingWrite::at(start);
        let mut next_offset = start.offset;
        while let Some((batch, token)) = batches.peek() {
            let duplicate = if batch.size() as u64 > config.segment_bytes {
                Err(AppendError::LargerThanSegment)
            } else if batch.producer().is_some() {
                check_producer(&mut self.producers, batch, token).map_err(AppendError::Producer)
            } else {
                Ok(None)
            };
            if matches!(duplicate, Ok(None))
                && !self.active().has_room(start.position + pending.bytes, next_offset, batch, config, now_ms)
            {
                break;
            }
            let (mut batch, token) = batches.next().expect("the batch has just been peeked at");
            let result = duplicate.transpose().unwrap_or_else(|| {
                if let Some(producer) = batch.producer() {
                    pending.producers_before.push((producer.id, self.producers.get(producer.id).cloned()));
                }
                let written = self.assign_offsets(&mut batch, next_offset, leader_epoch, now_ms);
                next_offset = written.next_offset;
                pending.push(batch.into_inner().freeze());
                Ok(written)
            });
            pending.results.push((token, result));
        }
        pending
    }

    fn assign_offsets(
        &mut self,
        batch: &mut Batch<BytesMut>,
        base_offset: Offset,
        leader_epoch: i32,
        now_ms: i64,
    ) -> BatchOffsets {
        batch.set_offset_and_leader_epoch(base_offset, leader_epoch);
        self.producers.record(batch, now_ms);
        let append_time_ms = batch.log_append_time().unwrap_or(now_ms);
        BatchOffsets { base_offset, next_offset: batch.last_offset() + 1, append_time_ms }
    }

    fn are_indexes_due(&self) -> bool {
        self.active().index(FileKind::OffsetIndex).unstored.len() >= MAX_UNSTORED_INDEX_BYTES
            || self.active().index(FileKind::TransactionIndex).unstored.len() >= MAX_UNSTORED_ABORT_BYTES
    }
}
