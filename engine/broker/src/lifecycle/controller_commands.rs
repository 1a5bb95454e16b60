//! Takes the replicas' AlterPartition commands and log reports to the controller, and asks to be unfenced.
//!
//! Each command stands until the metadata shows its outcome, so one that is lost is simply sent again.

use logwheel_cluster::Command;
use logwheel_runtime::sleep;

use super::registered_broker::{BrokerState, PROPOSAL_TIMEOUT, RETRY_BACKOFF, RegisteredBroker};

pub(super) async fn send_controller_commands(registered: &RegisteredBroker) {
    let services = &registered.services;
    let node = services.config.node_id;
    loop {
        let by_core = services.replicas.all_cores.call_all(async |replicas| replicas.controller_commands()).await;
        if registered.state() != BrokerState::Running {
            return;
        }
        let mut commands = by_core.concat();
        let is_fenced = !services.metadata.cache().image.is_active(node);
        let must_report_first = is_fenced && commands.iter().any(Command::must_precede_unfencing);
        if is_fenced && !must_report_first {
            commands.push(Command::UnfenceBroker { node, epoch: registered.epoch });
        }
        if commands.is_empty() {
            services.command_ready.notified().await;
        } else if let Ok(committed) = services.quorum.propose(commands, PROPOSAL_TIMEOUT).await {
            services.metadata.until_published(committed.offset).await;
            if must_report_first {
                // The report of a lost log lets an empty one be made, which an unclean election can then choose.
                services.replicas.log_dirs.opening.until_all_finished().await;
            }
        } else {
            sleep(RETRY_BACKOFF).await;
        }
    }
}
