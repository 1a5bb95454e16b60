//! This test walks the table of APIs. It sends each request before a login, without each of its rights, and with exactly those.
//!
//! With `LOGWHEEL_TEST_BROKER=HOST:PORT` it runs against a new broker of another make, which needs ACLs and a SASL_PLAINTEXT
//! listener with the PLAIN users `admin`, who is a super user, and `u0` to `u199`. `tests/run api-walk` starts
//! such an Apache Kafka.

use std::panic::{AssertUnwindSafe, catch_unwind};

use logwheel_protocol::api::SCHEMAS;
use logwheel_security::acl::{Operation::*, ResourceType as Of};

use crate::{consumer_groups::join_by_name, support::*};

const USERS: usize = 200;
const CLUSTER: &str = "kafka-cluster";

struct Case {
    key: ApiKey,
    /// Each right comes with the code of a request that lacks only it.
    needs: Vec<(Right, i16)>,
    allowed: i16,
    send: fn(&mut Client, &Topic) -> i16,
}

fn topic(operation: Operation, name: &'static str) -> (Right, i16) {
    ((operation, Of::Topic, name), 29)
}

fn group(operation: Operation, name: &'static str) -> (Right, i16) {
    ((operation, Of::Group, name), 30)
}

fn cluster(operation: Operation) -> (Right, i16) {
    ((operation, Of::Cluster, CLUSTER), 31)
}

fn transactional_id(operation: Operation, name: &'static str) -> (Right, i16) {
    ((operation, Of::TransactionalId, name), 53)
}

/// The coordinator knows this transactional id, with another producer id.
fn stranger() -> Transactional {
    Transactional { name: text("p"), id: ProducerId(987_654), epoch: 0 }
}

fn unknown_member() -> Member {
    Member { group: text("g"), id: text("unknown"), generation: 1 }
}

fn missing_topic() -> Topic {
    Topic { name: text("missing"), id: uuid::Uuid::nil() }
}

fn case(key: ApiKey, needs: &[(Right, i16)], allowed: i16, send: fn(&mut Client, &Topic) -> i16) -> Case {
    Case { key, needs: needs.to_vec(), allowed, send }
}

