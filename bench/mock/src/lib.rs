//! Kafka brokers in memory and on loopback that misbehave on request. For tests of the load generator,
//! and to answer what the bare loop does not.

mod log;
mod serve;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Condvar, Mutex, MutexGuard},
    thread,
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use logwheel_protocol::ErrorCode;

use crate::log::Log;

/// What happens to one produce request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Delay(Duration),
    Refuse(ErrorCode),
    /// The connection closes before the batches are stored.
    LoseRequest,
    /// The connection closes after the batches are stored.
    LoseReply,
    /// Each partition passes to the next broker.
    MoveLeaders,
    /// These three strike once in all, in the first batch of several records that they meet, and are not reported.
    DropRecord,
    DoubleRecord,
    SwapRecords,
}

/// Stops serving when dropped.
pub struct Cluster(Arc<Shared>);

type Faults = Box<dyn Fn(u64) -> Option<Fault> + Send + Sync>;

struct Shared {
    addresses: Vec<SocketAddr>,
    default_partitions: usize,
    faults: Faults,
    state: Mutex<State>,
    appended: Condvar,
}

#[derive(Default)]
struct State {
    topics: BTreeMap<String, Vec<Log>>,
    produce_requests: u64,
    producers: i64,
    leader_moves: usize,
    has_tampered: bool,
    stopped_brokers: BTreeSet<usize>,
}

/// A stored record's key and value.
pub type KeyAndValue = (Option<Vec<u8>>, Vec<u8>);

impl Cluster {
    /// A topic that is asked for is made, with `partitions`. `faults` gets each produce request's number, from 1.
    pub fn start(
        brokers: usize,
        partitions: usize,
        faults: impl Fn(u64) -> Option<Fault> + Send + Sync + 'static,
    ) -> Self {
        let listeners: Vec<_> = (0..brokers).map(|_| TcpListener::bind("127.0.0.1:0").expect("a free port")).collect();
        let addresses = listeners.iter().map(|listener| listener.local_addr().expect("it is bound")).collect();
        let shared = Arc::new(Shared::new(addresses, partitions, Box::new(faults)));
        for (broker, listener) in listeners.into_iter().enumerate() {
            let shared = shared.clone();
            thread::spawn(move || {
                for socket in listener.incoming().flatten().take_while(|_| shared.is_running(broker)) {
                    let shared = shared.clone();
                    thread::spawn(move || serve::connection(&shared, broker, socket));
                }
            });
        }
        Self(shared)
    }

    /// One broker, for which the caller listens and passes on requests.
    pub fn behind(address: SocketAddr) -> Self {
        Self(Arc::new(Shared::new(vec![address], 1, Box::new(|_| None))))
    }

    /// The first broker's reply to a frame without its length. `None` hangs up.
    pub fn answer(&self, request: Bytes) -> Option<BytesMut> {
        serve::Broker { cluster: &self.0, id: 0 }.answer(request)
    }

    /// The first broker's.
    pub fn address(&self) -> String {
        self.0.addresses[0].to_string()
    }

    /// The others go on naming it as the leader of its partitions.
    pub fn stop_broker(&self, broker: usize) {
        if self.0.state().stopped_brokers.insert(broker) {
            // A last visitor gets its listener out of `accept`.
            drop(TcpStream::connect(self.0.addresses[broker]));
        }
    }

    pub fn produce_requests(&self) -> u64 {
        self.0.state().produce_requests
    }

    /// Partition by partition.
    pub fn records(&self, topic: &str) -> Vec<KeyAndValue> {
        self.0.state().topics.get(topic).into_iter().flatten().flat_map(Log::records).collect()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        (0..self.0.addresses.len()).for_each(|broker| self.stop_broker(broker));
    }
}

impl Shared {
    fn new(addresses: Vec<SocketAddr>, default_partitions: usize, faults: Faults) -> Self {
        Self { addresses, default_partitions, faults, state: Mutex::default(), appended: Condvar::new() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("the mock does not panic")
    }

    fn is_running(&self, broker: usize) -> bool {
        !self.state().stopped_brokers.contains(&broker)
    }

    fn leader(&self, state: &State, partition: usize) -> usize {
        (partition + state.leader_moves) % self.addresses.len()
    }

    /// A partition's log, if this broker leads it.
    fn log<'s>(&self, state: &'s mut State, broker: usize, topic: &str, index: i32) -> Result<&'s mut Log, ErrorCode> {
        if self.leader(state, index as usize) != broker {
            return Err(ErrorCode::NotLeaderOrFollower);
        }
        let log = state.topics.get_mut(topic).and_then(|logs| logs.get_mut(index as usize));
        log.ok_or(ErrorCode::UnknownTopicOrPartition)
    }
}
