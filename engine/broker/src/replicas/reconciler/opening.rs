//! The job that opens a partition's log.

use std::{path::PathBuf, rc::Rc};

use logwheel_cluster::{LogReport, PartitionId};
use logwheel_protocol::ErrorCode;
use logwheel_replica::{Repair, Replica, repair_for, report_for_open_error};
use logwheel_runtime::{TaskQueue, spawn_into, unblock};
use logwheel_storage::LogError;

use super::state::{Opening, Reconciler};
use crate::{
    clock::now_ms,
    metadata::{LocalReplica, MetadataCache, PartitionKey},
    replicas::{
        log_dirs::{TopicWorkGuard, is_gone, rename_to_stray},
        partition::Partition,
        partition_table::{RoutedBatch, Slot, SlotState},
    },
};

#[derive(Debug, thiserror::Error)]
pub(super) enum OpenError {
    #[error(transparent)]
    Log(#[from] LogError),
    #[error("its log in {} has been lost", .0.display())]
    Lost(PathBuf),
    #[error("its log directory is offline")]
    DirectoryOffline,
}

impl OpenError {
    fn report(&self) -> LogReport {
        match self {
            Self::Log(error) => report_for_open_error(error),
            Self::Lost(_) => LogReport::Lost,
            Self::DirectoryOffline => LogReport::Failed,
        }
    }
}

impl Reconciler {
    pub(super) async fn open(&'static self, Opening { key, generation, repair }: Opening, work: TopicWorkGuard) {
        let cache = self.cache.borrow().clone();
        let is_wanted =
            |slot: &Slot| slot.generation == generation && !matches!(slot.state, SlotState::Deleting { .. });
        let id = self.table.slot(key).filter(|slot| is_wanted(slot)).map(|slot| slot.id.clone());
        let (Some(replica), Some(id)) = (cache.local_replica(key), id) else { return };
        let slot = || self.table.slot(key).expect("a slot stays while a job uses it");
        // The partition may have lost its leader since the repair was scheduled, and its log is then needed as it is.
        if repair == Some(Repair::CopyFromLeader)
            && repair != repair_for(&LogReport::Damaged, replica.state, self.config.node_id)
        {
            slot().is_open_scheduled = false;
            return;
        }
        slot().is_in_use_by_job = true;
        let open = async || {
            if repair.is_some() {
                self.close_for_repair(key, repair == Some(Repair::Recover)).await;
            }
            let is_new_here = !slot().owns_directory;
            // A partition that has changed since it was created may have been here before, and replay must not mix the two logs.
            if repair.is_some() || (is_new_here && replica.state.partition_epoch > 0) {
                self.release_closed_logs(&id).await?;
            }
            if repair == Some(Repair::CopyFromLeader) {
                self.move_damaged_log_aside(key, &id).await?;
            }
            self.open_log(&cache, replica, id.clone()).await
        };
        let opened = open().await;
        if opened.is_err() || self.log_dirs.partition_list.contains(key) {
            return self.end_job(key, &id, opened).await;
        }
        // The partition waits outside the queue of jobs, so that many can share one write of the list.
        spawn_into(TaskQueue::Background, async move {
            self.log_dirs.partition_list.add(key).await;
            self.end_job(key, &id, opened).await;
            drop(work);
        });
    }

    pub(super) async fn end_job(
        &'static self,
        key: PartitionKey,
        id: &PartitionId,
        opened: Result<Rc<Partition>, OpenError>,
    ) {
        let slot = || self.table.slot(key).expect("a slot stays while a job uses it");
        slot().is_in_use_by_job = false;
        slot().is_open_scheduled = false;
        if let SlotState::Deleting { partition, .. } = &mut slot().state {
            *partition = opened.ok();
        } else {
            return self.finish_opening(key, id, opened);
        }
        self.delete(key).await;
    }

