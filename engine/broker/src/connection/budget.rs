//! One core's share of `queued.max.request.bytes`. Bytes count from their arrival until their request is answered.

use std::cell::Cell;

use logwheel_runtime::Signal;

/// A larger request is read only while all of it would fit in three quarters of the budget. So the larger it is, the sooner
/// it waits, and ones that stall cannot keep smaller ones out.
const ORDINARY_REQUEST_BYTES: usize = 2 << 20;

pub(crate) struct Budget {
    limit: usize,
    used: Cell<usize>,
    /// One request at a time may go past the limit, or half-received ones could fill it and none would ever end.
    /// These are its bytes, which keep no other request out.
    overdraft: Cell<Option<usize>>,
    waiting: Cell<usize>,
    freed: Signal,
}

/// Bytes held against the budget.
pub(crate) struct Lease {
    budget: &'static Budget,
    bytes: usize,
    has_overdraft: bool,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: 0.into(), overdraft: None.into(), waiting: 0.into(), freed: Signal::default() }
    }

    pub fn used(&self) -> usize {
        self.used.get()
    }

    pub(super) fn lease(&'static self) -> Lease {
        Lease { budget: self, bytes: 0, has_overdraft: false }
    }

    pub(super) fn admits(&self, request_bytes: usize) -> bool {
        let used = self.used.get() - self.overdraft.get().unwrap_or(0);
        if request_bytes > ORDINARY_REQUEST_BYTES {
            used + request_bytes < self.limit / 4 * 3
        } else {
            used < self.limit
        }
    }

    /// Whether a request may hold its bytes while it waits for something else.
    pub fn has_plenty(&self) -> bool {
        self.used.get() < self.limit / 2
    }

    pub(super) fn is_contended(&self) -> bool {
        self.waiting.get() > 0
    }

    /// Ends when it is worth asking again.
    pub(super) async fn wait(&self, request_bytes: usize) {
        struct Waiting<'a>(&'a Cell<usize>);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.update(|count| count - 1);
            }
        }
        self.waiting.update(|count| count + 1);
        let _waiting = Waiting(&self.waiting);
        self.freed.until(|| self.admits(request_bytes) || self.overdraft.get().is_none()).await;
    }
}

impl Lease {
    pub fn grow(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.budget.used.update(|used| used + bytes);
        self.note_overdraft();
    }

    /// The overdraft goes with the request that it was for.
    pub(super) fn split_off(&mut self, bytes: usize) -> Self {
        self.bytes -= bytes;
        let request = Self { budget: self.budget, bytes, has_overdraft: std::mem::take(&mut self.has_overdraft) };
        request.note_overdraft();
        request
    }

    /// Says whether this lease has the overdraft now.
    pub(super) fn try_overdraw(&mut self) -> bool {
        self.has_overdraft |= self.budget.overdraft.get().is_none();
        self.note_overdraft();
        self.has_overdraft
    }

    fn note_overdraft(&self) {
        if self.has_overdraft {
            self.budget.overdraft.set(Some(self.bytes));
        }
    }

    pub(super) fn end_overdraft(&mut self) {
        if std::mem::take(&mut self.has_overdraft) {
            self.budget.overdraft.set(None);
        }
        if self.budget.is_contended() {
            self.budget.freed.notify();
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.budget.used.update(|used| used - self.bytes);
        self.end_overdraft();
    }
}
