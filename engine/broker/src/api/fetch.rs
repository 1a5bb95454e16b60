//! Fetch. The owning cores find the ranges, and the connection's core sends them. Fetch sessions (KIP-227) are declined, so
//! every request and every response is a full one.

use std::{pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::select;
use logwheel_protocol::{
    ErrorCode, Malformed,
    fetch::{FetchRequest, FetchedPartition, ResponseContext, write_response},
    frame::RequestHeader,
};
use logwheel_replica::{DelayedFetch, Divergence};
use logwheel_runtime::{now, sleep};
use logwheel_security::quota::QuotaKey;

use super::authorization::Resource;
use super::{
    context::RequestContext,
    response::{FileRange, Response},
};
use crate::replicas::{FetchParams, PartitionData};

type PartitionResult = Result<PartitionData, ErrorCode>;

pub(super) async fn handle(context: &RequestContext<'_>, body: Bytes) -> Result<Response, Malformed> {
    let RequestHeader { correlation_id, version, .. } = context.header;
    let mut request = FetchRequest::read(&body, version)?;
    let error = (request.session_epoch > 0).then_some(ErrorCode::FetchSessionIdNotFound);
    let services = context.services;
    // A follower also reads what is not committed, and its offsets count as those of a replica.
    let as_follower =
        request.follower.map(|_| context.authorize(Resource::Cluster).map_err(|_| ErrorCode::TopicAuthorizationFailed));
    let is_broker = |node| services.metadata.with_cache(|cache| cache.image.brokers.contains_key(&node));
    let is_follower = as_follower == Some(Ok(())) && request.follower.is_some_and(|(node, _)| is_broker(node));
    context.client.is_follower.set(is_follower);
    let quotas = &context.client.quotas;
    if is_follower {
        quotas.exempt_request();
    }
    let room = quotas.fetch_room().unwrap_or(usize::MAX);
    if error.is_some() || room == 0 {
        request.topics.clear();
        request.partitions.clear();
    }
    let max_bytes = size(request.max_bytes).min(services.config.max_fetch_bytes).min(room);
    let min_bytes = size(request.min_bytes).min(max_bytes.max(1));
    let max_wait = Duration::from_millis(size(request.max_wait_ms) as u64).min(services.config.max_idle);
    let mut deadline = sleep(max_wait);
    let mut may_wait = !max_wait.is_zero() && (is_follower || !context.should_release_memory);
    let mut results = loop {
        let delayed = may_wait.then(Arc::<DelayedFetch>::default);
        let params = FetchParams {
            follower: request.follower,
            is_read_committed: request.read_committed,
            max_bytes,
            delayed: delayed.clone(),
        };
        let results = quotas.timed(pin!(fetch_partitions(context, &request, as_follower, params))).await;
        let delayed = match delayed {
            Some(delayed) if !can_complete(&results, &request, min_bytes) => delayed,
            _ => break results,
        };
        drop(results);
        select(pin!(delayed.woken()), &mut deadline).await;
        may_wait = deadline.deadline() > now() && !delayed.must_complete();
    };
    apply_size_limits(&mut results, &request, max_bytes);
    if !is_follower {
        count_bytes_out(context, &request, &results);
    }

    let record_bytes = results.iter().flatten().flat_map(|data| &data.records).map(|records| records.length).sum();
    let throttle_time_ms = context.throttle(Some((QuotaKey::ConsumerByteRate, record_bytes)));
    let head =
        ResponseContext { correlation_id, version, read_committed: request.read_committed, error, throttle_time_ms };
    let entries = request.partitions.iter().zip(&results).map(|(asked, result)| (asked.index, describe(result)));
    let mut response = Response::with_usual_capacity();
    let mut places = Vec::new();
    let topics = request.topics.iter().map(|(topic, count)| (topic.borrowed(), *count));
    write_response(&mut response.bytes, head, topics, entries, |place| places.push(place));
    let ranges = results.into_iter().flatten().filter_map(|data| data.records);
    let ranges = ranges.map(|range| {
        let (length, from_memory) = range.split();
        FileRange { file: range.file.file, position: range.position, length, from_memory }
    });
    response.ranges.extend(places.into_iter().zip(ranges));
    Ok(response)
}

fn size(field: i32) -> usize {
    field.max(0) as usize
}

fn describe(result: &PartitionResult) -> Result<FetchedPartition<'_>, ErrorCode> {
    let data = result.as_ref().map_err(|error| *error)?;
    Ok(FetchedPartition {
        high_watermark: data.high_watermark,
        last_stable_offset: data.last_stable_offset,
        aborted_transactions: data.records.as_ref().map_or(&[], |records| &records.aborted_transactions),
        offset_on_all_replicas: data.offset_on_all_replicas,
        log_start_offset: data.log_start_offset,
        diverging: data.divergence.map(Divergence::to_wire),
        record_bytes: data.records.as_ref().map_or(0, |records| records.length),
    })
}

