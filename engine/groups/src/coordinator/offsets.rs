//! This module commits, fetches, deletes and expires offsets, and deletes the groups that hold them.

use logwheel_protocol::{ErrorCode, batch::TransactionResult};

use super::GroupCoordinator;
use crate::{
    CommitKind, CoordinatorRecord, MemberAndGeneration, Name, Now, OffsetAndMetadata, TopicPartition, group::Group,
};

/// An offset commit record takes at most this many bytes besides its three strings.
const FIXED_RECORD_BYTES: usize = 80;

impl GroupCoordinator {
    /// This fails with `GroupIdNotFound` if the caller has a generation and the group does not exist. A caller without
    /// a generation creates the group. The records of a transactional commit must be written as part of its transaction.
    pub fn commit_offsets(
        &mut self,
        now: Now,
        id: &str,
        caller: &MemberAndGeneration,
        kind: CommitKind,
        mut offsets: Vec<(TopicPartition, OffsetAndMetadata)>,
    ) -> Result<(), ErrorCode> {
        // A topic may have been deleted since the request was checked, and its offsets with it.
        offsets.retain(|(_, committed)| !self.cluster.is_deleted(committed.topic_id));
        if caller.generation < 0 {
            self.create_if_missing(id, now);
        }
        let group = self.groups.get_mut(id).ok_or(ErrorCode::GroupIdNotFound)?;
        match group {
            Group::Classic(group) => group.validate_commit(now.monotonic_ms, caller, kind)?,
            Group::Consumer(group) => {
                let partitions = offsets.iter().map(|((_, index), committed)| (committed.topic_id, *index));
                group.validate_commit(caller, kind, partitions)?;
            }
        }
        let bytes = offsets.iter().map(|((topic, _), committed)| topic.len() + committed.metadata.len());
        if bytes.map(|bytes| FIXED_RECORD_BYTES + id.len() + bytes).sum::<usize>() > self.config.max_write_bytes {
            return Err(ErrorCode::InvalidCommitOffsetSize);
        }
        let group = group.id();
        let producer_id = if let CommitKind::Transactional { producer_id } = kind { Some(producer_id) } else { None };
        for (partition, committed) in offsets {
            self.offsets.insert(group, partition.clone(), committed.clone(), producer_id);
            let record = CoordinatorRecord::OffsetCommit { group: group.clone(), partition, value: Some(committed) };
            self.effects.records.push(record);
        }
        Ok(())
    }

    /// Applies or drops a producer's pending offsets, whatever state their groups are in. The caller writes the marker.
    pub fn complete_transaction(&mut self, producer_id: i64, result: TransactionResult) {
        self.offsets.complete_transaction(producer_id, result);
    }

    /// A member of a consumer group names itself when it fetches offsets, so that a fenced one gets none.
    pub fn validate_fetch(&self, id: &str, member_id: &str, member_epoch: i32) -> Result<(), ErrorCode> {
        match self.groups.get(id) {
            Some(Group::Consumer(group)) => group.validate_fetch(member_id, member_epoch),
            _ => Ok(()),
        }
    }

    pub fn fetch_offset(
        &self,
        id: &str,
        partition: &TopicPartition,
        require_stable: bool,
    ) -> Result<Option<&OffsetAndMetadata>, ErrorCode> {
        if require_stable && self.offsets.is_pending(id, partition) {
            return Err(ErrorCode::UnstableOffsetCommit);
        }
        Ok(self.offsets.get(id, partition))
    }