#[rustfmt::skip]
fn cases_of_records() -> Vec<Case> {
    use ApiKey::*;
    vec![
        case(Produce, &[topic(Write, "t")], 0, |c, t| c.call(&t.produce(0, &batch(1, 1))).responses[0].partition_responses[0].error_code),
        case(Produce, &[topic(Write, "missing")], 3, |c, _| {
            c.call_at(12, &missing_topic().produce(0, &batch(1, 1))).responses[0].partition_responses[0].error_code
        }),
        case(Produce, &[topic(Write, "t"), transactional_id(Write, "p")], 49, |c, t| {
            c.call(&stranger().produce(t, 0, 0)).responses[0].partition_responses[0].error_code
        }),
        case(Fetch, &[topic(Read, "t")], 0, |c, t| c.call(&t.fetch([(0, 0, 100)])).responses[0].partitions[0].error_code),
        case(Fetch, &[(cluster(ClusterAction).0, 29)], 0, |c, t| {
            let follower = fetch_request::ReplicaState::default().with_replica_id(BrokerId(7)).with_replica_epoch(1);
            let code = c.call(&t.fetch([(0, 0, 100)]).with_replica_state(follower)).responses[0].partitions[0].error_code;
            // What a follower that is no replica is told has nothing to do with its rights.
            if code == 29 { code } else { 0 }
        }),
        case(ListOffsets, &[topic(Describe, "t")], 0, |c, t| c.call(&t.list_offsets([(0, LATEST)])).topics[0].partitions[0].error_code),
        case(OffsetForLeaderEpoch, &[topic(Describe, "t")], 0, |c, t| c.call(&t.end_of_epoch(0)).topics[0].partitions[0].error_code),
        case(Metadata, &[topic(Describe, "t")], 0, |c, _| c.call(&metadata(&["t"])).topics[0].error_code),
        case(Metadata, &[topic(Describe, "missing")], 3, |c, _| {
            c.call(&metadata(&["missing"]).with_allow_auto_topic_creation(false)).topics[0].error_code
        }),
        case(Metadata, &[topic(Describe, "auto"), topic(Create, "auto")], 3, |c, _| c.call(&metadata(&["auto"])).topics[0].error_code),
        case(InitProducerId, &[(topic(Write, "any").0, 31)], 0, |c, _| c.call(&init_producer_id()).error_code),
        case(InitProducerId, &[cluster(IdempotentWrite)], 0, |c, _| c.call(&init_producer_id()).error_code),
        case(InitProducerId, &[transactional_id(Write, "p")], 0, |c, _| c.call(&init_transactional("p", 60_000)).error_code),
        case(AddPartitionsToTxn, &[transactional_id(Write, "p"), topic(Write, "t")], 49, |c, t| {
            c.call_at(3, &stranger().add(t, &[0])).results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code
        }),
        case(AddPartitionsToTxn, &[cluster(ClusterAction)], 0, |c, _| {
            let transaction = add_partitions_to_txn_request::AddPartitionsToTxnTransaction::default().with_transactional_id(text("p"));
            c.call_at(4, &AddPartitionsToTxnRequest::default().with_transactions(vec![transaction])).error_code
        }),
        case(AddOffsetsToTxn, &[transactional_id(Write, "p"), group(Read, "g")], 49, |c, _| c.call(&stranger().add_offsets("g")).error_code),
        case(TxnOffsetCommit, &[transactional_id(Write, "p"), group(Read, "g"), topic(Read, "t")], 49, |c, t| {
            c.call(&stranger().commit_offset("g", t, 0)).topics[0].partitions[0].error_code
        }),
        case(EndTxn, &[transactional_id(Write, "p")], 49, |c, _| c.call(&stranger().end(true)).error_code),
        case(WriteTxnMarkers, &[cluster(ClusterAction)], 3, |c, _| {
            let topic = write_txn_markers_request::WritableTxnMarkerTopic::default().with_name(text("missing")).with_partition_indexes(vec![0]);
            let marker = write_txn_markers_request::WritableTxnMarker::default().with_topics(vec![topic]);
            c.call(&WriteTxnMarkersRequest::default().with_markers(vec![marker])).markers[0].topics[0].partitions[0].error_code
        }),
        case(DescribeProducers, &[topic(Read, "t")], 0, |c, t| {
            let topic = describe_producers_request::TopicRequest::default().with_name(t.name.clone()).with_partition_indexes(vec![0]);
            c.call(&DescribeProducersRequest::default().with_topics(vec![topic])).topics[0].partitions[0].error_code
        }),
        case(DescribeTransactions, &[transactional_id(Describe, "p")], 0, |c, _| {
            c.call(&DescribeTransactionsRequest::default().with_transactional_ids(vec![text("p")])).transaction_states[0].error_code
        }),
        // A list has no code for a refusal, so these cases count its entries.
        case(ListTransactions, &[(transactional_id(Describe, "p").0, 0)], 1, |c, _| {
            c.call(&ListTransactionsRequest::default()).transaction_states.len() as i16
        }),
        case(Metadata, &[(topic(Describe, "t").0, 0)], 1, |c, _| c.topic_names().len() as i16),
        case(DescribeTopicPartitions, &[(topic(Describe, "t").0, 0)], 1, |c, _| c.call(&describe_partitions(&[])).topics.len() as i16),
        case(ListGroups, &[(group(Describe, "g").0, 0)], 1, |c, _| c.call(&ListGroupsRequest::default()).groups.len() as i16),
    ]
}

