//! Apache Kafka's names for the levels of `metadata.version`, and the feature levels that go with each.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

pub const METADATA_VERSION: &str = "metadata.version";

const FIRST_LEVEL: i16 = 7;
#[rustfmt::skip]
const NAMES: [&str; 27] = [
    "3.3-IV3", "3.4-IV0", "3.5-IV0", "3.5-IV1", "3.5-IV2", "3.6-IV0", "3.6-IV1", "3.6-IV2", "3.7-IV0",
    "3.7-IV1", "3.7-IV2", "3.7-IV3", "3.7-IV4", "3.8-IV0", "3.9-IV0", "4.0-IV0", "4.0-IV1", "4.0-IV2",
    "4.0-IV3", "4.1-IV0", "4.1-IV1", "4.2-IV0", "4.2-IV1", "4.3-IV0", "4.4-IV0", "4.4-IV1", "4.4-IV2",
];
/// Each row has a feature, one of its levels, and the metadata version from which that level is the default.
const DEFAULTS: [(&str, i16, i16); 7] = [
    ("kraft.version", 1, 21),
    ("group.version", 1, 22),
    ("transaction.version", 2, 24),
    ("eligible.leader.replicas.version", 1, 26),
    ("share.version", 1, 28),
    ("streams.version", 1, 29),
    ("share.version", 2, 31),
];

pub fn level_name(feature: &str, level: i16) -> String {
    if feature != METADATA_VERSION {
        return level.to_string();
    }
    let name = NAMES.iter().zip(FIRST_LEVEL..).find(|(_, named)| *named == level);
    name.map_or_else(|| format!("UNKNOWN {level}"), |(name, _)| (*name).to_owned())
}

/// Reads `4.1-IV0`, or `4.1` for the last metadata version of that release.
pub fn metadata_level(text: &str) -> Result<i16> {
    let release = text.split('.').take(2).collect::<Vec<_>>().join(".");
    let place = NAMES.iter().rposition(|name| *name == release || name.starts_with(&format!("{release}-")));
    let level = place.map(|place| FIRST_LEVEL + place as i16);
    level.with_context(|| format!("expected one of {}; or give --feature NAME=LEVEL", NAMES.join(", ")))
}

/// Returns the level of every feature in a release.
pub fn levels_of_release(metadata_level: i16) -> BTreeMap<String, i16> {
    let mut levels = BTreeMap::from([(METADATA_VERSION.to_owned(), metadata_level)]);
    for (feature, level, since) in DEFAULTS {
        let known = levels.entry(feature.to_owned()).or_default();
        if metadata_level >= since {
            *known = level;
        }
    }
    levels
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_stands_for_its_last_metadata_version_and_the_features_of_that() {
        assert_eq!(["3.9-IV0", "4.1", "4.1.2"].map(|text| metadata_level(text).unwrap()), [21, 27, 27]);
        assert!(metadata_level("4").is_err());
        assert_eq!([7, 33, 99].map(|level| level_name(METADATA_VERSION, level)), ["3.3-IV3", "4.4-IV2", "UNKNOWN 99"]);
        let levels = levels_of_release(28);
        assert_eq!(["transaction.version", "share.version", "streams.version"].map(|name| levels[name]), [2, 1, 0]);
    }
}
