//! What the broker does around a coordinator: it loads it, writes its records, and holds its messages until those are committed.

use std::sync::Arc;

use logwheel_coordinator::{Name, TopicPartition};
use logwheel_groups::{
    Assignor, ClusterMetadata, ConsumerGroupConfig, CoordinatorRecord, GroupCoordinator, GroupCoordinatorConfig,
};
use logwheel_protocol::{ErrorCode, batch::Records};
use logwheel_replica::AppendOrigin;
use logwheel_transactions::{
    MAX_CLIENT_EPOCH, Markers, TransactionCoordinator, TransactionCoordinatorConfig, TransactionRecord,
    TransactionVersion,
};
use uuid::Uuid;

use crate::{
    hosted::{Hosted, TransactionHost},
    messages::{GuardedWrite, MarkerRequest, Message, OFFSETS, TRANSACTION_STATE, Waiter},
    partition::batch_of,
    world::World,
};

const TIMEOUT_MS: i32 = 70;
const MARKER_RETRY_TICKS: u32 = 12;
const TRANSACTIONS_CONFIG: TransactionCoordinatorConfig = TransactionCoordinatorConfig {
    max_timeout_ms: TIMEOUT_MS,
    id_expiration_ms: i64::MAX,
    max_ids: 10,
    max_partitions: 10,
    max_record_bytes: 500,
};

/// The offsets in this simulation are of no real topic.
struct NoTopics;

impl ClusterMetadata for NoTopics {
    fn topics_version(&self) -> u64 {
        0
    }

    fn topic_by_name(&self, _: &str) -> Option<(Uuid, i32)> {
        None
    }

    fn topic_name(&self, _: Uuid) -> Option<&Name> {
        None
    }

    fn topic_names(&self) -> Box<dyn Iterator<Item = &Name> + '_> {
        Box::new(std::iter::empty())
    }

    fn is_deleted(&self, _: Uuid) -> bool {
        false
    }

    fn group_config(&self, _: &str, _: &str) -> Option<i32> {
        None
    }
}

fn partition_named(number: usize) -> [TopicPartition; 1] {
    [("t".into(), number as i32)]
}

impl World {
    pub fn bring_a_producer_near_its_last_epoch(&mut self) {
        let mut coordinator = TransactionCoordinator::new(TRANSACTIONS_CONFIG);
        let id = self.rng.usize(..self.clients.len()).to_string();
        coordinator.init_producer_id(self.clock(), &id, TIMEOUT_MS, None, Ok(0)).unwrap();
        let mut record = coordinator.take_effects().records.remove(0);
        record.value.as_mut().unwrap().producer.epoch = MAX_CLIENT_EPOCH - self.rng.i16(0..5);
        let batch = batch_of(record.encode(), None);
        self.partitions[TRANSACTION_STATE].append(batch, AppendOrigin::Coordinator(None), Waiter::Coordinator(0), 0);
    }

    pub fn load_coordinators(&mut self) {
        if self.transactions.is_none() && self.partitions[TRANSACTION_STATE].is_quiet() {
            let mut coordinator = TransactionCoordinator::new(TRANSACTIONS_CONFIG);
            self.partitions[TRANSACTION_STATE].for_each_batch(|batch| {
                for record in Records::new(batch.body()).flatten() {
                    coordinator.replay(TransactionRecord::decode(record.key.unwrap(), record.value).unwrap());
                }
            });
            coordinator.on_loaded(self.clock());
            let host = TransactionHost {
                coordinator,
                epoch: self.partitions[TRANSACTION_STATE].leader_epoch,
                unwritten: Vec::new(),
            };
            self.transactions = Some(Hosted::new(host, self.next_number()));
            self.run_transaction_effects();
        }
        if self.groups.is_none() && self.partitions[OFFSETS].is_quiet() {
            self.groups = Some(Hosted::new(self.replay_offsets(), self.next_number()));
        }
    }

    pub fn replay_offsets(&self) -> GroupCoordinator {
        let consumer = ConsumerGroupConfig {
            session_timeout_ms: 2,
            heartbeat_interval_ms: 1,
            max_members: 1,
            assignors: vec![Assignor::Uniform],
            may_upgrade: true,
            may_downgrade: true,
        };
        let config = GroupCoordinatorConfig {
            session_timeout_ms: 1..=1,
            initial_rebalance_delay_ms: 0,
            max_members: 1,
            max_write_bytes: 500,
            offsets_retention_ms: 1,
            consumer,
        };
        let mut groups = GroupCoordinator::new(config, Arc::new(NoTopics));
        self.partitions[OFFSETS].for_each_batch(|batch| {
            let producer_id = batch.producer().map(|producer| producer.id);
            if let Some(marker) = batch.end_txn_marker() {
                return groups.complete_transaction(producer_id.unwrap(), marker.result);
            }
            for record in Records::new(batch.body()).flatten() {
                groups.replay(
                    CoordinatorRecord::decode(record.key.unwrap(), record.value).unwrap().unwrap(),
                    producer_id,
                );
            }
        });
        groups.on_loaded(self.clock());
        groups
    }

