//! Carries out the repair that a replica's fault calls for. The replica's `health` module decides which that is.

use std::time::Duration;

use logwheel_cluster::{LogReport, PartitionId, PartitionState};
use logwheel_protocol::ErrorCode;
use logwheel_replica::{Repair, repair_for};
use logwheel_runtime::{TaskQueue, sleep, spawn_into, unblock};
use logwheel_storage::LogError;

use super::state::{Job, Opening, Reconciler};
use crate::{clock::now_ms, metadata::PartitionKey, replicas::partition_table::SlotState};

/// A partition that met a full disk, or ran out of file descriptors, may open later.
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

impl Reconciler {
    pub(super) fn maybe_repair(&'static self, key: PartitionKey, state: &PartitionState) {
        let Some(mut slot) = self.table.slot(key) else { return };
        let node = self.config.node_id;
        let fault = match &slot.state {
            SlotState::Online(partition) => partition.replica.fault(),
            SlotState::Offline(fault) => Some(fault.clone()),
            SlotState::Opening(_) | SlotState::Deleting { .. } => return,
        };
        if fault.is_none() && slot.has_damaged_copy {
            // After an unclean election, catching up no longer brings back what the damaged copy holds.
            if state.passed_over.contains(&node) || (state.leader == Some(node) && !state.passed_over.is_empty()) {
                slot.has_damaged_copy = false;
                self.keep_damaged_copy(&slot.id);
            } else if state.isr.contains(&node) {
                slot.has_damaged_copy = false;
                self.delete_damaged_copy(&slot.id);
            }
        }
        let Some(repair) = fault.and_then(|fault| repair_for(&fault, state, node)) else { return };
        if std::mem::replace(&mut slot.is_open_scheduled, true) {
            return;
        }
        let opening = Opening { key, generation: slot.generation, repair: Some(repair) };
        // The first attempt to make a new log need not wait. Any other attempt would meet the same fault at once.
        if repair == Repair::StartEmpty || (repair == Repair::CopyFromLeader && !slot.has_damaged_copy) {
            let job = Job::Open(opening, self.log_dirs.opening.begin(&slot.id.topic));
            drop(slot);
            self.start_jobs(vec![job]);
        } else {
            self.retry_later(opening);
        }
    }

    pub(super) async fn close_for_repair(&self, key: PartitionKey, has_failed: bool) {
        let Ok(partition) = self.table.online(key) else { return };
        let fault = if has_failed { LogReport::Failed } else { LogReport::Damaged };
        self.table.slot(key).expect("it is online").state = SlotState::Offline(fault);
        self.fetchers.remove(key);
        partition.run(partition.replica.stop(ErrorCode::NotLeaderOrFollower, now_ms()));
        partition.until_idle().await;
        partition.replica.close_without_flush().await;
    }

    pub(super) async fn move_damaged_log_aside(
        &'static self,
        key: PartitionKey,
        id: &PartitionId,
    ) -> Result<(), LogError> {
        self.table.slot(key).expect("a slot stays while a job uses it").has_damaged_copy = true;
        let Some(place) = self.log_dirs.place_of(id) else { return Ok(()) };
        let directory = &self.log_dirs.all[place];
        let id = id.clone();
        unblock(move || directory.move_damaged_log_aside(&id)).await
    }

    pub(super) fn retry_later(&'static self, opening: Opening) {
        let mut awaiting = self.awaiting_retry.borrow_mut();
        awaiting.push(opening);
        if awaiting.len() > 1 {
            return;
        }
        spawn_into(TaskQueue::Background, async move {
            sleep(RETRY_INTERVAL).await;
            let retry = |opening: Opening| {
                Some(Job::Open(opening, self.log_dirs.opening.begin(&self.table.slot(opening.key)?.id.topic)))
            };
            self.start_jobs(self.awaiting_retry.take().into_iter().filter_map(retry).collect());
        });
    }
}
