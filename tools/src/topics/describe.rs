//! A topic's settings, and the state of its partitions.

use std::fmt::Write;

use anyhow::Result;
use logwheel_load::Dialed;
use logwheel_protocol::messages::{
    BrokerId, DescribeTopicPartitionsRequest,
    describe_topic_partitions_request::{Cursor, TopicRequest},
    metadata_response::{MetadataResponsePartition, MetadataResponseTopic},
};
use logwheel_storage::encode_id;

use super::Args;
use crate::{
    client::{Cluster, Resource, To, check, source, text},
    output::joined,
};

struct PartitionState {
    index: i32,
    leader: BrokerId,
    replicas: Vec<BrokerId>,
    in_sync: Vec<BrokerId>,
    /// The replicas that may become leader, and those last known to. Older brokers do not tell.
    eligible: Option<[Vec<BrokerId>; 2]>,
}

impl From<MetadataResponsePartition> for PartitionState {
    fn from(partition: MetadataResponsePartition) -> Self {
        let (replicas, in_sync) = (partition.replica_nodes, partition.isr_nodes);
        Self { index: partition.partition_index, leader: partition.leader_id, replicas, in_sync, eligible: None }
    }
}

pub fn lines(cluster: &mut Cluster, args: &Args, name: &str, topic: MetadataResponseTopic) -> Result<String> {
    let settings = cluster.ask(To::Any, |broker| Resource { kind: Resource::TOPIC, name }.settings(broker))?;
    let partitions = cluster.ask(To::Any, |broker| describe_partitions(broker, name))?;
    let mut partitions = partitions.unwrap_or_else(|| topic.partitions.into_iter().map(Into::into).collect());
    partitions.sort_by_key(|partition| partition.index);
    let min_in_sync = settings.iter().find(|setting| setting.name.as_str() == "min.insync.replicas");
    let min_in_sync = min_in_sync.and_then(|setting| setting.value.as_ref()?.parse().ok()).unwrap_or(1);
    let overrides = settings.iter().filter(|setting| setting.config_source != source::DEFAULT);
    let overrides = overrides.map(|setting| format!("{}={}", setting.name, setting.value.as_deref().unwrap_or("null")));
    let overrides = joined(overrides, ",");

    let is_filtered = args.unavailable_partitions
        || args.under_replicated_partitions
        || args.under_min_isr_partitions
        || args.at_min_isr_partitions;
    let mut out = String::new();
    if !(is_filtered || args.topics_with_overrides && overrides.is_empty()) {
        let id =
            if topic.topic_id.is_nil() { String::new() } else { format!("\tTopicId: {}", encode_id(topic.topic_id)) };
        let (count, factor) = (partitions.len(), partitions.first().map_or(0, |first| first.replicas.len()));
        writeln!(out, "Topic: {name}{id}\tPartitionCount: {count}\tReplicationFactor: {factor}\tConfigs: {overrides}")?;
    }
    let live = cluster.brokers()?;
    for partition in partitions.iter().filter(|_| !args.topics_with_overrides) {
        let (is_led, in_sync) = (live.contains(&partition.leader), partition.in_sync.len());
        if !is_filtered
            || args.unavailable_partitions && !is_led
            || args.under_replicated_partitions && in_sync < partition.replicas.len()
            || args.under_min_isr_partitions && (!is_led || in_sync < min_in_sync)
            || args.at_min_isr_partitions && in_sync == min_in_sync
        {
            out += &partition_line(name, partition, is_led);
        }
    }
    Ok(out)
}

fn partition_line(topic: &str, partition: &PartitionState, is_led: bool) -> String {
    let ids = |brokers: &Vec<BrokerId>| joined(brokers.iter().map(|id| id.0), ",");
    let leader = if is_led { partition.leader.0.to_string() } else { "none".to_owned() };
    let (index, replicas, in_sync) = (partition.index, ids(&partition.replicas), ids(&partition.in_sync));
    let [eligible, last_known] =
        partition.eligible.as_ref().map_or_else(|| ["N/A"; 2].map(str::to_owned), |lists| lists.each_ref().map(ids));
    format!(
        "\tTopic: {topic}\tPartition: {index}\tLeader: {leader}\tReplicas: {replicas}\tIsr: {in_sync}\t\
         Elr: {eligible}\tLastKnownElr: {last_known}\n"
    )
}

/// `None` if the broker is too old for this call.
fn describe_partitions(broker: &mut Dialed, name: &str) -> Result<Option<Vec<PartitionState>>> {
    if broker.session.version::<DescribeTopicPartitionsRequest>().is_err() {
        return Ok(None);
    }
    let topics = vec![TopicRequest::default().with_name(text(name))];
    let (mut request, mut partitions) = (DescribeTopicPartitionsRequest::default().with_topics(topics), Vec::new());
    loop {
        let page = broker.call(&request)?;
        for topic in page.topics {
            check(topic.error_code, None, format_args!("describe topic '{name}'"))?;
            partitions.extend(topic.partitions.into_iter().map(|partition| PartitionState {
                index: partition.partition_index,
                leader: partition.leader_id,
                replicas: partition.replica_nodes,
                in_sync: partition.isr_nodes,
                eligible: Some(
                    [partition.eligible_leader_replicas, partition.last_known_elr].map(Option::unwrap_or_default),
                ),
            }));
        }
        let Some(next) = page.next_cursor else { return Ok(Some(partitions)) };
        request.cursor =
            Some(Cursor::default().with_topic_name(next.topic_name).with_partition_index(next.partition_index));
    }
}
