//! Changes the quorum's members: voters when an administrator asks (KIP-853), and observers as nodes register and unregister.
//! `openraft` calls an observer a learner.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use logwheel_protocol::ErrorCode;
use openraft::{EmptyNode, EntryPayload, Membership, Precondition, async_runtime::WatchReceiver};
use tokio::time::timeout;
use uuid::Uuid;

use super::{
    members::voters_of,
    node::{MAX_SILENCE, Node},
    wire::{QuorumStatus, Reply, Request, VoterChange},
};
use crate::{
    command::{Command, Rejection},
    image::NodeId,
};

/// A node that lacks more entries would hold up every commit while it caught up.
const MAX_LAG_ENTRIES: u64 = 32;
const RETRY_INTERVAL: Duration = Duration::from_millis(500);

impl Node {
    /// Returns `None` if it is not known what became of the change.
    pub(super) async fn change_voters(&self, change: VoterChange) -> Option<Reply> {
        let _changing = self.membership_lock.lock().await;
        if !self.is_current_leader() {
            return Some(Reply::Declined);
        }
        let status = self.status();
        let checked = match change {
            VoterChange::Add { node: added, directory_id } => check_addition(self, &status, added, directory_id).await,
            VoterChange::Remove { node: removed, directory_id } => check_removal(&status, removed, directory_id),
        };
        let voters = match checked.and_then(|voters| check_majority_is_up(&status, voters)) {
            Ok(voters) => voters,
            Err(rejection) => return Some(Reply::VotersChanged(Err(rejection))),
        };
        // The sender then asks the successor, which spares the quorum an election.
        if !voters.contains(&self.config.node) {
            self.step_down().await;
            return Some(Reply::Declined);
        }
        let members = status.replicas.iter().map(|replica| replica.node).collect();
        append_membership(self, &voters, &members).await?;
        if let VoterChange::Remove { node: removed, .. } = change {
            // A node that is no broker and is still running registers again, as an observer.
            self.controller.propose(vec![Command::UnregisterController(removed)]).await?;
        }
        Some(Reply::VotersChanged(Ok(())))
    }
}

/// Returns the voters with the new one.
async fn check_addition(
    node: &Node,
    status: &QuorumStatus,
    added: NodeId,
    directory_id: Uuid,
) -> Result<BTreeSet<NodeId>, Rejection> {
    let not_yet = |problem: &str| Err(Rejection::new(ErrorCode::RequestTimedOut, format!("Node {added} {problem}.")));
    let Some(observer) = status.replica(added) else {
        return not_yet(
            "does not follow the quorum: start it first, with the present voters in controller.quorum.voters",
        );
    };
    if observer.is_voter {
        return Err(Rejection::new(ErrorCode::DuplicateVoter, format!("Node {added} is a voter already.")));
    }
    if !directory_id.is_nil() && directory_id != observer.directory_id {
        return not_yet("follows the quorum with another directory id");
    }
    let image = node.image();
    let has_fixed_port = image.controllers.contains_key(&added)
        || image.brokers.get(&added).is_some_and(|broker| broker.registration.has_fixed_quorum_port);
    if !has_fixed_port {
        let message = format!(
            "Node {added} takes a free port for the quorum at each start. Add a listener such as CONTROLLER://:9093 to its \
             listeners, and restart it."
        );
        return Err(Rejection::new(ErrorCode::InvalidRequest, message));
    }
    let hello = node.network.peer(added).ask_within(MAX_SILENCE, Request::Hello).await;
    let may_vote = matches!(hello, Some(Reply::Hello { may_vote: true, .. }));
    if !may_vote || observer.log_end_offset + MAX_LAG_ENTRIES < status.high_watermark {
        return not_yet("is down, or has not caught up with the metadata log");
    }
    Ok(status.voters().chain([added]).collect())
}

/// Returns the voters that remain.
fn check_removal(status: &QuorumStatus, removed: NodeId, directory_id: Uuid) -> Result<BTreeSet<NodeId>, Rejection> {
    let voter = status.replica(removed).filter(|replica| replica.is_voter);
    if !voter.is_some_and(|voter| directory_id.is_nil() || directory_id == voter.directory_id) {
        let detail = if voter.is_some() { " with that directory id" } else { "" };
        return Err(Rejection::new(ErrorCode::VoterNotFound, format!("Node {removed} is not a voter{detail}.")));
    }
    let remaining: BTreeSet<_> = status.voters().filter(|voter| *voter != removed).collect();
    if remaining.is_empty() {
        return Err(Rejection::new(ErrorCode::InvalidRequest, "The only voter cannot be removed."));
    }
    Ok(remaining)
}

/// A change takes effect before it is committed, so one whose voters have no live majority would stop the quorum.
fn check_majority_is_up(status: &QuorumStatus, voters: BTreeSet<NodeId>) -> Result<BTreeSet<NodeId>, Rejection> {
    let is_up = |voter: NodeId| status.replica(voter).is_some_and(|replica| replica.was_heard_within(MAX_SILENCE));
    let silent: Vec<_> = voters.iter().filter(|voter| !is_up(**voter)).collect();
    if 2 * silent.len() >= voters.len() {
        let message = format!(
            "The voters {voters:?} would have no majority, since {silent:?} do not answer. Remove or start those first."
        );
        return Err(Rejection::new(ErrorCode::RequestTimedOut, message));
    }
    Ok(voters)
}

/// The caller holds the membership lock. Returns once the membership is committed.
async fn append_membership(node: &Node, voters: &BTreeSet<NodeId>, members: &BTreeSet<NodeId>) -> Option<()> {
    let last_membership_log_id = *node.metrics().membership_config.log_id();
    let voters = voters.iter().map(|voter| *voter as u64).collect();
    let members: BTreeMap<_, _> = members.iter().map(|member| (*member as u64, EmptyNode {})).collect();
    let membership = Membership::new(vec![voters], members).ok()?;
    let unchanged = Precondition::LastMembershipLogId { last_membership_log_id };
    node.raft.append_membership(membership, EntryPayload::Blank, [unchanged]).await.ok().map(drop)
}

/// The leader makes an observer of each registered node that does not vote, which is how that gets the metadata log.
pub(super) async fn reconcile_observers(node: Arc<Node>) {
    let mut images = node.network.images.clone();
    loop {
        let _ = timeout(RETRY_INTERVAL, images.changed()).await;
        let _changing = node.membership_lock.lock().await;
        if !node.leads() || !node.is_current_leader() {
            continue;
        }
        let current = node.metrics().membership_config;
        let voters = voters_of(current.membership());
        let wanted = &voters | &node.image().registered_nodes();
        if !current.nodes().map(|(member, _)| *member as NodeId).eq(wanted.iter().copied()) {
            append_membership(&node, &voters, &wanted).await;
        }
    }
}

/// Keeps this node's own record of the voters in step with its log.
pub(super) async fn follow_voters(node: Arc<Node>) {
    let mut metrics = node.raft.server_metrics();
    while metrics.changed().await.is_ok() {
        let voters = voters_of(metrics.borrow_watched().membership_config.membership());
        if voters.is_empty() || voters == node.network.members.borrow().voters {
            continue;
        }
        let listed = &node.config.voters;
        // A node that is catching up passes through every earlier membership.
        if node.network.database.identity().may_vote && !listed.is_empty() && !listed.keys().eq(&voters) {
            tracing::warn!(
                "the voters are now {voters:?}: list them in controller.quorum.voters for this node's next start"
            );
        }
        node.network.members.send_modify(|members| members.voters = voters);
    }
}
