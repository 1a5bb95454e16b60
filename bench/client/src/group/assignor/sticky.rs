//! The cooperative sticky assignor (KIP-429). It balances the members, and moves few partitions to do so.

use std::{cmp::Reverse, collections::BTreeMap};

use super::members::{MemberSubscription, PartitionCounts, subscribers};
use crate::{admin::TopicPartition, group::partitions::Partitions};

pub(super) fn assign(members: &[MemberSubscription], counts: &PartitionCounts) -> Vec<Partitions> {
    let owners = owners(members);
    let subscribers: BTreeMap<_, _> = counts.keys().map(|topic| (topic, subscribers(members, topic))).collect();
    let least_loaded = |held: &[Vec<TopicPartition>], partition: &TopicPartition| {
        subscribers[&partition.topic].iter().copied().min_by_key(|member| held[*member].len())
    };

    let mut held = vec![Vec::new(); members.len()];
    let mut unowned = Vec::new();
    for (topic, count) in counts {
        for partition in (0..*count).map(|index| TopicPartition::new(topic, index as i32)) {
            match owners.get(&partition) {
                Some(owner) if subscribers[topic].contains(owner) => held[*owner].push(partition),
                _ => unowned.push(partition),
            }
        }
    }
    for partition in unowned {
        if let Some(member) = least_loaded(&held, &partition) {
            held[member].push(partition);
        }
    }

    // The busiest member gives first, and gives what it was handed last, so that owned partitions move only if they
    // must.
    loop {
        let mut givers: Vec<_> = (0..members.len()).collect();
        givers.sort_by_key(|member| Reverse(held[*member].len()));
        let transfer = givers.into_iter().find_map(|giver| {
            held[giver].iter().enumerate().rev().find_map(|(place, partition)| {
                let taker = least_loaded(&held, partition)?;
                (held[taker].len() + 1 < held[giver].len()).then_some((giver, place, taker))
            })
        });
        let Some((giver, place, taker)) = transfer else { break };
        let partition = held[giver].remove(place);
        held[taker].push(partition);
    }

    // A partition that moves is left out, so that its owner gives it up. The next rebalance hands it on.
    let without_moving = |(member, partitions): (usize, Vec<_>)| {
        partitions.into_iter().filter(|partition| owners.get(partition).is_none_or(|owner| *owner == member)).collect()
    };
    held.into_iter().enumerate().map(without_moving).collect()
}

/// Of two members that claim a partition, the one of the later generation owns it.
fn owners(members: &[MemberSubscription]) -> BTreeMap<&TopicPartition, usize> {
    let mut by_generation: Vec<_> = members.iter().enumerate().collect();
    by_generation.sort_by_key(|(_, member)| member.generation);
    let mut owners = BTreeMap::new();
    for (place, member) in by_generation {
        owners.extend(member.owned.iter().map(|partition| (partition, place)));
    }
    owners
}
