//! From a file to a member of a cluster: a new one, the one that the folder was in, or none if that is not this one.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use openraft::{Raft, SnapshotPolicy};
use tokio::time::sleep;
use uuid::Uuid;

use super::{
    ENTRIES_PER_SNAPSHOT, Proposal, Quorum, QuorumConfig, QuorumError, Seat, Session,
    alone::Alone,
    database::{Cause, Database, Identity, Opened},
    log_store::{Contents, LogStore},
    network::Network,
    node::{LEASE, Node},
    state_machine::{State, StateMachine},
    wire::{Reply, Request},
};
use crate::NodeId;

const HELLO_PATIENCE: Duration = Duration::from_secs(1);
const HELLO_PAUSE: Duration = Duration::from_millis(50);
const CATCH_UP_PATIENCE: Duration = Duration::from_secs(5);

pub(super) fn start(
    config: QuorumConfig,
    path: PathBuf,
    listener: Option<std::net::TcpListener>,
) -> Result<Quorum, QuorumError> {
    let voters = if config.voters.is_empty() { vec![config.node] } else { config.voters.keys().copied().collect() };
    let (database, log, machine) = open(&path, config.node, voters)?;
    let stopped = |error: io::Error| QuorumError::Stopped(error.to_string());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(stopped)?;
    let node = config.node;
    let network = Network { config: Arc::new(config), database, images: machine.images() };
    let seat = match listener {
        Some(listener) => runtime.block_on(assemble(network.clone(), log, machine, listener)).map(Seat::Member),
        None => runtime.block_on(Alone::start(node, log, machine)).map(Seat::Alone),
    };
    if matches!(seat, Ok(Seat::Alone(_))) && network.images.borrow().brokers.keys().any(|broker| *broker != node) {
        return Err(QuorumError::NotAlone);
    }
    let handle = runtime.handle().clone();
    let run = move || runtime.block_on(std::future::pending::<()>());
    thread::Builder::new().name("quorum".to_owned()).spawn(run).map_err(stopped)?;
    // A broker serves only once it has registered, and adopted the image that shows that.
    let session_timeout = network.config.session_timeout;
    let session = Arc::new(Session { renewed_at: Instant::now(), version: 0, timeout: session_timeout }.into());
    Ok(Quorum { runtime: handle, network, seat: seat.map_err(stopped)?, session })
}

pub(super) fn open(
    path: &Path,
    node: NodeId,
    voters: Vec<NodeId>,
) -> Result<(Database, LogStore, StateMachine), QuorumError> {
    let failed = |cause: Cause| QuorumError::Log { path: path.to_owned(), cause: cause.to_string() };
    let mut file = Opened::at(path);
    let fresh = Identity { node, may_vote: voters == [node], voters, folder_id: Uuid::new_v4(), cluster_id: None };
    let stored = file.identity(fresh.clone()).map_err(failed)?;
    let (contents, state) = (Contents::read(&mut file).map_err(failed)?, State::read(&mut file).map_err(failed)?);
    let identity = match stored {
        // A node that has never been in a cluster may still be told of another.
        _ if contents.is_blank() => Identity { folder_id: stored.folder_id, ..fresh },
        _ if stored.node != node => return Err(QuorumError::OtherNode { owner: stored.node, asked: node }),
        _ if stored.voters != fresh.voters => {
            return Err(QuorumError::OtherVoters { stored: stored.voters, asked: fresh.voters });
        }
        _ => stored.clone(),
    };
    let database = file.serve(stored).map_err(|error| failed(error.into()))?;
    database.change_identity(|stored| *stored = identity);
    Ok((database.clone(), LogStore::new(database.clone(), contents), StateMachine::new(database, state)))
}

async fn assemble(
    network: Network,
    log: LogStore,
    machine: StateMachine,
    listener: std::net::TcpListener,
) -> io::Result<Arc<Node>> {
    let Network { config, database, .. } = network.clone();
    // A follower stands for election after the longest timeout and one more, so 1.1 to 1.4 s after its leader's death.
    let raft_config = openraft::Config {
        // A heartbeat also times out after this, and may need two round trips.
        heartbeat_interval: 150,
        election_timeout_min: 400,
        election_timeout_max: LEASE.as_millis() as u64,
        install_snapshot_timeout: 60_000,
        snapshot_policy: SnapshotPolicy::LogsSinceLast(ENTRIES_PER_SNAPSHOT),
        max_in_snapshot_log_to_keep: 100,
        max_payload_entries: 32,
        enable_leader_restore: Some(false),
        enable_elect: database.identity().may_vote,
        enable_pre_vote: Some(true),
        // A replaced disk comes back empty. `may_vote` is what makes that safe.
        allow_log_reversion: Some(true),
        ..Default::default()
    };
    let raft = Raft::new(config.node as u64, Arc::new(raft_config), network.clone(), log, machine);
    let raft = raft.await.map_err(io::Error::other)?;
    let node = Arc::new(Node { config, raft, network, sessions: Default::default(), rejection: Default::default() });
    listener.set_nonblocking(true)?;
    tokio::spawn(node.clone().accept(tokio::net::TcpListener::from_std(listener)?));
    tokio::spawn(node.clone().patrol());
    tokio::spawn(node.clone().join());
    Ok(node)
}

