//! Carries `openraft`'s messages to the other nodes.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::future::join_all;
use openraft::{
    EmptyNode, RaftNetworkFactory, RaftNetworkV2,
    alias::{SnapshotOf, VoteOf},
    errors::{RPCError, ReplicationClosed, StreamingError, Unreachable},
    network::{Backoff, RPCOption},
    raft::{
        AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse,
        VoteRequest, VoteResponse,
    },
};
use tokio::{sync::watch, time::timeout};

use super::{
    config::QuorumConfig,
    database::{Database, Identity},
    entry::Types,
    framing::{Stream, timeout_on_silence},
    members::Members,
    state_machine::ImageSnapshot,
    wire::{self, ANY_NODE, Process, Reply, Request},
};
use crate::{
    image::{Address, BrokerEpoch, MetadataImage, NodeId},
    resolver::look_up_ahead,
};

/// This is long enough for a sync on a busy disk. A peer that is merely gone costs nothing meanwhile.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const HELLO_TIMEOUT: Duration = Duration::from_secs(1);
const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(60);
const RETRY_BACKOFF: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) struct Network {
    pub config: Arc<QuorumConfig>,
    pub database: Database,
    pub images: watch::Receiver<Arc<MetadataImage>>,
    pub members: watch::Sender<Members>,
}

pub(super) struct Peer {
    network: Network,
    pub node: NodeId,
    /// Each exchange takes the stream, so that one that is abandoned leaves no reply behind.
    stream: Option<Stream>,
}

impl Network {
    /// The config comes first for a voter, so that voters can be given new addresses while none of them runs.
    pub fn address_of(&self, node: NodeId) -> Option<Address> {
        let registered = || self.members.borrow().address_of(node, &self.images.borrow());
        self.listed_address_of_voter(node).or_else(registered).or_else(|| self.config.voters.get(&node).cloned())
    }

    pub fn listed_address_of_voter(&self, node: NodeId) -> Option<Address> {
        let voters = &self.members.borrow().voters;
        if voters.is_empty() || voters.contains(&node) { self.config.voters.get(&node).cloned() } else { None }
    }

    pub fn voter_addresses(&self) -> BTreeMap<NodeId, Address> {
        let voters = self.members.borrow().voters.clone();
        voters.into_iter().filter_map(|voter| Some((voter, self.address_of(voter)?))).collect()
    }

    /// Returns the other nodes that are voters, or that the config or another node takes for voters.
    pub fn contacts(&self) -> BTreeMap<NodeId, Address> {
        let mut nodes = {
            let members = self.members.borrow();
            &members.voters | &members.reported_voters
        };
        nodes.extend(self.config.voters.keys());
        nodes.remove(&self.config.node);
        nodes.into_iter().filter_map(|node| Some((node, self.address_of(node)?))).collect()
    }

    pub fn is_only_voter(&self) -> bool {
        self.members.borrow().voters.iter().eq([&self.config.node])
    }

    /// This also takes note of the voters that the contacts name.
    pub async fn send_hello_to_contacts(&self) -> HelloReplies {
        let replies = send_hello_to_nodes(&self.config, &self.database.identity(), self.contacts()).await;
        self.learn_voters(replies.values());
        replies
    }

    /// Returns each bootstrap server's reply, if it gave one.
    pub async fn send_hello_to_bootstrap_servers(&self) -> Vec<Option<Reply>> {
        let identity = self.database.identity();
        let send = |address| send_hello(&self.config, &identity, ANY_NODE, address);
        let replies = join_all(self.config.bootstrap_servers.iter().map(send)).await;
        self.learn_voters(replies.iter().flatten());
        replies
    }

    fn learn_voters<'a>(&self, replies: impl Iterator<Item = &'a Reply>) {
        for reply in replies {
            let Reply::Hello { is_founded: true, voters, .. } = reply else { continue };
            self.members.send_modify(|members| {
                for (voter, address) in voters {
                    members.reported_voters.insert(*voter);
                    members.learn_address(*voter, address);
                }
            });
        }
    }

    pub fn peer(&self, node: NodeId) -> Peer {
        Peer { network: self.clone(), node, stream: None }
    }

    pub fn own_process(&self) -> Process {
        Process::of(&self.config, &self.database.identity())
    }

    /// Whether this node takes no part in Raft because it cannot write its log. The only voter has nobody to give way to.
    pub fn is_suspended(&self) -> bool {
        self.database.is_failing() && !self.is_only_voter()
    }

    pub async fn until_suspended(&self) {
        let mut members = self.members.subscribe();
        while !self.is_suspended() {
            self.database.until_failing().await;
            let _ = members.wait_for(|members| !members.voters.iter().eq([&self.config.node])).await;
        }
    }

    /// After a failover this node needs addresses that it has never used, so it looks up each broker's when that registers.
    pub async fn look_up_brokers(mut self) {
        let mut last_epoch: BrokerEpoch = 0;
        loop {
            let image = self.images.borrow_and_update().clone();
            let others = image.brokers.iter().filter(|(node, _)| **node != self.config.node);
            for (node, broker) in others.filter(|(_, broker)| broker.epoch > last_epoch) {
                for address in self.address_of(*node).iter().chain(&broker.registration.replication_address) {
                    look_up_ahead(address);
                }
            }
            last_epoch = image.last_broker_epoch;
            drop(image);
            if self.images.changed().await.is_err() {
                return;
            }
        }
    }
}

