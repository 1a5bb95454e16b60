//! Bounds the connections that have not logged in yet.
//!
//! If the newest were turned away, silent strangers could keep everyone out. So the address that has the most gives up its oldest.
//! It does that for a connection of its own only once the oldest has had time to log in, or a crowd of honest clients would end
//! each other's logins.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures_channel::oneshot;

const GRACE_PERIOD: Duration = Duration::from_secs(1);

pub struct PendingLogins {
    limit: usize,
    state: Mutex<State>,
}

/// Connections are numbered as they come, so an address's oldest is its first.
type OfAddress = BTreeMap<u64, (Instant, oneshot::Sender<()>)>;

#[derive(Default)]
struct State {
    admitted: u64,
    count: usize,
    by_address: BTreeMap<IpAddr, OfAddress>,
}

/// A connection counts as pending until this is dropped.
pub struct PendingLogin {
    all: Arc<PendingLogins>,
    address: IpAddr,
    number: u64,
    eviction: oneshot::Receiver<()>,
}

impl PendingLogins {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, state: Mutex::default() })
    }

    /// Returns `None` for a connection that is to be closed.
    pub fn admit(self: &Arc<Self>, address: IpAddr, now: Instant) -> Option<PendingLogin> {
        let state = &mut *self.state.lock().unwrap();
        if state.count >= self.limit {
            let own_count = state.by_address.get(&address).map_or(0, OfAddress::len);
            let oldest = state
                .by_address
                .iter()
                .filter_map(|(address, all)| Some((*address, all.len(), all.first_key_value()?)));
            let (busiest_address, count, (&number, (since, _))) =
                oldest.max_by_key(|(_, count, (number, _))| (*count, !**number))?;
            if count <= own_count + 1 && now < *since + GRACE_PERIOD {
                return None;
            }
            state.remove(busiest_address, number);
        }
        let (evict, eviction) = oneshot::channel();
        state.admitted += 1;
        state.count += 1;
        state.by_address.entry(address).or_default().insert(state.admitted, (now, evict));
        Some(PendingLogin { all: self.clone(), address, number: state.admitted, eviction })
    }
}

impl State {
    fn remove(&mut self, address: IpAddr, number: u64) {
        let of_address = self.by_address.entry(address).or_default();
        self.count -= usize::from(of_address.remove(&number).is_some());
        if of_address.is_empty() {
            self.by_address.remove(&address);
        }
    }
}

impl PendingLogin {
    /// Returns once a newer connection has taken this one's place.
    pub async fn until_evicted(&mut self) {
        let _ = (&mut self.eviction).await;
    }
}

impl Drop for PendingLogin {
    fn drop(&mut self) {
        self.all.state.lock().unwrap().remove(self.address, self.number);
    }
}
