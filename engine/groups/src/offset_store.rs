//! This module holds the committed offsets of all groups, and those that wait for the end of a transaction (KIP-447).
//!
//! Requests and replay change it through the same calls, so they cannot disagree. Of two offsets for one partition the
//! later *record* wins, wherever the marker lies, since that is the one that compaction keeps.

use std::collections::{BTreeMap, BTreeSet};

use logwheel_coordinator::{Name, TopicPartition};
use logwheel_protocol::batch::TransactionResult;

use crate::OffsetAndMetadata;

#[derive(Default)]
pub(crate) struct OffsetStore {
    /// A group is here only while it has offsets.
    groups: BTreeMap<Name, GroupOffsets>,
    /// Each producer maps to the partitions for which it has had pending offsets since its last marker.
    transactions: BTreeMap<i64, BTreeSet<(Name, TopicPartition)>>,
    records_seen: u64,
}

#[derive(Default)]
struct GroupOffsets {
    committed: BTreeMap<TopicPartition, StoredOffset>,
    /// The inner key is the producer's id.
    pending: BTreeMap<TopicPartition, BTreeMap<i64, StoredOffset>>,
}

struct StoredOffset {
    value: OffsetAndMetadata,
    record_number: u64,
}

impl OffsetStore {
    /// An offset with a producer id is pending.
    pub fn insert(
        &mut self,
        group: &Name,
        partition: TopicPartition,
        value: OffsetAndMetadata,
        producer_id: Option<i64>,
    ) {
        self.records_seen += 1;
        let stored = StoredOffset { value, record_number: self.records_seen };
        let offsets = self.groups.entry(group.clone()).or_default();
        if let Some(producer_id) = producer_id {
            self.transactions.entry(producer_id).or_default().insert((group.clone(), partition.clone()));
            offsets.pending.entry(partition).or_default().insert(producer_id, stored);
        } else {
            offsets.committed.insert(partition, stored);
        }
    }

    /// Removes the pending offsets too, as compaction would. Returns whether there was any offset.
    pub fn remove(&mut self, group: &str, partition: &TopicPartition) -> bool {
        let Some(offsets) = self.groups.get_mut(group) else { return false };
        let had_committed = offsets.committed.remove(partition).is_some();
        let had_pending = offsets.pending.remove(partition).is_some();
        self.drop_if_empty(group);
        had_committed || had_pending
    }

    pub fn complete_transaction(&mut self, producer_id: i64, result: TransactionResult) {
        for (group, partition) in self.transactions.remove(&producer_id).unwrap_or_default() {
            let Some(offsets) = self.groups.get_mut(&group) else { continue };
            let Some(by_producer) = offsets.pending.get_mut(&partition) else { continue };
            let Some(pending) = by_producer.remove(&producer_id) else { continue };
            if by_producer.is_empty() {
                offsets.pending.remove(&partition);
            }
            let is_latest =
                offsets.committed.get(&partition).is_none_or(|one| one.record_number < pending.record_number);
            if result == TransactionResult::Commit && is_latest {
                offsets.committed.insert(partition, pending);
            }
            self.drop_if_empty(&group);
        }
    }

    fn drop_if_empty(&mut self, group: &str) {
        if self.groups[group].committed.is_empty() && self.groups[group].pending.is_empty() {
            self.groups.remove(group);
        }
    }

    pub fn groups(&self) -> impl Iterator<Item = &Name> {
        self.groups.keys()
    }

    pub fn committed_counts(&self) -> impl Iterator<Item = (&Name, usize)> {
        self.groups.iter().map(|(group, offsets)| (group, offsets.committed.len())).filter(|(_, count)| *count > 0)
    }

    pub fn has_offsets(&self, group: &str) -> bool {
        self.groups.contains_key(group)
    }

    pub fn get(&self, group: &str, partition: &TopicPartition) -> Option<&OffsetAndMetadata> {
        Some(&self.groups.get(group)?.committed.get(partition)?.value)
    }

    pub fn is_pending(&self, group: &str, partition: &TopicPartition) -> bool {
        self.groups.get(group).is_some_and(|offsets| offsets.pending.contains_key(partition))
    }

    pub fn committed<'a>(
        &'a self,
        group: &str,
    ) -> impl Iterator<Item = (&'a TopicPartition, &'a OffsetAndMetadata)> + use<'a> {
        let committed = self.groups.get(group).into_iter().flat_map(|offsets| &offsets.committed);
        committed.map(|(partition, stored)| (partition, &stored.value))
    }

    pub fn pending<'a>(
        &'a self,
        group: &str,
    ) -> impl Iterator<Item = (&'a TopicPartition, &'a OffsetAndMetadata)> + use<'a> {
        let pending = self.groups.get(group).into_iter().flat_map(|offsets| &offsets.pending);
        pending.flat_map(|(partition, by_producer)| by_producer.values().map(move |stored| (partition, &stored.value)))
    }
}