/// The replies to `Hello`, by voter. A voter that did not answer is left out.
pub(super) type HelloReplies = BTreeMap<NodeId, Reply>;

pub(super) async fn send_hello_to_nodes(
    config: &QuorumConfig,
    identity: &Identity,
    nodes: impl IntoIterator<Item = (NodeId, Address)>,
) -> HelloReplies {
    let mut requests = Vec::new();
    for (node, address) in nodes {
        requests.push(async move { Some((node, send_hello(config, identity, node, &address).await?)) });
    }
    join_all(requests).await.into_iter().flatten().collect()
}

async fn send_hello(config: &QuorumConfig, identity: &Identity, to: NodeId, address: &Address) -> Option<Reply> {
    let exchange = async {
        let mut stream = wire::connect(address, config).await?;
        wire::exchange(&mut stream, config, identity.clone(), to, &Request::Hello).await
    };
    timeout(HELLO_TIMEOUT, exchange).await.ok()?.ok()
}

pub(super) fn is_compatible_hello(reply: &Reply) -> bool {
    matches!(reply, Reply::Hello { versions, .. } if !versions.is_format_1())
}

pub(super) fn format_1_voters(replies: &HelloReplies) -> Vec<NodeId> {
    let is_format_1 = |reply: &Reply| matches!(reply, Reply::Hello { versions, .. } if versions.is_format_1());
    replies.iter().filter(|(_, reply)| is_format_1(reply)).map(|(voter, _)| *voter).collect()
}

impl Peer {
    /// Returns `Declined` if the node cannot be reached, and `None` if the request may have arrived.
    pub async fn ask(&mut self, request: &Request) -> Option<Reply> {
        let connect = async || wire::connect(&self.network.address_of(self.node)?, &self.network.config).await.ok();
        let stream = if self.stream.is_some() { self.stream.take() } else { connect().await };
        let Some(mut stream) = stream else { return Some(Reply::Declined) };
        let Network { config, database, .. } = &self.network;
        let reply = wire::exchange(&mut stream, config, database.identity(), self.node, request).await.ok()?;
        self.stream = Some(stream);
        Some(reply)
    }

    pub async fn ask_within(&mut self, limit: Duration, request: Request) -> Option<Reply> {
        timeout_on_silence(limit, self.ask(&request)).await.ok()?
    }

    fn unreachable(&self) -> RPCError<Types> {
        Unreachable::from_string(format!("node {} does not answer", self.node)).into()
    }

    async fn request_vote(&mut self, request: Request) -> Result<VoteResponse<Types>, RPCError<Types>> {
        match self.ask_within(REQUEST_TIMEOUT, request).await {
            Some(Reply::Vote(response)) => Ok(response),
            _ => Err(self.unreachable()),
        }
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, target: u64, _: &EmptyNode) -> Peer {
        self.peer(target as NodeId)
    }
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = Arc<MetadataImage>;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        match self.ask_within(REQUEST_TIMEOUT, Request::AppendEntries(request)).await {
            Some(Reply::AppendEntries(result)) => Ok(result),
            _ => Err(self.unreachable()),
        }
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.request_vote(Request::Vote(request)).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.request_vote(Request::PreVote(request)).await
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, Arc<MetadataImage>>,
        _: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let state = ImageSnapshot { meta: snapshot.meta, image: snapshot.snapshot };
        match self.ask_within(SNAPSHOT_TIMEOUT, Request::InstallSnapshot(vote, state)).await {
            Some(Reply::InstallSnapshot(response)) => Ok(response),
            _ => Err(self.unreachable().into()),
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        match self.ask_within(REQUEST_TIMEOUT, Request::TransferLeader(request)).await {
            Some(Reply::TransferLeader(response)) => Ok(response),
            _ => Err(self.unreachable()),
        }
    }

    fn backoff(&self) -> Option<Backoff> {
        Some(Backoff::new(std::iter::repeat(RETRY_BACKOFF)))
    }
}
