//! Describes the metadata quorum (KIP-595), and changes its voters (KIP-853).

use std::{collections::BTreeMap, fmt};

pub use logwheel_protocol::messages::describe_quorum_response::ReplicaState as QuorumReplica;
use logwheel_protocol::{
    ErrorCode,
    client::BrokerAddress,
    messages::{
        AddRaftVoterRequest, DescribeQuorumRequest, RemoveRaftVoterRequest, add_raft_voter_request,
        describe_quorum_request,
    },
};
use uuid::Uuid;

use super::client::{Admin, Destination};
use crate::{
    error::{Result, check_code},
    requests::{empty_response, require_api, text},
};

/// One attempt to add a voter must end before the connection gives up waiting for its response.
const ADD_VOTER_ATTEMPT_MS: i32 = 10_000;

pub struct Quorum {
    pub leader: i32,
    pub leader_epoch: i32,
    pub high_watermark: i64,
    pub voters: Vec<QuorumReplica>,
    pub observers: Vec<QuorumReplica>,
    /// The controller listeners, by node id.
    pub listeners: BTreeMap<i32, Vec<QuorumListener>>,
}

pub struct QuorumListener {
    pub name: String,
    pub host: String,
    pub port: u16,
}

impl fmt::Display for QuorumListener {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}://{}", self.name, BrokerAddress { host: self.host.clone(), port: self.port.into() })
    }
}

impl Quorum {
    pub fn voter(&self, id: i32) -> Option<&QuorumReplica> {
        self.voters.iter().find(|voter| voter.replica_id.0 == id)
    }
}

impl Admin {
    pub fn describe_quorum(&mut self) -> Result<Quorum> {
        let log = describe_quorum_request::TopicData::default()
            .with_topic_name(text("__cluster_metadata"))
            .with_partitions(vec![Default::default()]);
        let request = DescribeQuorumRequest::default().with_topics(vec![log]);
        self.call(Destination::Any, |broker| {
            let response = broker.call(&request)?;
            let check = |code| check_code(code, None, format_args!("describe its quorum"));
            check(response.error_code)?;
            let quorum = response.topics.into_iter().flat_map(|topic| topic.partitions).next();
            let quorum = quorum.ok_or_else(|| empty_response("quorum"))?;
            check(quorum.error_code)?;
            let listeners = response.nodes.iter().map(|node| {
                let listeners = node.listeners.iter().map(|listener| QuorumListener {
                    name: listener.name.to_string(),
                    host: listener.host.to_string(),
                    port: listener.port,
                });
                (node.node_id.0, listeners.collect())
            });
            Ok(Quorum {
                leader: quorum.leader_id.0,
                leader_epoch: quorum.leader_epoch,
                high_watermark: quorum.high_watermark,
                voters: quorum.current_voters,
                observers: quorum.observers,
                listeners: listeners.collect(),
            })
        })
    }

    /// Returns the id of the active controller. Metadata does not tell it, since under KRaft it names any broker as
    /// the controller (KIP-590).
    pub fn quorum_leader(&mut self) -> Result<i32> {
        Ok(self.describe_quorum()?.leader)
    }

    /// Makes an observer a voter. The call is repeated while the node lags or another change is under way.
    pub fn add_voter(&mut self, id: i32, directory_id: Uuid, listeners: &[QuorumListener]) -> Result<()> {
        let listeners = listeners.iter().map(|listener| {
            add_raft_voter_request::Listener::default()
                .with_name(text(&listener.name))
                .with_host(text(&listener.host))
                .with_port(listener.port)
        });
        let request = AddRaftVoterRequest::default()
            .with_cluster_id(None)
            .with_timeout_ms(self.timeout_ms().min(ADD_VOTER_ATTEMPT_MS))
            .with_voter_id(id)
            .with_voter_directory_id(directory_id)
            .with_listeners(listeners.collect());
        self.change_once(ErrorCode::DuplicateVoter, |broker| {
            require_api::<AddRaftVoterRequest>(broker, 0, "add a voter")?;
            let response = broker.call(&request)?;
            check_code(response.error_code, response.error_message.as_deref(), format_args!("add voter {id}"))
        })
    }

    pub fn remove_voter(&mut self, id: i32, directory_id: Uuid) -> Result<()> {
        let request = RemoveRaftVoterRequest::default()
            .with_cluster_id(None)
            .with_voter_id(id)
            .with_voter_directory_id(directory_id);
        self.change_once(ErrorCode::VoterNotFound, |broker| {
            require_api::<RemoveRaftVoterRequest>(broker, 0, "remove a voter")?;
            let response = broker.call(&request)?;
            check_code(response.error_code, response.error_message.as_deref(), format_args!("remove voter {id}"))
        })
    }
}
