//! Reads and changes the configs of topics, brokers and groups.

use std::collections::{BTreeMap, BTreeSet};

pub use logwheel_protocol::messages::describe_configs_response::DescribeConfigsResourceResult as ConfigEntry;
use logwheel_protocol::{
    ErrorCode,
    messages::{
        DescribeConfigsRequest, IncrementalAlterConfigsRequest, ListConfigResourcesRequest,
        describe_configs_request::DescribeConfigsResource,
        incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig},
    },
};

use super::client::{Admin, Destination};
use crate::{
    error::{Result, check_code},
    net::BlockingConnection,
    requests::{empty_response, text},
};

/// The sources that a config's value can come from (KIP-226).
pub mod config_source {
    pub const TOPIC: i8 = 1;
    pub const BROKER: i8 = 2;
    pub const ALL_BROKERS: i8 = 3;
    pub const DEFAULT: i8 = 5;
    pub const BROKER_LOGGER: i8 = 6;
    pub const CLIENT_METRICS: i8 = 7;
    pub const GROUP: i8 = 8;

    pub fn name(source: i8) -> &'static str {
        let names = [
            "UNKNOWN",
            "DYNAMIC_TOPIC_CONFIG",
            "DYNAMIC_BROKER_CONFIG",
            "DYNAMIC_DEFAULT_BROKER_CONFIG",
            "STATIC_BROKER_CONFIG",
            "DEFAULT_CONFIG",
            "DYNAMIC_BROKER_LOGGER_CONFIG",
            "DYNAMIC_CLIENT_METRICS_CONFIG",
            "DYNAMIC_GROUP_CONFIG",
        ];
        names.get(source as usize).unwrap_or(&names[0])
    }
}

/// A new value for each key, or `None` to delete it.
pub type ConfigEdits = BTreeMap<String, Option<String>>;

/// Something that has configs. For the kind `BROKER`, an empty name stands for the defaults of all brokers.
#[derive(Clone, Copy)]
pub struct ConfigResource<'a> {
    pub kind: i8,
    pub name: &'a str,
}

impl ConfigResource<'_> {
    pub const TOPIC: i8 = 2;
    pub const BROKER: i8 = 4;
    pub const BROKER_LOGGER: i8 = 8;
    pub const CLIENT_METRICS: i8 = 16;
    pub const GROUP: i8 = 32;

    /// Returns the source of the configs that were set on this very resource.
    pub fn own_source(self) -> i8 {
        match self.kind {
            Self::TOPIC => config_source::TOPIC,
            Self::BROKER if self.name.is_empty() => config_source::ALL_BROKERS,
            Self::BROKER => config_source::BROKER,
            Self::BROKER_LOGGER => config_source::BROKER_LOGGER,
            Self::CLIENT_METRICS => config_source::CLIENT_METRICS,
            Self::GROUP => config_source::GROUP,
            other => unreachable!("{other} is none of the kinds above"),
        }
    }

    /// Returns the broker that alone knows these configs, if they are a broker's own.
    fn broker(self) -> Option<i32> {
        match self.kind {
            Self::BROKER | Self::BROKER_LOGGER => self.name.parse().ok(),
            _ => None,
        }
    }

    fn describe(self, broker: &mut BlockingConnection) -> Result<Vec<ConfigEntry>> {
        let resource = DescribeConfigsResource::default()
            .with_resource_type(self.kind)
            .with_resource_name(text(self.name))
            .with_configuration_keys(None);
        let request = DescribeConfigsRequest::default().with_resources(vec![resource]).with_include_synonyms(true);
        let mut result = broker.call(&request)?.results.pop().ok_or_else(|| empty_response("configs"))?;
        check_code(
            result.error_code,
            result.error_message.as_deref(),
            format_args!("show the configs of '{}'", self.name),
        )?;
        result.configs.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(result.configs)
    }
}

impl Admin {
    /// Returns the resource's configs, sorted by name.
    pub fn describe_configs(&mut self, resource: ConfigResource<'_>) -> Result<Vec<ConfigEntry>> {
        self.call(resource.broker().map_or(Destination::Any, Destination::Broker), |broker| resource.describe(broker))
    }

