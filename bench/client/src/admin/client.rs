//! Sends each admin call to the broker that can answer it, and retries while the cluster is changing.

use std::{
    collections::HashMap,
    thread,
    time::{Duration, Instant},
};

use logwheel_protocol::{
    ErrorCode,
    client::{BrokerAddress, Routes},
};

use crate::{
    error::{ClientError, Result},
    find_coordinator::{KeyType, find_coordinator},
    net::{BlockingConnection, Endpoint},
    requests::milliseconds,
};

/// By default a call waits this long for an election, or for a coordinator that is loading.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// This timeout is short, because a broker that the cluster names but that cannot be reached is more often
/// misconfigured than about to be replaced.
const UNREACHABLE_TIMEOUT: Duration = Duration::from_secs(2);
/// How long all brokers together may take to learn of a change that the controller has made.
const PROPAGATION_TIMEOUT: Duration = Duration::from_secs(2);
const SLOW_RETRY: Duration = Duration::from_secs(3);

pub struct Admin {
    endpoint: Endpoint,
    /// The open connections, oldest first.
    connections: Vec<BlockingConnection>,
    /// The brokers and the controller, as of the latest Metadata response.
    routes: Option<Routes>,
    /// The brokers' last known addresses are kept after `routes` is dropped, in case no bootstrap broker answers.
    known_addresses: Vec<String>,
    /// The id and address of the coordinator of each group and each transactional id.
    coordinators: HashMap<(KeyType, String), (i32, BrokerAddress)>,
    timeout: Duration,
    on_slow_retry: Option<fn(&ClientError, Duration)>,
}

