//! The metadata quorum, on `openraft`. It has a thread of its own, so that load on the data cores delays no election.
//! [`Quorum`] is the way to it from any thread: commands go in, and images come out.

mod alone;
mod database;
mod log_store;
mod network;
mod node;
mod patrol;
mod start;
mod state_machine;
#[cfg(test)]
mod tests;
mod wire;

use std::{
    collections::BTreeMap,
    fmt,
    net::TcpListener,
    path::PathBuf,
    pin::pin,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Either, pending, ready, select},
};
use logwheel_protocol::ErrorCode;
use serde::{Deserialize, Serialize};
use tokio::{runtime::Handle, sync::watch};
use uuid::Uuid;

use self::{
    alone::Alone,
    network::Network,
    node::Node,
    wire::{Reply, Request},
};
use crate::{Address, Applied, BrokerEpoch, Command, Image, NodeId, Rejection};

const ENTRIES_PER_SNAPSHOT: u64 = 500;

openraft::declare_raft_types!(Types: D = Proposal, R = Proposed, Node = openraft::EmptyNode);

/// Each command is applied or rejected on its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Proposal(Vec<Command>);

impl fmt::Display for Proposal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} commands", self.0.len())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposed {
    /// Of the first image that shows them.
    pub version: u64,
    pub results: Vec<Result<Applied, Rejection>>,
}

#[derive(Debug)]
pub struct QuorumConfig {
    pub node: NodeId,
    /// Empty for a lone node, which is its own quorum and talks to nobody.
    pub voters: BTreeMap<NodeId, Address>,
    pub session_timeout: Duration,
    /// How often preferred leaders are brought back, if they are.
    pub rebalance_interval: Option<Duration>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum QuorumError {
    #[error("cannot use the metadata log {}: {cause}\n  Check that this user owns the data folder and that its disk has space.", .path.display())]
    Log { path: PathBuf, cause: String },
    #[error(
        "the data folder belongs to node {owner}, and this is node {asked}\n  Set node.id={owner}, or choose another folder with --data-dir."
    )]
    OtherNode { owner: NodeId, asked: NodeId },
    #[error(
        "the data folder belongs to a cluster whose voters are {stored:?}, not {asked:?}\n  Set controller.quorum.voters as before, or join the other cluster with an empty folder."
    )]
    OtherVoters { stored: Vec<NodeId>, asked: Vec<NodeId> },
    #[error(
        "the cluster's voters are {theirs:?}, not {asked:?}\n  Give controller.quorum.voters the same ids as on the other nodes."
    )]
    ListsOtherVoters { theirs: Vec<NodeId>, asked: Vec<NodeId> },
    #[error(
        "the data folder belongs to another cluster than the nodes in controller.quorum.voters\n  Check that key, or join their cluster with an empty folder."
    )]
    OtherCluster,
    #[error(
        "the data folder belongs to a cluster with other brokers\n  Set controller.quorum.voters as before, and keep this node's port in it free."
    )]
    NotAlone,
    #[error("the metadata quorum has stopped: {0}")]
    Stopped(String),
}

/// As the quorum's leader sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QuorumStatus {
    pub leader: NodeId,
    pub term: u64,
    /// Log lengths, like the replicas' ends.
    pub committed: u64,
    pub replicas: Vec<ReplicaStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReplicaStatus {
    pub node: NodeId,
    pub is_voter: bool,
    pub end: u64,
    pub silent_for: Option<Duration>,
}

#[derive(Clone)]
pub struct Quorum {
    runtime: Handle,
    network: Network,
    seat: Seat,
    session: Arc<Mutex<Session>>,
}

/// This broker's, as far as it knows.
#[derive(Clone, Copy)]
struct Session {
    /// When the last heartbeat that renewed it was sent.
    renewed_at: Instant,
    /// Of the leader's image then.
    version: u64,
    /// The leader's, which is the one that counts.
    timeout: Duration,
}

#[derive(Clone)]
enum Seat {
    Alone(Alone),
    Member(Arc<Node>),
}

impl Quorum {
    /// Blocks until the log at `path` is read. All but a lone node need a `listener`.
    pub fn start(config: QuorumConfig, path: PathBuf, listener: Option<TcpListener>) -> Result<Self, QuorumError> {
        start::start(config, path, listener)
    }

    /// Made when the log was, so a replaced disk has another.
    pub fn folder_id(&self) -> Uuid {
        self.network.database.identity().folder_id
    }

