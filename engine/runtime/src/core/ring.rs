//! This module wraps a core's io_uring ring, and tracks the operations in flight on it.

use std::{
    any::Any,
    io,
    os::fd::{AsRawFd, RawFd},
    task::{Poll, Waker},
    time::{Duration, Instant},
};

use io_uring::{
    EnterFlags, IoUring, opcode, squeue,
    types::{SubmitArgs, Timespec},
};
use slab::Slab;

use crate::Features;

const SUBMISSION_ENTRIES: u32 = 512;
const COMPLETION_ENTRIES: u32 = 2048;
/// Each core may have this many kernel worker threads: first for files, then for splices.
const MAX_WORKERS: [u32; 2] = [64, 16];

/// A core waits at most this long for a turn's file writes. A stalled file system therefore adds this much to each turn
/// that starts a write.
const WRITE_WAIT_TIMEOUT: Duration = Duration::from_micros(500);

/// A wake event is a completion that no operation waits for. Its user data has the top bit set, so it cannot be taken
/// for a slot's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WakeEvent {
    /// The completion needs no handling.
    Nothing,
    /// Another thread wrote to the eventfd.
    Eventfd,
    /// A MSG_RING to the core with this index failed.
    WakeFailed(usize),
}

impl WakeEvent {
    const NOTHING: u64 = u64::MAX;
    const EVENTFD: u64 = u64::MAX - 1;
    const WAKE_FAILED: u64 = 1 << 63;

    pub fn user_data(self) -> u64 {
        match self {
            Self::Nothing => Self::NOTHING,
            Self::Eventfd => Self::EVENTFD,
            Self::WakeFailed(core) => Self::WAKE_FAILED + core as u64,
        }
    }

    fn from_user_data(data: u64) -> Option<Self> {
        match data {
            Self::NOTHING => Some(Self::Nothing),
            Self::EVENTFD => Some(Self::Eventfd),
            _ => data.checked_sub(Self::WAKE_FAILED).map(|core| Self::WakeFailed(core as usize)),
        }
    }
}

pub(crate) struct Ring {
    uring: IoUring,
    slots: Slab<Slot>,
    wait_flags: EnterFlags,
    /// These are the slots of the file writes that were started in this turn.
    new_writes: Vec<usize>,
    /// Orphaned operations that have completed leave their buffers here. Dropping those may start more operations, so
    /// the driver does it when the ring is not borrowed.
    pub released: Vec<Box<dyn Any>>,
}

enum Slot {
    Waiting(Option<Waker>),
    Done(i32),
    /// The operation's future was dropped, and the slot keeps what the kernel may still use.
    Orphaned(Box<dyn Any>),
}

impl Ring {
    pub fn new(cpu: usize, features: Features) -> io::Result<Self> {
        let mut baseline = IoUring::builder();
        baseline.setup_cqsize(COMPLETION_ENTRIES).setup_submit_all();
        baseline.setup_single_issuer().setup_defer_taskrun().setup_taskrun_flag();
        let uring = if features == Features::Probed
            && let Ok(uring) = baseline.clone().setup_no_sqarray().build(SUBMISSION_ENTRIES)
        {
            uring
        } else {
            baseline.build(SUBMISSION_ENTRIES)?
        };

        // SAFETY: an all-zero `cpu_set_t` is the empty set, and the thread is already pinned to `cpu`, so that is
        // within the set's size.
        let only_this_cpu = unsafe {
            let mut set = std::mem::zeroed();
            libc::CPU_SET(cpu, &mut set);
            set
        };
        uring.submitter().register_iowq_aff(&only_this_cpu)?;
        uring.submitter().register_iowq_max_workers(&mut MAX_WORKERS.clone())?;
        let no_iowait = features == Features::Probed && uring.params().is_feature_no_iowait();
        let wait_flags = if no_iowait { EnterFlags::NO_IOWAIT } else { EnterFlags::empty() };
        Ok(Self { uring, slots: Slab::new(), wait_flags, new_writes: Vec::new(), released: Vec::new() })
    }

    pub fn fd(&self) -> RawFd {
        self.uring.as_raw_fd()
    }

    /// # Safety
    /// Whatever the entry points to must stay valid until it completes.
    pub unsafe fn push(&mut self, entry: &squeue::Entry) {
        // SAFETY: the caller keeps valid whatever the entry points to.
        while unsafe { self.uring.submission().push(entry) }.is_err() {
            self.submit();
        }
    }

