//! What nodes say to each other on their controller listeners: JSON, in frames that open with their length. This is not
//! Kafka's KRaft protocol.

use std::{io, time::Duration};

use openraft::{
    alias::VoteOf,
    raft::{
        AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse,
        VoteRequest, VoteResponse,
    },
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};
use uuid::Uuid;

use super::{Proposal, Proposed, QuorumStatus, Types, database::json, state_machine::State};
use crate::{Address, BrokerEpoch, NodeId};

/// Several times a snapshot of the largest cluster.
const MAX_FRAME_BYTES: u32 = 256 << 20;
const CONNECT_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub(super) struct Envelope<R> {
    /// The sender's, once it has one.
    pub cluster_id: Option<Uuid>,
    /// As the sender has been told. Nodes that count differently would disagree on what a majority is.
    pub voters: Vec<NodeId>,
    /// Whom it is meant for, since an address may have passed to another node.
    pub to: NodeId,
    pub request: R,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Request {
    Hello,
    Append(AppendEntriesRequest<Types>),
    PreVote(VoteRequest<Types>),
    Vote(VoteRequest<Types>),
    Snapshot(VoteOf<Types>, State),
    TakeOver(TransferLeaderRequest<Types>),
    // The rest are for the leader.
    Propose(Proposal),
    Heartbeat { node: NodeId, epoch: BrokerEpoch, version: u64 },
    Version,
    Status,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Hello {
        is_founded: bool,
    },
    Appended(AppendEntriesResponse<Types>),
    Voted(VoteResponse<Types>),
    Installed(SnapshotResponse<Types>),
    TookOver(TransferLeaderResponse<Types>),
    Proposed(Proposed),
    /// The epoch that the leader has for the broker, and the version of its image if it vouches for the session.
    Heard {
        epoch: Option<BrokerEpoch>,
        renewed_in: Option<u64>,
        session_timeout: Duration,
    },
    Version(u64),
    Status(QuorumStatus),
    OtherCluster,
    OtherVoters {
        voters: Vec<NodeId>,
        is_founded: bool,
    },
    /// Nothing was done. The node is not the leader, not the one meant, or not ready.
    Declined,
}

pub(super) async fn connect(address: &Address) -> io::Result<TcpStream> {
    let stream = timeout(CONNECT_PATIENCE, TcpStream::connect((address.host.as_str(), address.port))).await??;
    stream.set_nodelay(true)?;
    Ok(stream)
}

pub(super) async fn exchange(stream: &mut TcpStream, envelope: Envelope<&Request>) -> io::Result<Reply> {
    send(stream, &envelope).await?;
    receive(stream).await
}

pub(super) async fn send(stream: &mut TcpStream, message: &(impl Serialize + Sync)) -> io::Result<()> {
    let body = json(message);
    stream.write_all(&[&(body.len() as u32).to_be_bytes(), &body[..]].concat()).await
}

/// Takes memory only as the bytes arrive.
pub(super) async fn receive<T: DeserializeOwned>(stream: &mut TcpStream) -> io::Result<T> {
    let (length, mut body) = (stream.read_u32().await?, Vec::new());
    if length > MAX_FRAME_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    stream.take(length.into()).read_to_end(&mut body).await?;
    Ok(serde_json::from_slice(&body)?)
}