    pub fn offsets<'a>(
        &'a self,
        id: &str,
    ) -> impl Iterator<Item = (&'a TopicPartition, &'a OffsetAndMetadata)> + use<'a> {
        self.offsets.committed(id)
    }

    /// Returns each group that has committed offsets, with their number.
    pub fn offset_counts(&self) -> impl Iterator<Item = (&Name, usize)> {
        self.offsets.committed_counts()
    }

    /// The offsets of a topic to which a member subscribes cannot be deleted (KIP-496).
    pub fn delete_offsets(
        &mut self,
        id: &str,
        partitions: &[TopicPartition],
    ) -> Result<Vec<Result<(), ErrorCode>>, ErrorCode> {
        let missing = if id.is_empty() { ErrorCode::InvalidGroupId } else { ErrorCode::GroupIdNotFound };
        let group = self.groups.get(id).ok_or(missing)?;
        let is_subscribed = group.subscriptions().ok_or(ErrorCode::NonEmptyGroup)?;
        let check = |(topic, _): &TopicPartition| {
            if is_subscribed(topic) { Err(ErrorCode::GroupSubscribedToTopic) } else { Ok(()) }
        };
        let results: Vec<_> = partitions.iter().map(check).collect();
        drop(is_subscribed);
        let allowed = partitions.iter().zip(&results).filter(|(_, result)| result.is_ok());
        self.remove_offsets(&group.id().clone(), allowed.map(|(partition, _)| partition.clone()).collect());
        Ok(results)
    }

    pub fn delete_group(&mut self, now: Now, id: &str) -> Result<(), ErrorCode> {
        if !self.groups.get(id).ok_or(ErrorCode::GroupIdNotFound)?.is_empty() {
            return Err(ErrorCode::NonEmptyGroup);
        }
        let (id, group) = self.groups.remove_entry(id).expect("the group has just been looked up");
        self.remove_offsets(&id, self.partitions_where(&id, |_, _| true));
        group.write_tombstones(&mut self.context(now));
        self.set_timer(id, None);
        Ok(())
    }

    /// Deletes the offsets that have expired, and then the empty groups that have no offsets left.
    pub fn cleanup_group_metadata(&mut self, now: Now) {
        for id in Vec::from_iter(self.groups.keys().cloned()) {
            self.remove_offsets(&id, self.expired_partitions(now, &self.groups[&id]));
            if self.groups[&id].is_unused() && !self.offsets.has_offsets(&id) {
                self.delete_group(now, &id).expect("an unused group is empty");
            }
        }
    }

    /// Retention counts from the commit, or from when the group became empty if that is later. The offsets of subscribed
    /// topics never expire (KIP-211), and nor do those that a transaction is about to change.
    fn expired_partitions(&self, now: Now, group: &Group) -> Vec<TopicPartition> {
        let Some(is_subscribed) = group.subscriptions() else { return Vec::new() };
        let empty_since_ms = group.empty_since_ms().unwrap_or(0);
        let expired = self.offsets.committed(group.id()).filter(|(partition, committed)| {
            let by_retention_ms = committed.commit_time_ms.max(empty_since_ms) + self.config.offsets_retention_ms;
            committed.expiry_time_ms.unwrap_or(by_retention_ms) <= now.wall_ms
                && !is_subscribed(&partition.0)
                && !self.offsets.is_pending(group.id(), partition)
        });
        expired.map(|(partition, _)| partition.clone()).collect()
    }

    /// Deletes the offsets of topics that no longer exist, even if another has taken the name.
    pub fn on_topics_deleted(&mut self) {
        let cluster = self.cluster.clone();
        let is_deleted = |topic: &str, committed: &OffsetAndMetadata| {
            cluster.topic_by_name(topic).is_none_or(|(id, _)| id != committed.topic_id && !committed.topic_id.is_nil())
        };
        for id in Vec::from_iter(self.offsets.groups().cloned()) {
            self.remove_offsets(&id, self.partitions_where(&id, is_deleted));
        }
    }

    /// Pending offsets count too.
    fn partitions_where(&self, id: &str, is_wanted: impl Fn(&str, &OffsetAndMetadata) -> bool) -> Vec<TopicPartition> {
        let offsets = self.offsets.committed(id).chain(self.offsets.pending(id));
        offsets
            .filter(|((topic, _), offset)| is_wanted(topic, offset))
            .map(|(partition, _)| partition.clone())
            .collect()
    }

    fn remove_offsets(&mut self, group: &Name, partitions: Vec<TopicPartition>) {
        for partition in partitions {
            if self.offsets.remove(group, &partition) {
                self.effects.records.push(CoordinatorRecord::OffsetCommit {
                    group: group.clone(),
                    partition,
                    value: None,
                });
            }
        }
    }
}
