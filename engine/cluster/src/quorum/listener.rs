//! The controller listener: it decides whose requests this node takes, and passes those to the node.

use std::{
    io,
    net::SocketAddr,
    pin::pin,
    sync::{Arc, Mutex, atomic::Ordering},
    time::{Duration, Instant},
};

use futures_util::future::{Either, pending, select};
use logwheel_security::{
    PendingLogin, PendingLogins,
    acl::{CLUSTER_NAME, Operation, Principal, ResourceType},
    audit,
};
use serde::de::IgnoredAny;
use tokio::{
    io::AsyncBufReadExt,
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{sleep, timeout},
};
use uuid::Uuid;

use super::{
    database::{Identity, json},
    framing::{self, Stream, timeout_on_silence},
    login::{LOGIN_TIMEOUT, accept_login},
    node::Node,
    task::spawn,
    wire::{ANY_NODE, Envelope, MetadataVersions, Reply, Request},
};

const LISTENER_NAME: &str = "controller";
const MAX_CONNECTIONS: usize = 256;
const MAX_PENDING_LOGINS: usize = 64;
const MAX_IDLE: Duration = Duration::from_secs(60);
const ACCEPT_BACKOFF: Duration = Duration::from_millis(20);
const REFUSAL_LOG_INTERVAL: Duration = Duration::from_secs(15);

struct Listener {
    node: Arc<Node>,
    permits: Semaphore,
    refusal_logged_at: Mutex<Option<Instant>>,
}

pub(super) async fn accept_connections(node: Arc<Node>, socket: TcpListener) {
    let permits = Semaphore::new(MAX_CONNECTIONS);
    let listener = Arc::new(Listener { node, permits, refusal_logged_at: Mutex::default() });
    let pending_logins = PendingLogins::new(MAX_PENDING_LOGINS);
    loop {
        let Ok((stream, peer)) = socket.accept().await else {
            sleep(ACCEPT_BACKOFF).await;
            continue;
        };
        let host = peer.ip().to_canonical();
        let Some(pending) = pending_logins.admit(host, Instant::now()) else {
            audit::record_failed_login(LISTENER_NAME, host, &"too many connections have not logged in");
            continue;
        };
        let listener = listener.clone();
        spawn(async move { drop(listener.admit_and_serve(stream, peer, pending).await) });
        // Without TLS and SASL, the connection is then no longer pending when the next one comes.
        tokio::task::yield_now().await;
    }
}

