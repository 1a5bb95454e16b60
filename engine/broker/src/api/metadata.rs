//! Metadata: the brokers, and the topics asked for. A missing topic is created if both sides allow it, and unlike in
//! Kafka it is ready in the same reply.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use logwheel_cluster::{Image, NodeId, Topic, check_topic_name};
use logwheel_protocol::{
    ErrorCode, TopicRef,
    messages::{
        BrokerId, MetadataRequest, MetadataResponse, TopicName,
        create_topics_request::CreatableTopic,
        metadata_request::MetadataRequestTopic,
        metadata_response::{MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic},
    },
};
use logwheel_storage::encode_id;

use super::{
    ALL_CLUSTER_OPERATIONS, ALL_TOPIC_OPERATIONS, Context, broker_ids, create_topics, is_internal, offline_replicas,
    text,
};
use crate::{catalog::Catalog, config::Address, shard::Shard};

/// librdkafka asks every second while a leader is down.
const FAREWELL: Duration = Duration::from_secs(3);

pub(super) async fn handle(context: &Context, request: MetadataRequest, version: i16) -> MetadataResponse {
    let shard = context.shard;
    // Version 0 has no null, and takes an empty list for all topics.
    let mut asked = request.topics.filter(|topics| version > 0 || !topics.is_empty());
    let mut failures = HashMap::new();
    if let Some(asked) = &mut asked {
        let mut seen = HashSet::new();
        asked.retain(|topic| seen.insert((topic.topic_id, topic.name.clone().filter(|_| topic.topic_id.is_nil()))));
        if request.allow_auto_topic_creation && shard.config.auto_create_topics {
            failures = create_missing(shard, asked).await;
        }
    }

    let catalog = shard.catalog();
    let find = |asked: MetadataRequestTopic| {
        let name = asked.name.clone().unwrap_or_default();
        let by_id = !asked.topic_id.is_nil();
        match catalog.topic(if by_id { TopicRef::Id(asked.topic_id) } else { TopicRef::Name(&name) }) {
            Ok(hosted) => describe(&catalog.image, &hosted.topic, version),
            Err(unknown) => {
                let invalid = check_topic_name(&name).err().filter(|_| !by_id).map(|rejection| rejection.code);
                let error = invalid.or(failures.get(&name).copied()).unwrap_or(unknown);
                MetadataResponseTopic::default()
                    .with_name(if by_id && version >= 12 { None } else { Some(name) })
                    .with_topic_id(asked.topic_id)
                    .with_error_code(error.code())
            }
        }
    };
    let names_topics = asked.as_ref().is_some_and(|asked| !asked.is_empty());
    let mut topics: Vec<_> = match asked {
        Some(asked) => asked.into_iter().map(find).collect(),
        None => catalog.image.topics.values().map(|topic| describe(&catalog.image, topic, version)).collect(),
    };
    if request.include_topic_authorized_operations {
        topics.iter_mut().for_each(|topic| topic.topic_authorized_operations = ALL_TOPIC_OPERATIONS);
    }

    let departed = departed_brokers(context, &catalog).filter(|_| names_topics);
    let brokers = context.brokers(&catalog.image).chain(departed).map(|(node, address)| {
        MetadataResponseBroker::default()
            .with_node_id(node)
            .with_host(text(&address.host))
            .with_port(address.port.into())
    });
    let mut response = MetadataResponse::default()
        .with_brokers(brokers.collect())
        .with_cluster_id(Some(text(&encode_id(catalog.image.cluster_id))))
        .with_controller_id(context.controller(&catalog.image))
        .with_topics(topics);
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = ALL_CLUSTER_OPERATIONS;
    }
    response
}

/// Those that have just been fenced, and that this connection still knows. They are listed once more, because librdkafka drops a
/// partition's new leader, for a second, if the old one leaves the list in the same reply.
fn departed_brokers<'a>(context: &'a Context, catalog: &'a Catalog) -> impl Iterator<Item = (BrokerId, &'a Address)> {
    let image = &catalog.image;
    let is_recent = |node: &NodeId| catalog.fenced_at.get(node).is_some_and(|time| time.elapsed() < FAREWELL);
    let listed = context.listed_brokers.replace(catalog.active_nodes());
    let departed = listed.into_iter().filter(is_recent).filter(|node| context.address_of(image, *node).is_none());
    departed.filter_map(|node| {
        Some((BrokerId(node), image.brokers.get(&node)?.registration.listeners.get(context.listener)?))
    })
}

/// Returns why each topic that is still missing could not be created.
async fn create_missing(shard: &'static Shard, asked: &[MetadataRequestTopic]) -> HashMap<TopicName, ErrorCode> {
    let catalog = shard.catalog();
    let names = asked.iter().filter(|topic| topic.topic_id.is_nil()).filter_map(|topic| topic.name.clone());
    let with_defaults = |name: TopicName| {
        if is_internal(&name) {
            return create_topics::offsets_topic(shard);
        }
        CreatableTopic::default().with_name(name).with_num_partitions(-1).with_replication_factor(-1)
    };
    let missing: Vec<_> =
        names.filter(|name| catalog.topic(TopicRef::Name(name)).is_err()).map(with_defaults).collect();
    let results = create_topics::create(shard, &missing, false).await;
    let failures =
        missing.into_iter().zip(results).filter_map(|(topic, result)| Some((topic.name, result.err()?.code)));
    // To a client, a topic that may yet be made is simply not there.
    failures.filter(|(_, code)| *code != ErrorCode::RequestTimedOut).collect()
}

fn describe(image: &Image, topic: &Topic, version: i16) -> MetadataResponseTopic {
    let partitions = topic.partitions.iter().zip(0..).map(|(partition, index)| {
        MetadataResponsePartition::default()
            .with_partition_index(index)
            .with_error_code(if partition.leader.is_some() { 0 } else { ErrorCode::LeaderNotAvailable.code() })
            .with_leader_id(BrokerId(partition.leader.unwrap_or(-1)))
            .with_leader_epoch(partition.leader_epoch)
            .with_replica_nodes(broker_ids(&partition.replicas))
            .with_isr_nodes(broker_ids(&partition.in_sync))
            .with_offline_replicas(if version >= 5 { offline_replicas(image, partition) } else { Vec::new() })
    });
    MetadataResponseTopic::default()
        .with_name(Some(TopicName(text(&topic.name))))
        .with_topic_id(topic.id)
        .with_is_internal(is_internal(&topic.name))
        .with_partitions(partitions.collect())
}
