//! The real controller, `Leadership` and `History`, driven as the broker drives them, for one partition on three to five
//! nodes that stall, stop, crash and lose their disks. `LOGWHEEL_SEEDS=0..10000` runs other seeds.
//!
//! Fewer nodes than `min.insync.replicas` have lost records at any one time. Crashes that lose nothing have no limit.

mod faults;
mod ledger;
mod log;
mod network;
mod node;
mod replica;

use std::{
    panic::catch_unwind,
    rc::Rc,
    time::{Duration, Instant},
};

use fastrand::Rng;
use logwheel_cluster::{Applied, Command, Image, NodeId, Partition};

use self::{
    ledger::Ledger,
    log::Record,
    network::{Message, Network, Ticket},
    node::{Node, Process},
};
use crate::bench::{Controller, MIN_IN_SYNC, TOPIC, creation, partition_in, setting};

type Tick = u32;

const TICK: Duration = Duration::from_millis(100);
const MAX_LAG: Duration = Duration::from_millis(1_500);
const STORM: Tick = 500;
/// The storm's last messages arrive within this, and may unseat a broker.
const AFTERMATH: Tick = 100;
const CALM: Tick = 500;

#[derive(Clone, Copy, PartialEq)]
enum Follower {
    Sound,
    /// A planted bug.
    TruncatesToHighWatermark,
}

/// The chance of each in a tick. They differ by seed, since some faults hide others.
struct Rates {
    strike: f32,
    produce: f32,
    expire: f32,
}

#[derive(Default)]
struct Tally {
    acknowledged: usize,
    elections: usize,
    cuts: usize,
}

struct World {
    rng: Rng,
    rates: Rates,
    follower: Follower,
    began: Instant,
    now: Tick,
    controller: Controller,
    /// By version.
    images: Vec<Rc<Image>>,
    nodes: Vec<Node>,
    network: Network,
    ledger: Ledger,
    last_record: Record,
    min_in_sync: usize,
    /// How many replicas every committed record is sure to have reached.
    least_copies: usize,
    cuts: usize,
}

impl World {
    fn new(seed: u64, follower: Follower) -> Self {
        let mut rng = Rng::with_seed(seed);
        let count = rng.i32(3..=5);
        let (mut controller, mut replicas) = (Controller::of_brokers(count), Vec::from_iter(1..=count));
        rng.shuffle(&mut replicas);
        replicas.truncate(rng.usize(3..=replicas.len()));
        let min_in_sync = rng.choice([1, 2, 2, 2, 3]).unwrap();
        controller.apply(creation(TOPIC, vec![Partition::on(replicas)])).unwrap();
        controller.apply(setting(MIN_IN_SYNC, min_in_sync)).unwrap();
        let image = Rc::new(controller.image.clone());
        let node = |id| {
            let process = Process { registered: Some((controller.epoch_of(id), 0)), ..Process::default() };
            Node { id, folder: id as u128, process: Some(process), ..Node::default() }
        };
        let mut rate = |rates: [f32; 3]| rng.choice(rates).unwrap();
        let (strike, produce, expire) = (rate([0.04, 0.1, 0.25]), rate([0.05, 0.3, 0.9]), rate([0.0, 0.01, 0.1]));
        let fault_rate = rate([0.0, 0.03, 0.15]);
        Self {
            nodes: (1..=count).map(node).collect(),
            network: Network::new(rng.fork(), fault_rate),
            rates: Rates { strike, produce, expire },
            began: Instant::now(),
            now: 0,
            images: vec![image],
            ledger: Ledger::default(),
            last_record: 0,
            least_copies: min_in_sync,
            cuts: 0,
            rng,
            follower,
            controller,
            min_in_sync,
        }
    }

    fn instant(&self) -> Instant {
        self.began + TICK * self.now
    }

    fn decide(&mut self, ticket: Ticket, commands: Vec<Command>) {
        let image = &mut self.controller.image;
        image.version += 1;
        for command in &commands {
            if let (Ok(Applied::Registered(epoch)), Command::Register { node, .. }) = (image.apply(command), command) {
                self.network.post(Message::Registered { to: *node, ticket, epoch, version: image.version });
            }
        }
        self.images.push(Rc::new(image.clone()));
        self.nodes.iter().for_each(|node| self.ledger.check(node, image));
        self.note_healing();
    }

    fn deliver(&mut self, message: Message) {
        let (now, place) = (self.instant(), |id: NodeId| id as usize - 1);
        match message {
            Message::Proposal { ticket, commands } => self.decide(ticket, commands),
            Message::Registered { to, ticket, epoch, version } => {
                if let Some(process) = self.nodes[place(to)].process.as_mut().filter(|one| one.ticket == ticket) {
                    process.registered.get_or_insert((epoch, version));
                }
            }
            Message::Fetch { to, .. } | Message::Fetched { to, .. }
                if self.now < self.nodes[place(to)].asleep_until => {}
            Message::Fetch { to, ticket, leader_epoch, fetch, last_epoch } => {
                let answer = self.nodes[place(to)].hear_follower(leader_epoch, fetch, last_epoch, now);
                self.nodes[place(to)].advance_high_watermark(&mut self.ledger);
                self.network.post(Message::Fetched { to: fetch.node, ticket, answer });
            }
            Message::Fetched { to, ticket, answer } => {
                self.cuts += usize::from(self.nodes[place(to)].copy(ticket, answer));
            }
        }
    }

