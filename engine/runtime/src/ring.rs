//! A core's ring, and the operations in flight on it.

use std::{
    any::Any,
    io,
    os::fd::{AsRawFd, RawFd},
    pin::Pin,
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

use io_uring::{
    EnterFlags, IoUring, opcode, squeue,
    types::{SubmitArgs, Timespec},
};
use slab::Slab;

use crate::{Features, core::Core};

const SUBMISSION_ENTRIES: u32 = 512;
const COMPLETION_ENTRIES: u32 = 2048;
/// The kernel's worker threads for each core: for files, and for splices.
const MAX_WORKERS: [u32; 2] = [64, 16];

/// How long a core waits for a turn's writes, and so what a stall in the file system adds to each turn that starts one.
const WRITE_PATIENCE: Duration = Duration::from_micros(500);

/// A completion that no operation waits for. It lives in the top bits of the user data, above any slot's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Notice {
    Nothing,
    /// Another thread wrote to the eventfd.
    Doorbell,
    /// A MSG_RING to this core did not get through.
    WakeFailed(usize),
}

impl Notice {
    const NOTHING: u64 = u64::MAX;
    const DOORBELL: u64 = u64::MAX - 1;
    const WAKE_FAILED: u64 = 1 << 63;

    pub fn user_data(self) -> u64 {
        match self {
            Self::Nothing => Self::NOTHING,
            Self::Doorbell => Self::DOORBELL,
            Self::WakeFailed(core) => Self::WAKE_FAILED + core as u64,
        }
    }

    fn from_user_data(data: u64) -> Option<Self> {
        match data {
            Self::NOTHING => Some(Self::Nothing),
            Self::DOORBELL => Some(Self::Doorbell),
            _ => data.checked_sub(Self::WAKE_FAILED).map(|core| Self::WakeFailed(core as usize)),
        }
    }
}

pub(crate) struct Ring {
    uring: IoUring,
    slots: Slab<Slot>,
    wait_flags: EnterFlags,
    /// The slots of the file writes that have begun in this turn.
    new_writes: Vec<usize>,
    /// What orphaned operations held. Dropping it may start more work, so the ring must not be borrowed then.
    pub released: Vec<Box<dyn Any>>,
}

enum Slot {
    Waiting(Option<Waker>),
    Done(i32),
    /// The future is gone, and this keeps what the kernel may still touch.
    Orphaned(Box<dyn Any>),
}

impl Ring {
    pub fn new(cpu: usize, features: Features) -> io::Result<Self> {
        let mut baseline = IoUring::builder();
        baseline.setup_cqsize(COMPLETION_ENTRIES).setup_submit_all();
        baseline.setup_single_issuer().setup_defer_taskrun().setup_taskrun_flag();
        let newer =
            (features == Features::Probed).then(|| baseline.clone().setup_no_sqarray().build(SUBMISSION_ENTRIES));
        let uring = newer.and_then(Result::ok).map_or_else(|| baseline.build(SUBMISSION_ENTRIES), Ok)?;

        // SAFETY: an all-zero `cpu_set_t` is the empty set, and `cpu` has been pinned to, so it is within the set's size.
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
        // SAFETY: the caller's promise.
        while unsafe { self.uring.submission().push(entry) }.is_err() {
            self.submit();
        }
    }

    /// Hands over new operations and collects completions, without waiting.
    pub fn submit(&mut self) {
        let queue = self.uring.submission();
        let is_needed = !queue.is_empty() || queue.taskrun() || queue.cq_overflow();
        drop(queue);
        if is_needed {
            tolerate(self.uring.submit());
        }
    }

    /// As [`Self::submit`], but sleeps until something completes or the deadline passes.
    pub fn park(&mut self, deadline: Option<Instant>) {
        self.enter(1, deadline);
    }

    pub fn has_new_writes(&self) -> bool {
        !self.new_writes.is_empty()
    }

