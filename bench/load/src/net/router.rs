//! A client's view of one topic's leaders, refreshed on a side thread when it proves wrong.

use std::{
    collections::{BTreeMap, BTreeSet},
    thread::{self, JoinHandle},
    time::Duration,
};

use logwheel_protocol::{
    ErrorCode,
    client::{Routes, TopicRoutes},
    messages::MetadataResponse,
};

use super::{Dialed, Endpoint, link::SIDE_THREAD_POLL};
use crate::{
    Admin, LoadError,
    clock::{MILLISECOND, NEVER, Nanos},
};

const REFRESH_BACKOFF: Nanos = 50 * MILLISECOND;

/// How long an outage may last.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    /// While no broker answers.
    pub cluster: Nanos,
    /// While some do, and so may yet replace a leader that is missing.
    pub leader: Nanos,
}

impl Patience {
    pub const fn of(time: Nanos) -> Self {
        Self { cluster: time, leader: time }
    }
}

pub(crate) struct Router {
    endpoint: Endpoint,
    /// Holds exactly one topic.
    routes: Routes,
    stale: bool,
    refresh_after: Nanos,
    refreshing: Option<JoinHandle<Result<MetadataResponse, LoadError>>>,
    refreshes: usize,
    /// By partition, as of the latest refresh.
    leader_epochs: BTreeMap<i32, i32>,
    /// Brokers whose connection was lost, and has not come back.
    suspects: BTreeSet<i32>,
    /// Since when each has been missing, and the latest reason.
    outages: BTreeMap<Missing, (Nanos, LoadError)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Missing {
    /// No broker answers, or none knows the topic.
    Routes,
    /// A partition has no leader.
    Election,
    /// The others go on naming a dead leader until its session ends.
    Leader(i32),
}

impl Router {
    /// Blocks until every partition of the topic has a leader.
    pub fn new(admin: &mut Admin, topic: &str, patience: Duration) -> Result<Self, LoadError> {
        let routes = admin.await_leaders(&[topic.to_owned()], patience)?;
        Ok(Self::starting_with(routes, admin.endpoint().clone()))
    }

    fn starting_with(routes: Routes, endpoint: Endpoint) -> Self {
        let (leader_epochs, suspects, outages) = Default::default();
        let refreshing = None;
        Self {
            endpoint,
            routes,
            stale: false,
            refresh_after: 0,
            refreshing,
            refreshes: 0,
            leader_epochs,
            suspects,
            outages,
        }
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    pub fn routes(&self) -> &Routes {
        &self.routes
    }

    pub fn topic(&self) -> &TopicRoutes {
        &self.routes.topics[0]
    }

    pub fn address(&self, broker: i32) -> Option<String> {
        self.routes.brokers.get(&broker).map(ToString::to_string)
    }

    pub fn dial(&self, leader: i32) -> Result<Dialed, LoadError> {
        self.endpoint.dial(&self.address(leader).expect("leaders are listed among the brokers"))
    }

    /// The given partitions by their leader. Those without one are left out.
    pub fn by_leader(&self, partitions: impl Iterator<Item = usize>) -> BTreeMap<i32, Vec<usize>> {
        let mut led = BTreeMap::<_, Vec<_>>::new();
        for partition in partitions {
            if let Some(Some(leader)) = self.topic().leaders.get(partition) {
                led.entry(*leader).or_default().push(partition);
            }
        }
        led
    }

    pub fn invalidate(&mut self) {
        self.stale = true;
    }

    pub fn lost(&mut self, broker: i32) {
        self.suspects.insert(broker);
        self.invalidate();
    }

    pub fn reached(&mut self, leader: i32) {
        self.suspects.remove(&leader);
        self.outages.remove(&Missing::Leader(leader));
    }

    pub fn failed_to_reach(&mut self, leader: i32, error: LoadError, now: Nanos) {
        self.lost(leader);
        self.miss(Missing::Leader(leader), error, now);
    }

    fn miss(&mut self, missing: Missing, error: LoadError, now: Nanos) {
        let since = self.outages.get(&missing).map_or(now, |(since, _)| *since);
        self.outages.insert(missing, (since, error));
        self.invalidate();
    }

    /// Says whether new routes have come.
    pub fn refresh(&mut self, now: Nanos) -> bool {
        if let Some(thread) = self.refreshing.take_if(|thread| thread.is_finished()) {
            self.refresh_after = now + REFRESH_BACKOFF;
            return self.accept(thread.join().expect("a refresh does not panic"), now);
        }
        if self.stale && self.refreshing.is_none() && now >= self.refresh_after {
            self.stale = false;
            let (endpoint, topic) = (self.endpoint.clone(), self.topic().name.to_string());
            let addresses = self.next_informants();
            self.refreshing = Some(thread::spawn(move || {
                let request = Routes::request(&[topic]).with_allow_auto_topic_creation(false);
                endpoint.dial_any(&addresses)?.call(&request)
            }));
        }
        false
    }

    /// Brokers take turns at being asked first, since one that is cut off from the rest has only old news.
    fn next_informants(&mut self) -> Vec<String> {
        let mut brokers: Vec<_> = self.routes.brokers.iter().collect();
        let first = self.refreshes % brokers.len().max(1);
        self.refreshes += 1;
        brokers.rotate_left(first);
        brokers.sort_by_key(|(broker, _)| self.suspects.contains(broker));
        let known = brokers.into_iter().map(|(_, address)| address.to_string());
        known.chain(self.endpoint.bootstrap.iter().cloned()).collect()
    }

    /// False for an answer that is behind an earlier one, and would lead back to a former leader.
    fn advance_epochs(&mut self, response: &MetadataResponse) -> bool {
        // Epochs start over when a topic is made anew, which only its id shows.
        let same_topic =
            response.topics.iter().filter(|topic| !topic.topic_id.is_nil() && topic.topic_id == self.topic().id);
        let partitions = same_topic.flat_map(|topic| &topic.partitions);
        let epochs: BTreeMap<_, _> =
            partitions.map(|partition| (partition.partition_index, partition.leader_epoch)).collect();
        let is_current = epochs.iter().all(|(partition, epoch)| self.leader_epochs.get(partition) <= Some(epoch));
        if is_current {
            self.leader_epochs = epochs;
        }
        is_current
    }

    fn accept(&mut self, answer: Result<MetadataResponse, LoadError>, now: Nanos) -> bool {
        if answer.as_ref().is_ok_and(|response| !self.advance_epochs(response)) {
            self.outages.remove(&Missing::Routes);
            self.invalidate();
            return false;
        }
        let answer = answer.map(Routes::from);
        let name = self.topic().name.as_str();
        match answer.and_then(|routes| crate::admin::require_topic(&routes, name).map(drop).map(|()| routes)) {
            Ok(routes) => {
                self.routes = routes;
                let TopicRoutes { name, leaders, .. } = &self.routes.topics[0];
                self.outages.retain(|missing, _| match missing {
                    Missing::Routes => false,
                    Missing::Election => leaders.contains(&None),
                    Missing::Leader(broker) => leaders.contains(&Some(*broker)),
                });
                if let Some(partition) = leaders.iter().position(Option::is_none) {
                    let action = format!("serve partition {partition} of topic {}", name.as_str());
                    self.miss(Missing::Election, LoadError::refused(action, ErrorCode::LeaderNotAvailable, None), now);
                }
                true
            }
            Err(error) => {
                self.miss(Missing::Routes, error, now);
                false
            }
        }
    }

    pub fn next_call(&self, now: Nanos) -> Nanos {
        if self.stale || self.refreshing.is_some() { now + SIDE_THREAD_POLL } else { NEVER }
    }

    pub fn check_outage(&mut self, now: Nanos, patience: Patience) -> Result<(), LoadError> {
        let allowed = |missing: &Missing| if *missing == Missing::Routes { patience.cluster } else { patience.leader };
        let overdue = self.outages.extract_if(.., |missing, (since, _)| now >= *since + allowed(missing)).last();
        overdue.map_or(Ok(()), |(_, (_, error))| Err(error))
    }
}

#[cfg(test)]
mod tests {
    use logwheel_protocol::{
        StrBytes,
        messages::{
            BrokerId, TopicName,
            metadata_response::{MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic},
        },
    };

