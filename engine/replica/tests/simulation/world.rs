//! The cluster, its clients and its clock.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    rc::Rc,
    sync::Arc,
    time::Instant,
};

use fastrand::Rng;
use logwheel_cluster::{
    Command, ConfigResource, Configs, Controller, METADATA_VERSION, MetadataImage, NodeId, Outcome, PartitionId,
    PartitionState, Registration, Topic,
};
use logwheel_faulty_disk::{FaultyDisk, run_until_crash};
use logwheel_protocol::Offset;
use logwheel_replica::FetchIsolation;
use uuid::Uuid;

use crate::{
    invariants::History,
    network::{Message, Network, TICK, Tick},
    node::{Node, Process, TestReplica},
    producer::{Connection, Producer},
    records::{RecordId, read_range, records_in},
    scenario::Scenario,
};

const TOPIC: &str = "t";
const TOPIC_ID: Uuid = Uuid::from_u128(1);
const MAX_TICKS_TO_RECOVER: Tick = 1_500;

#[derive(Clone, Copy, Default)]
pub struct Statistics {
    pub acknowledged: usize,
    pub duplicates: usize,
    pub elections: usize,
    pub truncations: usize,
    pub interrupted: usize,
    pub journal_writes: usize,
    pub checkpoints: usize,
    pub replays: usize,
    pub damaged: usize,
    pub copied: usize,
    pub deleted: usize,
    /// This is a hash of the state after every tick.
    pub trace: u64,
}

pub struct World {
    pub rng: Rng,
    pub scenario: Scenario,
    pub now: Tick,
    /// Only the distances from this instant matter, so the real clock has no bearing on a run.
    began: Instant,
    /// Each image is at its offset, and the last is the controller's.
    pub images: Vec<Rc<MetadataImage>>,
    pub nodes: Vec<Node>,
    pub network: Network,
    pub producers: Vec<Producer>,
    pub connections: Vec<Connection>,
    pub next_record: RecordId,
    pub history: History,
    /// Every committed record is sure to have reached this many replicas.
    pub least_copies: usize,
    pub statistics: Statistics,
    trace: DefaultHasher,
}

pub fn partition_id() -> PartitionId {
    PartitionId { topic: TOPIC.into(), topic_id: TOPIC_ID, index: 0 }
}

pub fn topic_in(image: &MetadataImage) -> &Topic {
    &image.topics[TOPIC]
}

pub fn partition_in(image: &MetadataImage) -> &Arc<PartitionState> {
    &topic_in(image).partitions[0]
}

pub fn set_min_isr(count: usize) -> Command {
    let edits = [("min.insync.replicas".to_owned(), logwheel_cluster::ConfigEdit::Set(count.to_string()))].into();
    Command::AlterConfigs {
        resource: ConfigResource::Topic { name: TOPIC.into(), id: TOPIC_ID },
        replace: false,
        edits,
    }
}

pub fn registration_of(node: &Node, process: &Process) -> Command {
    let registration = Registration {
        incarnation_id: process.incarnation_id,
        directory_id: node.directory_id,
        clean_shutdown_epoch: node.clean_shutdown_epoch,
        crash_epoch: node.crash_epoch,
        max_metadata_version: METADATA_VERSION,
        ..Registration::default()
    };
    Command::RegisterBroker { node: node.id, registration: Arc::new(registration) }
}

