//! Checks the settings that a node starts with, each by itself, and warns of those that have no effect.

use std::collections::BTreeMap;

use super::{
    ConfigError,
    keys::{ALIASES, Alias, BROKER_KEYS, TOPIC_KEYS},
    kind::{Checked, Kind},
    security::{is_security_key, listener_key},
};

/// Puts each value that is set under an alias under its real key, in that key's unit.
pub(super) fn resolve_aliases(mut pairs: BTreeMap<String, String>) -> Result<BTreeMap<String, String>, ConfigError> {
    for Alias { name: alias, real, factor, .. } in ALIASES {
        let Some(mut value) = pairs.remove(*alias) else { continue };
        if *factor != 1 {
            Alias::SCALED_KIND.check(&value).map_err(|expected| invalid(alias, &value, &expected))?;
            value = (Checked(&value).number() * factor).max(-1).to_string();
        }
        pairs.entry((*real).to_owned()).or_insert(value);
    }
    Ok(pairs)
}

fn invalid(name: &str, value: &str, expected: &str) -> ConfigError {
    let hint = if value.contains('#') { " (a comment must have a line of its own)" } else { "" };
    ConfigError::new(name, format!("{expected}, not {value:?}{hint}"))
}

/// Keeps the keys that have an effect, and the valid defaults for topic keys that have none, which are only described.
pub(super) fn check_settings(
    pairs: BTreeMap<String, String>,
    warnings: &mut Vec<String>,
) -> Result<BTreeMap<String, String>, ConfigError> {
    let mut kept = BTreeMap::new();
    for (name, value) in pairs {
        let broker_wide = keys_with_effect().find(|(known, _)| *known == name).map(|(_, kind)| kind);
        if let Some(kind) = broker_wide.or_else(|| Some(listener_key(&name)?.kind)) {
            kind.check(&value).map_err(|expected| invalid(&name, &value, &expected))?;
            kept.insert(name, value);
        } else if is_security_key(&name) && !value.is_empty() {
            let problem =
                "this security setting is unknown or not supported, and is not passed over: correct it or remove it";
            return Err(ConfigError::new(&name.escape_debug().to_string(), problem));
        } else {
            if TOPIC_KEYS.iter().any(|key| key.broker_name == Some(&name) && key.key.kind.check(&value).is_ok()) {
                kept.insert(name.clone(), value);
            }
            let hint = suggestion(&name).map(|known| format!("; did you mean {known}?")).unwrap_or_default();
            warnings.push(format!("{} has no effect here{hint}", name.escape_debug()));
        }
    }
    Ok(kept)
}

fn suggestion(name: &str) -> Option<&'static str> {
    const MAX_EDITS: usize = 2;
    let for_topics =
        TOPIC_KEYS.iter().find(|key| key.has_effect && key.key.name == name).and_then(|key| key.broker_name);
    let mut known = keys_with_effect().map(|(known, _)| known).chain(ALIASES.iter().map(|alias| alias.name));
    for_topics.or_else(|| known.find(|known| strsim::osa_distance(&name.to_ascii_lowercase(), known) <= MAX_EDITS))
}

fn keys_with_effect() -> impl Iterator<Item = (&'static str, Kind)> {
    let inherited =
        TOPIC_KEYS.iter().filter(|key| key.has_effect).filter_map(|key| Some((key.broker_name?, key.key.kind)));
    BROKER_KEYS.iter().map(|key| (key.name, key.kind)).chain(inherited)
}
