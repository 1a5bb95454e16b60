//! The files and names that the disk holds, the faults that a test has asked for, and the counts that it can read.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
};

use crate::inode::Inode;

/// This lists names with what they now point to, and happens wholly or not at all.
type NameChange = Vec<(PathBuf, Option<usize>)>;

#[derive(Default)]
pub struct DiskState {
    pub(crate) inodes: Vec<Inode>,
    pub(crate) names: BTreeMap<PathBuf, usize>,
    pub(crate) durable_names: BTreeMap<PathBuf, usize>,
    /// Each change comes with its number, so that a sync covers only those that were made before it began.
    pub(crate) unsynced_changes: Vec<(u64, NameChange)>,
    pub(crate) changes_made: u64,
    pub random: fastrand::Rng,
    /// The process dies at the call after this many more.
    pub calls_until_crash: Option<u64>,
    pub has_crashed: bool,
    /// No call ends while this is set.
    pub is_stalled: bool,
    /// A call fails with this chance, and a write is short with ten times this chance.
    pub fault_rate: f64,
    /// Every call of this name fails with this error.
    pub broken: Option<(&'static str, i32)>,
    pub calls: BTreeMap<&'static str, u64>,
    pub bytes_read: u64,
    pub bytes_written: u64,
    /// A file cannot grow once all together are this large. A deleted file counts for as long as it is open.
    pub capacity_bytes: Option<u64>,
}

impl DiskState {
    pub(crate) fn rename(&mut self, change: NameChange) {
        set_names(&mut self.names, &change);
        self.changes_made += 1;
        self.unsynced_changes.push((self.changes_made, change));
    }

    pub fn used_bytes(&self) -> u64 {
        let is_open = |inode: &usize| self.inodes[*inode].is_open();
        let live: BTreeSet<_> = self.names.values().copied().chain((0..self.inodes.len()).filter(is_open)).collect();
        live.into_iter().map(|inode| self.inodes[inode].cached.len() as u64).sum()
    }

    pub(crate) fn available_bytes(&self) -> u64 {
        self.capacity_bytes.map_or(u64::MAX, |capacity| capacity.saturating_sub(self.used_bytes()))
    }

    pub(crate) fn find(&self, path: &Path) -> io::Result<usize> {
        self.names.get(path).copied().ok_or(io::ErrorKind::NotFound.into())
    }
}

pub(crate) fn file_name(path: &Path) -> String {
    path.file_name().unwrap().to_str().unwrap().to_owned()
}

pub(crate) fn set_names(names: &mut BTreeMap<PathBuf, usize>, change: &[(PathBuf, Option<usize>)]) {
    for (path, inode) in change {
        match inode {
            Some(inode) => names.insert(path.clone(), *inode),
            None => names.remove(path),
        };
    }
}
