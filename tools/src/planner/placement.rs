//! The changes that are required whatever the load: leaving brokers, replication factors, and the spread over racks.

use super::{layout::Layout, model::Obstacle};

/// Returns whether anything has changed, and the partitions that cannot be brought to the goal.
pub fn meet_goal(layout: &mut Layout<'_>) -> (bool, Vec<(usize, Obstacle)>) {
    let mut has_changed = false;
    let mut skipped = Vec::new();
    for partition in layout.selected.clone() {
        match required_replicas(layout, partition) {
            Ok(Some(replicas)) => {
                layout.assign(partition, replicas);
                has_changed = true;
            }
            Ok(None) if layout.goal.evens_out => skipped.extend(layout.outage(partition).map(|why| (partition, why))),
            Ok(None) => {}
            Err(obstacle) => skipped.push((partition, obstacle)),
        }
    }
    skipped.sort();
    (has_changed, skipped)
}

/// Returns `None` if the partition meets the goal as it is.
fn required_replicas(layout: &Layout<'_>, partition: usize) -> Result<Option<Vec<usize>>, Obstacle> {
    let described = &layout.cluster.partitions[partition];
    let current = layout.replicas(partition);
    let factor = layout.goal.replication_factor.unwrap_or(current.len());
    // A move to a broker that has failed would wait for ever, so it is given another target.
    let must_go = |node: &usize| {
        let node = &layout.nodes[*node];
        node.is_leaving || !node.is_live && described.adding.contains(&node.id)
    };
    if factor == current.len() && !current.iter().any(must_go) {
        return Ok(None);
    }
    if described.leader.is_none() {
        return Err(Obstacle::NoLeader);
    }
    // Kafka asks for no more replicas in sync than a partition has, so one that is being added raises that number.
    let fewest = factor.min(current.len());
    if fewest < described.min_isr {
        return Err(Obstacle::BelowMinIsr { factor: fewest, min_isr: described.min_isr });
    }

    let mut replicas: Vec<_> = current.iter().copied().filter(|node| !must_go(node)).collect();
    while replicas.len() > factor {
        let need_to_go = |node: &usize| {
            (!layout.nodes[*node].is_live, layout.shares_rack(*node, &replicas), layout.load(*node, partition))
        };
        let surplus = replicas.iter().copied().max_by_key(need_to_go);
        replicas.retain(|node| Some(*node) != surplus);
    }
    if let Some(down) = replicas.iter().find(|node| !layout.nodes[**node].is_live) {
        return Err(Obstacle::BrokerDown(layout.nodes[*down].id));
    }

    let racks = layout.rack_count(current).min(factor).min(layout.remaining_racks);
    let mut vacancies = current.iter().enumerate().filter(|(_, node)| must_go(node));
    while replicas.len() < factor {
        let vacancy = vacancies.next();
        let keeps_racks = |node: &usize| {
            layout.rack_count(&[&replicas[..], &[*node]].concat()) + (factor - replicas.len() - 1) >= racks
        };
        let successor =
            vacancy.and_then(|(_, old)| layout.node_of((*layout.goal.leaving.get(&layout.nodes[*old].id)?)?));
        let successor = successor.filter(|node| can_join(layout, partition, *node, &replicas)).filter(keeps_racks);
        let node = successor.or_else(|| best_addition(layout, partition, &replicas)).ok_or(Obstacle::NoRoom)?;
        replicas.insert(vacancy.map_or(usize::MAX, |(place, _)| place).min(replicas.len()), node);
    }
    if layout.rack_count(&replicas) < racks { Err(Obstacle::RackSpread) } else { Ok(Some(replicas)) }
}

/// Moves replicas that share a rack to racks that have none, and returns whether there were any.
pub fn repair_racks(layout: &mut Layout<'_>, movable: &[usize]) -> bool {
    let mut has_changed = false;
    for &partition in movable {
        while let Some((from, to)) = rack_repair(layout, partition) {
            layout.exchange(partition, from, to);
            has_changed = true;
        }
    }
    has_changed
}

fn rack_repair(layout: &Layout<'_>, partition: usize) -> Option<(usize, usize)> {
    let replicas = layout.replicas(partition);
    if layout.rack_count(replicas) >= layout.remaining_racks {
        return None;
    }
    let crowded = replicas.iter().copied().filter(|node| layout.shares_rack(*node, replicas));
    let from = crowded.max_by_key(|node| layout.load(*node, partition))?;
    let to = best_addition(layout, partition, replicas).filter(|node| !layout.shares_rack(*node, replicas))?;
    Some((from, to))
}

/// Prefers a new rack, then a broker that still has the partition's records, and then the least load.
fn best_addition(layout: &Layout<'_>, partition: usize, replicas: &[usize]) -> Option<usize> {
    let removing = &layout.cluster.partitions[partition].removing;
    let candidates = (0..layout.nodes.len()).filter(|node| can_join(layout, partition, *node, replicas));
    candidates.min_by_key(|node| {
        let needs_copy = !removing.contains(&layout.nodes[*node].id);
        (layout.shares_rack(*node, replicas), needs_copy, layout.load(*node, partition))
    })
}

fn can_join(layout: &Layout<'_>, partition: usize, node: usize, replicas: &[usize]) -> bool {
    layout.nodes[node].takes_replicas() && !replicas.contains(&node) && layout.has_room(node, partition)
}
