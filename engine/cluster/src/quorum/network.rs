//! Carries `openraft`'s messages to the other nodes.

use std::{sync::Arc, time::Duration};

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
use tokio::{net::TcpStream, sync::watch, time::timeout};

use super::{
    QuorumConfig, Types,
    database::{Database, Identity},
    state_machine::State,
    wire::{self, Envelope, Reply, Request},
};
use crate::{Address, Image, NodeId};

/// Long enough for a sync on a busy disk. A peer that is merely gone costs nothing meanwhile.
const PATIENCE: Duration = Duration::from_secs(2);
const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) struct Network {
    pub config: Arc<QuorumConfig>,
    pub database: Database,
    pub images: watch::Receiver<Arc<Image>>,
}

pub(super) struct Peer {
    network: Network,
    node: NodeId,
    /// Taken for each exchange, so that one that is abandoned leaves no reply behind.
    stream: Option<TcpStream>,
}

impl Network {
    /// A voter's is in the config, and any other node's in its registration.
    pub fn address_of(&self, node: NodeId) -> Option<Address> {
        let registered = || self.images.borrow().brokers.get(&node)?.registration.quorum_address.clone();
        self.config.voters.get(&node).cloned().or_else(registered)
    }

    pub fn peer(&self, node: NodeId) -> Peer {
        Peer { network: self.clone(), node, stream: None }
    }
}

impl Peer {
    /// `Declined` if it cannot be reached, and `None` if the request may have arrived.
    pub async fn ask(&mut self, request: &Request) -> Option<Reply> {
        let connect = async || wire::connect(&self.network.address_of(self.node)?).await.ok();
        let stream = if self.stream.is_some() { self.stream.take() } else { connect().await };
        let Some(mut stream) = stream else { return Some(Reply::Declined) };
        let Identity { cluster_id, voters, .. } = self.network.database.identity();
        let envelope = Envelope { cluster_id, voters, to: self.node, request };
        wire::exchange(&mut stream, envelope).await.ok().inspect(|_| self.stream = Some(stream))
    }

    pub async fn ask_within(&mut self, patience: Duration, request: Request) -> Option<Reply> {
        timeout(patience, self.ask(&request)).await.ok()?
    }

    fn unreachable(&self) -> RPCError<Types> {
        Unreachable::from_string(format!("node {} does not answer", self.node)).into()
    }

    async fn canvass(&mut self, request: Request) -> Result<VoteResponse<Types>, RPCError<Types>> {
        match self.ask_within(PATIENCE, request).await {
            Some(Reply::Voted(response)) => Ok(response),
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
    type SnapshotData = Arc<Image>;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        match self.ask_within(PATIENCE, Request::Append(request)).await {
            Some(Reply::Appended(result)) => Ok(result),
            _ => Err(self.unreachable()),
        }
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.canvass(Request::Vote(request)).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.canvass(Request::PreVote(request)).await
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, Arc<Image>>,
        _: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let state = State { meta: snapshot.meta, image: snapshot.snapshot };
        match self.ask_within(SNAPSHOT_PATIENCE, Request::Snapshot(vote, state)).await {
            Some(Reply::Installed(response)) => Ok(response),
            _ => Err(self.unreachable().into()),
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        match self.ask_within(PATIENCE, Request::TakeOver(request)).await {
            Some(Reply::TookOver(response)) => Ok(response),
            _ => Err(self.unreachable()),
        }
    }

    fn backoff(&self) -> Option<Backoff> {
        Some(Backoff::new(std::iter::repeat(RETRY_PAUSE)))
    }
}