#[rustfmt::skip]
fn cases_of_groups() -> Vec<Case> {
    use ApiKey::*;
    vec![
        case(FindCoordinator, &[group(Describe, "g")], 0, |c, _| c.call_at(3, &FindCoordinatorRequest::default().with_key(text("g"))).error_code),
        case(FindCoordinator, &[transactional_id(Describe, "p")], 0, |c, _| {
            c.call(&FindCoordinatorRequest::default().with_key_type(1).with_coordinator_keys(vec![text("p")])).coordinators[0].error_code
        }),
        case(JoinGroup, &[group(Read, "j")], 79, |c, _| c.call(&join("j")).error_code),
        case(SyncGroup, &[group(Read, "g")], 25, |c, _| c.call(&unknown_member().sync([])).error_code),
        case(SyncGroup, &[], 23, |c, _| c.call(&unknown_member().sync([]).with_protocol_type(None)).error_code),
        case(SyncGroup, &[], 23, |c, _| c.call(&unknown_member().sync([]).with_protocol_name(None)).error_code),
        case(Heartbeat, &[group(Read, "g")], 25, |c, _| c.call(&unknown_member().heartbeat()).error_code),
        case(LeaveGroup, &[group(Read, "g")], 25, |c, _| {
            c.call_at(2, &LeaveGroupRequest::default().with_group_id(text("g")).with_member_id(text("unknown"))).error_code
        }),
        case(ConsumerGroupHeartbeat, &[group(Read, "c"), topic(Describe, "t")], 0, |c, t| c.call(&join_by_name("c", "m", t)).error_code),
        case(ConsumerGroupDescribe, &[group(Describe, "c"), topic(Describe, "t")], 0, |c, _| {
            c.call(&ConsumerGroupDescribeRequest::default().with_group_ids(vec![text("c")])).groups[0].error_code
        }),
        case(DescribeGroups, &[group(Describe, "g")], 0, |c, _| c.call(&DescribeGroupsRequest::default().with_groups(vec![text("g")])).groups[0].error_code),
        case(OffsetCommit, &[group(Read, "g"), topic(Read, "t")], 0, |c, t| {
            c.call(&Member::outside("g").commit(t, [(0, 0)], "")).topics[0].partitions[0].error_code
        }),
        case(OffsetFetch, &[group(Describe, "g"), topic(Describe, "t")], 0, |c, t| {
            let topic = offset_fetch_request::OffsetFetchRequestTopic::default().with_name(t.name.clone()).with_partition_indexes(vec![0]);
            let response = c.call_at(7, &OffsetFetchRequest::default().with_group_id(text("g")).with_topics(Some(vec![topic])));
            response.topics.first().map_or(response.error_code, |topic| topic.partitions[0].error_code)
        }),
        case(OffsetDelete, &[group(Delete, "g"), topic(Read, "t")], 0, |c, t| {
            let topic = offset_delete_request::OffsetDeleteRequestTopic::default().with_name(t.name.clone()).with_partitions(vec![Default::default()]);
            let response = c.call(&OffsetDeleteRequest::default().with_group_id(text("g")).with_topics(vec![topic]));
            response.topics.first().map_or(response.error_code, |topic| topic.partitions[0].error_code)
        }),
        case(DeleteGroups, &[group(Delete, "missing")], 69, |c, _| {
            c.call(&DeleteGroupsRequest::default().with_groups_names(vec![text("missing")])).results[0].error_code
        }),
    ]
}