    pub(super) async fn open_log(
        &self,
        cache: &MetadataCache,
        replica: LocalReplica<'_>,
        id: PartitionId,
    ) -> Result<Rc<Partition>, OpenError> {
        let slot = || self.table.slot(replica.route.key).expect("a slot stays while a job uses it");
        let place = self.choose_log_dir(replica.route.key, &id)?;
        let directory = self.log_dirs.all[place].partition_directory(&id);
        let path = directory.clone();
        let state = replica.state;
        if !slot().owns_directory {
            unblock(move || rename_to_stray(&path).map_err(|cause| LogError::Io { path, cause })).await?;
            slot().owns_directory = true;
        } else if state.relies_on(self.config.node_id)
            && self.log_dirs.partition_list.contains(replica.route.key)
            && unblock(move || is_gone(&path)).await
        {
            // An empty log would hide the loss, so none is made until the controller has stopped relying on this replica.
            return Err(OpenError::Lost(directory));
        }
        let metadata = self.replica_metadata(cache, replica);
        let config = replica.cached.config.replica;
        let replica = Replica::open(&self.logs[place], directory, id, self.local_broker(), metadata, config, now_ms());
        let partition = Partition::new(replica.await?, place, self.executor);
        // The directory may have failed meanwhile, when this log was not yet among those to be told.
        if self.log_dirs.all[place].is_offline() {
            partition.replica.close_without_flush().await;
            return Err(OpenError::DirectoryOffline);
        }
        Ok(partition)
    }

    /// A log that has been made, and may be in a directory that could not be read, is not made again in another.
    fn choose_log_dir(&self, key: PartitionKey, id: &PartitionId) -> Result<usize, OpenError> {
        let log_dirs = &self.log_dirs;
        let place = match log_dirs.place_of(id) {
            None if log_dirs.may_be_elsewhere(id) && log_dirs.partition_list.contains(key) => None,
            None => log_dirs.place(id),
            found => found,
        };
        place.filter(|place| !log_dirs.all[*place].is_offline()).ok_or(OpenError::DirectoryOffline)
    }

    /// Takes the records of closed logs out of the journals that may hold the partition's.
    pub(super) async fn release_closed_logs(&self, id: &PartitionId) -> Result<(), OpenError> {
        let own = self.log_dirs.place_of(id);
        for (place, (directory, logs)) in self.log_dirs.all.iter().zip(self.logs).enumerate() {
            match own {
                Some(own) if own != place => {}
                Some(_) if directory.is_offline() => return Err(OpenError::DirectoryOffline),
                None if directory.is_offline() => {}
                _ => logs.release_closed_logs().await?,
            }
        }
        Ok(())
    }

    fn finish_opening(&'static self, key: PartitionKey, id: &PartitionId, opened: Result<Rc<Partition>, OpenError>) {
        let topic = &*id.topic;
        let fault = opened.as_ref().err().map(OpenError::report);
        let next = match &opened {
            Ok(partition) => SlotState::Online(partition.clone()),
            Err(error) => SlotState::Offline(error.report()),
        };
        let previous = std::mem::replace(&mut self.table.slot(key).expect("it was not deleted").state, next);
        // A log that did not open has lost nothing, so it is tried again even if the controller cannot be reached.
        if fault == Some(LogReport::Failed) {
            let mut slot = self.table.slot(key).expect("it was not deleted");
            slot.is_open_scheduled = true;
            self.retry_later(Opening { key, generation: slot.generation, repair: Some(Repair::Recover) });
        }
        self.update(key);
        match (opened, previous) {
            (Ok(partition), SlotState::Opening(early)) => {
                for sequence in early.rejected.into_sequences() {
                    partition.replica.expect_sequence(sequence, now_ms());
                }
                for RoutedBatch { leader_epoch, batch, origin, acks, waiter } in early.waiting {
                    partition.run(partition.replica.produce(leader_epoch, batch, origin, acks, waiter, now_ms()));
                }
            }
            (Ok(_), SlotState::Offline(LogReport::Lost)) => {
                tracing::info!(topic, partition = id.index, "the replica starts again with an empty log");
            }
            (Ok(_), _) => tracing::info!(topic, partition = id.index, "the partition is online"),
            (Err(_), SlotState::Offline(known)) if fault.as_ref() == Some(&known) => {}
            (Err(error), previous) => {
                tracing::error!(topic = %topic, partition = id.index, %error, "the partition is offline");
                self.executor.metrics.damaged_logs.add(usize::from(fault == Some(LogReport::Damaged)));
                previous.reject_waiting(ErrorCode::KafkaStorageError);
            }
        }
        self.table.state_changed.notify();
    }
}
