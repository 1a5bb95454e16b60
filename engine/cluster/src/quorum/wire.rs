//! What nodes say to each other on their controller listeners: JSON, in frames that open with their length. This is not
//! Kafka's KRaft protocol.
//!
//! Nodes of two releases talk during a rolling upgrade. A node ignores the fields that it does not know, and declines
//! the requests that it does not know, so a release may add either.

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use logwheel_security::audit::record_own_failed_login;
use openraft::{
    alias::{EntryOf, VoteOf},
    raft::{
        AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse,
        VoteRequest, VoteResponse,
    },
};
use serde::{Deserialize, Serialize};
use tokio::{
    net::TcpStream,
    time::{sleep, timeout},
};
use uuid::Uuid;

use super::{
    config::QuorumConfig,
    database::{Identity, json},
    entry::Types,
    framing::{self, Stream},
    login::{LOGIN_TIMEOUT, log_in},
    state_machine::ImageSnapshot,
};
use crate::{
    command::{Command, Outcome, Rejection},
    image::{
        Address, BrokerEpoch, FORMAT_1_METADATA_VERSION, METADATA_VERSION, MetadataImage, MetadataVersion, NodeId,
    },
    resolver::resolve,
};

/// A request to a bootstrap server is meant for whichever node is there.
pub(super) const ANY_NODE: NodeId = -1;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub(super) struct Envelope<R> {
    /// The sender has no cluster id until it has heard from a leader.
    pub cluster_id: Option<Uuid>,
    #[serde(default)]
    pub founding_id: Option<Uuid>,
    /// The sender knows that its cluster exists, which an id from its config does not show.
    #[serde(default)]
    pub is_founded: bool,
    #[serde(default)]
    pub recoveries: u32,
    /// The sender would found a cluster with these voters. Nodes that count differently would disagree on what a majority is.
    pub voters: Vec<NodeId>,
    /// The request is meant for this node, whose address may have passed to another.
    pub to: NodeId,
    /// A node of data format 1 does not say who it is.
    pub from: Option<Process>,
    /// A node that was down while the sender joined has no other way to learn the sender's address.
    #[serde(default)]
    pub from_address: Option<Address>,
    #[serde(default)]
    pub versions: MetadataVersions,
    pub request: R,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Process {
    pub node: NodeId,
    pub incarnation_id: Uuid,
    pub directory_id: Uuid,
}

/// Two nodes can work together if each supports the metadata version that the other's log has reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct MetadataVersions {
    pub current: MetadataVersion,
    pub max: MetadataVersion,
}

/// A node of data format 1 can read no request but `Hello`, so it can never be asked to vote or to append.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Request {
    #[serde(rename = "Hello")]
    Hello,
    Identify,
    AppendEntries(AppendEntriesRequest<Types>),
    PreVote(VoteRequest<Types>),
    Vote(VoteRequest<Types>),
    InstallSnapshot(VoteOf<Types>, ImageSnapshot),
    TransferLeader(TransferLeaderRequest<Types>),
    // Only the leader takes the remaining requests.
    Propose(Vec<Command>),
    Heartbeat {
        node: NodeId,
        epoch: BrokerEpoch,
        offset: u64,
    },
    ChangeVoters(VoterChange),
    LatestOffset,
    Status,
    /// A node that cannot write its log asks for what has been committed after this offset.
    Fetch {
        after: u64,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Hello {
        is_founded: bool,
        #[serde(default)]
        versions: MetadataVersions,
        #[serde(default)]
        process: Option<Process>,
        #[serde(default)]
        may_vote: bool,
        #[serde(default)]
        voters: BTreeMap<NodeId, Address>,
    },
    Identify(Process),
    AppendEntries(AppendEntriesResponse<Types>),
    Vote(VoteResponse<Types>),
    InstallSnapshot(SnapshotResponse<Types>),
    TransferLeader(TransferLeaderResponse<Types>),
    Committed(Committed),
    Heartbeat {
        /// The leader knows the broker by this epoch.
        epoch: Option<BrokerEpoch>,
        is_unregistered: bool,
        /// If the leader renews the broker's lease, this is the offset of the leader's image.
        lease_offset: Option<u64>,
        session_timeout: Duration,
    },
    VotersChanged(Result<(), Rejection>),
    LatestOffset(u64),
    Status(QuorumStatus),
    Fetch(Update),
    /// The sender's directory is a copy of that of the process at this address.
    OriginalIsRunning(Address),
    OtherCluster,
    /// Neither node has a cluster yet, and they list different voters to found one with.
    OtherVoters,
    IncompatibleVersions(MetadataVersions),
    /// Nothing was done, because the node is not the leader, not the one meant, or not ready.
    Declined,
}