    fn run_broker(&mut self, number: usize) {
        let (now, node) = (self.instant(), &mut self.nodes[number]);
        let process =
            node.process.get_or_insert_with(|| Process { ticket: self.network.new_ticket(), ..Process::default() });
        if let Some(start) = process.trim_due.take_if(|_| self.rng.bool()) {
            node.log.delete_before(start);
        }
        let is_fenced = process.image.as_ref().is_some_and(|image| !image.is_active(node.id));
        if process.stopping_until.is_some_and(|deadline| is_fenced || deadline <= self.now) {
            return node.stop_cleanly();
        }
        if let Some((_, first)) = process.registered.filter(|_| node.deaf_until <= self.now) {
            let unseen = &self.images[process.image.as_ref().map_or(first, |image| image.version + 1) as usize..];
            // Any number may be skipped, and the latest may not have arrived.
            if let Some(image) = unseen.get(self.rng.usize(..=unseen.len())) {
                node.adopt(image.clone(), now);
                node.advance_high_watermark(&mut self.ledger);
            }
        }
        if node.process.is_some() && self.rng.u8(..3) == 0 {
            node.speak(&mut self.network, now);
        }
        node.follow(self.follower, &mut self.network, self.now);
        if node.image().is_some() && self.rng.u8(..40) == 0 {
            node.log.checkpoint();
        }
    }

    /// Clients reach whoever believes that it leads, and retention runs on every replica.
    fn run_clients(&mut self, number: usize) {
        let node = &mut self.nodes[number];
        if node.image().is_some() && self.rng.f32() < self.rates.expire {
            let start = node.log.start.max(node.log.high_watermark - self.rng.choice([0, 1, 10]).unwrap());
            self.ledger.expired = self.ledger.expired.max(start);
            node.log.delete_before(start);
        }
        let Some((leadership, leader_epoch)) = node.leadership() else { return };
        let (start, end) = (node.log.start, node.log.high_watermark);
        if leadership.has_caught_up(end) {
            self.ledger.note_latest(leader_epoch, end);
        }
        self.ledger.consume(&node.log, self.rng.i64(start.max(end - 20)..=end));
        if self.rng.f32() < self.rates.produce {
            self.last_record += 1;
            node.produce(self.last_record, self.rng.bool());
            node.advance_high_watermark(&mut self.ledger);
        }
    }

    fn tick(&mut self) {
        self.now += 1;
        while let Some(message) = self.network.next_due(self.now) {
            self.deliver(message);
        }
        for number in 0..self.nodes.len() {
            let (node, image) = (&self.nodes[number], &self.controller.image);
            let is_asleep = self.now < node.asleep_until;
            if self.rng.u8(..8) == 0 && image.is_active(node.id) && (is_asleep || !node.is_known_to(image)) {
                self.propose_fencing(number);
            }
            if !is_asleep {
                self.run_broker(number);
                self.run_clients(number);
            }
        }
        self.nodes.iter().for_each(|node| self.ledger.check(node, &self.controller.image));
        if self.rng.f32() < self.rates.strike {
            self.strike();
        }
    }

    fn replicas(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| self.controller.partition().replicas.contains(&node.id))
    }

    fn has_converged(&self) -> bool {
        let (image, end) = (&self.controller.image, self.ledger.end());
        self.replicas().all(|node| {
            (node.log.end(), node.log.high_watermark) == (end, end)
                && node.is_known_to(image)
                && node.image().map(partition_in) == Some(partition_in(image))
                && partition_in(image).in_sync.contains(&node.id)
        })
    }

    fn run_until(&mut self, goal: &str, is_reached: impl Fn(&Self) -> bool) {
        let deadline = self.now + CALM;
        while !is_reached(self) {
            assert!(self.now < deadline, "{goal}: not reached in {:?}", self.controller.partition());
            self.tick();
        }
    }
}

fn simulate(seed: u64, follower: Follower) -> Tally {
    let mut world = World::new(seed, follower);
    (0..STORM).for_each(|_| world.tick());
    let tally = Tally {
        acknowledged: world.ledger.acknowledged.len(),
        elections: world.controller.partition().leader_epoch as usize,
        cuts: world.cuts,
    };
    (world.rates, world.network.fault_rate) = (Rates { strike: 0.0, produce: 0.3, expire: 0.0 }, 0.0);
    (0..AFTERMATH).for_each(|_| world.tick());
    let acknowledged = world.ledger.acknowledged.len();
    world.run_until("a write with acks=all", |world| world.ledger.acknowledged.len() > acknowledged);
    world.rates.produce = 0.0;
    world.run_until("all replicas in sync and alike", World::has_converged);
    world.replicas().for_each(|node| world.ledger.check_promises(node.id, &node.log));
    tally
}

#[test]
fn nothing_committed_is_lost_or_changed_and_the_replicas_converge() {
    let seeds = std::env::var("LOGWHEEL_SEEDS").unwrap_or("0..200".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    let tallies: Vec<_> = (first.parse().unwrap()..end.parse().unwrap())
        .map(|seed| catch_unwind(|| simulate(seed, Follower::Sound)).unwrap_or_else(|_| panic!("seed {seed} failed")))
        .collect();
    let mean = |count: fn(&Tally) -> usize| tallies.iter().map(count).sum::<usize>() / tallies.len();
    let means = [mean(|tally| tally.acknowledged), mean(|tally| tally.elections), mean(|tally| tally.cuts)];
    let is_enough = means[0] >= 20 && means[1] >= 5 && means[2] >= 1;
    assert!(
        is_enough || tallies.len() < 100,
        "too few acknowledgements, elections or cuts to prove anything: {means:?}"
    );
}

#[test]
#[should_panic(expected = "lacks committed records")]
fn truncating_to_the_high_watermark_is_caught() {
    for seed in 0..20 {
        simulate(seed, Follower::TruncatesToHighWatermark);
    }
}