    pub fn ask_coordinator(&mut self, message: Message) {
        let (now, new_id) = (self.clock(), Ok(self.next_number().into()));
        if let Message::Verify(guarded) = message
            && self.rng.bool()
            && self.ask_replaced_coordinator(guarded)
        {
            return;
        }
        let Some(hosted) = &mut self.transactions else { return };
        let TransactionHost { coordinator, epoch, unwritten } = &mut hosted.state;
        let answer = match message {
            Message::Init(caller, current) => {
                let result = coordinator.init_producer_id(now, &caller.client.to_string(), TIMEOUT_MS, current, new_id);
                Some(Message::Reply(caller, result.map(Some)))
            }
            Message::AddPartition(caller, producer, partition) => {
                let (id, version) = (caller.client.to_string(), TransactionVersion::Classic);
                Some(Message::Reply(
                    caller,
                    coordinator.add_partitions(now, &id, producer, &partition_named(partition), version).map(|()| None),
                ))
            }
            Message::End(caller, producer, result) => {
                let id = caller.client.to_string();
                Some(Message::Reply(
                    caller,
                    if self.clients[caller.client].is_v2 {
                        coordinator.end_transaction(now, &id, producer, result, new_id).map(Some)
                    } else {
                        coordinator.end_classic_transaction(now, &id, producer, result).map(|()| None)
                    },
                ))
            }
            Message::Verify(guarded @ GuardedWrite { write, .. }) => {
                let (id, partitions) = (write.caller.client.to_string(), partition_named(write.partition));
                let result = if self.clients[write.caller.client].is_v2 {
                    coordinator.add_partitions(now, &id, write.producer, &partitions, TransactionVersion::V2)
                } else {
                    coordinator.verify_partitions(&id, write.producer, &partitions).and_then(|results| results[0])
                };
                self.statistics.rejected_batches +=
                    usize::from(result.is_err_and(|code| code != ErrorCode::ConcurrentTransactions));
                Some(result.map_or_else(
                    |code| Message::Reply(write.caller, Err(code)),
                    |()| Message::Verified(guarded, *epoch),
                ))
            }
            Message::MarkerWritten(written) => {
                let was_awaited = unwritten
                    .extract_if(.., |one| (one.task, one.partition) == (written.task, written.partition))
                    .count()
                    > 0;
                if was_awaited && unwritten.iter().all(|one| one.task != written.task) {
                    coordinator.on_markers_written(now, &written.markers);
                }
                None
            }
            other => unreachable!("{other:?} is for no coordinator"),
        };
        self.run_transaction_effects();
        if let Some(answer) = answer {
            self.transactions.as_mut().unwrap().send_when_committed(answer);
        }
        self.send_held_messages();
    }

    /// A replaced coordinator can commit nothing, but it still verifies by the state that it had.
    fn ask_replaced_coordinator(&mut self, guarded @ GuardedWrite { write, .. }: GuardedWrite) -> bool {
        let Some(Hosted { state, writes_begun, writes_committed, .. }) = &self.replaced else { return false };
        let id = write.caller.client.to_string();
        let verified = state.coordinator.verify_partitions(&id, write.producer, &partition_named(write.partition));
        let answers = writes_begun == writes_committed && verified == Ok(vec![Ok(())]);
        if answers {
            self.statistics.stale_answers += 1;
            self.send(Message::Verified(guarded, state.epoch));
        }
        answers
    }

    fn run_transaction_effects(&mut self) {
        let now = self.clock();
        let Some(hosted) = &mut self.transactions else { return };
        let effects = hosted.state.coordinator.take_effects();
        for record in effects.records {
            hosted.writes_begun += 1;
            let (batch, waiter) = (batch_of(record.encode(), None), Waiter::Coordinator(hosted.number));
            self.partitions[TRANSACTION_STATE].append(batch, AppendOrigin::Coordinator(None), waiter, now.wall_ms);
        }
        let (empty, others): (Vec<_>, Vec<Markers>) =
            effects.markers.into_iter().partition(|one| one.partitions.is_empty());
        for markers in others {
            self.last_number += 1;
            for (_, partition) in &markers.partitions {
                let (partition, coordinator_epoch) = (*partition as usize, hosted.state.epoch);
                let request =
                    MarkerRequest { markers: markers.clone(), partition, coordinator_epoch, task: self.last_number };
                hosted.state.unwritten.push(request.clone());
                hosted.send_when_committed(Message::Marker(request));
            }
        }
        for markers in &empty {
            hosted.state.coordinator.on_markers_written(now, markers);
        }
        if !empty.is_empty() {
            self.run_transaction_effects();
        }
    }

    pub fn run_coordinator_timers(&mut self) {
        let now = self.clock();
        let Some(hosted) = &mut self.transactions else { return };
        if self.now.is_multiple_of(MARKER_RETRY_TICKS) {
            for request in hosted.state.unwritten.clone() {
                hosted.send_when_committed(Message::Marker(request));
            }
        }
        self.statistics.timeouts += hosted.state.coordinator.abort_timed_out_transactions(now).len();
        self.run_transaction_effects();
        self.send_held_messages();
    }

    pub fn send_held_messages(&mut self) {
        for message in [Hosted::take_due(&mut self.transactions), Hosted::take_due(&mut self.groups)].concat() {
            self.send(message);
        }
    }
}