/// A nil directory id stands for whichever the node has.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VoterChange {
    Add { node: NodeId, directory_id: Uuid },
    Remove { node: NodeId, directory_id: Uuid },
}

#[derive(Serialize, Deserialize)]
pub(super) enum Update {
    Entries(Vec<EntryOf<Types>>),
    /// The leader's log no longer holds the entries.
    Image(Arc<MetadataImage>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Committed {
    /// The first image that shows the commands has this offset.
    pub offset: u64,
    /// Each command is accepted or rejected on its own.
    pub outcomes: Vec<Result<Outcome, Rejection>>,
}

/// The quorum as its leader sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QuorumStatus {
    pub leader: NodeId,
    pub term: u64,
    pub high_watermark: u64,
    pub replicas: Vec<ReplicaStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReplicaStatus {
    pub node: NodeId,
    /// The id is nil for a voter that has never registered.
    pub directory_id: Uuid,
    pub address: Option<Address>,
    pub is_voter: bool,
    pub log_end_offset: u64,
    pub silent_for: Option<Duration>,
}

impl Process {
    pub fn of(config: &QuorumConfig, identity: &Identity) -> Self {
        Self { node: config.node, incarnation_id: config.incarnation_id, directory_id: identity.directory_id }
    }
}

impl Request {
    pub fn is_raft(&self) -> bool {
        matches!(
            self,
            Self::AppendEntries(_)
                | Self::PreVote(_)
                | Self::Vote(_)
                | Self::InstallSnapshot(..)
                | Self::TransferLeader(_)
        )
    }
}

impl ReplicaStatus {
    pub(super) fn was_heard_within(&self, limit: Duration) -> bool {
        self.silent_for.is_some_and(|silence| silence <= limit)
    }
}

impl QuorumStatus {
    pub(super) fn replica(&self, node: NodeId) -> Option<&ReplicaStatus> {
        self.replicas.iter().find(|replica| replica.node == node)
    }

    pub(super) fn voters(&self) -> impl Iterator<Item = NodeId> {
        self.replicas.iter().filter(|replica| replica.is_voter).map(|replica| replica.node)
    }

    /// Whether the leader has heard from most voters within `limit`.
    pub fn has_majority(&self, limit: Duration) -> bool {
        let voters = self.replicas.iter().filter(|replica| replica.is_voter);
        let heard = voters.clone().filter(|voter| voter.was_heard_within(limit));
        2 * heard.count() > voters.count()
    }
}

/// Nodes of data format 1 name no versions.
impl Default for MetadataVersions {
    fn default() -> Self {
        Self { current: FORMAT_1_METADATA_VERSION, max: FORMAT_1_METADATA_VERSION }
    }
}

impl MetadataVersions {
    pub fn of(identity: &Identity) -> Self {
        Self { current: identity.metadata_version, max: METADATA_VERSION }
    }

    pub fn is_compatible_with(self, other: Self) -> bool {
        self.current <= other.max && other.current <= self.max
    }

    pub fn is_format_1(self) -> bool {
        self.max == FORMAT_1_METADATA_VERSION
    }
}

pub(super) async fn connect(address: &Address, config: &QuorumConfig) -> io::Result<Stream> {
    let connect = async { TcpStream::connect(&resolve(address, sleep).await?[..]).await };
    let stream = timeout(CONNECT_TIMEOUT, connect).await??;
    stream.set_nodelay(true)?;
    let logged_in = timeout(LOGIN_TIMEOUT, log_in(stream, &address.host, &config.security)).await?;
    logged_in.inspect_err(|error| record_own_failed_login(address, error))
}

pub(super) async fn exchange(
    stream: &mut Stream,
    config: &QuorumConfig,
    identity: Identity,
    to: NodeId,
    request: &Request,
) -> io::Result<Reply> {
    let versions = MetadataVersions::of(&identity);
    let from = Some(Process::of(config, &identity));
    let is_founded = identity.is_founded();
    let Identity { cluster_id, founding_id, voters, recoveries, .. } = identity;
    let cluster_id = cluster_id.or(config.cluster_id);
    let from_address = config.own_address.clone();
    let request = json(&Envelope {
        cluster_id,
        founding_id,
        is_founded,
        recoveries,
        voters,
        to,
        from,
        from_address,
        versions,
        request,
    });
    Ok(serde_json::from_slice(&framing::call(stream, request).await?)?)
}
