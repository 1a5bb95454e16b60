//! ApiVersions: what the broker serves (KIP-35), and its feature levels (KIP-584).

use logwheel_protocol::{
    ErrorCode, Malformed, StrBytes,
    api::{Api, ApiKey, SCHEMAS},
    frame::write_response,
    messages::{
        ApiVersionsRequest, ApiVersionsResponse,
        api_versions_response::{ApiVersion, FinalizedFeatureKey, SupportedFeatureKey},
    },
};

use super::{context::RequestContext, response::Response};

/// Each feature is always at its highest level. `transaction.version` 2 is what makes clients use KIP-890 part 2.
const FEATURES: [(&str, i16); 2] = [("group.version", 1), ("transaction.version", 2)];

fn describe(api: &Api) -> ApiVersion {
    let versions = api.advertised_versions();
    ApiVersion::default()
        .with_api_key(api.key as i16)
        .with_min_version(*versions.start())
        .with_max_version(*versions.end())
}

pub(super) async fn handle(context: &RequestContext<'_>, request: ApiVersionsRequest) -> ApiVersionsResponse {
    // Kafka allows only letters, digits, dots and dashes here (KIP-511). Other ASCII does no harm, and is let through.
    if !request.client_software_name.is_ascii() || !request.client_software_version.is_ascii() {
        return ApiVersionsResponse::default().with_error_code(ErrorCode::InvalidRequest.code());
    }
    context.client.session.note_api_versions_sent();
    let mut response = ApiVersionsResponse::default().with_api_keys(SCHEMAS.iter().map(describe).collect());
    if context.header.version >= 3 {
        response.finalized_features_epoch = context.services.metadata.with_cache(|cache| cache.image.offset) as i64;
        response.finalized_features.extend(FEATURES.map(|(name, level)| {
            let name = StrBytes::from_static_str(name);
            FinalizedFeatureKey::default().with_name(name).with_min_version_level(level).with_max_version_level(level)
        }));
    }
    // Older Java clients fail on a supported range that starts at 0.
    if context.header.version >= 4 {
        response.supported_features.extend(FEATURES.map(|(name, level)| {
            SupportedFeatureKey::default().with_name(StrBytes::from_static_str(name)).with_max_version(level)
        }));
    }
    response
}

/// A client that is newer than the broker learns, in version 0, which version to ask with (KIP-511).
pub(crate) fn unsupported_api_versions(correlation_id: i32) -> Result<Response, Malformed> {
    let own = SCHEMAS.iter().filter(|api| api.key == ApiKey::ApiVersions).map(describe).collect();
    let message =
        ApiVersionsResponse::default().with_error_code(ErrorCode::UnsupportedVersion.code()).with_api_keys(own);
    let mut response = Response::default();
    write_response(&mut response.bytes, correlation_id, 0, &message)?;
    Ok(response)
}
