//! This module spawns tasks on glommio's queues, and wraps glommio's waker in its own.
//!
//! The wrapper counts the runnable tasks, which is how the driver knows when to park. When it is woken from another
//! thread it sends its core a message, whereas glommio's waker would wait for a reactor that never runs.

use std::{
    future::poll_fn,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Wake, Waker},
    time::Duration,
};

use futures_util::future::LocalBoxFuture;

use crate::core::{Core, Mailbox, Message, TaskQueue};

/// A long computation yields once its core's turn has lasted this long.
const TIME_SLICE: Duration = Duration::from_micros(500);

struct TaskWaker {
    mailbox: &'static Mailbox,
    key: usize,
    queue: TaskQueue,
    /// The flag is false while the task is queued and after it has ended. Only the task's own core touches it.
    is_waiting: AtomicBool,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        match Core::try_current() {
            Some(core) if std::ptr::eq(core.cross_core.mailbox, self.mailbox) => {
                if self.is_waiting.load(Relaxed) {
                    self.is_waiting.store(false, Relaxed);
                    core.tasks.count_runnable(self.queue, 1);
                    core.tasks.wakers.borrow()[self.key].as_ref().expect("a waiting task was polled").wake_by_ref();
                }
            }
            sender => self.mailbox.send(Message::Wake(self.clone().into()), sender.map(|core| &core.cross_core)),
        }
    }
}

pub fn spawn(future: impl Future<Output = ()> + 'static) {
    spawn_into(TaskQueue::Requests, future);
}

/// The task runs to its end, and starts after those that are runnable now.
pub fn spawn_into(queue: TaskQueue, future: impl Future<Output = ()> + 'static) {
    spawn_boxed(queue, Box::pin(future));
}

/// This is not generic, so that glommio's code for a task is compiled once.
fn spawn_boxed(queue: TaskQueue, mut future: LocalBoxFuture<'static, ()>) {
    let core = Core::current();
    let tasks = &core.tasks;
    let key = tasks.wakers.borrow_mut().insert(None);
    let state =
        Arc::new(TaskWaker { mailbox: core.cross_core.mailbox, key, queue, is_waiting: AtomicBool::new(false) });
    let waker = Waker::from(state.clone());
    tasks.count_runnable(queue, 1);
    let task = poll_fn(move |context| {
        tasks.wakers.borrow_mut()[key].get_or_insert_with(|| context.waker().clone());
        tasks.count_runnable(queue, -1);
        state.is_waiting.store(true, Relaxed);
        let poll = future.as_mut().poll(&mut Context::from_waker(&waker));
        if poll.is_ready() {
            if !state.is_waiting.swap(false, Relaxed) {
                tasks.count_runnable(queue, -1);
            }
            tasks.wakers.borrow_mut().remove(key);
        }
        tasks.after_poll(queue);
        poll
    });
    glommio::spawn_local_into(task, tasks.queues[queue as usize]).expect("the queues are never removed").detach();
}

/// Long computations call this often, so that the core goes on serving its ring.
pub async fn yield_if_due() {
    let core = Core::current();
    if core.turn_started.get().elapsed() > TIME_SLICE {
        core.turn_is_over.set(true);
        glommio::executor().yield_now().await;
    }
}

/// Waits for the read gate, which lets only a few tasks receive large requests at a time so that their bytes stay in
/// the CPU's cache. The task is queued by the call itself, and the core does not park while any task is queued.
pub fn pass_read_gate() -> impl Future<Output = ()> {
    let passed = Core::current().read_gate.enqueue();
    async { passed.await.expect("the read gate is never dropped") }
}
