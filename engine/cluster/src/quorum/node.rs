//! This node's part in the quorum: answering the other nodes, and finding the leader.

use std::{
    io,
    pin::pin,
    sync::{Arc, Mutex, atomic::AtomicBool},
    time::Duration,
};

use futures_util::future::{Either, select};
use openraft::{
    EmptyNode, Instant, LogIdOptionExt, Raft, RaftLogReader, RaftMetrics, SnapshotPolicy, async_runtime::WatchReceiver,
};
use tokio::{
    sync::SetOnce,
    time::{sleep, timeout},
};

use super::{
    active_controller::{ActiveController, AppendDecisions},
    config::QuorumConfig,
    entry::{Decisions, ENTRIES_PER_SNAPSHOT, Replayed, Types},
    error::QuorumError,
    identification::KnownProcesses,
    members::voters_of,
    network::{Network, Peer},
    raft_log::RaftLog,
    sessions::Sessions,
    state_machine::StateMachine,
    task::spawn,
    wire::{MetadataVersions, QuorumStatus, ReplicaStatus, Reply, Request, Update},
};
use crate::{
    command::Command,
    image::{MetadataImage, NodeId},
};

const RETRY_BACKOFF: Duration = Duration::from_millis(20);
/// A node that takes longer to say whether it leads is passed over.
const LEADER_PROBE_TIMEOUT: Duration = Duration::from_millis(500);
/// For this long after it has heard a leader, a voter elects no other.
const LEADER_LEASE: Duration = Duration::from_millis(700);
const STEP_DOWN_TIMEOUT: Duration = Duration::from_millis(500);
/// A fetch is answered after this long even if nothing has been committed, so that its sender notices a new leader.
const MAX_FETCH_WAIT: Duration = Duration::from_millis(500);
/// A node that has been silent for longer counts for no majority.
pub(super) const MAX_SILENCE: Duration = Duration::from_secs(1);
const MAX_ENTRIES_PER_MESSAGE: u64 = 32;

pub(super) struct Node {
    pub config: Arc<QuorumConfig>,
    pub raft: Raft<Types, StateMachine>,
    pub network: Network,
    pub controller: ActiveController,
    pub sessions: Mutex<Sessions>,
    /// This is set once it is clear that the other nodes will never let this one in.
    pub rejection: SetOnce<QuorumError>,
    /// This is set once the node has found its place in the cluster, and may vote.
    pub joined: SetOnce<()>,
    pub known_processes: KnownProcesses,
    /// A node that knows its cluster to exist has sent this one a request.
    pub has_heard_from_cluster: AtomicBool,
    log: RaftLog,
    /// This connection last reached the leader, and no request is using it.
    idle_leader_connection: Mutex<Option<Peer>>,
    /// The lock is held while a registration is committed, so that no other can come between its check and its effect.
    pub registration_lock: tokio::sync::Mutex<()>,
    /// The lock is held while a membership is checked and committed, so that members change one step at a time.
    pub membership_lock: tokio::sync::Mutex<()>,
}

struct RaftAppender {
    raft: Raft<Types, StateMachine>,
    network: Network,
}

impl AppendDecisions for RaftAppender {
    async fn append(&mut self, decisions: Decisions) -> Option<Replayed> {
        let wait = self.raft.wait(None);
        let deposed = pin!(wait.metrics(|metrics| !metrics.state.is_leader(), "another leader"));
        // The other voters can still commit the entry that this node has failed to write.
        let suspended = pin!(async {
            self.network.until_suspended().await;
            sleep(STEP_DOWN_TIMEOUT).await;
        });
        match select(pin!(self.raft.client_write(decisions)), select(deposed, suspended)).await {
            Either::Left((written, _)) => Some(written.ok()?.data),
            Either::Right(_) => None,
        }
    }
}

impl Node {
    pub async fn start(network: Network, log: RaftLog, machine: StateMachine) -> io::Result<Arc<Self>> {
        // A follower stands for election after the longest timeout and one more, so 1.1 to 1.4 s after its leader's death.
        let raft_config = openraft::Config {
            // A heartbeat also times out after this, and may need two round trips.
            heartbeat_interval: 150,
            election_timeout_min: 400,
            election_timeout_max: LEADER_LEASE.as_millis() as u64,
            install_snapshot_timeout: 60_000,
            snapshot_policy: SnapshotPolicy::LogsSinceLast(ENTRIES_PER_SNAPSHOT),
            max_in_snapshot_log_to_keep: 100,
            max_payload_entries: MAX_ENTRIES_PER_MESSAGE,
            enable_leader_restore: Some(false),
            // The node stands for election only once it has found its place in the cluster.
            enable_elect: false,
            enable_pre_vote: Some(true),
            // A replaced disk comes back empty. `may_vote` is what makes that safe.
            allow_log_reversion: Some(true),
            ..Default::default()
        };
        let config = network.config.clone();
        let raft = Raft::new(config.node as u64, Arc::new(raft_config), network.clone(), log.clone(), machine);
        let raft = raft.await.map_err(io::Error::other)?;
        let (controller, proposals) = ActiveController::new(config.cluster_id);
        spawn(proposals.run(network.images.clone(), RaftAppender { raft: raft.clone(), network: network.clone() }));
        Ok(Arc::new(Self {
            config,
            raft,
            network,
            controller,
            sessions: Mutex::default(),
            rejection: SetOnce::new(),
            joined: SetOnce::new(),
            known_processes: KnownProcesses::default(),
            log,
            idle_leader_connection: Mutex::default(),
            registration_lock: tokio::sync::Mutex::default(),
            membership_lock: tokio::sync::Mutex::default(),
            has_heard_from_cluster: AtomicBool::new(false),
        }))
    }

