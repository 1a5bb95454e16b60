//! Gives each listener its protocol, by `listener.security.protocol.map`, and the settings that this needs.

use std::{collections::BTreeMap, sync::Arc};

use logwheel_security::ListenerSecurity;

use super::{
    ConfigError,
    kind::{Checked, items},
    listeners::ListenerConfig,
    security::{ListenerKeys, NodeLogin, Protocol, check_all_are_used, listener_tls, read_jaas_file, sasl_settings},
};

const MAP: &str = "listener.security.protocol.map";
const BETWEEN_BROKERS: &str = "security.inter.broker.protocol";

pub(super) struct Listeners<'a> {
    pub for_clients: &'a mut [ListenerConfig],
    /// A single node has neither of these, since it talks to no other.
    pub between_brokers: Option<usize>,
    pub controller: Option<&'a str>,
}

pub(super) struct Protocols(BTreeMap<String, Protocol>);

impl Protocols {
    pub fn parse(map: &str) -> Result<Self, ConfigError> {
        let parse = |entry: &str| {
            let pair = entry.split_once(':').and_then(|(name, protocol)| {
                Some((name.trim().to_ascii_uppercase(), Protocol::from_name(protocol.trim())?))
            });
            pair.ok_or_else(|| {
                ConfigError::new(
                    MAP,
                    format!("{entry:?} is not a name, a colon, and PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL"),
                )
            })
        };
        items(map).map(parse).collect::<Result<_, _>>().map(Self)
    }

    fn of(&self, listener: &str) -> Option<Protocol> {
        self.0.get(&listener.to_ascii_uppercase()).copied().or_else(|| Protocol::from_name(listener))
    }

    /// Returns the name of the listener that followers use, which Kafka has two keys for.
    pub fn between_brokers<'a>(
        &self,
        get: impl Fn(&str) -> Checked<'a>,
        listeners: &[ListenerConfig],
    ) -> Result<&'a str, ConfigError> {
        match (get("inter.broker.listener.name").0, get(BETWEEN_BROKERS).0) {
            (name, "") => Ok(name),
            // With one listener there is no choice, but it must be as secure as was asked.
            ("", protocol)
                if listeners.len() > 1
                    || listeners.iter().all(|only| {
                        self.of(&only.name).unwrap_or_default() == Protocol::from_name(protocol).unwrap_or_default()
                    }) =>
            {
                Ok(protocol)
            }
            ("", _) => Err(ConfigError::new(BETWEEN_BROKERS, "no listener has this protocol")),
            (name, protocol)
                if self.of(name).unwrap_or_default() == Protocol::from_name(protocol).unwrap_or_default() =>
            {
                Ok(name)
            }
            _ => Err(ConfigError::new(
                BETWEEN_BROKERS,
                "inter.broker.listener.name names a listener with another protocol: set only that",
            )),
        }
    }

    /// Secures the listeners for clients, and returns the controller listener's security.
    pub fn secure<'a>(
        &self,
        listeners: Listeners<'_>,
        settings: &BTreeMap<String, String>,
        get: impl Fn(&str) -> Checked<'a>,
    ) -> Result<Arc<ListenerSecurity>, ConfigError> {
        let names = Vec::from_iter(
            listeners
                .for_clients
                .iter()
                .map(|listener| listener.name.clone())
                .chain(listeners.controller.map(str::to_owned)),
        );
        let is_any_secured = names.iter().any(|name| self.of(name).unwrap_or_default() != Protocol::default());
        // A node that only votes may share its file with the brokers, and a single node's may be meant for a quorum too.
        let is_of_others = |name: &str| {
            listeners.for_clients.is_empty()
                || name == "CONTROLLER"
                || items(get("controller.listener.names").0).any(|named| named.eq_ignore_ascii_case(name))
        };
        let mut protocols = BTreeMap::from_iter(self.0.clone().into_iter().filter(|(name, _)| is_of_others(name)));
        protocols.extend(names.iter().map(|name| (name.clone(), self.of(name).unwrap_or_default())));
        // A name says nothing of a protocol, and plaintext is assumed only where nothing is meant to be secure.
        let is_in_doubt = |name: &&String| {
            self.of(name).is_none() && (is_any_secured || name.contains("SSL") || name.contains("SASL"))
        };
        if let Some(name) = names.iter().find(is_in_doubt) {
            return Err(ConfigError::new(
                MAP,
                format!("it must give the protocol of the listener {name}, as in {name}:SSL"),
            ));
        }

        check_all_are_used(settings, &protocols)?;

        // The environment may name a file that is meant for Kafka's tools, so it counts only where there is SASL.
        let has_sasl = names.iter().any(|name| self.of(name).is_some_and(|protocol| protocol.has_sasl));
        let jaas_file = read_jaas_file(if has_sasl { get("java.security.auth.login.config").0 } else { "" })?;
        let build = |listener: &str, node_login: Option<NodeLogin<'_>>| {
            let keys = ListenerKeys { listener, settings, mechanism: None };
            let protocol = self.of(listener).unwrap_or_default();
            let tls = protocol.has_tls.then(|| listener_tls(keys, protocol, node_login.is_some())).transpose()?;
            let (sasl, own_login) =
                protocol.has_sasl.then(|| sasl_settings(keys, &jaas_file, node_login)).transpose()?.unzip();
            Ok(Arc::new(ListenerSecurity { tls, sasl, own_login: own_login.flatten() }))
        };
        let login_by = |key, is_for_quorum| NodeLogin { key, mechanism: get(key).0, is_for_quorum };
        for (place, listener) in listeners.for_clients.iter_mut().enumerate() {
            let node_login = (listeners.between_brokers == Some(place))
                .then(|| login_by("sasl.mechanism.inter.broker.protocol", false));
            listener.security = build(&listener.name, node_login)?;
        }
        let for_quorum = |name| build(name, Some(login_by("sasl.mechanism.controller.protocol", true)));
        listeners.controller.map_or(Ok(Arc::default()), for_quorum)
    }
}
