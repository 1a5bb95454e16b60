//! DeleteTopics, by name or by id (KIP-516). The response comes once the files are gone.

use logwheel_cluster::{Command, Rejection};
use logwheel_protocol::{
    ErrorCode, TopicRef,
    messages::{
        DeleteTopicsRequest, DeleteTopicsResponse, TopicName, delete_topics_request::DeleteTopicState,
        delete_topics_response::DeletableTopicResult,
    },
};
use logwheel_security::acl::Operation;

use super::{
    admin,
    authorization::{Resource, refused},
    context::RequestContext,
    fields::{first_of_each, repeated, status, text},
};

pub(super) async fn handle(context: &RequestContext<'_>, request: DeleteTopicsRequest) -> DeleteTopicsResponse {
    let version = context.header.version;
    let named = request.topic_names.into_iter().map(|name| DeleteTopicState::default().with_name(Some(name)));
    let asked: Vec<_> = named.chain(request.topics).collect();
    let cache = context.services.metadata.cache();
    let repeated = repeated(asked.iter().map(|topic| (&topic.name, topic.topic_id)));
    let may_delete_any = context.is_authorized(Resource::Cluster);
    let authorize = |operation, name: &str| {
        if may_delete_any { Ok(()) } else { context.authorize_to(operation, Resource::Topic(name)).map_err(refused) }
    };
    let find = |asked: &DeleteTopicState| {
        let invalid = |message| Err(Rejection::new(ErrorCode::InvalidRequest, message));
        let topic = match (&asked.name, asked.topic_id.is_nil()) {
            _ if !context.services.config.delete_topics => {
                let code = if version < 3 { ErrorCode::InvalidRequest } else { ErrorCode::TopicDeletionDisabled };
                return Err(Rejection::new(code, "Topic deletion is disabled."));
            }
            _ if repeated.contains(&(&asked.name, asked.topic_id)) => return invalid("Duplicate topic."),
            (Some(name), true) => TopicRef::Name(name.as_str()),
            (None, false) => TopicRef::Id(asked.topic_id),
            _ => return invalid("Give either a topic's name or its id."),
        };
        if let TopicRef::Name(name) = topic {
            authorize(Operation::Describe, name)?;
        }
        let cached =
            cache.topic(topic).map_err(|code| Rejection::new(code, "This server does not host this topic."))?;
        // A client that asks by id learns the name only if it may describe the topic.
        authorize(Operation::Describe, &cached.topic.name)?;
        Ok(&cached.topic)
    };
    let found: Vec<_> = asked.iter().map(find).collect();
    let plans = found.iter().map(|found| {
        let topic = found.clone()?;
        if !may_delete_any {
            context.authorize(Resource::Topic(&topic.name)).map_err(refused)?;
        }
        Ok(Command::DeleteTopic { name: topic.name.clone(), id: topic.id })
    });
    let outcomes = admin::submit(context.services, plans.collect(), false).await;

    let is_first = first_of_each(|((asked, _), _): &((&DeleteTopicState, _), _)| (asked.name.clone(), asked.topic_id));
    let responses = asked.iter().zip(found).zip(outcomes).filter(is_first).map(|((asked, found), outcome)| {
        let (name, id) = match &found {
            Ok(topic) => (Some(TopicName(text(&topic.name))), topic.id),
            Err(_) => (asked.name.clone(), asked.topic_id),
        };
        let (code, message) = status(&outcome);
        DeletableTopicResult::default()
            .with_name(name)
            .with_topic_id(id)
            .with_error_code(code)
            .with_error_message(message)
    });
    DeleteTopicsResponse::default().with_responses(responses.collect())
}