    pub fn image(&self) -> Arc<MetadataImage> {
        self.network.images.borrow().clone()
    }

    pub fn metrics(&self) -> RaftMetrics<Types> {
        self.raft.metrics().borrow_watched().clone()
    }

    pub fn term(&self) -> u64 {
        self.metrics().current_term
    }

    /// Raft cannot store that a suspended leader has a successor, so its own word is not enough.
    pub fn leads(&self) -> bool {
        self.raft.is_leader() && !self.network.is_suspended()
    }

    /// Returns `None` if it is not known what became of the request.
    pub async fn answer(&self, request: Request) -> Option<Reply> {
        let raft = &self.raft;
        let identity = self.network.database.identity();
        Some(match request {
            Request::Hello => Reply::Hello {
                is_founded: identity.is_founded(),
                versions: MetadataVersions::of(&identity),
                process: Some(self.network.own_process()),
                may_vote: identity.may_vote,
                voters: self.network.voter_addresses(),
            },
            Request::Identify => Reply::Identify(self.network.own_process()),
            _ if self.network.is_suspended() => Reply::Declined,
            Request::AppendEntries(request) => Reply::AppendEntries(raft.append_entries(request).await.ok()?),
            Request::PreVote(_) | Request::Vote(_) | Request::TransferLeader(_) if !identity.may_vote => {
                Reply::Declined
            }
            Request::PreVote(request) => Reply::Vote(raft.pre_vote(request).await.ok()?),
            Request::Vote(request) => Reply::Vote(raft.vote(request).await.ok()?),
            Request::InstallSnapshot(vote, snapshot) => {
                Reply::InstallSnapshot(raft.install_full_snapshot(vote, snapshot.into()).await.ok()?)
            }
            Request::TransferLeader(request) => Reply::TransferLeader(raft.handle_transfer_leader(request).await.ok()?),
            _ if !raft.is_leader() => Reply::Declined,
            Request::Propose(commands) => match &commands[..] {
                [Command::RegisterBroker { node, registration }] => self.register_broker(*node, registration).await?,
                [Command::RegisterController { node, registration }] => {
                    self.register_controller(*node, registration).await?
                }
                _ => Reply::Committed(self.controller.propose(commands).await?),
            },
            Request::Heartbeat { node, epoch, offset } => {
                let is_current = self.is_current_leader();
                let image = self.image();
                let is_renewed = self.sessions.lock().unwrap().heartbeat(node, epoch, offset, image.offset);
                Reply::Heartbeat {
                    epoch: image.brokers.get(&node).map(|broker| broker.epoch),
                    is_unregistered: is_current && !image.registered_nodes().contains(&node),
                    lease_offset: (is_renewed && is_current).then_some(image.offset),
                    session_timeout: self.config.session_timeout,
                }
            }
            Request::ChangeVoters(change) => self.change_voters(change).await?,
            Request::LatestOffset => Reply::LatestOffset(self.image().offset),
            Request::Status => Reply::Status(self.status()),
            Request::Fetch { after } => Reply::Fetch(self.committed_after(after).await?),
        })
    }

    /// A leader that is cut off may have a successor, and a new one may not yet have replayed what the last one decided.
    pub fn is_current_leader(&self) -> bool {
        let metrics = self.metrics();
        let has_majority = self.network.is_only_voter()
            || metrics.last_quorum_acked.is_some_and(|time| time.elapsed() <= LEADER_LEASE);
        has_majority && metrics.last_applied.is_some_and(|last| last.committed_leader_id().term == metrics.current_term)
    }

