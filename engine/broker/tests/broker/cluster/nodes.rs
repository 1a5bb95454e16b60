//! A cluster for tests, on the harness's launcher, with the requests that tests often make of it.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError, atomic::AtomicBool},
};

use bytes::Bytes;
use logwheel_harness::launcher::{LocalCluster, NodeOptions};
use logwheel_protocol::{Offset, batch::whole_batches};
use rustix::process::{Rlimit, Signal, WaitId, WaitIdOptions, waitid};

use crate::support::*;

pub const MIN_ISR_2: &str = "min.insync.replicas=2";
/// A test may start nodes with ids up to this.
const MAX_NODES: usize = 9;
/// Only one cluster runs at a time, because all of a user's rings count against one limit of locked memory.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

pub type State = describe_topic_partitions_response::DescribeTopicPartitionsResponsePartition;

/// Node ids count from 1, and the first three nodes are the voters.
pub struct Cluster {
    /// The configs that each node is started with. The first is `controller.quorum.voters`.
    pub settings: Vec<String>,
    launcher: LocalCluster,
    _lock: MutexGuard<'static, ()>,
}

pub fn ids(brokers: &[BrokerId]) -> Vec<i32> {
    brokers.iter().map(|broker| broker.0).collect()
}

impl Cluster {
    pub fn unstarted(settings: &[&str]) -> Self {
        let _lock = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let binary = Path::new(env!("CARGO_BIN_EXE_logwheel"));
        let launcher = LocalCluster::new(binary, MAX_NODES, &std::env::temp_dir()).unwrap();
        let voters = launcher.voters_config().unwrap();
        let usual = [&*voters, NO_INITIAL_DELAY, FEW_OFFSET_PARTITIONS];
        let settings = usual.iter().chain(settings).map(|setting| setting.to_string()).collect();
        Self { settings, launcher, _lock }
    }

    pub fn of_three(settings: &[&str]) -> Self {
        let mut cluster = Self::unstarted(settings);
        cluster.start(&[1, 2, 3]);
        cluster
    }

    pub fn address(&self, node: i32) -> String {
        self.launcher.reserved_address(node).unwrap()
    }

    pub fn data(&self, node: i32) -> PathBuf {
        self.launcher.node(node).data_dir()
    }

    pub fn log(&self, node: i32) -> String {
        self.launcher.node(node).log()
    }

    /// The node must have been started with [`METRICS`].
    pub fn monitored(&self, node: i32) -> Monitored {
        Monitored::from_log(|| self.log(node))
    }

    /// Starts a node without waiting for it. Node 2 has two executors, so that replication crosses cores.
    pub fn spawn(&mut self, node: i32, settings: &[&str]) {
        let cores = vec![logwheel_broker::allowed_cpus().unwrap()[0]; if node == 2 { 2 } else { 1 }];
        let mut overrides = self.settings.clone();
        overrides.extend(settings.iter().map(|setting| setting.to_string()));
        self.launcher.spawn(node, &NodeOptions { cores: &cores, is_confined: false, overrides: &overrides }).unwrap();
    }

    /// Starts the nodes, and returns once each of them serves and knows of the others.
    pub fn start(&mut self, nodes: &[i32]) {
        for node in nodes {
            self.spawn(*node, &[]);
        }
        self.await_ready(nodes);
    }

    pub fn await_ready(&self, nodes: &[i32]) {
        self.launcher.await_ready(nodes, TEST_TIMEOUT, &AtomicBool::new(false)).unwrap();
    }

    pub fn signal(&self, node: i32, signal: Signal) {
        let node = self.launcher.node(node);
        node.signal(signal).unwrap();
        if signal == Signal::STOP {
            // On a busy machine some of the node's threads run on for a while after the signal.
            waitid(WaitId::Pid(node.pid().unwrap()), WaitIdOptions::STOPPED).unwrap();
        }
    }

    /// With a limit, every write to a file past that many bytes fails.
    pub fn limit_file_size(&self, node: i32, limit: Option<u64>) {
        let pid = self.launcher.node(node).pid();
        rustix::process::prlimit(pid, rustix::process::Resource::Fsize, Rlimit { current: limit, maximum: None })
            .unwrap();
    }

    /// Waits for a node to exit. Returns `None` if a signal killed it.
    pub fn exit_code(&mut self, node: i32) -> Option<i32> {
        let mut status = None;
        wait_until(|| {
            status = self.launcher.node_mut(node).try_reap();
            status.is_some()
        });
        status.unwrap().code()
    }

