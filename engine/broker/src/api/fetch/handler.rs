//! Answers one fetch: it routes the partitions, waits until there is enough, and writes the response.

use std::{pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::select;
use logwheel_protocol::{
    ErrorCode, Malformed,
    fetch::{FIRST_VERSION_WITH_RACK, FetchPartition, FetchRequest, FetchedPartition, ResponseContext, write_response},
    frame::RequestHeader,
};
use logwheel_replica::{DelayedFetch, Divergence};
use logwheel_runtime::{now, sleep_until};
use logwheel_security::quota::QuotaKey;

use super::size_limits::{apply_size_limits, has_min_bytes, size};
use crate::{
    api::{
        authorization::Resource,
        context::RequestContext,
        fetch_sessions::FetchSession,
        response::{FileRange, Response},
    },
    metadata::{CachedTopic, Throttle, Throttling},
    replicas::{FetchParams, FetchQuery, FetchResult},
};

/// What holds for all of a fetch's partitions.
struct Fetch<'a> {
    context: &'a RequestContext<'a>,
    /// A request that comes as a follower's has this result of its authorisation.
    as_follower: Option<Result<(), ErrorCode>>,
    /// Only a follower's fetch has a throttle.
    throttle: Option<Throttle>,
    follower_step_bytes: Option<usize>,
    /// A client that has used up its quota gets an empty response.
    has_quota: bool,
    params: FetchParams,
    min_bytes: usize,
    max_wait: Duration,
}

pub(in crate::api) async fn handle(context: &RequestContext<'_>, body: Bytes) -> Result<Response, Malformed> {
    let RequestHeader { correlation_id, version, .. } = context.header;
    let mut request = FetchRequest::read(&body, version)?;
    let fetch = Fetch::new(context, &request);
    let sessions = &context.services.fetch_sessions;
    let client = context.client;
    let begun = sessions.begin(&request, version, &client.last_fetch_session, client.is_follower(), fetch.has_quota);
    let (mut session, error) = match begun {
        Ok(session) => (session, None),
        Err(error) => (None, Some(error)),
    };
    let mut results = Vec::new();
    if error.is_none() && fetch.has_quota {
        results = fetch.wait_for_records(&mut request, session.as_deref_mut()).await;
        apply_size_limits(&mut results, &request, fetch.params.max_bytes, fetch.throttle.as_ref());
        if !context.client.is_follower() {
            count_bytes_out(context, &request, &results);
        }
        if let Some(session) = &mut session {
            session.retain_changed_partitions(&mut request, &mut results);
        }
    } else {
        request.topics.clear();
    }

    let record_bytes = results.iter().flatten().flat_map(|data| &data.records).map(|records| records.length).sum();
    let head = ResponseContext {
        correlation_id,
        version,
        read_committed: request.read_committed,
        error,
        session_id: session.map_or(0, |session| session.finish()),
        throttle_time_ms: context.throttle(Some((QuotaKey::ConsumerByteRate, record_bytes))),
    };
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

/// Only a topic that has given records is looked up, which from version 13 on is by its id.
fn count_bytes_out(context: &RequestContext<'_>, request: &FetchRequest<'_>, results: &[FetchResult]) {
    let services = context.services;
    let mut results = results.iter();
    for (topic, count) in &request.topics {
        let ranges = results.by_ref().take(*count).flatten().flat_map(|data| &data.records);
        let bytes = ranges.map(|records| records.length).sum();
        if bytes > 0
            && let Some(topic_id) = services.metadata.topic_id(topic.borrowed())
        {
            services.metrics.topic_bytes.add_out(topic_id, bytes);
        }
    }
}

fn describe(result: &FetchResult) -> Result<FetchedPartition<'_>, ErrorCode> {
    let data = result.as_ref().map_err(|error| *error)?;
    Ok(FetchedPartition {
        high_watermark: data.high_watermark,
        last_stable_offset: data.last_stable_offset,
        aborted_transactions: data.records.as_ref().map_or(&[], |records| &records.aborted_transactions),
        offset_on_all_replicas: data.offset_on_all_replicas,
        log_start_offset: data.log_start_offset,
        diverging: data.divergence.map(Divergence::to_wire),
        preferred_read_replica: data.preferred_read_replica,
        record_bytes: data.records.as_ref().map_or(0, |records| records.length),
    })
}

impl<'a> Fetch<'a> {
    fn new(context: &'a RequestContext<'a>, request: &FetchRequest<'_>) -> Self {
        let services = context.services;
        // A follower also reads what is not committed, and its offsets count as those of a replica.
        let authorize = |_| context.authorize(Resource::Cluster).map_err(|_| ErrorCode::TopicAuthorizationFailed);
        let as_follower = request.follower.map(authorize);
        let is_broker = |node| services.metadata.with_cache(|cache| cache.image.brokers.contains_key(&node));
        let is_follower = as_follower == Some(Ok(())) && request.follower.is_some_and(|(node, _)| is_broker(node));
        context.client.is_follower.set(is_follower);
        let quotas = &context.client.quotas;
        let mut throttle = None;
        if is_follower {
            quotas.exempt_request();
            throttle = services.metadata.with_cache(|cache| cache.throttles.leader.clone());
        }
        let room = quotas.fetch_room().unwrap_or(usize::MAX);
        let max_bytes = size(request.max_bytes).min(services.config.max_fetch_bytes).min(room);
        let cluster = &services.config.cluster;
        let is_in_other_rack =
            !request.rack.is_empty() && cluster.rack.as_deref().map(str::as_bytes) != Some(request.rack);
        // Without a quorum no consumer is redirected: followers would send it back, and a dead follower stays in the ISR.
        let may_redirect = cluster.selects_replica_by_rack
            && request.follower.is_none()
            && is_in_other_rack
            && !services.metadata.may_be_stale();
        let params = FetchParams {
            follower: request.follower,
            is_read_committed: request.read_committed,
            max_bytes,
            consumer_rack: may_redirect.then(|| request.rack.into()),
            delayed: None,
        };
        let may_wait = is_follower || !context.should_release_memory;
        let max_wait = Duration::from_millis(if may_wait { size(request.max_wait_ms) as u64 } else { 0 });
        let min_bytes = size(request.min_bytes).min(max_bytes.max(1));
        Self {
            context,
            as_follower,
            throttle,
            follower_step_bytes: request.throttle_step_bytes,
            has_quota: room > 0,
            params,
            min_bytes,
            max_wait: max_wait.min(services.config.max_idle),
        }
    }

