//! Fetches from one leader, one request at a time, for as long as any partition follows it.

use std::{
    future::pending,
    io,
    pin::pin,
    rc::Rc,
    time::{Duration, Instant},
};

use bytes::Buf;
use futures_util::{
    StreamExt,
    future::{Either, select},
    stream,
};
use logwheel_cluster::{Address, BrokerEpoch, NodeId};
use logwheel_protocol::{
    ErrorCode, error_name,
    fetch::{FIRST_VERSION_WITH_REPLICA_STATE, OFFSET_ON_ALL_REPLICAS_TAG, THROTTLE_STEP_TAG},
    messages::{BrokerId, FetchRequest, FetchResponse, fetch_request::ReplicaState, fetch_response::PartitionData},
};
use logwheel_replica::{Divergence, LeaderResponse};
use logwheel_runtime::{now, sleep, timeout};

use super::{
    assignment::{Backoff, FetcherAssignment},
    session::{Asked, FollowerSession},
};
use crate::{
    config::BrokerConfig,
    metadata::{MetadataCache, MetadataView, PartitionKey, Throttle, Throttling},
    peers::PeerConnection,
    replicas::partition::Partition,
};

const CONCURRENT_APPENDS: usize = 32;
const MIN_SHORT_POLL: Duration = Duration::from_millis(5);
/// Naming a partition in a request costs both brokers about a microsecond. Requests that are unlikely to bring records are
/// spaced by this much for each, so that they leave most of a core to the partitions that are being opened.
const SPACING_PER_PARTITION: Duration = Duration::from_micros(10);

pub(super) struct FetchLoop {
    pub config: &'static BrokerConfig,
    pub metadata: &'static MetadataView,
    pub broker_epoch: BrokerEpoch,
    pub leader: NodeId,
    pub address: Address,
    pub assignment: Rc<FetcherAssignment>,
}

struct Round {
    request: FetchRequest,
    /// A new partition must not wait for the end of a long poll, so it interrupts one. While partitions keep coming, that
    /// would starve the others, so the polls are then short and run to their end.
    is_long_poll: bool,
    has_partitions: bool,
}

/// A partition that the leader has named in its response.
struct Answered<'a> {
    partition: Rc<Partition>,
    asked: Asked,
    answer: &'a PartitionData,
}

impl FetchLoop {
    pub async fn run(self) {
        let mut connection = None;
        let mut session = FollowerSession::default();
        let mut backoff = Backoff::default();
        loop {
            let round = self.next_round(&mut session);
            let stopped = self.assignment.changed.until(|| self.assignment.is_stopped.get());
            let outcome = match select(pin!(stopped), pin!(self.exchange(&mut connection, &round))).await {
                Either::Left(_) => return,
                Either::Right((outcome, _)) => outcome,
            };
            match outcome {
                Ok(response) => {
                    backoff = Backoff::default();
                    self.process_response(&session, &response).await;
                    session.on_response(response.session_id);
                }
                Err(error) => {
                    connection = None;
                    session.restart();
                    if error.kind() == io::ErrorKind::Interrupted {
                        continue;
                    }
                    if backoff.increase() {
                        tracing::warn!(leader = self.leader, address = %self.address, %error, "cannot fetch from a leader");
                    }
                    timeout(backoff.0, self.until_new_partitions()).await;
                }
            }
        }
    }

    async fn until_new_partitions(&self) {
        self.assignment.changed.until(|| self.assignment.has_new_partitions.get()).await;
    }

    fn empty_request(&self) -> FetchRequest {
        let state = ReplicaState::default().with_replica_id(BrokerId(self.config.node_id));
        FetchRequest::default()
            .with_replica_state(state.with_replica_epoch(self.broker_epoch))
            .with_min_bytes(1)
            .with_max_bytes(self.config.cluster.fetch_response_bytes)
    }

    fn throttling(&self, cache: &MetadataCache, key: PartitionKey) -> Throttling {
        if cache.throttles.follower.is_none() {
            return Throttling::None;
        }
        let Some(replica) = cache.local_replica(key) else { return Throttling::None };
        replica.cached.throttled_as_follower.throttling(key.index, replica.state.isr.contains(&self.config.node_id))
    }

    fn next_round(&self, session: &mut FollowerSession) -> Round {
        let mut request = self.empty_request();
        session.begin_request(&mut request);
        let mut partitions = self.assignment.partitions.borrow_mut();
        let mut due = Vec::from_iter(self.assignment.due.borrow_mut().drain());
        if !session.is_established() {
            due = partitions.keys().copied().collect();
        }
        let cache = self.metadata.cache();
        let throttle = cache.throttles.follower.as_ref();
        let throttled_until = throttle.map(Throttle::pause).filter(|pause| !pause.is_zero()).map(|pause| now() + pause);
        if let Some(throttle) = throttle {
            let step = (throttle.step_bytes() as u64).to_be_bytes();
            request.unknown_tagged_fields.insert(THROTTLE_STEP_TAG as i32, step.to_vec().into());
        }
        let mut first_retry: Option<Instant> = None;
        for key in &due {
            let Some(followed) = partitions.get_mut(key) else {
                session.forget(&mut request, *key);
                continue;
            };
            followed.delayed_until.take_if(|time| *time <= now());
            let leader_epoch = followed.leader_epoch;
            let position = followed.partition.replica.fetch_position(leader_epoch);
            if position.is_none() && followed.delayed_until.is_none() {
                followed.delay();
            }
            let is_limited = self.throttling(&cache, *key) == Throttling::Limited;
            let delayed_until = followed.delayed_until.max(if is_limited { throttled_until } else { None });
            let log_start_offset = followed.partition.replica.durable_log_start_offset();
            if delayed_until.is_some() || is_limited || log_start_offset < followed.leader_log_start_offset {
                self.assignment.mark_due(*key);
            }
            let (Some(position), None) = (position, delayed_until) else {
                session.forget(&mut request, *key);
                first_retry = first_retry.into_iter().chain(delayed_until).min();
                continue;
            };
            let max_bytes = self.config.cluster.fetch_partition_bytes;
            session.ask(&mut request, *key, Asked { leader_epoch, position, log_start_offset, max_bytes });
        }
        let is_long_poll = !self.assignment.has_new_partitions.replace(false);
        let mut wait = self.config.cluster.fetch_wait;
        if !is_long_poll {
            wait = wait.min(MIN_SHORT_POLL + SPACING_PER_PARTITION * due.len() as u32);
        }
        if let Some(time) = first_retry {
            wait = wait.min(time.saturating_duration_since(now()));
        }
        request.max_wait_ms = wait.as_millis() as i32 + 1;
        Round { request, is_long_poll, has_partitions: !session.is_empty() }
    }

