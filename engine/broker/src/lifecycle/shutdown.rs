//! Controlled shutdown: the broker hands over its partitions, and the quorum's lead, before it stops.

use std::time::Duration;

use logwheel_cluster::Command;
use logwheel_runtime::{sleep, timeout};

use super::registered_broker::{RETRY_BACKOFF, RegisteredBroker};

/// This is long enough for the quorum to elect a leader. When a whole cluster stops, the last nodes wait in vain.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);
/// Clients that are rejected ask for the new leader within their back-off, 100 ms by default. If the connection closes
/// first, librdkafka waits up to a second to ask another broker.
pub(super) const REDIRECT_GRACE_PERIOD: Duration = Duration::from_millis(300);

pub(super) async fn controlled_shutdown(registered: &RegisteredBroker) {
    let services = &registered.services;
    let has_others =
        services.metadata.cache().image.active_brokers().any(|(other, _)| other != services.config.node_id);
    let is_fenced = has_others && timeout(SHUTDOWN_TIMEOUT, fence_self(registered)).await.is_some();
    services.quorum.step_down().await;
    if is_fenced {
        sleep(REDIRECT_GRACE_PERIOD).await;
    }
}

/// Fencing the broker gives its partitions to the other replicas in their ISRs.
async fn fence_self(registered: &RegisteredBroker) {
    let services = &registered.services;
    services.replicas.all_cores.call_all(async |replicas| replicas.complete_follower_fetches()).await;
    let fence = Command::FenceBroker { node: services.config.node_id, epoch: registered.epoch };
    loop {
        match services.quorum.propose(vec![fence.clone()], SHUTDOWN_TIMEOUT).await {
            Ok(committed) => return services.metadata.until_published(committed.offset).await,
            Err(_) => sleep(RETRY_BACKOFF).await,
        }
    }
}
