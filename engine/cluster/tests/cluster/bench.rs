//! A controller, with short words for its commands.

use std::sync::Arc;

use logwheel_cluster::*;
use logwheel_protocol::{ErrorCode, Offset};
use uuid::Uuid;

pub const TOPIC: &str = "events";
pub const MIN_IN_SYNC: &str = "min.insync.replicas";
const TOPIC_ID: Uuid = Uuid::from_u128(1);

pub fn partition_id() -> PartitionId {
    PartitionId { topic: TOPIC.into(), topic_id: TOPIC_ID, index: 0 }
}

pub fn partition_in(image: &Image) -> &Partition {
    &image.topics[TOPIC].partitions[0]
}

pub fn creation(name: &str, partitions: Vec<Partition>) -> Command {
    Command::CreateTopic(Arc::new(Topic { name: name.into(), id: TOPIC_ID, partitions, configs: Settings::new() }))
}

pub fn deletion(name: &str) -> Command {
    Command::DeleteTopic { name: name.into(), id: TOPIC_ID }
}

pub fn setting(key: &str, value: impl ToString) -> Command {
    let scope = ConfigScope::Topic { name: TOPIC.into(), id: TOPIC_ID };
    Command::EditConfigs { scope, replace: false, edits: [(key.to_owned(), Some(value.to_string()))].into() }
}

pub fn registration(node: NodeId, process: u128, folder: u128, clean_epoch: Option<BrokerEpoch>) -> Command {
    let (process_id, folder_id) = (Uuid::from_u128(process), Uuid::from_u128(folder));
    let registration = Registration { process_id, folder_id, clean_epoch, ..Registration::default() };
    Command::Register { node, registration: Arc::new(registration) }
}

pub fn log_of(epochs: &[(i32, Offset)], end: Offset) -> LogReport {
    History { offsets: 0..end, epochs }.report()
}

#[derive(Default)]
pub struct Controller {
    pub image: Image,
    processes: u128,
}

impl Controller {
    /// Brokers from 1 on, each with the folder of its number.
    pub fn of_brokers(count: NodeId) -> Self {
        let mut controller = Self::default();
        (1..=count).for_each(|node| controller.start(node, None));
        controller
    }

    /// One partition on brokers 1, 2 and 3.
    pub fn with_min_in_sync(count: usize) -> Self {
        let mut controller = Self::of_brokers(3);
        controller.apply(creation(TOPIC, vec![Partition::on(vec![1, 2, 3])])).unwrap();
        controller.apply(setting(MIN_IN_SYNC, count)).unwrap();
        controller
    }

    pub fn apply(&mut self, command: Command) -> Result<Applied, ErrorCode> {
        let before = self.image.clone();
        let result = self.image.apply(&command).map_err(|rejection| rejection.code);
        assert!(result.is_ok() || self.image == before, "a rejected command changed the image");
        result
    }

    pub fn partition(&self) -> &Partition {
        partition_in(&self.image)
    }

    /// The leader, who is in sync, and who is eligible.
    pub fn standing(&self) -> (Option<NodeId>, Vec<NodeId>, Vec<NodeId>) {
        let Partition { leader, in_sync, eligible, .. } = self.partition().clone();
        (leader, in_sync, eligible)
    }

    pub fn epoch_of(&self, node: NodeId) -> BrokerEpoch {
        self.image.brokers[&node].epoch
    }

    fn start(&mut self, node: NodeId, clean_epoch: Option<BrokerEpoch>) {
        self.processes += 1;
        self.apply(registration(node, self.processes, node as u128, clean_epoch)).unwrap();
        self.unfence(node);
    }

    pub fn return_after_crash(&mut self, node: NodeId) {
        self.start(node, None);
    }

    pub fn return_after_clean_stop(&mut self, node: NodeId) {
        self.start(node, Some(self.epoch_of(node)));
    }

    pub fn fence(&mut self, nodes: &[NodeId]) {
        for &node in nodes {
            self.apply(Command::Fence { node, epoch: self.epoch_of(node) }).unwrap();
        }
    }

    pub fn unfence(&mut self, node: NodeId) {
        self.apply(Command::Unfence { node, epoch: self.epoch_of(node) }).unwrap();
    }

    pub fn admission(&self, node: NodeId, epoch: BrokerEpoch) -> Command {
        let partition_epoch = self.partition().epoch;
        let change = InSyncChange { partition_epoch, joining: vec![(node, epoch)], leaving: Vec::new() };
        Command::ChangeInSync { partition: partition_id(), change }
    }

    pub fn admit(&mut self, node: NodeId) {
        self.apply(self.admission(node, self.epoch_of(node))).unwrap();
    }

    pub fn report_of(&self, node: NodeId, report: LogReport) -> Command {
        let (leader_epoch, epoch) = (self.partition().leader_epoch, self.epoch_of(node));
        Command::ReportLog { partition: partition_id(), leader_epoch, node, epoch, report }
    }

    pub fn report(&mut self, node: NodeId, report: LogReport) {
        self.apply(self.report_of(node, report)).unwrap();
    }

    pub fn elect(&mut self, election: Election) -> Result<Applied, ErrorCode> {
        self.apply(Command::Elect { partition: partition_id(), election })
    }
}
