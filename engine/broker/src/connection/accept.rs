//! Takes in connections, as far as the limits allow, and deals them out to the cores in turn.

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_lock::{Semaphore, SemaphoreGuardArc};
use logwheel_runtime::{Listener, sleep, spawn};

use super::serve_connection;
use crate::shard::Shard;

/// Out of descriptors, a new try fails at once until something closes.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Counts the connections of all listeners.
pub(crate) struct Doorway {
    places: Arc<Semaphore>,
    max_per_address: usize,
    by_address: Mutex<HashMap<IpAddr, usize>>,
}

/// One connection's place, which is free again when this is dropped.
struct Place {
    doorway: Arc<Doorway>,
    address: IpAddr,
    _place: SemaphoreGuardArc,
}

impl Doorway {
    pub fn new(max_connections: usize, max_per_address: usize) -> Arc<Self> {
        Arc::new(Self {
            places: Arc::new(Semaphore::new(max_connections)),
            max_per_address,
            by_address: Mutex::default(),
        })
    }

    /// As in Kafka, a connection past the limit for its address is closed, and one past the total waits.
    async fn admit(self: &Arc<Self>, address: IpAddr) -> Option<Place> {
        let place = match self.places.try_acquire_arc() {
            Some(place) => place,
            None => {
                tracing::debug!("new connections wait, at the limit of max.connections or of open files");
                self.places.acquire_arc().await
            }
        };
        let place = Place { doorway: self.clone(), address, _place: place };
        let count = *self.by_address.lock().unwrap().entry(address).and_modify(|count| *count += 1).or_insert(1);
        (count <= self.max_per_address).then_some(place)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut by_address = self.doorway.by_address.lock().unwrap();
        match by_address.get_mut(&self.address) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(by_address.remove(&self.address)),
        }
    }
}

/// `number` is the listener's place in the config.
pub(crate) async fn accept_connections(
    shard: &'static Shard,
    listener: Listener,
    number: usize,
    doorway: Arc<Doorway>,
) {
    let mut is_failing = false;
    for core in (0..shard.cores.count()).cycle() {
        let stream = match listener.accept().await {
            Ok(stream) => stream,
            Err(error) => {
                if !std::mem::replace(&mut is_failing, true) {
                    tracing::warn!(%error, "cannot accept connections for now");
                }
                sleep(RETRY_PAUSE).await;
                continue;
            }
        };
        is_failing = false;
        let Ok(peer) = stream.peer_addr() else { continue };
        let Some(place) = doorway.admit(peer.ip().to_canonical()).await else {
            tracing::warn!(%peer, "connection closed: its address has max.connections.per.ip already");
            continue;
        };
        shard.send(core, move |shard| {
            spawn(async move {
                shard.counters.connections.update(|count| count + 1);
                serve_connection(shard, stream, peer, number).await;
                shard.counters.connections.update(|count| count - 1);
                drop(place);
            });
        });
    }
}
