//! The settings of a producer, with the defaults of Java's producer.

use std::{fmt, str::FromStr, time::Duration};

use logwheel_protocol::{Codec, MAX_STRING_BYTES};
use serde::{Deserialize, Serialize};

use crate::error::{ClientError, require};

const MAX_BATCH_BYTES: usize = 64 << 20;

/// The size of a batch header plus the largest framing of one record with a key.
const RECORD_OVERHEAD_BYTES: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ClientKind {
    Native,
    /// librdkafka produces, with these properties of its own on top of the producer's config.
    Librdkafka(Vec<(String, String)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProducerConfig {
    pub batch_size: usize,
    pub linger: Duration,
    pub acks: Acks,
    #[serde(with = "CodecVariants")]
    pub compression: Codec,
    /// Idempotence needs `Acks::All`, retries, and at most five requests in flight.
    pub idempotence: bool,
    pub buffer_memory: usize,
    pub max_request_size: usize,
    pub max_in_flight: usize,
    pub retries: u32,
    /// The backoff doubles with each attempt, up to `retry_backoff_max` (KIP-580).
    pub retry_backoff: Duration,
    pub retry_backoff_max: Duration,
    pub request_timeout: Duration,
    pub delivery_timeout: Duration,
    /// How long to wait for a topic's metadata, or for a call to the transaction coordinator to succeed.
    pub max_block: Duration,
    pub ignore_keys: bool,
    pub adaptive_partitioning: bool,
    pub transaction_timeout: Duration,
    /// With these, every record is sent in a transaction. Only the native producer supports them.
    pub transactions: Option<TransactionConfig>,
}

/// What an application decides about its transactions. Each ends at its size or its interval, whichever comes first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TransactionConfig {
    pub transactional_id: String,
    /// The records in a transaction.
    pub size: Option<u32>,
    /// The time from a transaction's first record to its end.
    pub interval: Option<Duration>,
    /// The share of transactions that are aborted, from 0 to 1, after all their records have been acknowledged.
    pub abort_share: f64,
    /// Keeps to the classic protocol even if the broker offers KIP-890 part 2, as librdkafka does.
    pub is_classic: bool,
}

/// Mirrors [`Codec`] for serde, which the protocol's crate does not depend on.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Codec")]
enum CodecVariants {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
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
            transaction_timeout: Duration::from_secs(60),
            transactions: None,
        }
    }
}

impl ProducerConfig {
    /// Returns the most uncompressed bytes that a batch holds, at the best compression ratio worth allowing for.
    pub fn max_bytes_in_batch(&self) -> usize {
        const BEST_RATIO: usize = 32;
        self.batch_size.saturating_mul(if self.compression == Codec::None { 1 } else { BEST_RATIO })
    }

    pub fn check(&self) -> Result<(), ClientError> {
        require(self.batch_size <= MAX_BATCH_BYTES, "batch.size may be 64 MiB at most")?;
        require(
            self.batch_size <= self.buffer_memory,
            format_args!(
                "batch.size {} is more than buffer.memory {}: raise that in the client's properties",
                self.batch_size, self.buffer_memory
            ),
        )?;
        require(self.max_in_flight > 0, "max.in.flight.requests.per.connection must be 1 or more")?;
        self.check_idempotence()?;
        self.check_transactions()
    }

    fn check_transactions(&self) -> Result<(), ClientError> {
        let Some(transactions) = &self.transactions else { return Ok(()) };
        require(self.idempotence, "transactions need idempotence: use acks=all, retries and enable.idempotence=true")?;
        require(
            transactions.transactional_id.len() <= MAX_STRING_BYTES,
            format_args!("a transactional id may be {MAX_STRING_BYTES} bytes at most"),
        )?;
        require(
            transactions.interval.is_none_or(|interval| interval < self.transaction_timeout),
            format_args!(
                "the broker aborts a transaction after transaction.timeout.ms, {}: \
                 make transactions shorter, or raise that in the client's properties",
                self.transaction_timeout.as_millis()
            ),
        )
    }

    pub fn check_record_size(&self, largest: usize) -> Result<(), ClientError> {
        let room = self.max_request_size.min(self.buffer_memory).min(MAX_BATCH_BYTES);
        require(
            largest.saturating_add(RECORD_OVERHEAD_BYTES) <= room,
            format_args!(
                "a record of {largest} bytes and its framing do not fit in {room}: \
                 raise max.request.size and buffer.memory in the client's properties, up to 64 MiB"
            ),
        )
    }

    pub(crate) fn check_idempotence(&self) -> Result<(), ClientError> {
        let allow = |compatible: bool, setting: String| {
            let problem = format_args!("idempotence rules out {setting}: change that, or set enable.idempotence=false");
            require(compatible || !self.idempotence, problem)
        };
        allow(self.max_in_flight <= 5, "max.in.flight.requests.per.connection above 5".to_owned())?;
        allow(self.acks == Acks::All, format!("acks={}", self.acks))?;
        allow(self.retries > 0, "retries=0".to_owned())
    }
}
