//! Disk space kept back for the metadata log, since on a full disk a deletion must be logged before it can free any.

use std::{fs, path::PathBuf};

const RESERVE_BYTES: u64 = 4 << 20;

pub(crate) struct Reserve(pub PathBuf);

impl Reserve {
    /// Takes what it can get, and tries again at the next call.
    pub fn fill(&self) {
        if let Ok(file) = fs::File::options().create(true).append(true).open(&self.0) {
            let _ = rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, RESERVE_BYTES);
        }
    }

    /// Says whether there was any to give up.
    pub fn release(&self) -> bool {
        fs::remove_file(&self.0).is_ok()
    }
}
