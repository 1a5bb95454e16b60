//! What AlterConfigs and IncrementalAlterConfigs share: checking each change, and taking it to the controller.

use std::collections::BTreeMap;

use logwheel_cluster::{Command, ConfigEdit, ConfigResource, Controller, Rejection};
use logwheel_groups::{ClusterMetadata, HEARTBEAT_INTERVAL_KEY, SESSION_TIMEOUT_KEY};
use logwheel_protocol::{ErrorCode, StrBytes};
use logwheel_runtime::unblock;

use super::{
    admin,
    config_resource::find_resource,
    context::{RequestContext, Services},
    fields::repeated,
};
use crate::{
    config::{Kind, accept_value, broker_key, is_store_key, topic_key},
    security::{check_dynamic_stores, load_stores},
};

// These are Kafka's numbers for the operations on a key (KIP-339).
const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

/// One resource's part of a request.
pub(super) struct Change<'a> {
    pub resource: (i8, &'a StrBytes),
    /// Each key comes with its operation and its value.
    pub edits: Vec<(&'a str, i8, Option<&'a str>)>,
}

impl<'a> Change<'a> {
    pub fn set(name: &'a str, value: Option<&'a str>) -> (&'a str, i8, Option<&'a str>) {
        (name, SET, value)
    }
}

/// With `replace`, whatever a change does not set goes back to its default.
pub(super) async fn alter(
    context: &RequestContext<'_>,
    changes: &[Change<'_>],
    replace: bool,
    validate_only: bool,
) -> Vec<Result<(), Rejection>> {
    let services = context.services;
    let cache = services.metadata.cache();
    let twice = repeated(changes.iter().map(|change| change.resource));
    let plan = |change: &Change<'_>| {
        if twice.contains(&change.resource) || !repeated(change.edits.iter().map(|(name, ..)| name)).is_empty() {
            return Err(Rejection::new(
                ErrorCode::InvalidRequest,
                "Each resource, and each of its keys, may be listed once.",
            ));
        }
        let scope = find_resource(context, &cache, (change.resource.0, change.resource.1))?;
        let edit = |(name, operation, value): &(&str, i8, Option<&str>)| {
            Ok(((*name).to_owned(), check_edit(services, &scope, name, *operation, *value)?))
        };
        let edits = change.edits.iter().map(edit).collect::<Result<BTreeMap<_, _>, Rejection>>()?;
        if let ConfigResource::Group(group) = &scope {
            check_group_timeouts(services, &edits, |key| if replace { None } else { cache.group_config(group, key) })?;
        }
        Ok(Command::AlterConfigs { resource: scope, replace, edits })
    };
    let mut plans = Vec::from_iter(changes.iter().map(plan));
    let has_new_stores = check_stores(services, &mut plans).await;
    let results = admin::submit(services, plans, validate_only).await;
    if has_new_stores {
        let config = services.config;
        let image = services.metadata.cache().image.clone();
        unblock(move || load_stores(config, &image)).await;
    }
    results.into_iter().map(|result| result.map(drop)).collect()
}

/// Rejects a change that would leave one of this broker's listeners with stores that cannot be loaded. Returns whether a change
/// of stores remains.
async fn check_stores(services: &Services, plans: &mut [Result<Command, Rejection>]) -> bool {
    for plan in plans {
        let Ok(command @ Command::AlterConfigs { resource: ConfigResource::Node(node), edits, .. }) = &*plan else {
            continue;
        };
        if !edits.keys().any(|name| is_store_key(name)) {
            continue;
        }
        let mut controller = Controller::new(&services.metadata.cache().image);
        let decided = controller.decide(command);
        let config = services.config;
        let dynamic = controller.image().node_configs.get(node).cloned().unwrap_or_default();
        let checked = unblock(move || check_dynamic_stores(config, &dynamic)).await;
        if let Err(rejection) =
            decided.and(checked.map_err(|problem| Rejection::new(ErrorCode::InvalidRequest, problem)))
        {
            *plan = Err(rejection);
        }
        return plan.is_ok();
    }
    false
}

/// This broker's image may be behind, so whatever depends on the current values is left to the controller.
fn check_edit(
    services: &Services,
    scope: &ConfigResource,
    name: &str,
    operation: i8,
    value: Option<&str>,
) -> Result<ConfigEdit, Rejection> {
    let bad_request = |message: String| Rejection::new(ErrorCode::InvalidRequest, message);
    if operation == DELETE {
        return Ok(ConfigEdit::Delete);
    }
    let value = value.ok_or_else(|| bad_request(format!("Null value not supported for: {name:.200}")))?;
    if let ConfigResource::Group(_) = scope {
        let invalid = |message| Rejection::new(ErrorCode::InvalidConfig, message);
        let key = services.config.groups.group_keys.iter().find(|key| key.name == name);
        let key = key.ok_or_else(|| invalid(format!("Unknown group config name: {name:.200}")))?;
        if operation != SET {
            return Err(invalid(format!("{name} is not a list.")));
        }
        return accept_value(name, key.kind, Some(value)).map(ConfigEdit::Set);
    }
    if *scope == ConfigResource::Cluster && is_store_key(name) {
        return Err(bad_request(format!("{name:.200} can be set only for one broker.")));
    }
    let is_topic = matches!(scope, ConfigResource::Topic { .. });
    let key = if is_topic { topic_key(name) } else { broker_key(name) }?;
    // Kafka's code for a bad value depends on whose it is.
    let reject = |rejection: Rejection| if is_topic { rejection } else { bad_request(rejection.message) };
    let accept = |kind| accept_value(name, kind, Some(value)).map_err(reject);
    // As in Kafka, a list that the resource has not set starts from the built-in default, not from what it inherits.
    let default = key.default.to_owned();
    match (operation, key.kind) {
        (SET, kind) => accept(kind).map(ConfigEdit::Set),
        (APPEND, Kind::ListOf(_) | Kind::List | Kind::Replicas) => {
            Ok(ConfigEdit::Append { items: accept(key.kind)?, default })
        }
        (SUBTRACT, Kind::ListOf(_) | Kind::List | Kind::Replicas) => {
            Ok(ConfigEdit::Subtract { items: accept(Kind::List)?, default })
        }
        (APPEND | SUBTRACT, _) => Err(Rejection::new(ErrorCode::InvalidConfig, format!("{name:.200} is not a list."))),
        _ => Err(bad_request(format!("There is no config operation {operation}."))),
    }
}

fn check_group_timeouts(
    services: &Services,
    edits: &BTreeMap<String, ConfigEdit>,
    current: impl Fn(&str) -> Option<i32>,
) -> Result<(), Rejection> {
    let [heartbeat, session] = services.config.groups.group_keys.each_ref().map(|key| {
        let value = match edits.get(key.name) {
            Some(ConfigEdit::Set(value)) => value.parse().ok(),
            Some(_) => None,
            None => current(key.name),
        };
        value.unwrap_or(key.default)
    });
    if heartbeat >= session {
        let message =
            format!("{HEARTBEAT_INTERVAL_KEY} ({heartbeat}) must be below {SESSION_TIMEOUT_KEY} ({session}).");
        return Err(Rejection::new(ErrorCode::InvalidConfig, message));
    }
    Ok(())
}
