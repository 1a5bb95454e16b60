//! Registers the broker with the controller.

use std::{sync::Arc, time::Duration};

use logwheel_cluster::{BrokerEpoch, Command, MetadataImage, NodeId, Outcome, Quorum, Registration};
use logwheel_protocol::ErrorCode;
use logwheel_runtime::sleep;

use super::registered_broker::{PROPOSAL_TIMEOUT, RETRY_BACKOFF};

const REJECTION_BACKOFF: Duration = Duration::from_secs(1);

/// Tries until it succeeds. Returns the broker's epoch, and the first image that is known to be current.
pub(crate) async fn register(
    quorum: &Quorum,
    node: NodeId,
    registration: Registration,
) -> (BrokerEpoch, Arc<MetadataImage>) {
    let command = Command::RegisterBroker { node, registration: Arc::new(registration) };
    let mut has_warned = false;
    loop {
        let committed = quorum.propose(vec![command.clone()], PROPOSAL_TIMEOUT).await;
        match committed.and_then(|mut committed| Ok((committed.outcomes.remove(0)?, committed.offset))) {
            Ok((Outcome::Registered(epoch), offset)) => {
                let mut images = quorum.images();
                let image = images.wait_for(|image| image.offset >= offset).await.expect("the quorum lives on").clone();
                quorum.until_voter_may_vote().await;
                return (epoch, image);
            }
            Err(rejection) if rejection.code != ErrorCode::RequestTimedOut && !has_warned => {
                let is_duplicate = rejection.code == ErrorCode::DuplicateBrokerRegistration;
                tracing::warn!(
                    "{}{}",
                    rejection.message,
                    if is_duplicate { " This one waits for it to stop." } else { "" }
                );
                has_warned = true;
            }
            _ => {}
        }
        sleep(if has_warned { REJECTION_BACKOFF } else { RETRY_BACKOFF }).await;
    }
}