async fn fetch_partitions(
    context: &RequestContext<'_>,
    request: &FetchRequest<'_>,
    as_follower: Option<Result<(), ErrorCode>>,
    params: FetchParams,
) -> Vec<PartitionResult> {
    let services = context.services;
    let cache = services.metadata.cache();
    let topics = request.topics.iter().flat_map(|(topic, count)| {
        let cached = match as_follower {
            Some(authorized) => authorized.and(cache.topic(topic.borrowed())),
            None => context.authorized_topic(&cache, topic.borrowed()),
        };
        std::iter::repeat_n(cached, *count)
    });
    let routed = topics.zip(&request.partitions).map(|(cached, asked)| {
        Ok((cached?.leader_route(asked.index)?.check_leader_epoch(asked.current_leader_epoch)?, *asked))
    });
    services.replicas.fetch(routed, params).await
}

/// A fetch completes once it has `min_bytes`, or at once for an error or a follower that must truncate its log.
fn can_complete(results: &[PartitionResult], request: &FetchRequest<'_>, min_bytes: usize) -> bool {
    let mut available = 0;
    for (result, asked) in results.iter().zip(&request.partitions) {
        let Ok(PartitionData { records, divergence: None, .. }) = result else { return true };
        available += match records {
            // A partition that has more than it may give counts as giving all that it may.
            Some(records) if records.has_more => records.length.max(size(asked.max_bytes)),
            Some(records) => records.length,
            None => 0,
        };
    }
    results.is_empty() || available >= min_bytes
}

/// Applies the limits in the request's order. Only the first partition with data may pass them, by one batch (KIP-74).
fn apply_size_limits(results: &mut [PartitionResult], request: &FetchRequest<'_>, max_bytes: usize) {
    let mut total = 0;
    for (result, asked) in results.iter_mut().zip(&request.partitions) {
        let Ok(data) = result else { continue };
        let room = max_bytes.saturating_sub(total).min(size(asked.max_bytes));
        data.records.take_if(|records| total > 0 && records.first_batch_bytes > room);
        if let Some(records) = &mut data.records {
            records.length = records.length.min(room).max(records.first_batch_bytes);
            total += records.length;
        }
    }
}

/// Only a topic that has given records is looked up, which from version 13 on is by its id.
fn count_bytes_out(context: &RequestContext<'_>, request: &FetchRequest<'_>, results: &[PartitionResult]) {
    let services = context.services;
    let mut results = results.iter();
    for (topic, count) in &request.topics {
        let ranges = results.by_ref().take(*count).flatten().flat_map(|data| &data.records);
        let bytes = ranges.map(|records| records.length).sum();
        if bytes > 0 {
            services.metadata.with_cache(|cache| {
                if let Ok(cached) = cache.topic(topic.borrowed()) {
                    cached.bytes.add_out(services.replicas.core, bytes);
                }
            });
        }
    }
}
