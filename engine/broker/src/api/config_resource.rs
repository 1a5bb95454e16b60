//! What the three config APIs share: finding the topic, group or broker that a request names.

use logwheel_cluster::{ConfigResource, Rejection};
use logwheel_protocol::ErrorCode;

use super::{
    authorization::{Resource, refused},
    context::RequestContext,
    fields::find_topic,
};
use crate::metadata::MetadataCache;

// These are Kafka's numbers for the kinds of resource.
const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const GROUP: i8 = 32;

/// Refuses a client that is not authorised for the resource.
pub(super) fn find_resource(
    context: &RequestContext<'_>,
    cache: &MetadataCache,
    (kind, name): (i8, &str),
) -> Result<ConfigResource, Rejection> {
    let resource = match kind {
        TOPIC => Resource::Topic(name),
        GROUP => Resource::Group(name),
        _ => Resource::Cluster,
    };
    context.authorize(resource).map_err(refused)?;
    let node = context.services.config.node_id;
    let invalid = |message| Rejection::new(ErrorCode::InvalidRequest, message);
    match kind {
        TOPIC => {
            let topic = &find_topic(cache, name)?.topic;
            Ok(ConfigResource::Topic { name: topic.name.clone(), id: topic.id })
        }
        BROKER if name.is_empty() => Ok(ConfigResource::Cluster),
        BROKER if name == node.to_string() => Ok(ConfigResource::Node(node)),
        BROKER => {
            Err(invalid(format!("Unexpected broker id, expected {node} or empty string, but received {name:.200}")))
        }
        GROUP if name.is_empty() => Err(invalid("A group's name must not be empty.".to_owned())),
        GROUP => Ok(ConfigResource::Group(name.into())),
        _ => {
            Err(invalid(format!("Resources of type {kind} have no configs here: only topics, groups and brokers do.")))
        }
    }
}
