//! A client's view of one topic's leaders, refreshed on a side thread when it proves wrong.

use std::{
    collections::BTreeMap,
    thread::{self, JoinHandle},
    time::Duration,
};

use logwheel_protocol::client::{Routes, TopicRoutes};

use super::{Dialed, Endpoint, link::SIDE_THREAD_POLL};
use crate::{
    Admin, LoadError,
    clock::{MILLISECOND, NEVER, Nanos},
};

const REFRESH_BACKOFF: Nanos = 50 * MILLISECOND;

pub(crate) struct Router {
    endpoint: Endpoint,
    /// Holds exactly one topic.
    routes: Routes,
    stale: bool,
    refresh_after: Nanos,
    refreshing: Option<JoinHandle<Result<Routes, LoadError>>>,
    /// Since when no broker has answered, and the latest reason.
    outage: Option<(Nanos, LoadError)>,
}

impl Router {
    /// Blocks until every partition of the topic has a leader.
    pub fn new(admin: &mut Admin, topic: &str, patience: Duration) -> Result<Self, LoadError> {
        let routes = admin.await_leaders(&[topic.to_owned()], patience)?;
        let endpoint = admin.endpoint().clone();
        Ok(Self { endpoint, routes, stale: false, refresh_after: 0, refreshing: None, outage: None })
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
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

    /// Says whether new routes have come.
    pub fn refresh(&mut self, now: Nanos) -> bool {
        if let Some(thread) = self.refreshing.take_if(|thread| thread.is_finished()) {
            self.refresh_after = now + REFRESH_BACKOFF;
            return self.accept(thread.join().expect("a refresh does not panic"), now);
        }
        if self.stale && self.refreshing.is_none() && now >= self.refresh_after {
            self.stale = false;
            let (endpoint, topic) = (self.endpoint.clone(), self.topic().name.to_string());
            let known = self.routes.brokers.values().map(ToString::to_string);
            let addresses: Vec<_> = known.chain(endpoint.bootstrap.iter().cloned()).collect();
            self.refreshing = Some(thread::spawn(move || {
                let request = Routes::request(&[topic]).with_allow_auto_topic_creation(false);
                Ok(endpoint.dial_any(&addresses)?.call(&request)?.into())
            }));
        }
        false
    }

    fn accept(&mut self, answer: Result<Routes, LoadError>, now: Nanos) -> bool {
        let name = self.topic().name.as_str();
        match answer.and_then(|routes| crate::admin::require_topic(&routes, name).map(drop).map(|()| routes)) {
            Ok(routes) => {
                self.routes = routes;
                self.stale |= self.topic().leaders.contains(&None);
                self.outage = None;
                true
            }
            Err(error) => {
                self.stale = true;
                self.outage = Some((self.outage.as_ref().map_or(now, |(since, _)| *since), error));
                false
            }
        }
    }

    pub fn next_call(&self, now: Nanos) -> Nanos {
        if self.stale || self.refreshing.is_some() { now + SIDE_THREAD_POLL } else { NEVER }
    }

    /// Fails once no broker has known the topic for `patience`.
    pub fn check_outage(&mut self, now: Nanos, patience: Nanos) -> Result<(), LoadError> {
        self.outage.take_if(|(since, _)| now >= *since + patience).map_or(Ok(()), |(_, error)| Err(error))
    }
}
