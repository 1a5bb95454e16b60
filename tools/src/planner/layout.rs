//! Where each replica is while a plan is being made. Brokers and partitions are named by their places in lists.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::model::{Cluster, Goal, Obstacle};

/// A partition below this size is small, and so is one below a hundredth of the mean size.
const SMALL_BYTES: u64 = 1 << 20;

/// Large partitions are spread by their bytes and small ones by their count, each apart from the other. On one scale,
/// thousands of empty partitions would be moved to make up for a large one, and a new broker would get none of them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SizeClass {
    Large,
    Small,
}

pub struct Node {
    pub id: i32,
    pub rack: usize,
    pub is_live: bool,
    pub is_leaving: bool,
    pub room_bytes: i64,
    /// The weight of its replicas in each size class.
    load: [u64; 2],
}

pub struct Layout<'a> {
    pub cluster: &'a Cluster,
    pub goal: &'a Goal,
    /// The nodes are sorted by id, and include the unregistered brokers that partitions name.
    pub nodes: Vec<Node>,
    /// The partitions that the goal selects, largest first.
    pub selected: Vec<usize>,
    /// The number of racks that have a registered broker which stays.
    pub remaining_racks: usize,
    replicas: Vec<Vec<usize>>,
    small_bytes: u64,
}

impl Node {
    pub fn takes_replicas(&self) -> bool {
        self.is_live && !self.is_leaving
    }
}

impl<'a> Layout<'a> {
    pub fn new(cluster: &'a Cluster, goal: &'a Goal) -> Self {
        let partitions = &cluster.partitions;
        let mut ids: BTreeSet<_> = cluster.brokers.keys().copied().collect();
        ids.extend(partitions.iter().flat_map(|partition| &partition.replicas));
        let mut racks = BTreeMap::new();
        let nodes = ids.into_iter().map(|id| {
            let broker = cluster.brokers.get(&id);
            let next_rack = racks.len();
            Node {
                id,
                rack: *racks.entry(broker.and_then(|broker| broker.rack.as_deref())).or_insert(next_rack),
                is_live: cluster.is_live(id),
                is_leaving: goal.leaving.contains_key(&id),
                room_bytes: broker.map_or(0, |broker| broker.room_bytes),
                load: [0; 2],
            }
        });
        let mut selected: Vec<_> = (0..partitions.len()).filter(|index| goal.selects(&partitions[*index])).collect();
        selected.sort_by_key(|index| Reverse(partitions[*index].bytes));
        let mean_bytes =
            selected.iter().map(|index| partitions[*index].bytes).sum::<u64>() / selected.len().max(1) as u64;
        let staying: Vec<_> = cluster.brokers.keys().copied().filter(|id| !goal.leaving.contains_key(id)).collect();
        let mut layout = Self {
            cluster,
            goal,
            nodes: nodes.collect(),
            selected,
            remaining_racks: cluster.rack_count(&staying),
            replicas: Vec::new(),
            small_bytes: SMALL_BYTES.max(mean_bytes / 100),
        };
        for (index, partition) in partitions.iter().enumerate() {
            let replicas: Vec<_> = partition.replicas.iter().filter_map(|id| layout.node_of(*id)).collect();
            let (class, weight) = layout.weight(index);
            if goal.selects(partition) {
                for node in &replicas {
                    layout.nodes[*node].load[class as usize] += weight;
                }
            }
            layout.replicas.push(replicas);
        }
        layout
    }

    pub fn node_of(&self, id: i32) -> Option<usize> {
        self.nodes.binary_search_by_key(&id, |node| node.id).ok()
    }

    pub fn replicas(&self, partition: usize) -> &[usize] {
        &self.replicas[partition]
    }

    pub fn broker_ids(&self, partition: usize) -> Vec<i32> {
        self.replicas[partition].iter().map(|node| self.nodes[*node].id).collect()
    }

    pub fn has_changed(&self, partition: usize) -> bool {
        self.broker_ids(partition) != self.cluster.partitions[partition].replicas
    }

    pub fn bytes(&self, partition: usize) -> i64 {
        self.cluster.partitions[partition].bytes as i64
    }

    pub fn weight(&self, partition: usize) -> (SizeClass, u64) {
        match self.cluster.partitions[partition].bytes {
            bytes if bytes < self.small_bytes => (SizeClass::Small, SMALL_BYTES),
            bytes => (SizeClass::Large, bytes),
        }
    }

    /// Returns the node's load in the size class of this partition.
    pub fn load(&self, node: usize, partition: usize) -> u64 {
        self.nodes[node].load[self.weight(partition).0 as usize]
    }

    pub fn has_room(&self, node: usize, partition: usize) -> bool {
        self.nodes[node].room_bytes >= self.bytes(partition)
    }

    /// Returns whether another of the replicas is in the node's rack.
    pub fn shares_rack(&self, node: usize, replicas: &[usize]) -> bool {
        replicas.iter().any(|other| *other != node && self.nodes[*other].rack == self.nodes[node].rack)
    }

    pub fn rack_count(&self, replicas: &[usize]) -> usize {
        (0..replicas.len()).filter(|place| !self.shares_rack(replicas[*place], &replicas[..*place])).count()
    }

    /// Returns what would keep any move of the partition from ending.
    pub fn outage(&self, partition: usize) -> Option<Obstacle> {
        if self.cluster.partitions[partition].leader.is_none() {
            return Some(Obstacle::NoLeader);
        }
        let down = self.replicas[partition].iter().map(|node| &self.nodes[*node]).find(|node| !node.is_live);
        down.map(|node| Obstacle::BrokerDown(node.id))
    }

    /// Returns the partitions that meet the goal and may be moved for the sake of balance. One with fewer replicas than
    /// its `min.insync.replicas` may not, since a further replica raises the number that must be in sync.
    pub fn movable(&self) -> Vec<usize> {
        let is_movable = |partition: &usize| {
            let replicas = &self.replicas[*partition];
            self.outage(*partition).is_none()
                && replicas.len() >= self.cluster.partitions[*partition].min_isr
                && self.goal.replication_factor.is_none_or(|factor| factor == replicas.len())
                && replicas.iter().all(|node| !self.nodes[*node].is_leaving)
        };
        self.selected.iter().copied().filter(is_movable).collect()
    }

    pub fn assign(&mut self, partition: usize, replicas: Vec<usize>) {
        let (class, weight) = self.weight(partition);
        let bytes = self.bytes(partition);
        for node in &self.replicas[partition] {
            self.nodes[*node].load[class as usize] -= weight;
            self.nodes[*node].room_bytes += bytes;
        }
        for node in &replicas {
            self.nodes[*node].load[class as usize] += weight;
            self.nodes[*node].room_bytes -= bytes;
        }
        self.replicas[partition] = replicas;
    }

    /// Puts `to` in the place of `from`. If `to` is a replica already, the two change places.
    pub fn exchange(&mut self, partition: usize, from: usize, to: usize) {
        let exchanged = |node: &usize| match *node {
            node if node == from => to,
            node if node == to => from,
            node => node,
        };
        self.assign(partition, self.replicas[partition].iter().map(exchanged).collect());
    }
}
