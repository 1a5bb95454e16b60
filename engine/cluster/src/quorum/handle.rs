//! The way to the quorum from any thread.

use std::{
    io,
    net::TcpListener,
    pin::pin,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Either, pending, ready, select},
};
use logwheel_protocol::ErrorCode;
use tokio::{runtime::Handle, sync::watch};
use uuid::Uuid;

use super::{
    active_controller::ActiveController,
    diagnosis::diagnose,
    error::QuorumError,
    framing::timeout_on_silence,
    heartbeat_manager::manage_heartbeats,
    join::join_cluster,
    lease::{Lease, uptime},
    listener::accept_connections,
    membership::{follow_voters, reconcile_observers},
    metadata_log::MetadataLog,
    network::Network,
    node::Node,
    raft_log::RaftLog,
    single_node::SingleNodeLog,
    state_machine::StateMachine,
    suspension::{fetch_while_suspended, resign_when_suspended},
    task::spawn,
    wire::{Committed, QuorumStatus, ReplicaStatus, Reply, Request, VoterChange},
};
use crate::{
    command::{Command, Rejection},
    image::{BrokerEpoch, ControllerRegistration, MetadataImage},
};

const REGISTRATION_TIMEOUT: Duration = Duration::from_secs(3);
const REGISTRATION_CHECK_INTERVAL: Duration = Duration::from_secs(2);
const REGISTRATION_BACKOFF: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Quorum {
    runtime: Handle,
    network: Network,
    mode: Mode,
    lease: Arc<Mutex<Lease>>,
}

/// How the quorum's leader knows the broker that has sent a heartbeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeartbeatAnswer {
    Registered(BrokerEpoch),
    Unregistered,
}

#[derive(Clone)]
enum Mode {
    SingleNode { controller: ActiveController, term: u64 },
    Raft(Arc<Node>),
}

impl Quorum {
    /// Migrates the log if it needs that, and starts the quorum's thread. Only a single node has no `listener`.
    pub fn start(log: MetadataLog, listener: Option<TcpListener>) -> Result<Self, QuorumError> {
        let stopped = |error: io::Error| QuorumError::Stopped(error.to_string());
        let (network, log, machine) = log.start()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(stopped)?;
        let mode = runtime.block_on(Mode::start(network.clone(), log, machine, listener)).map_err(stopped)?;
        let has_other_brokers = network.images.borrow().brokers.keys().any(|broker| *broker != network.config.node);
        if has_other_brokers && matches!(mode, Mode::SingleNode { .. }) {
            return Err(QuorumError::NotAlone);
        }
        let handle = runtime.handle().clone();
        thread::Builder::new()
            .name("quorum".to_owned())
            .spawn(move || runtime.block_on(pending::<()>()))
            .map_err(stopped)?;
        // A broker serves only once it has registered and published the image that shows that, so it starts with a lease.
        let lease = Lease { renewed_at: uptime(), offset: 0, session_timeout: network.config.session_timeout };
        Ok(Self { runtime: handle, network, mode, lease: Arc::new(lease.into()) })
    }

    /// The id is chosen when the log is made, so a replaced disk has another (KIP-858).
    pub fn directory_id(&self) -> Uuid {
        self.network.database.identity().directory_id
    }

    /// The first images may be old ones. An image that shows this node's own proposal is current.
    pub fn images(&self) -> watch::Receiver<Arc<MetadataImage>> {
        self.network.images.clone()
    }

