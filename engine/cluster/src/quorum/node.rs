//! This node's part in the quorum: answering the others, and finding the leader.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::{Either, select};
use openraft::{EmptyNode, Instant, LogIdOptionExt, Raft, RaftMetrics, async_runtime::WatchReceiver};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Semaphore, SetOnce},
    time::{sleep, timeout},
};
use uuid::Uuid;

use super::{
    Proposal, QuorumConfig, QuorumError, QuorumStatus, ReplicaStatus, Types,
    database::Identity,
    network::Network,
    patrol::Sessions,
    state_machine::StateMachine,
    wire::{self, Envelope, Reply, Request},
};
use crate::{Applied, Command, Image, NodeId};

const MAX_CONNECTIONS: usize = 256;
const MAX_IDLE: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(20);
/// A node that takes longer to say whether it leads is passed over.
const SEARCH_PATIENCE: Duration = Duration::from_millis(500);
/// For so long after hearing a leader, a voter elects no other.
pub(super) const LEASE: Duration = Duration::from_millis(700);
const STEP_DOWN_PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct Node {
    pub config: Arc<QuorumConfig>,
    pub raft: Raft<Types, StateMachine>,
    pub network: Network,
    pub sessions: Mutex<Sessions>,
    /// Why the other nodes will never let this one in.
    pub rejection: SetOnce<QuorumError>,
}

impl Node {
    pub fn image(&self) -> Arc<Image> {
        self.network.images.borrow().clone()
    }

    pub fn metrics(&self) -> RaftMetrics<Types> {
        self.raft.metrics().borrow_watched().clone()
    }

