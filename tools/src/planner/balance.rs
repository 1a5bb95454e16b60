//! Evens out what the brokers hold, or what they lead.
//!
//! Each step hands some partitions from one broker to a lighter one. It moves at least a quarter of the tolerance and
//! at most three quarters of the gap between the two, so the sum of the squared loads falls, and the steps are few.

use std::collections::{BTreeSet, HashSet};

use super::layout::{Layout, SizeClass};

#[derive(Clone, Copy)]
pub enum Share {
    /// A step copies replicas.
    Replicas,
    /// A step only changes which replica is the first, and thus the preferred leader.
    Leaders,
}

/// A partition's weight, a hash of its name, and its place. The hash keeps a step from taking one topic's partitions
/// only.
type Entry = (u64, u32, usize);

struct Balancer<'a, 'b> {
    layout: &'a mut Layout<'b>,
    share: Share,
    loads: Vec<u64>,
    /// What each node could hand over.
    entries: Vec<BTreeSet<Entry>>,
    /// The nodes that take part.
    nodes: Vec<usize>,
    mean: u64,
    tolerance: u64,
}

/// Changes only the `movable` partitions, and returns whether it has changed any.
pub fn even_out(layout: &mut Layout<'_>, share: Share, movable: &[usize]) -> bool {
    let mut has_changed = false;
    for class in [SizeClass::Large, SizeClass::Small] {
        let mut balancer = Balancer::new(layout, share, class, movable);
        while balancer.pass() {
            has_changed = true;
        }
    }
    has_changed
}

impl<'a, 'b> Balancer<'a, 'b> {
    fn new(layout: &'a mut Layout<'b>, share: Share, class: SizeClass, movable: &[usize]) -> Self {
        let holders = |partition: usize| {
            let count = if matches!(share, Share::Leaders) { 1 } else { usize::MAX };
            layout.replicas(partition).iter().take(count)
        };
        let in_class = |partition: &&usize| layout.weight(**partition).0 == class;
        let mut loads = vec![0; layout.nodes.len()];
        for &partition in layout.selected.iter().filter(in_class) {
            for node in holders(partition) {
                loads[*node] += layout.weight(partition).1;
            }
        }
        let mut entries = vec![Vec::new(); layout.nodes.len()];
        for &partition in movable.iter().filter(in_class) {
            let id = &layout.cluster.partitions[partition].id;
            let seed = crc32c::crc32c_append(id.index as u32, id.topic.as_bytes());
            let hash = fastrand::Rng::with_seed(seed.into()).u32(..);
            for node in holders(partition) {
                entries[*node].push((layout.weight(partition).1, hash, partition));
            }
        }
        let nodes: Vec<_> = (0..layout.nodes.len()).filter(|node| layout.nodes[*node].takes_replicas()).collect();
        let mean = nodes.iter().map(|node| loads[*node]).sum::<u64>() / nodes.len().max(1) as u64;
        let tolerance = (mean as f64 * layout.goal.tolerance) as u64;
        let entries = entries.into_iter().map(BTreeSet::from_iter).collect();
        Self { layout, share, loads, entries, nodes, mean, tolerance }
    }

    /// Takes steps, each from the heaviest node to the lightest that it can, and returns whether it took any. A pair
    /// that has no step is not tried again in the same pass, since finding that out means looking at all of a node's
    /// partitions.
    fn pass(&mut self) -> bool {
        let mut exhausted = HashSet::new();
        let mut has_changed = false;
        while let Some((from, to, step)) = self.next_step(&mut exhausted) {
            for entry @ (weight, _, partition) in step {
                self.layout.exchange(partition, from, to);
                self.entries[from].remove(&entry);
                self.entries[to].insert(entry);
                self.loads[from] -= weight;
                self.loads[to] += weight;
            }
            has_changed = true;
        }
        has_changed
    }

    fn next_step(&mut self, exhausted: &mut HashSet<(usize, usize)>) -> Option<(usize, usize, Vec<Entry>)> {
        self.nodes.sort_by_key(|node| (self.loads[*node], *node));
        for &from in self.nodes.iter().rev() {
            for &to in self.nodes.iter().take_while(|to| self.is_uneven(from, **to)) {
                if exhausted.contains(&(from, to)) {
                    continue;
                }
                match self.step(from, to) {
                    Some(step) => return Some((from, to, step)),
                    None => exhausted.insert((from, to)),
                };
            }
        }
        None
    }

    fn is_uneven(&self, from: usize, to: usize) -> bool {
        let (high, low) = (self.loads[from], self.loads[to]);
        high > low + self.tolerance && (high > self.mean + self.tolerance || low + self.tolerance < self.mean)
    }

    /// Chooses the fewest partitions that bring one of the two nodes to the mean.
    fn step(&self, from: usize, to: usize) -> Option<Vec<Entry>> {
        let (high, low) = (self.loads[from], self.loads[to]);
        let wanted = high.saturating_sub(self.mean).min(self.mean.saturating_sub(low)).max(self.tolerance / 2);
        let slack = (self.tolerance / 4).max(1);
        let most = (high - low) / 4 * 3;
        let fitting = (wanted + slack).min(most);

        let mut step = Vec::new();
        let mut moved = 0;
        let mut room_bytes = self.layout.nodes[to].room_bytes;
        for &entry @ (weight, _, partition) in self.entries[from].range(..(fitting + 1, 0, 0)).rev() {
            if moved + weight <= fitting && self.may_move(partition, from, to, room_bytes) {
                step.push(entry);
                moved += weight;
                room_bytes -= self.layout.bytes(partition);
                if moved >= slack && moved + slack >= wanted {
                    return Some(step);
                }
            }
        }
        // One partition that is somewhat too large does more than many that are much too small.
        let room_bytes = self.layout.nodes[to].room_bytes;
        let mut larger = self.entries[from].range((fitting + 1, 0, 0)..).take_while(|(weight, ..)| *weight <= most);
        match larger.find(|(.., partition)| self.may_move(*partition, from, to, room_bytes)) {
            Some(entry) if moved < slack.max(wanted / 2) => Some(vec![*entry]),
            _ => (moved >= slack).then_some(step),
        }
    }

    fn may_move(&self, partition: usize, from: usize, to: usize, room_bytes: i64) -> bool {
        let layout = &*self.layout;
        let replicas = layout.replicas(partition);
        match self.share {
            Share::Leaders => replicas.contains(&to),
            Share::Replicas => {
                let keeps_racks = layout.nodes[from].rack == layout.nodes[to].rack
                    || !layout.shares_rack(to, replicas)
                    || layout.shares_rack(from, replicas);
                keeps_racks && !replicas.contains(&to) && layout.bytes(partition) <= room_bytes
            }
        }
    }
}
