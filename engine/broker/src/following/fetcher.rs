//! Fetches from one leader, for as long as the same partitions follow it in the same epochs.

use std::{
    io,
    pin::pin,
    rc::Rc,
    time::{Duration, Instant},
};

use futures_channel::oneshot;
use futures_util::{
    StreamExt,
    future::{Either, select},
    stream,
};
use logwheel_cluster::{Address, BrokerEpoch, NodeId};
use logwheel_protocol::{
    ErrorCode, error_name,
    messages::{
        BrokerId, FetchRequest, FetchResponse,
        fetch_request::{FetchPartition, FetchTopic, ReplicaState},
        fetch_response::PartitionData,
    },
};
use logwheel_runtime::{now, sleep, sleep_until, timeout};

use super::{Errand, link::Link};
use crate::{catalog::Route, partition::Partition, shard::Shard};

/// Pauses double from the shortest to the longest. Most errors mean only that the leader has not seen the image yet.
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const REPLY_PATIENCE: Duration = Duration::from_secs(10);
const APPENDS_AT_ONCE: usize = 32;

pub(super) struct Fetcher {
    shard: &'static Shard,
    leader: NodeId,
    address: Address,
    broker_epoch: BrokerEpoch,
    /// In the order of asking. A reply may fill up, so those that got records go to the back.
    followers: Vec<Follower>,
}

struct Follower {
    route: Route,
    partition: Rc<Partition>,
    pause: Duration,
    resting_until: Option<Instant>,
    was_fed: bool,
}

fn longer(pause: Duration) -> Duration {
    (2 * pause).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}

/// True once for a failure that lasts.
fn becomes_news(pause: Duration) -> bool {
    pause < LONGEST_PAUSE && longer(pause) == LONGEST_PAUSE
}

impl Fetcher {
    pub fn new(shard: &'static Shard, leader: NodeId, errand: &Errand) -> Self {
        let follower = |route: &Route| {
            let partition = shard.replica(route.key)?;
            Some(Follower { route: *route, partition, pause: Duration::ZERO, resting_until: None, was_fed: false })
        };
        let broker_epoch = shard.catalog().image.brokers[&shard.config.node_id].epoch;
        let followers = errand.routes.iter().filter_map(follower).collect();
        Self { shard, leader, address: errand.address.clone(), broker_epoch, followers }
    }

    /// Once it is no longer `wanted` it begins no write, and finishes those that it has begun. Its successor waits for them.
    pub async fn run(mut self, mut wanted: oneshot::Sender<()>) {
        for follower in &self.followers {
            follower.partition.until_written().await;
        }
        let (mut link, mut pause) = (None, Duration::ZERO);
        loop {
            // A log that has failed must not ask, or its leader would take it to be in sync.
            self.followers.retain(|follower| follower.partition.log.is_writable());
            if self.followers.is_empty() {
                return;
            }
            let request = self.next_request();
            let outcome = match select(wanted.cancellation(), pin!(self.exchange(&mut link, &request, pause))).await {
                Either::Left(_) => return,
                Either::Right((outcome, _)) => outcome,
            };
            match outcome {
                Ok(response) => {
                    pause = Duration::ZERO;
                    self.take_in(response, &wanted).await;
                }
                Err(error) => {
                    if becomes_news(pause) {
                        tracing::warn!(leader = self.leader, address = %self.address, %error, "cannot fetch from a leader");
                    }
                    (link, pause) = (None, longer(pause));
                }
            }
        }
    }

    fn request(&self) -> FetchRequest {
        let state = ReplicaState::default().with_replica_id(BrokerId(self.shard.config.node_id));
        FetchRequest::default()
            .with_replica_state(state.with_replica_epoch(self.broker_epoch))
            .with_min_bytes(1)
            .with_max_bytes(self.shard.config.cluster.fetch_response_bytes)
    }

    fn next_request(&mut self) -> FetchRequest {
        let (config, mut topics) = (&self.shard.config.cluster, Vec::<FetchTopic>::new());
        self.followers.sort_by_key(|follower| follower.was_fed);
        for follower in &mut self.followers {
            follower.resting_until.take_if(|time| *time <= now());
            follower.was_fed = false;
        }
        for Follower { route, partition, .. } in
            self.followers.iter().filter(|follower| follower.resting_until.is_none())
        {
            let entry = partition.with_history(|history| {
                FetchPartition::default()
                    .with_partition(route.key.index)
                    .with_current_leader_epoch(route.leader_epoch)
                    .with_fetch_offset(history.offsets.end)
                    .with_last_fetched_epoch(history.last_epoch().unwrap_or(-1))
                    .with_log_start_offset(history.offsets.start)
                    .with_partition_max_bytes(config.fetch_partition_bytes)
            });
            match topics.last_mut().filter(|topic| topic.topic_id == route.key.topic_id) {
                Some(topic) => topic.partitions.push(entry),
                None => {
                    topics.push(FetchTopic::default().with_topic_id(route.key.topic_id).with_partitions(vec![entry]))
                }
            }
        }
        let wait = self.end_of_first_rest().map_or(config.fetch_wait, |time| config.fetch_wait.min(time - now()));
        self.request().with_max_wait_ms(wait.as_millis() as i32 + 1).with_topics(topics)
    }

    fn end_of_first_rest(&self) -> Option<Instant> {
        self.followers.iter().filter_map(|follower| follower.resting_until).min()
    }

    async fn exchange(
        &self,
        link: &mut Option<Link>,
        request: &FetchRequest,
        pause: Duration,
    ) -> io::Result<FetchResponse> {
        if let Some(time) = self.end_of_first_rest().filter(|_| request.topics.is_empty()) {
            sleep_until(time).await;
            return Ok(FetchResponse::default());
        }
        let exchange = async {
            if link.is_none() {
                sleep(pause).await;
                // A small request always gets in, and tells the leader to let this connection's larger ones in too.
                link.insert(Link::dial(self.address.clone()).await?).fetch(&self.request()).await?;
            }
            link.as_mut().expect("it has been dialled").fetch(request).await
        };
        timeout(self.shard.config.cluster.fetch_wait + REPLY_PATIENCE, exchange).await.ok_or(io::ErrorKind::TimedOut)?
    }

    /// A leader answers in the order of asking.
    async fn take_in(&mut self, response: FetchResponse, wanted: &oneshot::Sender<()>) {
        let (leader, address) = (self.leader, &self.address);
        let asked = self.followers.iter_mut().filter(|follower| follower.resting_until.is_none());
        let answers = asked.zip(response.responses.into_iter().flat_map(|topic| topic.partitions));
        let take = async |(follower, answer): (&mut Follower, PartitionData)| {
            follower.was_fed = answer.records.as_ref().is_some_and(|records| !records.is_empty());
            if answer.error_code == 0 && follower.partition.copy(follower.route.leader_epoch, &answer).await {
                follower.pause = Duration::ZERO;
            } else {
                if let Some(error) =
                    ErrorCode::try_from_code(answer.error_code).filter(|_| becomes_news(follower.pause))
                {
                    let (folder, error) = (follower.partition.log.directory().display(), error_name(error));
                    tracing::warn!(%folder, leader, %address, %error, "the leader refuses this follower");
                }
                follower.pause = longer(follower.pause);
                follower.resting_until = Some(now() + follower.pause);
            }
        };
        stream::iter(answers.take_while(|_| !wanted.is_canceled())).for_each_concurrent(APPENDS_AT_ONCE, take).await;
    }
}
