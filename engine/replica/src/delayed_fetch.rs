//! A fetch that waits on any number of partitions. Each of them may wake it, from any core.

use std::{
    future::poll_fn,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    task::Poll,
};

use futures_util::task::AtomicWaker;

/// Partitions hold a weak reference, so dropping the fetch cancels its wait.
#[derive(Default)]
pub struct DelayedFetch {
    is_woken: AtomicBool,
    must_complete: AtomicBool,
    waker: AtomicWaker,
    /// The watcher of one partition in a fetch session holds the session's own fetch, and the partition's number in it.
    session: Option<(Arc<DelayedFetch>, usize)>,
    /// In a session's own fetch, these are the numbers of the partitions that have been woken.
    woken_partitions: Mutex<Vec<usize>>,
}

impl DelayedFetch {
    /// Returns a fetch for one partition of a session, which tells the session's own fetch that it was that partition. It
    /// can outlast any number of requests, so an idle partition costs them nothing (KIP-227).
    pub fn for_partition(self: &Arc<Self>, number: usize) -> Arc<Self> {
        Arc::new(Self { session: Some((self.clone(), number)), ..Self::default() })
    }

    pub(crate) fn wake(&self) {
        if self.is_woken.swap(true, Ordering::AcqRel) {
            return;
        }
        match &self.session {
            Some((session, number)) => {
                session.woken_partitions.lock().unwrap().push(*number);
                session.wake();
            }
            None => self.waker.wake(),
        }
    }

    pub(crate) fn complete(&self) {
        self.session.as_ref().map_or(self, |(session, _)| session).must_complete.store(true, Ordering::Release);
        self.wake();
    }

    /// Returns whether the fetch must be answered now, however little there is, and clears that flag.
    pub fn take_must_complete(&self) -> bool {
        self.must_complete.swap(false, Ordering::AcqRel)
    }

    /// Makes a session's fetch wait again, and hands over the numbers of the partitions that have been woken since the last call.
    pub fn take_woken_partitions(&self, take: impl FnMut(usize)) {
        self.is_woken.swap(false, Ordering::AcqRel);
        self.woken_partitions.lock().unwrap().drain(..).for_each(take);
    }

    /// Returns once one of its partitions has more to read, or has changed its role.
    pub async fn woken(&self) {
        poll_fn(|context| {
            self.waker.register(context.waker());
            if self.is_woken.load(Ordering::Acquire) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}