    pub fn stop(&mut self, nodes: &[i32], how: Stop) {
        let (signal, code) = if matches!(how, Stop::Clean) { (Signal::TERM, Some(0)) } else { (Signal::KILL, None) };
        nodes.iter().for_each(|node| self.signal(*node, signal));
        nodes.iter().for_each(|node| assert_eq!(self.exit_code(*node), code));
    }

    pub fn connect(&self, node: i32) -> Client {
        Client::connect(&self.address(node))
    }

    pub fn brokers(&self, asked: i32) -> Vec<i32> {
        self.connect(asked).call(&metadata(&[])).brokers.iter().map(|broker| broker.node_id.0).collect()
    }

    pub fn quorum(&self, asked: i32) -> describe_quorum_response::PartitionData {
        let mut response = DescribeQuorumResponse::default();
        wait_until(|| {
            response = self.connect(asked).call(&quorum_request());
            response.error_code == 0
        });
        response.topics.remove(0).partitions.remove(0)
    }

    /// Creates a topic of one partition, which the first replica leads.
    pub fn create(&self, name: &str, replicas: &[i32], settings: &[&str]) -> Topic {
        let assignment = create_topics_request::CreatableReplicaAssignment::default();
        let assignment = assignment.with_broker_ids(replicas.iter().copied().map(BrokerId).collect());
        let topic = new_topic(name, -1, settings).with_replication_factor(-1).with_assignments(vec![assignment]);
        let created = self.connect(replicas[0]).call(&create_topics([topic])).topics.remove(0);
        assert_eq!(created.error_code, 0, "{created:?}");
        Topic { name: created.name, id: created.topic_id }
    }

    /// Waits until node `asked` sees partition 0 as wanted.
    pub fn await_state(&self, asked: i32, topic: &Topic, is_wanted: impl Fn(&State) -> bool) -> State {
        let mut state = None;
        wait_until(|| {
            let mut described = self.connect(asked).call(&describe_partitions(&[&topic.name]));
            state = described.topics.remove(0).partitions.into_iter().next().filter(&is_wanted);
            state.is_some()
        });
        state.unwrap()
    }

    pub fn await_in_sync(&self, leader: i32, topic: &Topic, count: usize) {
        self.await_state(leader, topic, |state| state.leader_id.0 == leader && state.isr_nodes.len() == count);
    }

    pub fn produce(&self, node: i32, topic: &Topic, batch: &Bytes, acks: i16) -> Result<Offset, ErrorCode> {
        base_offsets(&self.connect(node).call(&topic.produce(0, batch).with_acks(acks)))[0]
    }

    /// Returns partition 0's high watermark, once the leader knows it.
    pub fn end_offset(&self, node: i32, topic: &Topic) -> Offset {
        let mut client = self.connect(node);
        wait_until(|| client.offset_at(topic, 0, LATEST).is_ok());
        client.end_offset(topic, 0)
    }

    pub fn segments(&self, node: i32, topic: &Topic) -> Vec<PathBuf> {
        let files = fs::read_dir(self.data(node).join(format!("{}-0", &*topic.name))).into_iter().flatten().flatten();
        let mut logs: Vec<_> =
            files.map(|file| file.path()).filter(|path| path.extension().is_some_and(|kind| kind == "log")).collect();
        logs.sort();
        logs
    }

    /// Returns the batches in a replica's files.
    pub fn stored(&self, node: i32, topic: &Topic) -> Vec<u8> {
        let batches = |path| {
            whole_batches(&fs::read(path).unwrap_or_default())
                .flat_map(|batch| batch.bytes().to_vec())
                .collect::<Vec<_>>()
        };
        self.segments(node, topic).into_iter().flat_map(batches).collect()
    }

    /// Waits until the nodes' files hold their whole logs, which are written behind, and those are the same.
    pub fn await_identical(&self, nodes: &[i32], topic: &Topic) {
        wait_until(|| {
            let first = self.stored(nodes[0], topic);
            nodes
                .iter()
                .all(|node| self.log_bytes(*node, topic) == Some(first.len()) && self.stored(*node, topic) == first)
        });
    }

    fn log_bytes(&self, node: i32, topic: &Topic) -> Option<usize> {
        let mut described = self.connect(node).call(&DescribeLogDirsRequest::default().with_topics(None));
        let found = described.results.remove(0).topics.into_iter().find(|found| found.name == topic.name)?;
        Some(found.partitions.iter().find(|partition| partition.partition_index == 0)?.partition_size as usize)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for node in self.launcher.ids() {
                let log = self.log(node);
                if !log.is_empty() {
                    eprintln!("node {node} logged:\n{log}");
                }
            }
        }
    }
}
