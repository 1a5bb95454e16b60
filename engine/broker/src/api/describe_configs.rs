//! DescribeConfigs (KIP-133), for topics, groups and brokers. A resource that is listed twice is answered once.

use std::collections::HashSet;

use logwheel_cluster::ConfigResource;
use logwheel_protocol::{
    TopicRef,
    messages::{
        DescribeConfigsRequest, DescribeConfigsResponse,
        describe_configs_request::DescribeConfigsResource,
        describe_configs_response::{DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym},
    },
};

use super::{
    config_resource::find_resource,
    context::{RequestContext, Services},
    fields::{status, text},
};
use crate::{
    config::{Described, Kind, Source, Value},
    metadata::MetadataCache,
};

pub(super) async fn handle(context: &RequestContext<'_>, request: DescribeConfigsRequest) -> DescribeConfigsResponse {
    let services = context.services;
    let cache = services.metadata.cache();
    let mut seen = HashSet::new();
    let answer = |resource: &DescribeConfigsResource| {
        let scope = find_resource(context, &cache, (resource.resource_type, &resource.resource_name));
        let wanted: HashSet<_> = resource.configuration_keys.iter().flatten().map(|key| key.as_str()).collect();
        let keys = scope.iter().flat_map(|scope| describe(services, &cache, scope));
        let keys = keys.filter(|key| wanted.is_empty() || wanted.contains(key.name));
        let (code, message) = status(&scope);
        DescribeConfigsResult::default()
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name.clone())
            .with_error_code(code)
            .with_error_message(message)
            .with_configs(keys.map(|key| entry(&key, request.include_synonyms)).collect())
    };
    let distinct =
        request.resources.iter().filter(|resource| seen.insert((resource.resource_type, &resource.resource_name)));
    DescribeConfigsResponse::default().with_results(distinct.map(answer).collect())
}

fn describe<'a>(services: &'a Services, cache: &'a MetadataCache, scope: &ConfigResource) -> Vec<Described<'a>> {
    let layers = cache.config_layers(services.config);
    match scope {
        ConfigResource::Topic { id, .. } => {
            cache.topic(TopicRef::Id(*id)).map(|cached| layers.describe_topic(&cached.topic)).unwrap_or_default()
        }
        ConfigResource::Node(_) => layers.describe_broker(),
        ConfigResource::Cluster => layers.describe_cluster(),
        ConfigResource::Group(group) => layers.describe_group(group),
    }
}

fn entry(key: &Described<'_>, include_synonyms: bool) -> DescribeConfigsResourceResult {
    let is_sensitive = matches!(key.kind, None | Some(Kind::Password));
    let shown = |value: &Value<'_>| (!is_sensitive).then(|| text(value.text));
    let synonyms = if include_synonyms { &key.values[..] } else { &[] };
    let synonyms = synonyms.iter().map(|value| {
        DescribeConfigsSynonym::default()
            .with_name(text(value.name))
            .with_value(shown(value))
            .with_source(value.source as i8)
    });
    DescribeConfigsResourceResult::default()
        .with_name(text(key.name))
        .with_value(key.values.first().and_then(shown))
        .with_config_source(key.values.first().map_or(Source::Default, |value| value.source) as i8)
        .with_read_only(key.is_read_only)
        .with_is_sensitive(is_sensitive)
        .with_synonyms(synonyms.collect())
        .with_config_type(key.kind.map_or(0, kafka_type))
        .with_documentation(None)
}

fn kafka_type(kind: Kind) -> i8 {
    match kind {
        Kind::Boolean => 1,
        Kind::Text | Kind::OneOf(_) | Kind::OneOfInAnyCase(_) => 2,
        Kind::Number(_, max) if max <= i32::MAX.into() => 3,
        Kind::Number(..) => 5,
        Kind::Ratio => 6,
        Kind::List | Kind::ListOf(_) | Kind::Replicas => 7,
        Kind::Password => 9,
    }
}
