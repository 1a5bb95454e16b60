//! Asks for a broker's API versions and feature levels, and changes the levels (KIP-584).

use std::collections::BTreeMap;

use logwheel_protocol::messages::{
    ApiVersionsResponse, UpdateFeaturesRequest, update_features_request::FeatureUpdateKey,
};

use super::client::{Admin, Destination};
use crate::{
    error::{Result, check_code},
    requests::{api_versions_request, require_api, text},
};

/// The numbers are those that UpdateFeatures sends as its upgrade type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FeatureChange {
    Upgrade = 1,
    SafeDowngrade = 2,
    UnsafeDowngrade = 3,
}

impl Admin {
    /// Asks this broker, or any. The response also holds the feature levels.
    pub fn api_versions(&mut self, broker: Option<i32>) -> Result<ApiVersionsResponse> {
        let request = api_versions_request();
        self.call(broker.map_or(Destination::Any, Destination::Broker), |broker| {
            let response = broker.call(&request)?;
            check_code(response.error_code, None, format_args!("list its API versions"))?;
            Ok(response)
        })
    }

    /// Sets the finalized levels, or with `validate_only` checks that they could be set.
    pub fn update_features(
        &mut self,
        levels: &BTreeMap<String, i16>,
        change: FeatureChange,
        validate_only: bool,
    ) -> Result<()> {
        let updates = levels.iter().map(|(name, level)| {
            let update = FeatureUpdateKey::default().with_feature(text(name)).with_max_version_level(*level);
            update.with_upgrade_type(change as i8)
        });
        let request = UpdateFeaturesRequest::default()
            .with_timeout_ms(self.timeout_ms())
            .with_feature_updates(updates.collect())
            .with_validate_only(validate_only);
        self.call(Destination::Controller, |broker| {
            require_api::<UpdateFeaturesRequest>(broker, 0, "change feature levels")?;
            require_api::<UpdateFeaturesRequest>(broker, 1, "tell an upgrade from a downgrade")?;
            let response = broker.call(&request)?;
            check_code(response.error_code, response.error_message.as_deref(), format_args!("change feature levels"))?;
            for result in response.results {
                let message = result.error_message.as_deref();
                check_code(result.error_code, message, format_args!("change {}", result.feature.as_str()))?;
            }
            Ok(())
        })
    }
}
