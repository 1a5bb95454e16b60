//! What the requests of the admin client, the producer and the consumer have in common.

use std::time::Duration;

use logwheel_protocol::{
    Request, StrBytes,
    messages::{ApiKey, ApiVersionsRequest},
};

use crate::{
    error::{ClientError, Result},
    net::BlockingConnection,
};

/// Converts a string, a topic's name or a group's id for a request.
pub(crate) fn text<T: From<StrBytes>>(string: &str) -> T {
    StrBytes::from_string(string.to_owned()).into()
}

/// Fails unless the broker has the API in this version or a later one. `action` completes "the broker cannot".
pub(crate) fn require_api<R: Request>(broker: &BlockingConnection, version: i16, action: &str) -> Result<()> {
    if broker.writer.version::<R>().is_ok_and(|newest| newest >= version) {
        return Ok(());
    }
    let api = ApiKey::try_from(R::KEY).expect("requests have known keys");
    let version = if version > R::VERSIONS.min { format!("version {version} of ") } else { String::new() };
    Err(ClientError::Unsupported(format!(
        "the broker at {} cannot {action}: it lacks {version}the API {api:?}",
        broker.address
    )))
}

/// Returns the error for a response that lacks the one entry that was asked for.
pub(crate) fn empty_response(entry: &str) -> ClientError {
    ClientError::Protocol(format!("its response holds no {entry}"))
}

/// Converts a time for a request, whose field holds about 24 days at most.
pub(crate) fn milliseconds(time: Duration) -> i32 {
    time.as_millis().try_into().unwrap_or(i32::MAX)
}

/// Returns an ApiVersions request that names this client, as it must from version 3 on (KIP-511).
pub(crate) fn api_versions_request() -> ApiVersionsRequest {
    ApiVersionsRequest::default()
        .with_client_software_name(text("logwheel"))
        .with_client_software_version(text(env!("CARGO_PKG_VERSION")))
}
