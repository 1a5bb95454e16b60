//! A seeded simulation of one partition on up to five nodes. It drives the real `Replica`, on the real `Log` and journal
//! on a faulty disk, and the real controller. Only the hosts are simulated: the broker's tasks and timers, the network, and the clients.
//!
//! Nodes stall, stop, crash, lose power, fill their disks and have their files damaged, with writes in flight. Messages are lost, doubled or
//! late, and the partition is reassigned meanwhile. Fewer nodes than `min.insync.replicas` have lost records or failed a sync at any one time, but without
//! `write.caching` a power cut loses nothing that counts, and may strike all nodes at once.
//!
//! `LOGWHEEL_SEEDS=0..10000` runs other seeds. `tests/run planted-bugs` shows that it catches bugs planted in the real code.

mod clients;
mod faults;
mod host;
mod invariants;
mod journals;
mod network;
mod node;
mod producer;
mod reassignments;
mod records;
mod scenario;
mod world;

use std::{panic::catch_unwind, thread, time::Duration};

use self::{
    network::Tick,
    world::{Statistics, World},
};

const TICKS_WITH_FAULTS: Tick = 500;
/// The last late messages arrive within this many ticks, and may still fence a broker.
const TICKS_TO_SETTLE: Tick = 100;

fn simulate(seed: u64, mut between_ticks: impl FnMut(Tick)) -> Statistics {
    let mut world = World::new(seed);
    for tick in 0..TICKS_WITH_FAULTS {
        world.tick();
        between_ticks(tick);
    }
    let statistics = world.statistics();
    world.end_faults();
    for _ in 0..TICKS_TO_SETTLE {
        world.tick();
    }
    let acknowledged = world.statistics().acknowledged;
    world.run_until("a write with acks=all", |world| world.statistics().acknowledged > acknowledged);
    world.end_load();
    world.run_until("every replica in the ISR and alike", World::has_converged);
    world.check_final_logs();
    Statistics { trace: world.statistics().trace, ..statistics }
}

#[test]
fn nothing_committed_is_lost_changed_or_doubled_and_the_replicas_converge() {
    let seeds = std::env::var("LOGWHEEL_SEEDS").unwrap_or("0..200".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    let runs: Vec<_> = (first.parse().unwrap()..end.parse().unwrap())
        .map(|seed| catch_unwind(|| simulate(seed, |_| {})).unwrap_or_else(|_| panic!("seed {seed} failed")))
        .collect();
    let mean = |count: fn(&Statistics) -> usize| runs.iter().map(count).sum::<usize>() as f64 / runs.len() as f64;
    let means = [
        ("acknowledgements", mean(|run| run.acknowledged), 20.0),
        ("duplicates recognised", mean(|run| run.duplicates), 1.0),
        ("elections", mean(|run| run.elections), 3.0),
        ("truncations", mean(|run| run.truncations), 0.3),
        ("crashes with work in flight", mean(|run| run.interrupted), 0.25),
        ("journal writes", mean(|run| run.journal_writes), 100.0),
        ("journal checkpoints", mean(|run| run.checkpoints), 5.0),
        ("replays that wrote records", mean(|run| run.replays), 2.0),
        ("replicas deleted after a reassignment", mean(|run| run.deleted), 0.5),
        ("damaged logs", mean(|run| run.damaged), 0.1),
        ("logs copied again", mean(|run| run.copied), 0.1),
    ];
    println!("each seed had on average {:.1?}", means.map(|(name, mean, _)| (name, mean)));
    for (name, mean, least) in means {
        assert!(mean >= least || runs.len() < 100, "a seed has too few {name} to prove anything: {mean}");
    }
}

#[test]
fn a_seed_replays_exactly_however_long_its_steps_take() {
    let stall = |tick: Tick| {
        if tick.is_multiple_of(5) {
            thread::sleep(Duration::from_millis(1));
        }
    };
    let traces: Vec<_> = (0..5).map(|seed| simulate(seed, |_| {}).trace).collect();
    assert_eq!(traces, Vec::from_iter((0..5).map(|seed| simulate(seed, stall).trace)));
    assert_ne!(traces[0], traces[1]);
}
