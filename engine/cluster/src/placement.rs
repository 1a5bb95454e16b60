//! Which brokers hold a new partition.

use std::{collections::BTreeMap, sync::Arc};

use logwheel_protocol::ErrorCode;

use crate::{
    command::Rejection,
    image::{MetadataImage, NodeId, PartitionState},
};

/// Places the partitions of one request, so that each of its topics allows for those before it.
pub struct ReplicaPlacer<'a> {
    image: &'a MetadataImage,
    /// This counts, for each broker, the partitions that prefer it as their leader.
    preferred: BTreeMap<NodeId, usize>,
}

impl<'a> ReplicaPlacer<'a> {
    pub fn new(image: &'a MetadataImage) -> Self {
        Self { image, preferred: image.preferred_leader_counts().clone() }
    }

    /// Leaders go round the active brokers, from the one that is preferred least often. Each time a leader is paired with
    /// other followers, so that a dead broker's load is shared. A partition takes its replicas from each rack in turn (KIP-36).
    pub fn place(&mut self, count: usize, factor: usize) -> Result<Vec<Arc<PartitionState>>, Rejection> {
        let racks = Racks::of(self.image);
        let leaders = racks.leaders();
        if factor > self.image.brokers.len() || leaders.is_empty() {
            let known = self.image.brokers.len();
            let up = leaders.len();
            let message = format!(
                "A replication factor of {factor} cannot be reached: the cluster has {known} broker(s), {up} up."
            );
            return Err(Rejection::new(ErrorCode::InvalidReplicationFactor, message));
        }
        let preferred = &mut self.preferred;
        let start = (0..leaders.len()).min_by_key(|place| preferred.get(&racks.node_at(leaders[*place]))).unwrap_or(0);
        let replicas = |number: usize| {
            let leader = leaders[(start + number) % leaders.len()];
            let led = preferred.entry(racks.node_at(leader)).or_default();
            racks.replicas_for(leader, std::mem::replace(led, *led + 1)).take(factor).collect()
        };
        Ok((0..count).map(replicas).map(PartitionState::on).map(Arc::new).collect())
    }
}

/// A broker that names no rack counts as a rack of its own.
struct Racks {
    /// Each of these racks has an active broker.
    live: Vec<Rack>,
    /// As in Kafka, a rack that is down still gets its replica, since spreading over racks comes first.
    down: Vec<Rack>,
    /// These brokers are used only where all the others are too few.
    fenced_without_rack: Vec<NodeId>,
}

#[derive(Default)]
struct Rack {
    active: Vec<NodeId>,
    fenced: Vec<NodeId>,
}

/// An active broker is at this place in this live rack.
#[derive(Clone, Copy)]
struct Position {
    rack: usize,
    place: usize,
}

impl Rack {
    /// Returns the broker for the rack's next replica when it has `taken` already. Its active ones go round from `first`.
    fn broker(&self, first: usize, taken: usize) -> Option<NodeId> {
        match taken.checked_sub(self.active.len()) {
            None => Some(self.active[(first + taken) % self.active.len()]),
            Some(beyond) => self.fenced.get(beyond).copied(),
        }
    }
}

impl Racks {
    fn of(image: &MetadataImage) -> Self {
        // The key is the rack's name, or the node id of a broker that names no rack.
        let mut by_name = BTreeMap::<Result<&str, NodeId>, Rack>::new();
        let mut fenced_without_rack = Vec::new();
        for (&node, broker) in &image.brokers {
            let name = image.rack_of(node).ok_or(node);
            match (broker.is_fenced, name) {
                (false, _) => by_name.entry(name).or_default().active.push(node),
                (true, Ok(_)) => by_name.entry(name).or_default().fenced.push(node),
                (true, Err(_)) => fenced_without_rack.push(node),
            }
        }
        let (live, down) = by_name.into_values().partition(|rack| !rack.active.is_empty());
        Self { live, down, fenced_without_rack }
    }

    /// Returns the active brokers, from each rack in turn.
    fn leaders(&self) -> Vec<Position> {
        let in_rack =
            |(rack, brokers): (usize, &Rack)| (0..brokers.active.len()).map(move |place| Position { rack, place });
        let mut leaders: Vec<_> = self.live.iter().enumerate().flat_map(in_rack).collect();
        leaders.sort_by_key(|position| position.place);
        leaders
    }

    fn node_at(&self, position: Position) -> NodeId {
        self.live[position.rack].active[position.place]
    }

    /// Returns every broker, in the order in which they get replicas of the partition that is the leader's `round`th.
    fn replicas_for(&self, leader: Position, round: usize) -> impl Iterator<Item = NodeId> {
        let others = self.live.len() - 1;
        let other_racks =
            (0..others).map(move |step| &self.live[(leader.rack + 1 + (round + step) % others) % self.live.len()]);
        let first_in_others = leader.place + round / others.max(1);
        let racks = std::iter::once((&self.live[leader.rack], leader.place))
            .chain(other_racks.chain(&self.down).map(move |rack| (rack, first_in_others)));
        let largest = self.live.iter().chain(&self.down).map(|rack| rack.active.len() + rack.fenced.len()).max();
        (0..largest.unwrap_or(0))
            .flat_map(move |taken| racks.clone().filter_map(move |(rack, first)| rack.broker(first, taken)))
            .chain(self.fenced_without_rack.iter().copied())
    }
}

/// Checks the replicas that a client has chosen for a new partition.
pub fn check_assignment(
    image: &MetadataImage,
    replicas: Vec<NodeId>,
    factor: usize,
) -> Result<Arc<PartitionState>, Rejection> {
    check_replica_list(image, &replicas)?;
    let problem = if replicas.len() != factor {
        "Every partition must have the same number of replicas."
    } else if !replicas.iter().any(|node| image.is_active(*node)) {
        "All the brokers of a partition are down."
    } else {
        return Ok(Arc::new(PartitionState::on(replicas)));
    };
    Err(Rejection::new(ErrorCode::InvalidReplicaAssignment, problem))
}

pub(crate) fn check_replica_list(image: &MetadataImage, replicas: &[NodeId]) -> Result<(), Rejection> {
    let problem = if let Some(node) = replicas.iter().find(|node| !image.brokers.contains_key(node)) {
        format!("There is no broker {node}.")
    } else if replicas.is_empty() {
        "A partition must have at least one replica.".to_owned()
    } else if (1..replicas.len()).any(|place| replicas[..place].contains(&replicas[place])) {
        "A partition names a broker twice.".to_owned()
    } else {
        return Ok(());
    };
    Err(Rejection::new(ErrorCode::InvalidReplicaAssignment, problem))
}
