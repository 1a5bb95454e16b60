use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use logwheel_client::TopicPartition;

use super::{model::DEFAULT_TOLERANCE, *};

const GIB: u64 = 1 << 30;
const AMPLE_BYTES: i64 = 1 << 50;

/// Brokers count from 1, and each letter is a broker's rack.
fn brokers(racks: &str) -> Cluster {
    let broker = |rack: char| Broker { rack: Some(rack.into()), is_live: true, room_bytes: AMPLE_BYTES };
    Cluster { brokers: (1..).zip(racks.chars().map(broker)).collect(), partitions: Vec::new() }
}

impl Cluster {
    /// Adds a topic whose partitions have these replicas, rotated by one from each to the next.
    fn with(mut self, topic: &str, count: usize, replicas: &[i32], bytes: u64) -> Self {
        for index in 0..count {
            let mut replicas = replicas.to_vec();
            let turn = index % replicas.len();
            replicas.rotate_left(turn);
            let leader = replicas.iter().copied().find(|id| self.is_live(*id));
            let id = TopicPartition::new(topic, index as i32);
            self.partitions.push(Partition {
                id,
                replicas,
                adding: vec![],
                removing: vec![],
                leader,
                bytes,
                min_isr: 1,
            });
        }
        self
    }

    fn change(mut self, id: i32, change: impl Fn(&mut Broker)) -> Self {
        change(self.brokers.get_mut(&id).unwrap());
        self
    }

    fn after(&self, plan: &Plan) -> Self {
        let mut after = self.clone();
        for Move { partition, target } in &plan.moves {
            let partition = &mut after.partitions[*partition];
            for (id, broker) in &mut after.brokers {
                let change = i64::from(partition.replicas.contains(id)) - i64::from(target.contains(id));
                broker.room_bytes += change * partition.bytes as i64;
            }
            partition.replicas.clone_from(target);
            partition.leader = Some(target[0]);
            partition.adding.clear();
            partition.removing.clear();
        }
        after
    }

    /// Returns how many of the topic's replicas each broker has among the first `places` of a list.
    fn counts(&self, topic: &str, places: usize) -> Vec<usize> {
        let partitions = || self.partitions.iter().filter(|partition| partition.id.topic == topic);
        let count =
            |id| partitions().filter(|partition| partition.replicas.iter().take(places).any(|one| one == id)).count();
        self.brokers.keys().map(count).collect()
    }

    fn copies(&self, plan: &Plan) -> usize {
        let added =
            |one: &Move| one.target.iter().filter(|id| !self.partitions[one.partition].replicas.contains(id)).count();
        plan.moves.iter().map(added).sum()
    }
}

fn rebalance() -> Goal {
    Goal { evens_out: true, ..Goal::default() }
}

fn leave(old: i32, new: Option<i32>) -> Goal {
    Goal { leaving: [(old, new)].into(), ..Goal::default() }
}

fn obstacles(cluster: &Cluster, goal: &Goal) -> Vec<Obstacle> {
    let plan = plan(cluster, goal).unwrap();
    assert!(plan.moves.is_empty(), "{plan:?}");
    plan.skipped.into_iter().map(|(_, obstacle)| obstacle).collect()
}

#[test]
fn a_new_broker_gets_its_share_of_large_and_of_empty_partitions_with_the_fewest_copies() {
    let cluster = brokers("aaaa").with("large", 12, &[1, 2, 3], GIB).with("empty", 12, &[1, 2, 3], 0);
    let plan = plan(&cluster, &rebalance()).unwrap();
    let after = cluster.after(&plan);
    for topic in ["large", "empty"] {
        assert_eq!((after.counts(topic, 3), after.counts(topic, 1)), (vec![9; 4], vec![3; 4]), "{topic}");
    }
    assert_eq!(cluster.copies(&plan), 18);
}

#[test]
fn leaders_are_evened_out_without_copying() {
    let mut cluster = brokers("aaa").with("t", 9, &[1, 2, 3], GIB);
    assert!(plan(&cluster, &rebalance()).unwrap().moves.is_empty());
    for partition in &mut cluster.partitions {
        partition.replicas.sort();
        partition.leader = Some(1);
    }
    let plan = plan(&cluster, &rebalance()).unwrap();
    assert_eq!((plan.moves.len(), cluster.copies(&plan)), (6, 0));
    assert_eq!(cluster.after(&plan).counts("t", 1), [3, 3, 3]);
}

