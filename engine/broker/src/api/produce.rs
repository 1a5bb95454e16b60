//! Produce. Batches are validated on the connection's core, while they are in its cache, and then go to their
//! partitions' cores in one message each.

use std::{
    borrow::Cow,
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use bytes::{Buf, BytesMut};
use futures_channel::oneshot;
use futures_util::FutureExt;
use logwheel_protocol::{
    Codec, ErrorCode, Malformed, TopicRef,
    batch::{Batch, ProduceError, ValidationConfig},
    frame::RequestHeader,
    produce::{AppendInfo, FIRST_VERSION_WITH_ZSTD, ProduceRequest, write_response},
};
use logwheel_replica::{
    Acks, AppendOrigin, Verification,
    sequencing::{AppendFailure, Attempt},
};
use logwheel_runtime::yield_if_due;
use smallvec::SmallVec;

use super::authorization::Resource;
use super::{
    context::{ClientConnection, RequestContext, Services},
    fields::is_internal,
    transactions::verify_batches,
};
use crate::{
    clock::now_ms,
    metadata::{CachedTopic, Route},
    replicas::{ByCore, ProduceResults, ProduceWaiters},
};

/// After this many bytes, or any compressed batch, validation looks whether the core has other work.
const BYTES_BETWEEN_YIELDS: usize = 1 << 20;

/// A request whose batches are on their way to their logs.
pub(crate) struct PendingProduce {
    header: RequestHeader,
    arrival: Instant,
    expects_response: bool,
    pub(super) throttle_time_ms: i32,
    /// Each topic comes with its number of entries in `partitions`.
    topics: SmallVec<[(TopicRef<Box<str>>, usize); 1]>,
    partitions: SmallVec<[PartitionEntry; 1]>,
    /// Each core that has been sent batches returns their results in one message.
    awaited: SmallVec<[oneshot::Receiver<ProduceResults>; 1]>,
}

/// A batch that was sent with `acks=0` has been rejected, and closing the connection is the only way to say so.
pub(crate) struct RejectedWithoutAcks;

struct PartitionEntry {
    index: i32,
    batch_bytes: u32,
    /// Only an idempotent producer's batch has an attempt.
    attempt: Option<Attempt>,
    result: Result<AppendInfo, Failure>,
}

enum Failure {
    /// The batch did not get past this core.
    Invalid(ProduceError),
    Append(AppendFailure),
}

struct RoutedBatch {
    route: Route,
    batch: Batch<BytesMut>,
    verification: Option<Verification>,
    place_in_request: usize,
}

pub(super) async fn handle(
    context: &RequestContext<'_>,
    mut body: BytesMut,
    mut reserve: impl FnMut(usize),
) -> Result<PendingProduce, Malformed> {
    let RequestContext { services, client, header, .. } = *context;
    let ProduceRequest { transactional_id, acks, timeout_ms, topics, partitions } =
        ProduceRequest::read(&body, header.version)?;
    let transactional_id = transactional_id.map(Cow::into_owned);
    let mut pending = PendingProduce {
        header,
        arrival: logwheel_runtime::now(),
        expects_response: acks != 0,
        throttle_time_ms: 0,
        topics: SmallVec::new(),
        partitions: SmallVec::with_capacity(partitions.len()),
        awaited: SmallVec::new(),
    };
    let authorized = transactional_id.as_ref().map_or(Ok(()), |id| context.authorize(Resource::TransactionalId(id)));
    let cache = services.metadata.cache();
    let mut found_topics = SmallVec::<[_; 1]>::new();
    for (topic, count) in topics {
        let topic = topic.borrowed();
        let cached = authorized.and_then(|()| context.authorized_topic(&cache, topic).map(AsRef::as_ref));
        pending.topics.push((topic.map_name(Box::from), count));
        found_topics.push(if (-1..=1).contains(&acks) { cached } else { Err(ErrorCode::InvalidRequiredAcks) });
    }

    let now_ms = now_ms();
    let mut by_core = ByCore::<SmallVec<[RoutedBatch; 1]>>::default();
    let mut transactional = Vec::new();
    let mut consumed = 0;
    let mut yielded_at = 0;
    let mut growth_allowed = services.config.max_decompressed_bytes;
    let targets = pending.topics.iter().zip(found_topics);
    let targets = targets.flat_map(|((topic, count), cached)| std::iter::repeat_n((topic.borrowed(), cached), *count));
    for (place_in_request, ((topic, cached), partition)) in targets.zip(partitions).enumerate() {
        body.advance(partition.records.start - consumed);
        let records = body.split_to(partition.records.len());
        consumed = partition.records.end;
        let unchecked = Batch::new(&records[..]);
        let is_compressed = unchecked.is_some_and(|batch| batch.codec() != Some(Codec::None));
        let attempt = unchecked.and_then(|batch| Some(Attempt::new(topic, partition.index, batch.producer()?)));
        let validated = validate(context, cached, partition.index, records, now_ms).and_then(|(route, batch)| {
            // A topic's own compression.type can make a batch far larger than it came.
            let growth = batch.size().saturating_sub(partition.records.len());
            let message = "The request grows past batch.max.decompressed.bytes.";
            growth_allowed =
                growth_allowed.checked_sub(growth).ok_or(ProduceError::new(ErrorCode::MessageTooLarge, message))?;
            reserve(growth);
            Ok((route, batch))
        });
        let failure = match validated {
            Ok((route, batch)) => {
                if let Some(unseen) =
                    attempt.and_then(|attempt| client.rejected_batches.borrow().unseen_before(attempt))
                {
                    services.replicas.send(route.core, move |owner| owner.expect_sequence(route.key, unseen));
                }
                let routed = RoutedBatch { route, batch, verification: None, place_in_request };
                if routed.batch.is_transactional() {
                    transactional.push(routed);
                } else {
                    by_core.push(route.core, routed);
                }
                // The owning core's result replaces this one, unless the broker stops first.
                Failure::Append(ErrorCode::NotLeaderOrFollower.into())
            }
            Err(error) => {
                if let Some(attempt) = attempt
                    && matches!(error.code, ErrorCode::UnknownTopicOrPartition | ErrorCode::UnknownTopicId)
                {
                    client.rejected_batches.borrow_mut().record_unseen(attempt);
                }
                Failure::Invalid(error)
            }
        };
        let batch_bytes = partition.records.len() as u32;
        pending.partitions.push(PartitionEntry { index: partition.index, batch_bytes, attempt, result: Err(failure) });
        if is_compressed || consumed - yielded_at > BYTES_BETWEEN_YIELDS {
            yielded_at = consumed;
            yield_if_due().await;
        }
    }

    if !transactional.is_empty() {
        // The connection's next request waits for this, so none of its batches can overtake these.
        let batches = transactional.iter().map(|routed| (routed.route, &routed.batch)).collect();
        let verified = Box::pin(verify_batches(context, transactional_id, batches)).await;
        for (routed, verification) in transactional.into_iter().zip(verified) {
            match verification {
                Ok(verification) => by_core.push(routed.route.core, RoutedBatch { verification, ..routed }),
                Err(code) => pending.partitions[routed.place_in_request].result = Err(Failure::Append(code.into())),
            }
        }
    }

    let deadline = pending.arrival + Duration::from_millis(timeout_ms.max(0) as u64);
    let acks = if acks == -1 { Acks::All { deadline } } else { Acks::Leader };
    for (core, batches) in by_core.0 {
        pending.awaited.push(send_to_owner(services, core, batches, acks, now_ms));
    }
    Ok(pending)
}

fn validate(
    context: &RequestContext<'_>,
    cached: Result<&CachedTopic, ErrorCode>,
    index: i32,
    records: BytesMut,
    now_ms: i64,
) -> Result<(Route, Batch<BytesMut>), ProduceError> {
    let cached = cached?;
    // A follower is routed to as well, since it must know of the batches that it rejects in case it comes to lead.
    let route = cached.local_replica(index)?.route;
    if is_internal(&cached.topic.name) {
        return Err(ProduceError::new(ErrorCode::InvalidTopicException, "Clients cannot write to an internal topic."));
    }
    let config =
        ValidationConfig { allow_zstd: context.header.version >= FIRST_VERSION_WITH_ZSTD, ..cached.config.validation };
    Ok((route, context.services.validator.borrow_mut().validate(records, &config, now_ms)?))
}

fn send_to_owner(
    services: &Services,
    core: usize,
    batches: SmallVec<[RoutedBatch; 1]>,
    acks: Acks,
    now_ms: i64,
) -> oneshot::Receiver<ProduceResults> {
    let Services { metrics, replicas, .. } = services;
    if core == replicas.core { &metrics.local_batches } else { &metrics.remote_batches }.add(batches.len());
    let (destination, results) = oneshot::channel();
    replicas.send(core, move |owner| {
        let waiters = ProduceWaiters::new(batches.len(), destination);
        let prefetcher = owner.prefetcher(batches.iter().map(|routed| routed.route.key));
        for (index, RoutedBatch { route, batch, verification, place_in_request }) in batches.into_iter().enumerate() {
            prefetcher.prefetch_after(index);
            let waiter = waiters.waiter_for(place_in_request, &batch);
            owner.append(route, batch, AppendOrigin::Client(verification), acks, waiter, now_ms);
        }
    });
    results
}

impl PendingProduce {
    pub fn batch_count(&self) -> usize {
        self.partitions.len()
    }

    pub fn poll_complete(&mut self, context: &mut Context<'_>) -> Poll<()> {
        while let Some(results) = self.awaited.last_mut() {
            let results = ready!(results.poll_unpin(context));
            self.take_results(results.unwrap_or_default());
        }
        Poll::Ready(())
    }

    pub fn is_complete(&mut self) -> bool {
        while let Some(Ok(Some(results))) = self.awaited.last_mut().map(oneshot::Receiver::try_recv) {
            self.take_results(results);
        }
        self.awaited.is_empty()
    }

    fn take_results(&mut self, results: ProduceResults) {
        self.awaited.pop();
        for (place, result) in results {
            self.partitions[place].result = result.map_err(Failure::Append);
        }
    }

    fn count_bytes_in(&self, services: &Services) {
        let mut entries = self.partitions.iter();
        for (topic, count) in &self.topics {
            let accepted = entries.by_ref().take(*count).filter(|entry| entry.result.is_ok());
            let bytes = accepted.map(|entry| entry.batch_bytes as usize).sum();
            if bytes > 0
                && let Some(topic_id) = services.metadata.topic_id(topic.borrowed())
            {
                services.metrics.topic_bytes.add_in(topic_id, bytes);
            }
        }
    }

    /// A connection must do this for its requests in their order, since each result bears on the next one's error codes.
    pub fn write_response(
        self,
        services: &Services,
        client: &ClientConnection,
        out: &mut BytesMut,
    ) -> Result<(), RejectedWithoutAcks> {
        services.metrics.record_request(self.header.api.key, self.arrival);
        self.count_bytes_in(services);
        let mut rejected_batches = client.rejected_batches.borrow_mut();
        let mut results = SmallVec::<[_; 1]>::with_capacity(self.partitions.len());
        for PartitionEntry { index, attempt, result, .. } in self.partitions {
            if let (Ok(_), Some(attempt)) = (&result, attempt) {
                rejected_batches.record_accepted(attempt);
            }
            let result = result.map_err(|failure| match failure {
                Failure::Append(failure) => rejected_batches.record_rejected(attempt, failure).into(),
                Failure::Invalid(error) => {
                    rejected_batches.record_rejected(attempt, error.code.into());
                    error
                }
            });
            if let Err(error) = &result {
                services.metrics.record_rejected_batch(error.code);
            }
            results.push((index, result));
        }
        if self.expects_response {
            let topics = self.topics.iter().map(|(topic, count)| (topic.borrowed(), *count));
            let partitions = results.iter().map(|(index, result)| (*index, result));
            write_response(
                out,
                self.header.correlation_id,
                self.header.version,
                self.throttle_time_ms,
                topics,
                partitions,
            );
        } else if results.iter().any(|(_, result)| result.is_err()) {
            return Err(RejectedWithoutAcks);
        }
        Ok(())
    }
}
