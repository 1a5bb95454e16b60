//! What the quorum's leader does unasked: it fences brokers that are dead or silent, and brings preferred leaders back.
//! Sessions live in its memory alone, so a new leader gives everyone a fresh one.

use std::{
    collections::BTreeMap,
    io::ErrorKind,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{FutureExt, future::select};
use tokio::{
    io::AsyncReadExt,
    task::AbortHandle,
    time::{sleep, timeout},
};

use super::{Proposal, node::Node, wire};
use crate::{BrokerEpoch, Command, NodeId};

const ROUND: Duration = Duration::from_millis(50);
/// After a longer gap between rounds it is this node that has been silent.
const MAX_GAP: Duration = Duration::from_secs(1);
const MAJORITY_PATIENCE: Duration = Duration::from_secs(3);
const REDIAL_PAUSE: Duration = Duration::from_millis(10);
const UNREACHABLE_PAUSE: Duration = Duration::from_millis(500);

/// Of the brokers that are not fenced.
#[derive(Default)]
pub(super) struct Sessions(BTreeMap<(NodeId, BrokerEpoch), Session>);

struct Session {
    heard_at: Instant,
    /// A broker that does not get this far no longer hears the quorum, and its heartbeats do not count.
    version_due: u64,
    is_dead: bool,
    watcher: AbortHandle,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.watcher.abort();
    }
}

impl Sessions {
    /// Says whether the heartbeat counts.
    pub fn hear(&mut self, node: NodeId, epoch: BrokerEpoch, version: u64, latest_version: u64) -> bool {
        let session = self.0.get_mut(&(node, epoch)).filter(|session| version >= session.version_due);
        session.map(|session| (session.heard_at, session.version_due) = (Instant::now(), latest_version)).is_some()
    }
}

impl Node {
    pub async fn patrol(self: Arc<Self>) {
        let (mut last_round, mut last_rebalance) = (Instant::now(), Instant::now());
        let mut leader = None;
        loop {
            sleep(ROUND).await;
            if let Some(now_leading) = self
                .raft
                .current_leader()
                .await
                .filter(|now_leading| leader.replace(*now_leading) != Some(*now_leading))
            {
                tracing::info!("node {now_leading} leads the metadata quorum");
            }
            if std::mem::replace(&mut last_round, Instant::now()).elapsed() > MAX_GAP || !self.raft.is_leader() {
                self.sessions.lock().unwrap().0.clear();
                continue;
            }
            let ended = self.review_sessions();
            let mut commands: Vec<_> = ended.iter().map(|&(node, epoch, _)| Command::Fence { node, epoch }).collect();
            if self.config.rebalance_interval.is_some_and(|interval| last_rebalance.elapsed() >= interval) {
                last_rebalance = Instant::now();
                commands.extend(self.image().preferred_elections());
            }
            if commands.is_empty() {
                continue;
            }
            // If this fails, the brokers get new sessions and are found out again. Entries that wait for a majority would
            // pile up, so it waits as long as they do.
            let leading = self.raft.wait(None);
            let deposed = leading.metrics(|metrics| !metrics.state.is_leader(), "another leader").map(|_| None);
            let (commit, deposed) = (pin!(self.commit(Proposal(commands))), pin!(deposed));
            let mut committing = select(commit, deposed).map(|first| first.factor_first().0);
            let reply = match timeout(MAJORITY_PATIENCE, &mut committing).await {
                Ok(reply) => reply,
                Err(_) => {
                    tracing::warn!("most voters do not answer, so no leader can be elected and no metadata changed");
                    committing.await
                }
            };
            for (node, _, reason) in ended.iter().filter(|_| reply.is_some()) {
                tracing::warn!(node, "a broker {reason}, and is fenced");
            }
        }
    }

    /// Returns the brokers whose sessions are over, and why.
    fn review_sessions(self: &Arc<Self>) -> Vec<(NodeId, BrokerEpoch, &'static str)> {
        let (image, sessions) = (self.image(), &mut self.sessions.lock().unwrap().0);
        sessions.retain(|(node, epoch), _| image.is_active_in(*node, *epoch));
        for (node, broker) in image.active_brokers() {
            sessions.entry((node, broker.epoch)).or_insert_with(|| Session {
                heard_at: Instant::now(),
                version_due: 0,
                is_dead: false,
                watcher: tokio::spawn(self.clone().watch(node, broker.epoch)).abort_handle(),
            });
        }
        let is_over =
            |_: &_, session: &mut Session| session.is_dead || session.heard_at.elapsed() > self.config.session_timeout;
        let reason = |session: Session| if session.is_dead { "refuses connections" } else { "is silent" };
        sessions.extract_if(.., is_over).map(|((node, epoch), session)| (node, epoch, reason(session))).collect()
    }

    /// Keeps a connection to a broker. When its process ends, the kernel closes that and refuses the next.
    async fn watch(self: Arc<Self>, node: NodeId, epoch: BrokerEpoch) {
        let Some(address) = self.network.address_of(node).filter(|_| node != self.config.node) else { return };
        loop {
            match wire::connect(&address).await {
                Ok(mut stream) => drop(stream.read_u8().await),
                Err(error) if error.kind() == ErrorKind::ConnectionRefused => break,
                Err(error) if error.kind() == ErrorKind::ConnectionReset => {}
                Err(_) => sleep(UNREACHABLE_PAUSE).await,
            }
            sleep(REDIAL_PAUSE).await;
        }
        self.sessions.lock().unwrap().0.entry((node, epoch)).and_modify(|session| session.is_dead = true);
    }
}