#[test]
fn a_partition_that_cannot_be_split_is_not_moved_in_vain() {
    let cluster = brokers("aa").with("large", 1, &[1], 100 * GIB).with("empty", 500, &[1, 2], 0);
    assert!(plan(&cluster, &rebalance()).unwrap().moves.is_empty());
}

#[test]
fn a_higher_factor_takes_other_racks_and_leaves_other_topics_alone() {
    let cluster = brokers("aabc").with("t", 4, &[1], GIB).with("other", 4, &[1], GIB);
    let goal = Goal { replication_factor: Some(3), topics: ["t".to_owned()].into(), ..rebalance() };
    let after = cluster.after(&plan(&cluster, &goal).unwrap());
    assert_eq!((after.counts("t", 3), after.counts("other", 3)), (vec![2, 2, 4, 4], vec![4, 0, 0, 0]));
}

#[test]
fn a_replacement_takes_the_old_brokers_places() {
    let cluster = brokers("abcca").change(3, |old| old.is_live = false).with("t", 3, &[1, 2, 3], GIB);
    let targets =
        |new| Vec::from_iter(plan(&cluster, &leave(3, Some(new))).unwrap().moves.into_iter().map(|one| one.target));
    assert_eq!(targets(4), [[1, 2, 4], [2, 4, 1], [4, 1, 2]]);
    // Broker 5 would leave the partitions in two racks.
    assert_eq!(targets(5), targets(4));
}

#[test]
fn a_move_to_a_failed_broker_goes_back_to_one_that_has_the_records() {
    let mut cluster = brokers("aaaa").change(3, |new| new.is_live = false).with("t", 1, &[1, 3], GIB);
    cluster.partitions[0].adding = vec![3];
    cluster.partitions[0].removing = vec![4];
    assert_eq!(plan(&cluster, &rebalance()).unwrap().moves[0].target, [1, 4]);
}

#[test]
fn what_cannot_be_done_safely_is_refused_or_skipped() {
    let down = |broker: &mut Broker| broker.is_live = false;
    let refusal = plan(&brokers("aaa").with("t", 1, &[1, 2, 3], 0), &leave(3, None)).unwrap_err();
    assert!(refusal.to_string().contains("3 replicas, but only 2 live brokers"), "{refusal}");

    let drain = leave(1, None);
    assert_eq!(obstacles(&brokers("aa").change(1, down).with("t", 1, &[1], 0), &drain), [Obstacle::NoLeader]);
    assert_eq!(obstacles(&brokers("aaaa").change(2, down).with("t", 1, &[1, 2], 0), &drain), [Obstacle::BrokerDown(2)]);
    assert_eq!(obstacles(&brokers("abab").change(3, down).with("t", 1, &[1, 2], 0), &drain), [Obstacle::RackSpread]);
    let full = brokers("aa").change(2, |broker| broker.room_bytes = 1).with("t", 1, &[1], GIB);
    assert_eq!(obstacles(&full, &drain), [Obstacle::NoRoom]);

    let mut strict = brokers("aa").with("t", 1, &[1, 2], 0);
    strict.partitions[0].min_isr = 2;
    let lower = Goal { replication_factor: Some(1), ..rebalance() };
    assert_eq!(obstacles(&strict, &lower), [Obstacle::BelowMinIsr { factor: 1, min_isr: 2 }]);
}

/// The last broker is new, and the partitions' sizes span several orders of magnitude.
fn random_cluster(random: &mut Rng, broker_count: usize, partition_count: usize) -> Cluster {
    let last_rack = random.char('a'..='d');
    let mut cluster = brokers(&String::from_iter((0..broker_count).map(|_| random.char('a'..=last_rack))));
    let mut ids: Vec<_> = (1..broker_count as i32).collect();
    for topic in 0..partition_count {
        random.shuffle(&mut ids);
        let bytes = if random.bool() { 0 } else { random.u64(..GIB) >> random.u32(..12) };
        cluster = cluster.with(&topic.to_string(), 1, &ids[..random.usize(1..=3)], bytes);
    }
    cluster
}

fn add_faults(random: &mut Rng, cluster: &mut Cluster) {
    for broker in cluster.brokers.values_mut() {
        broker.is_live = random.u8(..8) > 0;
        if random.u8(..3) == 0 {
            broker.room_bytes = random.i64(..).rem_euclid(2 * GIB as i64) - GIB as i64 / 2;
        }
    }
    for partition in &mut cluster.partitions {
        partition.leader = partition.replicas.iter().copied().find(|id| cluster.brokers[id].is_live);
        partition.min_isr = random.usize(1..=2);
    }
}

