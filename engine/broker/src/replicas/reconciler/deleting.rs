//! The job that deletes a partition's log, because its topic has been deleted or its replica has moved to another broker.

use std::{
    io,
    path::{Path, PathBuf},
};

use logwheel_cluster::PartitionId;
use logwheel_protocol::ErrorCode;
use logwheel_runtime::{TaskQueue, spawn_into, unblock};
use logwheel_storage::LogId;

use super::state::{Job, Reconciler};
use crate::{
    clock::now_ms,
    metadata::PartitionKey,
    replicas::{
        log_dirs::{delete_partition_directory, keep_damaged_copy},
        partition_table::SlotState,
    },
};

impl Reconciler {
    /// Producers that wait are told `code`. This returns no job if one is opening the partition, since that one then deletes it.
    pub(super) fn begin_deleting(&self, key: PartitionKey, code: ErrorCode) -> Option<Job> {
        let mut slot = self.table.slot(key).filter(|slot| !matches!(slot.state, SlotState::Deleting { .. }))?;
        self.moves.by_partition.borrow_mut().remove(&key);
        let partition = slot.online().ok().cloned();
        if let Some(partition) = &partition {
            self.fetchers.remove(key);
            partition.run(partition.replica.stop(code, now_ms()));
        }
        let deleting = SlotState::Deleting { partition, _work: self.log_dirs.deleting.begin(&slot.id.topic) };
        std::mem::replace(&mut slot.state, deleting).reject_waiting(code);
        self.table.state_changed.notify();
        (!slot.is_in_use_by_job).then_some(Job::Delete(key))
    }

    pub(super) async fn delete(&'static self, key: PartitionKey) {
        let (partition, id, owns_directory) = {
            let slot = self.table.slot(key).expect("a slot stays until its deletion ends");
            let SlotState::Deleting { partition, .. } = &slot.state else { unreachable!("it is being deleted") };
            if slot.has_damaged_copy {
                self.delete_damaged_copy(&slot.id);
            }
            (partition.clone(), slot.id.clone(), slot.owns_directory)
        };
        let place = if owns_directory { self.log_dirs.place_of(&id) } else { None };
        if let Some(place) = place {
            self.logs[place].discard(LogId { topic_id: key.topic_id, partition: key.index }).await;
        }
        if let Some(partition) = partition {
            partition.until_idle().await;
            partition.replica.close_without_flush().await;
        }
        if let Some(place) = place {
            apply_to(self.log_dirs.all[place].partition_directory(&id), "delete", delete_partition_directory).await;
            self.log_dirs.set_place(&id, None);
            // On a disk that is not mounted, even a deletion that reports no error has deleted nothing.
            if self.log_dirs.all[place].is_offline() {
                self.log_dirs.delete_later(&id, place);
            }
        }
        self.log_dirs.partition_list.remove(key);
        // A reassignment may have brought the replica back meanwhile.
        let cache = self.cache.borrow().clone();
        match cache.local_replica(key) {
            Some(replica) => self.start_jobs(vec![self.add_slot(replica, false)]),
            None => self.table.remove(key),
        }
    }

    pub(super) fn keep_damaged_copy(&self, id: &PartitionId) {
        self.apply_to_damaged_copy(id, "rename", keep_damaged_copy);
    }

    pub(super) fn delete_damaged_copy(&self, id: &PartitionId) {
        tracing::info!(topic = &*id.topic, partition = id.index, "deleting a damaged copy that is no longer needed");
        self.apply_to_damaged_copy(id, "delete", delete_partition_directory);
    }

    /// The log may have been made again in another directory than the one that its damaged copy is in.
    fn apply_to_damaged_copy(&self, id: &PartitionId, action: &'static str, operation: fn(&Path) -> io::Result<()>) {
        for directory in &self.log_dirs.all {
            spawn_into(TaskQueue::Background, apply_to(directory.damaged_copy_directory(id), action, operation));
        }
    }
}

async fn apply_to(directory: PathBuf, action: &str, operation: fn(&Path) -> io::Result<()>) {
    let path = directory.clone();
    if let Err(error) = unblock(move || operation(&path)).await {
        tracing::error!(directory = %directory.display(), %error, "cannot {action}");
    }
}
