//! Tells a node's process from another that uses its id, such as one that runs on a copy of its data directory.
//!
//! Nothing in a directory can tell it from its copy. But only one process at a time answers at a node's address, so that
//! one is taken for the node.

use std::{collections::BTreeMap, io::ErrorKind, sync::Mutex, time::Duration};

use futures_util::future::{join, join_all};
use logwheel_protocol::ErrorCode;
use tokio::time::timeout;
use uuid::Uuid;

use super::{
    network::Network,
    wire::{self, Process, Reply, Request},
};
use crate::{
    command::Rejection,
    image::{Address, Broker, BrokerEpoch, MetadataImage, NodeId, Registration},
};

/// This is shorter than the wait for the reply to a `Hello`, which includes it.
const IDENTIFY_TIMEOUT: Duration = Duration::from_millis(700);

/// This is what a node finds when it asks who is at another's address.
#[derive(Clone, Copy, PartialEq, Eq)]
enum AtAddress {
    Process(Process),
    /// The port is closed, or it is another node's.
    Absent,
    Unknown,
}

impl AtAddress {
    fn is_process_of(self, registration: &Registration) -> bool {
        matches!(self, Self::Process(process) if process.incarnation_id == registration.incarnation_id)
    }
}

/// The processes that last answered at the other nodes' addresses.
#[derive(Default)]
pub(super) struct KnownProcesses(Mutex<BTreeMap<NodeId, Process>>);

async fn identify(network: &Network, node: NodeId, address: &Address) -> AtAddress {
    let ask = async {
        let mut stream = wire::connect(address, &network.config).await?;
        wire::exchange(&mut stream, &network.config, network.database.identity(), node, &Request::Identify).await
    };
    match timeout(IDENTIFY_TIMEOUT, ask).await {
        Ok(Ok(Reply::Identify(process))) => AtAddress::Process(process),
        Ok(Ok(_)) => AtAddress::Absent,
        Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => AtAddress::Absent,
        Ok(Err(_)) | Err(_) => AtAddress::Unknown,
    }
}

async fn identify_node(network: &Network, node: NodeId) -> AtAddress {
    match network.address_of(node) {
        _ if node == network.config.node => AtAddress::Process(network.own_process()),
        Some(address) => identify(network, node, &address).await,
        None => AtAddress::Unknown,
    }
}

impl KnownProcesses {
    /// Whether `sender` is the process at its node's address. Only the first request of a process costs a question.
    pub async fn is_genuine(&self, network: &Network, sender: Process) -> bool {
        self.process_of_node(network, sender).await == Some(sender)
    }

    /// If `sender` runs on a copy of the directory of a process that is running, this returns the address of that process.
    pub async fn original_of(&self, network: &Network, sender: Process) -> Option<Address> {
        let found = self.process_of_node(network, sender).await?;
        if found != sender && found.directory_id == sender.directory_id {
            network.address_of(sender.node)
        } else {
            None
        }
    }

    async fn process_of_node(&self, network: &Network, sender: Process) -> Option<Process> {
        if self.0.lock().unwrap().get(&sender.node) == Some(&sender) {
            return Some(sender);
        }
        let AtAddress::Process(found) = identify(network, sender.node, &network.address_of(sender.node)?).await else {
            return None;
        };
        self.0.lock().unwrap().insert(sender.node, found);
        Some(found)
    }
}

/// Whether a process other than this one answers as the node.
pub(super) async fn is_held_by_another(network: &Network, node: NodeId, incarnation_id: Uuid) -> bool {
    matches!(identify_node(network, node).await, AtAddress::Process(process) if process.incarnation_id != incarnation_id)
}

/// What to make of a broker whose address gives no answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Silence {
    MeansEnded,
    MeansRunning,
}

/// Returns those of `brokers` whose registered processes have ended.
pub(super) async fn ended_processes(
    network: &Network,
    image: &MetadataImage,
    brokers: Vec<(NodeId, BrokerEpoch)>,
    silence: Silence,
) -> Vec<(NodeId, BrokerEpoch)> {
    let check = |(node, epoch)| async move {
        let has_ended = match identify_node(network, node).await {
            AtAddress::Process(process) => process.incarnation_id != image.brokers[&node].registration.incarnation_id,
            AtAddress::Absent => true,
            AtAddress::Unknown => silence == Silence::MeansEnded,
        };
        has_ended.then_some((node, epoch))
    };
    join_all(brokers.into_iter().map(check)).await.into_iter().flatten().collect()
}

/// A registration must come from a process that is running, so that a late one does nothing. It must not displace a
/// process that is running either, even one that is fenced. So after this check `previous` has ended, or is fenced and silent.
pub(super) async fn check_registration(
    network: &Network,
    node: NodeId,
    registration: &Registration,
    previous: Option<&Broker>,
) -> Result<(), Rejection> {
    let address_in = |registration: &Registration| {
        network.listed_address_of_voter(node).or_else(|| registration.quorum_address.clone())
    };
    let identify_registered = async |registration: Option<&Registration>| {
        if node == network.config.node {
            return AtAddress::Process(network.own_process());
        }
        match registration.and_then(address_in) {
            Some(address) => identify(network, node, &address).await,
            None => AtAddress::Absent,
        }
    };

    let (at_new_address, at_old_address) = join(
        identify_registered(Some(registration)),
        identify_registered(previous.map(|broker| &*broker.registration)),
    )
    .await;
    if let Some(previous) = previous
        && (at_old_address.is_process_of(&previous.registration)
            || (at_old_address == AtAddress::Unknown && !previous.is_fenced))
    {
        let message = format!("Another broker is active with node.id {node}.");
        return Err(Rejection::new(ErrorCode::DuplicateBrokerRegistration, message));
    }
    if !at_new_address.is_process_of(registration) {
        let address = address_in(registration).map(|address| address.to_string()).unwrap_or_default();
        let message = format!(
            "The quorum's leader does not find this process at {address}, the address of node {node}. Check \
             controller.quorum.voters and the listeners, and that no other node has this node.id."
        );
        return Err(Rejection::new(ErrorCode::BrokerNotAvailable, message));
    }
    Ok(())
}