    /// Returns some configs of many topics, by the topics' names. Topics that do not exist are left out.
    pub fn topic_configs(&mut self, topics: &[String], keys: &[&str]) -> Result<BTreeMap<String, Vec<ConfigEntry>>> {
        const TOPICS_PER_REQUEST: usize = 1000;
        let resource = |name: &String| {
            DescribeConfigsResource::default()
                .with_resource_type(ConfigResource::TOPIC)
                .with_resource_name(text(name))
                .with_configuration_keys(Some(keys.iter().map(|key| text(key)).collect()))
        };
        let mut configs = BTreeMap::new();
        for topics in topics.chunks(TOPICS_PER_REQUEST) {
            let request = DescribeConfigsRequest::default().with_resources(topics.iter().map(resource).collect());
            for result in self.call(Destination::Any, |broker| broker.call(&request))?.results {
                if result.error_code != ErrorCode::UnknownTopicOrPartition.code() {
                    let name = result.resource_name.to_string();
                    let message = result.error_message.as_deref();
                    check_code(result.error_code, message, format_args!("show the configs of '{name}'"))?;
                    configs.insert(name, result.configs);
                }
            }
        }
        Ok(configs)
    }

    /// Returns the names of the resources of one kind that have configs (KIP-1142). A broker that is too old for that
    /// lists client metrics, but no groups.
    pub fn config_resources(&mut self, kind: i8) -> Result<BTreeSet<String>> {
        self.call(Destination::Any, |broker| {
            let request = match broker.writer.version::<ListConfigResourcesRequest>() {
                Ok(1..) => ListConfigResourcesRequest::default().with_resource_types(vec![kind]),
                _ if kind == ConfigResource::GROUP => return Ok(BTreeSet::new()),
                _ => ListConfigResourcesRequest::default(),
            };
            let response = broker.call(&request)?;
            check_code(response.error_code, None, format_args!("list what has configs"))?;
            Ok(response.config_resources.iter().map(|resource| resource.resource_name.to_string()).collect())
        })
    }

    /// Sets and deletes configs (KIP-339), and waits briefly until the brokers show the change. `label` names the
    /// resource in errors.
    pub fn alter_configs(&mut self, resource: ConfigResource<'_>, label: &str, edits: &ConfigEdits) -> Result<()> {
        const SET: i8 = 0;
        const DELETE: i8 = 1;
        let configs = edits.iter().map(|(key, value)| {
            let config = AlterableConfig::default().with_name(text(key)).with_value(value.as_deref().map(text));
            config.with_config_operation(if value.is_some() { SET } else { DELETE })
        });
        let entry = AlterConfigsResource::default()
            .with_resource_type(resource.kind)
            .with_resource_name(text(resource.name))
            .with_configs(configs.collect());
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![entry]);
        self.call(resource.broker().map_or(Destination::Controller, Destination::Broker), |broker| {
            for result in broker.call(&request)?.responses {
                let message = result.error_message.as_deref();
                check_code(result.error_code, message, format_args!("change the configs of {label}"))?;
            }
            Ok(())
        })?;
        if resource.kind != ConfigResource::BROKER_LOGGER {
            self.await_edits(resource, edits);
        }
        Ok(())
    }

    fn await_edits(&mut self, resource: ConfigResource<'_>, edits: &ConfigEdits) {
        let brokers = resource.broker().map_or_else(|| self.brokers().unwrap_or_default(), |id| vec![id]);
        let plain = |value: &str| value.replace(' ', "").to_lowercase();
        self.await_propagation(&brokers, &|broker| {
            let mut own = resource.describe(broker)?;
            own.retain(|config| config.config_source == resource.own_source());
            Ok(edits.iter().all(|(key, value)| match own.iter().find(|config| config.name.as_str() == key) {
                Some(config) if config.is_sensitive => value.is_some(),
                config => config.and_then(|config| config.value.as_deref()).map(plain) == value.as_deref().map(plain),
            }))
        });
    }
}
