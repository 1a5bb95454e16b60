//! These tests run whole quorums on loopback, and check which process may speak for a node.

use std::{
    collections::BTreeMap,
    fs,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use logwheel_cluster::*;
use logwheel_protocol::ErrorCode;
use serde_json::{Value, json};
use uuid::Uuid;

/// Only a test that fails waits this long.
const TEST_TIMEOUT: Duration = Duration::from_secs(60);

struct Process {
    node: NodeId,
    quorum: Quorum,
    registration: Registration,
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

fn listen() -> (TcpListener, Address) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, Address { host: "127.0.0.1".to_owned(), port })
}

impl Process {
    fn start(node: NodeId, voters: &BTreeMap<NodeId, Address>, log: &Path, socket: (TcpListener, Address)) -> Self {
        let incarnation_id = Uuid::new_v4();
        let voters = voters.clone();
        let config = QuorumConfig {
            node,
            incarnation_id,
            cluster_id: None,
            voters,
            bootstrap_servers: Vec::new(),
            own_address: Some(socket.1.clone()),
            has_fixed_port: true,
            session_timeout: TEST_TIMEOUT,
            rebalance_interval: None,
            security: Default::default(),
            authorizer: None,
        };
        let quorum = Quorum::start(MetadataLog::open(config, log, false).unwrap(), Some(socket.0)).unwrap();
        let registration = Registration {
            incarnation_id,
            directory_id: quorum.directory_id(),
            max_metadata_version: METADATA_VERSION,
            quorum_address: Some(socket.1),
            ..Registration::default()
        };
        Self { node, quorum, registration }
    }

    fn register_as(&self, registration: Registration) -> Result<Outcome, ErrorCode> {
        let command = Command::RegisterBroker { node: self.node, registration: Arc::new(registration) };
        let start = Instant::now();
        loop {
            assert!(start.elapsed() < TEST_TIMEOUT, "the quorum never answered");
            if let Ok(mut committed) = block_on(self.quorum.propose(vec![command.clone()], TEST_TIMEOUT)) {
                return committed.outcomes.remove(0).map_err(|rejection| rejection.code);
            }
        }
    }

    fn register(&self) -> Result<Outcome, ErrorCode> {
        self.register_as(self.registration.clone())
    }
}

#[test]
fn neither_a_late_registration_nor_a_copy_displaces_a_process_that_runs() {
    let directory = tempfile::tempdir().unwrap();
    let socket = listen();
    let voters = BTreeMap::from([(1, socket.1.clone())]);
    let voter = Process::start(1, &voters, &directory.path().join("1"), socket);
    let broker = Process::start(2, &voters, &directory.path().join("2"), listen());
    for (process, epoch) in [(&voter, 1), (&broker, 2)] {
        let earlier = Registration { incarnation_id: Uuid::new_v4(), ..process.registration.clone() };
        assert_eq!(process.register_as(earlier.clone()), Err(ErrorCode::BrokerNotAvailable));
        assert_eq!(process.register(), Ok(Outcome::Registered(epoch)));
        assert_eq!(process.register_as(earlier), Err(ErrorCode::DuplicateBrokerRegistration));
        assert_eq!(process.register(), Ok(Outcome::Registered(epoch)));
    }

    // The broker is still fenced, as it is while it opens its logs.
    let other = Process::start(2, &voters, &directory.path().join("other"), listen());
    let copy = Registration { directory_id: broker.registration.directory_id, ..other.registration.clone() };
    assert_eq!(other.register_as(copy), Err(ErrorCode::DuplicateBrokerRegistration));
}

#[test]
fn a_copy_of_the_only_voter_stops_before_it_leads() {
    let directory = tempfile::tempdir().unwrap();
    let socket = listen();
    let voters = BTreeMap::from([(1, socket.1.clone())]);
    let voter = Process::start(1, &voters, &directory.path().join("1"), socket);
    voter.register().unwrap();
    // The log is written in order, so the cluster's id is on disk once a later entry is.
    voter.register().unwrap();
    fs::copy(directory.path().join("1"), directory.path().join("copy")).unwrap();
    let copy = Process::start(1, &voters, &directory.path().join("copy"), listen());
    assert!(matches!(block_on(copy.quorum.failure()), QuorumError::Copy { node: 1, .. }));
}

#[test]
fn only_the_process_at_a_nodes_address_takes_part_in_raft() {
    let directory = tempfile::tempdir().unwrap();
    let socket = listen();
    let voters = BTreeMap::from([(1, socket.1.clone())]);
    let _voter = Process::start(1, &voters, &directory.path().join("1"), socket);
    let broker = Process::start(2, &voters, &directory.path().join("2"), listen());
    broker.register().unwrap();
    let is_answered = |incarnation_id: Uuid| {
        let vote = json!({ "leader_id": { "term": 9, "node_id": 2 }, "committed": false });
        let envelope = json!({
            "voters": [1],
            "to": 1,
            "from": { "node": 2, "incarnation_id": incarnation_id, "directory_id": broker.registration.directory_id },
            "versions": { "current": METADATA_VERSION, "max": METADATA_VERSION },
            "request": { "pre_vote": { "vote": vote, "last_log_id": null, "leadership_transfer": false } },
        });
        exchange(&voters[&1], &envelope) != "Declined"
    };
    assert!(is_answered(broker.registration.incarnation_id));
    assert!(!is_answered(Uuid::new_v4()));
}

fn exchange(address: &Address, envelope: &Value) -> Value {
    let mut stream = TcpStream::connect(address.to_string()).unwrap();
    let request = serde_json::to_vec(envelope).unwrap();
    stream.write_all(&[&(request.len() as u32).to_be_bytes(), &request[..]].concat()).unwrap();
    let mut length = [0; 4];
    while length == [0; 4] {
        stream.read_exact(&mut length).unwrap();
    }
    serde_json::from_reader(stream.take(u32::from_be_bytes(length).into())).unwrap()
}
