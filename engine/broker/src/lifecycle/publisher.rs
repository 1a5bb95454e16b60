//! The metadata publisher brings images to the cores. Only the latest counts, so some may be skipped.

use std::sync::Arc;

use logwheel_cluster::MetadataImage;

use super::{
    leaderless::LeaderlessPartitions,
    registered_broker::{BrokerState, RegisteredBroker, RegistrationEnd},
};
use crate::metadata::{MetadataCache, MetadataDelta};

pub(super) struct MetadataPublisher {
    cache: Arc<MetadataCache>,
    leaderless: LeaderlessPartitions,
}

impl MetadataPublisher {
    pub fn new(core_count: usize) -> Self {
        Self { cache: Arc::new(MetadataCache::empty(core_count)), leaderless: LeaderlessPartitions::default() }
    }

    pub fn has_published(&self) -> bool {
        self.cache.image.offset > 0
    }

    /// No step waits for a disk, so this takes as long as the image has changes.
    pub async fn publish(&mut self, registered: &RegisteredBroker, image: Arc<MetadataImage>) {
        let services = &registered.services;
        let node = services.config.node_id;
        let offset = image.offset;
        if offset <= self.cache.image.offset {
            return;
        }
        match image.brokers.get(&node) {
            Some(broker) if broker.epoch == registered.epoch => {}
            Some(_) => return registered.set_state(BrokerState::Ended(RegistrationEnd::Superseded)),
            None => return registered.set_state(BrokerState::Ended(RegistrationEnd::Unregistered)),
        }
        let delta = Arc::new(MetadataDelta::between(&self.cache, image, services.config));
        self.cache = delta.cache.clone();

        // Replicas take their roles before requests are routed to them. Until every core has begun its deletions, these
        // guards keep the others from opening a new topic of the same name.
        let deleting = &services.replicas.log_dirs.deleting;
        let guards: Vec<_> = delta.deleted_topics.iter().map(|cached| deleting.begin(&cached.topic.name)).collect();
        let for_replicas = delta.clone();
        services.replicas.all_cores.call_all(async move |replicas| replicas.apply_delta(&for_replicas).await).await;
        drop(guards);

        let cores = 0..services.all_metadata.core_count();
        for core in cores.clone() {
            let cache = delta.cache.clone();
            let [for_metrics, for_groups, for_transactions] = std::array::from_fn(|_| delta.clone());
            services.all_metadata.send(core, move |metadata| metadata.swap_cache(&cache));
            services
                .replicas
                .all_cores
                .send(core, move |replicas| replicas.forget_traffic_of(&for_metrics.deleted_topics));
            services.groups.all_cores.send(core, move |groups| groups.apply_delta(&for_groups));
            services.transactions.all_cores.send(core, move |transactions| transactions.apply_delta(&for_transactions));
        }
        // A client that is answered by one core must find the change on every other, so all must have swapped first.
        services.all_metadata.call_all(async |_| ()).await;
        for core in cores {
            services.all_metadata.send(core, move |metadata| metadata.mark_published(offset));
        }

        self.leaderless.apply_delta(&delta, node);
        if !self.cache.image.is_active(node) {
            services.command_ready.notify_one();
        }
    }
}
