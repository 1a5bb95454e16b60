//! A core's few tasks that append. Partitions wait in line for them, and go on gathering batches meanwhile, so the
//! busier the core is, the more batches share a write.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    future::poll_fn,
    rc::Rc,
    task::{Poll, Waker},
    time::Duration,
};

use logwheel_runtime::{sleep, spawn};

/// With 256, fewer batches shared a write. With 16 it was no faster.
const MAX_WRITERS: usize = 64;
/// When none has finished for so long, as with rolls that wait for the disk, a new shift takes over the line.
const STALL: Duration = Duration::from_millis(20);

pub(crate) trait Queued: 'static {
    /// Says whether more batches have come meanwhile.
    async fn write_queued(self: &Rc<Self>) -> bool;
}

pub(crate) struct Writers<P> {
    line: RefCell<VecDeque<Rc<P>>>,
    idle: RefCell<Vec<Waker>>,
    /// Writers of an earlier shift end with the append that they are in.
    shift: Cell<u64>,
    on_shift: Cell<usize>,
    has_moved: Cell<bool>,
    is_watched: Cell<bool>,
}

impl<P: Queued> Writers<P> {
    pub fn new() -> Self {
        let (line, idle, shift, on_shift, has_moved, is_watched) = Default::default();
        Self { line, idle, shift, on_shift, has_moved, is_watched }
    }

    /// The write starts after the connections that are runnable now, so their batches join it.
    pub(super) fn serve(&'static self, partition: Rc<P>) {
        self.line.borrow_mut().push_back(partition);
        if let Some(writer) = self.idle.borrow_mut().pop() {
            writer.wake();
        } else if self.on_shift.get() < MAX_WRITERS {
            self.add_writer();
        } else if !self.is_watched.replace(true) {
            spawn(self.watch());
        }
    }

    /// Says whether the partition was waiting.
    pub(super) fn withdraw(&self, partition: &P) -> bool {
        let mut line = self.line.borrow_mut();
        let place = line.iter().position(|waiting| std::ptr::eq(&**waiting, partition));
        place.and_then(|place| line.remove(place)).is_some()
    }

    fn add_writer(&'static self) {
        self.on_shift.update(|count| count + 1);
        spawn(self.work(self.shift.get()));
    }

    async fn watch(&'static self) {
        while !self.line.borrow().is_empty() {
            self.has_moved.set(false);
            sleep(STALL).await;
            if !self.has_moved.get() && self.idle.borrow().is_empty() {
                self.shift.update(|shift| shift + 1);
                self.on_shift.set(0);
                (0..self.line.borrow().len().min(MAX_WRITERS)).for_each(|_| self.add_writer());
            }
        }
        self.is_watched.set(false);
    }

    async fn work(&'static self, shift: u64) {
        while let Some(partition) = self.next_in_line(shift).await {
            let has_more = partition.write_queued().await;
            self.has_moved.set(true);
            if has_more {
                self.serve(partition);
            }
        }
    }

    fn next_in_line(&self, shift: u64) -> impl Future<Output = Option<Rc<P>>> {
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

#[cfg(test)]
mod tests {
    use logwheel_runtime::{Features, Signal, allowed_cpus, run_cores, timeout};

    use super::*;

    #[derive(Default)]
    struct Fake {
        is_stuck: bool,
        writes: Cell<usize>,
        wrote: Signal,
    }

    impl Queued for Fake {
        async fn write_queued(self: &Rc<Self>) -> bool {
            if self.is_stuck {
                self.wrote.until(|| false).await;
            }
            self.writes.update(|count| count + 1);
            self.wrote.notify();
            self.writes.get() < 3
        }
    }

    #[test]
    fn stuck_writes_do_not_hold_up_the_line_and_a_withdrawn_partition_is_not_written() {
        let writes = run_cores(&allowed_cpus().unwrap()[..1], Features::Probed, |_, _| async {
            let writers: &Writers<Fake> = Box::leak(Box::new(Writers::new()));
            (0..2 * MAX_WRITERS).for_each(|_| writers.serve(Rc::new(Fake { is_stuck: true, ..Fake::default() })));
            let [withdrawn, last] = [(); 2].map(|()| Rc::new(Fake::default()));
            [&withdrawn, &last].into_iter().for_each(|partition| writers.serve(partition.clone()));
            assert!(writers.withdraw(&withdrawn) && !writers.withdraw(&withdrawn));
            timeout(Duration::from_secs(60), last.wrote.until(|| last.writes.get() == 3)).await;
            [withdrawn.writes.get(), last.writes.get()]
        });
        assert_eq!(writes.unwrap(), [[0, 3]]);
    }
}
