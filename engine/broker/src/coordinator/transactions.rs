//! The transaction coordinator on the coordinator runtime.

use std::{convert::Infallible, rc::Rc, time::Duration};

use logwheel_coordinator::{Now, TopicPartition};
use logwheel_protocol::{ErrorCode, TopicRef, batch::EndTxnMarker, error_name};
use logwheel_runtime::{PerCore, TaskQueue, now, sleep, spawn, spawn_into};
use logwheel_transactions::{
    Markers, Producer, TRANSACTION_STATE_TOPIC, TransactionCoordinator, TransactionRecord, TransactionVersion,
};

use super::{
    instance::Coordinator,
    markers::MarkerWriter,
    runtime::CoordinatorRuntime,
    state_machine::{Effects, OperationContext, StateMachine},
};
use crate::{
    config::TransactionsConfig,
    metadata::{CachedTopic, MetadataCache, MetadataView},
    replicas::{Marker, ReplicaManager},
};

/// A request waits this long for the markers of its producer's last transaction. Kafka answers `CONCURRENT_TRANSACTIONS`
/// at once, and the client then sleeps for far longer than markers usually take.
const COMPLETION_TIMEOUT: Duration = Duration::from_millis(500);
const COMMIT_TIMEOUT: Duration = Duration::from_secs(5);
const MIN_MARKER_BACKOFF: Duration = Duration::from_millis(10);
const MARKER_WARNING_DELAY: Duration = Duration::from_secs(30);
const MAX_MARKER_BACKOFF: Duration = Duration::from_millis(250);

pub(crate) type TransactionRuntime = CoordinatorRuntime<TransactionCoordinator>;

pub(crate) fn start_transaction_runtime(
    all_cores: PerCore<TransactionRuntime>,
    config: &'static TransactionsConfig,
    metadata: &'static MetadataView,
    replicas: &'static ReplicaManager,
    writer: &'static MarkerWriter,
) -> &'static TransactionRuntime {
    let new_state = |cached: &CachedTopic| {
        TransactionCoordinator::new(
            config.for_topic(cached.topic.partitions.len(), cached.config.replica.log.segment_bytes),
        )
    };
    let start_task = Rc::new(move |coordinator, markers| spawn(complete_transaction(coordinator, markers, writer)));
    let runtime = TransactionRuntime::start(all_cores, metadata, replicas, COMMIT_TIMEOUT, new_state, start_task);
    let sweep = move |interval, input: fn(&mut TransactionCoordinator, Now)| {
        spawn_into(TaskQueue::Background, async move {
            loop {
                sleep(interval).await;
                runtime.apply_to_active(input);
            }
        });
    };
    sweep(config.timeout_interval, |transactions, now| {
        for id in transactions.abort_timed_out_transactions(now) {
            tracing::info!(transactional_id = ?id, "aborting a transaction that has timed out");
        }
    });
    sweep(config.expiry_interval, TransactionCoordinator::remove_expired_ids);
    runtime
}

/// Writes a decided transaction's markers, for as long as it takes and this is its coordinator.
async fn complete_transaction(
    coordinator: Rc<Coordinator<TransactionCoordinator>>,
    mut markers: Markers,
    writer: &'static MarkerWriter,
) {
    // A marker must not be written for a decision that the next coordinator may never see.
    if coordinator.until_committed(Duration::MAX).await.is_err() {
        return;
    }
    let record = EndTxnMarker { result: markers.result, coordinator_epoch: coordinator.route.leader_epoch };
    let marker = Marker { producer: markers.producer, record, raises_epoch: markers.raises_epoch };
    let mut backoff = MIN_MARKER_BACKOFF;
    let mut warn_at = Some(now() + MARKER_WARNING_DELAY);
    loop {
        let failed = writer.write_to_leaders(marker, std::mem::take(&mut markers.partitions)).await;
        let Some(((topic, partition), code)) = failed.first() else { break };
        if warn_at.take_if(|time| now() >= *time).is_some() {
            let transactional_id = &markers.transactional_id;
            let error = error_name(*code);
            tracing::warn!(?transactional_id, %topic, partition, %error, "a transaction cannot end until its marker is written");
        }
        markers.partitions = failed.into_iter().map(|(partition, _)| partition).collect();
        sleep(backoff).await;
        backoff = (2 * backoff).min(MAX_MARKER_BACKOFF);
        if coordinator.is_unloaded() {
            return;
        }
    }
    let _ = coordinator.apply(|transactions, now| transactions.on_markers_written(now, &markers));
    coordinator.notify_changed();
}

impl TransactionRuntime {
    /// As [`Self::write`], but it first gives the id's last transaction a moment to complete.
    pub async fn write_after_markers<T: Send + 'static>(
        &self,
        id: &str,
        operation: impl FnOnce(&mut TransactionCoordinator, OperationContext<'_>) -> Result<T, ErrorCode> + Send + 'static,
    ) -> Result<T, ErrorCode> {
        self.write_when(id, COMPLETION_TIMEOUT, |transactions, id| !transactions.is_completing(id), operation).await
    }

    /// Adds partitions to a transaction, or with no version only verifies that it holds them. The result for each is the
    /// coordinator's epoch.
    pub async fn add_partitions(
        &self,
        id: &str,
        producer: Producer,
        partitions: Vec<TopicPartition>,
        version: Option<TransactionVersion>,
    ) -> Vec<Result<i32, ErrorCode>> {
        let count = partitions.len();
        let added = self.write_after_markers(id, move |transactions, operation| {
            let results = match version {
                None => transactions.verify_partitions(operation.key, producer, &partitions)?,
                Some(version) => match check_all_exist(operation.metadata, &partitions) {
                    Err(results) => results,
                    Ok(()) => {
                        transactions.add_partitions(operation.now, operation.key, producer, &partitions, version)?;
                        vec![Ok(()); count]
                    }
                },
            };
            Ok(results.into_iter().map(|result| result.and(Ok(operation.coordinator_epoch))).collect())
        });
        added.await.unwrap_or_else(|code| vec![Err(code); count])
    }
}

/// A partition that the coordinator does not know would get no marker, since it would pass for a deleted one.
fn check_all_exist(cache: &MetadataCache, partitions: &[TopicPartition]) -> Result<(), Vec<Result<(), ErrorCode>>> {
    let check = |(topic, index): &TopicPartition| cache.topic(TopicRef::Name(topic))?.partition(*index).map(drop);
    if partitions.iter().all(|partition| check(partition).is_ok()) {
        return Ok(());
    }
    Err(partitions.iter().map(|partition| check(partition).and(Err(ErrorCode::OperationNotAttempted))).collect())
}

impl StateMachine for TransactionCoordinator {
    const TOPIC: &'static str = TRANSACTION_STATE_TOPIC;
    type Response = Infallible;
    type Task = Markers;

    fn replay(&mut self, key: &[u8], value: Option<&[u8]>, _: Option<i64>) -> bool {
        TransactionRecord::decode(key, value).map(|record| self.replay(record)).is_ok()
    }

    fn on_loaded(&mut self, now: Now) {
        self.on_loaded(now);
    }

    fn take_effects(&mut self) -> Effects<Self> {
        let logwheel_transactions::Effects { records, markers } = self.take_effects();
        Effects {
            records: records.iter().map(TransactionRecord::encode).collect(),
            responses: Vec::new(),
            tasks: markers,
        }
    }
}
