//! This target decodes a frame as the broker does, which must either succeed or return an error.

#![no_main]

mod memory_limit;

use bytes::Bytes;
use libfuzzer_sys::fuzz_target;
use logwheel_protocol::{
    Request,
    api::{ApiKey, SCHEMAS},
    fetch::FetchRequest,
    frame::RequestHeader,
    guard, messages,
    produce::ProduceRequest,
};

/// A decoder takes a request body and its version.
type Decoder = fn(Bytes, i16);

const DECODERS: &[(i16, Decoder)] = &[
    (ApiKey::Produce as i16, produce),
    (ApiKey::Fetch as i16, fetch),
    guarded::<messages::AddOffsetsToTxnRequest>(),
    guarded::<messages::AddPartitionsToTxnRequest>(),
    guarded::<messages::AlterClientQuotasRequest>(),
    guarded::<messages::AlterConfigsRequest>(),
    guarded::<messages::AlterUserScramCredentialsRequest>(),
    guarded::<messages::ApiVersionsRequest>(),
    guarded::<messages::ConsumerGroupDescribeRequest>(),
    guarded::<messages::ConsumerGroupHeartbeatRequest>(),
    guarded::<messages::CreateAclsRequest>(),
    guarded::<messages::CreatePartitionsRequest>(),
    guarded::<messages::CreateTopicsRequest>(),
    guarded::<messages::DeleteAclsRequest>(),
    guarded::<messages::DeleteGroupsRequest>(),
    guarded::<messages::DeleteRecordsRequest>(),
    guarded::<messages::DeleteTopicsRequest>(),
    guarded::<messages::DescribeAclsRequest>(),
    guarded::<messages::DescribeClientQuotasRequest>(),
    guarded::<messages::DescribeClusterRequest>(),
    guarded::<messages::DescribeConfigsRequest>(),
    guarded::<messages::DescribeGroupsRequest>(),
    guarded::<messages::DescribeLogDirsRequest>(),
    guarded::<messages::DescribeProducersRequest>(),
    guarded::<messages::DescribeQuorumRequest>(),
    guarded::<messages::DescribeTopicPartitionsRequest>(),
    guarded::<messages::DescribeTransactionsRequest>(),
    guarded::<messages::DescribeUserScramCredentialsRequest>(),
    guarded::<messages::ElectLeadersRequest>(),
    guarded::<messages::AlterPartitionReassignmentsRequest>(),
    guarded::<messages::ListPartitionReassignmentsRequest>(),
    guarded::<messages::AlterReplicaLogDirsRequest>(),
    guarded::<messages::UnregisterBrokerRequest>(),
    guarded::<messages::AddRaftVoterRequest>(),
    guarded::<messages::RemoveRaftVoterRequest>(),
    guarded::<messages::EndTxnRequest>(),
    guarded::<messages::FindCoordinatorRequest>(),
    guarded::<messages::HeartbeatRequest>(),
    guarded::<messages::IncrementalAlterConfigsRequest>(),
    guarded::<messages::InitProducerIdRequest>(),
    guarded::<messages::JoinGroupRequest>(),
    guarded::<messages::LeaveGroupRequest>(),
    guarded::<messages::ListGroupsRequest>(),
    guarded::<messages::ListOffsetsRequest>(),
    guarded::<messages::ListTransactionsRequest>(),
    guarded::<messages::MetadataRequest>(),
    guarded::<messages::OffsetCommitRequest>(),
    guarded::<messages::OffsetDeleteRequest>(),
    guarded::<messages::OffsetFetchRequest>(),
    guarded::<messages::OffsetForLeaderEpochRequest>(),
    guarded::<messages::SaslAuthenticateRequest>(),
    guarded::<messages::SaslHandshakeRequest>(),
    guarded::<messages::SyncGroupRequest>(),
    guarded::<messages::TxnOffsetCommitRequest>(),
    guarded::<messages::WriteTxnMarkersRequest>(),
];

// An API that has a schema but no decoder here fails the build, and so the lints.
const _: () = {
    let mut number = 0;
    while number < SCHEMAS.len() {
        decoder(SCHEMAS[number].key);
        number += 1;
    }
};

const fn decoder(key: ApiKey) -> Decoder {
    let mut number = 0;
    while DECODERS[number].0 != key as i16 {
        number += 1;
        assert!(number < DECODERS.len(), "an API in SCHEMAS is missing from DECODERS");
    }
    DECODERS[number].1
}

const fn guarded<R: Request>() -> (i16, Decoder) {
    (R::KEY, |body, version| drop(guard::decode::<R>(body, version)))
}

fn produce(body: Bytes, version: i16) {
    let Ok(request) = ProduceRequest::read(&body, version) else { return };
    assert_eq!(request.topics.iter().map(|(_, count)| count).sum::<usize>(), request.partitions.len());
    // The broker splits the records off the body one after another.
    let bounds = request.partitions.iter().flat_map(|partition| [partition.records.start, partition.records.end]);
    assert!(bounds.chain([body.len()]).is_sorted());
}

fn fetch(body: Bytes, version: i16) {
    let Ok(request) = FetchRequest::read(&body, version) else { return };
    assert_eq!(request.topics.iter().map(|(_, count)| count).sum::<usize>(), request.partitions.len());
}

fuzz_target!(|frame: &[u8]| {
    if let Ok(header) = RequestHeader::read(frame) {
        decoder(header.api.key)(Bytes::copy_from_slice(&frame[header.length..]), header.version);
    }
});
