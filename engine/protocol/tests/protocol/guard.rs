//! These tests decode every request at every version: whole, truncated, and with false array lengths.

use bytes::Bytes;
use logwheel_protocol::{
    Malformed,
    api::{ApiKey, SCHEMAS},
    fetch,
    guard::{MAX_ELEMENTS, decode},
    messages::*,
    produce,
};

use crate::samples::{Sample, encode, generators_for};

/// Runs `$guarded::<R>()` or `$own_reader::<R>(reader)` for each API that has a schema, and fails on one that it does
/// not know.
macro_rules! for_each_api {
    ($guarded:ident, $own_reader:ident) => {
        for api in SCHEMAS {
            match api.key {
                ApiKey::Produce => {
                    $own_reader::<ProduceRequest>(|body, version| produce::ProduceRequest::read(&body, version).is_ok())
                }
                ApiKey::Fetch => {
                    $own_reader::<FetchRequest>(|body, version| fetch::FetchRequest::read(&body, version).is_ok())
                }
                ApiKey::ListOffsets => $guarded::<ListOffsetsRequest>(),
                ApiKey::Metadata => $guarded::<MetadataRequest>(),
                ApiKey::FindCoordinator => $guarded::<FindCoordinatorRequest>(),
                ApiKey::ApiVersions => $guarded::<ApiVersionsRequest>(),
                ApiKey::CreateTopics => $guarded::<CreateTopicsRequest>(),
                ApiKey::DeleteTopics => $guarded::<DeleteTopicsRequest>(),
                ApiKey::InitProducerId => $guarded::<InitProducerIdRequest>(),
                ApiKey::DeleteRecords => $guarded::<DeleteRecordsRequest>(),
                ApiKey::OffsetForLeaderEpoch => $guarded::<OffsetForLeaderEpochRequest>(),
                ApiKey::DescribeConfigs => $guarded::<DescribeConfigsRequest>(),
                ApiKey::AlterConfigs => $guarded::<AlterConfigsRequest>(),
                ApiKey::DescribeLogDirs => $guarded::<DescribeLogDirsRequest>(),
                ApiKey::CreatePartitions => $guarded::<CreatePartitionsRequest>(),
                ApiKey::IncrementalAlterConfigs => $guarded::<IncrementalAlterConfigsRequest>(),
                ApiKey::DescribeCluster => $guarded::<DescribeClusterRequest>(),
                ApiKey::DescribeTopicPartitions => $guarded::<DescribeTopicPartitionsRequest>(),
                ApiKey::OffsetCommit => $guarded::<OffsetCommitRequest>(),
                ApiKey::OffsetFetch => $guarded::<OffsetFetchRequest>(),
                ApiKey::JoinGroup => $guarded::<JoinGroupRequest>(),
                ApiKey::Heartbeat => $guarded::<HeartbeatRequest>(),
                ApiKey::LeaveGroup => $guarded::<LeaveGroupRequest>(),
                ApiKey::SyncGroup => $guarded::<SyncGroupRequest>(),
                ApiKey::DescribeGroups => $guarded::<DescribeGroupsRequest>(),
                ApiKey::ListGroups => $guarded::<ListGroupsRequest>(),
                ApiKey::DeleteGroups => $guarded::<DeleteGroupsRequest>(),
                ApiKey::OffsetDelete => $guarded::<OffsetDeleteRequest>(),
                ApiKey::ElectLeaders => $guarded::<ElectLeadersRequest>(),
                ApiKey::DescribeQuorum => $guarded::<DescribeQuorumRequest>(),
                ApiKey::AddPartitionsToTxn => $guarded::<AddPartitionsToTxnRequest>(),
                ApiKey::AddOffsetsToTxn => $guarded::<AddOffsetsToTxnRequest>(),
                ApiKey::EndTxn => $guarded::<EndTxnRequest>(),
                ApiKey::WriteTxnMarkers => $guarded::<WriteTxnMarkersRequest>(),
                ApiKey::TxnOffsetCommit => $guarded::<TxnOffsetCommitRequest>(),
                ApiKey::DescribeProducers => $guarded::<DescribeProducersRequest>(),
                ApiKey::DescribeTransactions => $guarded::<DescribeTransactionsRequest>(),
                ApiKey::ListTransactions => $guarded::<ListTransactionsRequest>(),
                ApiKey::ConsumerGroupHeartbeat => $guarded::<ConsumerGroupHeartbeatRequest>(),
                ApiKey::ConsumerGroupDescribe => $guarded::<ConsumerGroupDescribeRequest>(),
                ApiKey::SaslHandshake => $guarded::<SaslHandshakeRequest>(),
                ApiKey::SaslAuthenticate => $guarded::<SaslAuthenticateRequest>(),
                ApiKey::DescribeAcls => $guarded::<DescribeAclsRequest>(),
                ApiKey::CreateAcls => $guarded::<CreateAclsRequest>(),
                ApiKey::DeleteAcls => $guarded::<DeleteAclsRequest>(),
                ApiKey::DescribeClientQuotas => $guarded::<DescribeClientQuotasRequest>(),
                ApiKey::AlterClientQuotas => $guarded::<AlterClientQuotasRequest>(),
                ApiKey::DescribeUserScramCredentials => $guarded::<DescribeUserScramCredentialsRequest>(),
                ApiKey::AlterUserScramCredentials => $guarded::<AlterUserScramCredentialsRequest>(),
                ApiKey::AlterPartitionReassignments => $guarded::<AlterPartitionReassignmentsRequest>(),
                ApiKey::ListPartitionReassignments => $guarded::<ListPartitionReassignmentsRequest>(),
                ApiKey::AlterReplicaLogDirs => $guarded::<AlterReplicaLogDirsRequest>(),
                ApiKey::UnregisterBroker => $guarded::<UnregisterBrokerRequest>(),
                ApiKey::AddRaftVoter => $guarded::<AddRaftVoterRequest>(),
                ApiKey::RemoveRaftVoter => $guarded::<RemoveRaftVoterRequest>(),
                other => panic!("{other:?} has a schema and no samples"),
            }
        }
    };
}