    /// After an error the commands may still take effect.
    pub fn propose(
        &self,
        commands: Vec<Command>,
        timeout: Duration,
    ) -> BoxFuture<'static, Result<Committed, Rejection>> {
        let committed = |reply| match reply {
            Some(Reply::Committed(committed)) => Ok(committed),
            _ => Err(no_answer()),
        };
        self.ask_leader(Request::Propose(commands), timeout).map(committed).boxed()
    }

    /// Returns `None` if no leader has answered that is sure of its image.
    pub fn heartbeat(&self, epoch: BrokerEpoch, timeout: Duration) -> BoxFuture<'static, Option<HeartbeatAnswer>> {
        let offset = self.network.images.borrow().offset;
        let sent_at = uptime();
        let lease = self.lease.clone();
        let renew = move |reply| {
            let Some(Reply::Heartbeat { epoch, is_unregistered, lease_offset, session_timeout }) = reply else {
                return None;
            };
            let mut lease = lease.lock().unwrap();
            lease.session_timeout = session_timeout;
            if let Some(offset) = lease_offset {
                *lease = Lease { renewed_at: sent_at, offset, session_timeout };
            }
            if is_unregistered { Some(HeartbeatAnswer::Unregistered) } else { epoch.map(HeartbeatAnswer::Registered) }
        };
        self.ask_leader(Request::Heartbeat { node: self.network.config.node, epoch, offset }, timeout)
            .map(renew)
            .boxed()
    }

    /// Returns the offset of an image that shows every fencing of this broker, or `None` if its lease has run out.
    pub fn lease_offset(&self) -> Option<u64> {
        if matches!(self.mode, Mode::SingleNode { .. }) {
            return Some(0);
        }
        let lease = *self.lease.lock().unwrap();
        lease.is_valid().then_some(lease.offset)
    }

    pub fn session_timeout(&self) -> Duration {
        self.lease.lock().unwrap().session_timeout
    }

    /// Returns the offset of the leader's image.
    pub fn latest_offset(&self, timeout: Duration) -> BoxFuture<'static, Option<u64>> {
        let reply = self.ask_leader(Request::LatestOffset, timeout);
        reply.map(|reply| if let Reply::LatestOffset(offset) = reply? { Some(offset) } else { None }).boxed()
    }

    pub fn status(&self, timeout: Duration) -> BoxFuture<'static, Option<QuorumStatus>> {
        if let Mode::SingleNode { term, .. } = self.mode {
            let node = self.network.config.node;
            let end = self.network.images.borrow().offset + 1;
            let own = ReplicaStatus {
                node,
                directory_id: self.directory_id(),
                address: None,
                is_voter: true,
                log_end_offset: end,
                silent_for: Some(Duration::ZERO),
            };
            return ready(Some(QuorumStatus { leader: node, term, high_watermark: end, replicas: vec![own] })).boxed();
        }
        let reply = self.ask_leader(Request::Status, timeout);
        reply.map(|reply| if let Reply::Status(status) = reply? { Some(status) } else { None }).boxed()
    }

    /// Ends once the quorum's thread has run a task.
    pub fn ping(&self) -> BoxFuture<'static, ()> {
        self.run(ready(()))
    }

    /// After `RequestTimedOut` the change may still take effect.
    pub fn change_voters(&self, change: VoterChange, timeout: Duration) -> BoxFuture<'static, Result<(), Rejection>> {
        if matches!(self.mode, Mode::SingleNode { .. }) {
            let message = "This is a single node. To let it grow, set controller.quorum.voters to its own id and address, and restart it.";
            return ready(Err(Rejection::new(ErrorCode::UnsupportedVersion, message))).boxed();
        }
        let outcome = |reply| if let Some(Reply::VotersChanged(outcome)) = reply { outcome } else { Err(no_answer()) };
        self.ask_leader(Request::ChangeVoters(change), timeout).map(outcome).boxed()
    }

    /// Whether this node votes, by the last membership in its log.
    pub fn is_voter(&self) -> bool {
        self.network.members.borrow().voters.contains(&self.network.config.node)
    }

    /// A voter with a new log has no vote at first. It must not be taken for ready until then, or the next step of a rolling
    /// restart would leave the quorum without a majority. The node must have the quorum's current image.
    pub fn until_voter_may_vote(&self) -> BoxFuture<'static, ()> {
        match self.mode.clone() {
            Mode::Raft(node) if self.is_voter() && !self.network.database.identity().may_vote => {
                self.run(async move { *node.joined.wait().await })
            }
            _ => ready(()).boxed(),
        }
    }

    /// Returns the likeliest reason why this node has not been let in.
    pub fn diagnose(&self) -> BoxFuture<'static, String> {
        let Mode::Raft(node) = self.mode.clone() else { return ready(String::new()).boxed() };
        self.run(async move { diagnose(&node).await })
    }

    /// If this node leads the quorum, it passes that on, so that its stop needs no election.
    pub fn step_down(&self) -> BoxFuture<'static, ()> {
        let Mode::Raft(node) = self.mode.clone() else { return ready(()).boxed() };
        self.run(async move { node.step_down().await })
    }

    /// Blocks until `stop`. It serves a node that is no broker and has nothing else to do.
    pub fn vote_until(&self, stop: impl Future<Output = ()>) -> Result<(), QuorumError> {
        self.runtime.block_on(async {
            let register = pin!(self.stay_registered_as_controller());
            let failure = select(register, self.failure()).map(|first| first.factor_first().0);
            match select(pin!(stop), failure).await {
                Either::Left(_) => self.step_down().map(Ok).await,
                Either::Right((error, _)) => Err(error),
            }
        })
    }

    /// Removing a voter also unregisters it, and one that is still running must then become an observer.
    async fn stay_registered_as_controller(&self) -> QuorumError {
        let config = &self.network.config;
        let registration = ControllerRegistration {
            incarnation_id: config.incarnation_id,
            directory_id: self.directory_id(),
            quorum_address: config.own_address.clone().expect("a node that is no broker is in a cluster"),
        };
        let command = Command::RegisterController { node: config.node, registration };
        let mut has_warned = false;
        loop {
            let committed = self.propose(vec![command.clone()], REGISTRATION_TIMEOUT).await;
            match committed.map(|mut committed| committed.outcomes.remove(0)) {
                Ok(Ok(_)) => {
                    while self.heartbeat(0, REGISTRATION_TIMEOUT).await != Some(HeartbeatAnswer::Unregistered) {
                        tokio::time::sleep(REGISTRATION_CHECK_INTERVAL).await;
                    }
                }
                Ok(Err(rejection)) => {
                    if !std::mem::replace(&mut has_warned, true) {
                        tracing::warn!("{} This one waits for it to stop.", rejection.message);
                    }
                    tokio::time::sleep(REGISTRATION_CHECK_INTERVAL).await;
                }
                Err(_) => tokio::time::sleep(REGISTRATION_BACKOFF).await,
            }
        }
    }

    /// Ends when this node cannot go on.
    pub fn failure(&self) -> BoxFuture<'static, QuorumError> {
        let Mode::Raft(node) = self.mode.clone() else { return pending().boxed() };
        self.run(async move { node.failure().await })
    }

    fn ask_leader(&self, request: Request, timeout: Duration) -> BoxFuture<'static, Option<Reply>> {
        let reply = match (self.mode.clone(), request) {
            (Mode::Raft(node), request) => async move { node.ask_leader(request).await }.boxed(),
            (Mode::SingleNode { controller, .. }, Request::Propose(commands)) => {
                async move { controller.propose(commands).await.map(Reply::Committed) }.boxed()
            }
            (Mode::SingleNode { .. }, _) => ready(None).boxed(),
        };
        self.run(async move { timeout_on_silence(timeout, reply).await.ok()? })
    }

    fn run<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> BoxFuture<'static, T> {
        self.runtime
            .spawn(task.boxed())
            .map(|ended| ended.expect("the quorum's thread lives as long as the process"))
            .boxed()
    }
}

fn no_answer() -> Rejection {
    Rejection::new(ErrorCode::RequestTimedOut, "The metadata quorum did not answer in time.")
}

impl Mode {
    async fn start(
        network: Network,
        log: RaftLog,
        machine: StateMachine,
        listener: Option<TcpListener>,
    ) -> io::Result<Self> {
        let Some(listener) = listener else {
            let log = SingleNodeLog::start(network.config.node, log, machine).await?;
            let term = log.term();
            let (controller, proposals) = ActiveController::new(network.config.cluster_id);
            spawn(proposals.run(network.images, log));
            return Ok(Self::SingleNode { controller, term });
        };
        let publisher = machine.publisher.clone();
        spawn(network.clone().look_up_brokers());
        let node = Node::start(network, log, machine).await?;
        listener.set_nonblocking(true)?;
        spawn(accept_connections(node.clone(), tokio::net::TcpListener::from_std(listener)?));
        spawn(follow_voters(node.clone()));
        spawn(reconcile_observers(node.clone()));
        spawn(manage_heartbeats(node.clone()));
        spawn(resign_when_suspended(node.clone()));
        spawn(fetch_while_suspended(node.clone(), publisher));
        spawn(join_cluster(node.clone()));
        Ok(Self::Raft(node))
    }
}
