//! Prints a topic's configs, and the state of its partitions.

use std::{fmt::Write, time::Duration};

use anyhow::Result;
use logwheel_client::{
    Admin, ClientError, ConfigResource, PartitionState, Reassignment, Reassignments, TopicPartition, config_source,
};
use logwheel_protocol::{
    ErrorCode,
    messages::{BrokerId, metadata_response::MetadataResponseTopic},
};
use logwheel_storage::encode_id;

use super::flags::Args;
use crate::output::{joined, warn};

/// The timeout is short, since topics are often described while the cluster has no controller.
const REASSIGNMENTS_TIMEOUT: Duration = Duration::from_secs(2);

/// Returns no reassignments if they cannot be listed, since the rest of a description does not depend on them.
pub fn reassignments(admin: &mut Admin) -> Reassignments {
    admin.reassignments_within(REASSIGNMENTS_TIMEOUT).unwrap_or_else(|error| {
        let is_usual =
            matches!(error, ClientError::Unsupported(_)) || error.code() == Some(ErrorCode::ClusterAuthorizationFailed);
        if !is_usual {
            warn(format_args!("reassignments are not shown: {error}"));
        }
        Reassignments::new()
    })
}

pub fn lines(
    admin: &mut Admin,
    args: &Args,
    name: &str,
    topic: MetadataResponseTopic,
    reassignments: &Reassignments,
) -> Result<String> {
    let configs = admin.describe_configs(ConfigResource { kind: ConfigResource::TOPIC, name })?;
    let partitions = admin.describe_partitions(name)?;
    let mut partitions = partitions.unwrap_or_else(|| topic.partitions.into_iter().map(Into::into).collect());
    partitions.sort_by_key(|partition| partition.index);
    let min_isr = configs.iter().find(|config| config.name.as_str() == "min.insync.replicas");
    let min_isr = min_isr.and_then(|config| config.value.as_ref()?.parse().ok()).unwrap_or(1);
    let overrides = configs.iter().filter(|config| config.config_source != config_source::DEFAULT);
    let overrides = overrides.map(|config| format!("{}={}", config.name, config.value.as_deref().unwrap_or("null")));
    let overrides = joined(overrides, ",");
    // The reassignments were listed a moment earlier, so one that no longer fits the replicas has ended.
    let reassignment = |partition: &PartitionState| {
        let listed = reassignments.get(&TopicPartition::new(name, partition.index));
        listed.filter(|listed| listed.replicas == partition.replica_ids())
    };
    let factor = |partition: &PartitionState| {
        reassignment(partition).map_or(partition.replicas.len(), |reassignment| reassignment.origin().len())
    };

    let is_filtered = args.unavailable_partitions
        || args.under_replicated_partitions
        || args.under_min_isr_partitions
        || args.at_min_isr_partitions;
    let mut out = String::new();
    if !(is_filtered || args.topics_with_overrides && overrides.is_empty()) {
        let id =
            if topic.topic_id.is_nil() { String::new() } else { format!("\tTopicId: {}", encode_id(topic.topic_id)) };
        let count = partitions.len();
        let factor = partitions.first().map_or(0, factor);
        writeln!(out, "Topic: {name}{id}\tPartitionCount: {count}\tReplicationFactor: {factor}\tConfigs: {overrides}")?;
    }
    if args.topics_with_overrides {
        return Ok(out);
    }
    let live = admin.brokers()?;
    for partition in &partitions {
        let is_led = live.contains(&partition.leader);
        let isr = partition.isr.len();
        if !is_filtered
            || args.unavailable_partitions && !is_led
            || args.under_replicated_partitions && isr < factor(partition)
            || args.under_min_isr_partitions && (!is_led || isr < min_isr)
            || args.at_min_isr_partitions && isr == min_isr
        {
            out += &partition_line(name, partition, is_led, reassignment(partition));
        }
    }
    Ok(out)
}

fn partition_line(
    topic: &str,
    partition: &PartitionState,
    is_led: bool,
    reassignment: Option<&Reassignment>,
) -> String {
    let ids = |brokers: &Vec<BrokerId>| joined(brokers.iter().map(|id| id.0), ",");
    let leader = if is_led { partition.leader.0.to_string() } else { "none".to_owned() };
    let index = partition.index;
    let replicas = ids(&partition.replicas);
    let isr = ids(&partition.isr);
    let [eligible, last_known] =
        partition.eligible.as_ref().map_or_else(|| ["N/A"; 2].map(str::to_owned), |lists| lists.each_ref().map(ids));
    let moving = reassignment.map_or_else(String::new, |Reassignment { adding, removing, .. }| {
        format!("\tAdding Replicas: {}\tRemoving Replicas: {}", joined(adding, ","), joined(removing, ","))
    });
    format!(
        "\tTopic: {topic}\tPartition: {index}\tLeader: {leader}\tReplicas: {replicas}\tIsr: {isr}{moving}\t\
         Elr: {eligible}\tLastKnownElr: {last_known}\n"
    )
}