/// The broker that a call must go to.
#[derive(Clone, Copy)]
pub(super) enum Destination<'a> {
    Any,
    Controller,
    Broker(i32),
    Coordinator(&'a str),
    TransactionCoordinator(&'a str),
}

/// The state of one call's retries.
pub(super) struct Retries {
    start: Instant,
    timeout: Duration,
    /// This error is retried, though it is final for other calls.
    also_on: Option<ErrorCode>,
    is_reported: bool,
}

impl Retries {
    pub fn within(timeout: Duration) -> Self {
        Self { start: Instant::now(), timeout, also_on: None, is_reported: false }
    }

    /// Also retries UNKNOWN_TOPIC_OR_PARTITION, for a topic that is being created.
    pub fn awaiting_topics(timeout: Duration) -> Self {
        Self::also_on(ErrorCode::UnknownTopicOrPartition, timeout)
    }

    pub fn also_on(code: ErrorCode, timeout: Duration) -> Self {
        Self { also_on: Some(code), ..Self::within(timeout) }
    }
}

impl Admin {
    pub fn connect(endpoint: &Endpoint) -> Result<Self> {
        Ok(Self {
            connections: vec![endpoint.dial_any(&endpoint.bootstrap)?],
            endpoint: endpoint.clone(),
            routes: None,
            known_addresses: Vec::new(),
            coordinators: HashMap::new(),
            timeout: DEFAULT_TIMEOUT,
            on_slow_retry: None,
        })
    }

    /// Sets how long a call is retried, and how long a broker may work on it. Zero turns retries off.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets a function that is called once for each call that has been failing for a few seconds. It gets the error,
    /// and the time after which the call will be given up.
    pub fn on_slow_retry(self, report: fn(&ClientError, Duration)) -> Self {
        Self { on_slow_retry: Some(report), ..self }
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Returns the congestion control that the client's sockets really use.
    pub fn tcp_congestion(&self) -> Option<String> {
        rustix::net::sockopt::tcp_congestion(self.connections.first()?.stream.socket()).ok()
    }

    /// Returns the ids of the brokers that are up.
    pub fn brokers(&mut self) -> Result<Vec<i32>> {
        self.retry(|admin| Ok(admin.routes()?.brokers.keys().copied().collect()))
    }

    /// Returns the id and address of a group's coordinator.
    pub fn coordinator(&mut self, group: &str) -> Result<(i32, BrokerAddress)> {
        self.retry(|admin| admin.find_coordinator(KeyType::Group, group))
    }

    /// Runs `call` on the connection to a group's coordinator, again if that moves or is still loading.
    pub(crate) fn call_coordinator<T>(
        &mut self,
        group: &str,
        call: impl FnMut(&mut BlockingConnection) -> Result<T>,
    ) -> Result<T> {
        self.call(Destination::Coordinator(group), call)
    }

    pub(super) fn timeout(&self) -> Duration {
        self.timeout
    }

    pub(super) fn timeout_ms(&self) -> i32 {
        milliseconds(self.timeout)
    }

    /// Runs `call` on the destination's connection. It may run several times, and on several brokers.
    pub(super) fn call<T>(
        &mut self,
        destination: Destination<'_>,
        mut call: impl FnMut(&mut BlockingConnection) -> Result<T>,
    ) -> Result<T> {
        self.retry(|admin| call(admin.connection(destination)?))
    }

    /// Asks the controller for a change that it refuses with `already_made` once it has been made. An attempt whose
    /// answer was lost may have made it, so on a retry that error counts as success.
    pub(super) fn change_once(
        &mut self,
        already_made: ErrorCode,
        mut call: impl FnMut(&mut BlockingConnection) -> Result<()>,
    ) -> Result<()> {
        let mut is_retry = false;
        self.call(Destination::Controller, |broker| match (call(broker), std::mem::replace(&mut is_retry, true)) {
            (Err(error), true) if error.code() == Some(already_made) => Ok(()),
            (result, _) => result,
        })
    }

    pub(super) fn retry<T>(&mut self, attempt: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        self.retry_with(Retries::within(self.timeout), attempt)
    }

    /// Repeats an attempt, with fresh metadata, while it fails with a transient error.
    pub(super) fn retry_with<T>(
        &mut self,
        mut retries: Retries,
        mut attempt: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<T> {
        loop {
            match attempt(self) {
                Ok(answer) => return Ok(answer),
                Err(error) => self.prepare_retry(error, &mut retries)?,
            }
        }
    }

    /// Backs off before the next attempt, or returns the error if there is to be none.
    fn prepare_retry(&mut self, error: ClientError, retries: &mut Retries) -> Result<()> {
        let timeout = match &error {
            ClientError::Refused { code, .. } if retries.also_on == Some(*code) => retries.timeout,
            ClientError::Refused { code: ErrorCode::UnknownTopicOrPartition, .. } => return Err(error),
            ClientError::Refused { code, .. } if code.is_retriable() => retries.timeout,
            ClientError::Unreachable { address, .. } => {
                self.connections.retain(|connection| connection.address != *address);
                retries.timeout.min(UNREACHABLE_TIMEOUT)
            }
            _ => return Err(error),
        };
        // Even if this call gives up, the next must not go to the same broker without asking.
        self.routes = None;
        self.coordinators.clear();
        let elapsed = retries.start.elapsed();
        if elapsed >= timeout {
            return Err(error);
        }
        if let Some(report) = self.on_slow_retry
            && elapsed >= SLOW_RETRY
            && !retries.is_reported
        {
            retries.is_reported = true;
            report(&error, timeout);
        }
        back_off(elapsed);
        Ok(())
    }

    /// Waits until each of the brokers shows a change. Brokers learn of a change after the controller has answered,
    /// and a script's next command is quicker than they are. The change has been made by then, so a broker that fails
    /// or stays behind is no error.
    pub(super) fn await_propagation(
        &mut self,
        brokers: &[i32],
        has_changed: &dyn Fn(&mut BlockingConnection) -> Result<bool>,
    ) {
        let start = Instant::now();
        for broker in brokers {
            while start.elapsed() < PROPAGATION_TIMEOUT
                && matches!(self.connection(Destination::Broker(*broker)).and_then(has_changed), Ok(false))
            {
                back_off(start.elapsed());
            }
        }
    }

    /// Asks any broker for the topics' metadata, once, and remembers the brokers that it lists.
    pub(super) fn fetch_routes(&mut self, topics: &[String], may_create: bool) -> Result<Routes> {
        let request = Routes::request(topics).with_allow_auto_topic_creation(may_create);
        let routes = Routes::from(self.connection(Destination::Any)?.call(&request)?);
        self.remember(Routes { brokers: routes.brokers.clone(), controller: routes.controller, topics: Vec::new() });
        Ok(routes)
    }

    fn routes(&mut self) -> Result<&Routes> {
        if self.routes.is_none() {
            self.fetch_routes(&[], true)?;
        }
        Ok(self.routes.as_ref().expect("they have just been fetched"))
    }

    pub(super) fn remember(&mut self, routes: Routes) {
        self.known_addresses = routes.brokers.values().map(ToString::to_string).collect();
        self.routes = Some(routes);
    }

    pub(super) fn find_transaction_coordinator(&mut self, id: &str) -> Result<(i32, BrokerAddress)> {
        self.find_coordinator(KeyType::TransactionalId, id)
    }

    fn find_coordinator(&mut self, key_type: KeyType, key: &str) -> Result<(i32, BrokerAddress)> {
        if let Some(known) = self.coordinators.get(&(key_type, key.to_owned())) {
            return Ok(known.clone());
        }
        let found = find_coordinator(self.connection(Destination::Any)?, key_type, key)?;
        self.coordinators.insert((key_type, key.to_owned()), found.clone());
        Ok(found)
    }

    fn address_of(&mut self, broker: i32) -> Result<BrokerAddress> {
        let brokers = &self.routes()?.brokers;
        brokers.get(&broker).cloned().ok_or_else(|| {
            let up: Vec<_> = brokers.keys().map(i32::to_string).collect();
            ClientError::NotFound(format!("broker {broker} is not among those that are up: {}", up.join(", ")))
        })
    }

    pub(super) fn connection(&mut self, destination: Destination<'_>) -> Result<&mut BlockingConnection> {
        let address = match destination {
            Destination::Any => None,
            Destination::Controller => self.routes().map(|routes| routes.brokers.get(&routes.controller).cloned())?,
            Destination::Broker(id) => Some(self.address_of(id)?),
            Destination::Coordinator(group) => Some(self.find_coordinator(KeyType::Group, group)?.1),
            Destination::TransactionCoordinator(id) => Some(self.find_transaction_coordinator(id)?.1),
        };
        let address = address.map(|address| address.to_string());
        let is_wanted = |open: &BlockingConnection| address.as_ref().is_none_or(|address| open.address == *address);
        if let Some(index) = self.connections.iter().position(is_wanted) {
            return Ok(&mut self.connections[index]);
        }
        let connection = match &address {
            Some(address) => self.endpoint.dial(address)?,
            None => (self.endpoint.dial_any(&self.endpoint.bootstrap))
                .or_else(|error| self.endpoint.dial_any(&self.known_addresses).map_err(|_| error))?,
        };
        Ok(self.connections.push_mut(connection))
    }
}

/// Sleeps for a time that grows with how long the caller has waited.
fn back_off(waited: Duration) {
    thread::sleep((waited / 4).clamp(Duration::from_millis(2), Duration::from_millis(500)));
}
