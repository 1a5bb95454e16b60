//! A fetch session (KIP-227) remembers what its client fetches, and what that client has been told.
//!
//! A partition is either due or idle. Each request looks at those that are due. An idle one has left a watcher with its
//! replica, and is due again once that is woken or the client moves its offset. So a request costs what has changed.

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use hashlink::LinkedHashSet;
use logwheel_protocol::{
    Offset, TopicRef,
    fetch::{FetchPartition, FetchRequest},
};
use logwheel_replica::DelayedFetch;
use rustc_hash::FxBuildHasher;
use slab::Slab;

use crate::replicas::{FetchResult, PartitionData};

type Topic = TopicRef<Arc<str>>;

#[derive(Default)]
pub(in crate::api) struct FetchSession {
    partitions: Slab<CachedPartition>,
    /// Forgetting a partition frees none of the collections' memory, so the most that the session has had are counted.
    pub peak_partition_count: usize,
    numbers: HashMap<(Topic, i32), usize>,
    /// A response may fill up, so the partitions that have just had records come last.
    due: LinkedHashSet<usize, FxBuildHasher>,
    delayed: Arc<DelayedFetch>,
    is_read_committed: bool,
    /// A follower has answered for one of the partitions.
    pub reads_from_follower: bool,
}

struct CachedPartition {
    topic: Topic,
    asked: FetchPartition,
    /// This is `None` for a new partition, and after an error.
    last_sent: Option<SentOffsets>,
    watcher: Option<Arc<DelayedFetch>>,
}

/// As in Kafka, a last stable offset that has moved is no reason by itself to name a partition.
#[derive(Clone, Copy, PartialEq, Eq)]
struct SentOffsets {
    high_watermark: Offset,
    log_start_offset: Offset,
    offset_on_all_replicas: Option<Offset>,
}

impl SentOffsets {
    fn of(&PartitionData { high_watermark, log_start_offset, offset_on_all_replicas, .. }: &PartitionData) -> Self {
        Self { high_watermark, log_start_offset, offset_on_all_replicas }
    }
}

impl FetchSession {
    pub fn is_empty(&self) -> bool {
        self.partitions.is_empty()
    }

    /// Takes in the partitions that a request adds, changes and forgets.
    pub fn update(&mut self, request: &FetchRequest<'_>) {
        let mut all_asked = request.partitions.iter();
        for (topic, count) in &request.topics {
            let topic = topic.borrowed().map_name(Arc::from);
            for &asked in all_asked.by_ref().take(*count) {
                let add = || {
                    self.partitions.insert(CachedPartition {
                        topic: topic.clone(),
                        asked,
                        last_sent: None,
                        watcher: None,
                    })
                };
                let number = *self.numbers.entry((topic.clone(), asked.index)).or_insert_with(add);
                let cached = &mut self.partitions[number];
                // A client drops the response to a request that it made in an earlier leader epoch.
                if cached.asked.current_leader_epoch != asked.current_leader_epoch {
                    cached.last_sent = None;
                }
                cached.asked = asked;
                self.due.replace(number);
            }
        }
        self.peak_partition_count = self.peak_partition_count.max(self.partitions.len());
        for (topic, indexes) in &request.forgotten {
            let topic = topic.borrowed().map_name(Arc::from);
            for number in indexes.iter().filter_map(|index| self.numbers.remove(&(topic.clone(), *index))) {
                self.partitions.remove(number);
                self.due.remove(&number);
            }
        }
        if std::mem::replace(&mut self.is_read_committed, request.read_committed) != request.read_committed {
            self.make_all_due();
        }
    }

    pub fn make_all_due(&mut self) {
        for (number, _) in &self.partitions {
            self.due.replace(number);
        }
    }

    /// Makes the request list the partitions that are due, and returns what is woken when another becomes due.
    pub fn list_due_partitions(&mut self, request: &mut FetchRequest<'_>) -> Arc<DelayedFetch> {
        self.delayed.take_woken_partitions(|number| {
            if self.partitions.contains(number) {
                self.due.replace(number);
            }
        });
        for &number in &self.due {
            self.partitions[number].watcher = Some(self.delayed.for_partition(number));
        }
        list_in(request, self.due_partitions());
        self.delayed.clone()
    }

    fn due_partitions(&self) -> impl Iterator<Item = &CachedPartition> {
        self.due.iter().map(|number| &self.partitions[*number])
    }

    /// Returns a watcher for each partition that has been listed.
    pub fn watchers(&self) -> impl Iterator<Item = Arc<DelayedFetch>> {
        self.due_partitions().filter_map(|partition| partition.watcher.clone())
    }

    pub fn has_new_high_watermark(&self, results: &[FetchResult]) -> bool {
        self.due_partitions().zip(results).any(|(partition, result)| {
            result
                .as_ref()
                .is_ok_and(|data| partition.last_sent.is_none_or(|sent| sent.high_watermark != data.high_watermark))
        })
    }

    /// Leaves in the request and in its results only the partitions that the response must name. Only the client moves an
    /// offset, so a partition that has had records stays due.
    pub fn retain_changed_partitions(&mut self, request: &mut FetchRequest<'_>, results: &mut Vec<FetchResult>) {
        let mut listed = Vec::from_iter(self.due.iter().copied()).into_iter();
        let mut named = Vec::new();
        results.retain(|result| {
            let number = listed.next().expect("each result is of a listed partition");
            let data = result.as_ref().ok();
            self.reads_from_follower |= data.is_some_and(|data| data.is_from_follower);
            let offsets = data.map(SentOffsets::of);
            let has_new_offsets = std::mem::replace(&mut self.partitions[number].last_sent, offsets) != offsets;
            if data.is_some_and(|data| data.is_idle) {
                self.due.remove(&number);
            } else if data.is_some_and(|data| data.records.is_some()) {
                self.due.to_back(&number);
            }
            let is_named = has_new_offsets
                || data.is_none_or(|data| {
                    data.records.is_some() || data.divergence.is_some() || data.preferred_read_replica.is_some()
                });
            if is_named {
                named.push(number);
            }
            is_named
        });
        list_in(request, named.into_iter().map(|number| &self.partitions[number]));
    }
}

fn list_in<'a>(request: &mut FetchRequest<'_>, partitions: impl Iterator<Item = &'a CachedPartition>) {
    request.topics.clear();
    request.partitions.clear();
    for CachedPartition { topic, asked, .. } in partitions {
        match request.topics.last_mut() {
            Some((last, count)) if last.borrowed() == topic.borrowed() => *count += 1,
            _ => request.topics.push((topic.borrowed().map_name(|name| Cow::Owned(name.to_owned())), 1)),
        }
        request.partitions.push(*asked);
    }
}
