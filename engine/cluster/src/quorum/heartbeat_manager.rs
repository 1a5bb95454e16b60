//! What the quorum's leader does unasked: it fences the brokers that are dead or silent, and elects preferred leaders.

use std::{
    io::ErrorKind,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{
    io::AsyncReadExt,
    time::{sleep, timeout},
};

use super::{
    identification::{Silence, ended_processes},
    node::Node,
    sessions::EndedSession,
    task::spawn,
    wire,
};
use crate::{
    command::Command,
    controller::preferred_leader_elections,
    image::{BrokerEpoch, NodeId},
};

const CHECK_INTERVAL: Duration = Duration::from_millis(50);
/// After a longer gap between two checks it is this node that has been silent, so every session starts afresh.
const MAX_CHECK_GAP: Duration = Duration::from_secs(1);
const MAJORITY_WARNING_DELAY: Duration = Duration::from_secs(3);
const RECONNECT_BACKOFF: Duration = Duration::from_millis(10);
const UNREACHABLE_BACKOFF: Duration = Duration::from_millis(500);

pub(super) async fn manage_heartbeats(node: Arc<Node>) {
    let mut last_check = Instant::now();
    let mut last_rebalance = Instant::now();
    let mut logged_leader = None;
    loop {
        sleep(CHECK_INTERVAL).await;
        if let Some(leader) = node.raft.current_leader().await
            && logged_leader.replace(leader) != Some(leader)
        {
            tracing::info!("node {leader} leads the metadata quorum");
        }
        let gap = std::mem::replace(&mut last_check, Instant::now()).elapsed();
        if gap > MAX_CHECK_GAP || !node.leads() {
            node.sessions.lock().unwrap().clear();
            continue;
        }
        let mut ended = ended_sessions(&node);
        if !ended.is_empty() {
            add_unnoticed_deaths(&node, &mut ended).await;
        }
        let mut commands = Vec::new();
        if !ended.is_empty() {
            commands.push(Command::FenceBrokers(ended.iter().map(|session| (session.node, session.epoch)).collect()));
        }
        if node.config.rebalance_interval.is_some_and(|interval| last_rebalance.elapsed() >= interval) {
            last_rebalance = Instant::now();
            commands.extend(preferred_leader_elections(&node.image()));
        }
        // If the proposal fails, the brokers get new sessions and are found out again.
        if !commands.is_empty() && propose(&node, commands).await {
            for EndedSession { node, reason, .. } in ended {
                tracing::warn!(node, "a broker {reason}, and is fenced");
            }
        }
    }
}

fn ended_sessions(node: &Arc<Node>) -> Vec<EndedSession> {
    let mut sessions = node.sessions.lock().unwrap();
    sessions.reconcile(&node.image(), |broker, epoch| spawn(watch_process(node.clone(), broker, epoch)));
    sessions.take_ended(node.config.session_timeout)
}

/// When all brokers went down at once, those that are fenced first would leave their ISRs to ones that are just as dead,
/// and would no longer be eligible when they return.
async fn add_unnoticed_deaths(node: &Node, ended: &mut Vec<EndedSession>) {
    let image = node.image();
    let mut others = node.sessions.lock().unwrap().unconfirmed(&image);
    others.retain(|(other, _)| ended.iter().all(|session| session.node != *other));
    let dead = ended_processes(&node.network, &image, others, Silence::MeansRunning).await;
    ended.extend(dead.into_iter().map(|(node, epoch)| EndedSession { node, epoch, reason: "has ended" }));
}

/// Waits for as long as this node leads, and returns whether the commands were committed.
async fn propose(node: &Node, commands: Vec<Command>) -> bool {
    let mut proposal = pin!(node.controller.propose(commands));
    if let Ok(committed) = timeout(MAJORITY_WARNING_DELAY, &mut proposal).await {
        return committed.is_some();
    }
    tracing::warn!("most voters do not answer, so no leader can be elected and no metadata changed");
    proposal.await.is_some()
}

/// Keeps a connection to a broker. When the broker's process ends, its kernel closes that connection and refuses the next.
async fn watch_process(node: Arc<Node>, broker: NodeId, epoch: BrokerEpoch) {
    if broker == node.config.node {
        return;
    }
    let Some(address) = node.network.address_of(broker) else { return };
    loop {
        match wire::connect(&address, &node.config).await {
            Ok(mut stream) => drop(stream.read_u8().await),
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => break,
            Err(error) if error.kind() == ErrorKind::ConnectionReset => {}
            Err(_) => sleep(UNREACHABLE_BACKOFF).await,
        }
        sleep(RECONNECT_BACKOFF).await;
    }
    node.sessions.lock().unwrap().mark_refusing(broker, epoch);
}
