//! `logwheel features`: Kafka's tool of that name (KIP-584).

mod flags;
mod releases;

use std::{
    collections::BTreeMap,
    io::{self, Write},
    process::ExitCode,
};

use anyhow::bail;
pub use flags::Args;
use logwheel_client::{Admin, ClientError, FeatureChange};
use logwheel_report::printable;

use self::{
    flags::{Action, DowngradeFlags},
    releases::level_name,
};
use crate::failure::{CommandResult, usage_error};

pub fn execute(args: &Args) -> CommandResult {
    let downgrade = |how: &DowngradeFlags| {
        if how.may_lose_metadata { FeatureChange::UnsafeDowngrade } else { FeatureChange::SafeDowngrade }
    };
    let (levels, change, dry_run) = match &args.action {
        Action::Describe { node_id } => return describe(&mut args.connection.connect()?, *node_id),
        Action::Upgrade { levels, dry_run } => (levels.levels(true), FeatureChange::Upgrade, *dry_run),
        Action::Downgrade { levels, how } => (levels.levels(false), downgrade(how), how.dry_run),
        Action::Disable { feature, how } => {
            (Ok(feature.iter().map(|name| (name.clone(), 0)).collect()), downgrade(how), how.dry_run)
        }
    };
    let levels: BTreeMap<_, _> = levels.map_err(usage_error)?;
    match args.connection.connect()?.update_features(&levels, change, dry_run) {
        Err(error @ ClientError::Unsupported(_)) => {
            bail!("{error}\n  On Logwheel each feature is always at its highest level, so there is nothing to change.")
        }
        result => result?,
    }
    for (name, level) in levels {
        let outcome = match args.action {
            Action::Disable { .. } => "disabled".to_owned(),
            Action::Upgrade { .. } => format!("upgraded to {level}"),
            _ => format!("downgraded to {level}"),
        };
        writeln!(io::stdout(), "{name} {} {outcome}.", if dry_run { "can be" } else { "was" })?;
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(admin: &mut Admin, broker: Option<i32>) -> CommandResult {
    let mut response = admin.api_versions(broker)?;
    response.supported_features.sort_by(|one, other| one.name.cmp(&other.name));
    let epoch = response.finalized_features_epoch;
    let epoch = if epoch < 0 { "-".to_owned() } else { epoch.to_string() };
    for feature in &response.supported_features {
        let finalized = response.finalized_features.iter().find(|finalized| finalized.name == feature.name);
        let finalized = finalized.map_or(0, |finalized| finalized.max_version_level);
        let name = printable(&feature.name);
        let [min, max, finalized] =
            [feature.min_version, feature.max_version, finalized].map(|level| level_name(&name, level));
        writeln!(
            io::stdout(),
            "Feature: {name:40}  SupportedMinVersion: {min:15}  SupportedMaxVersion: {max:15}  \
             FinalizedVersionLevel: {finalized:15}  Epoch: {epoch}"
        )?;
    }
    Ok(ExitCode::SUCCESS)
}
