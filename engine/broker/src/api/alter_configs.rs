//! AlterConfigs (KIP-133): replaces all the settings of a topic, a broker or the cluster.

use logwheel_protocol::messages::{
    AlterConfigsRequest, AlterConfigsResponse, alter_configs_response::AlterConfigsResourceResponse,
};

use super::{
    config_changes::{Change, alter},
    context::RequestContext,
    fields::status,
};

pub(super) async fn handle(context: &RequestContext<'_>, request: AlterConfigsRequest) -> AlterConfigsResponse {
    let changes = request.resources.iter().map(|resource| Change {
        resource: (resource.resource_type, &resource.resource_name),
        edits: resource.configs.iter().map(|config| Change::set(&config.name, config.value.as_deref())).collect(),
    });
    let changes: Vec<_> = changes.collect();
    let results = alter(context, &changes, true, request.validate_only).await;
    let responses = changes.iter().zip(&results).map(|(Change { resource: (kind, name), .. }, result)| {
        let (code, message) = status(result);
        let entry =
            AlterConfigsResourceResponse::default().with_resource_type(*kind).with_resource_name((*name).clone());
        entry.with_error_code(code).with_error_message(message)
    });
    AlterConfigsResponse::default().with_responses(responses.collect())
}
