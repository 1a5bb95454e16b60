//! Brokers come and go.

use std::sync::Arc;

use logwheel_protocol::ErrorCode;

use crate::{Broker, BrokerEpoch, Image, NodeId, Registration, Rejection};

impl Image {
    pub(super) fn register(
        &mut self,
        node: NodeId,
        registration: &Arc<Registration>,
    ) -> Result<BrokerEpoch, Rejection> {
        let former = self.brokers.get(&node);
        match former {
            Some(same) if same.registration.process_id == registration.process_id => return Ok(same.epoch),
            // A folder is locked, so a process that has it proves that the last one has ended.
            Some(other) if !other.is_fenced && other.registration.folder_id != registration.folder_id => {
                let message = format!("Another broker is active with node.id {node}.");
                return Err(Rejection::new(ErrorCode::DuplicateBrokerRegistration, message));
            }
            _ => {}
        }
        let address = registration.replication_address.as_ref();
        let has_it = |(other, broker): &(NodeId, &Broker)| {
            *other != node && broker.registration.replication_address.as_ref() == address
        };
        if let Some((address, (other, _))) = address.zip(self.active_brokers().find(has_it)) {
            let message = format!("Broker {other} advertises {address} too: check advertised.listeners.");
            return Err(Rejection::new(ErrorCode::DuplicateBrokerRegistration, message));
        }
        let is_whole = former.is_some_and(|former| registration.clean_epoch == Some(former.epoch));
        self.last_broker_epoch += 1;
        let epoch = self.last_broker_epoch;
        self.brokers.insert(node, Broker { epoch, is_fenced: true, registration: registration.clone() });
        self.revise_partitions(
            |_| true,
            |partition| {
                partition.reports.remove(&node);
                if !is_whole {
                    partition.distrust(node);
                }
            },
        );
        Ok(epoch)
    }

    pub(super) fn set_fenced(&mut self, node: NodeId, epoch: BrokerEpoch, is_fenced: bool) -> Result<(), Rejection> {
        self.check_broker_epoch(node, epoch)?;
        self.brokers.entry(node).and_modify(|broker| broker.is_fenced = is_fenced);
        self.revise_partitions(|_| true, |_| {});
        Ok(())
    }

    pub(super) fn check_broker_epoch(&self, node: NodeId, epoch: BrokerEpoch) -> Result<(), Rejection> {
        let stale = || Rejection::new(ErrorCode::StaleBrokerEpoch, format!("Broker {node} has registered again."));
        self.brokers.get(&node).filter(|broker| broker.epoch == epoch).map(drop).ok_or_else(stale)
    }
}
