//! How many bytes of files have taken each way in and out.

use crate::core::Core;

#[derive(Clone, Copy)]
pub(super) enum IoPath {
    RingWrite,
    Pwritev,
    RingRead,
    Splice,
    Sendfile,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct IoBytes([u64; 5]);

impl IoBytes {
    pub fn by_path(self) -> [(&'static str, u64); 5] {
        std::array::from_fn(|path| {
            (["ring_write", "pwritev", "ring_read", "ring_splice", "sendfile"][path], self.0[path])
        })
    }
}

/// This core's, since it started.
pub fn io_bytes() -> IoBytes {
    *Core::current().io_bytes.borrow()
}

impl IoPath {
    /// Returns `bytes`.
    pub(super) fn count(self, bytes: usize) -> usize {
        Core::current().io_bytes.borrow_mut().0[self as usize] += bytes as u64;
        bytes
    }
}
