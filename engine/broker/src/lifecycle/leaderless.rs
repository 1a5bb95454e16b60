//! Tells the operator what the local partitions without a leader are waiting for: brokers, or an unclean election.

use std::collections::BTreeSet;

use logwheel_cluster::NodeId;
use rustc_hash::FxHashSet;

use crate::metadata::{LocalReplica, MetadataCache, MetadataDelta, PartitionKey};

#[derive(Default)]
pub(super) struct LeaderlessPartitions {
    partitions: FxHashSet<PartitionKey>,
    /// The last warning named these brokers, and is not repeated.
    awaited: BTreeSet<NodeId>,
    /// The loss of these partitions has been logged.
    lost: FxHashSet<PartitionKey>,
}

impl LeaderlessPartitions {
    pub fn apply_delta(&mut self, delta: &MetadataDelta, local_node: NodeId) {
        let cache = &delta.cache;
        let changed = delta.changed_replicas().filter(|replica| replica.state.leader.is_none());
        self.partitions.extend(changed.map(|replica| replica.route.key));
        let mut awaited = BTreeSet::new();
        self.partitions.retain(|key| {
            let Some(state) = cache.local_replica(*key).map(|replica| replica.state) else { return false };
            if state.leader.is_none() && cache.image.is_active(local_node) {
                awaited.extend(
                    state.elr.iter().chain(&state.last_known_elr).filter(|node| !cache.image.is_active(**node)),
                );
            }
            state.leader.is_none()
        });
        // Every partition is without a leader while the broker starts, and the set must not stay that large.
        self.partitions.shrink_to_fit();
        if awaited != self.awaited && !awaited.is_empty() {
            tracing::warn!(
                "partitions have no leader, and wait for broker(s) {awaited:?}, which may hold records that this one lacks"
            );
        }
        self.awaited = awaited;
        self.log_losses(cache, local_node);
    }

    fn log_losses(&mut self, cache: &MetadataCache, local_node: NodeId) {
        self.lost.retain(|key| self.partitions.contains(key));
        if !cache.image.is_active(local_node) {
            return;
        }
        for LocalReplica { cached, state, route } in self.partitions.iter().flat_map(|key| cache.local_replica(*key)) {
            // A replica that is offline has logged its own fault, and no election can choose it.
            if state.has_lost_every_complete_copy() && !state.is_offline_on(local_node) && self.lost.insert(route.key) {
                let topic = &cached.topic.name;
                let index = route.key.index;
                let mut listeners = cache.image.brokers[&local_node].registration.listeners.values();
                let address = listeners.next().expect("a broker has a listener");
                tracing::error!(
                    "partition {topic}-{index} has lost every complete copy, and stays offline. To accept the loss, run: \
                     logwheel leader-election --bootstrap-server {address} --election-type unclean --topic {topic} \
                     --partition {index}"
                );
            }
        }
    }
}
