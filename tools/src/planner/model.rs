//! What the planner is given, and what it returns.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use logwheel_client::TopicPartition;

pub const DEFAULT_TOLERANCE: f64 = 0.05;

#[derive(Clone, Debug, Default)]
pub struct Cluster {
    /// The registered brokers. A partition may also have replicas on others, which count as down.
    pub brokers: BTreeMap<i32, Broker>,
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Debug)]
pub struct Broker {
    pub rack: Option<String>,
    pub is_live: bool,
    /// What its disks can take once the moves under way have ended. It is negative if they are past the fill limit.
    pub room_bytes: i64,
}

#[derive(Clone, Debug)]
pub struct Partition {
    pub id: TopicPartition,
    /// The replicas, or the target of the move that is under way.
    pub replicas: Vec<i32>,
    pub adding: Vec<i32>,
    pub removing: Vec<i32>,
    pub leader: Option<i32>,
    pub bytes: u64,
    pub min_isr: usize,
}

#[derive(Clone, Debug)]
pub struct Goal {
    /// The brokers that are to hold nothing, each with the one that takes its place, if there is one.
    pub leaving: BTreeMap<i32, Option<i32>>,
    /// Whether to even out the brokers, and to spread partitions over more racks.
    pub evens_out: bool,
    /// A broker's share is even if it is within this fraction of the mean.
    pub tolerance: f64,
    pub replication_factor: Option<usize>,
    /// If any topics are named, the others are neither counted nor moved.
    pub topics: BTreeSet<String>,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub moves: Vec<Move>,
    /// The partitions that cannot be brought to the goal, by their place in the cluster's list.
    pub skipped: Vec<(usize, Obstacle)>,
    /// The partitions that lose a rack because its last broker leaves.
    pub in_fewer_racks: Vec<usize>,
}

/// The target is the partition's own replicas if the plan only waits for a move under way, or only elects a leader.
#[derive(Debug)]
pub struct Move {
    /// The partition's place in the cluster's list.
    pub partition: usize,
    pub target: Vec<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    NoLeader,
    /// A move ends only when every target replica is in sync, which one on this broker cannot be.
    BrokerDown(i32),
    BelowMinIsr {
        factor: usize,
        min_isr: usize,
    },
    NoRoom,
    RackSpread,
}

impl Cluster {
    pub fn is_live(&self, broker: i32) -> bool {
        self.brokers.get(&broker).is_some_and(|broker| broker.is_live)
    }

    /// Returns how many racks the registered ones of these brokers are in. Those without a rack count as one.
    pub fn rack_count(&self, brokers: &[i32]) -> usize {
        brokers.iter().filter_map(|id| Some(&self.brokers.get(id)?.rack)).collect::<BTreeSet<_>>().len()
    }
}

impl Partition {
    pub fn is_moving(&self) -> bool {
        !self.adding.is_empty() || !self.removing.is_empty()
    }

    /// Returns the brokers that have the partition's records, apart from a move that is under way.
    pub fn origin(&self) -> Vec<i32> {
        self.replicas.iter().chain(&self.removing).copied().filter(|broker| !self.adding.contains(broker)).collect()
    }
}

impl Default for Goal {
    fn default() -> Self {
        Self {
            leaving: BTreeMap::new(),
            evens_out: false,
            tolerance: DEFAULT_TOLERANCE,
            replication_factor: None,
            topics: BTreeSet::new(),
        }
    }
}

impl Goal {
    pub fn selects(&self, partition: &Partition) -> bool {
        self.topics.is_empty() || self.topics.contains(&partition.id.topic)
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoLeader => write!(formatter, "there is no leader to copy from"),
            Self::BrokerDown(id) => write!(formatter, "broker {id} is down; start it, or drain or replace it"),
            Self::BelowMinIsr { factor, min_isr } => {
                write!(
                    formatter,
                    "a replication factor of {factor} is below min.insync.replicas={min_isr}, so writes could fail; lower that first"
                )
            }
            Self::NoRoom => write!(formatter, "no live broker has room below --max-disk-fill"),
            Self::RackSpread => write!(formatter, "the brokers that would keep the spread over racks are down or full"),
        }
    }
}