    use super::*;

    const PATIENCE: Patience = Patience { cluster: 3, leader: 100 };

    /// Brokers 1 to 3, each on the port of its id, and one partition.
    fn metadata(leader: i32, epoch: i32) -> MetadataResponse {
        let broker = |id| MetadataResponseBroker::default().with_node_id(BrokerId(id)).with_port(id);
        let partition = MetadataResponsePartition::default().with_leader_id(BrokerId(leader)).with_leader_epoch(epoch);
        let topic = MetadataResponseTopic::default()
            .with_name(Some(TopicName(StrBytes::from_static_str("topic"))))
            .with_topic_id("1".repeat(32).parse().unwrap())
            .with_partitions(vec![partition]);
        MetadataResponse::default().with_brokers([1, 2, 3].map(broker).into()).with_topics(vec![topic])
    }

    fn router() -> Router {
        Router::starting_with(metadata(1, 0).into(), Endpoint::new(""))
    }

    #[test]
    fn an_election_is_given_longer_than_a_silent_cluster() {
        let mut router = router();
        router.failed_to_reach(1, LoadError::Stopped, 0);
        assert!(router.check_outage(50, PATIENCE).is_ok());
        router.accept(Ok(metadata(-1, 1)), 50);
        assert!(router.check_outage(149, PATIENCE).is_ok());
        router.accept(Ok(metadata(2, 2)), 149);
        assert!(router.check_outage(1000, PATIENCE).is_ok());
        router.accept(Err(LoadError::Stopped), 1000);
        assert!(router.check_outage(1003, PATIENCE).is_err());
    }

    #[test]
    fn a_lagging_broker_does_not_bring_a_former_leader_back() {
        let mut router = router();
        assert!(router.accept(Ok(metadata(2, 1)), 0));
        assert!(!router.accept(Ok(metadata(1, 0)), 0));
        assert_eq!((&router.topic().leaders[..], router.stale), (&[Some(2)][..], true));
    }

    #[test]
    fn brokers_are_asked_in_turn_and_a_lost_one_last() {
        let mut router = router();
        router.lost(1);
        let orders = [(); 3].map(|()| router.next_informants().concat());
        assert_eq!(orders, [":2:3:1", ":2:3:1", ":3:2:1"]);
    }
}
