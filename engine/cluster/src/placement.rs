//! Which brokers hold a new partition.

use std::collections::BTreeMap;

use logwheel_protocol::ErrorCode;

use crate::{Image, NodeId, Partition, Rejection};

/// Places the partitions of one request, so that each of its topics allows for those before it.
pub struct Placer<'a> {
    image: &'a Image,
    /// For how many partitions each broker is the preferred leader. Counted when first needed.
    preferred: Option<BTreeMap<NodeId, usize>>,
}

impl<'a> Placer<'a> {
    pub fn new(image: &'a Image) -> Self {
        Self { image, preferred: None }
    }

    /// Leaders go round the active brokers, from the one that is preferred least often. Each time a leader is paired with
    /// other followers, so that a dead broker's load is shared. Fenced brokers are used only where the active ones are too few.
    pub fn place(&mut self, count: usize, factor: usize) -> Result<Vec<Partition>, Rejection> {
        let image = self.image;
        let (active, fenced): (Vec<_>, Vec<_>) = image.brokers.keys().copied().partition(|node| image.is_active(*node));
        if factor > image.brokers.len() || active.is_empty() {
            let (known, up) = (image.brokers.len(), active.len());
            let message = format!(
                "A replication factor of {factor} cannot be reached: the cluster has {known} broker(s), {up} up."
            );
            return Err(Rejection::new(ErrorCode::InvalidReplicationFactor, message));
        }
        let preferred = self.preferred.get_or_insert_with(|| count_preferred(image));
        let start = (0..active.len()).min_by_key(|place| preferred.get(&active[*place])).unwrap_or(0);
        let replicas = |number: usize| {
            let (leader, others) = ((start + number) % active.len(), active.len() - 1);
            let led = preferred.entry(active[leader]).or_default();
            let round = std::mem::replace(led, *led + 1);
            let steps = (0..others).map(|step| 1 + (round + step) % others);
            let chosen = std::iter::once(0).chain(steps).map(|step| active[(leader + step) % active.len()]);
            chosen.chain(fenced.iter().copied()).take(factor).collect()
        };
        Ok((0..count).map(replicas).map(Partition::on).collect())
    }
}

fn count_preferred(image: &Image) -> BTreeMap<NodeId, usize> {
    let (mut counts, has_choice) = (BTreeMap::new(), image.brokers.len() > 1);
    for partition in image.topics.values().take_while(|_| has_choice).flat_map(|topic| &topic.partitions) {
        *counts.entry(partition.replicas[0]).or_default() += 1;
    }
    counts
}

/// For replicas that a client has chosen.
pub fn check_assignment(image: &Image, replicas: Vec<NodeId>, factor: usize) -> Result<Partition, Rejection> {
    let problem = if let Some(node) = replicas.iter().find(|node| !image.brokers.contains_key(node)) {
        format!("There is no broker {node}.")
    } else if replicas.is_empty() || replicas.len() != factor {
        "Every partition must have the same number of replicas, at least one.".to_owned()
    } else if (1..replicas.len()).any(|place| replicas[..place].contains(&replicas[place])) {
        "A partition names a broker twice.".to_owned()
    } else if !replicas.iter().any(|node| image.is_active(*node)) {
        "All the brokers of a partition are down.".to_owned()
    } else {
        return Ok(Partition::on(replicas));
    };
    Err(Rejection::new(ErrorCode::InvalidReplicaAssignment, problem))
}
