//! Keeps the broker's session with the controller alive.

use logwheel_cluster::HeartbeatAnswer;
use logwheel_runtime::{now, sleep_until};

use super::registered_broker::{BrokerState, RegisteredBroker, RegistrationEnd};

pub(super) async fn send_heartbeats(registered: &RegisteredBroker) {
    let services = &registered.services;
    // The interval follows the quorum's session timeout, so that lowering that alone is safe.
    let interval = || services.config.cluster.heartbeat_interval.min(services.quorum.session_timeout() / 4);
    loop {
        let sent_at = now();
        // Every core must answer first, so that a broker with a core that hangs falls silent.
        services.replicas.all_cores.call_all(async |_| ()).await;
        match services.quorum.heartbeat(registered.epoch, interval()).await {
            Some(HeartbeatAnswer::Registered(epoch)) if epoch > registered.epoch => {
                return registered.set_state(BrokerState::Ended(RegistrationEnd::Superseded));
            }
            Some(HeartbeatAnswer::Unregistered) => {
                return registered.set_state(BrokerState::Ended(RegistrationEnd::Unregistered));
            }
            _ => {}
        }
        sleep_until(sent_at + interval()).await;
    }
}
