//! This module lets tasks read the time, sleep, and put a timeout on a future.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    task::{Context, Poll},
    time::{Duration, Instant},
};

use crate::core::{Core, TimerKey};

/// Returns the time at which the core's current turn started, which is cheaper than reading the clock.
pub fn now() -> Instant {
    Core::current().turn_started.get()
}

pub fn sleep(duration: Duration) -> Sleep {
    const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);
    sleep_until(Instant::now() + duration.min(LONGEST))
}

/// Returns once the core has submitted this turn's operations, after the tasks whose operations had ended by then.
pub fn next_turn() -> Sleep {
    sleep_until(now() + Duration::from_nanos(1))
}

pub fn sleep_until(deadline: Instant) -> Sleep {
    let core = Core::current();
    Sleep { core, key: core.timers.new_key(deadline), is_armed: false }
}

/// Returns `None` if `future` takes longer than `duration`, and then drops it.
pub async fn timeout<T>(duration: Duration, future: impl Future<Output = T>) -> Option<T> {
    let mut future = pin!(future);
    let mut expiry = sleep(duration);
    poll_fn(|context| match future.as_mut().poll(context) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending => Pin::new(&mut expiry).poll(context).map(|()| None),
    })
    .await
}

pub struct Sleep {
    core: &'static Core,
    key: TimerKey,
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
        self.core.timers.arm(self.key, context.waker());
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if self.is_armed {
            self.core.timers.disarm(self.key);
        }
    }
}