    /// With a session, the request's partitions are replaced by those that the results are for.
    async fn wait_for_records(
        &self,
        request: &mut FetchRequest<'_>,
        mut session: Option<&mut FetchSession>,
    ) -> Vec<FetchResult> {
        let deadline = now() + self.max_wait;
        let mut may_wait = !self.max_wait.is_zero() && (session.is_some() || !request.partitions.is_empty());
        // Consumers read from followers only as far as those know the high watermark.
        let sends_high_watermark_at_once =
            request.follower.is_some() && self.context.services.config.cluster.selects_replica_by_rack;
        if let Some(session) = &mut session
            && session.reads_from_follower
            && self.context.services.metadata.may_be_stale()
        {
            // No watcher is woken when a follower loses touch with the quorum, and it must then send its consumers back.
            session.make_all_due();
        }
        loop {
            let mut params = self.params.clone();
            let delayed = match &mut session {
                Some(session) => Some(session.list_due_partitions(request)),
                None => may_wait.then(|| params.delayed.insert(Arc::default()).clone()),
            };
            let pause = self.throttle.as_ref().map_or(Duration::ZERO, Throttle::pause);
            let fetching = pin!(self.fetch_partitions(request, session.as_deref(), params, !pause.is_zero()));
            let results = self.context.client.quotas.timed(fetching).await;
            let has_new_high_watermark =
                || session.as_deref().is_some_and(|session| session.has_new_high_watermark(&results));
            if !may_wait {
                return results;
            }
            let Some(delayed) = delayed else { return results };
            if has_min_bytes(&results, request, self.min_bytes)
                || (sends_high_watermark_at_once && has_new_high_watermark())
            {
                return results;
            }
            drop(results);
            let wake_at = if pause.is_zero() { deadline } else { deadline.min(now() + pause) };
            select(pin!(delayed.woken()), sleep_until(wake_at)).await;
            may_wait = deadline > now() && !delayed.take_must_complete();
        }
    }

    async fn fetch_partitions(
        &self,
        request: &FetchRequest<'_>,
        session: Option<&FetchSession>,
        params: FetchParams,
        is_throttle_exceeded: bool,
    ) -> Vec<FetchResult> {
        let context = self.context;
        let cache = context.services.metadata.cache();
        let topics = request.topics.iter().flat_map(|(topic, count)| {
            let cached = match self.as_follower {
                Some(authorized) => authorized.and(cache.topic(topic.borrowed())),
                None => context.authorized_topic(&cache, topic.borrowed()),
            };
            std::iter::repeat_n(cached, *count)
        });
        let may_read_follower = request.follower.is_none() && context.header.version >= FIRST_VERSION_WITH_RACK;
        let mut watchers = session.into_iter().flat_map(FetchSession::watchers);
        let routed = topics.zip(&request.partitions).map(|(cached, asked)| {
            let watcher = watchers.next();
            let cached = cached?;
            let route = if may_read_follower {
                cached.replica_route(asked.index)?
            } else {
                cached.leader_route(asked.index)?
            };
            Ok((
                route.check_leader_epoch(asked.current_leader_epoch)?,
                self.query(cached, *asked, watcher, is_throttle_exceeded),
            ))
        });
        context.services.replicas.fetch(routed, params).await
    }

    fn query(
        &self,
        cached: &CachedTopic,
        mut asked: FetchPartition,
        watcher: Option<Arc<DelayedFetch>>,
        is_throttle_exceeded: bool,
    ) -> FetchQuery {
        let mut throttling = Throttling::None;
        let mut step_bytes = None;
        if let Some((follower, _)) = self.params.follower {
            let is_in_isr = cached.partition(asked.index).is_ok_and(|state| state.isr.contains(&follower));
            if self.throttle.is_some() {
                throttling = cached.throttled_as_leader.throttling(asked.index, is_in_isr);
            }
            let is_limited = throttling == Throttling::Limited;
            let of_leader = if is_limited { self.throttle.as_ref().map(Throttle::step_bytes) } else { None };
            let of_follower = if is_in_isr { None } else { self.follower_step_bytes };
            step_bytes = of_leader.into_iter().chain(of_follower).min();
        }
        asked.max_bytes = size(asked.max_bytes).min(step_bytes.unwrap_or(usize::MAX)) as i32;
        FetchQuery {
            asked,
            watcher,
            throttling,
            step_bytes,
            may_read: !is_throttle_exceeded || throttling != Throttling::Limited,
        }
    }
}
