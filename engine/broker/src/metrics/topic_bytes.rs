//! The bytes that clients write to a topic and read from it.

use std::{cell::RefCell, sync::Arc};

use rustc_hash::FxHashMap;
use uuid::Uuid;

/// These are one core's counts. A topic without traffic on that core has no entry.
#[derive(Clone, Default)]
pub(crate) struct TopicBytes(RefCell<FxHashMap<Uuid, Traffic>>);

#[derive(Clone, Copy, Default)]
pub(crate) struct Traffic {
    pub bytes_in: u64,
    pub bytes_out: u64,
}

pub(crate) struct TopicTotals {
    pub topic: Arc<str>,
    pub traffic: Traffic,
}

impl TopicBytes {
    pub fn add_in(&self, topic_id: Uuid, bytes: usize) {
        self.0.borrow_mut().entry(topic_id).or_default().bytes_in += bytes as u64;
    }

    pub fn add_out(&self, topic_id: Uuid, bytes: usize) {
        self.0.borrow_mut().entry(topic_id).or_default().bytes_out += bytes as u64;
    }

    pub fn remove(&self, topic_id: Uuid) {
        self.0.borrow_mut().remove(&topic_id);
    }

    pub fn sum<'a>(cores: impl Iterator<Item = &'a Self>) -> FxHashMap<Uuid, Traffic> {
        let mut sums = FxHashMap::<Uuid, Traffic>::default();
        for core in cores {
            for (topic_id, traffic) in core.0.borrow().iter() {
                let sum = sums.entry(*topic_id).or_default();
                sum.bytes_in += traffic.bytes_in;
                sum.bytes_out += traffic.bytes_out;
            }
        }
        sums
    }
}
