//! What a run is asked to do.

use std::{sync::Arc, time::Duration};

use logwheel_client::{
    ClientKind, ConsumerConfig, GroupProtocol, IsolationLevel, Nanos, OutageLimits, ProducerConfig, SECOND, nanos,
};
use serde::{Deserialize, Serialize};

use crate::rate::{RateProfile, RateShape};

/// A run fails once no broker has answered for this long.
const CLUSTER_OUTAGE_LIMIT: Nanos = 3 * SECOND;

/// Consumers that are behind at the end get at least this long to read the rest.
const MIN_VERIFICATION_TIME: Duration = Duration::from_secs(5);

/// One run against topics that exist and are empty.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Workload {
    pub topics: Vec<String>,
    pub traffic: Traffic,
    pub warmup: Duration,
    pub duration: Duration,
    /// The run ends once this many batch bytes are written. At saturation, warm-up may use a quarter of them.
    pub max_bytes: u64,
    /// One worker thread is pinned to each of these CPUs, as far as there are clients for it. An empty list means one
    /// thread that is not pinned.
    pub cpus: Vec<usize>,
    pub seed: u64,
    /// If set, the observer is asked to disrupt the brokers a third into the measured period, by time or by bytes.
    pub is_disrupted: bool,
}

impl Workload {
    /// Returns the id of the group that one set of a topic's consumers forms.
    pub(crate) fn group(&self, topic: usize, set: usize) -> String {
        format!("{}-group-{set}", self.topics[topic])
    }

    /// Returns a producer's transactional id. It is as fresh as the topic, so that no other run's producer is fenced.
    pub(crate) fn transactional_id(&self, topic: usize, producer: usize) -> String {
        format!("{}-producer-{producer}", self.topics[topic])
    }

    pub(crate) fn has_transactions(&self) -> bool {
        self.clients().is_some_and(|clients| clients.producer.transactions.is_some())
    }

    /// Returns the ids of all the groups that a run makes.
    pub fn groups(&self) -> Vec<String> {
        let sets = self.clients().filter(|clients| clients.group_protocol.is_some()).map_or(0, Clients::sets);
        (0..self.topics.len()).flat_map(|topic| (0..sets).map(move |set| self.group(topic, set))).collect()
    }

    /// Returns how long consumers may go on reading after the producers have run for this long.
    pub fn verification_time(produced_for: Duration) -> Duration {
        MIN_VERIFICATION_TIME.max(produced_for / 4)
    }

    pub(crate) fn clients(&self) -> Option<&Clients> {
        match &self.traffic {
            Traffic::Clients(clients) => Some(clients),
            Traffic::Replay(_) => None,
        }
    }

    pub(crate) fn rate_profile(&self) -> Option<RateProfile> {
        let clients = self.clients()?;
        Some(RateProfile { mean: clients.rate? as f64, shape: clients.rate_shape, duration: self.duration })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Traffic {
    /// Producers that batch as real ones do, and consumers that read their records.
    Clients(Box<Clients>),
    /// Ready-made requests of one shape on the first topic, which load a broker harder than real clients can.
    Replay(Replay),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Clients {
    pub client: ClientKind,
    /// With transactions, each producer gets a transactional id of its own in place of the one here.
    pub producer: ProducerConfig,
    pub producers_per_topic: u32,
    /// The mean of the records a second over all producers, or `None` to saturate the broker.
    pub rate: Option<u64>,
    pub rate_shape: RateShape,
    pub arrivals: Arrivals,
    pub keys: Keys,
    pub payload: Payload,
    /// The consumers of one set share a topic's partitions. With none, nothing is read or verified.
    pub consumers_per_set: u32,
    pub consumer_sets: u32,
    pub consumer: ConsumerConfig,
    /// With a protocol, each set of a topic's consumers is a group. Without, partitions are dealt out once.
    pub group_protocol: Option<GroupProtocol>,
    pub member_change: Option<MemberChange>,
    /// What a consumer spends on each record. It waits for that long, and uses no CPU.
    pub process_time: Duration,
    /// Consumers start once this many bytes are written, counted before compression, and the measured period starts
    /// with them.
    pub backlog_bytes: u64,
    /// If set, one more consumer fetches old records in every other turn of the measured period.
    pub has_cold_reader: bool,
}

impl Clients {
    pub(crate) fn is_verified(&self) -> bool {
        self.consumers_per_set > 0 && self.consumer_sets > 0
    }

    pub(crate) fn reads_committed(&self) -> bool {
        self.consumer.isolation_level == IsolationLevel::ReadCommitted
    }

    /// Returns the number of sets that have consumers.
    pub(crate) fn sets(&self) -> usize {
        if self.is_verified() { self.consumer_sets as usize } else { 0 }
    }

    /// Returns the outage limits of a run. A new leader is waited for as long as a record would wait.
    pub(crate) fn outage_limits(&self) -> OutageLimits {
        OutageLimits { cluster: CLUSTER_OUTAGE_LIMIT, leader: nanos(self.producer.delivery_timeout) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arrivals {
    Uniform,
    Poisson,
}

/// What happens to each group a third into the measured period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MemberChange {
    Join,
    Leave,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Keys {
    None,
    RoundRobin {
        count: u32,
    },
    Uniform {
        count: u32,
    },
    Zipf {
        count: u32,
        exponent: f64,
    },
    /// The key of each of [`Payload::Records`], if it has one.
    OfRecords(Arc<[Option<Vec<u8>>]>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Payload {
    /// Values of `size` bytes, of which the share `compressibility` (0 to 1) is zeros and the rest random.
    Generated { size: usize, compressibility: f64 },
    /// The same, with sizes that are spread evenly from `smallest` to `largest`.
    Spread { smallest: usize, largest: usize, compressibility: f64 },
    /// A user's own values.
    Records(Arc<[Vec<u8>]>),
}

/// Uncompressed batches without a producer id, sent with `acks=all` to each partition in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replay {
    pub record_size: usize,
    pub records_per_batch: usize,
    pub batches_per_request: usize,
    pub connections: usize,
    /// The number of requests in flight on each connection.
    pub in_flight: usize,
    /// If set, the topic is filled first, and the run measures fetches of this size from one partition at a time. The
    /// run's `max_bytes` bounds the filling, and fetched records count as acknowledged ones.
    pub fetch_bytes: Option<usize>,
}
