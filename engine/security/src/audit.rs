//! Counts failed logins and refusals, and logs them at a rate that strangers cannot raise.

use std::{
    fmt::Display,
    net::IpAddr,
    sync::Mutex,
    time::{Duration, Instant},
};

use crate::acl::{Operation, ResourceType};

const LINES_PER_INTERVAL: u32 = 10;
const INTERVAL: Duration = Duration::from_secs(1);

static FAILED_LOGINS: Events = Events::new();
static REFUSALS: Events = Events::new();
static OWN_FAILED_LOGINS: Events = Events::new();

struct Events(Mutex<State>);

struct State {
    count: u64,
    count_at_last_line: u64,
    interval_end: Option<Instant>,
    lines_left: u32,
}

impl Events {
    const fn new() -> Self {
        Self(Mutex::new(State { count: 0, count_at_last_line: 0, interval_end: None, lines_left: 0 }))
    }

    /// If the event may be logged, this returns how many before it were not.
    fn record(&self) -> Option<u64> {
        let now = Instant::now();
        let state = &mut *self.0.lock().unwrap();
        state.count += 1;
        if state.interval_end.is_none_or(|end| now >= end) {
            state.interval_end = Some(now + INTERVAL);
            state.lines_left = LINES_PER_INTERVAL;
        }
        state.lines_left = state.lines_left.checked_sub(1)?;
        Some(state.count - 1 - std::mem::replace(&mut state.count_at_last_line, state.count))
    }
}

pub fn record_failed_login(listener: &str, peer: IpAddr, reason: &dyn Display) {
    if let Some(not_logged) = FAILED_LOGINS.record() {
        tracing::warn!(listener, %peer, %reason, not_logged, "login failed");
    }
}

pub fn record_refusal(principal: &str, peer: IpAddr, operation: Operation, resource: (ResourceType, &str)) {
    if let Some(not_logged) = REFUSALS.record() {
        let principal = format!("{principal:.200}");
        let name = format!("{:.200}", resource.1);
        tracing::warn!(?principal, %peer, ?operation, resource = ?resource.0, ?name, not_logged, "refused by the ACLs");
    }
}

pub fn record_own_failed_login(node: &dyn Display, reason: &dyn Display) {
    if OWN_FAILED_LOGINS.record().is_some() {
        tracing::warn!(%node, %reason, "cannot log in to another node");
    }
}

pub fn failed_logins() -> u64 {
    FAILED_LOGINS.0.lock().unwrap().count
}

pub fn refusals() -> u64 {
    REFUSALS.0.lock().unwrap().count
}
