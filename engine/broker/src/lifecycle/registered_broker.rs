//! What the lifecycle's tasks share.

use std::{cell::Cell, sync::Arc, time::Duration};

use logwheel_cluster::{BrokerEpoch, Quorum};
use logwheel_runtime::{PerCore, Signal};
use tokio::sync::Notify;

use crate::{
    config::BrokerConfig,
    coordinator::{GroupRuntime, TransactionRuntime},
    metadata::MetadataView,
    replicas::ReplicaManager,
};

pub(super) const PROPOSAL_TIMEOUT: Duration = Duration::from_secs(3);
pub(super) const RETRY_BACKOFF: Duration = Duration::from_millis(100);

/// The services that the lifecycle drives, as its own core has them.
pub(crate) struct CoreServices {
    pub config: &'static BrokerConfig,
    pub quorum: Quorum,
    pub metadata: &'static MetadataView,
    pub all_metadata: PerCore<MetadataView>,
    pub replicas: &'static ReplicaManager,
    pub groups: &'static GroupRuntime,
    pub transactions: &'static TransactionRuntime,
    /// This is notified when there may be a command for the controller.
    pub command_ready: Arc<Notify>,
}

/// This lasts for one registration of this broker, and so for one broker epoch.
pub(super) struct RegisteredBroker {
    pub services: CoreServices,
    pub epoch: BrokerEpoch,
    state: Cell<BrokerState>,
    state_changed: Signal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BrokerState {
    Running,
    ShuttingDown,
    Ended(RegistrationEnd),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RegistrationEnd {
    /// Another process has registered under this node's id.
    Superseded,
    Unregistered,
}

impl RegisteredBroker {
    pub fn new(services: CoreServices, epoch: BrokerEpoch) -> Self {
        Self { services, epoch, state: BrokerState::Running.into(), state_changed: Signal::default() }
    }

    pub fn state(&self) -> BrokerState {
        self.state.get()
    }

    pub fn set_state(&self, state: BrokerState) {
        self.state.set(state);
        self.state_changed.notify();
    }

    pub async fn until_ended(&self) -> RegistrationEnd {
        loop {
            if let BrokerState::Ended(end) = self.state() {
                return end;
            }
            self.state_changed.until(|| matches!(self.state(), BrokerState::Ended(_))).await;
        }
    }
}
