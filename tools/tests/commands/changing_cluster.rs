//! Two scripted brokers of an old release, whose first answers are those of a cluster that is still electing its
//! leaders.

use std::{
    collections::HashMap,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use bytes::{Bytes, BytesMut};
use kafka_protocol::protocol::Encodable;
use logwheel_client::{Admin, ClientError, Endpoint};

use crate::{
    shell::{Ended, run},
    support::*,
};

/// With these versions no header has tagged fields.
const VERSIONS: [(ApiKey, i16); 9] = [
    (ApiKey::ApiVersions, 0),
    (ApiKey::Metadata, 5),
    (ApiKey::CreateTopics, 4),
    (ApiKey::DescribeConfigs, 2),
    (ApiKey::FindCoordinator, 2),
    (ApiKey::ListGroups, 2),
    (ApiKey::DescribeGroups, 4),
    (ApiKey::OffsetFetch, 5),
    (ApiKey::ListOffsets, 3),
];
/// The leader and the ISR of each partition of topic `t`. Broker 2 is down.
const PARTITIONS: [(i32, &[i32]); 4] = [(0, &[0, 1, 2]), (1, &[1, 0]), (1, &[1]), (-1, &[2, 0, 1])];

struct Script {
    ports: [i32; 2],
    calls: Mutex<HashMap<ApiKey, usize>>,
}

fn run_on_new_cluster(line: &str) -> Ended {
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let ports = listeners.each_ref().map(|listener| listener.local_addr().unwrap().port().into());
    let script = Arc::new(Script { ports, calls: Mutex::default() });
    for (listener, broker) in listeners.into_iter().zip(0..) {
        let script = script.clone();
        thread::spawn(move || listener.incoming().for_each(|socket| script.serve(broker, &socket.unwrap())));
    }
    run(&format!("{line} --bootstrap-server 127.0.0.1:{}", ports[0]))
}

impl Script {
    fn serve(&self, broker: i32, mut socket: &TcpStream) {
        let mut length = [0; 4];
        while socket.read_exact(&mut length).is_ok() {
            let mut request = vec![0; u32::from_be_bytes(length) as usize];
            socket.read_exact(&mut request).unwrap();
            let body = self.answer(broker, ApiKey::try_from(i16::from(request[1])).unwrap(), request[3].into());
            let correlation_id = &request[4..8];
            socket.write_all(&[&(body.len() as u32 + 4).to_be_bytes(), correlation_id, &body].concat()).unwrap();
        }
    }

    /// Broker 1 is the controller and the coordinator, but broker 0 is named first.
    fn answer(&self, broker: i32, api: ApiKey, version: i16) -> Bytes {
        let call = *self.calls.lock().unwrap().entry(api).and_modify(|calls| *calls += 1).or_default();
        let at_first = |error: ErrorCode| if call == 0 { error.code() } else { 0 };
        let unless_second = |error: ErrorCode| if broker == 1 { 0 } else { error.code() };
        match api {
            ApiKey::ApiVersions => {
                let offer = |(api, newest)| {
                    api_versions_response::ApiVersion::default().with_api_key(api as i16).with_max_version(newest)
                };
                encode(version, ApiVersionsResponse::default().with_api_keys(VERSIONS.map(offer).into()))
            }
            ApiKey::Metadata => encode(version, self.metadata().with_controller_id(BrokerId((call > 0).into()))),
            ApiKey::CreateTopics => {
                let result = create_topics_response::CreatableTopicResult::default()
                    .with_error_code(unless_second(NotController));
                encode(version, CreateTopicsResponse::default().with_topics(vec![result]))
            }
            ApiKey::DescribeConfigs => {
                let setting = describe_configs_response::DescribeConfigsResourceResult::default();
                let setting = setting.with_name(text("min.insync.replicas")).with_value(Some(text("2")));
                let result = describe_configs_response::DescribeConfigsResult::default().with_configs(vec![setting]);
                encode(version, DescribeConfigsResponse::default().with_results(vec![result]))
            }
            ApiKey::FindCoordinator => {
                let named = usize::from(call > 1);
                let found =
                    FindCoordinatorResponse::default().with_host(text("127.0.0.1")).with_port(self.ports[named]);
                encode(
                    version,
                    found.with_node_id(BrokerId(named as i32)).with_error_code(at_first(CoordinatorNotAvailable)),
                )
            }
            ApiKey::ListGroups => {
                let group =
                    list_groups_response::ListedGroup::default().with_group_id(text(["z", "g"][broker as usize]));
                let listed = ListGroupsResponse::default().with_error_code(at_first(CoordinatorLoadInProgress));
                encode(version, listed.with_groups(vec![group]))
            }
            ApiKey::DescribeGroups => {
                let group = describe_groups_response::DescribedGroup::default().with_group_state(text("Empty"));
                let group = group.with_error_code(unless_second(NotCoordinator));
                encode(version, DescribeGroupsResponse::default().with_groups(vec![group]))
            }
            ApiKey::OffsetFetch => {
                let offset = offset_fetch_response::OffsetFetchResponsePartition::default().with_committed_offset(1);
                let offsets = [3, 1, 0].map(|index| offset.clone().with_partition_index(index));
                let topic = offset_fetch_response::OffsetFetchResponseTopic::default().with_name(text("t"));
                let fetched = OffsetFetchResponse::default().with_error_code(at_first(CoordinatorLoadInProgress));
                encode(version, fetched.with_topics(vec![topic.with_partitions(offsets.into())]))
            }
            ApiKey::ListOffsets => {
                let end = list_offsets_response::ListOffsetsPartitionResponse::default().with_partition_index(broker);
                let end = end.with_offset((10 + broker).into()).with_error_code(at_first(NotLeaderOrFollower));
                let topic = list_offsets_response::ListOffsetsTopicResponse::default().with_name(text("t"));
                encode(version, ListOffsetsResponse::default().with_topics(vec![topic.with_partitions(vec![end])]))
            }
            other => panic!("{other:?} was not offered"),
        }
    }

    fn metadata(&self) -> MetadataResponse {
        use metadata_response::{MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic};
        let ids = |ids: &[i32]| ids.iter().copied().map(BrokerId).collect();
        let brokers = self.ports.into_iter().zip(0..).map(|(port, id)| {
            MetadataResponseBroker::default().with_node_id(BrokerId(id)).with_host(text("127.0.0.1")).with_port(port)
        });
        let partitions = PARTITIONS.into_iter().zip(0..).map(|((leader, in_sync), index)| {
            let partition =
                MetadataResponsePartition::default().with_partition_index(index).with_leader_id(BrokerId(leader));
            partition.with_replica_nodes(ids(&[0, 1, 2])).with_isr_nodes(ids(in_sync))
        });
        let topic = MetadataResponseTopic::default().with_name(Some(text("t"))).with_partitions(partitions.collect());
        MetadataResponse::default().with_brokers(brokers.collect()).with_topics(vec![topic])
    }
}

fn encode(version: i16, response: impl Encodable) -> Bytes {
    let mut body = BytesMut::new();
    response.encode(&mut body, version).unwrap();
    body.freeze()
}

#[test]
fn calls_find_the_controller_the_coordinator_and_each_leader() {
    assert_eq!(run_on_new_cluster("topics --create --topic t").ok(), "Created topic t.\n");
    assert_eq!(run_on_new_cluster("consumer-groups --list").ok(), "g\nz\n");
    let rows = run_on_new_cluster("consumer-groups --describe --group g").rows();
    assert_eq!(rows[1..], ["g t 0 1 10 9 - - -", "g t 1 1 11 10 - - -", "g t 3 1 - - - - -"]);
}

#[test]
fn a_call_that_gives_up_on_a_silent_coordinator_makes_the_next_ask_for_another() {
    let [silent, listener] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let ports = [&silent, &listener].map(|listener| listener.local_addr().unwrap().port().into());
    let script = Script { ports, calls: Mutex::default() };
    thread::spawn(move || script.serve(1, &listener.accept().unwrap().0));
    let mut admin = Admin::connect(&Endpoint::new(&format!("127.0.0.1:{}", ports[1]))).unwrap();
    assert!(matches!(admin.committed_offsets("g"), Err(ClientError::Unreachable { .. })));
    assert_eq!(admin.committed_offsets("g").unwrap().len(), 3);
}

#[test]
fn each_filter_picks_its_partitions() {
    for (filter, expected) in [("under-replicated", "12"), ("under-min-isr", "23"), ("at-min-isr", "1")] {
        let rows = run_on_new_cluster(&format!("topics --describe --{filter}-partitions")).rows();
        assert_eq!(rows.iter().filter_map(|row| row.split(' ').nth(3)).collect::<String>(), expected);
    }
    assert_eq!(
        run_on_new_cluster("topics --describe --unavailable-partitions").rows(),
        ["Topic: t Partition: 3 Leader: none Replicas: 0,1,2 Isr: 2,0,1 Elr: N/A LastKnownElr: N/A"]
    );
}

#[test]
fn a_partition_without_a_leader_is_named_and_waited_for() {
    let ended = run_on_new_cluster("console-consumer --topic t --partition 3 --max-messages 0");
    ended.fails(0, "partition 3 of topic 't' has no leader");
}
