//! Reading the settings of topics, brokers and groups.

use anyhow::{Context, Result};
use logwheel_load::Dialed;
use logwheel_protocol::messages::{
    DescribeConfigsRequest, describe_configs_request::DescribeConfigsResource,
    describe_configs_response::DescribeConfigsResourceResult,
};

use super::{check, text};

/// Where a setting's value comes from.
pub mod source {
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

/// Something that has settings.
#[derive(Clone, Copy)]
pub struct Resource<'a> {
    pub kind: i8,
    pub name: &'a str,
}

impl Resource<'_> {
    pub const TOPIC: i8 = 2;
    pub const BROKER: i8 = 4;
    pub const BROKER_LOGGER: i8 = 8;
    pub const CLIENT_METRICS: i8 = 16;
    pub const GROUP: i8 = 32;

    /// Sorted by name.
    pub fn settings(self, broker: &mut Dialed) -> Result<Vec<DescribeConfigsResourceResult>> {
        let resource = DescribeConfigsResource::default()
            .with_resource_type(self.kind)
            .with_resource_name(text(self.name))
            .with_configuration_keys(None);
        let request = DescribeConfigsRequest::default().with_resources(vec![resource]).with_include_synonyms(true);
        let mut result = broker.call(&request)?.results.pop().context("the broker described nothing")?;
        check(result.error_code, result.error_message.as_deref(), format_args!("show the configs of '{}'", self.name))?;
        result.configs.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(result.configs)
    }
}