    async fn committed_after(&self, offset: u64) -> Option<Update> {
        let mut images = self.network.images.clone();
        let _ = timeout(MAX_FETCH_WAIT, images.wait_for(|image| image.offset > offset)).await;
        let image = self.image();
        let count = image.offset.saturating_sub(offset).min(MAX_ENTRIES_PER_MESSAGE);
        let first = offset.checked_add(1)?;
        let entries = self.log.clone().try_get_log_entries(first..first + count).await.ok()?;
        Some(if entries.len() as u64 == count { Update::Entries(entries) } else { Update::Image(image) })
    }

    /// Tries until some node has taken the request as leader.
    pub async fn ask_leader(&self, request: Request) -> Option<Reply> {
        let mut last_tried = None;
        loop {
            if self.leads() {
                match self.answer(request.clone()).await {
                    Some(Reply::Declined) => {}
                    reply => return reply,
                }
            }
            // A node that has only just started has heard of no leader, or remembers a former one. So does a suspended one.
            let known = self.raft.current_leader().await.map(|leader| leader as NodeId);
            let likely = known.filter(|leader| *leader != self.config.node && !self.network.is_suspended());
            let idle = self.idle_leader_connection.lock().unwrap().take();
            let idle = idle.filter(|peer| likely.is_none_or(|leader| leader == peer.node));
            let first = idle.or_else(|| likely.map(|leader| self.network.peer(leader)));
            let contacts = self.network.contacts();
            last_tried =
                contacts.keys().find(|contact| Some(**contact) > last_tried).or(contacts.keys().next()).copied();
            for mut peer in first.into_iter().chain(last_tried.map(|contact| self.network.peer(contact))) {
                if let Some(Reply::LatestOffset(_)) = peer.ask_within(LEADER_PROBE_TIMEOUT, Request::LatestOffset).await
                {
                    match peer.ask(&request).await? {
                        Reply::Declined => {}
                        reply => {
                            *self.idle_leader_connection.lock().unwrap() = Some(peer);
                            return Some(reply);
                        }
                    }
                }
            }
            let has_changed = |metrics: &RaftMetrics<Types>| metrics.current_leader.map(|id| id as NodeId) != known;
            let _ = self.raft.wait(Some(RETRY_BACKOFF)).metrics(has_changed, "a leader").await;
        }
    }

    pub fn status(&self) -> QuorumStatus {
        let metrics = self.metrics();
        let leader = self.config.node;
        let image = self.image();
        let voters = voters_of(metrics.membership_config.membership());
        let replica = |(id, _): (&u64, &EmptyNode)| {
            let node = *id as NodeId;
            let (log_end_offset, silent_for) = if node == leader {
                (metrics.last_log_index.map_or(0, |index| index + 1), Some(Duration::ZERO))
            } else {
                let matched = metrics.replication.as_ref().and_then(|replication| *replication.get(id)?);
                let heard_at = metrics.heartbeat.as_ref().and_then(|heartbeats| *heartbeats.get(id)?);
                (matched.next_index(), heard_at.map(|time| time.elapsed()))
            };
            ReplicaStatus {
                node,
                directory_id: image.directory_id_of(node).unwrap_or_default(),
                address: self.network.address_of(node),
                is_voter: voters.contains(&node),
                log_end_offset,
                silent_for,
            }
        };
        let replicas = metrics.membership_config.nodes().map(replica).collect();
        QuorumStatus { leader, term: metrics.current_term, high_watermark: metrics.last_applied.next_index(), replicas }
    }

    /// Returns the other voter that is best placed to lead, and whether it is live.
    pub fn best_successor(&self) -> Option<(u64, bool)> {
        let image = self.image();
        let is_live = |other: &ReplicaStatus| {
            let is_stopping = image.brokers.get(&other.node).is_some_and(|broker| broker.is_fenced);
            other.was_heard_within(MAX_SILENCE) && (image.controllers.contains_key(&other.node) || !is_stopping)
        };
        let others =
            self.status().replicas.into_iter().filter(|other| other.is_voter && other.node != self.config.node);
        let best = others.max_by_key(|other| (is_live(other), other.log_end_offset))?;
        Some((best.node as u64, is_live(&best)))
    }

    pub async fn step_down(&self) {
        if self.leads()
            && let Some((successor, true)) = self.best_successor()
        {
            let _ = self.raft.trigger().transfer_leader(successor).await;
            let _ = self.raft.wait(Some(STEP_DOWN_TIMEOUT)).current_leader(successor, "the successor").await;
        }
    }

    pub async fn failure(&self) -> QuorumError {
        let wait = self.raft.wait(None);
        let stopped = wait.metrics(|metrics| metrics.running_state.is_err(), "a stop");
        match select(pin!(stopped), pin!(self.rejection.wait())).await {
            Either::Left(_) => {
                let fatal = self.metrics().running_state.err();
                QuorumError::Stopped(fatal.map(|fatal| fatal.to_string()).unwrap_or_default())
            }
            Either::Right((rejection, _)) => rejection.clone(),
        }
    }
}
