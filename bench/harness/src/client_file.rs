//! The settings from a user's client files, which override the scenario and are overridden by flags.

use std::{path::Path, rc::Rc};

use anyhow::{Context, Result};
use logwheel_client::{ClientProperties, read_properties};

use crate::{
    input::{parse_yaml, read_text},
    openmessaging::{self, Driver},
    settings::Settings,
    setup::Setup,
};

/// The client properties that are also settings of the harness, each with the setting's name.
const ALSO_SETTINGS: [(&str, &str); 5] = [
    ("batch.size", "batch-size"),
    ("linger.ms", "linger-ms"),
    ("acks", "acks"),
    ("compression.type", "compression"),
    ("isolation.level", "isolation-level"),
];

#[derive(Clone, Default)]
pub struct ClientFile {
    pub(crate) properties: Rc<ClientProperties>,
    /// What a driver file asks of the topics.
    topic_settings: Settings,
    pub(crate) notes: Vec<String>,
}

impl ClientFile {
    /// Reads an OpenMessaging driver file, and a client's properties that override it.
    pub fn read(driver: Option<&Path>, properties: Option<&Path>) -> Result<Self> {
        let read_driver = |path: &Path| {
            read_text(path)
                .and_then(|text| openmessaging::driver(&parse_yaml(&text)?))
                .context(path.display().to_string())
        };
        let Driver { settings, mut client_properties, notes } =
            driver.map(read_driver).transpose()?.unwrap_or_default();
        client_properties.extend(properties.map(read_properties).transpose()?.unwrap_or_default());
        let names = [driver, properties].into_iter().flatten().map(|path| path.display().to_string());
        let properties =
            ClientProperties::from_pairs(client_properties).context(names.collect::<Vec<_>>().join(" and "))?;
        Ok(Self { properties: Rc::new(properties), topic_settings: settings, notes })
    }

    /// Returns the point that a grid's settings are applied to.
    pub(crate) fn base(&self) -> Setup {
        let isolation_level = self.properties.consumer.isolation_level;
        Setup {
            asked_isolation_level: self.properties.explicit("isolation.level").map(|_| isolation_level),
            producer: self.properties.producer.clone(),
            properties: self.properties.clone(),
            ..Setup::default()
        }
    }

    /// Removes from the grid each setting that a property overrides, which leaves the value of [`Self::base`]. Returns
    /// those of them that the grid was sweeping.
    pub(crate) fn override_in(&self, grid: &mut Settings) -> Vec<&'static str> {
        grid.overlay(&self.topic_settings);
        let mut ended_sweeps = Vec::new();
        for (_, name) in ALSO_SETTINGS.into_iter().filter(|(key, _)| self.properties.explicit(key).is_some()) {
            if grid.lengths().any(|(setting, values)| setting.name == name && values > 1) {
                ended_sweeps.push(name);
            }
            grid.remove(name);
        }
        ended_sweeps
    }
}
