//! The quorum's leader promises not to fence a broker within a session of the heartbeat that it last answered.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

#[derive(Clone, Copy)]
pub(super) struct Lease {
    /// The heartbeat was sent at this [`uptime`].
    pub renewed_at: Duration,
    /// The leader's image had this offset then.
    pub offset: u64,
    /// This is the leader's timeout, since the leader ends the session and this node's own may differ.
    pub session_timeout: Duration,
}

/// The session runs on the leader's host, so unlike `Instant` this clock also counts the time that this host is suspended.
pub(super) fn uptime() -> Duration {
    clock_gettime(ClockId::Boottime).try_into().expect("the time since boot is not negative")
}

impl Lease {
    pub fn is_valid(&self) -> bool {
        uptime().saturating_sub(self.renewed_at) <= self.session_timeout / 2
    }
}
