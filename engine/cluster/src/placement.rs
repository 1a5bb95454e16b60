//! Which brokers hold a new partition.

use std::collections::BTreeMap;

use logwheel_protocol::ErrorCode;

use crate::{Image, NodeId, Partition, Rejection};

/// Leaders go round the active brokers, from the one that is preferred least often. Each round pairs them with other
/// followers, so that a dead broker's load is shared. Fenced brokers are used only where the active ones are too few.
pub fn place(image: &Image, count: usize, factor: usize) -> Result<Vec<Partition>, Rejection> {
    let (active, fenced): (Vec<_>, Vec<_>) = image.brokers.keys().copied().partition(|node| image.is_active(*node));
    if factor > image.brokers.len() || active.is_empty() {
        let (known, up) = (image.brokers.len(), active.len());
        let message =
            format!("A replication factor of {factor} cannot be reached: the cluster has {known} broker(s), {up} up.");
        return Err(Rejection::new(ErrorCode::InvalidReplicationFactor, message));
    }
    let start = least_preferred(image, &active);
    let replicas = |number: usize| {
        let (leader, others) = ((start + number) % active.len(), active.len() - 1);
        let steps = (0..others).map(|step| 1 + (number / active.len() + step) % others);
        let chosen = std::iter::once(0).chain(steps).map(|step| active[(leader + step) % active.len()]);
        chosen.chain(fenced.iter().copied()).take(factor).collect()
    };
    Ok((0..count).map(replicas).map(Partition::on).collect())
}

fn least_preferred(image: &Image, active: &[NodeId]) -> usize {
    let mut loads = BTreeMap::new();
    for partition in image.topics.values().take_while(|_| active.len() > 1).flat_map(|topic| &topic.partitions) {
        *loads.entry(partition.replicas[0]).or_insert(0_usize) += 1;
    }
    (0..active.len()).min_by_key(|place| loads.get(&active[*place])).unwrap_or(0)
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
