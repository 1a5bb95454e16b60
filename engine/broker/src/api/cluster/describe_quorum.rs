//! DescribeQuorum (KIP-595): the metadata quorum, under the name that Kafka gives its log. Offsets count the log's entries.

use logwheel_cluster::{QuorumStatus, ReplicaStatus};
use logwheel_protocol::{
    ErrorCode,
    messages::{
        BrokerId, DescribeQuorumRequest, DescribeQuorumResponse, TopicName,
        describe_quorum_response::{Listener, Node, PartitionData, ReplicaState, TopicData},
    },
};
use uuid::Uuid;

use crate::{
    api::{authorization::Resource, context::RequestContext, fields::text},
    clock::now_ms,
};

const METADATA_TOPIC: &str = "__cluster_metadata";

pub(in crate::api) async fn handle(
    context: &RequestContext<'_>,
    request: DescribeQuorumRequest,
) -> DescribeQuorumResponse {
    let version = context.header.version;
    let reject = |code: ErrorCode| DescribeQuorumResponse::default().with_error_code(code.code());
    if let Err(code) = context.authorize(Resource::Cluster) {
        return reject(code);
    }
    let asked = request
        .topics
        .iter()
        .flat_map(|topic| topic.partitions.iter().map(|one| (topic.topic_name.as_str(), one.partition_index)));
    if !asked.eq([(METADATA_TOPIC, 0)]) {
        return reject(ErrorCode::UnknownTopicOrPartition);
    }
    let Some(status) = context.services.controller.quorum_status().await else {
        return reject(ErrorCode::RequestTimedOut);
    };
    let topic = TopicData::default().with_topic_name(TopicName(text(METADATA_TOPIC)));
    let voters = status.replicas.iter().filter(|replica| replica.is_voter);
    let nodes = if version >= 2 { voters.filter_map(node).collect() } else { Vec::new() };
    DescribeQuorumResponse::default()
        .with_topics(vec![topic.with_partitions(vec![describe(&status, version)])])
        .with_nodes(nodes)
}

fn describe(status: &QuorumStatus, version: i16) -> PartitionData {
    let state = |replica: &ReplicaStatus| {
        // The timestamps came with version 1 (KIP-836).
        let heard_ms = match replica.silent_for {
            Some(silence) if version >= 1 => now_ms() - silence.as_millis() as i64,
            _ => -1,
        };
        ReplicaState::default()
            .with_replica_id(BrokerId(replica.node))
            .with_replica_directory_id(if version >= 2 { replica.directory_id } else { Uuid::nil() })
            .with_log_end_offset(replica.log_end_offset as i64)
            .with_last_fetch_timestamp(heard_ms)
            .with_last_caught_up_timestamp(if replica.log_end_offset >= status.high_watermark { heard_ms } else { -1 })
    };
    let states =
        |are_voters| status.replicas.iter().filter(|replica| replica.is_voter == are_voters).map(state).collect();
    PartitionData::default()
        .with_leader_id(BrokerId(status.leader))
        .with_leader_epoch(status.term as i32)
        .with_high_watermark(status.high_watermark as i64)
        .with_current_voters(states(true))
        .with_observers(states(false))
}

fn node(voter: &ReplicaStatus) -> Option<Node> {
    let address = voter.address.as_ref()?;
    let listener =
        Listener::default().with_name(text("CONTROLLER")).with_host(text(&address.host)).with_port(address.port);
    Some(Node::default().with_node_id(BrokerId(voter.node)).with_listeners(vec![listener]))
}
