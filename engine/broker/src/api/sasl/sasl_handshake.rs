//! SaslHandshake: the client chooses a mechanism (KIP-43). After version 0 its tokens come as bare frames, and after version 1 in
//! SaslAuthenticate (KIP-152).

use logwheel_protocol::messages::{SaslHandshakeRequest, SaslHandshakeResponse};

use crate::api::{
    context::RequestContext,
    fields::{code, text},
};

pub(in crate::api) async fn handle(
    context: &RequestContext<'_>,
    request: SaslHandshakeRequest,
) -> SaslHandshakeResponse {
    let session = &context.client.session;
    let outcome = session.begin_login(&request.mechanism, context.header.version == 0);
    let mechanisms = session.mechanisms().map(|mechanism| text(mechanism.name()));
    SaslHandshakeResponse::default().with_error_code(code(&outcome)).with_mechanisms(mechanisms.collect())
}