    pub async fn accept(self: Arc<Self>, listener: TcpListener) {
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(place) = places.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let node = self.clone();
                    tokio::spawn(async move { (node.converse(stream).await, place) });
                }
                Err(_) => sleep(RETRY_PAUSE).await,
            }
        }
    }

    async fn converse(&self, mut stream: TcpStream) -> std::io::Result<()> {
        stream.set_nodelay(true)?;
        loop {
            let envelope: Envelope<Request> = timeout(MAX_IDLE, wire::receive(&mut stream)).await??;
            let Identity { cluster_id, voters, .. } = self.network.database.identity();
            let reply = match (envelope.cluster_id, cluster_id) {
                (Some(theirs), Some(ours)) if theirs != ours => Some(Reply::OtherCluster),
                _ if envelope.to != self.config.node => Some(Reply::Declined),
                _ if envelope.voters != voters => Some(Reply::OtherVoters { voters, is_founded: cluster_id.is_some() }),
                _ => self.answer(envelope.request).await,
            };
            timeout(MAX_IDLE, wire::send(&mut stream, &reply.ok_or(std::io::ErrorKind::Interrupted)?)).await??;
        }
    }

    /// `None` if it is not known what became of the request.
    async fn answer(&self, request: Request) -> Option<Reply> {
        let (raft, identity) = (&self.raft, self.network.database.identity());
        Some(match request {
            Request::Hello => Reply::Hello { is_founded: identity.cluster_id.is_some() },
            Request::Append(request) => Reply::Appended(raft.append_entries(request).await.ok()?),
            Request::PreVote(_) | Request::Vote(_) | Request::TakeOver(_) if !identity.may_vote => Reply::Declined,
            Request::PreVote(request) => Reply::Voted(raft.pre_vote(request).await.ok()?),
            Request::Vote(request) => Reply::Voted(raft.vote(request).await.ok()?),
            Request::Snapshot(vote, state) => {
                Reply::Installed(raft.install_full_snapshot(vote, state.into_snapshot()).await.ok()?)
            }
            Request::TakeOver(request) => Reply::TookOver(raft.handle_transfer_leader(request).await.ok()?),
            _ if !raft.is_leader() => Reply::Declined,
            Request::Propose(proposal) => self.commit(proposal).await?,
            Request::Heartbeat { node, epoch, version } => {
                let (is_current, image) = (self.is_current_leader(), self.image());
                let counts = self.sessions.lock().unwrap().hear(node, epoch, version, image.version);
                Reply::Heard {
                    epoch: image.brokers.get(&node).map(|broker| broker.epoch),
                    renewed_in: (counts && is_current).then_some(image.version),
                    session_timeout: self.config.session_timeout,
                }
            }
            Request::Version => Reply::Version(self.image().version),
            Request::Status => Reply::Status(self.status()),
        })
    }

    /// A leader that is cut off may have a successor, and a new one may not yet have applied what the last one decided.
    fn is_current_leader(&self) -> bool {
        let metrics = self.metrics();
        let is_in_touch =
            self.config.voters.len() == 1 || metrics.last_quorum_acked.is_some_and(|time| time.elapsed() <= LEASE);
        is_in_touch && metrics.last_applied.is_some_and(|last| last.committed_leader_id().term == metrics.current_term)
    }

    pub async fn commit(&self, Proposal(commands): Proposal) -> Option<Reply> {
        let registrant = commands.iter().find_map(|command| match command {
            Command::Register { node, .. } => Some(*node as u64),
            _ => None,
        });
        let is_founding = self.image().cluster_id.is_nil();
        let founding = is_founding.then(|| Command::FoundCluster { id: Uuid::new_v4() });
        let mut proposed =
            self.raft.client_write(Proposal(founding.into_iter().chain(commands).collect())).await.ok()?.data;
        proposed.results.drain(..usize::from(is_founding));
        let has_registered = proposed.results.iter().any(|result| matches!(result, Ok(Applied::Registered(_))));
        let is_member = |node| self.raft.voter_ids().chain(self.raft.learner_ids()).any(|member| member == node);
        if let Some(node) = registrant.filter(|node| has_registered && !is_member(*node)) {
            self.raft.add_learner(node, EmptyNode {}, false).await.ok()?;
        }
        Some(Reply::Proposed(proposed))
    }

    /// Tries until some node has taken the request as leader.
    pub async fn ask_leader(&self, request: Request) -> Option<Reply> {
        let mut voters = self.config.voters.keys().copied().filter(|voter| *voter != self.config.node).cycle();
        loop {
            match self.answer_as_leader(&request).await {
                Some(Reply::Declined) => {}
                reply => return reply,
            }
            // A node that has only just started has heard of no leader, or remembers a former one.
            let known = self.raft.current_leader().await.map(|leader| leader as NodeId);
            for candidate in known.filter(|leader| *leader != self.config.node).into_iter().chain(voters.next()) {
                let mut peer = self.network.peer(candidate);
                if let Some(Reply::Version(_)) = peer.ask_within(SEARCH_PATIENCE, Request::Version).await {
                    match peer.ask(&request).await {
                        Some(Reply::Declined) => {}
                        reply => return reply,
                    }
                }
            }
            let patience = self.raft.wait(Some(RETRY_PAUSE));
            let _ = patience
                .metrics(|metrics| metrics.current_leader.map(|leader| leader as NodeId) != known, "a leader")
                .await;
        }
    }

    async fn answer_as_leader(&self, request: &Request) -> Option<Reply> {
        if self.raft.is_leader() { self.answer(request.clone()).await } else { Some(Reply::Declined) }
    }

    fn status(&self) -> QuorumStatus {
        let (metrics, leader) = (self.metrics(), self.config.node);
        let replica = |(id, _): (&u64, &EmptyNode)| {
            let is_leader = *id as NodeId == leader;
            let matched = metrics.replication.as_ref().and_then(|replication| *replication.get(id)?);
            let heard = metrics.heartbeat.as_ref().and_then(|heartbeats| *heartbeats.get(id)?);
            ReplicaStatus {
                node: *id as NodeId,
                is_voter: self.raft.voter_ids().any(|voter| voter == *id),
                end: if is_leader { metrics.last_log_index.map_or(0, |index| index + 1) } else { matched.next_index() },
                silent_for: if is_leader { Some(Duration::ZERO) } else { heard.map(|time| time.elapsed()) },
            }
        };
        let replicas = metrics.membership_config.nodes().map(replica).collect();
        QuorumStatus { leader, term: metrics.current_term, committed: metrics.last_applied.next_index(), replicas }
    }

    pub async fn step_down(&self) {
        let image = self.image();
        let others = self.status().replicas.into_iter().filter(|one| one.is_voter && one.node != self.config.node);
        // A voter that is no broker has no registration.
        let live = others.filter(|one| image.brokers.get(&one.node).is_none_or(|broker| !broker.is_fenced));
        if let Some(heir) = live.max_by_key(|one| one.end).filter(|_| self.raft.is_leader()).map(|one| one.node as u64)
        {
            let _ = self.raft.trigger().transfer_leader(heir).await;
            let _ = self.raft.wait(Some(STEP_DOWN_PATIENCE)).current_leader(heir, "the heir").await;
        }
    }

    pub async fn failure(&self) -> QuorumError {
        let patience = self.raft.wait(None);
        let stopped = patience.metrics(|metrics| metrics.running_state.is_err(), "a stop");
        match select(Box::pin(stopped), Box::pin(self.rejection.wait())).await {
            Either::Left(_) => QuorumError::Stopped(
                self.metrics().running_state.err().map(|fatal| fatal.to_string()).unwrap_or_default(),
            ),
            Either::Right((rejection, _)) => rejection.clone(),
        }
    }
}
