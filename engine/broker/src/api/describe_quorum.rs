//! DescribeQuorum: the metadata quorum, under the name that Kafka gives its log. Offsets count the log's entries.

use std::time::Duration;

use logwheel_cluster::{Address, NodeId, QuorumStatus, ReplicaStatus};
use logwheel_protocol::{
    ErrorCode,
    messages::{
        BrokerId, DescribeQuorumRequest, DescribeQuorumResponse, TopicName,
        describe_quorum_response::{Listener, Node, PartitionData, ReplicaState, TopicData},
    },
};

use super::{Context, text};
use crate::now_ms;

const METADATA_TOPIC: &str = "__cluster_metadata";
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) async fn handle(context: &Context, request: DescribeQuorumRequest, version: i16) -> DescribeQuorumResponse {
    let refuse = |code: ErrorCode| DescribeQuorumResponse::default().with_error_code(code.code());
    let asked = request
        .topics
        .iter()
        .flat_map(|topic| topic.partitions.iter().map(|one| (topic.topic_name.as_str(), one.partition_index)));
    if !asked.eq([(METADATA_TOPIC, 0)]) {
        return refuse(ErrorCode::UnknownTopicOrPartition);
    }
    let Some(status) = context.shard.quorum.status(PATIENCE).await else { return refuse(ErrorCode::RequestTimedOut) };
    let topic = TopicData::default().with_topic_name(TopicName(text(METADATA_TOPIC)));
    let nodes = context.shard.config.cluster.voters.iter().filter(|_| version >= 2).map(node);
    DescribeQuorumResponse::default()
        .with_topics(vec![topic.with_partitions(vec![describe(&status, version)])])
        .with_nodes(nodes.collect())
}

fn describe(status: &QuorumStatus, version: i16) -> PartitionData {
    let state = |replica: &ReplicaStatus| {
        let heard_ms =
            replica.silent_for.filter(|_| version >= 1).map_or(-1, |silence| now_ms() - silence.as_millis() as i64);
        ReplicaState::default()
            .with_replica_id(BrokerId(replica.node))
            .with_log_end_offset(replica.end as i64)
            .with_last_fetch_timestamp(heard_ms)
            .with_last_caught_up_timestamp(if replica.end >= status.committed { heard_ms } else { -1 })
    };
    let states =
        |are_voters| status.replicas.iter().filter(|replica| replica.is_voter == are_voters).map(state).collect();
    PartitionData::default()
        .with_leader_id(BrokerId(status.leader))
        .with_leader_epoch(status.term as i32)
        .with_high_watermark(status.committed as i64)
        .with_current_voters(states(true))
        .with_observers(states(false))
}

fn node((id, address): (&NodeId, &Address)) -> Node {
    let listener =
        Listener::default().with_name(text("CONTROLLER")).with_host(text(&address.host)).with_port(address.port);
    Node::default().with_node_id(BrokerId(*id)).with_listeners(vec![listener])
}
