//! AddRaftVoter and RemoveRaftVoter (KIP-853). A new voter keeps the address at which it has followed the quorum, so the
//! request's listeners are not used.

use logwheel_cluster::{Rejection, VoterChange};
use logwheel_protocol::{
    ErrorCode,
    messages::{AddRaftVoterRequest, AddRaftVoterResponse, RemoveRaftVoterRequest, RemoveRaftVoterResponse},
};

use crate::api::{
    authorization::{Resource, refused},
    context::RequestContext,
    fields::status,
};

pub(in crate::api) async fn add(context: &RequestContext<'_>, request: AddRaftVoterRequest) -> AddRaftVoterResponse {
    let change = VoterChange::Add { node: request.voter_id, directory_id: request.voter_directory_id };
    let (code, message) = status(&change_voters(context, request.cluster_id.as_deref(), change).await);
    AddRaftVoterResponse::default().with_error_code(code).with_error_message(message)
}

pub(in crate::api) async fn remove(
    context: &RequestContext<'_>,
    request: RemoveRaftVoterRequest,
) -> RemoveRaftVoterResponse {
    let change = VoterChange::Remove { node: request.voter_id, directory_id: request.voter_directory_id };
    let (code, message) = status(&change_voters(context, request.cluster_id.as_deref(), change).await);
    RemoveRaftVoterResponse::default().with_error_code(code).with_error_message(message)
}

async fn change_voters(
    context: &RequestContext<'_>,
    cluster_id: Option<&str>,
    change: VoterChange,
) -> Result<(), Rejection> {
    context.authorize(Resource::Cluster).map_err(refused)?;
    let own_id = context.services.config.cluster_id_text(&context.services.metadata.cache().image);
    if cluster_id.is_some_and(|id| id != own_id) {
        return Err(Rejection::new(ErrorCode::InconsistentClusterId, format!("This is the cluster {own_id}.")));
    }
    context.services.controller.change_voters(change).await
}
