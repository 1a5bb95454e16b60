//! Looks a security key up for one listener.

use std::collections::BTreeMap;

use logwheel_security::sasl::Mechanism;

use super::keys::{LISTENER_KEYS, LISTENER_PREFIX};
use crate::config::{error::ConfigError, kind::Checked};

#[derive(Clone, Copy)]
pub(in crate::config) struct ListenerKeys<'a> {
    pub listener: &'a str,
    pub settings: &'a BTreeMap<String, String>,
    pub mechanism: Option<Mechanism>,
}

impl<'a> ListenerKeys<'a> {
    /// Returns the key with this listener's prefix, and with the mechanism's if there is one.
    pub fn prefixed(self, key: &str) -> String {
        let mechanism = self.mechanism.map(|mechanism| format!("{}.", mechanism.name())).unwrap_or_default();
        format!("{LISTENER_PREFIX}{}.{mechanism}{key}", self.listener).to_ascii_lowercase()
    }

    /// Each key falls back by itself: from the mechanism's value to the listener's, and then to the broker's.
    fn find(self, key: &str) -> Option<(&'a String, &'a String)> {
        let names = [self.prefixed(key), Self { mechanism: None, ..self }.prefixed(key), key.to_owned()];
        names.iter().find_map(|name| self.settings.get_key_value(name))
    }

    pub fn get(self, key: &str) -> Checked<'a> {
        let default = || LISTENER_KEYS.iter().find(|known| known.name == key).expect("the key is listed").default;
        Checked(self.find(key).map_or_else(default, |(_, value)| value))
    }

    /// The error names the key as the operator has written it.
    pub fn error(self, key: &str, problem: impl Into<String>) -> ConfigError {
        ConfigError::new(&self.find(key).map_or_else(|| self.prefixed(key), |(name, _)| name.clone()), problem)
    }
}