#[rustfmt::skip]
fn cases_of_administration() -> Vec<Case> {
    use ApiKey as Key;
    vec![
        case(Key::ApiVersions, &[], 0, |c, _| c.call(&ApiVersionsRequest::default().with_client_software_name(text("a")).with_client_software_version(text("1"))).error_code),
        case(Key::SaslHandshake, &[], 34, |c, _| c.call(&SaslHandshakeRequest::default().with_mechanism(text("PLAIN"))).error_code),
        case(Key::SaslAuthenticate, &[], 34, |c, _| c.call(&SaslAuthenticateRequest::default()).error_code),
        case(Key::DescribeCluster, &[], 0, |c, _| c.call(&DescribeClusterRequest::default()).error_code),
        case(Key::CreateTopics, &[topic(Create, "t")], 36, |c, _| c.call(&create_topics([new_topic("t", 1, &[])]).with_timeout_ms(30_000)).topics[0].error_code),
        case(Key::CreateTopics, &[(cluster(Create).0, 29)], 0, |c, _| c.call(&create_topics([new_topic("new", 1, &[])]).with_timeout_ms(30_000)).topics[0].error_code),
        case(Key::DeleteTopics, &[topic(Delete, "new")], 0, |c, _| c.call(&delete_topic("new")).responses[0].error_code),
        case(Key::DeleteTopics, &[topic(Delete, "missing")], 3, |c, _| c.call(&delete_topic("missing")).responses[0].error_code),
        case(Key::CreatePartitions, &[topic(Alter, "t")], 37, |c, t| c.call(&t.grow_to(1).with_timeout_ms(30_000)).results[0].error_code),
        case(Key::DeleteRecords, &[topic(Delete, "t")], 0, |c, t| c.call(&t.delete_before([(0, 0)])).topics[0].partitions[0].error_code),
        case(Key::DescribeTopicPartitions, &[topic(Describe, "missing")], 3, |c, _| c.call(&describe_partitions(&["missing"])).topics[0].error_code),
        case(Key::DescribeConfigs, &[topic(DescribeConfigs, "missing")], 3, |c, _| c.call(&Resource(2, "missing").describe(&[])).results[0].error_code),
        case(Key::DescribeConfigs, &[group(DescribeConfigs, "g")], 0, |c, _| c.call(&Resource(32, "g").describe(&[])).results[0].error_code),
        case(Key::DescribeConfigs, &[cluster(DescribeConfigs)], 0, |c, _| c.call(&Resource(4, "").describe(&[])).results[0].error_code),
        case(Key::AlterConfigs, &[topic(AlterConfigs, "t")], 0, |c, t| c.call(&t.resource().replace(&[])).responses[0].error_code),
        case(Key::IncrementalAlterConfigs, &[topic(AlterConfigs, "t")], 0, |c, t| c.call(&t.resource().edit(&["retention.ms"])).responses[0].error_code),
        case(Key::IncrementalAlterConfigs, &[cluster(AlterConfigs)], 0, |c, _| c.call(&Resource(4, "").edit(&["log.retention.ms"])).responses[0].error_code),
        case(Key::DescribeLogDirs, &[cluster(Describe)], 0, |c, _| c.call(&DescribeLogDirsRequest::default()).error_code),
        case(Key::DescribeQuorum, &[cluster(Describe)], 0, |c, _| c.call(&quorum_request()).error_code),
        case(Key::ElectLeaders, &[cluster(Alter)], 0, |c, t| c.call(&t.elect(PREFERRED, &[0])).error_code),
        case(Key::AlterPartitionReassignments, &[cluster(Alter)], 0, |c, t| c.call(&t.reassign(None)).error_code),
        case(Key::ListPartitionReassignments, &[cluster(Describe)], 0, |c, _| c.call(&ListPartitionReassignmentsRequest::default()).error_code),
        case(Key::AlterReplicaLogDirs, &[cluster(Alter)], 57, |c, t| c.call(&t.move_to("/nowhere")).results[0].partitions[0].error_code),
        case(Key::UnregisterBroker, &[cluster(Alter)], 102, |c, _| c.call(&unregister(99)).error_code),
        case(Key::AddRaftVoter, &[cluster(Alter)], 104, |c, _| c.call(&add_voter(9).with_cluster_id(Some(text("other"))).with_timeout_ms(30_000)).error_code),
        case(Key::RemoveRaftVoter, &[cluster(Alter)], 104, |c, _| c.call(&remove_voter(9).with_cluster_id(Some(text("other")))).error_code),
        case(Key::DescribeAcls, &[cluster(Describe)], 0, |c, _| c.call(&describe_acls_of("nobody")).error_code),
        case(Key::CreateAcls, &[cluster(Alter)], 0, |c, _| {
            c.call(&CreateAclsRequest::default().with_creations(vec![allow("nobody", (Read, Of::Group, "x"))])).results[0].error_code
        }),
        case(Key::DeleteAcls, &[cluster(Alter)], 0, |c, _| c.call(&delete_acls_of("nobody")).filter_results[0].error_code),
        case(Key::DescribeClientQuotas, &[cluster(DescribeConfigs)], 0, |c, _| c.call(&DescribeClientQuotasRequest::default()).error_code),
        case(Key::AlterClientQuotas, &[cluster(AlterConfigs)], 0, |c, _| c.call(&set_quota(&[("user", Some("nobody"))], "producer_byte_rate", None)).entries[0].error_code),
        case(Key::DescribeUserScramCredentials, &[cluster(Describe)], 0, |c, _| c.call(&DescribeUserScramCredentialsRequest::default()).error_code),
        case(Key::AlterUserScramCredentials, &[cluster(Alter)], 91, |c, _| c.call(&delete_password("nobody", ScramHash::Sha256)).results[0].error_code),
    ]
}