impl Listener {
    /// A connection takes a permit only once it has logged in, so that strangers cannot use them all up.
    async fn admit_and_serve(&self, socket: TcpStream, peer: SocketAddr, mut pending: PendingLogin) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let host = peer.ip().to_canonical();
        let admit = async {
            let accepted = timeout(LOGIN_TIMEOUT, accept_login(socket, host, &self.node.config.security)).await;
            let (stream, principal) = accepted.unwrap_or_else(|late| Err(late.into())).inspect_err(|error| {
                if error.kind() != io::ErrorKind::UnexpectedEof {
                    audit::record_failed_login(LISTENER_NAME, host, error);
                }
            })?;
            self.authorize(&principal)?;
            io::Result::Ok((stream, principal, self.permits.acquire().await))
        };
        let (stream, principal, _permit) = match select(pin!(admit), pin!(pending.until_evicted())).await {
            Either::Left((admitted, _)) => admitted?,
            Either::Right(_) => {
                audit::record_failed_login(LISTENER_NAME, host, &"it had to give way to a newer connection");
                return Ok(());
            }
        };
        drop(pending);
        self.serve_connection(stream, peer, &principal).await
    }

    fn authorize(&self, principal: &Principal) -> io::Result<()> {
        let Some(authorizer) = &self.node.config.authorizer else { return Ok(()) };
        let image = self.node.network.images.borrow().clone();
        let cluster = (ResourceType::Cluster, CLUSTER_NAME);
        if authorizer.allows(&image.security.acls, principal, Operation::ClusterAction, cluster) {
            return Ok(());
        }
        audit::record_refusal(principal.name(), principal.host, Operation::ClusterAction, cluster);
        Err(io::ErrorKind::PermissionDenied.into())
    }

    async fn serve_connection(&self, mut stream: Stream, peer: SocketAddr, principal: &Principal) -> io::Result<()> {
        loop {
            let body = timeout_on_silence(MAX_IDLE, framing::receive_request(&mut stream)).await??;
            self.authorize(principal)?;
            let reply = match serde_json::from_slice::<Envelope<Request>>(&body) {
                Ok(envelope) => self.reply_to(envelope, &mut stream, peer).await.ok_or(io::ErrorKind::Interrupted)?,
                // A request that this build does not know comes from another release.
                Err(_) => self
                    .refusal(&serde_json::from_slice::<Envelope<IgnoredAny>>(&body)?, peer)
                    .unwrap_or(Reply::Declined),
            };
            timeout_on_silence(MAX_IDLE, framing::send(&mut stream, json(&reply))).await??;
        }
    }

    /// Returns `None` if it is not known what became of the request.
    async fn reply_to(&self, envelope: Envelope<Request>, stream: &mut Stream, peer: SocketAddr) -> Option<Reply> {
        if let Some(refusal) = self.refusal(&envelope, peer) {
            return Some(refusal);
        }
        let Node { known_processes, network, .. } = &*self.node;
        let Some(sender) = envelope.from else { return Some(Reply::Declined) };
        self.node.has_heard_from_cluster.fetch_or(envelope.is_founded, Ordering::Relaxed);
        if let Some(address) = &envelope.from_address
            && envelope.request.is_raft()
            && network.address_of(sender.node).is_none()
        {
            network.members.send_modify(|members| members.learn_address(sender.node, address));
        }
        if matches!(envelope.request, Request::Hello)
            && let Some(address) = known_processes.original_of(network, sender).await
        {
            return Some(Reply::OriginalIsRunning(address));
        }
        if is_from_other_history(&envelope, &network.database.identity()) {
            return Some(Reply::Declined);
        }
        // Two processes that both voted or led as one node could each make a majority.
        if envelope.request.is_raft() && !known_processes.is_genuine(network, sender).await {
            return Some(Reply::Declined);
        }
        // While the disk stalls, requests whose senders have given up would otherwise use up the connections.
        let reply = match select(pin!(self.node.answer(envelope.request)), pin!(until_closed(stream))).await {
            Either::Left((reply, _)) => reply?,
            Either::Right(_) => return None,
        };
        if matches!(&reply, Reply::AppendEntries(response) if response.is_success()) {
            network
                .database
                .change_identity(|identity| identity.recoveries = identity.recoveries.max(envelope.recoveries));
        }
        Some(reply)
    }

    /// Returns the reply for a sender that this node must not work with.
    fn refusal<R>(&self, envelope: &Envelope<R>, peer: SocketAddr) -> Option<Reply> {
        let identity = self.node.network.database.identity();
        let versions = MetadataVersions::of(&identity);
        let differ = |theirs: Option<Uuid>, ours| theirs.zip(ours).is_some_and(|(theirs, ours)| theirs != ours);
        if differ(envelope.cluster_id, identity.cluster_id.or(self.node.config.cluster_id))
            || differ(envelope.founding_id, identity.founding_id)
        {
            self.log_refusal(peer, "a node of another cluster is refused: one of the two may have started on an empty disk while its cluster was down");
            Some(Reply::OtherCluster)
        } else if ![self.node.config.node, ANY_NODE].contains(&envelope.to) {
            Some(Reply::Declined)
        } else if envelope.versions.is_format_1() {
            self.log_refusal(peer, "a node that runs a release with data format 1 is refused: upgrade it");
            // That release knows no reply that would tell it why.
            Some(Reply::Declined)
        } else if !versions.is_compatible_with(envelope.versions) {
            Some(Reply::IncompatibleVersions(versions))
        } else {
            let lists_other_founders =
                !envelope.is_founded && !identity.is_founded() && envelope.voters != identity.voters;
            lists_other_founders.then_some(Reply::OtherVoters)
        }
    }

    fn log_refusal(&self, peer: SocketAddr, message: &str) {
        let mut logged_at = self.refusal_logged_at.lock().unwrap();
        if logged_at.is_none_or(|time| time.elapsed() > REFUSAL_LOG_INTERVAL) {
            *logged_at = Some(Instant::now());
            tracing::error!(host = %peer.ip(), "{message}");
        }
    }
}

/// Voters that were given up for lost may have come back, and made a majority of their own. And a leader that has not yet learnt
/// its founding id cannot tell whether the sender is of its cluster.
fn is_from_other_history(envelope: &Envelope<Request>, identity: &Identity) -> bool {
    match &envelope.request {
        Request::Hello | Request::Identify => false,
        request if request.is_raft() => envelope.recoveries < identity.recoveries,
        _ => {
            envelope.recoveries > identity.recoveries
                || (envelope.founding_id.is_some() && identity.founding_id.is_none())
        }
    }
}

async fn until_closed(stream: &mut Stream) {
    if stream.fill_buf().await.is_ok_and(|bytes| !bytes.is_empty()) {
        pending().await
    }
}