impl Node {
    async fn join(self: Arc<Self>) {
        let identity = self.network.database.identity();
        let (is_voter, majority) = (identity.voters.contains(&identity.node), identity.voters.len() / 2 + 1);
        loop {
            let replies = self.greet_voters().await;
            let count =
                |is_counted: fn(&Reply) -> bool| replies.values().flatten().filter(|reply| is_counted(reply)).count();
            if count(|reply| matches!(reply, Reply::OtherCluster)) >= majority {
                return drop(self.rejection.set(QuorumError::OtherCluster));
            }
            let is_founded =
                identity.cluster_id.is_some() || count(|reply| matches!(reply, Reply::Hello { is_founded: true })) > 0;
            for reply in replies.values().flatten().filter(|_| !is_founded) {
                if let Reply::OtherVoters { voters, is_founded: true } = reply {
                    let (theirs, asked) = (voters.clone(), identity.voters);
                    return drop(self.rejection.set(QuorumError::ListsOtherVoters { theirs, asked }));
                }
            }
            if count(|reply| matches!(reply, Reply::Hello { .. })) + usize::from(is_voter) >= majority {
                if is_voter {
                    self.become_voter(&identity.voters, is_founded).await;
                }
                return;
            }
            sleep(HELLO_PAUSE).await;
        }
    }

    /// All but this node.
    async fn greet_voters(&self) -> BTreeMap<NodeId, Option<Reply>> {
        let greet =
            async |voter: NodeId| (voter, self.network.peer(voter).ask_within(HELLO_PATIENCE, Request::Hello).await);
        let others = self.config.voters.keys().copied().filter(|voter| *voter != self.config.node);
        join_all(others.map(greet)).await.into_iter().collect()
    }

    pub async fn diagnose(&self) -> String {
        let (voters, replies) = (&self.config.voters, self.greet_voters().await);
        let silent = replies.iter().filter(|(_, reply)| !matches!(reply, Some(Reply::Hello { .. })));
        let silent: Vec<_> = silent.map(|(voter, _)| format!("{voter}@{}", voters[voter])).collect();
        let lacks_vote = voters.contains_key(&self.config.node) && !self.network.database.identity().may_vote;
        let lacks_majority = |absent: usize| 2 * absent >= voters.len();
        let dissenter = replies.iter().find(|(_, reply)| matches!(reply, Some(Reply::OtherVoters { .. })));
        if let Some((voter, _)) = dissenter {
            format!("Node {voter} has other ids in controller.quorum.voters, and all nodes must have the same.")
        } else if lacks_majority(silent.len()) {
            format!("Most voters must be up, and these do not answer: {}.", silent.join(", "))
        } else if lacks_majority(silent.len() + usize::from(lacks_vote)) && !silent.is_empty() {
            format!(
                "It has no vote until a leader has sent it the metadata, and these do not answer: {}.",
                silent.join(", ")
            )
        } else {
            "Most voters answer. Check that they can reach its controller listener, and that no other node has its node.id.".to_owned()
        }
    }

    /// A voter with an empty log in a cluster that exists may have lost entries that only it and one other had. It votes
    /// once it has applied an entry that was committed after its start.
    async fn become_voter(&self, voters: &[NodeId], is_founded: bool) {
        while is_founded && !self.network.database.identity().may_vote {
            let barrier =
                tokio::time::timeout(CATCH_UP_PATIENCE, self.ask_leader(Request::Propose(Proposal(Vec::new())))).await;
            if let Ok(Some(Reply::Proposed(barrier))) = barrier {
                let _ = self.network.images.clone().wait_for(|image| image.version >= barrier.version).await;
                break;
            }
            sleep(HELLO_PAUSE).await;
        }
        self.network.database.change_identity(|identity| identity.may_vote = true);
        self.raft.runtime_config().elect(true);
        // It is refused by a node that has a log, and safe for several that have none.
        let is_new = self.raft.initialize(BTreeSet::from_iter(voters.iter().map(|voter| *voter as u64))).await.is_ok();
        if !is_new && voters.len() == 1 {
            let _ = self.raft.trigger().elect(false).await;
        }
    }
}
