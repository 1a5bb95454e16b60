//! The settings of one point, what they imply for each other, and which of them cannot run.

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use anyhow::{Result, ensure};
use logwheel_client::{Acks, ClientProperties, GroupProtocol, IsolationLevel, ProducerConfig, TransactionConfig};
use logwheel_load::{Arrivals, MemberChange};
use logwheel_report::{Durability, Ramp};

use crate::{
    durability,
    failover::Failover,
    payloads::{RecordKeys, Samples},
    rate::{AskedRate, Burst},
    shapes::{FETCH_FILL_BYTES, ReplayShape},
    units::{GIB, MIB, show_count, show_size, show_time},
};

const MAX_PARTITIONS: u64 = 100_000;
/// Each producer keeps a queue for each partition of its topic.
const MAX_QUEUES: u64 = 10_000_000;
/// A record's framing and key, and its part of a small batch's header.
pub const RECORD_OVERHEAD_BYTES: u64 = 40;

/// These client properties take effect only in a group.
pub const GROUP_KEYS: [&str; 5] = [
    "auto.commit.interval.ms",
    "enable.auto.commit",
    "heartbeat.interval.ms",
    "max.poll.interval.ms",
    "session.timeout.ms",
];

/// This client property takes effect only with transactions.
pub const TRANSACTION_TIMEOUT_KEY: &str = "transaction.timeout.ms";

#[derive(Clone, Debug)]
pub struct Setup {
    pub shape: Option<&'static ReplayShape>,
    pub producer: ProducerConfig,
    /// The client file's properties, for all that `producer` does not hold.
    pub properties: Rc<ClientProperties>,
    pub librdkafka: bool,
    /// The rate as it was typed. `normalized` turns it into the next two, once the size of a record is known.
    pub asked_rate: Option<AskedRate>,
    /// The mean of the records a second, or `None` at saturation.
    pub rate: Option<u64>,
    pub ramp: Option<Ramp>,
    pub steps: Option<u32>,
    pub burst: Option<Burst>,
    pub arrivals: Arrivals,
    pub keys: u32,
    pub key_distribution: KeyDistribution,
    pub key_field: Option<String>,
    pub record_keys: Option<RecordKeys>,
    /// The mean size of a value.
    pub record_size: usize,
    pub record_size_range: Option<[usize; 2]>,
    pub compressibility: f64,
    pub samples: Option<Samples>,
    pub topics: u32,
    pub partitions: u32,
    /// It is `None` for the broker's own, until the broker has been asked.
    pub replication_factor: Option<u16>,
    pub producers: u32,
    pub consumers: u32,
    pub consumer_sets: u32,
    pub group_protocol: Option<GroupProtocol>,
    pub member_change: Option<MemberChange>,
    pub process_time: Duration,
    /// Without a size or an interval there are no transactions.
    pub transactions: TransactionConfig,
    pub asked_isolation_level: Option<IsolationLevel>,
    pub load_hosts: usize,
    pub backlog_bytes: u64,
    pub cold_reads: bool,
    pub cold_reader: bool,
    pub failover: Option<Failover>,
    pub durability: Durability,
    pub topic_config: BTreeMap<String, String>,
    pub broker_config: BTreeMap<String, String>,
    pub duration: Duration,
    pub warmup: Duration,
    pub repeats: u32,
    /// The most that a run may write, over all replicas.
    pub max_bytes: u64,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyDistribution {
    Uniform,
    RoundRobin,
    Zipf(f64),
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            shape: None,
            producer: ProducerConfig::default(),
            properties: Rc::default(),
            librdkafka: false,
            asked_rate: None,
            rate: None,
            ramp: None,
            steps: None,
            burst: None,
            arrivals: Arrivals::Uniform,
            keys: 0,
            key_distribution: KeyDistribution::Uniform,
            key_field: None,
            record_keys: None,
            record_size: 100,
            record_size_range: None,
            compressibility: 0.0,
            samples: None,
            topics: 1,
            partitions: 1,
            replication_factor: Some(1),
            producers: 1,
            consumers: 0,
            consumer_sets: 1,
            group_protocol: None,
            member_change: None,
            process_time: Duration::ZERO,
            transactions: TransactionConfig::default(),
            asked_isolation_level: None,
            load_hosts: 0,
            backlog_bytes: 0,
            cold_reads: false,
            cold_reader: false,
            failover: None,
            durability: Durability::Default,
            topic_config: BTreeMap::new(),
            broker_config: BTreeMap::new(),
            duration: Duration::from_secs(5),
            warmup: Duration::from_secs(1),
            repeats: 3,
            max_bytes: 2 * GIB,
            seed: 1,
        }
    }
}

