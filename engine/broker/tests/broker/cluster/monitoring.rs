//! These tests check that probes and metrics stay true while nodes fail.

use rustix::process::Signal;

use super::nodes::{Cluster, MIN_ISR_2};
use crate::support::*;

const OFFLINE: &str = "logwheel_offline_partitions";
const HAS_LEADER: &str = "logwheel_quorum_has_leader";

fn sum(cluster: &Cluster, nodes: &[i32], selector: &str) -> f64 {
    nodes.iter().filter_map(|node| cluster.monitored(*node).find_metric(selector)).sum()
}

#[test]
fn a_partition_with_no_live_replica_counts_once_under_each_leader_of_the_quorum() {
    let mut cluster = Cluster::of_three(&[METRICS]);
    cluster.start(&[4]);
    cluster.create("alone", &[4], &[]);
    let pair = cluster.create("pair", &[1, 4], &[MIN_ISR_2]);
    cluster.await_in_sync(1, &pair, 2);
    let under_min_isr = |cluster: &Cluster| sum(cluster, &[1, 2, 3], "logwheel_under_min_isr_partitions");
    assert_eq!((sum(&cluster, &[1, 2, 3, 4], OFFLINE), under_min_isr(&cluster)), (0.0, 0.0));

    cluster.stop(&[4], Stop::Kill);
    wait_until(|| sum(&cluster, &[1, 2, 3], OFFLINE) == 1.0 && under_min_isr(&cluster) == 1.0);
    cluster.connect(1).call(&delete_topic("pair"));

    let leader = cluster.quorum(1).leader_id.0;
    let others = Vec::from_iter([1, 2, 3].into_iter().filter(|node| *node != leader));
    cluster.stop(&[leader], Stop::Kill);
    wait_until(|| sum(&cluster, &others, HAS_LEADER) == 2.0 && sum(&cluster, &others, OFFLINE) == 1.0);

    // The survivor is the leader itself, which goes on taking itself for that.
    let survivor = cluster.quorum(others[0]).leader_id.0;
    cluster.stop(&[others[0] + others[1] - survivor], Stop::Kill);
    wait_until(|| cluster.monitored(survivor).metric(HAS_LEADER) == 0.0);
    assert_eq!(["/health", "/ready"].map(|path| cluster.monitored(survivor).status(path)), [200, 200]);
}

#[test]
fn nodes_that_only_vote_answer_probes_and_count_when_every_broker_is_down() {
    let mut cluster = Cluster::unstarted(&[METRICS]);
    let only_votes = ["process.roles=controller"];
    cluster.spawn(1, &only_votes);
    cluster.spawn(4, &[]);
    for node in [1, 4] {
        let waiting = cluster.monitored(node);
        assert_eq!(["/health", "/ready"].map(|path| waiting.status(path)), [200, 503]);
        assert_eq!([HAS_LEADER, "logwheel_ready"].map(|name| waiting.metric(name)), [0.0, 0.0]);
    }

    cluster.spawn(2, &only_votes);
    cluster.spawn(3, &only_votes);
    wait_until(|| [1, 2, 3, 4].iter().all(|node| cluster.monitored(*node).status("/ready") == 200));
    cluster.create("alone", &[4], &[]);
    let leader = cluster.quorum(4).leader_id.0;
    cluster.stop(&[4], Stop::Kill);
    wait_until(|| sum(&cluster, &[1, 2, 3], OFFLINE) == 1.0 && sum(&cluster, &[1, 2, 3], HAS_LEADER) == 3.0);

    // The survivor is a follower, which remembers its leader.
    let survivor = leader % 3 + 1;
    cluster.stop(&[leader, survivor % 3 + 1], Stop::Kill);
    wait_until(|| cluster.monitored(survivor).metric(HAS_LEADER) == 0.0);
}

#[test]
fn the_coordinator_reports_the_lag_of_partitions_that_others_lead_and_followers_are_no_clients() {
    let cluster = Cluster::of_three(&[METRICS]);
    let mut coordinator = Err(CoordinatorNotAvailable);
    wait_until(|| {
        coordinator = cluster.connect(1).coordinator_of("readers");
        coordinator.is_ok()
    });
    let coordinator = coordinator.unwrap();
    let leader = coordinator % 3 + 1;
    let topic = cluster.create("read", &[leader, coordinator], &[]);
    cluster.await_in_sync(leader, &topic, 2);
    let records = batch(10, 10);
    assert_eq!(cluster.produce(leader, &topic, &records, -1), Ok(0));
    let commit = Member::outside("readers").commit(&topic, [(0, 4)], "");
    wait_until(|| commit_outcomes(&cluster.connect(coordinator).call(&commit)) == [Ok(())]);

    let lag = "logwheel_consumer_group_lag group=readers topic=read partition=0";
    wait_until(|| cluster.monitored(coordinator).find_metric(lag) == Some(6.0));
    assert_eq!(cluster.monitored(leader).find_metric(lag), None);
    let bytes = |way| sum(&cluster, &[1, 2, 3], &format!("logwheel_topic_bytes_{way}_total topic=read"));
    assert_eq!(["in", "out"].map(bytes), [records.len() as f64, 0.0]);

    cluster.signal(leader, Signal::STOP);
    assert_eq!(cluster.monitored(coordinator).metric(lag), 6.0, "the leader's last answer is used");
}
