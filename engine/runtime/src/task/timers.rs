//! Timers. The earliest is the timeout of the wait in the ring, and a busy core looks at them every turn.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    future::poll_fn,
    pin::{Pin, pin},
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

use crate::core::Core;

/// The number tells apart timers with the same deadline.
type Key = (Instant, u64);

#[derive(Default)]
pub(crate) struct Timers {
    armed: RefCell<BTreeMap<Key, Waker>>,
    created: Cell<u64>,
}

impl Timers {
    pub fn next_deadline(&self) -> Option<Instant> {
        self.armed.borrow().first_key_value().map(|((deadline, _), _)| *deadline)
    }

    pub fn fire(&self, now: Instant) {
        let mut armed = self.armed.borrow_mut();
        while let Some(timer) = armed.first_entry().filter(|timer| timer.key().0 <= now) {
            timer.remove().wake();
        }
    }
}

/// The time at the start of this turn of the core, which costs nothing to read.
pub fn now() -> Instant {
    Core::current().turn_started.get()
}

pub fn sleep(duration: Duration) -> Sleep {
    const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);
    sleep_until(Instant::now() + duration.min(LONGEST))
}

pub fn sleep_until(deadline: Instant) -> Sleep {
    let core = Core::current();
    core.timers.created.update(|count| count + 1);
    Sleep { core, key: (deadline, core.timers.created.get()), is_armed: false }
}

/// `None` if `future` takes longer, and it is then dropped.
pub async fn timeout<T>(patience: Duration, future: impl Future<Output = T>) -> Option<T> {
    let (mut future, mut expiry) = (pin!(future), sleep(patience));
    poll_fn(|context| match future.as_mut().poll(context) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending => Pin::new(&mut expiry).poll(context).map(|()| None),
    })
    .await
}

pub struct Sleep {
    core: &'static Core,
    key: Key,
    is_armed: bool,
}

impl Sleep {
    pub fn deadline(&self) -> Instant {
        self.key.0
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        if self.deadline() <= self.core.turn_started.get() {
            return Poll::Ready(());
        }
        self.is_armed = true;
        let mut armed = self.core.timers.armed.borrow_mut();
        armed
            .entry(self.key)
            .and_modify(|waker| waker.clone_from(context.waker()))
            .or_insert_with(|| context.waker().clone());
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if self.is_armed {
            self.core.timers.armed.borrow_mut().remove(&self.key);
        }
    }
}