impl Setup {
    /// Sets the samples and their mean size. The size stays if `compressibility` later replaces the samples with
    /// generated values.
    pub(crate) fn use_samples(&mut self, samples: Option<Samples>) {
        self.record_size = samples.as_ref().map_or(self.record_size, |samples| samples.mean_size);
        self.samples = samples;
    }

    /// Applies what one setting implies for another, so that points which would run alike have equal params.
    pub fn normalized(mut self) -> Self {
        if let Some(shape) = self.shape {
            let fill_bytes = shape.replay.fetch_bytes.map_or(u64::MAX, |_| FETCH_FILL_BYTES * self.replicas());
            let Self { partitions, replication_factor, load_hosts, duration, warmup, repeats, seed, .. } = self;
            return Self {
                shape: Some(shape),
                producer: ProducerConfig {
                    batch_size: 0,
                    linger: Duration::ZERO,
                    idempotence: false,
                    ..ProducerConfig::default()
                },
                record_size: shape.replay.record_size,
                producers: shape.replay.connections as u32,
                properties: self.properties,
                durability: self.durability,
                topic_config: self.topic_config,
                broker_config: self.broker_config,
                max_bytes: self.max_bytes.min(fill_bytes),
                partitions,
                replication_factor,
                load_hosts,
                duration,
                warmup,
                repeats,
                seed,
                ..Self::default()
            };
        }
        // Java would refuse weaker acks beside an explicit `enable.idempotence=true`, but in the harness a flag
        // overrides the file.
        let is_possible = self.producer.acks == Acks::All && self.producer.retries > 0;
        self.producer.idempotence = is_possible && self.properties.idempotence != Some(false);
        if self.backlog_bytes > 0 {
            self.warmup = Duration::ZERO;
        }
        if let Some(AskedRate { from, to }) = self.asked_rate {
            let from = from.records_per_sec(self.record_size);
            self.ramp = to.map(|to| Ramp { from, to: to.records_per_sec(self.record_size), steps: self.steps });
            self.rate = Some(self.ramp.map_or(from, |ramp| from.midpoint(ramp.to)));
        }
        if self.rate.is_none() {
            self.burst = None;
        }
        if let Some(keys) = &self.record_keys {
            self.keys = keys.distinct as u32;
        }
        if self.keys == 0 || self.record_keys.is_some() {
            self.key_distribution = KeyDistribution::Uniform;
        }
        if self.consumers == 0 {
            self.consumer_sets = 1;
            self.group_protocol = None;
            self.process_time = Duration::ZERO;
        }
        if self.group_protocol.is_none() {
            self.member_change = None;
        }
        if !self.has_transactions() {
            self.transactions = TransactionConfig::default();
        }
        self
    }

    pub fn has_transactions(&self) -> bool {
        self.transactions.size.is_some() || self.transactions.interval.is_some()
    }

    pub fn isolation_level(&self) -> IsolationLevel {
        let usual =
            if self.has_transactions() { IsolationLevel::ReadCommitted } else { IsolationLevel::ReadUncommitted };
        self.asked_isolation_level.unwrap_or(usual)
    }

