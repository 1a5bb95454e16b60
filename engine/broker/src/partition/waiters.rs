//! Those who wait for a partition's high watermark: acknowledgements and fetches.

use std::{
    cell::RefCell,
    future::poll_fn,
    rc::Rc,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    task::Poll,
};

use futures_channel::oneshot;
use futures_util::task::AtomicWaker;
use logwheel_protocol::{ErrorCode, Offset, produce::Appended};
use smallvec::SmallVec;

/// What became of one produce request's batches on one core, each with its place in the request.
pub(crate) type Outcomes = SmallVec<[(usize, Result<Appended, ErrorCode>); 1]>;

/// The promise of an answer for one batch. Receipts of one request on one core go back in one message, after the last.
pub(crate) struct Receipt {
    envelope: Rc<Envelope>,
    place: usize,
    log_append_time_ms: i64,
}

struct Envelope {
    outcomes: RefCell<Outcomes>,
    destination: Option<oneshot::Sender<Outcomes>>,
}

impl Drop for Envelope {
    fn drop(&mut self) {
        // The connection may have closed.
        let _ = self.destination.take().map(|destination| destination.send(self.outcomes.take()));
    }
}

impl Receipt {
    /// Returns a maker of receipts, from a batch's place and the time that the broker gave it.
    pub fn book(batches: usize, destination: oneshot::Sender<Outcomes>) -> impl Fn(usize, i64) -> Self {
        let envelope =
            Rc::new(Envelope { outcomes: Outcomes::with_capacity(batches).into(), destination: Some(destination) });
        move |place, log_append_time_ms| Self { envelope: envelope.clone(), place, log_append_time_ms }
    }

    pub fn refuse(self, error: ErrorCode) {
        self.envelope.outcomes.borrow_mut().push((self.place, Err(error)));
    }

    fn acknowledge(self, base_offset: Offset, log_start_offset: Offset) {
        let appended = Appended { base_offset, log_append_time_ms: self.log_append_time_ms, log_start_offset };
        self.envelope.outcomes.borrow_mut().push((self.place, Ok(appended)));
    }
}

/// Wakes a fetch that waits, from any core.
#[derive(Default)]
pub(crate) struct Alarm {
    has_rung: AtomicBool,
    waker: AtomicWaker,
}

impl Alarm {
    fn ring(&self) {
        if !self.has_rung.swap(true, Ordering::AcqRel) {
            self.waker.wake();
        }
    }

    pub async fn rung(&self) {
        poll_fn(|context| {
            self.waker.register(context.waker());
            if self.has_rung.load(Ordering::Acquire) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}

enum Waiter {
    Ack { offsets: std::ops::Range<Offset>, receipt: Receipt },
    Fetch(Weak<Alarm>),
}

#[derive(Default)]
pub(super) struct Waiters(RefCell<Vec<Waiter>>);

impl Waiters {
    pub fn add_ack(&self, offsets: std::ops::Range<Offset>, receipt: Receipt) {
        self.0.borrow_mut().push(Waiter::Ack { offsets, receipt });
    }

    pub fn add_fetch(&self, alarm: &Arc<Alarm>) {
        let mut waiters = self.0.borrow_mut();
        // Fetches that timed out would pile up on a partition that nobody writes to.
        if waiters.len() == waiters.capacity() {
            waiters.retain(|waiter| !matches!(waiter, Waiter::Fetch(alarm) if alarm.strong_count() == 0));
        }
        waiters.push(Waiter::Fetch(Arc::downgrade(alarm)));
    }

    /// Releases the acknowledgements up to `reached`, and the fetches if the high watermark has moved.
    pub fn release(&self, reached: Offset, has_moved: bool, log_start_offset: Offset) {
        let is_due = |waiter: &mut Waiter| match waiter {
            Waiter::Ack { offsets, .. } => offsets.end <= reached,
            Waiter::Fetch(_) => has_moved,
        };
        self.take(is_due, |offsets, receipt| receipt.acknowledge(offsets.start, log_start_offset));
    }

    /// Refuses every acknowledgement, and makes every fetch look again.
    pub fn fail(&self, error: ErrorCode) {
        self.take(|_| true, |_, receipt| receipt.refuse(error));
    }

    fn take(&self, is_due: impl FnMut(&mut Waiter) -> bool, answer: impl Fn(std::ops::Range<Offset>, Receipt)) {
        for waiter in self.0.borrow_mut().extract_if(.., is_due) {
            match waiter {
                Waiter::Ack { offsets, receipt } => answer(offsets, receipt),
                Waiter::Fetch(alarm) => alarm.upgrade().iter().for_each(|alarm| alarm.ring()),
            }
        }
    }

    /// An idle partition keeps no buffer.
    pub fn shrink(&self) {
        self.0.borrow_mut().shrink_to_fit();
    }
}
