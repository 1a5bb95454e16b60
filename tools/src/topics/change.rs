//! Creating, growing and deleting a topic.

use std::io::{self, Write};

use anyhow::Result;
use logwheel_protocol::{
    ErrorCode,
    client::Routes,
    messages::{
        BrokerId, CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest,
        create_partitions_request::{CreatePartitionsAssignment, CreatePartitionsTopic},
        create_topics_request::{CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig},
        delete_topics_request::DeleteTopicState,
    },
};

use super::Args;
use crate::client::{Cluster, Pairs, To, check, refusal_code, text};

const BROKERS_CHOICE: i16 = -1;

pub fn create(cluster: &mut Cluster, args: &Args, name: &str, configs: &Pairs) -> Result<()> {
    let config = |(key, value): &(String, String)| {
        CreatableTopicConfig::default().with_name(text(key)).with_value(Some(text(value.trim())))
    };
    let assignments = replicas(args).zip(0..).map(|(brokers, index)| {
        CreatableReplicaAssignment::default().with_partition_index(index).with_broker_ids(brokers)
    });
    let count = args.partitions.filter(|_| args.replica_assignment.is_none());
    let topic = CreatableTopic::default()
        .with_name(text(name))
        .with_num_partitions(count.unwrap_or(BROKERS_CHOICE.into()))
        .with_replication_factor(args.replication_factor.unwrap_or(BROKERS_CHOICE))
        .with_assignments(assignments.collect())
        .with_configs(configs.iter().map(config).collect());
    let request = CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(Cluster::TIMEOUT_MS);
    let created = cluster.ask(To::Controller, |broker| {
        broker.call(&request)?.topics.iter().try_for_each(|result| {
            check(result.error_code, result.error_message.as_deref(), format_args!("create topic '{name}'"))
        })
    });
    if args.if_not_exists && refusal_code(&created) == Some(ErrorCode::TopicAlreadyExists) {
        return Ok(());
    }
    created?;
    await_partitions(cluster, name, |count| count > 0);
    Ok(writeln!(io::stdout(), "Created topic {name}.")?)
}

pub fn grow(cluster: &mut Cluster, args: &Args, name: &str, present: usize) -> Result<()> {
    let wanted = args.partition_count().expect("the flags have been checked");
    let added = replicas(args).skip(present).map(|ids| CreatePartitionsAssignment::default().with_broker_ids(ids));
    let topic = CreatePartitionsTopic::default()
        .with_name(text(name))
        .with_count(wanted)
        .with_assignments(args.replica_assignment.is_some().then(|| added.collect()));
    let request = CreatePartitionsRequest::default().with_topics(vec![topic]).with_timeout_ms(Cluster::TIMEOUT_MS);
    cluster.ask(To::Controller, |broker| {
        broker.call(&request)?.results.iter().try_for_each(|result| {
            check(result.error_code, result.error_message.as_deref(), format_args!("add partitions to topic '{name}'"))
        })
    })?;
    await_partitions(cluster, name, |count| count >= wanted as usize);
    Ok(())
}

pub fn delete(cluster: &mut Cluster, name: &str) -> Result<()> {
    cluster.ask(To::Controller, |broker| {
        let request = DeleteTopicsRequest::default().with_timeout_ms(Cluster::TIMEOUT_MS);
        let request = if broker.session.version::<DeleteTopicsRequest>()? >= 6 {
            request.with_topics(vec![DeleteTopicState::default().with_name(Some(text(name)))])
        } else {
            request.with_topic_names(vec![text(name)])
        };
        broker.call(&request)?.responses.iter().try_for_each(|result| {
            check(result.error_code, result.error_message.as_deref(), format_args!("delete topic '{name}'"))
        })
    })?;
    await_partitions(cluster, name, |count| count == 0);
    Ok(())
}

fn replicas(args: &Args) -> impl Iterator<Item = Vec<BrokerId>> {
    let partitions = args.replica_assignment.iter().flat_map(|assignment| &assignment.0);
    partitions.map(|ids| ids.iter().copied().map(BrokerId).collect())
}

fn await_partitions(cluster: &mut Cluster, name: &str, is_new_count: impl Fn(usize) -> bool) {
    let request = Routes::request(&[name.to_owned()]).with_allow_auto_topic_creation(false);
    let brokers = cluster.brokers().unwrap_or_default();
    cluster.await_view(&brokers, |broker| {
        Ok(is_new_count(broker.call(&request)?.topics.iter().map(|topic| topic.partitions.len()).sum()))
    });
}