impl World {
    pub fn empty_disk(&mut self, place: usize) {
        let node = &mut self.nodes[place];
        node.disk = FaultyDisk::default();
        node.disk.0.borrow_mut().random = self.rng.fork();
        node.clean_shutdown_epoch = None;
        node.crash_epoch = None;
        node.may_have_lost_records = true;
    }

    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let scenario = Scenario::choose(&mut rng);
        let mut controller = Controller::new(&MetadataImage::default());
        let mut nodes = Vec::new();
        for id in 1..=scenario.node_count {
            let mut node = Node { id, directory_id: Uuid::from_u128(rng.u128(..)), ..Node::default() };
            node.disk.0.borrow_mut().random = rng.fork();
            let mut process = Process { incarnation_id: Uuid::from_u128(rng.u128(..)), ..Process::default() };
            let Ok(Outcome::Registered(epoch)) = controller.decide(&registration_of(&node, &process)) else { panic!() };
            controller.decide(&Command::UnfenceBroker { node: id, epoch }).unwrap();
            process.registered = Some((epoch, 0));
            node.process = Some(process);
            nodes.push(node);
        }
        let partitions = vec![Arc::new(PartitionState::on(scenario.replicas.clone()))];
        let configs = Configs::from([("write.caching".to_owned(), (!scenario.is_durable).to_string())]);
        let topic = Topic::new(TOPIC.into(), TOPIC_ID, partitions, configs);
        controller.decide(&Command::CreateTopic(Arc::new(topic))).unwrap();
        controller.decide(&set_min_isr(scenario.min_isr)).unwrap();
        Self {
            network: Network::new(rng.fork(), scenario.network_fault_rate),
            least_copies: scenario.min_isr,
            now: 0,
            began: Instant::now(),
            images: vec![Rc::new(controller.image().clone())],
            producers: [Some(1), Some(2), None].map(Producer::new).into(),
            connections: Vec::new(),
            next_record: 0,
            history: History::default(),
            statistics: Statistics::default(),
            trace: DefaultHasher::new(),
            nodes,
            rng,
            scenario,
        }
    }

    pub fn instant(&self) -> Instant {
        self.began + TICK * self.now
    }

    pub fn now_ms(&self) -> i64 {
        (TICK * self.now).as_millis() as i64
    }

    pub fn image(&self) -> &Rc<MetadataImage> {
        self.images.last().unwrap()
    }

    pub fn statistics(&self) -> Statistics {
        let elections = partition_in(self.image()).leader_epoch as usize;
        Statistics { elections, trace: self.trace.finish(), ..self.statistics }
    }

    pub fn tick(&mut self) {
        self.now += 1;
        while let Some(message) = self.network.next_due(self.now) {
            self.deliver(message);
        }
        self.run_clients();
        for place in 0..self.nodes.len() {
            self.maybe_fence(place);
            if self.now >= self.nodes[place].paused_until {
                self.run_process(place);
            }
        }
        self.check_replicas();
        if self.rng.f32() < self.scenario.fault_rate {
            self.inject_fault();
        }
        self.maybe_reassign();
        self.repair_nodes();
        for node in &self.nodes {
            let offsets = node.replica().map(|replica| (replica.high_watermark(), replica.log_end_offset()));
            (offsets, node.disk.0.borrow().random.get_seed()).hash(&mut self.trace);
        }
        (self.rng.get_seed(), self.image().offset).hash(&mut self.trace);
    }

    /// The controller decides, and the next image is built from its records alone.
    pub fn decide(&mut self, commands: &[Command]) {
        let mut image = MetadataImage::clone(self.image());
        let mut controller = Controller::new(&image);
        image.offset += 1;
        for command in commands {
            if let (Ok(Outcome::Registered(epoch)), Command::RegisterBroker { node, registration }) =
                (controller.decide(command), command)
            {
                let incarnation_id = registration.incarnation_id;
                self.network.send(Message::Registered { to: *node, incarnation_id, epoch, offset: image.offset });
            }
        }
        for record in controller.into_records() {
            image.replay(&record);
        }
        self.images.push(Rc::new(image));
        self.check_replicas();
    }

    /// The controller's heartbeat manager notices, sooner or later, that an active broker is silent.
    fn maybe_fence(&mut self, place: usize) {
        let node = &self.nodes[place];
        let is_silent = self.now < node.paused_until || !node.is_known_to(self.image());
        if is_silent && self.image().is_active(node.id) && self.rng.u8(..8) == 0 {
            self.propose_fencing(place);
        }
    }

    pub fn propose_fencing(&mut self, place: usize) {
        let node = self.nodes[place].id;
        let epoch = self.image().brokers[&node].epoch;
        self.network.send(Message::Proposal(vec![Command::FenceBroker { node, epoch }]));
    }

    fn check_replicas(&self) {
        for node in &self.nodes {
            self.history.check_replica(node, self.image(), partition_in(self.image()));
        }
    }

    pub fn end_faults(&mut self) {
        self.scenario.fault_rate = 0.0;
        self.scenario.produce_rate = 0.1;
        self.network.fault_rate = 0.0;
    }

    pub fn end_load(&mut self) {
        self.scenario.produce_rate = 0.0;
    }

    pub fn run_until(&mut self, goal: &str, is_reached: impl Fn(&Self) -> bool) {
        let deadline = self.now + MAX_TICKS_TO_RECOVER;
        while !is_reached(self) {
            assert!(self.now < deadline, "{goal}: not reached in {:?}", partition_in(self.image()));
            self.tick();
        }
    }

    pub fn replica_nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| partition_in(self.image()).replicas.contains(&node.id))
    }

    pub fn has_converged(&self) -> bool {
        let end = self.history.committed_offset();
        let is_complete =
            |replica: &Rc<TestReplica>| replica.log_end_offset() == end && replica.high_watermark() == end;
        self.producers.iter().all(|producer| producer.unacknowledged.is_empty())
            && !partition_in(self.image()).is_reassigning()
            && self.replica_nodes().all(|node| {
                node.replica().is_some_and(is_complete)
                    && node.process.as_ref().is_some_and(|process| !process.is_cleaning_up)
                    && !node.has_flipped_bit
                    && node.is_known_to(self.image())
                    && partition_in(self.image()).isr.contains(&node.id)
            })
    }

    pub fn check_final_logs(&self) {
        for node in self.replica_nodes() {
            let replica = node.replica().unwrap();
            let log = run_until_crash(&node.disk, read_whole_log(node.id, replica)).unwrap();
            self.history.check_log(node.id, replica.log_start_offset(), &log);
            if !self.scenario.deletes_records {
                assert_eq!(replica.log_start_offset(), 0, "node {} has deleted records", node.id);
                self.history.check_exactly_once(&log);
            }
        }
    }
}

async fn read_whole_log(node: NodeId, replica: &TestReplica) -> BTreeMap<Offset, RecordId> {
    let mut log = BTreeMap::new();
    let mut offset = replica.log_start_offset();
    while offset < replica.log_end_offset() {
        let range = replica.read(replica.plan_read(offset, FetchIsolation::LogEnd), 1 << 20).await.unwrap();
        let records = records_in(&read_range(range).await.unwrap());
        let (last, _) = *records.last().unwrap_or_else(|| panic!("node {node} cannot read offset {offset}"));
        log.extend(records.into_iter().filter(|(found, _)| *found >= offset));
        offset = last + 1;
    }
    log
}
