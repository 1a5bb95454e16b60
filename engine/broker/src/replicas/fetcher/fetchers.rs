//! Gives each of a core's followers to the fetcher of its leader.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use logwheel_cluster::{BrokerEpoch, MetadataImage, NodeId, PartitionState};
use logwheel_runtime::spawn;

use super::{assignment::FetcherAssignment, fetch_loop::FetchLoop};
use crate::{
    config::BrokerConfig,
    metadata::{MetadataView, PartitionKey},
    replicas::partition::Partition,
};

pub(in crate::replicas) struct ReplicaFetchers {
    config: &'static BrokerConfig,
    metadata: &'static MetadataView,
    /// A leader that has restarted gets a new fetcher, since it may have a new address.
    by_leader: RefCell<BTreeMap<(NodeId, BrokerEpoch), Rc<FetcherAssignment>>>,
}

impl ReplicaFetchers {
    pub fn new(config: &'static BrokerConfig, metadata: &'static MetadataView) -> Self {
        Self { config, metadata, by_leader: RefCell::default() }
    }

    /// Makes the partition follow the leader that `state` names, if that is another broker, and no other.
    pub fn assign(&self, partition: &Rc<Partition>, state: &PartitionState, image: &MetadataImage) {
        let local_node = self.config.node_id;
        let Some(node) = state.leader.filter(|leader| *leader != local_node) else {
            return self.remove(partition.key());
        };
        let leader = &image.brokers[&node];
        self.remove_unless_at(partition.key(), Some((node, leader.epoch)));
        let Some(address) = &leader.registration.replication_address else { return };
        let start_fetcher = || {
            let assignment = Rc::<FetcherAssignment>::default();
            let broker_epoch = image.brokers[&local_node].epoch;
            let Self { config, metadata, .. } = *self;
            spawn(
                FetchLoop {
                    config,
                    metadata,
                    broker_epoch,
                    leader: node,
                    address: address.clone(),
                    assignment: assignment.clone(),
                }
                .run(),
            );
            assignment
        };
        self.by_leader
            .borrow_mut()
            .entry((node, leader.epoch))
            .or_insert_with(start_fetcher)
            .add(partition, state.leader_epoch);
    }

    pub fn remove(&self, key: PartitionKey) {
        self.remove_unless_at(key, None);
    }

    fn remove_unless_at(&self, key: PartitionKey, kept_leader: Option<(NodeId, BrokerEpoch)>) {
        self.by_leader.borrow_mut().retain(|leader, assignment| {
            if Some(*leader) != kept_leader {
                assignment.remove(key);
            }
            !assignment.is_stopped.get()
        });
    }

    pub fn stop_all(&self) {
        for assignment in self.by_leader.take().into_values() {
            assignment.stop();
        }
    }
}
