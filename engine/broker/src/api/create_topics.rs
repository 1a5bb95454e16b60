//! CreateTopics. The response comes once the partitions serve.

use logwheel_cluster::{Command, Rejection};
use logwheel_protocol::{
    ErrorCode,
    messages::{
        CreateTopicsRequest, CreateTopicsResponse,
        create_topics_request::CreatableTopic,
        create_topics_response::{CreatableTopicConfigs, CreatableTopicResult},
    },
};
use logwheel_security::acl::Operation;
use uuid::Uuid;

use super::{
    authorization::{Resource, refused},
    context::RequestContext,
    fields::{first_of_each, status, text},
    topic_creation::create,
};

pub(super) async fn handle(context: &RequestContext<'_>, request: CreateTopicsRequest) -> CreateTopicsResponse {
    let version = context.header.version;
    let may_create_any = context.is_authorized(Resource::Cluster);
    let authorize =
        |topic: &CreatableTopic| if may_create_any { Ok(()) } else { context.authorize(Resource::Topic(&topic.name)) };
    let checks = Vec::from_iter(request.topics.iter().map(authorize));
    let allowed = Vec::from_iter(
        request.topics.iter().zip(&checks).filter(|(_, check)| check.is_ok()).map(|(topic, _)| topic.clone()),
    );
    let mut created = create(context.services, &allowed, request.validate_only).await.into_iter();
    let results =
        checks.into_iter().map(|check| check.map_err(refused).and_then(|()| created.next().expect("it was asked")));
    let cache = context.services.metadata.cache();
    let describe = |(asked, result): (CreatableTopic, Result<Command, Rejection>)| {
        let (code, message) = status(&result);
        let entry =
            CreatableTopicResult::default().with_name(asked.name).with_error_code(code).with_error_message(message);
        // From version 5 the response describes the new topic (KIP-525).
        let (Ok(Command::CreateTopic(topic)), 5..) = (result, version) else { return entry };
        let entry = entry.with_topic_id(if request.validate_only { Uuid::nil() } else { topic.id });
        if !context.may(Operation::DescribeConfigs, Resource::Topic(&topic.name)) {
            return entry.with_topic_config_error_code(ErrorCode::TopicAuthorizationFailed.code());
        }
        let configs = cache.config_layers(context.services.config).describe_topic(&topic).into_iter().map(|key| {
            let entry = CreatableTopicConfigs::default().with_name(text(key.name));
            entry.with_value(Some(text(key.values[0].text))).with_config_source(key.values[0].source as i8)
        });
        entry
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
