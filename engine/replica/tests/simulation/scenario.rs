//! What a seed chooses before its first tick. The choices differ by seed, since some faults hide others.

use std::time::Duration;

use fastrand::Rng;
use logwheel_cluster::NodeId;
use logwheel_replica::{FlushPolicy, ReplicaConfig};
use logwheel_storage::{JournalConfig, LogConfig};

pub const EVERY_RECORD: FlushPolicy = FlushPolicy { messages: 1, ..FlushPolicy::NEVER };
pub const FLUSH_POLICIES: [FlushPolicy; 5] = [
    FlushPolicy::DEFAULT,
    FlushPolicy::NEVER,
    EVERY_RECORD,
    FlushPolicy { messages: 7, ..FlushPolicy::NEVER },
    FlushPolicy { interval: Some(Duration::from_millis(300)), ..FlushPolicy::NEVER },
];

pub struct Scenario {
    pub node_count: NodeId,
    /// The partition starts on these nodes.
    pub replicas: Vec<NodeId>,
    pub has_reassignments: bool,
    pub min_isr: usize,
    /// The topic has the default flush policy, or `flush.messages=1`, from start to end. Any other topic changes its flush policy now and then.
    pub is_durable: bool,
    /// Records are deleted. A replica that starts after a producer's batches cannot recognise their retries, as in Kafka.
    pub deletes_records: bool,
    pub config: ReplicaConfig,
    pub journal: JournalConfig,
    /// Each task of a node is polled this often in a tick, and a call to the disk takes two polls on average.
    pub disk_speed: usize,
    /// These are the chances in each tick.
    pub fault_rate: f32,
    pub produce_rate: f32,
    /// This is the chance for each message.
    pub network_fault_rate: f32,
}

impl Scenario {
    pub fn choose(rng: &mut Rng) -> Self {
        let node_count = rng.i32(3..=5);
        let mut replicas = Vec::from_iter(1..=node_count);
        rng.shuffle(&mut replicas);
        let factor = if rng.u8(..10) == 0 { rng.usize(1..=2) } else { rng.usize(3..=replicas.len()) };
        replicas.truncate(factor);
        let is_durable = rng.bool();
        let deletes_records = rng.u8(..3) == 0;
        let log = LogConfig {
            segment_bytes: rng.choice([600, 3_000, 1 << 20]).unwrap(),
            index_interval_bytes: 200,
            retention_ms: None,
            retention_bytes: deletes_records.then_some(2_000),
            ..LogConfig::KAFKA_DEFAULTS
        };
        let durable_policies = [FlushPolicy::DEFAULT, FlushPolicy::DEFAULT, EVERY_RECORD];
        let flush = *rng.choice(if is_durable { &durable_policies[..] } else { &FLUSH_POLICIES[..] }).unwrap();
        let journal = JournalConfig {
            block_bytes: 128,
            max_entry_bytes: 1_024,
            max_append_bytes: [rng.choice([150, 700]).unwrap(), 300],
            min_file_bytes: 1_024,
            max_file_bytes: 2_048,
            max_bytes: [rng.choice([8 << 10, 32 << 10]).unwrap(), 8 << 10],
            disk_divisor: 8,
            write_behind_bytes: rng.choice([300, 3_000]).unwrap(),
            tail_memory_bytes: 4_000,
            max_concurrent_syncs: 1,
            secret: rng.u32(..),
        };
        Self {
            node_count,
            min_isr: rng.choice([1, 2, 2, 2, 3]).unwrap().min(factor),
            replicas,
            has_reassignments: rng.bool(),
            is_durable,
            deletes_records,
            config: ReplicaConfig { log, flush },
            journal,
            disk_speed: rng.choice([8, 30, 200]).unwrap(),
            fault_rate: rng.choice([0.03, 0.08, 0.2]).unwrap(),
            produce_rate: rng.choice([0.05, 0.3, 0.8]).unwrap(),
            network_fault_rate: rng.choice([0.0, 0.03, 0.15]).unwrap(),
        }
    }
}
