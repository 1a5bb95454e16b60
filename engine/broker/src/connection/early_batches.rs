//! A client can hear of a new partition from one broker before its leader has opened it. If its first batch is refused
//! for that and its second gets in, the first is lost, so the connection remembers it for the partition.

use std::hash::BuildHasher;

use hashlink::LruCache;
use logwheel_protocol::{TopicRef, batch::ProducerStamp};
use rustc_hash::FxBuildHasher;

const MAX_REMEMBERED: usize = 1_024;

/// By a hash of producer and partition, since a topic that does not exist can have a name of any length.
pub(crate) struct EarlyBatches(LruCache<u64, ProducerStamp, FxBuildHasher>);

fn key(topic: TopicRef<&str>, index: i32, stamp: ProducerStamp) -> u64 {
    FxBuildHasher.hash_one((topic, index, stamp.id, stamp.epoch))
}

impl EarlyBatches {
    pub fn new() -> Self {
        Self(LruCache::with_hasher(MAX_REMEMBERED, FxBuildHasher))
    }

    pub fn remember(&mut self, topic: TopicRef<&str>, index: i32, stamp: ProducerStamp) {
        let key = key(topic, index, stamp);
        if self.0.get(&key).is_none() {
            self.0.insert(key, stamp);
        }
    }

    /// The first batch that was refused of the producer that has now sent `stamp`.
    pub fn take(&mut self, topic: TopicRef<&str>, index: i32, stamp: ProducerStamp) -> Option<ProducerStamp> {
        if self.0.is_empty() { None } else { self.0.remove(&key(topic, index, stamp)) }
    }
}