    /// Fails with `Interrupted` if a new partition cuts a long poll short.
    async fn exchange(&self, connection: &mut Option<PeerConnection>, round: &Round) -> io::Result<FetchResponse> {
        if !round.has_partitions {
            timeout(Duration::from_millis(round.request.max_wait_ms as u64), self.until_new_partitions()).await;
            return Ok(FetchResponse::default());
        }
        let max_silence = self.config.cluster.fetch_wait + self.config.cluster.fetch_socket_timeout;
        if connection.is_none() {
            let security = self.config.security_between_brokers();
            let connecting =
                timeout(max_silence, PeerConnection::connect(self.address.clone(), security, "logwheel-follower"));
            let connected = connection.insert(connecting.await.ok_or(io::ErrorKind::TimedOut)??);
            // A small request always gets in, and tells the leader to let this connection's larger ones in too.
            connected.call(&self.empty_request(), FIRST_VERSION_WITH_REPLICA_STATE, max_silence, pending()).await?;
        }
        let interruption =
            async { if round.is_long_poll { self.until_new_partitions().await } else { pending().await } };
        connection
            .as_mut()
            .expect("it has been connected")
            .call(&round.request, FIRST_VERSION_WITH_REPLICA_STATE, max_silence, interruption)
            .await
    }

    async fn process_response(&self, session: &FollowerSession, response: &FetchResponse) {
        let mut answered = Vec::new();
        for topic in &response.responses {
            for answer in &topic.partitions {
                let key = PartitionKey { topic_id: topic.topic_id, index: answer.partition_index };
                if let Some((asked, followed)) = session.asked(key).zip(self.assignment.partitions.borrow().get(&key)) {
                    answered.push(Answered { partition: followed.partition.clone(), asked, answer });
                }
            }
        }
        let has_records =
            answered.iter().any(|one| one.answer.records.as_ref().is_some_and(|records| !records.is_empty()));
        let has_errors = answered.iter().any(|one| one.answer.error_code != 0);
        stream::iter(&answered).for_each_concurrent(CONCURRENT_APPENDS, |one| self.process_partition(one)).await;
        // The next request reports the records as durable, and all partitions share the journal write that makes them so.
        for Answered { partition, asked, .. } in &answered {
            partition.until_fetched_is_journaled(asked.leader_epoch).await;
        }
        // A leader answers at once for a partition that it is still opening.
        if has_errors && !has_records {
            sleep(SPACING_PER_PARTITION * answered.len() as u32).await;
        }
    }

    async fn process_partition(&self, Answered { partition, asked, answer }: &Answered<'_>) {
        let &Asked { leader_epoch, position, .. } = asked;
        let key = partition.key();
        let on_all_replicas = answer.unknown_tagged_fields.get(&(OFFSET_ON_ALL_REPLICAS_TAG as i32));
        let response = LeaderResponse {
            offset_on_all_replicas: on_all_replicas.and_then(|field| field.clone().try_get_i64().ok()).unwrap_or(0),
            high_watermark: answer.high_watermark,
            log_start_offset: answer.log_start_offset,
            divergence: Divergence::from_wire(answer.diverging_epoch.epoch, answer.diverging_epoch.end_offset),
            records: answer.records.clone().unwrap_or_default(),
        };
        let error = ErrorCode::try_from_code(answer.error_code);
        self.metadata.with_cache(|cache| {
            if let Some(throttle) = &cache.throttles.follower {
                throttle.count(self.throttling(cache, key), response.records.len());
            }
        });
        let is_processed =
            error.is_none() && partition.process_leader_response(leader_epoch, position, &response).await;

        self.assignment.mark_due(key);
        let mut partitions = self.assignment.partitions.borrow_mut();
        // The partition may have been given another leader or epoch meanwhile.
        let Some(followed) = partitions.get_mut(&key).filter(|followed| followed.leader_epoch == leader_epoch) else {
            return;
        };
        if is_processed {
            followed.backoff = Backoff::default();
            followed.leader_log_start_offset = response.log_start_offset;
        } else if followed.delay()
            && let Some(error) = error
        {
            let directory = partition.replica.directory().display();
            let error = error_name(error);
            tracing::warn!(%directory, leader = self.leader, address = %self.address, %error, "the leader refuses this follower");
        }
        if !response.records.is_empty() {
            partitions.to_back(&key);
        }
    }
}
