//! The topics that one core is creating because clients have asked for their metadata.

use std::{
    cell::{Cell, RefCell},
    collections::HashSet,
    time::{Duration, Instant},
};

use logwheel_cluster::Rejection;
use logwheel_protocol::ErrorCode;
use logwheel_runtime::now;

/// A core creates at most this many topics at a time. Any other is created when its client asks again.
const MAX_IN_FLIGHT: usize = 1_000;
/// Clients ask several times a second for a topic that cannot be created.
const WARNING_INTERVAL: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(crate) struct AutoCreations {
    in_flight: RefCell<HashSet<String>>,
    warned_at: Cell<Option<Instant>>,
}

impl AutoCreations {
    /// Returns whether the caller should create the topic.
    pub fn begin(&self, name: &str) -> bool {
        let mut in_flight = self.in_flight.borrow_mut();
        in_flight.len() < MAX_IN_FLIGHT && in_flight.insert(name.to_owned())
    }

    /// The client is only told that the topic is unknown, so the log must say why.
    pub fn finish(&self, name: &str, rejection: Option<Rejection>) {
        self.in_flight.borrow_mut().remove(name);
        if let Some(rejection) = rejection
            && rejection.code != ErrorCode::TopicAlreadyExists
            && self.warned_at.get().is_none_or(|time| time + WARNING_INTERVAL < now())
        {
            self.warned_at.set(Some(now()));
            tracing::warn!(topic = name, "cannot create a topic that a client has asked for. {}", rejection.message);
        }
    }
}
