//! Metadata: the brokers, and the topics asked for. A missing topic is created if both sides allow it (KIP-361). As in Kafka,
//! that happens in the background, and the response calls the topic unknown.

use std::{collections::HashSet, time::Duration};

use logwheel_cluster::{Address, MetadataImage, NodeId, Topic, check_topic_name};
use logwheel_protocol::{
    ErrorCode, TopicRef,
    messages::{
        BrokerId, MetadataRequest, MetadataResponse, TopicName,
        metadata_request::MetadataRequestTopic,
        metadata_response::{MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic},
    },
};
use logwheel_runtime::timeout;
use logwheel_security::acl::Operation;

use super::{
    authorization::Resource,
    auto_topic_creation::create_in_background,
    context::RequestContext,
    fields::{broker_ids, is_internal, offline_replicas, text},
};
use crate::metadata::MetadataCache;

/// librdkafka asks every second while a leader is down, so this covers its next request.
const FENCED_BROKER_GRACE_PERIOD: Duration = Duration::from_secs(3);
/// A client uses a topic as soon as it hears of it. Most new topics open within this, which spares the client an error.
const OPENING_WAIT_TIMEOUT: Duration = Duration::from_millis(100);

pub(super) async fn handle(context: &RequestContext<'_>, request: MetadataRequest) -> MetadataResponse {
    let version = context.header.version;
    let services = context.services;
    // Version 0 has no null, and takes an empty list for all topics.
    let mut asked = request.topics.filter(|topics| version > 0 || !topics.is_empty());
    if let Some(asked) = &mut asked {
        let mut seen = HashSet::new();
        asked.retain(|topic| {
            seen.insert((topic.topic_id, if topic.topic_id.is_nil() { topic.name.clone() } else { None }))
        });
        let opened = async {
            for name in asked.iter().filter_map(|topic| topic.name.as_ref()) {
                services.replicas.log_dirs.opening.until_finished(name).await;
            }
        };
        timeout(OPENING_WAIT_TIMEOUT, opened).await;
    }

    let cache = services.metadata.cache();
    let may_create = request.allow_auto_topic_creation && services.config.auto_create_topics;
    let mut to_create = Vec::new();
    let with_operations = |described: MetadataResponseTopic, name: &str| {
        if request.include_topic_authorized_operations {
            described.with_topic_authorized_operations(context.authorized_operations(Resource::Topic(name)))
        } else {
            described
        }
    };
    let found = |topic: &Topic| with_operations(describe(&cache.image, topic, version), &topic.name);
    let find = |asked: MetadataRequestTopic| {
        let name = asked.name.unwrap_or_default();
        let by_id = !asked.topic_id.is_nil();
        let mut error = match context
            .authorized_topic(&cache, if by_id { TopicRef::Id(asked.topic_id) } else { TopicRef::Name(&name) })
        {
            Ok(cached) => return found(&cached.topic),
            Err(error) => error,
        };
        if error == ErrorCode::UnknownTopicOrPartition {
            match check_topic_name(&name) {
                Err(rejection) => error = rejection.code,
                Ok(()) if !may_create => {}
                Ok(()) => match authorize_creation(context, &name) {
                    Ok(()) => to_create.push(name.clone()),
                    Err(refusal) => error = refusal,
                },
            }
        }
        let mut missing = MetadataResponseTopic::default().with_topic_id(asked.topic_id).with_error_code(error.code());
        if !by_id && error != ErrorCode::TopicAuthorizationFailed {
            missing = with_operations(missing, &name);
        }
        missing.with_name(if by_id && version >= 12 { None } else { Some(name) })
    };
    let names_topics = asked.as_ref().is_some_and(|asked| !asked.is_empty());
    let topics: Vec<_> = match asked {
        Some(asked) => asked.into_iter().map(find).collect(),
        None => {
            let visible =
                cache.image.topics.values().filter(|topic| context.is_authorized(Resource::Topic(&topic.name)));
            visible.map(|topic| found(topic)).collect()
        }
    };
    create_in_background(services, to_create.iter().map(|name| name.as_str()));

    let previously_listed = context.client.listed_brokers.replace(cache.active_nodes());
    let mut brokers: Vec<_> = context.brokers(&cache.image).collect();
    if names_topics {
        brokers.extend(recently_fenced(context, &cache, previously_listed));
    }
    let brokers = brokers.into_iter().map(|(node, address)| {
        MetadataResponseBroker::default()
            .with_node_id(node)
            .with_host(text(&address.host))
            .with_port(address.port.into())
            .with_rack(cache.image.rack_of(node.0).map(text))
    });
    let mut response = MetadataResponse::default()
        .with_brokers(brokers.collect())
        .with_cluster_id(Some(text(&context.services.config.cluster_id_text(&cache.image))))
        .with_controller_id(context.controller_id(&cache.image))
        .with_topics(topics);
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = context.authorized_operations(Resource::Cluster);
    }
    response
}

/// Returns the brokers that have just been fenced and that this connection still knows. They are listed once more, because
/// librdkafka drops a partition's new leader, for a second, if the old one leaves the list in the same response.
fn recently_fenced<'a>(
    context: &'a RequestContext<'a>,
    cache: &'a MetadataCache,
    listed: Vec<NodeId>,
) -> impl Iterator<Item = (BrokerId, &'a Address)> {
    let image = &cache.image;
    let is_recent =
        |node: &NodeId| cache.fenced_at.get(node).is_some_and(|time| time.elapsed() < FENCED_BROKER_GRACE_PERIOD);
    let fenced = listed.into_iter().filter(is_recent).filter(|node| context.address_of(image, *node).is_none());
    fenced.filter_map(|node| {
        Some((BrokerId(node), image.brokers.get(&node)?.registration.listeners.get(context.client.listener)?))
    })
}

fn authorize_creation(context: &RequestContext<'_>, name: &str) -> Result<(), ErrorCode> {
    if context.may(Operation::Create, Resource::Cluster) {
        Ok(())
    } else {
        context.authorize_to(Operation::Create, Resource::Topic(name))
    }
}

fn describe(image: &MetadataImage, topic: &Topic, version: i16) -> MetadataResponseTopic {
    let partitions = topic.partitions.iter().zip(0..).map(|(partition, index)| {
        MetadataResponsePartition::default()
            .with_partition_index(index)
            .with_error_code(if partition.leader.is_some() { 0 } else { ErrorCode::LeaderNotAvailable.code() })
            .with_leader_id(BrokerId(partition.leader.unwrap_or(-1)))
            .with_leader_epoch(partition.leader_epoch)
            .with_replica_nodes(broker_ids(&partition.replicas))
            .with_isr_nodes(broker_ids(&partition.isr))
            .with_offline_replicas(if version >= 5 { offline_replicas(image, partition) } else { Vec::new() })
    });
    MetadataResponseTopic::default()
        .with_name(Some(TopicName(text(&topic.name))))
        .with_topic_id(topic.id)
        .with_is_internal(is_internal(&topic.name))
        .with_partitions(partitions.collect())
}
