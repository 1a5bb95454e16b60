//! A client's view of one topic's leaders, refreshed on a side thread when it proves wrong.

use std::{
    collections::BTreeMap,
    thread::{self, JoinHandle},
    time::Duration,
};

use logwheel_protocol::{
    ErrorCode,
    client::{Routes, TopicRoutes},
};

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
    /// Since when each has been missing, and the latest reason.
    outages: BTreeMap<Missing, (Nanos, LoadError)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Missing {
    /// No broker answers, or none names a leader for every partition.
    Routes,
    /// The others go on naming a dead leader until its session ends.
    Leader(i32),
}

impl Router {
    /// Blocks until every partition of the topic has a leader.
    pub fn new(admin: &mut Admin, topic: &str, patience: Duration) -> Result<Self, LoadError> {
        let routes = admin.await_leaders(&[topic.to_owned()], patience)?;
        let endpoint = admin.endpoint().clone();
        Ok(Self { endpoint, routes, stale: false, refresh_after: 0, refreshing: None, outages: BTreeMap::new() })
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

    pub fn reached(&mut self, leader: i32) {
        self.outages.remove(&Missing::Leader(leader));
    }

    pub fn failed_to_reach(&mut self, leader: i32, error: LoadError, now: Nanos) {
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
                let TopicRoutes { name, leaders, .. } = &self.routes.topics[0];
                self.outages.retain(|missing, _| match missing {
                    Missing::Routes => leaders.contains(&None),
                    Missing::Leader(broker) => leaders.contains(&Some(*broker)),
                });
                if let Some(partition) = leaders.iter().position(Option::is_none) {
                    let action = format!("serve partition {partition} of topic {}", name.as_str());
                    self.miss(Missing::Routes, LoadError::refused(action, ErrorCode::LeaderNotAvailable, None), now);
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

    /// Fails once some part of the topic has been out of reach for `patience`.
    pub fn check_outage(&mut self, now: Nanos, patience: Nanos) -> Result<(), LoadError> {
        let overdue = self.outages.extract_if(.., |_, (since, _)| now >= *since + patience).last();
        overdue.map_or(Ok(()), |(_, (_, error))| Err(error))
    }
}
