//! A log's tail is the end of its active segment that is in a journal and in memory, and not yet in the segment's file.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    ops::Range,
    rc::Rc,
};

use bytes::Bytes;
use logwheel_runtime::{Signal, prefetch};

/// A tail grows by half its size within these bounds, so that it is never copied and wastes little.
const CHUNK_BYTES: Range<usize> = 1 << 10..64 << 10;

#[derive(Default)]
pub(crate) struct Tail {
    /// The oldest chunk comes first, and each comes with the memory that it takes.
    closed: Vec<(Bytes, usize)>,
    open: Vec<u8>,
    len: usize,
}

impl Tail {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns how much more memory the tail takes.
    pub fn push(&mut self, bytes: &[u8]) -> usize {
        let (fitting, rest) = bytes.split_at(bytes.len().min(self.open.capacity() - self.open.len()));
        self.open.extend_from_slice(fitting);
        self.len += bytes.len();
        if rest.is_empty() {
            return 0;
        }
        self.close_chunk();
        self.open.reserve_exact((self.len / 2).clamp(CHUNK_BYTES.start, CHUNK_BYTES.end).max(rest.len()));
        self.open.extend_from_slice(rest);
        self.open.capacity()
    }

    pub fn prefetch_end(&self) {
        prefetch(self.open.as_ptr_range().end.cast::<[u8; 384]>());
    }

    fn close_chunk(&mut self) {
        if !self.open.is_empty() {
            let memory_bytes = self.open.capacity();
            self.closed.push((std::mem::take(&mut self.open).into(), memory_bytes));
        }
    }

    /// Returns the whole tail for a write. It stays readable until [`Self::remove_chunks`].
    pub fn chunks(&mut self) -> Vec<Bytes> {
        self.close_chunk();
        self.closed.iter().map(|(chunk, _)| chunk.clone()).collect()
    }

    /// Drops the oldest chunks, and returns how much memory that frees.
    pub fn remove_chunks(&mut self, count: usize) -> usize {
        let mut freed_bytes = 0;
        for (chunk, memory_bytes) in self.closed.drain(..count) {
            self.len -= chunk.len();
            freed_bytes += memory_bytes;
        }
        self.closed.shrink_to_fit();
        freed_bytes
    }

    /// Drops the whole tail, and returns how much memory that frees.
    pub fn clear(&mut self) -> usize {
        self.close_chunk();
        self.remove_chunks(self.closed.len())
    }

    /// The range counts from the start of the tail.
    pub fn copy(&self, range: Range<usize>) -> Vec<u8> {
        let mut copy = Vec::with_capacity(range.len());
        let mut start = 0;
        for chunk in self.closed.iter().map(|(chunk, _)| &chunk[..]).chain([&self.open[..]]) {
            let within = |position: usize| position.saturating_sub(start).min(chunk.len());
            copy.extend_from_slice(&chunk[within(range.start)..within(range.end)]);
            start += chunk.len();
        }
        copy
    }
}

/// These are the logs of one core that have a tail. `L` is their type.
pub(crate) struct Tails<L> {
    pub memory_bytes: Cell<usize>,
    /// The log that has had its tail longest comes first.
    pub by_age: RefCell<VecDeque<Rc<L>>>,
    /// This many tails at the front of `by_age` have waited long enough, and are due for a write.
    pub overdue: Cell<usize>,
    /// These tails are large enough for a write.
    pub large: RefCell<VecDeque<Rc<L>>>,
    /// These tails could not be written, and are tried again with the next that are overdue.
    pub failed: RefCell<Vec<Rc<L>>>,
    /// This is notified when a tail may be due for a write.
    pub write_due: Signal,
}

impl<L> Default for Tails<L> {
    fn default() -> Self {
        Self {
            memory_bytes: Cell::new(0),
            by_age: RefCell::default(),
            overdue: Cell::new(0),
            large: RefCell::default(),
            failed: RefCell::default(),
            write_due: Signal::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_range_reads_back_across_chunks_and_all_memory_is_accounted_for() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut tail = Tail::default();
        let mut expected = Vec::new();
        let mut memory_bytes = 0;
        for _ in 0..300 {
            let bytes = Vec::from_iter((0..rng.usize(1..3_000)).map(|_| rng.u8(..)));
            let being_written = if rng.u8(..20) == 0 { tail.chunks() } else { Vec::new() };
            memory_bytes += tail.push(&bytes);
            expected.extend(bytes);
            memory_bytes -= tail.remove_chunks(being_written.len());
            assert_eq!(Vec::from_iter(expected.drain(..expected.len() - tail.len())), being_written.concat());
            let start = rng.usize(..=expected.len());
            let end = rng.usize(start..=expected.len());
            assert_eq!(tail.copy(start..end), expected[start..end]);
        }
        assert_eq!(tail.clear(), memory_bytes);
    }
}
