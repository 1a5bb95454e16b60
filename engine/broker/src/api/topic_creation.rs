//! Checks and creates topics, for CreateTopics and for the requests that create one on demand.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use logwheel_cluster::{
    Command, MetadataImage, PartitionState, Rejection, ReplicaPlacer, Topic, check_assignment, check_topic_configs,
    check_topic_name,
};
use logwheel_protocol::{
    ErrorCode,
    messages::{
        TopicName,
        create_topics_request::{CreatableTopic, CreatableTopicConfig},
    },
};
use logwheel_runtime::timeout;
use logwheel_transactions::TRANSACTION_STATE_TOPIC;
use uuid::Uuid;

use super::{
    admin,
    context::Services,
    fields::{repeated, text},
};
use crate::config::{BrokerConfig, InternalTopicConfig, accept_value, topic_key};

const MAX_PARTITIONS_PER_REQUEST: usize = 10_000;
const NEW_CLUSTER_TIMEOUT: Duration = Duration::from_secs(1);
/// A request gives this for a partition count or replication factor that the broker should choose (KIP-464).
const USE_DEFAULT: i32 = -1;

pub(super) async fn create(
    services: &Services,
    asked: &[CreatableTopic],
    validate_only: bool,
) -> Vec<Result<Command, Rejection>> {
    // The nodes of a new cluster come up within moments of each other, and its first topic should be spread over all.
    if !asked.is_empty() && services.metadata.cache().image.topics.is_empty() {
        let all_are_up = services
            .metadata
            .until(|cache| cache.image.active_brokers().count() >= services.config.expected_broker_count(&cache.image));
        timeout(NEW_CLUSTER_TIMEOUT, all_are_up).await;
    }
    let image = services.metadata.cache().image.clone();
    let repeated = repeated(asked.iter().map(|topic| &topic.name));
    let mut limit = PartitionLimit::default();
    let mut placer = ReplicaPlacer::new(&image);
    let plan = |topic: &CreatableTopic| {
        if repeated.contains(&topic.name) {
            return Err(Rejection::new(ErrorCode::InvalidRequest, "Duplicate topic name."));
        }
        plan(topic, services.config, &image, &mut placer, &mut limit).map(Command::CreateTopic)
    };
    let results = admin::submit(services, asked.iter().map(plan).collect(), validate_only).await;
    for internal in services.config.internal_topics() {
        if let Some(topic) = services.metadata.cache().image.topics.get(internal.name)
            && !image.topics.contains_key(internal.name)
            && let factor = topic.partitions[0].replicas.len()
            && factor < internal.replication_factor as usize
            && !services.config.cluster.is_single_node()
        {
            tracing::warn!(
                "{} has only {factor} replica(s), and gets more only by a reassignment, as with logwheel cluster rebalance --replication-factor",
                internal.name
            );
        }
    }
    results
}

/// An error says why there is no topic yet.
pub(super) async fn create_internal_topic_if_missing(
    services: &Services,
    topic: &InternalTopicConfig,
) -> Result<(), String> {
    static WARNED_OF: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    if services.metadata.with_cache(|cache| cache.image.topics.contains_key(topic.name)) {
        return Ok(());
    }
    let topics = [internal_topic(services, topic)];
    let created = services.controller.unless_quorum_is_unavailable(create(services, &topics, false)).await;
    match created.ok_or("The metadata quorum does not answer.")?.remove(0) {
        Err(rejection) if rejection.code != ErrorCode::TopicAlreadyExists => {
            let problem = format!(
                "Coordinators wait for {}, see {}. {}",
                topic.name, topic.replication_factor_key, rejection.message
            );
            if WARNED_OF.lock().unwrap().insert(topic.name) {
                tracing::warn!("{problem}");
            }
            Err(problem)
        }
        _ => Ok(()),
    }
}

pub(super) fn internal_topic(services: &Services, topic: &InternalTopicConfig) -> CreatableTopic {
    let factor = services.config.internal_replication_factor(topic, &services.metadata.cache().image);
    let segment_bytes = topic.segment_bytes.to_string();
    let mut configs =
        vec![("cleanup.policy", "compact"), ("compression.type", "producer"), ("segment.bytes", &segment_bytes)];
    if topic.name == TRANSACTION_STATE_TOPIC {
        // A lost decision would leave its transaction hanging, or end it in two ways.
        configs.push(("unclean.leader.election.enable", "false"));
        if factor > 1 {
            let min_isr = services.config.explicit("transaction.state.log.min.isr").or((factor >= 3).then_some("2"));
            configs.extend(min_isr.map(|count| ("min.insync.replicas", count)));
        }
    }
    let config = |(name, value)| CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)));
    CreatableTopic::default()
        .with_name(TopicName(text(topic.name)))
        .with_num_partitions(topic.partitions)
        .with_replication_factor(factor)
        .with_configs(configs.into_iter().map(config).collect())
}