#[test]
fn every_plan_is_safe_and_leaves_nothing_to_plan() {
    let mut plans_with_moves = 0;
    for seed in 0..600 {
        let random = &mut Rng::with_seed(seed);
        let (broker_count, partition_count) = (random.usize(4..9), random.usize(..60));
        let mut cluster = random_cluster(random, broker_count, partition_count);
        add_faults(random, &mut cluster);
        let goal = match seed % 4 {
            0 => rebalance(),
            1 => Goal { replication_factor: Some(random.usize(1..=4)), ..rebalance() },
            2 => leave(1, None),
            _ => leave(1, Some(broker_count as i32)),
        };
        let Ok(first) = plan(&cluster, &goal) else { continue };
        plans_with_moves += usize::from(!first.moves.is_empty());
        let staying: Vec<_> = cluster.brokers.keys().copied().filter(|id| !goal.leaving.contains_key(id)).collect();
        for Move { partition, target } in &first.moves {
            let partition = &cluster.partitions[*partition];
            let factor = goal.replication_factor.unwrap_or(partition.replicas.len());
            let racks = cluster.rack_count(&partition.replicas).min(factor).min(cluster.rack_count(&staying));
            assert_eq!((target.len(), BTreeSet::from_iter(target).len()), (factor, factor), "seed {seed}");
            assert!(target.iter().all(|id| cluster.is_live(*id) && staying.contains(id)), "seed {seed}");
            assert!(partition.leader.is_some() && factor >= partition.min_isr, "seed {seed}");
            assert!(cluster.rack_count(target) >= racks, "seed {seed}");
        }

        let after = cluster.after(&first);
        for (id, broker) in &after.brokers {
            assert!(broker.room_bytes >= cluster.brokers[id].room_bytes.min(0), "seed {seed}");
        }
        let skipped = BTreeMap::from_iter(first.skipped.clone());
        for (index, partition) in after.partitions.iter().enumerate().filter(|(index, _)| !skipped.contains_key(index))
        {
            assert!(partition.replicas.iter().all(|id| staying.contains(id)), "seed {seed}, partition {index}");
            assert!(goal.replication_factor.is_none_or(|factor| factor == partition.replicas.len()), "seed {seed}");
        }
        let second = plan(&after, &goal).unwrap();
        assert!(second.moves.is_empty() && second.skipped == first.skipped, "seed {seed}: {second:?}");
    }
    assert!(plans_with_moves > 400, "{plans_with_moves}");
}

#[test]
fn rebalance_spreads_over_all_racks_and_comes_within_the_tolerance() {
    for seed in 0..20 {
        let mut cluster = random_cluster(&mut Rng::with_seed(seed), 8, 600);
        let after = cluster.after(&plan(&cluster, &rebalance()).unwrap());
        let racks = cluster.rack_count(&Vec::from_iter(1..=8));
        for partition in &after.partitions {
            assert_eq!(after.rack_count(&partition.replicas), racks.min(partition.replicas.len()), "seed {seed}");
        }

        cluster.brokers.values_mut().for_each(|broker| broker.rack = None);
        let loads = |cluster: &Cluster| {
            let held = |id| {
                cluster.partitions.iter().filter(|one| one.replicas.contains(&id)).map(|one| one.bytes).sum::<u64>()
            };
            Vec::from_iter((1..=8).map(|id| held(id) as f64))
        };
        let plan = plan(&cluster, &rebalance()).unwrap();
        let mean = loads(&cluster).iter().sum::<f64>() / 8.0;
        let after = loads(&cluster.after(&plan));
        assert!(
            after.iter().all(|load| (load / mean - 1.0).abs() < DEFAULT_TOLERANCE + 0.01),
            "seed {seed}: {after:?}"
        );
        let lacking: f64 = loads(&cluster).iter().map(|load| (mean - load).max(0.0)).sum();
        let copied = plan.moves.iter().map(|one| {
            let partition = &cluster.partitions[one.partition];
            partition.bytes * one.target.iter().filter(|id| !partition.replicas.contains(id)).count() as u64
        });
        assert!((copied.sum::<u64>() as f64) < 1.1 * lacking, "seed {seed}");
    }
}

#[test]
fn a_hundred_thousand_partitions_are_planned() {
    let cluster = random_cluster(&mut Rng::with_seed(1), 30, 100_000);
    let after = cluster.after(&plan(&cluster, &rebalance()).unwrap());
    assert!(after.partitions.iter().filter(|partition| partition.replicas.contains(&30)).count() > 1000);
}
