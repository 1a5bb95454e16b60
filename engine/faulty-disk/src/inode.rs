//! One file's bytes: those in the page cache, those on the disk, and the changes between the two.

use std::{ops::Range, rc::Rc};

/// A power cut keeps or loses writes in pieces of this size.
const SECTOR_BYTES: usize = 64;

#[derive(Clone, Default)]
pub(crate) struct Inode {
    pub(crate) cached: Vec<u8>,
    pub(crate) durable: Vec<u8>,
    pub(crate) unsynced: Vec<Change>,
    /// Each open file holds a clone.
    pub(crate) handles: Rc<()>,
}

#[derive(Clone)]
pub(crate) enum Change {
    Write(usize, Vec<u8>),
    Resize(usize),
}

impl Change {
    pub(crate) fn apply(&self, bytes: &mut Vec<u8>) {
        match self {
            Self::Resize(size) => bytes.resize(*size, 0),
            Self::Write(position, data) => {
                bytes.resize(bytes.len().max(position + data.len()), 0);
                bytes[*position..][..data.len()].copy_from_slice(data);
            }
        }
    }
}

impl Inode {
    pub(crate) fn is_open(&self) -> bool {
        Rc::strong_count(&self.handles) > 1
    }

    pub(crate) fn change(&mut self, change: Change) {
        change.apply(&mut self.cached);
        self.unsynced.push(change);
    }

    /// Makes the file's size durable, and the writes that touch the range.
    pub(crate) fn sync_range(&mut self, range: Range<usize>) {
        let is_covered = |change: &mut Change| match change {
            Change::Resize(_) => true,
            Change::Write(position, data) => *position < range.end && range.start < *position + data.len(),
        };
        for change in self.unsynced.extract_if(.., is_covered) {
            change.apply(&mut self.durable);
        }
    }

    /// Keeps each piece of what is unsynced with this chance.
    pub(crate) fn persist_or_lose_unsynced(&mut self, chance: f64, random: &mut fastrand::Rng) {
        for change in std::mem::take(&mut self.unsynced) {
            let pieces = match change {
                Change::Write(position, data) => (data.chunks(SECTOR_BYTES).zip((position..).step_by(SECTOR_BYTES)))
                    .map(|(piece, position)| Change::Write(position, piece.to_vec()))
                    .collect(),
                resize => vec![resize],
            };
            for piece in pieces {
                if random.f64() < chance {
                    piece.apply(&mut self.durable);
                }
            }
        }
        self.cached = self.durable.clone();
    }
}