/// Returns the broker's address, and the broker if it is the test's own.
fn broker_for(users: &[String]) -> (String, Option<Broker>) {
    if let Ok(address) = std::env::var("LOGWHEEL_TEST_BROKER") {
        return (address, None);
    }
    let own = start_with_sasl(users, &[AUTHORIZER, FEW_OFFSET_PARTITIONS, FEW_STATE_PARTITIONS]);
    (own.address.clone(), Some(own))
}

#[test]
fn before_a_login_the_versions_are_asked_for_again_only_after_a_refusal() {
    // The frame is ApiVersions in version 999, with no client id and no body.
    const TOO_NEW: &[u8] = b"\0\0\0\x0b\0\x12\x03\xe7\0\0\0\x01\xff\xff\0";
    let (address, _own) = broker_for(&[]);
    let mut client = Client::without_api_versions(&address);
    for _ in 0..2 {
        client.write(TOO_NEW);
        assert_eq!(client.read_frame()[4..6], UnsupportedVersion.code().to_be_bytes());
    }
    assert_eq!(client.call_at(0, &ApiVersionsRequest::default()).error_code, 0);
    assert_eq!(client.call_at(1, &SaslHandshakeRequest::default().with_mechanism(text("PLAIN"))).error_code, 0);

    let answered = Client::connect(&address);
    answered.write(TOO_NEW);
    assert!(answered.is_closed());
}

#[test]
fn every_api_needs_a_login_and_exactly_its_rights() {
    let users = Vec::from_iter((0..USERS).map(|number| format!("u{number}")));
    let (address, _own) = broker_for(&users);
    let mut admin = logged_in(&address, "admin");
    let topic = admin.create("t", 1, &[]);
    retried(|| admin.coordinator_of("g")).unwrap();
    retried(|| commit_outcomes(&admin.call(&Member::outside("g").commit(&topic, [(0, 0)], "")))[0]).unwrap();
    admin.start_transactional("p", 60_000);
    retried(|| outcome(admin.call(&ListGroupsRequest::default()).error_code, ())).unwrap();
    retried(|| outcome(admin.call(&ListTransactionsRequest::default()).error_code, ())).unwrap();

    let cases =
        Vec::from_iter([cases_of_records(), cases_of_groups(), cases_of_administration()].into_iter().flatten());
    assert_eq!(SCHEMAS.iter().map(|api| api.key).find(|key| cases.iter().all(|case| case.key != *key)), None);
    let mut users = users.iter();
    let mut differences = Vec::new();
    for Case { key, needs, allowed, send } in cases {
        // This client has sent ApiVersions, which is answered only once before a login.
        let mut stranger = Client::connect(&address);
        let is_answered = catch_unwind(AssertUnwindSafe(|| send(&mut stranger, &topic))).is_ok();
        if is_answered != (key == ApiKey::SaslHandshake) {
            differences.push(format!("{key:?} before a login: answered {is_answered}"));
        }
        for lacking in needs.iter().map(Some).chain([None]) {
            let user = users.next().unwrap();
            let rights = Vec::from_iter(needs.iter().filter(|need| Some(*need) != lacking).map(|(right, _)| *right));
            admin.grant(user, &rights);
            wait_until(|| {
                admin.call(&describe_acls_of(user)).resources.iter().map(|found| found.acls.len()).sum::<usize>()
                    == rights.len()
            });
            let (code, expected) =
                (send(&mut logged_in(&address, user), &topic), lacking.map_or(allowed, |(_, code)| *code));
            if code != expected {
                differences.push(format!("{key:?} with {rights:?}: {code}, not {expected}"));
            }
        }
    }
    assert_eq!(differences, [""; 0]);
}
