//! Counts the partitions of each topic that are being opened, or being deleted, over all cores.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use tokio::sync::Notify;

/// Topics are counted by name, since a name is what their directories have in common.
#[derive(Default)]
pub(crate) struct TopicWork {
    counts: Mutex<HashMap<Arc<str>, usize>>,
    topic_finished: Notify,
}

/// The work counts until this is dropped.
pub(crate) struct TopicWorkGuard {
    work: Arc<TopicWork>,
    topic: Arc<str>,
}

impl TopicWork {
    pub fn begin(self: &Arc<Self>, topic: &Arc<str>) -> TopicWorkGuard {
        *self.counts.lock().unwrap().entry(topic.clone()).or_default() += 1;
        TopicWorkGuard { work: self.clone(), topic: topic.clone() }
    }

    pub fn is_pending(&self, topic: &str) -> bool {
        self.counts.lock().unwrap().contains_key(topic)
    }

    pub async fn until_finished(&self, topic: &str) {
        self.until(|| !self.is_pending(topic)).await;
    }

    pub async fn until_all_finished(&self) {
        self.until(|| self.counts.lock().unwrap().is_empty()).await;
    }

    async fn until(&self, condition: impl Fn() -> bool) {
        loop {
            // The future is made first, so that it sees a notification that follows the check.
            let finished = self.topic_finished.notified();
            if condition() {
                return;
            }
            finished.await;
        }
    }
}

impl Drop for TopicWorkGuard {
    fn drop(&mut self) {
        let mut counts = self.work.counts.lock().unwrap();
        let count = counts.get_mut(&self.topic).expect("this guard is counted");
        *count -= 1;
        if *count == 0 {
            counts.remove(&self.topic);
            drop(counts);
            self.work.topic_finished.notify_waiters();
        }
    }
}
