//! These tests move replicas between brokers, and unregister brokers.

use std::fs;

use super::nodes::*;
use crate::support::*;

fn await_replicas(cluster: &Cluster, topic: &Topic, replicas: &[i32]) {
    cluster.await_state(replicas[0], topic, |state| {
        ids(&state.replica_nodes) == replicas && state.isr_nodes.len() == replicas.len()
    });
}

fn await_deleted(cluster: &Cluster, node: i32) {
    wait_until(|| !cluster.data(node).join("t-0").exists());
}

#[test]
fn a_partition_moves_with_its_records_and_its_old_copies_are_deleted() {
    let mut cluster = Cluster::of_three(&[]);
    let topic = cluster.create("t", &[1], &[]);
    cluster.produce(1, &topic, &batch(3, 10), -1).unwrap();
    cluster.connect(1).reassign(&topic, Some(&[1, 2, 3])).unwrap();
    await_replicas(&cluster, &topic, &[1, 2, 3]);
    assert_eq!(cluster.connect(1).setting(topic.resource(), "min.insync.replicas"), "2");

    cluster.stop(&[3], Stop::Kill);
    cluster.await_in_sync(1, &topic, 2);
    cluster.connect(1).reassign(&topic, Some(&[2])).unwrap();
    await_replicas(&cluster, &topic, &[2]);
    await_deleted(&cluster, 1);
    assert_eq!(cluster.produce(2, &topic, &batch(1, 10), -1), Ok(3));
    cluster.start(&[3]);
    assert!(!cluster.data(3).join("t-0").exists());
}

#[test]
fn a_replica_that_is_moved_away_and_back_survives_a_crash_with_only_its_new_log() {
    let mut cluster = Cluster::of_three(&[]);
    let topic = cluster.create("t", &[1, 2], &[]);
    for round in 0..5 {
        wait_until(|| cluster.produce(1, &topic, &batch(1, 100), -1).is_ok());
        cluster.connect(1).reassign(&topic, Some(&[1])).unwrap();
        if round == 4 {
            // The new log then starts later, so the old one's records would lie at the wrong positions in it.
            wait_until(|| log_starts(&cluster.connect(1).call(&topic.delete_before([(0, 3)]))) == [Ok(3)]);
        }
        cluster.connect(1).reassign(&topic, Some(&[1, 2])).unwrap();
        await_replicas(&cluster, &topic, &[1, 2]);
    }
    let end = cluster.end_offset(1, &topic);
    cluster.stop(&[2], Stop::Kill);
    cluster.start(&[2]);
    await_replicas(&cluster, &topic, &[1, 2]);
    cluster.stop(&[1], Stop::Clean);
    assert_eq!((cluster.end_offset(2, &topic), cluster.connect(2).offset_at(&topic, 0, EARLIEST).unwrap().0), (end, 3));
    assert!(!cluster.log(2).contains("damaged") && !cluster.log(2).contains("belongs to no topic"));
}

#[test]
fn either_throttle_holds_a_move_back_until_it_is_lifted_and_never_a_replica_in_sync() {
    let cluster = Cluster::of_three(&[]);
    for side in ["leader", "follower"] {
        let topic = cluster.create(side, &[1, 2], &[&format!("{side}.replication.throttled.replicas=*")]);
        let (client, rate) = (&mut cluster.connect(1), format!("{side}.replication.throttled.rate"));
        for _ in 0..5 {
            client.append(&topic, 0, &batch(1, 10_000));
        }
        client.edit(Resource(4, ""), &[&format!("{rate}=10")]).unwrap();
        client.reassign(&topic, Some(&[1, 2, 3])).unwrap();
        let one_batch = batch(1, 10_000).len();
        wait_until(|| cluster.stored(3, &topic).len() >= one_batch);
        for offset in 5..25 {
            assert_eq!(cluster.produce(1, &topic, &batch(1, 10), -1), Ok(offset));
        }
        cluster.await_identical(&[1, 2], &topic);
        assert_eq!((cluster.stored(3, &topic).len(), client.reassignments()), (one_batch, vec![[vec![3], vec![]]]));
        client.edit(Resource(4, ""), &[&rate]).unwrap();
        await_replicas(&cluster, &topic, &[1, 2, 3]);
    }
}

#[test]
fn a_move_to_a_broker_that_is_down_waits_and_can_be_cancelled() {
    let mut cluster = Cluster::of_three(&[]);
    let topic = cluster.create("t", &[1], &[]);
    cluster.stop(&[3], Stop::Clean);
    let client = &mut cluster.connect(1);
    client.reassign(&topic, Some(&[2, 3])).unwrap();
    cluster.await_in_sync(1, &topic, 2);
    assert_eq!(client.reassignments(), [[vec![2, 3], vec![1]]]);
    client.reassign(&topic, None).unwrap();
    await_replicas(&cluster, &topic, &[1]);
    await_deleted(&cluster, 2);
}

#[test]
fn an_unregistered_broker_stops_and_may_register_again() {
    let mut cluster = Cluster::of_three(&[]);
    cluster.start(&[4]);
    let topic = cluster.create("t", &[4, 1], &[]);
    assert_eq!(cluster.connect(4).call(&unregister(4)).error_code, 0);
    assert_eq!(cluster.exit_code(4), Some(0));
    cluster.await_in_sync(1, &topic, 1);
    wait_until(|| cluster.quorum(1).observers.is_empty());
    cluster.start(&[4]);
    cluster.await_in_sync(1, &topic, 2);
}

#[test]
fn a_voter_whose_broker_is_unregistered_turns_clients_away_and_goes_on_voting() {
    let mut cluster = Cluster::of_three(&[]);
    let connected = cluster.connect(3);
    assert_eq!(cluster.connect(1).call(&unregister(3)).error_code, 0);
    assert!(connected.is_closed());
    wait_until(|| std::net::TcpStream::connect(cluster.address(3)).is_err());
    cluster.stop(&[2], Stop::Kill);
    wait_until(|| cluster.brokers(1) == [1]);
    cluster.stop(&[3], Stop::Clean);
}

#[test]
fn a_replica_that_was_removed_and_added_again_while_it_was_away_starts_empty() {
    let mut cluster = Cluster::of_three(&[]);
    let topic = cluster.create("t", &[1, 3], &[]);
    cluster.produce(1, &topic, &batch(1, 10), -1).unwrap();
    let of_old_log = cluster.data(3).join("t-0/of-old-log");
    fs::write(&of_old_log, "").unwrap();
    cluster.stop(&[3], Stop::Clean);
    for target in [&[1][..], &[1, 3]] {
        wait_until(|| cluster.connect(1).reassign(&topic, Some(target)).is_ok());
    }
    cluster.start(&[3]);
    await_replicas(&cluster, &topic, &[1, 3]);
    cluster.await_identical(&[1, 3], &topic);
    assert!(!of_old_log.exists());
}
