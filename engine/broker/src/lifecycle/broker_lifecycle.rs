//! Starts and stops the tasks of a broker that has registered.

use std::sync::Arc;

use async_lock::Mutex;
use logwheel_cluster::{BrokerEpoch, MetadataImage};
use logwheel_runtime::{sleep, spawn};

use super::{
    controller_commands::send_controller_commands,
    heartbeats::send_heartbeats,
    publisher::MetadataPublisher,
    registered_broker::{BrokerState, CoreServices, RegisteredBroker, RegistrationEnd},
    shutdown::{REDIRECT_GRACE_PERIOD, controlled_shutdown},
};

pub(crate) struct BrokerLifecycle {
    registered: RegisteredBroker,
    /// The lock is held while an image goes to the cores, and the publisher is taken out when the broker stops.
    publisher: Mutex<Option<MetadataPublisher>>,
}

impl BrokerLifecycle {
    /// The lifecycle lives until the process ends.
    pub fn new(services: CoreServices, epoch: BrokerEpoch) -> &'static Self {
        let publisher = Mutex::new(Some(MetadataPublisher::new(services.all_metadata.core_count())));
        Box::leak(Box::new(Self { registered: RegisteredBroker::new(services, epoch), publisher }))
    }

    /// `image` must show the registration. This returns once every partition has been opened and the broker is active.
    pub async fn start(&'static self, image: Arc<MetadataImage>) {
        let services = &self.registered.services;
        let offset = image.offset;
        spawn(self.publish_images(image));
        services.metadata.until_published(offset).await;
        // A broker must not be unfenced before it knows which of its logs are damaged.
        services.replicas.log_dirs.opening.until_all_finished().await;
        spawn(send_controller_commands(&self.registered));
        if !services.config.cluster.is_single_node() {
            spawn(send_heartbeats(&self.registered));
        }
        services.metadata.until(|cache| cache.image.is_active(services.config.node_id)).await;
    }

    async fn publish_images(&self, first: Arc<MetadataImage>) {
        let mut images = self.registered.services.quorum.images();
        images.mark_changed();
        let mut image = first;
        loop {
            match &mut *self.publisher.lock().await {
                Some(publisher) => publisher.publish(&self.registered, image).await,
                None => return,
            }
            images.changed().await.expect("the quorum lives on");
            image = images.borrow_and_update().clone();
        }
    }

    pub async fn until_registration_ends(&self) -> RegistrationEnd {
        let end = self.registered.until_ended().await;
        if end == RegistrationEnd::Unregistered {
            tracing::warn!("this broker has been unregistered, and stops. It would register again at its next start");
            // The request that unregistered it may have come to this very broker, and must still be answered.
            sleep(REDIRECT_GRACE_PERIOD).await;
        }
        end
    }

    /// No image is published after this. It returns the broker's epoch if the broker has got as far as opening its logs,
    /// since only those that were opened have been recovered and will be flushed.
    pub async fn stop(&self, is_controlled: bool) -> Option<BrokerEpoch> {
        let is_running = self.registered.state() == BrokerState::Running;
        self.registered.set_state(BrokerState::ShuttingDown);
        if is_controlled && is_running && !self.registered.services.config.cluster.is_single_node() {
            controlled_shutdown(&self.registered).await;
        }
        let publisher = self.publisher.lock().await.take()?;
        publisher.has_published().then_some(self.registered.epoch)
    }
}