/// Counts the partitions that one request makes.
#[derive(Default)]
pub(super) struct PartitionLimit(usize);

impl PartitionLimit {
    pub fn take(&mut self, partitions: usize) -> Result<(), Rejection> {
        if self.0 + partitions > MAX_PARTITIONS_PER_REQUEST {
            let message = format!("One request may make at most {MAX_PARTITIONS_PER_REQUEST} partitions.");
            return Err(Rejection::new(ErrorCode::PolicyViolation, message));
        }
        self.0 += partitions;
        Ok(())
    }
}

fn plan(
    asked: &CreatableTopic,
    broker: &BrokerConfig,
    image: &MetadataImage,
    placer: &mut ReplicaPlacer<'_>,
    limit: &mut PartitionLimit,
) -> Result<Arc<Topic>, Rejection> {
    check_topic_name(&asked.name)?;
    let configs = configs(asked)?;
    let partitions = if asked.assignments.is_empty() {
        let (count, factor) = partition_count_and_factor(asked, broker, image)?;
        limit.take(count)?;
        placer.place(count, factor)?
    } else {
        limit.take(asked.assignments.len())?;
        assigned(asked, image)?
    };
    let factor = partitions[0].replicas.len();
    if configs
        .get("min.insync.replicas")
        .is_some_and(|minimum| minimum.parse().is_ok_and(|minimum: usize| minimum > factor))
    {
        tracing::warn!(
            "topic {} has {factor} replica(s), so its min.insync.replicas counts as {factor}",
            asked.name.as_str()
        );
    }
    // The name is copied, since a slice of the request would keep its whole buffer.
    Ok(Arc::new(Topic::new(asked.name.as_str().into(), Uuid::new_v4(), partitions, configs)))
}

fn configs(asked: &CreatableTopic) -> Result<BTreeMap<String, String>, Rejection> {
    let mut configs = BTreeMap::new();
    for config in &asked.configs {
        let value = accept_value(&config.name, topic_key(&config.name)?.kind, config.value.as_deref())?;
        configs.insert(config.name.to_string(), value);
    }
    check_topic_configs(&configs)?;
    Ok(configs)
}

fn partition_count_and_factor(
    asked: &CreatableTopic,
    broker: &BrokerConfig,
    image: &MetadataImage,
) -> Result<(usize, usize), Rejection> {
    let or_default = |value: i32, default: i32| if value == USE_DEFAULT { default } else { value };
    let bad_factor = |message: String| Err(Rejection::new(ErrorCode::InvalidReplicationFactor, message));
    let count = or_default(asked.num_partitions, broker.default_partitions);
    match or_default(asked.replication_factor.into(), broker.default_replication_factor(image).into()) {
        ..=0 => bad_factor("Replication factor must be larger than 0, or -1 to use the default value.".to_owned()),
        _ if count <= 0 => {
            Err(Rejection::new(ErrorCode::InvalidPartitions, "Number of partitions must be larger than 0."))
        }
        factor => Ok((count as usize, factor as usize)),
    }
}

fn assigned(asked: &CreatableTopic, image: &MetadataImage) -> Result<Vec<Arc<PartitionState>>, Rejection> {
    if asked.num_partitions != USE_DEFAULT || i32::from(asked.replication_factor) != USE_DEFAULT {
        let message = "With a replica assignment, the partition count and the replication factor must be -1.";
        return Err(Rejection::new(ErrorCode::InvalidRequest, message));
    }
    let mut assignments: Vec<_> = asked.assignments.iter().collect();
    assignments.sort_unstable_by_key(|assignment| assignment.partition_index);
    if !assignments.iter().map(|assignment| assignment.partition_index).eq(0..assignments.len() as i32) {
        let message = "The assigned partitions must be numbered from 0, each once.";
        return Err(Rejection::new(ErrorCode::InvalidReplicaAssignment, message));
    }
    let factor = assignments[0].broker_ids.len();
    assignments
        .iter()
        .map(|one| check_assignment(image, one.broker_ids.iter().map(|node| node.0).collect(), factor))
        .collect()
}
