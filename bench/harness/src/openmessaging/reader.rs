//! Reads the keys of either kind of file, and collects the settings and notes that they give.

use anyhow::{Context, Result, bail};

use crate::{
    input::{Mapping, misspelt, scalar},
    settings::Settings,
};

pub struct Reader<'a> {
    pub mapping: &'a Mapping,
    pub settings: Settings,
    pub notes: Vec<String>,
}

impl Reader<'_> {
    pub fn text(&self, key: &'static str) -> Result<Option<String>> {
        let text = self.mapping.get(key).filter(|value| !value.is_null()).map(scalar).transpose().context(key)?;
        // Some forks write `${name:-15}`, which is 15 unless their scripts set the variable.
        let default_of = |text: &str| Some(text.strip_prefix("${")?.strip_suffix('}')?.split_once(":-")?.1.to_owned());
        Ok(text.map(|text| default_of(&text).unwrap_or(text)))
    }

    pub fn translate(&mut self, key: &'static str, setting: &str, unit: &str) -> Result<()> {
        let text = self.text(key)?;
        text.map_or(Ok(()), |text| self.settings.add(setting, &format!("{text}{unit}")).context(key))
    }

    pub fn properties(&self, key: &'static str) -> Result<Vec<(String, String)>> {
        logwheel_client::parse_properties(&self.text(key)?.unwrap_or_default()).context(key)
    }

    pub fn note_keys_without_effect(&mut self, keys: &[(&str, &str)]) {
        let given = keys.iter().filter(|(key, _)| self.mapping.contains_key(*key));
        self.notes.extend(given.map(|(key, reason)| format!("{key} has no effect: {reason}")));
    }
}

/// Forks add keys of their own, so an unknown key is an error only if it looks like a mistyped known one.
pub fn notes_on_unknown_keys<'a>(
    mapping: &Mapping,
    known: impl Iterator<Item = &'a str> + Clone,
) -> Result<Vec<String>> {
    let note = |key: &String| match misspelt(key, known.clone()) {
        Some(meant) => bail!("unknown OpenMessaging key {key:?}; did you mean `{meant}`?"),
        None => Ok(format!("{key:?} is not a key that the harness knows, and has no effect")),
    };
    mapping.keys().filter(|key| !known.clone().any(|known| known == *key)).map(note).collect()
}