    pub fn check(&self) -> Result<()> {
        let partitions = u64::from(self.topics) * u64::from(self.partitions);
        ensure!(
            partitions <= MAX_PARTITIONS,
            "--topics and --partitions make {} partitions, and the limit is {}",
            show_count(partitions),
            show_count(MAX_PARTITIONS)
        );
        ensure!(
            partitions * u64::from(self.producers) <= MAX_QUEUES,
            "--producers times all partitions may be at most {}; lower one of them",
            show_count(MAX_QUEUES)
        );
        if let Some(ReplayShape { name, replay, .. }) = self.shape {
            let needed = replay.batches_per_request;
            ensure!(self.partitions as usize >= needed, "--replay {name} needs --partitions {needed} or more");
        }
        durability::check_topic_config(self.durability, &self.topic_config)?;
        ensure!(self.ramp.is_none() || self.burst.is_none(), "a rate is a ramp or has bursts, and not both");
        ensure!(
            self.load_hosts == 0 || !self.is_fetch_shape(),
            "replayed fetches run from this machine: leave out --load-host"
        );
        ensure!(self.backlog_bytes == 0 || self.consumers > 0, "--backlog needs a reader: add --consumers 1");
        ensure!(!self.cold_reads || self.backlog_bytes > 0, "--cold-reads needs a backlog: add --backlog 512MiB");
        if self.cold_reader {
            ensure!(self.duration.as_secs() >= 2, "--cold-reader takes turns of a second: give --duration 2s or more");
            ensure!(self.failover.is_none(), "--cold-reader follows no leader, so it cannot run with --failover");
        }
        Ok(self.workload("check", &[], 0).check()?)
    }

    /// Refuses a point whose byte budget would run out before its measured period has begun, or would cut its ramp, or
    /// its warm-up at a fixed rate.
    pub fn check_budget(&self) -> Result<()> {
        let budget = show_size(self.max_bytes);
        let bytes_in = |time: Duration| (self.bytes_per_sec().unwrap_or(0.0) * time.as_secs_f64()) as u64;
        let sent_bytes = bytes_in(self.warmup + self.duration).saturating_add(self.backlog_bytes);
        let needed_mib = sent_bytes.saturating_mul(self.replicas()).div_ceil(MIB);
        ensure!(
            self.backlog_bytes < self.max_sent_bytes(),
            "a backlog of {}{} does not fit in the {budget} that a run may write; lower --backlog or raise --max-bytes",
            show_size(self.backlog_bytes),
            if self.replicas() > 1 { " on each replica" } else { "" },
        );
        let may_end_early = self.ramp.is_none() && bytes_in(self.warmup) <= self.max_sent_bytes() / 4;
        ensure!(
            sent_bytes <= self.max_sent_bytes() || may_end_early,
            "at this rate the warm-up of {} and the {} after it do not fit in the {budget} that a run may write; \
             give --max-bytes {needed_mib}MiB, or lower --warmup, --duration or --rate",
            show_time(self.warmup),
            show_time(self.duration),
        );
        Ok(())
    }

    /// Counts one replica while the broker's own number is not known.
    pub fn replicas(&self) -> u64 {
        self.replication_factor.map_or(1, u64::from)
    }

    /// Returns the most that the load may send, given that each replica stores it.
    pub fn max_sent_bytes(&self) -> u64 {
        self.max_bytes / self.replicas()
    }

    /// Returns the memory that the native producers are sure to use. At saturation, each fills its `buffer.memory`,
    /// unless its transaction is full before.
    pub fn buffered_bytes(&self) -> u64 {
        let fills_buffers = self.rate.is_none() && self.shape.is_none() && !self.librdkafka;
        let producers = if fills_buffers { u64::from(self.topics) * u64::from(self.producers) } else { 0 };
        let record_bytes = self.record_size as u64 + RECORD_OVERHEAD_BYTES;
        let transaction_bytes = self.transactions.size.map_or(u64::MAX, |size| u64::from(size) * record_bytes);
        producers.saturating_mul(transaction_bytes.min(self.producer.buffer_memory as u64))
    }

    pub fn is_fetch_shape(&self) -> bool {
        self.shape.is_some_and(|shape| shape.replay.fetch_bytes.is_some())
    }

    /// Returns about what a fixed rate sends in a second, before compression.
    pub fn bytes_per_sec(&self) -> Option<f64> {
        self.rate.map(|rate| rate as f64 * (self.record_size as u64 + RECORD_OVERHEAD_BYTES) as f64)
    }
}
