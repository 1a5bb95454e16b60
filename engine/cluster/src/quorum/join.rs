//! How a node finds its place in a cluster: a new one, one that exists, or none if its data directory is another cluster's.

use std::{
    collections::BTreeSet,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use tokio::time::{sleep, timeout};

use super::{
    error::QuorumError,
    network::{HelloReplies, format_1_voters, is_compatible_hello},
    node::Node,
    wire::{Reply, Request},
};
use crate::image::{METADATA_VERSION, NodeId};

const RETRY_BACKOFF: Duration = Duration::from_millis(50);
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(5);
/// A node that would found a cluster alone may be the first node of one that has grown, with a new disk and its old config.
/// If it led that cluster, the others ask for its vote within this.
const LONE_FOUNDER_DELAY: Duration = Duration::from_secs(2);

enum Cluster {
    Existing,
    New { voters: BTreeSet<NodeId> },
}

pub(super) async fn join_cluster(node: Arc<Node>) {
    let cluster = match find_cluster(&node).await {
        Ok(cluster) => cluster,
        Err(rejection) => return drop(node.rejection.set(rejection)),
    };
    if matches!(cluster, Cluster::Existing) && !node.network.database.identity().may_vote {
        catch_up(&node).await;
    }
    node.network.database.change_identity(|identity| identity.may_vote = true);
    node.raft.runtime_config().elect(true);
    let _ = node.joined.set(());
    // A node that has a log refuses to be initialised, and it is safe to initialise several that have none.
    if let Cluster::New { voters } = cluster
        && node.raft.initialize(BTreeSet::from_iter(voters.iter().map(|voter| *voter as u64))).await.is_ok()
    {
        return;
    }
    if node.network.is_only_voter() {
        let _ = node.raft.trigger().elect(false).await;
    }
}

async fn find_cluster(node: &Node) -> Result<Cluster, QuorumError> {
    let Node { network, config, .. } = node;
    // The only voter has no other to tell it that it is a copy.
    if network.is_only_voter()
        && network.database.identity().is_founded()
        && let Some(address) = node.known_processes.original_of(network, network.own_process()).await
    {
        return Err(QuorumError::Copy { node: config.node, address });
    }
    let start = Instant::now();
    loop {
        let of_bootstrap_servers = network.send_hello_to_bootstrap_servers().await;
        let replies = network.send_hello_to_contacts().await;
        check_replies(node, &replies, &of_bootstrap_servers)?;
        let has_answered =
            |voter: &NodeId| *voter == config.node || replies.get(voter).is_some_and(is_compatible_hello);
        let is_majority_up =
            |voters: &BTreeSet<NodeId>| 2 * voters.iter().filter(|voter| has_answered(voter)).count() > voters.len();
        let exists = network.database.identity().is_founded()
            || node.has_heard_from_cluster.load(Ordering::Relaxed)
            || replies.values().chain(of_bootstrap_servers.iter().flatten()).any(is_from_founded_cluster);
        if exists {
            let voters = network.members.borrow().voters.clone();
            if is_majority_up(&voters) {
                return Ok(Cluster::Existing);
            }
        } else if let Some(voters) = founders(node, &of_bootstrap_servers)
            && is_majority_up(&voters)
            && (voters.len() > 1 || start.elapsed() >= LONE_FOUNDER_DELAY)
        {
            return Ok(Cluster::New { voters });
        }
        sleep(RETRY_BACKOFF).await;
    }
}

/// Returns the voters of a new cluster, if this node is one of them. Where no voters are listed, the first bootstrap
/// server is the only one, once all the others have said that they know no cluster.
fn founders(node: &Node, of_bootstrap_servers: &[Option<Reply>]) -> Option<BTreeSet<NodeId>> {
    let listed: BTreeSet<_> = node.config.voters.keys().copied().collect();
    let Some(first) = of_bootstrap_servers.first() else { return listed.contains(&node.config.node).then_some(listed) };
    let is_first = matches!(first, Some(Reply::Hello { process, .. }) if *process == Some(node.network.own_process()));
    let have_all_answered = of_bootstrap_servers.iter().all(|reply| reply.as_ref().is_some_and(is_compatible_hello));
    (is_first && have_all_answered).then(|| [node.config.node].into())
}

fn is_from_founded_cluster(reply: &Reply) -> bool {
    matches!(reply, Reply::Hello { is_founded: true, .. })
}

fn check_replies(
    node: &Node,
    replies: &HelloReplies,
    of_bootstrap_servers: &[Option<Reply>],
) -> Result<(), QuorumError> {
    let config = &node.config;
    let all = || replies.values().chain(of_bootstrap_servers.iter().flatten());
    let known_voters = node.network.members.borrow().voters.len();
    let majority = config.voters.len().max(config.bootstrap_servers.len()).max(known_voters) / 2 + 1;
    // A former voter that is still listed may have passed to another cluster.
    if all().filter(|reply| matches!(reply, Reply::OtherCluster)).count() >= majority
        && !replies.values().any(is_from_founded_cluster)
    {
        return Err(QuorumError::OtherCluster);
    }
    let older = format_1_voters(replies);
    if older.len() >= majority {
        return Err(QuorumError::OlderVoters(older));
    }
    let is_new = !node.network.database.identity().is_founded();
    all().try_for_each(|reply| match reply {
        Reply::IncompatibleVersions(theirs) if theirs.current > METADATA_VERSION => {
            Err(QuorumError::NewerMetadata(theirs.current))
        }
        Reply::OriginalIsRunning(address) => Err(QuorumError::Copy { node: config.node, address: address.clone() }),
        Reply::Hello { is_founded: true, voters, .. }
            if is_new && voters.contains_key(&config.node) && !config.has_fixed_port =>
        {
            Err(QuorumError::ListsOtherVoters { theirs: voters.keys().copied().collect(), asked: config.listed_ids() })
        }
        _ => Ok(()),
    })
}

/// A voter with an empty log may have lost entries that only it and one other had. And while any node replays the log, it
/// passes through memberships that no longer hold. So a node votes, and stands, only once it has replayed an entry that was
/// committed after its start.
async fn catch_up(node: &Node) {
    loop {
        let barrier = timeout(CATCH_UP_TIMEOUT, node.ask_leader(Request::Propose(Vec::new()))).await;
        if let Ok(Some(Reply::Committed(barrier))) = barrier {
            let _ = node.raft.wait(None).applied_index_at_least(Some(barrier.offset), "the barrier").await;
            return;
        }
        sleep(RETRY_BACKOFF).await;
    }
}
