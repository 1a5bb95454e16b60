//! How a request names a member of a group.

use logwheel_groups::{MemberAndGeneration, MemberIdentity, Name};
use logwheel_protocol::{StrBytes, decode_string};

use crate::api::context::RequestContext;

pub(super) const MAX_CLIENT_ID_CHARS: usize = 1_000;

pub(super) fn name(text: &StrBytes) -> Name {
    text.as_str().into()
}

pub(super) fn identity(member: &StrBytes, instance: &Option<StrBytes>) -> MemberIdentity {
    MemberIdentity { member_id: name(member), instance_id: instance.as_ref().map(name) }
}

pub(super) fn caller(member: &StrBytes, instance: &Option<StrBytes>, generation: i32) -> MemberAndGeneration {
    MemberAndGeneration { identity: identity(member, instance), generation }
}

/// Returns the client's id and host, as a group shows them. The id is cut so that a member id made from it fits in a string.
pub(super) fn client_of(context: &RequestContext<'_>) -> (Name, Name) {
    let client_id = format!("{:.MAX_CLIENT_ID_CHARS$}", decode_string(context.client_id()));
    (client_id.into(), format!("/{}", context.client.session.principal().host).into())
}
