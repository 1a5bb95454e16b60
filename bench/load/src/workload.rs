//! What a run is asked to do.

use std::{fmt, str::FromStr, sync::Arc, time::Duration};

use logwheel_protocol::Codec;

/// One run against topics that exist and are empty.
#[derive(Clone, Debug)]
pub struct Workload {
    pub topics: Vec<String>,
    pub traffic: Traffic,
    pub warmup: Duration,
    pub duration: Duration,
    /// The run ends once this many batch bytes are written. Warm-up may use a quarter of them.
    pub max_bytes: u64,
    /// One worker thread is pinned to each CPU that finds work. Empty means one thread, not pinned.
    pub cpus: Vec<usize>,
    pub seed: u64,
    /// A third into the measured period, by time or by bytes, the observer is asked to disrupt the brokers.
    pub is_disrupted: bool,
}

#[derive(Clone, Debug)]
pub enum Traffic {
    /// Producers that batch as real ones do, and consumers behind them.
    Clients(Box<Clients>),
    /// Ready-made requests of one shape on the first topic, which load a broker harder than real clients can.
    Replay(Replay),
}

#[derive(Clone, Debug)]
pub struct Clients {
    pub client: ClientKind,
    pub producer: ProducerConfig,
    pub producers_per_topic: u32,
    /// Records a second over all producers; `None` saturates.
    pub rate: Option<u64>,
    pub arrivals: Arrivals,
    pub keys: Keys,
    pub payload: Payload,
    /// The consumers of one set share a topic's partitions. With none, nothing is read or verified.
    pub consumers_per_set: u32,
    pub consumer_sets: u32,
    pub consumer: ConsumerConfig,
    /// Consumers start once this many batch bytes are written, and the measured period starts with them.
    pub backlog_bytes: u64,
    /// One more reader fetches old records, in every other turn of the measured period.
    pub has_cold_reader: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ClientKind {
    Native,
    /// The real library produces, with these properties of its own on top of the producer's config.
    Librdkafka(Vec<(String, String)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrivals {
    Uniform,
    Poisson,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Keys {
    None,
    RoundRobin { count: u32 },
    Uniform { count: u32 },
    Zipf { count: u32, exponent: f64 },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Payload {
    /// Values of `size` bytes, of which the share `compressibility` (0 to 1) is zeros and the rest random.
    Generated { size: usize, compressibility: f64 },
    /// A user's own values.
    Records(Arc<[Vec<u8>]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    None = 0,
    Leader = 1,
    All = -1,
}

impl FromStr for Acks {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "0" => Ok(Self::None),
            "1" => Ok(Self::Leader),
            "all" | "-1" => Ok(Self::All),
            _ => Err(format!("{text:?} is not a setting of acks: use 0, 1 or all")),
        }
    }
}

impl fmt::Display for Acks {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::None => "0",
            Self::Leader => "1",
            Self::All => "all",
        })
    }
}

/// The Java producer's settings, with its defaults.
#[derive(Clone, Debug, PartialEq)]
pub struct ProducerConfig {
    pub batch_size: usize,
    pub linger: Duration,
    pub acks: Acks,
    pub compression: Codec,
    /// Needs `Acks::All`, retries, and at most five requests in flight.
    pub idempotence: bool,
    pub buffer_memory: usize,
    pub max_request_size: usize,
    pub max_in_flight: usize,
    pub retries: u32,
    /// Doubles with each attempt, up to `retry_backoff_max`.
    pub retry_backoff: Duration,
    pub retry_backoff_max: Duration,
    pub request_timeout: Duration,
    pub delivery_timeout: Duration,
    /// How long to wait for a topic's metadata.
    pub max_block: Duration,
    pub ignore_keys: bool,
    pub adaptive_partitioning: bool,
}

impl Default for ProducerConfig {
    fn default() -> Self {
        Self {
            batch_size: 16_384,
            linger: Duration::from_millis(5),
            acks: Acks::All,
            compression: Codec::None,
            idempotence: true,
            buffer_memory: 32 << 20,
            max_request_size: 1 << 20,
            max_in_flight: 5,
            retries: i32::MAX as u32,
            retry_backoff: Duration::from_millis(100),
            retry_backoff_max: Duration::from_secs(1),
            request_timeout: Duration::from_secs(30),
            delivery_timeout: Duration::from_secs(120),
            max_block: Duration::from_secs(60),
            ignore_keys: false,
            adaptive_partitioning: true,
        }
    }
}

impl ProducerConfig {
    /// Before compression, at the best ratio that is worth allowing for.
    pub fn most_bytes_in_batch(&self) -> usize {
        const BEST_RATIO: usize = 32;
        self.batch_size.saturating_mul(if self.compression == Codec::None { 1 } else { BEST_RATIO })
    }
}

/// The Java consumer's fetch settings, with its defaults.
#[derive(Clone, Debug, PartialEq)]
pub struct ConsumerConfig {
    pub fetch_min_bytes: i32,
    pub fetch_max_bytes: i32,
    pub max_partition_fetch_bytes: i32,
    pub fetch_max_wait: Duration,
}

impl Default for ConsumerConfig {
    fn default() -> Self {
        Self {
            fetch_min_bytes: 1,
            fetch_max_bytes: 50 << 20,
            max_partition_fetch_bytes: 1 << 20,
            fetch_max_wait: Duration::from_millis(500),
        }
    }
}

/// Uncompressed batches without a producer id, sent with `acks=all` to each partition in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replay {
    pub record_size: usize,
    pub records_per_batch: usize,
    pub batches_per_request: usize,
    pub connections: usize,
    /// On each connection.
    pub in_flight: usize,
    /// Fill the topic with such batches first, then measure fetches of this size from one partition at a time.
    /// The run's `max_bytes` bounds the filling, and fetched records count as acknowledged ones.
    pub fetch_bytes: Option<usize>,
}