    /// Queues an operation, and returns the key of the slot that will receive its result.
    ///
    /// # Safety
    /// Whatever the entry points to must stay valid until it completes.
    #[inline]
    pub unsafe fn start(&mut self, entry: squeue::Entry) -> usize {
        let is_write = entry.get_opcode() == u32::from(opcode::Writev::CODE);
        let key = self.slots.insert(Slot::Waiting(None));
        // SAFETY: the caller keeps valid whatever the entry points to.
        unsafe { self.push(&entry.user_data(key as u64)) };
        if is_write {
            self.new_writes.push(key);
        }
        key
    }

    /// Returns an operation's result and frees its slot, or else arranges for `waker` to be woken when it completes.
    #[inline]
    pub fn poll_result(&mut self, key: usize, waker: &Waker) -> Poll<i32> {
        match &mut self.slots[key] {
            &mut Slot::Done(result) => {
                self.slots.remove(key);
                return Poll::Ready(result);
            }
            Slot::Waiting(Some(registered)) => registered.clone_from(waker),
            slot => *slot = Slot::Waiting(Some(waker.clone())),
        }
        Poll::Pending
    }

    /// Gives up on an operation. If it is still running, the ring cancels it and keeps `held` until it completes.
    /// Otherwise `held` is returned, for the caller to drop once the ring is no longer borrowed.
    pub fn abandon<Held: 'static>(&mut self, key: usize, held: Held) -> Option<Held> {
        if matches!(self.slots[key], Slot::Done(_)) {
            self.slots.remove(key);
            return Some(held);
        }
        self.slots[key] = Slot::Orphaned(Box::new(held));
        self.cancel(key);
        None
    }

    /// Submits new operations and lets the kernel post completions, without waiting.
    pub fn submit(&mut self) {
        let queue = self.uring.submission();
        let is_needed = !queue.is_empty() || queue.taskrun() || queue.cq_overflow();
        drop(queue);
        if is_needed {
            ignore_transient_error(self.uring.submit());
        }
    }

    /// Submits new operations, and sleeps until something completes or the deadline passes.
    pub fn park(&mut self, deadline: Option<Instant>) {
        self.enter(1, deadline);
    }

    pub fn has_new_writes(&self) -> bool {
        !self.new_writes.is_empty()
    }

    /// Submits new operations, and waits for this turn's file writes. They run on a kernel worker that shares this CPU,
    /// so the wait leaves the CPU idle only if a write blocks. Running tasks meanwhile would split the responses and
    /// the next writes into smaller batches.
    pub fn await_new_writes(&mut self, mut notify: impl FnMut(WakeEvent)) {
        let deadline = Instant::now() + WRITE_WAIT_TIMEOUT;
        // The worker usually takes the CPU as this call returns. The wait then finds the writes done, and sets no timer,
        // which costs several microseconds in a virtual machine.
        self.submit();
        while self.has_new_writes() {
            self.enter(self.new_writes.len(), Some(deadline));
            self.reap(&mut notify);
            let is_late = Instant::now() >= deadline;
            self.new_writes.retain(|key| !is_late && matches!(self.slots.get(*key), Some(Slot::Waiting(_))));
        }
    }

    fn enter(&mut self, wanted: usize, deadline: Option<Instant>) {
        let timeout = deadline.map(|deadline| Timespec::from(deadline.saturating_duration_since(Instant::now())));
        let arguments = match &timeout {
            Some(timeout) => SubmitArgs::new().timespec(timeout),
            None => SubmitArgs::new(),
        };
        ignore_transient_error(self.uring.submitter().submit_with_args_and_flags(wanted, &arguments, self.wait_flags));
    }

    /// Wakes the tasks whose operations have completed.
    pub fn reap(&mut self, mut notify: impl FnMut(WakeEvent)) {
        for completion in self.uring.completion() {
            if let Some(event) = WakeEvent::from_user_data(completion.user_data()) {
                notify(event);
                continue;
            }
            let key = completion.user_data() as usize;
            match std::mem::replace(&mut self.slots[key], Slot::Done(completion.result())) {
                Slot::Waiting(Some(waker)) => waker.wake(),
                Slot::Waiting(None) => {}
                Slot::Orphaned(held) => {
                    self.slots.remove(key);
                    self.released.push(held);
                }
                Slot::Done(_) => unreachable!("an operation completes once"),
            }
        }
    }

    pub fn cancel(&mut self, key: usize) {
        let entry = opcode::AsyncCancel::new(key as u64).build().user_data(WakeEvent::Nothing.user_data());
        // SAFETY: a cancellation points to nothing.
        unsafe { self.push(&entry) };
    }
}

fn ignore_transient_error(entered: io::Result<usize>) {
    if let Err(error) = entered {
        let is_transient = matches!(error.raw_os_error(), Some(libc::ETIME | libc::EINTR | libc::EBUSY | libc::EAGAIN));
        assert!(is_transient, "the ring has failed: {error}");
    }
}
