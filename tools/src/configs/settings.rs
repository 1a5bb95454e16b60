//! The settings of topics, brokers and groups.

use std::{
    collections::BTreeSet,
    io::{self, Write},
};

use anyhow::Result;
use logwheel_protocol::messages::{
    IncrementalAlterConfigsRequest, ListConfigResourcesRequest,
    describe_configs_response::DescribeConfigsResourceResult,
    incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig},
};
use logwheel_report::printable;

use super::flags::{Edits, EntityType, Name};
use crate::{
    client::{Cluster, Resource, To, check, source, text},
    output::joined,
};

/// One entity in the protocol's terms.
struct Subject<'a> {
    resource: Resource<'a>,
    /// The source of the settings that were made for this very entity.
    own_source: i8,
    /// A broker's own settings are known to that broker alone.
    broker: Option<i32>,
}

impl<'a> Subject<'a> {
    /// An empty name stands for all brokers.
    fn new(kind: EntityType, name: &'a str) -> Self {
        let (kind, own_source, broker) = match kind {
            EntityType::Topics => (Resource::TOPIC, source::TOPIC, None),
            EntityType::Brokers if name.is_empty() => (Resource::BROKER, source::ALL_BROKERS, None),
            EntityType::Brokers => (Resource::BROKER, source::BROKER, name.parse().ok()),
            EntityType::BrokerLoggers => (Resource::BROKER_LOGGER, source::BROKER_LOGGER, name.parse().ok()),
            EntityType::Groups => (Resource::GROUP, source::GROUP, None),
            EntityType::ClientMetrics => (Resource::CLIENT_METRICS, source::CLIENT_METRICS, None),
            EntityType::Users | EntityType::Clients | EntityType::Ips => unreachable!("these have quotas instead"),
        };
        Self { resource: Resource { kind, name }, own_source, broker }
    }
}

pub fn describe(cluster: &mut Cluster, kind: EntityType, name: &Name, all: bool) -> Result<()> {
    for name in names(cluster, kind, name)? {
        let subject = Subject::new(kind, &name);
        let settings =
            cluster.ask(subject.broker.map_or(To::Any, To::Broker), |broker| subject.resource.settings(broker))?;
        let mut out = io::stdout().lock();
        if name.is_empty() {
            writeln!(out, "Default configs for brokers in the cluster are:")?;
        } else {
            let which = if all { "All" } else { "Dynamic" };
            writeln!(out, "{which} configs for {} {} are:", kind.noun(), printable(&name))?;
        }
        for setting in settings.iter().filter(|setting| all || setting.config_source == subject.own_source) {
            writeln!(out, "  {}", printable(&setting_line(setting)))?;
        }
    }
    Ok(())
}

fn setting_line(setting: &DescribeConfigsResourceResult) -> String {
    let synonyms = setting.synonyms.iter().map(|synonym| {
        format!("{}:{}={}", source::name(synonym.source), synonym.name, synonym.value.as_deref().unwrap_or("null"))
    });
    let value = setting.value.as_deref().unwrap_or("null");
    format!("{}={value} sensitive={} synonyms={{{}}}", setting.name, setting.is_sensitive, joined(synonyms, ", "))
}

fn names(cluster: &mut Cluster, kind: EntityType, name: &Name) -> Result<Vec<String>> {
    Ok(match (kind, name) {
        (EntityType::Topics, Name::Given(name)) => cluster.require_topic(name).map(|_| vec![name.clone()])?,
        (_, Name::Given(name)) => vec![name.clone()],
        (_, Name::Default) => vec![String::new()],
        (EntityType::Topics, Name::Every) => cluster.topics()?.into_keys().collect(),
        (EntityType::Brokers | EntityType::BrokerLoggers, Name::Every) => {
            let default = (kind == EntityType::Brokers).then(String::new);
            cluster.brokers()?.iter().map(i32::to_string).chain(default).collect()
        }
        (_, Name::Every) => {
            let mut names = configured_names(cluster, Subject::new(kind, "").resource.kind)?;
            if kind == EntityType::Groups {
                names.extend(cluster.groups()?.into_keys());
            }
            names.into_iter().collect()
        }
    })
}

/// A group may have settings before it exists.
fn configured_names(cluster: &mut Cluster, kind: i8) -> Result<BTreeSet<String>> {
    cluster.ask(To::Any, |broker| {
        let request = match broker.session.version::<ListConfigResourcesRequest>() {
            Ok(1..) => ListConfigResourcesRequest::default().with_resource_types(vec![kind]),
            _ if kind == Resource::GROUP => return Ok(BTreeSet::new()),
            _ => ListConfigResourcesRequest::default(),
        };
        let response = broker.call(&request)?;
        check(response.error_code, None, "list what has configs")?;
        Ok(response.config_resources.iter().map(|resource| resource.resource_name.to_string()).collect())
    })
}

pub fn alter(cluster: &mut Cluster, kind: EntityType, name: &Name, edits: &Edits) -> Result<()> {
    const SET: i8 = 0;
    const DELETE: i8 = 1;
    let name = &names(cluster, kind, name)?[0];
    let subject = Subject::new(kind, name);
    let configs = edits.iter().map(|(key, value)| {
        let config = AlterableConfig::default().with_name(text(key)).with_value(value.as_deref().map(text));
        config.with_config_operation(if value.is_some() { SET } else { DELETE })
    });
    let resource = AlterConfigsResource::default()
        .with_resource_type(subject.resource.kind)
        .with_resource_name(text(name))
        .with_configs(configs.collect());
    let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
    cluster.ask(subject.broker.map_or(To::Controller, To::Broker), |broker| {
        let action =
            format!("change the configs of {} {}", kind.noun(), if name.is_empty() { "defaults" } else { name });
        let results = broker.call(&request)?.responses;
        results.iter().try_for_each(|result| check(result.error_code, result.error_message.as_deref(), &action))
    })?;
    if kind != EntityType::BrokerLoggers {
        await_edits(cluster, &subject, edits);
    }
    Ok(())
}

fn await_edits(cluster: &mut Cluster, subject: &Subject<'_>, edits: &Edits) {
    let brokers = subject.broker.map_or_else(|| cluster.brokers().unwrap_or_default(), |id| vec![id]);
    let plain = |value: &str| value.replace(' ', "").to_lowercase();
    cluster.await_view(&brokers, |broker| {
        let mut own = subject.resource.settings(broker)?;
        own.retain(|setting| setting.config_source == subject.own_source);
        Ok(edits.iter().all(|(key, value)| match own.iter().find(|setting| setting.name.as_str() == key) {
            Some(setting) if setting.is_sensitive => value.is_some(),
            setting => setting.and_then(|setting| setting.value.as_deref()).map(plain) == value.as_deref().map(plain),
        }))
    });
}
