//! What a user's client files say, as a layer of settings and a base for every point.

use logwheel_load::Endpoint;

use crate::{settings::Settings, setup::Setup};

#[derive(Clone)]
pub struct ClientFile {
    /// Those that a flag may override, and that override a scenario.
    pub(crate) settings: Settings,
    pub(crate) base: Setup,
    /// All but the address.
    pub(crate) endpoint: Endpoint,
    pub(crate) is_secured: bool,
    pub(crate) notes: Vec<String>,
}

impl Default for ClientFile {
    fn default() -> Self {
        let (settings, base, is_secured, notes) = Default::default();
        Self { settings, base, endpoint: Endpoint::new(""), is_secured, notes }
    }
}
