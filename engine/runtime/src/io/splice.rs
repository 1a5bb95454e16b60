//! Zero-copy reads: the ring splices a file's pages into a pipe, and from there into the socket.

use std::{
    cell::{Cell, OnceCell, RefCell},
    fs, io,
    ops::Range,
    os::fd::{AsRawFd, OwnedFd},
    rc::Rc,
};

use io_uring::{opcode, types::Fd};
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_getpipe_size, fcntl_setpipe_size, pipe_with};

use super::{File, Socket, counts::IoPath};
use crate::{Signal, core::Core, ring::Operation};

const MAX_PIPES_PER_CORE: usize = 16;
/// The most that a user without privileges may ask for by default.
const PIPE_BYTES: usize = 1 << 20;
/// A pipe has no position.
const NO_POSITION: i64 = -1;

#[derive(Default)]
pub(crate) struct PipePool {
    idle: RefCell<Vec<Rc<Pipe>>>,
    lent: Cell<usize>,
    returned: Signal,
    /// /dev/null.
    sink: OnceCell<fs::File>,
}

struct Pipe {
    read_end: OwnedFd,
    write_end: OwnedFd,
    capacity: usize,
}

/// Goes back to the pool if it is empty, and is closed otherwise.
struct LentPipe {
    pool: &'static PipePool,
    pipe: Rc<Pipe>,
    is_empty: bool,
}

impl Pipe {
    fn new() -> io::Result<Self> {
        let (read_end, write_end) = pipe_with(PipeFlags::CLOEXEC)?;
        // Past the user's allowance a smaller pipe does the job, in more steps.
        let mut sizes = [PIPE_BYTES, PIPE_BYTES / 4].into_iter();
        let capacity = sizes.find_map(|bytes| fcntl_setpipe_size(&write_end, bytes).ok());
        Ok(Self { capacity: capacity.map_or_else(|| fcntl_getpipe_size(&write_end), Ok)?, read_end, write_end })
    }
}

impl PipePool {
    async fn lend(&'static self) -> io::Result<LentPipe> {
        self.returned.until(|| self.lent.get() < MAX_PIPES_PER_CORE).await;
        let pipe = self.idle.borrow_mut().pop().map_or_else(|| Pipe::new().map(Rc::new), Ok)?;
        self.lent.update(|lent| lent + 1);
        Ok(LentPipe { pool: self, pipe, is_empty: true })
    }
}

impl LentPipe {
    async fn fill(&mut self, file: &File, range: &Range<u64>) -> io::Result<usize> {
        self.is_empty = false;
        let length = (range.end - range.start).min(self.pipe.capacity as u64) as u32;
        let pipe = Fd(self.pipe.write_end.as_raw_fd());
        let entry = opcode::Splice::new(file.fd(), range.start as i64, pipe, NO_POSITION, length).build();
        // SAFETY: the entry points to nothing, and the clones keep both descriptors open.
        match unsafe { Operation::start(entry, (file.clone(), self.pipe.clone())) }.await.0? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            filled => Ok(filled),
        }
    }

    /// Returns how much the socket took, which is less than `length` when it is full.
    async fn pour(&self, socket: &Socket, length: usize, more: bool) -> io::Result<usize> {
        let pipe = Fd(self.pipe.read_end.as_raw_fd());
        let entry = opcode::Splice::new(pipe, NO_POSITION, socket.fd(), NO_POSITION, length as u32);
        let entry = entry.flags(if more { libc::SPLICE_F_MORE } else { 0 }).build();
        // SAFETY: the entry points to nothing, and the clones keep both descriptors open.
        match unsafe { Operation::start(entry, (socket.clone(), self.pipe.clone())) }.await.0 {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(0),
            poured => poured,
        }
    }

    /// Only drops references to pages, so it does not block.
    fn discard(&mut self, mut length: usize) -> io::Result<()> {
        if self.pool.sink.get().is_none() {
            let _ = self.pool.sink.set(fs::File::options().write(true).open("/dev/null")?);
        }
        let sink = self.pool.sink.get().expect("it has just been opened");
        while length > 0 {
            length -= rustix::pipe::splice(&self.pipe.read_end, None, sink, None, length, SpliceFlags::NONBLOCK)?;
        }
        self.is_empty = true;
        Ok(())
    }
}

impl Drop for LentPipe {
    fn drop(&mut self) {
        if self.is_empty {
            self.pool.idle.borrow_mut().push(self.pipe.clone());
        }
        self.pool.lent.update(|lent| lent - 1);
        self.pool.returned.notify();
    }
}

impl Socket {
    /// Sends a range of a file without copying it. No pipe is held while the socket is full, so slow readers cannot
    /// drain the pool.
    pub async fn splice(&self, file: &File, position: u64, length: usize, more: bool) -> io::Result<()> {
        let mut range = position..position + length as u64;
        while !range.is_empty() {
            let mut pipe = Core::current().pipes.lend().await?;
            let filled = pipe.fill(file, &range).await?;
            let poured = pipe.pour(self, filled, more || range.start + (filled as u64) < range.end).await?;
            range.start += IoPath::Splice.count(poured) as u64;
            pipe.discard(filled - poured)?;
            drop(pipe);
            if poured < filled {
                self.writable().await?;
            }
        }
        Ok(())
    }
}
