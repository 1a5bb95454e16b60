//! Takes each call to the broker that can answer it, and asks again while the cluster is changing.

use std::{
    collections::{BTreeMap, HashMap, hash_map::Entry},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use logwheel_load::{Dialed, Endpoint, LoadError};
use logwheel_protocol::{
    ErrorCode, StrBytes,
    client::{BrokerAddress, Routes},
    messages::FindCoordinatorRequest,
};

use crate::{
    failure::wrong_call,
    output::{joined, warn},
};

/// For an election, or a coordinator that is loading.
const PATIENCE: Duration = Duration::from_secs(30);
/// A broker that the cluster names but that cannot be reached is more often misconfigured than about to be replaced.
const PATIENCE_WITH_UNREACHABLE: Duration = Duration::from_secs(2);
const PATIENCE_WITH_STALE_VIEWS: Duration = Duration::from_secs(2);
const LONGEST_SILENCE: Duration = Duration::from_secs(3);

pub struct Cluster {
    endpoint: Endpoint,
    /// By address.
    connections: HashMap<String, Dialed>,
    routes: Option<Routes>,
    coordinators: HashMap<String, (i32, BrokerAddress)>,
}

#[derive(Clone, Copy)]
pub enum To<'a> {
    Any,
    Controller,
    Broker(i32),
    Coordinator(&'a str),
}

impl Cluster {
    /// How long a broker may work on a request.
    pub const TIMEOUT_MS: i32 = PATIENCE.as_millis() as i32;

    pub fn connect(endpoint: Endpoint) -> Result<Self> {
        let mut cluster = Self { endpoint, connections: HashMap::new(), routes: None, coordinators: HashMap::new() };
        match cluster.connection(To::Any) {
            Ok(_) => Ok(cluster),
            Err(error) if matches!(error.downcast_ref(), Some(LoadError::Invalid(_))) => Err(wrong_call(error)),
            Err(error) => Err(error),
        }
    }

    /// `call` may run several times, and on several brokers. It turns error codes into errors with [`check`].
    pub fn ask<T>(&mut self, to: To<'_>, mut call: impl FnMut(&mut Dialed) -> Result<T>) -> Result<T> {
        self.persist(|cluster| call(cluster.connection(to)?))
    }

    /// Repeats, with fresh routes, an attempt that failed for a reason that may pass.
    pub(super) fn persist<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let (start, mut has_warned) = (Instant::now(), false);
        loop {
            let error = match attempt(self) {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let patience = match error.downcast_ref() {
                Some(LoadError::Refused { code: ErrorCode::UnknownTopicOrPartition, .. }) => return Err(error),
                Some(LoadError::Refused { code, .. }) if code.is_retriable() => PATIENCE,
                Some(LoadError::Unreachable { address, .. }) => {
                    self.connections.remove(address);
                    PATIENCE_WITH_UNREACHABLE
                }
                _ => return Err(error),
            };
            if start.elapsed() >= patience {
                return Err(error);
            }
            if start.elapsed() >= LONGEST_SILENCE && !std::mem::replace(&mut has_warned, true) {
                warn(format_args!("{error}\n  Trying again for up to {patience:?}."));
            }
            self.routes = None;
            self.coordinators.clear();
            pause(start);
        }
    }

    /// Brokers learn of a change after the controller has answered, and a script's next command is quicker than they
    /// are. The change has been made by now, so a broker that fails or stays behind is no error.
    pub fn await_view(&mut self, brokers: &[i32], mut has_changed: impl FnMut(&mut Dialed) -> Result<bool>) {
        let start = Instant::now();
        for broker in brokers {
            while start.elapsed() < PATIENCE_WITH_STALE_VIEWS
                && matches!(self.connection(To::Broker(*broker)).and_then(&mut has_changed), Ok(false))
            {
                pause(start);
            }
        }
    }

    pub fn brokers(&mut self) -> Result<Vec<i32>> {
        self.persist(|cluster| Ok(cluster.routes()?.brokers.keys().copied().collect()))
    }

    pub fn coordinator(&mut self, group: &str) -> Result<(i32, BrokerAddress)> {
        self.persist(|cluster| cluster.find_coordinator(group))
    }

    fn routes(&mut self) -> Result<&Routes> {
        let routes = match self.routes.take() {
            Some(routes) => routes,
            None => self.connection(To::Any)?.call(&Routes::request(&[]))?.into(),
        };
        Ok(self.routes.insert(routes))
    }

    fn find_coordinator(&mut self, group: &str) -> Result<(i32, BrokerAddress)> {
        if let Some(known) = self.coordinators.get(group) {
            return Ok(known.clone());
        }
        let broker = self.connection(To::Any)?;
        let (code, id, host, port) = if broker.session.version::<FindCoordinatorRequest>()? >= 4 {
            let response = broker.call(&FindCoordinatorRequest::default().with_coordinator_keys(vec![text(group)]))?;
            let found = response.coordinators.into_iter().next().context("the broker named no coordinator")?;
            (found.error_code, found.node_id, found.host, found.port)
        } else {
            let found = broker.call(&FindCoordinatorRequest::default().with_key(text(group)))?;
            (found.error_code, found.node_id, found.host, found.port)
        };
        check(code, None, format_args!("find the coordinator of group '{group}'"))?;
        let found = (id.0, BrokerAddress { host: host.to_string(), port });
        self.coordinators.insert(group.to_owned(), found.clone());
        Ok(found)
    }

    pub(super) fn connection(&mut self, to: To<'_>) -> Result<&mut Dialed> {
        let address = match to {
            To::Any => None,
            To::Controller => self.routes().map(|routes| routes.brokers.get(&routes.controller).cloned())?,
            To::Broker(id) => Some(address_of(id, &self.routes()?.brokers)?),
            To::Coordinator(group) => Some(self.find_coordinator(group)?.1),
        };
        let Some(address) = address else {
            if self.connections.is_empty() {
                let dialed = self.endpoint.dial_any(&self.endpoint.bootstrap)?;
                self.connections.insert(dialed.address.clone(), dialed);
            }
            return Ok(self.connections.values_mut().next().expect("there is a connection by now"));
        };
        Ok(match self.connections.entry(address.to_string()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(place) => {
                let dialed = self.endpoint.dial(place.key())?;
                place.insert(dialed)
            }
        })
    }
}

fn address_of(id: i32, brokers: &BTreeMap<i32, BrokerAddress>) -> Result<BrokerAddress> {
    let missing = || format!("broker {id} is not among those that are up: {}", joined(brokers.keys(), ", "));
    brokers.get(&id).cloned().with_context(missing)
}

/// Longer, the longer the wait has been.
fn pause(since: Instant) {
    thread::sleep((since.elapsed() / 4).clamp(Duration::from_millis(2), Duration::from_millis(500)));
}

/// `action` completes "the broker refused to".
pub fn check(code: i16, message: Option<&str>, action: impl ToString) -> Result<()> {
    let refusal = |code| Err(LoadError::refused(action.to_string(), code, message).into());
    ErrorCode::try_from_code(code).map_or(Ok(()), refusal)
}

pub fn refusal_code<T>(result: &Result<T>) -> Option<ErrorCode> {
    match result.as_ref().err()?.downcast_ref()? {
        LoadError::Refused { code, .. } => Some(*code),
        _ => None,
    }
}

/// A string, a topic's name or a group's id for a request.
pub fn text<T: From<StrBytes>>(string: &str) -> T {
    StrBytes::from_string(string.to_owned()).into()
}