    /// As [`Self::submit`], but waits for this turn's file writes. They run on a worker that shares this CPU, which is
    /// idle only if that blocks. Going on beside them would split up the replies and the writes that follow.
    pub fn await_new_writes(&mut self, mut notify: impl FnMut(Notice)) {
        let deadline = Instant::now() + WRITE_PATIENCE;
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
        tolerate(self.uring.submitter().submit_with_args_and_flags(wanted, &arguments, self.wait_flags));
    }

    /// Wakes the tasks whose operations have completed.
    pub fn reap(&mut self, mut notify: impl FnMut(Notice)) {
        for completion in self.uring.completion() {
            if let Some(notice) = Notice::from_user_data(completion.user_data()) {
                notify(notice);
                continue;
            }
            let key = completion.user_data() as usize;
            match std::mem::replace(&mut self.slots[key], Slot::Done(completion.result())) {
                Slot::Waiting(waker) => waker.into_iter().for_each(Waker::wake),
                Slot::Orphaned(held) => {
                    self.slots.remove(key);
                    self.released.push(held);
                }
                Slot::Done(_) => unreachable!("an operation completes once"),
            }
        }
    }

    fn cancel(&mut self, key: usize) {
        let entry = opcode::AsyncCancel::new(key as u64).build().user_data(Notice::Nothing.user_data());
        // SAFETY: a cancellation points to nothing.
        unsafe { self.push(&entry) };
    }
}

fn tolerate(entered: io::Result<usize>) {
    if let Err(error) = entered {
        let is_passing = matches!(error.raw_os_error(), Some(libc::ETIME | libc::EINTR | libc::EBUSY | libc::EAGAIN));
        assert!(is_passing, "the ring has failed: {error}");
    }
}

/// An operation on this core's ring. It owns `Held`, the buffers and descriptors that the kernel is using, and gives
/// them back with the result. If it is dropped first, the ring keeps them until the kernel is done.
pub(crate) struct Operation<Held: 'static> {
    core: &'static Core,
    key: usize,
    held: Option<Held>,
}

impl<Held> Operation<Held> {
    /// # Safety
    /// Every pointer and descriptor in `entry` must stay valid for as long as `held` lives, wherever that moves.
    pub unsafe fn start(entry: squeue::Entry, held: Held) -> Self {
        let core = Core::current();
        let mut ring = core.ring.borrow_mut();
        let is_write = entry.get_opcode() == u32::from(opcode::Writev::CODE);
        let key = ring.slots.insert(Slot::Waiting(None));
        // SAFETY: `held` is kept until the completion, here or in the slot.
        unsafe { ring.push(&entry.user_data(key as u64)) };
        ring.new_writes.extend(is_write.then_some(key));
        Self { core, key, held: Some(held) }
    }

    /// Asks for an early end. The operation must still be awaited, and may have succeeded.
    pub fn cancel(&self) {
        self.core.ring.borrow_mut().cancel(self.key);
    }
}

impl<Held> Unpin for Operation<Held> {}

impl<Held> Future for Operation<Held> {
    type Output = (io::Result<usize>, Held);

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        assert!(self.held.is_some(), "an operation was polled after it ended");
        let mut ring = self.core.ring.borrow_mut();
        match &mut ring.slots[self.key] {
            &mut Slot::Done(result) => {
                ring.slots.remove(self.key);
                let result = usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result));
                Poll::Ready((result, self.held.take().expect("checked above")))
            }
            Slot::Waiting(Some(waker)) => {
                waker.clone_from(context.waker());
                Poll::Pending
            }
            slot => {
                *slot = Slot::Waiting(Some(context.waker().clone()));
                Poll::Pending
            }
        }
    }
}

impl<Held> Drop for Operation<Held> {
    fn drop(&mut self) {
        let Some(held) = self.held.take() else { return };
        let mut ring = self.core.ring.borrow_mut();
        if matches!(ring.slots[self.key], Slot::Done(_)) {
            ring.slots.remove(self.key);
        } else {
            ring.slots[self.key] = Slot::Orphaned(Box::new(held));
            ring.cancel(self.key);
        }
    }
}
