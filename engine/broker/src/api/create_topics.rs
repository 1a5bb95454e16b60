//! CreateTopics. The reply comes once the partitions serve.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use logwheel_cluster::{Command, Image, Partition, Placer, Rejection, Topic, check_assignment, check_topic_name};
use logwheel_groups::OFFSETS_TOPIC;
use logwheel_protocol::{
    ErrorCode,
    messages::{
        CreateTopicsRequest, CreateTopicsResponse, TopicName,
        create_topics_request::{CreatableTopic, CreatableTopicConfig},
        create_topics_response::{CreatableTopicConfigs, CreatableTopicResult},
    },
};
use logwheel_runtime::timeout;
use uuid::Uuid;

use super::{Context, first_of_each, repeated, status, text};
use crate::{
    BrokerConfig,
    config::{accept_value, check_together, topic_kind},
    shard::Shard,
    steward,
};

const MAX_PARTITIONS_PER_REQUEST: usize = 10_000;
const FOUNDING_PATIENCE: Duration = Duration::from_secs(1);
const USE_DEFAULT: i32 = -1;

pub(super) async fn handle(context: &Context, request: CreateTopicsRequest, version: i16) -> CreateTopicsResponse {
    let results = create(context.shard, &request.topics, request.validate_only).await;
    let catalog = context.shard.catalog();
    let describe = |(asked, result): (CreatableTopic, Result<Command, Rejection>)| {
        let (code, message) = status(&result);
        let entry =
            CreatableTopicResult::default().with_name(asked.name).with_error_code(code).with_error_message(message);
        let Some(Command::CreateTopic(topic)) = result.ok().filter(|_| version >= 5) else { return entry };
        let configs = catalog.layers(&context.shard.config).describe_topic(&topic.configs).into_iter().map(|key| {
            let entry = CreatableTopicConfigs::default().with_name(text(key.name));
            entry.with_value(Some(text(key.values[0].text))).with_config_source(key.values[0].source as i8)
        });
        entry
            .with_topic_id(if request.validate_only { Uuid::nil() } else { topic.id })
            .with_num_partitions(topic.partitions.len() as i32)
            .with_replication_factor(topic.partitions[0].replicas.len() as i16)
            .with_configs(Some(configs.collect()))
    };
    let answered = request
        .topics
        .into_iter()
        .zip(results)
        .filter(first_of_each(|(asked, _): &(CreatableTopic, _)| asked.name.clone()));
    CreateTopicsResponse::default().with_topics(answered.map(describe).collect())
}

pub(super) async fn create(
    shard: &'static Shard,
    asked: &[CreatableTopic],
    validate_only: bool,
) -> Vec<Result<Command, Rejection>> {
    // The nodes of a new cluster come up within moments of each other, and its first topic should be spread over all.
    let voters = shard.config.cluster.voters.len();
    if !asked.is_empty() && shard.catalog().image.topics.is_empty() {
        let all_are_up = shard.adopted.until(|| shard.catalog().image.active_brokers().count() >= voters);
        timeout(FOUNDING_PATIENCE, all_are_up).await;
    }
    let image = shard.catalog().image.clone();
    let (repeated, mut allowance) = (repeated(asked.iter().map(|topic| &topic.name)), Allowance::default());
    let mut placer = Placer::new(&image);
    let plan = |topic: &CreatableTopic| {
        if repeated.contains(&topic.name) {
            return Err(Rejection::new(ErrorCode::InvalidRequest, "Duplicate topic name."));
        }
        plan(topic, &shard.config, &image, &mut placer, &mut allowance).map(Command::CreateTopic)
    };
    let results = steward::carry_out(shard, asked.iter().map(plan).collect(), validate_only).await;
    if let Some(topic) = shard.catalog().image.topics.get(OFFSETS_TOPIC)
        && !image.topics.contains_key(OFFSETS_TOPIC)
        && let factor = topic.partitions[0].replicas.len()
        && factor < shard.config.groups.topic_replication_factor as usize
        && !shard.config.cluster.is_lone()
    {
        tracing::warn!("{OFFSETS_TOPIC} has only {factor} replica(s), and will not get more when nodes are added");
    }
    results
}

pub(super) fn offsets_topic(shard: &Shard) -> CreatableTopic {
    let groups = &shard.config.groups;
    let segment_bytes = groups.topic_segment_bytes.to_string();
    let configs = [("cleanup.policy", "compact"), ("compression.type", "producer"), ("segment.bytes", &segment_bytes)];
    let config = |(name, value)| CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)));
    CreatableTopic::default()
        .with_name(TopicName(text(OFFSETS_TOPIC)))
        .with_num_partitions(groups.topic_partitions)
        .with_replication_factor(shard.config.offsets_replication_factor(shard.catalog().image.brokers.len()))
        .with_configs(configs.map(config).into())
}

/// Counts the partitions that one request makes.
#[derive(Default)]
pub(super) struct Allowance(usize);

impl Allowance {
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
    image: &Image,
    placer: &mut Placer<'_>,
    allowance: &mut Allowance,
) -> Result<Arc<Topic>, Rejection> {
    check_topic_name(&asked.name)?;
    let configs = configs(asked)?;
    let partitions = if asked.assignments.is_empty() {
        let (count, factor) = shape(asked, broker)?;
        allowance.take(count)?;
        placer.place(count, factor)?
    } else {
        allowance.take(asked.assignments.len())?;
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
    // Copied, since a slice of the request would keep its whole buffer.
    Ok(Arc::new(Topic { name: asked.name.as_str().into(), id: Uuid::new_v4(), partitions, configs }))
}

fn configs(asked: &CreatableTopic) -> Result<BTreeMap<String, String>, Rejection> {
    let mut configs = BTreeMap::new();
    for config in &asked.configs {
        let value = accept_value(&config.name, topic_kind(&config.name)?, config.value.as_deref())?;
        configs.insert(config.name.to_string(), value);
    }
    check_together(|name| configs.get(name))?;
    Ok(configs)
}

/// The partition count and the replication factor.
fn shape(asked: &CreatableTopic, broker: &BrokerConfig) -> Result<(usize, usize), Rejection> {
    let or_default = |value: i32, default: i32| if value == USE_DEFAULT { default } else { value };
    let bad_factor = |message: String| Err(Rejection::new(ErrorCode::InvalidReplicationFactor, message));
    let count = or_default(asked.num_partitions, broker.default_partitions);
    match or_default(asked.replication_factor.into(), broker.default_replication_factor.into()) {
        ..=0 => bad_factor("Replication factor must be larger than 0, or -1 to use the default value.".to_owned()),
        _ if count <= 0 => {
            Err(Rejection::new(ErrorCode::InvalidPartitions, "Number of partitions must be larger than 0."))
        }
        factor => Ok((count as usize, factor as usize)),
    }
}

fn assigned(asked: &CreatableTopic, image: &Image) -> Result<Vec<Partition>, Rejection> {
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
