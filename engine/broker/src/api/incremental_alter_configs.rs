//! IncrementalAlterConfigs (KIP-339): sets and deletes single keys, and adds to and takes from lists.

use logwheel_protocol::messages::{
    IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse,
    incremental_alter_configs_response::AlterConfigsResourceResponse,
};

use super::{
    config_changes::{Change, alter},
    context::RequestContext,
    fields::status,
};

pub(super) async fn handle(
    context: &RequestContext<'_>,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    let changes = request.resources.iter().map(|resource| Change {
        resource: (resource.resource_type, &resource.resource_name),
        edits: resource
            .configs
            .iter()
            .map(|config| (config.name.as_str(), config.config_operation, config.value.as_deref()))
            .collect(),
    });
    let changes: Vec<_> = changes.collect();
    let results = alter(context, &changes, false, request.validate_only).await;
    let responses = changes.iter().zip(&results).map(|(Change { resource: (kind, name), .. }, result)| {
        let (code, message) = status(result);
        let entry =
            AlterConfigsResourceResponse::default().with_resource_type(*kind).with_resource_name((*name).clone());
        entry.with_error_code(code).with_error_message(message)
    });
    IncrementalAlterConfigsResponse::default().with_responses(responses.collect())
}
