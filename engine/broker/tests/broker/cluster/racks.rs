//! These tests check what `broker.rack` does: it shows, it places replicas, and it lets a consumer read from a follower.

use super::nodes::*;
use crate::support::*;

const SELECTOR: &str = "replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector";

/// Nodes 1 and 2 are in rack `a`, and node 3 is in `b`.
fn in_two_racks(settings: &[&str]) -> Cluster {
    // A follower that learnt the high watermark only at the end of its wait would make a test time out.
    let mut cluster =
        Cluster::unstarted(&[SELECTOR, "replica.fetch.wait.max.ms=200000", "replica.lag.time.max.ms=800000"]);
    for (node, rack) in [(1, "a"), (2, "a"), (3, "b")] {
        cluster.spawn(node, &[&[&*format!("broker.rack={rack}")], settings].concat());
    }
    cluster.await_ready(&[1, 2, 3]);
    cluster
}

#[test]
fn metadata_shows_racks_and_each_new_partition_is_in_both() {
    let cluster = in_two_racks(&[]);
    let client = &mut cluster.connect(1);
    assert_eq!(
        client.call(&create_topics([new_topic("t", 12, &[]).with_replication_factor(2)])).topics[0].error_code,
        0
    );
    let response = client.call(&metadata(&["t"]));
    assert_eq!(Vec::from_iter(response.brokers.iter().map(|broker| broker.rack.as_deref().unwrap())), ["a", "a", "b"]);
    assert!(response.topics[0].partitions.iter().all(|partition| ids(&partition.replica_nodes).contains(&3)));
}

#[test]
fn a_consumer_is_sent_to_the_follower_in_its_rack_and_gets_new_records_there_at_once() {
    let cluster = in_two_racks(&[]);
    let topic = cluster.create("t", &[1, 2, 3], &[]);
    cluster.produce(1, &topic, &batch(1, 10), -1).unwrap();
    let from = |rack: &str, offset| {
        topic.fetch([(0, offset, 1 << 20)]).with_rack_id(text(rack)).with_min_bytes(1).with_max_wait_ms(100_000)
    };
    let ask_leader = |rack| {
        let answer = cluster.connect(1).call(&from(rack, 0)).responses.remove(0).partitions.remove(0);
        (answer.preferred_read_replica.0, answer.records.unwrap().is_empty())
    };
    assert_eq!(["b", "a", "c", ""].map(ask_leader), [(3, true), (-1, false), (-1, false), (-1, false)]);

    let follower = &mut cluster.connect(3);
    let waiting = follower.send(&from("b", 1));
    let second = batch(1, 20);
    cluster.produce(1, &topic, &second, -1).unwrap();
    assert_eq!(records(&follower.receive::<FetchRequest>(waiting)), [Ok(stored(&second, 1))]);
    assert_eq!(follower.fetch(&from("b", 9)), [Err(NotLeaderOrFollower)]);
    assert_eq!(records(&follower.call_at(10, &from("", 0))), [Err(NotLeaderOrFollower)]);
}

#[test]
fn without_a_quorum_a_follower_sends_consumers_back_and_the_leader_keeps_them() {
    let mut cluster = in_two_racks(&["broker.session.timeout.ms=3000"]);
    cluster.spawn(4, &["broker.rack=c"]);
    cluster.await_ready(&[4]);
    let topic = cluster.create("t", &[3, 4], &[]);
    cluster.produce(3, &topic, &batch(1, 10), -1).unwrap();
    let from = |offset| topic.fetch([(0, offset, 1 << 20)]).with_rack_id(text("c")).with_max_wait_ms(0);
    let follower = &mut cluster.connect(4);
    let mut session_id = 0;
    wait_until(|| {
        let response = follower.call(&from(1).with_session_epoch(0));
        session_id = response.session_id;
        records(&response)[0].is_ok()
    });
    cluster.stop(&[1, 2], Stop::Kill);
    let mut epochs = 1..;
    let unchanged = from(1).with_topics(Vec::new()).with_session_id(session_id);
    wait_until(|| {
        follower.fetch(&unchanged.clone().with_session_epoch(epochs.next().unwrap())) == [Err(NotLeaderOrFollower)]
    });
    wait_until(|| cluster.connect(3).fetch(&from(0))[0].as_ref().is_ok_and(|records| !records.is_empty()));
}
