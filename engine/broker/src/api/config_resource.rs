//! What the three config APIs share: the things that have settings, and changing them.

use logwheel_cluster::{Command, ConfigScope, Rejection};
use logwheel_protocol::{ErrorCode, StrBytes, TopicRef};

use super::repeated;
use crate::{
    catalog::Catalog,
    config::{Described, Kind, Settings, accept_value, broker_kind, items, topic_kind},
    shard::Shard,
    steward,
};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;

/// Kafka's numbers.
const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

/// One resource's part of a request.
pub(super) struct Change<'a> {
    pub resource: (i8, &'a StrBytes),
    /// Each key with its operation and its value.
    pub edits: Vec<(&'a str, i8, Option<&'a str>)>,
}

impl<'a> Change<'a> {
    pub fn set(name: &'a str, value: Option<&'a str>) -> (&'a str, i8, Option<&'a str>) {
        (name, SET, value)
    }
}

pub(super) fn find_scope(shard: &Shard, catalog: &Catalog, (kind, name): (i8, &str)) -> Result<ConfigScope, Rejection> {
    let (node, invalid) = (shard.config.node_id, |message| Rejection::new(ErrorCode::InvalidRequest, message));
    match kind {
        TOPIC => {
            let topic = &super::find_topic(catalog, name)?.topic;
            Ok(ConfigScope::Topic { name: topic.name.clone(), id: topic.id })
        }
        BROKER if name.is_empty() => Ok(ConfigScope::Cluster),
        BROKER if name.parse() == Ok(node) => Ok(ConfigScope::Node(node)),
        BROKER => {
            Err(invalid(format!("Unexpected broker id, expected {node} or empty string, but received {name:.200}")))
        }
        _ => Err(invalid(format!("Resources of type {kind} have no configs here: only topics and brokers do."))),
    }
}

/// With `replace`, whatever a change does not set goes back to its default.
pub(super) async fn alter(
    shard: &'static Shard,
    changes: &[Change<'_>],
    replace: bool,
    validate_only: bool,
) -> Vec<Result<(), Rejection>> {
    let (catalog, twice) = (shard.catalog(), repeated(changes.iter().map(|change| change.resource)));
    let plan = |change: &Change<'_>| {
        if twice.contains(&change.resource) || !repeated(change.edits.iter().map(|(name, ..)| name)).is_empty() {
            return Err(Rejection::new(
                ErrorCode::InvalidRequest,
                "Each resource, and each of its keys, may be listed once.",
            ));
        }
        let scope = find_scope(shard, &catalog, (change.resource.0, change.resource.1))?;
        let edit = |(name, operation, value): &(&str, i8, Option<&str>)| {
            Ok(((*name).to_owned(), new_value(shard, &catalog, &scope, name, *operation, *value)?))
        };
        let edits = change.edits.iter().map(edit).collect::<Result<_, Rejection>>()?;
        Ok(Command::EditConfigs { scope, replace, edits })
    };
    let results = steward::carry_out(shard, changes.iter().map(plan).collect(), validate_only).await;
    results.into_iter().map(|result| result.map(drop)).collect()
}

fn new_value(
    shard: &Shard,
    catalog: &Catalog,
    scope: &ConfigScope,
    name: &str,
    operation: i8,
    value: Option<&str>,
) -> Result<Option<String>, Rejection> {
    let kind = if matches!(scope, ConfigScope::Topic { .. }) { topic_kind(name) } else { broker_kind(name) }?;
    match (operation, kind) {
        (DELETE, _) => Ok(None),
        (SET, _) => accept_value(name, kind, value).map(Some),
        (APPEND | SUBTRACT, Kind::ListOf(_) | Kind::List) => {
            let (given, described) = (accept_value(name, Kind::Text, value)?, describe(shard, catalog, scope));
            let current = described.iter().find(|key| key.name == name).map_or("", |key| key.values[0].text);
            let mut list: Vec<_> =
                items(current).filter(|item| operation == APPEND || !items(&given).any(|gone| gone == *item)).collect();
            for item in items(&given).filter(|_| operation == APPEND) {
                if !list.contains(&item) {
                    list.push(item);
                }
            }
            accept_value(name, kind, Some(&list.join(","))).map(Some)
        }
        (APPEND | SUBTRACT, _) => Err(Rejection::new(ErrorCode::InvalidConfig, format!("{name:.200} is not a list."))),
        _ => Err(Rejection::new(ErrorCode::InvalidRequest, format!("There is no config operation {operation}."))),
    }
}

pub(super) fn describe<'a>(shard: &'a Shard, catalog: &'a Catalog, scope: &ConfigScope) -> Vec<Described<'a>> {
    static NONE: Settings = Settings::new();
    let layers = catalog.layers(&shard.config);
    match scope {
        ConfigScope::Topic { id, .. } => {
            layers.describe_topic(catalog.topic(TopicRef::Id(*id)).map_or(&NONE, |hosted| &hosted.topic.configs))
        }
        ConfigScope::Node(_) => layers.describe_broker(),
        ConfigScope::Cluster => layers.describe_cluster(),
    }
}
