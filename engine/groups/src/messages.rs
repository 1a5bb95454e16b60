//! What members ask and are told, free of the wire's versions.

use std::sync::Arc;

use bytes::Bytes;
use logwheel_protocol::ErrorCode;

pub type Name = Arc<str>;
pub type TopicPartition = (Name, i32);

/// The host's name for a request whose answer may come later.
pub type Ticket = usize;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// Empty until the coordinator has given one.
    pub member: Name,
    /// A static member's, which outlives its process.
    pub instance: Option<Name>,
}

#[derive(Clone, Debug)]
pub struct Caller {
    pub identity: Identity,
    /// Negative for a client that commits offsets without being a member.
    pub generation: i32,
}

/// A way to share the work that a member can follow, with what the leader needs to know of the member for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Protocol {
    pub name: Name,
    pub metadata: Bytes,
}

#[derive(Clone, Debug)]
pub struct Join {
    pub identity: Identity,
    /// Never used before. It becomes the member's id if that has none.
    pub fresh_id: Name,
    pub client_id: Name,
    pub client_host: Name,
    pub session_timeout_ms: i32,
    pub rebalance_timeout_ms: i32,
    pub protocol_type: Name,
    /// The most preferred first.
    pub protocols: Vec<Protocol>,
    /// The client can ask again with the id that it is given, so a lost reply leaves no ghost in the group.
    pub can_rejoin_with_id: bool,
    pub can_skip_assignment: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Joined {
    pub member: Name,
    pub generation: i32,
    pub protocol_type: Name,
    pub protocol: Name,
    pub leader: Name,
    /// A static leader that has come back is told of the members, and leaves their assignments as they are.
    pub skip_assignment: bool,
    /// For the leader alone, each with its metadata.
    pub members: Vec<(Identity, Bytes)>,
}

#[derive(Clone, Debug)]
pub struct Sync {
    pub caller: Caller,
    pub protocol_type: Option<Name>,
    pub protocol: Option<Name>,
    /// From the leader alone, by member id.
    pub assignments: Vec<(Name, Bytes)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Synced {
    pub protocol_type: Name,
    pub protocol: Name,
    pub assignment: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Joined(Joined),
    /// The member must join again with this id.
    IdRequired(Name),
    Synced(Synced),
    Refused(ErrorCode),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Empty,
    /// Members are joining.
    PreparingRebalance,
    /// The leader is assigning.
    CompletingRebalance,
    Stable,
}

impl Phase {
    pub fn name(self) -> &'static str {
        ["Empty", "PreparingRebalance", "CompletingRebalance", "Stable"][self as usize]
    }
}

/// The protocol, metadata and assignments are empty unless the group is stable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub phase: Phase,
    pub protocol_type: Name,
    pub protocol: Name,
    pub members: Vec<MemberDescription>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberDescription {
    pub identity: Identity,
    pub client_id: Name,
    pub client_host: Name,
    pub metadata: Bytes,
    pub assignment: Bytes,
}