/// Such a function returns whether a request body of some version is accepted.
type Accepts = fn(Bytes, i16) -> bool;

#[test]
fn what_the_encoder_writes_is_accepted_and_decodes_to_an_equal_request() {
    fn guarded<R: Sample>() {
        for random in generators_for::<R>(50) {
            let request = R::sample(&random);
            assert_eq!(decode(encode(&request, random.version), random.version), Ok(request), "v{}", random.version);
        }
    }
    fn own_reader<R: Sample>(accepts: Accepts) {
        for random in generators_for::<R>(50) {
            assert!(
                accepts(encode(&R::sample(&random), random.version), random.version),
                "{} v{}",
                R::KEY,
                random.version
            );
        }
    }
    for_each_api!(guarded, own_reader);
}

#[test]
fn a_request_that_is_truncated_anywhere_is_rejected() {
    fn guarded<R: Sample>() {
        for random in generators_for::<R>(8) {
            let body = encode(&R::sample(&random), random.version);
            for length in 0..body.len() {
                assert_eq!(decode::<R>(body.slice(..length), random.version), Err(Malformed::Truncated));
            }
        }
    }
    fn own_reader<R: Sample>(accepts: Accepts) {
        for random in generators_for::<R>(8) {
            let body = encode(&R::sample(&random), random.version);
            let shortest = (0..=body.len()).find(|length| accepts(body.slice(..*length), random.version));
            assert_eq!(shortest, Some(body.len()), "{} v{}", R::KEY, random.version);
        }
    }
    for_each_api!(guarded, own_reader);
}

#[test]
fn a_huge_count_at_any_position_allocates_nothing_out_of_proportion() {
    /// These are the largest lengths and some just within the limit on elements, in classic and in compact form.
    const COUNTS: [&[u8]; 5] = [
        &[0x7f, 0xff, 0xff, 0xff],
        &[0, 3, 0, 0],
        &[0xff, 0xff, 0xff, 0xff, 0x0f],
        &[0xff, 0xff, 0xff, 0xff, 0x07],
        &[0x80, 0x80, 0x0c],
    ];
    fn guarded<R: Sample>() {
        any_reader::<R>(|body, version| decode::<R>(body, version).is_ok());
    }
    fn any_reader<R: Sample>(accepts: Accepts) {
        for random in generators_for::<R>(3) {
            let body = encode(&R::sample(&random), random.version);
            for (position, count) in (0..body.len()).flat_map(|position| COUNTS.map(|count| (position, count))) {
                let replaced = if count.len() == 4 { 4 } else { 1 };
                let after = body.get(position + replaced..).unwrap_or_default();
                let forged = Bytes::from([&body[..position], count, after].concat());
                let peak = allocation_counter::measure(|| _ = accepts(forged.clone(), random.version)).bytes_max;
                let limit = (16 << 10) + 128 * forged.len() as u64;
                assert!(peak <= limit, "API {} v{} took {peak} bytes for {forged:?}", R::KEY, random.version);
            }
        }
    }
    for_each_api!(guarded, any_reader);
}

#[test]
fn elements_are_capped_even_when_their_bytes_are_there() {
    let with_keys = |count| {
        let request = FindCoordinatorRequest::default().with_coordinator_keys(vec!["".into(); count]);
        decode(encode(&request, 4), 4).map(|request: FindCoordinatorRequest| request.coordinator_keys.len())
    };
    assert_eq!(with_keys(MAX_ELEMENTS), Ok(MAX_ELEMENTS));
    assert_eq!(with_keys(MAX_ELEMENTS + 1), Err(Malformed::TooManyElements));
}
