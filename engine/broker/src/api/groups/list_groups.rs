//! ListGroups: the groups that this broker coordinates, by state (KIP-518) and by type.

use std::collections::HashMap;

use logwheel_protocol::{
    ErrorCode, StrBytes,
    messages::{GroupId, ListGroupsRequest, ListGroupsResponse, list_groups_response::ListedGroup},
};

use crate::api::{authorization::Resource, context::RequestContext, fields::text};

pub(in crate::api) async fn handle(context: &RequestContext<'_>, request: ListGroupsRequest) -> ListGroupsResponse {
    let version = context.header.version;
    let Ok(by_coordinator) = context.services.groups.read_all(|groups| Vec::from_iter(groups.list())).await else {
        // A client would take part of the list for all of it.
        return ListGroupsResponse::default().with_error_code(ErrorCode::CoordinatorLoadInProgress.code());
    };
    let matches =
        |filter: &[StrBytes], name| filter.is_empty() || filter.iter().any(|one| one.trim().eq_ignore_ascii_case(name));
    // The filters may be long, so they are gone through once for each type and state, and not for each group.
    let mut is_wanted = HashMap::new();
    let mut groups = by_coordinator.concat();
    if !context.is_authorized(Resource::Cluster) {
        groups.retain(|group| context.is_authorized(Resource::Group(&group.id)));
    }
    groups.retain(|group| {
        let group_type = group.group_type.name();
        let state = group.state.name();
        let check = || matches(&request.types_filter, group_type) && matches(&request.states_filter, state);
        *is_wanted.entry((group_type, state)).or_insert_with(check)
    });
    let groups = groups.into_iter().map(|group| {
        ListedGroup::default()
            .with_group_id(GroupId(text(&group.id)))
            .with_protocol_type(text(&group.protocol_type))
            .with_group_state(text(if version >= 4 { group.state.name() } else { "" }))
            .with_group_type(text(if version >= 5 { group.group_type.name() } else { "" }))
    });
    ListGroupsResponse::default().with_groups(groups.collect())
}
