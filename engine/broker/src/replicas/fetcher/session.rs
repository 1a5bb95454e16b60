//! A follower's side of a fetch session (KIP-227): it knows what the leader remembers, and so what a request may leave out.

use logwheel_protocol::{
    Offset,
    messages::{
        FetchRequest,
        fetch_request::{FetchPartition, FetchTopic, ForgottenTopic},
    },
};
use logwheel_replica::FetchPosition;
use rustc_hash::FxHashMap;

use crate::metadata::PartitionKey;

#[derive(Default)]
pub(super) struct FollowerSession {
    id: i32,
    /// A request with epoch 0 lists every partition, closes the session that has the id, and asks for a new one.
    next_epoch: i32,
    partitions: FxHashMap<PartitionKey, Asked>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Asked {
    pub leader_epoch: i32,
    pub position: FetchPosition,
    pub log_start_offset: Offset,
    pub max_bytes: i32,
}

impl FollowerSession {
    pub fn is_established(&self) -> bool {
        self.next_epoch > 0
    }

    pub fn is_empty(&self) -> bool {
        self.partitions.is_empty()
    }

    pub fn asked(&self, key: PartitionKey) -> Option<Asked> {
        self.partitions.get(&key).copied()
    }

    pub fn begin_request(&mut self, request: &mut FetchRequest) {
        if !self.is_established() {
            self.partitions.clear();
        }
        request.session_id = self.id;
        request.session_epoch = self.next_epoch;
    }

    /// Adds the partition to the request, unless the leader's session already has the same values for it.
    pub fn ask(&mut self, request: &mut FetchRequest, key: PartitionKey, asked: Asked) {
        if self.partitions.insert(key, asked) == Some(asked) {
            return;
        }
        let entry = FetchPartition::default()
            .with_partition(key.index)
            .with_current_leader_epoch(asked.leader_epoch)
            .with_fetch_offset(asked.position.offset)
            .with_last_fetched_epoch(asked.position.last_epoch.unwrap_or(-1))
            .with_log_start_offset(asked.log_start_offset)
            .with_partition_max_bytes(asked.max_bytes);
        match request.topics.last_mut().filter(|topic| topic.topic_id == key.topic_id) {
            Some(topic) => topic.partitions.push(entry),
            None => request.topics.push(FetchTopic::default().with_topic_id(key.topic_id).with_partitions(vec![entry])),
        }
    }

    pub fn forget(&mut self, request: &mut FetchRequest, key: PartitionKey) {
        if self.partitions.remove(&key).is_none() {
            return;
        }
        let forgotten = &mut request.forgotten_topics_data;
        match forgotten.last_mut().filter(|topic| topic.topic_id == key.topic_id) {
            Some(topic) => topic.partitions.push(key.index),
            None => {
                forgotten.push(ForgottenTopic::default().with_topic_id(key.topic_id).with_partitions(vec![key.index]))
            }
        }
    }

    /// A leader that has no room for a session, or has lost this one, answers with id 0.
    pub fn on_response(&mut self, session_id: i32) {
        if session_id == 0 {
            return self.restart();
        }
        self.id = session_id;
        self.next_epoch = self.next_epoch.checked_add(1).unwrap_or(1);
    }

    /// Makes the next request a full fetch. After a failed request the follower cannot know what the leader remembers.
    pub fn restart(&mut self) {
        self.next_epoch = 0;
    }
}
