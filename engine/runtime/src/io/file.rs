//! Files, read and written through the page cache.

use std::{
    ffi::CString,
    io,
    mem::ManuallyDrop,
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use io_uring::{
    opcode, squeue,
    types::{Fd, FsyncFlags},
};

use super::{counts::IoPath, gather::Gather};
use crate::{Features, core::Core, ring::Operation, unblock};

/// A file's contents in memory, read-only.
pub type Mapping = memmap2::Mmap;

static OPEN_FILES: AtomicUsize = AtomicUsize::new(0);

/// An open file. Clones share it, and may go to other cores.
#[derive(Clone, Debug)]
pub struct File(Arc<Descriptor>);

#[derive(Debug)]
struct Descriptor(ManuallyDrop<OwnedFd>);

impl Drop for Descriptor {
    fn drop(&mut self) {
        OPEN_FILES.fetch_sub(1, Relaxed);
        // SAFETY: the field is not used again.
        let fd = unsafe { ManuallyDrop::take(&mut self.0) };
        // The last close of a deleted file frees all its pages, which can take a large part of a second.
        if let Some(core) = Core::try_current().filter(|_| rustix::fs::fstat(&fd).is_ok_and(|stat| stat.st_nlink == 0))
        {
            core.helpers.run(move || drop(fd));
        }
    }
}

impl AsFd for File {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.0.as_fd()
    }
}

impl File {
    /// For reading and writing.
    pub async fn open(path: &Path) -> io::Result<Self> {
        Self::open_with(path, libc::O_RDWR).await
    }

    /// Makes a new file, or empties the one that is there.
    pub async fn create(path: &Path) -> io::Result<Self> {
        Self::open_with(path, libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC).await
    }

    /// Makes the names in a folder durable.
    pub async fn sync_directory(path: &Path) -> io::Result<()> {
        let directory = Self::open_with(path, libc::O_RDONLY | libc::O_DIRECTORY).await?;
        directory.control(opcode::Fsync::new(directory.fd()).build()).await
    }

    async fn open_with(path: &Path, flags: i32) -> io::Result<Self> {
        let path = CString::new(path.as_os_str().as_bytes())?;
        let entry = opcode::OpenAt::new(Fd(libc::AT_FDCWD), path.as_ptr()).flags(flags | libc::O_CLOEXEC).mode(0o666);
        // SAFETY: the entry points into the string's allocation.
        let fd = unsafe { Operation::start(entry.build(), path) }.await.0?;
        OPEN_FILES.fetch_add(1, Relaxed);
        // SAFETY: the kernel has just made this descriptor, and nothing else knows it.
        Ok(Self(Arc::new(Descriptor(ManuallyDrop::new(unsafe { OwnedFd::from_raw_fd(fd as i32) })))))
    }

    /// On all cores. Clones count once.
    pub fn open_count() -> usize {
        OPEN_FILES.load(Relaxed)
    }

    pub(super) fn fd(&self) -> Fd {
        Fd(self.as_fd().as_raw_fd())
    }

    /// For entries that name this file and point to nothing.
    async fn control(&self, entry: squeue::Entry) -> io::Result<()> {
        // SAFETY: the clone keeps the descriptor open.
        unsafe { Operation::start(entry, self.clone()) }.await.0.map(drop)
    }

    /// Returns fewer bytes only at the end of the file.
    pub async fn read_at(&self, position: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut buffer = Vec::with_capacity(length);
        while buffer.len() < length {
            let (done, room) = (buffer.len(), buffer.spare_capacity_mut().as_mut_ptr().cast());
            let wanted = (length - done).try_into().unwrap_or(u32::MAX);
            let entry = opcode::Read::new(self.fd(), room, wanted).offset(position + done as u64).build();
            // SAFETY: the entry points into the buffer's allocation, and the clone keeps the descriptor open.
            let (read, (returned, _)) = unsafe { Operation::start(entry, (buffer, self.clone())) }.await;
            buffer = returned;
            match IoPath::RingRead.count(read?) {
                0 => break,
                // SAFETY: the kernel has filled that many bytes of the spare capacity.
                count => unsafe { buffer.set_len(done + count) },
            }
        }
        Ok(buffer)
    }

    /// One write through the ring, of the bytes of `buffers` from `skip` on. It may be short.
    pub async fn write_at(&self, position: u64, buffers: &[Bytes], skip: usize) -> io::Result<usize> {
        let gather = Gather::new(buffers, skip);
        let entry =
            opcode::Writev::new(self.fd(), gather.vectors.as_ptr(), gather.vectors.len() as u32).offset(position);
        // SAFETY: the box holds the vectors and their buffers, and the clone keeps the descriptor open.
        Ok(IoPath::RingWrite.count(unsafe { Operation::start(entry.build(), (gather, self.clone())) }.await.0?))
    }

    /// As [`Self::write_at`], but with `pwritev`. That spares the ring's worker thread, and may block the core.
    pub fn write_inline_at(&self, position: u64, buffers: &[Bytes], skip: usize) -> io::Result<usize> {
        let gather = Gather::new(buffers, skip);
        // SAFETY: the vectors point to the buffers in the box, which outlives the call.
        let written = unsafe {
            libc::pwritev(self.fd().0, gather.vectors.as_ptr(), gather.vectors.len() as i32, position as i64)
        };
        Ok(IoPath::Pwritev.count(usize::try_from(written).map_err(|_| io::Error::last_os_error())?))
    }

    /// Reserves disk space, and grows the file over it with zeros.
    pub async fn allocate(&self, position: u64, length: u64) -> io::Result<()> {
        self.control(opcode::Fallocate::new(self.fd(), length).offset(position).build()).await
    }

    /// Covers only the writes that have completed.
    pub async fn sync_data(&self) -> io::Result<()> {
        let synced = self.control(opcode::Fsync::new(self.fd()).flags(FsyncFlags::DATASYNC).build()).await;
        if synced.is_err() {
            // The kernel now takes the lost pages for clean. Left in the cache, they would fool the next recovery.
            let file = self.clone();
            let _ = unblock(move || rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)).await;
        }
        synced
    }

    pub async fn truncate(&self, size: u64) -> io::Result<()> {
        let file = self.clone();
        Ok(unblock(move || rustix::fs::ftruncate(&file, size)).await?)
    }

    /// The first `length` bytes, which must not change or be cut off while they are mapped.
    pub fn map(&self, length: usize) -> io::Result<Mapping> {
        // SAFETY: the data folder is locked, and storage only appends to the files that it maps, or replaces them.
        unsafe { memmap2::MmapOptions::new().len(length).map(&self.as_fd()) }
    }

    /// Whether the range is surely in the page cache. Kernels before 6.5 cannot tell.
    pub fn is_cached(&self, position: u64, length: usize) -> bool {
        const SYS_CACHESTAT: libc::c_long = 451;
        if Core::current().features == Features::Baseline {
            return false;
        }
        let (range, mut counts) = ([position, length as u64], [0_u64; 5]);
        // SAFETY: the arrays have the layouts of `struct cachestat_range` and `struct cachestat`.
        let status = unsafe { libc::syscall(SYS_CACHESTAT, self.fd().0, range.as_ptr(), counts.as_mut_ptr(), 0) };
        let page_bytes = rustix::param::page_size() as u64;
        status == 0 && counts[0] >= (position + length as u64).div_ceil(page_bytes) - position / page_bytes
    }
}
