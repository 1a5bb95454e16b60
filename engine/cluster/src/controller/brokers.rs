//! Registering and unregistering nodes, and fencing and unfencing brokers (KIP-631).

use std::sync::Arc;

use logwheel_protocol::ErrorCode;

use super::state::Controller;
use crate::{
    command::Rejection,
    image::{BrokerEpoch, ControllerRegistration, LogReport, MetadataRecord, NodeId, Registration},
};

impl Controller {
    pub(super) fn register_broker(
        &mut self,
        node: NodeId,
        registration: &Arc<Registration>,
    ) -> Result<BrokerEpoch, Rejection> {
        let previous = self.image().brokers.get(&node);
        if let Some(previous) = previous
            && previous.registration.incarnation_id == registration.incarnation_id
        {
            return Ok(previous.epoch);
        }
        self.check_registration(node, registration)?;
        let was_clean = previous.is_some_and(|previous| registration.clean_shutdown_epoch == Some(previous.epoch));
        let has_kept_synced_data = previous.is_some_and(|previous| {
            registration.crash_epoch == Some(previous.epoch)
                && registration.directory_id == previous.registration.directory_id
        });
        let epoch = self.image().last_broker_epoch + 1;
        self.emit(MetadataRecord::RegisterBroker { node, epoch, registration: registration.clone() });
        self.change_all_partitions(|partition| {
            partition.log_reports.remove(&node);
            if partition.replicas.contains(&node) {
                // The leader may have gone down with this broker, so it must say again that its log is whole.
                partition.log_reports.retain(|_, report| *report != LogReport::Whole);
            }
            let has_synced_every_write = !partition.write_caching.contains(&node);
            partition.write_caching.retain(|replica| *replica != node);
            let is_complete = was_clean || (has_kept_synced_data && has_synced_every_write);
            if !is_complete {
                partition.handle_unclean_shutdown(node);
            }
        });
        Ok(epoch)
    }

    fn check_registration(&self, node: NodeId, registration: &Registration) -> Result<(), Rejection> {
        let image = self.image();
        if registration.max_metadata_version < image.metadata_version {
            let message =
                format!("The cluster has metadata version {}: upgrade broker {node}.", image.metadata_version);
            return Err(Rejection::new(ErrorCode::UnsupportedVersion, message));
        }
        let duplicate = |message: String| Err(Rejection::new(ErrorCode::DuplicateBrokerRegistration, message));
        // A process with the same directory id is a restart. The quorum's leader refuses a copied directory before this check.
        if image.is_active(node) && image.brokers[&node].registration.directory_id != registration.directory_id {
            return duplicate(format!("Another broker is active with node.id {node}."));
        }
        let Some(address) = &registration.replication_address else { return Ok(()) };
        for (other, broker) in image.active_brokers() {
            if other != node && broker.registration.replication_address.as_ref() == Some(address) {
                return duplicate(format!("Broker {other} advertises {address} too: check advertised.listeners."));
            }
        }
        Ok(())
    }

    /// The broker's logs may be gone for good, so this counts as an unclean shutdown. An election still waits for a broker
    /// that held a last complete copy, since it may register again.
    pub(super) fn unregister_broker(&mut self, node: NodeId) -> Result<(), Rejection> {
        if !self.image().brokers.contains_key(&node) {
            // A former voter that is no broker has no other way to stop being an observer.
            if self.image().controllers.contains_key(&node) {
                self.emit(MetadataRecord::UnregisterController(node));
                return Ok(());
            }
            let message = format!("Broker ID {node} is not currently registered.");
            return Err(Rejection::new(ErrorCode::BrokerIdNotRegistered, message));
        }
        self.emit(MetadataRecord::UnregisterBroker(node));
        self.change_all_partitions(|partition| {
            partition.log_reports.remove(&node);
            partition.handle_unclean_shutdown(node);
        });
        Ok(())
    }

    pub(super) fn register_controller(
        &mut self,
        node: NodeId,
        registration: &ControllerRegistration,
    ) -> Result<(), Rejection> {
        if self.image().is_active(node) {
            let message = format!("A broker is active with node.id {node}.");
            return Err(Rejection::new(ErrorCode::DuplicateBrokerRegistration, message));
        }
        self.emit(MetadataRecord::RegisterController { node, registration: registration.clone() });
        Ok(())
    }

    pub(super) fn set_fenced(&mut self, node: NodeId, epoch: BrokerEpoch, is_fenced: bool) -> Result<(), Rejection> {
        self.check_broker_epoch(node, epoch)?;
        self.emit(MetadataRecord::BrokerFencing { node, is_fenced });
        self.change_all_partitions(|_| {});
        Ok(())
    }

    pub(super) fn fence_together(&mut self, brokers: &[(NodeId, BrokerEpoch)]) {
        for &(node, epoch) in brokers {
            if self.image().is_active_in(node, epoch) {
                self.emit(MetadataRecord::BrokerFencing { node, is_fenced: true });
            }
        }
        self.change_all_partitions(|_| {});
    }

    pub(super) fn check_broker_epoch(&self, node: NodeId, epoch: BrokerEpoch) -> Result<(), Rejection> {
        if self.image().brokers.get(&node).is_some_and(|broker| broker.epoch == epoch) {
            Ok(())
        } else {
            Err(Rejection::new(ErrorCode::StaleBrokerEpoch, format!("Broker {node} has registered again.")))
        }
    }
}
