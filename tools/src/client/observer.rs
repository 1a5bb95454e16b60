//! What librdkafka tells of a consumer's rebalances, commits and errors.

use std::{
    sync::{Mutex, MutexGuard},
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use rdkafka::{
    ClientContext, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance},
    error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code},
};

use crate::output::warn;

const WARNING_INTERVAL: Duration = Duration::from_secs(30);
const PATIENCE_WITH_JOIN: Duration = Duration::from_secs(10);
const PATIENCE_WITH_OFFSETS: Duration = Duration::from_secs(10);

pub struct Observer {
    /// Where a partition starts that the group has no offset for. `None` if that is not to be committed.
    first_offset: Option<Offset>,
    observed: Mutex<Observed>,
}

#[derive(Default)]
pub struct Observed {
    pub joins: u32,
    pub joining: Duration,
    pub joining_since: Option<Instant>,
    /// The library's words for the error that the next poll returns.
    reason: Option<String>,
    last_warning: Option<Instant>,
    /// Found before an assignment takes effect, and stored after.
    starts: Option<TopicPartitionList>,
    pub commit_failure: Option<KafkaError>,
}

impl Observer {
    pub fn new(first_offset: Option<Offset>) -> Self {
        Self { first_offset, observed: Mutex::default() }
    }

    pub fn observed(&self) -> MutexGuard<'_, Observed> {
        self.observed.lock().expect("nothing panics under this lock")
    }

    /// The library waits for a coordinator without a word.
    pub fn note_silence(&self) {
        let mut observed = self.observed();
        if observed.joining_since.is_some_and(|since| since.elapsed() >= PATIENCE_WITH_JOIN)
            && observed.last_warning.is_none_or(|then| then.elapsed() >= WARNING_INTERVAL)
        {
            observed.last_warning = Some(Instant::now());
            warn("still joining the group: it is rebalancing, or its coordinator is not available");
        }
    }

    /// Warns of what the library recovers from, and fails on the rest.
    pub fn judge(&self, error: &KafkaError) -> Result<()> {
        let mut observed = self.observed();
        let reason = observed.reason.take().unwrap_or_else(|| error.to_string());
        let KafkaError::MessageConsumption(
            Code::AllBrokersDown
            | Code::BrokerTransportFailure
            | Code::Resolve
            | Code::OperationTimedOut
            | Code::RequestTimedOut
            | Code::PollExceeded
            | Code::NotCoordinator
            | Code::CoordinatorNotAvailable
            | Code::CoordinatorLoadInProgress
            | Code::LeaderNotAvailable,
        ) = error
        else {
            bail!("cannot consume: {reason}");
        };
        if observed.last_warning.is_none_or(|then| then.elapsed() >= WARNING_INTERVAL) {
            observed.last_warning = Some(Instant::now());
            warn(format_args!("{reason}\n  Trying again."));
        }
        Ok(())
    }
}

/// Java commits where it started even if no record has come, so that its next run gets what was sent in between.
/// librdkafka commits only what it has read. So the start is looked up here, and written into the assignment.
fn pin_starts(
    consumer: &BaseConsumer<Observer>,
    assigned: &TopicPartitionList,
    first: Offset,
) -> KafkaResult<TopicPartitionList> {
    let mut unknown = TopicPartitionList::new();
    for entry in consumer.committed_offsets(assigned.clone(), PATIENCE_WITH_OFFSETS)?.elements() {
        if entry.error().map(|()| entry.offset())? == Offset::Invalid {
            unknown.add_partition_offset(entry.topic(), entry.partition(), first)?;
        }
    }
    if unknown.count() == 0 {
        return Ok(unknown);
    }
    let starts = consumer.offsets_for_times(unknown, PATIENCE_WITH_OFFSETS)?;
    for start in starts.elements() {
        start.error()?;
        if let Some(mut entry) = assigned.find_partition(start.topic(), start.partition()) {
            entry.set_offset(start.offset())?;
        }
    }
    Ok(starts)
}

fn warn_of_unpinned(error: KafkaError) {
    warn(format_args!("a new partition's offset will be committed only once a record has come: {error}"));
}

impl ClientContext for Observer {
    fn error(&self, _: KafkaError, reason: &str) {
        self.observed().reason = Some(reason.to_owned());
    }
}

impl ConsumerContext for Observer {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if let (Rebalance::Assign(assigned), Some(first)) = (rebalance, self.first_offset)
            && assigned.count() > 0
        {
            self.observed().starts = pin_starts(consumer, assigned, first).map_err(warn_of_unpinned).ok();
        }
    }

    fn post_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let mut observed = self.observed();
        if let Some(starts) = observed.starts.take().filter(|starts| starts.count() > 0) {
            consumer.store_offsets(&starts).unwrap_or_else(warn_of_unpinned);
        }
        if !matches!(rebalance, Rebalance::Assign(_)) {
            observed.joining_since.get_or_insert_with(Instant::now);
        } else if let Some(since) = observed.joining_since.take() {
            observed.joins += 1;
            observed.joining += since.elapsed();
        }
    }

    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        if result != Err(KafkaError::ConsumerCommit(Code::NoOffset)) {
            self.observed().commit_failure = result.err();
        }
    }
}