    /// At first they may be old ones. One that shows this node's own proposal is current.
    pub fn images(&self) -> watch::Receiver<Arc<Image>> {
        self.network.images.clone()
    }

    /// After an error the commands may still be applied.
    pub fn propose(
        &self,
        commands: Vec<Command>,
        patience: Duration,
    ) -> BoxFuture<'static, Result<Proposed, Rejection>> {
        let reply = self.ask_leader(Request::Propose(Proposal(commands)), patience);
        let unavailable = || Rejection::new(ErrorCode::RequestTimedOut, "The metadata quorum did not answer in time.");
        reply
            .map(
                move |reply| {
                    if let Some(Reply::Proposed(proposed)) = reply { Ok(proposed) } else { Err(unavailable()) }
                },
            )
            .boxed()
    }

    /// Returns the epoch that the leader has for this broker.
    pub fn heartbeat(&self, epoch: BrokerEpoch, patience: Duration) -> BoxFuture<'static, Option<BrokerEpoch>> {
        let request =
            Request::Heartbeat { node: self.network.config.node, epoch, version: self.network.images.borrow().version };
        let (sent_at, session) = (Instant::now(), self.session.clone());
        let note = move |reply| {
            let Some(Reply::Heard { epoch, renewed_in, session_timeout }) = reply else { return None };
            let mut session = session.lock().unwrap();
            session.timeout = session_timeout;
            if let Some(version) = renewed_in {
                (session.renewed_at, session.version) = (sent_at, version);
            }
            epoch
        };
        self.ask_leader(request, patience).map(note).boxed()
    }

    /// Of an image that shows every fencing of this broker. `None` when it has been out of touch for too long to know.
    pub fn version_vouched_for(&self) -> Option<u64> {
        if matches!(self.seat, Seat::Alone(_)) {
            return Some(0);
        }
        let Session { renewed_at, version, timeout } = *self.session.lock().unwrap();
        (renewed_at.elapsed() <= timeout / 2).then_some(version)
    }

    pub fn session_timeout(&self) -> Duration {
        self.session.lock().unwrap().timeout
    }

    /// Of the leader's image.
    pub fn latest_version(&self, patience: Duration) -> BoxFuture<'static, Option<u64>> {
        let reply = self.ask_leader(Request::Version, patience);
        reply.map(|reply| if let Reply::Version(version) = reply? { Some(version) } else { None }).boxed()
    }

    pub fn status(&self, patience: Duration) -> BoxFuture<'static, Option<QuorumStatus>> {
        let reply = self.ask_leader(Request::Status, patience);
        reply.map(|reply| if let Reply::Status(status) = reply? { Some(status) } else { None }).boxed()
    }

    /// The likeliest reason why this node has not been let in.
    pub fn diagnose(&self) -> BoxFuture<'static, String> {
        let Seat::Member(node) = self.seat.clone() else { return ready(String::new()).boxed() };
        self.run(async move { node.diagnose().await })
    }

    /// If this node leads the quorum, it passes that on, so that its stop needs no election.
    pub fn step_down(&self) -> BoxFuture<'static, ()> {
        let Seat::Member(node) = self.seat.clone() else { return ready(()).boxed() };
        self.run(async move { node.step_down().await })
    }

    /// Blocks, for a node that is no broker and has nothing else to do.
    pub fn vote_until(&self, stop: impl Future<Output = ()>) -> Result<(), QuorumError> {
        self.runtime.block_on(async {
            match select(pin!(stop), self.failure()).await {
                Either::Left(_) => self.step_down().map(Ok).await,
                Either::Right((error, _)) => Err(error),
            }
        })
    }

    /// Ends when this node cannot go on. Only the first caller hears of it.
    pub fn failure(&self) -> BoxFuture<'static, QuorumError> {
        let Seat::Member(node) = self.seat.clone() else { return pending().boxed() };
        self.run(async move { node.failure().await })
    }

    fn ask_leader(&self, request: Request, patience: Duration) -> BoxFuture<'static, Option<Reply>> {
        let reply = match self.seat.clone() {
            Seat::Alone(alone) => alone.answer(request).boxed(),
            Seat::Member(node) => async move { node.ask_leader(request).await }.boxed(),
        };
        self.run(async move { tokio::time::timeout(patience, reply).await.ok()? })
    }

    fn run<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> BoxFuture<'static, T> {
        self.runtime.spawn(task).map(|ended| ended.expect("the quorum's thread lives as long as the process")).boxed()
    }
}
