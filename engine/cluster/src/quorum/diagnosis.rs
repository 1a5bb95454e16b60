//! Tells the operator why a node is still waiting to join its cluster.

use super::{
    network::{format_1_voters, is_compatible_hello},
    node::Node,
    wire::Reply,
};
use crate::image::NodeId;

/// Returns the likeliest reason why this node has not been let in.
pub(super) async fn diagnose(node: &Node) -> String {
    let Node { network, config, .. } = node;
    let identity = network.database.identity();
    let replies = network.send_hello_to_contacts().await;
    let mut voters = network.voter_addresses();
    if voters.is_empty() {
        voters = network.contacts();
        voters.extend(config.voters.clone());
    }
    let is_silent = |voter: &NodeId| *voter != config.node && !replies.get(voter).is_some_and(is_compatible_hello);
    let silent = voters.iter().filter(|(voter, _)| is_silent(voter));
    let silent: Vec<_> = silent.map(|(voter, address)| format!("{voter}@{address}")).collect();
    let lacks_vote = voters.contains_key(&config.node) && !identity.may_vote;
    let lacks_majority = |absent: usize| 2 * absent >= voters.len();
    if let Some(voter) = format_1_voters(&replies).first() {
        format!("Node {voter} still runs a release with data format 1, and must be upgraded.")
    } else if let Some((voter, _)) = replies.iter().find(|(_, reply)| matches!(reply, Reply::OtherVoters)) {
        format!(
            "Node {voter} has other ids in controller.quorum.voters, and the nodes of a new cluster must have the same."
        )
    } else if voters.is_empty() {
        "No node of controller.quorum.bootstrap.servers is in a cluster. The first of them founds one when all are up."
            .to_owned()
    } else if lacks_majority(silent.len()) {
        format!("Most voters must be up, and these do not answer: {}.", silent.join(", "))
    } else if identity.has_lost_log {
        "It has lost its metadata log, and waits for the other voters to elect a leader that sends it one. If most voters \
         have lost theirs, see logwheel recover-quorum --help."
            .to_owned()
    } else if lacks_vote && lacks_majority(1) {
        "It has no vote until a leader has sent it the metadata, and the other voters have no majority without it. If its \
         disk was replaced, see logwheel recover-quorum --help."
            .to_owned()
    } else if lacks_majority(silent.len() + usize::from(lacks_vote)) && !silent.is_empty() {
        format!(
            "It has no vote until a leader has sent it the metadata, and these do not answer: {}.",
            silent.join(", ")
        )
    } else {
        "Most voters answer. Check that they can reach its controller listener, and that no other node has its node.id."
            .to_owned()
    }
}
