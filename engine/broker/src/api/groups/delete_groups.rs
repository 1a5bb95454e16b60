//! DeleteGroups (KIP-229): deletes empty groups, with their offsets.

use logwheel_protocol::messages::{
    DeleteGroupsRequest, DeleteGroupsResponse, GroupId, delete_groups_response::DeletableGroupResult,
};

use crate::{
    api::{
        authorization::Resource,
        context::RequestContext,
        fields::{code, first_of_each},
    },
    concurrency::map_concurrently,
};

/// Deletions that are in flight together share their writes to the offsets topic.
const CONCURRENT_DELETIONS: usize = 256;

pub(in crate::api) async fn handle(context: &RequestContext<'_>, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    let delete = async |id: GroupId| {
        let mut deleted = context.authorize(Resource::Group(&id));
        if deleted.is_ok() {
            deleted = context
                .services
                .groups
                .write(&id, |groups, operation| groups.delete_group(operation.now, operation.key))
                .await;
        }
        DeletableGroupResult::default().with_group_id(id).with_error_code(code(&deleted))
    };
    let ids = request.groups_names.into_iter().filter(first_of_each(GroupId::clone)).collect();
    DeleteGroupsResponse::default().with_results(map_concurrently(ids, CONCURRENT_DELETIONS, delete).await)
}
