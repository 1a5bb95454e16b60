//! These are the errors that a log returns.

use std::{
    io,
    path::{Path, PathBuf},
};

use rustix::io::Errno;

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("{}: {cause}", .path.display())]
    Io { path: PathBuf, cause: io::Error },
    /// Bytes that were once synced are corrupt or missing. The log has not removed any record because of it.
    #[error("{} is damaged at position {position}: {problem}", .path.display())]
    Damaged { path: PathBuf, position: u64, problem: &'static str },
    /// A sync or a journal write has failed, or an index is damaged. After a failed sync the kernel may have dropped the
    /// data and would report the next sync as a success, so the log tries no other.
    #[error("the log has failed, and takes no writes until it has been recovered")]
    Failed,
    #[error("the leader's batch for offset {offset} is damaged, or does not follow this log")]
    InvalidLeaderBatch { offset: logwheel_protocol::Offset },
    /// The log was closed, or retention or compaction removed the segment while it was being read.
    #[error("the segment is gone")]
    Gone,
}

impl LogError {
    /// Whether the disk has lost the file or a part of it. Other errors, such as a lack of descriptors, may pass.
    pub(crate) fn is_unreadable_file(&self) -> bool {
        let Self::Io { cause, .. } = self else { return false };
        // A disk returns `EIO`, and a file system that finds its own data corrupt returns `EBADMSG` or `EUCLEAN`.
        cause.kind() == io::ErrorKind::NotFound
            || matches!(Errno::from_io_error(cause), Some(Errno::IO | Errno::BADMSG | Errno::UCLEAN))
    }

    pub fn is_out_of_space(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if is_out_of_space(cause))
    }
}

pub(crate) fn is_out_of_space(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

pub(crate) fn is_out_of_descriptors(cause: &io::Error) -> bool {
    matches!(Errno::from_io_error(cause), Some(Errno::NFILE | Errno::MFILE))
}

/// Returns the error of a full disk, for a write that is refused because the space is needed for something else.
pub(crate) fn out_of_space() -> io::Error {
    Errno::NOSPC.into()
}

/// This error says why a batch was not appended. The log is as it was before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AppendError<E> {
    /// The caller's check of the batch against its producer's state failed with this error.
    Producer(E),
    LargerThanSegment,
    Storage,
}

pub(crate) trait AtPath<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T, LogError>;

    /// Builds the path only if there is an error, which saves an allocation on the hot paths.
    fn at_with(self, path: impl FnOnce() -> PathBuf) -> Result<T, LogError>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T, LogError> {
        self.at_with(|| path.as_ref().to_owned())
    }

    fn at_with(self, path: impl FnOnce() -> PathBuf) -> Result<T, LogError> {
        self.map_err(|cause| LogError::Io { path: path(), cause })
    }
}
