//! A core's few tasks that append. Partitions wait in line for them, and go on gathering batches meanwhile, so the
//! busier the core is, the more batches share a write.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    future::poll_fn,
    rc::Rc,
    task::{Poll, Waker},
    time::{Duration, Instant},
};

use logwheel_runtime::{now, spawn};

use super::Partition;

/// With 256, fewer batches shared a write. With 16 it was no faster.
const MAX_WRITERS: usize = 64;
/// When all have been busy for so long, as with rolls that wait for the disk, new ones take over the line.
const STALL: Duration = Duration::from_millis(20);

pub(crate) struct Writers {
    line: RefCell<VecDeque<Rc<Partition>>>,
    idle: RefCell<Vec<Waker>>,
    /// Writers of an earlier shift end with the append that they are in.
    shift: Cell<u64>,
    on_shift: Cell<usize>,
    moved_at: Cell<Instant>,
}

impl Writers {
    pub fn new() -> Self {
        let (line, idle, shift, on_shift) = Default::default();
        Self { line, idle, shift, on_shift, moved_at: now().into() }
    }

    /// The write starts after the connections that are runnable now, so their batches join it.
    pub(super) fn serve(&'static self, partition: Rc<Partition>) {
        self.line.borrow_mut().push_back(partition);
        if let Some(writer) = self.idle.borrow_mut().pop() {
            self.moved_at.set(now());
            return writer.wake();
        }
        let mut wanted = 1;
        if self.on_shift.get() == MAX_WRITERS && now() - self.moved_at.get() > STALL {
            self.shift.update(|shift| shift + 1);
            self.on_shift.set(0);
            wanted = self.line.borrow().len();
        }
        for _ in 0..wanted.min(MAX_WRITERS - self.on_shift.get()) {
            self.on_shift.update(|count| count + 1);
            self.moved_at.set(now());
            spawn(self.work(self.shift.get()));
        }
    }

    /// Says whether the partition was waiting.
    pub(super) fn withdraw(&self, partition: &Partition) -> bool {
        let mut line = self.line.borrow_mut();
        line.iter()
            .position(|waiting| std::ptr::eq(&**waiting, partition))
            .and_then(|place| line.remove(place))
            .is_some()
    }

    async fn work(&'static self, shift: u64) {
        while let Some(partition) = self.next_in_line(shift).await {
            let has_more = partition.write_queued().await;
            self.moved_at.set(now());
            if has_more {
                self.serve(partition);
            }
        }
    }

    fn next_in_line(&self, shift: u64) -> impl Future<Output = Option<Rc<Partition>>> {
        poll_fn(move |context| {
            if shift != self.shift.get() {
                return Poll::Ready(None);
            }
            let next = self.line.borrow_mut().pop_front();
            if next.is_none() {
                self.idle.borrow_mut().push(context.waker().clone());
            }
            next.map_or(Poll::Pending, |partition| Poll::Ready(Some(partition)))
        })
    }
}
