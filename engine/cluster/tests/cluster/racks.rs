//! These tests check how new partitions are spread over racks.

use std::{collections::BTreeSet, sync::Arc};

use logwheel_cluster::*;

use crate::test_controller::*;

/// Broker 1 is in the rack of the first letter, and so on.
fn in_racks(racks: &str) -> TestController {
    let mut controller = TestController::default();
    for (node, rack) in (1..).zip(racks.chars()) {
        let Command::RegisterBroker { mut registration, .. } = registration(node, node as u128, node as u128, None)
        else {
            panic!()
        };
        Arc::make_mut(&mut registration).rack = Some(rack.into());
        controller.apply(Command::RegisterBroker { node, registration }).unwrap();
        controller.unfence(node);
    }
    controller
}

fn place(controller: &TestController, count: usize, factor: usize) -> Vec<Vec<NodeId>> {
    ReplicaPlacer::new(&controller.image).place(count, factor).unwrap().iter().map(|one| one.replicas.clone()).collect()
}

#[test]
fn every_partition_is_in_as_many_racks_as_it_can_be() {
    for racks in ["aab", "aaabbb", "abcabc", "aaaabc", "aaa", "abcde"] {
        let controller = in_racks(racks);
        for factor in 1..=racks.len() {
            for replicas in place(&controller, 24, factor) {
                let used = BTreeSet::from_iter(replicas.iter().map(|node| controller.image.rack_of(*node)));
                let wanted = factor.min(BTreeSet::from_iter(racks.chars()).len());
                assert_eq!(
                    (used.len(), BTreeSet::from_iter(&replicas).len()),
                    (wanted, factor),
                    "{racks}: {replicas:?}"
                );
            }
        }
    }
}

#[test]
fn racks_of_one_size_share_leaders_and_replicas_evenly() {
    for (racks, factor) in [("aaabbb", 2), ("aaabbb", 3), ("aabbcc", 2), ("aabbcc", 3)] {
        let placed = place(&in_racks(racks), 36, factor);
        for node in 1..=6 {
            let count = |is_counted: &dyn Fn(&Vec<NodeId>) -> bool| placed.iter().filter(|one| is_counted(one)).count();
            assert_eq!((count(&|one| one[0] == node), count(&|one| one.contains(&node))), (6, 6 * factor), "{racks}");
        }
    }
}

#[test]
fn a_rack_that_is_down_gets_a_replica_but_no_leader() {
    let mut controller = in_racks("aab");
    controller.fence(&[3]);
    assert_eq!(place(&controller, 2, 2), [[1, 3], [2, 3]]);
}
