//! The security keys that each listener may have a value of its own for, and how to tell that a key is about security.

use std::collections::BTreeMap;

use super::protocol::Protocol;
use crate::config::{
    error::ConfigError,
    keys::{Key, key},
    kind::{Kind, int, long},
};

pub(super) const LISTENER_PREFIX: &str = "listener.name.";
const STORE_TYPE: Kind = Kind::OneOfInAnyCase(&["JKS", "PKCS12", "PEM"]);
const TOKEN_VALIDATORS: Kind = Kind::OneOf(&[
    "",
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler",
    "org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerValidatorCallbackHandler",
]);
const PRINCIPAL_BUILDER: &str = "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder";

#[rustfmt::skip]
pub(super) const LISTENER_KEYS: &[Key] = &[
    key("connections.max.reauth.ms", long(0), "0"),
    key("sasl.enabled.mechanisms", Kind::List, "GSSAPI"),
    key("sasl.jaas.config", Kind::Password, ""),
    key("sasl.oauthbearer.allow.unverified.audience", Kind::Boolean, "false"),
    key("sasl.oauthbearer.allow.unverified.issuer", Kind::Boolean, "false"),
    key("sasl.oauthbearer.clock.skew.seconds", Kind::Number(0, 86_400), "30"),
    key("sasl.oauthbearer.expected.audience", Kind::List, ""),
    key("sasl.oauthbearer.expected.issuer", Kind::Text, ""),
    key("sasl.oauthbearer.jwks.endpoint.refresh.ms", long(1), "3600000"),
    key("sasl.oauthbearer.jwks.endpoint.url", Kind::Text, ""),
    key("sasl.oauthbearer.sub.claim.name", Kind::Text, "sub"),
    key("ssl.cipher.suites", Kind::List, ""),
    key("ssl.client.auth", Kind::OneOfInAnyCase(&["none", "requested", "required"]), "none"),
    key("ssl.enabled.protocols", Kind::List, "TLSv1.2,TLSv1.3"),
    key("ssl.endpoint.identification.algorithm", Kind::OneOfInAnyCase(&["https", ""]), "https"),
    key("ssl.key.password", Kind::Password, ""),
    key("ssl.keystore.certificate.chain", Kind::Password, ""),
    key("ssl.keystore.key", Kind::Password, ""),
    key("ssl.keystore.location", Kind::Text, ""),
    key("ssl.keystore.password", Kind::Password, ""),
    key("ssl.keystore.type", STORE_TYPE, "JKS"),
    key("ssl.principal.mapping.rules", Kind::Text, "DEFAULT"),
    key("ssl.truststore.certificates", Kind::Password, ""),
    key("ssl.truststore.location", Kind::Text, ""),
    key("ssl.truststore.password", Kind::Password, ""),
    key("ssl.truststore.type", STORE_TYPE, "JKS"),
    // These may have only the values that ask for what the broker does anyway.
    key("principal.builder.class", Kind::OneOf(&[PRINCIPAL_BUILDER]), PRINCIPAL_BUILDER),
    key("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms", int(0), "10000"),
    key("sasl.oauthbearer.jwks.endpoint.retry.backoff.ms", int(0), "100"),
    key("sasl.oauthbearer.scope.claim.name", Kind::Text, "scope"),
    key("sasl.server.callback.handler.class", TOKEN_VALIDATORS, ""),
    key("ssl.allow.dn.changes", Kind::Boolean, "false"),
    key("ssl.allow.san.changes", Kind::Boolean, "false"),
    key("ssl.keymanager.algorithm", Kind::OneOf(&["SunX509", "PKIX"]), "SunX509"),
    key("ssl.protocol", Kind::OneOf(&["TLS", "TLSv1.2", "TLSv1.3"]), "TLSv1.3"),
    key("ssl.secure.random.implementation", Kind::Text, ""),
    key("ssl.trustmanager.algorithm", Kind::OneOf(&["PKIX", "SunX509"]), "PKIX"),
];

const INITIAL_USER: Key = key("sasl.scram.initial.user", Kind::Text, "");
/// After a listener's name, these keys may also name a mechanism.
const MECHANISM_KEYS: [&str; 3] =
    ["connections.max.reauth.ms", "sasl.jaas.config", "sasl.server.callback.handler.class"];
/// `config.providers` is among these since a password such as `${file:…}` would otherwise be taken as it is written.
const SECURITY_PREFIXES: [&str; 10] = [
    "allow.everyone",
    "authorizer.",
    "config.providers",
    "connections.max.reauth",
    "delegation.token.",
    "principal.",
    "sasl.",
    "security.",
    "ssl.",
    "super.user",
];
const EASILY_MISSPELT: [&str; 6] = [
    "allow.everyone.if.no.acl.found",
    "authorizer.class.name",
    "connections.max.reauth.ms",
    "listener.security.protocol.map",
    "ssl.client.auth",
    "super.users",
];

/// Returns the listener that a key names, if any, and the rest of the key.
pub(super) fn split_listener(name: &str) -> (Option<&str>, &str) {
    let split = name.strip_prefix(LISTENER_PREFIX).and_then(|rest| rest.split_once('.'));
    split.map_or((None, name), |(listener, rest)| (Some(listener), rest))
}

/// Finds a key's row, with or without the prefix of a listener and of a mechanism.
pub(in crate::config) fn listener_key(name: &str) -> Option<&'static Key> {
    if name.bytes().any(|byte| byte.is_ascii_uppercase()) {
        return None;
    }
    let (listener, rest) = split_listener(name);
    let after_mechanism = rest.split_once('.').filter(|(mechanism, key)| {
        let is_mechanism = logwheel_security::sasl::Mechanism::from_name(mechanism).is_some();
        listener.is_some() && is_mechanism && (MECHANISM_KEYS.contains(key) || key.starts_with("sasl.oauthbearer."))
    });
    let bare = after_mechanism.map_or(rest, |(_, key)| key);
    LISTENER_KEYS.iter().find(|key| key.name == bare)
}

/// Whether a key, known or not, is about security.
pub(in crate::config) fn is_security_key(name: &str) -> bool {
    const MAX_EDITS: usize = 2;
    let name = format!("{name:.200}").to_ascii_lowercase();
    let (listener, rest) = split_listener(&name);
    let rest = rest.replace('_', ".");
    // A mechanism's name, or a misspelt prefix, may stand before the key itself.
    let has_prefix = listener.is_some() || rest.starts_with("listener");
    SECURITY_PREFIXES
        .iter()
        .any(|prefix| rest.starts_with(prefix) || (has_prefix && rest.contains(&format!(".{prefix}"))))
        || EASILY_MISSPELT.iter().any(|known| strsim::osa_distance(&rest, known) <= MAX_EDITS)
}

/// Whether the key is one of a listener's stores, which are the only security settings that can change while it serves.
pub(crate) fn is_store_key(name: &str) -> bool {
    let (listener, key) = split_listener(name);
    listener.is_some() && listener_key(name).is_some() && (key.contains("store.") || key == "ssl.key.password")
}

/// A setting that protects nothing shows that the listeners are not what the operator takes them for. The listeners' names are in
/// upper case.
pub(in crate::config) fn check_all_are_used(
    settings: &BTreeMap<String, String>,
    listeners: &BTreeMap<String, Protocol>,
) -> Result<(), ConfigError> {
    for (name, value) in settings.iter().filter(|(_, value)| !value.is_empty()) {
        let Some(key) = listener_key(name).or((name == "sasl.scram.initial.user").then_some(&INITIAL_USER)) else {
            continue;
        };
        let is_for_tls = key.name.starts_with("ssl.");
        let is_used = |protocol: &Protocol| {
            key.default.eq_ignore_ascii_case(value) || if is_for_tls { protocol.has_tls } else { protocol.has_sasl }
        };
        let layer = if is_for_tls { "TLS" } else { "SASL" };
        let problem = match split_listener(name).0.map(|listener| listeners.get(&listener.to_ascii_uppercase())) {
            Some(None) => "no listener has this name".to_owned(),
            Some(Some(protocol)) if !is_used(protocol) => format!("this listener has no {layer}"),
            None if !listeners.values().any(is_used) => format!("no listener has {layer}"),
            _ => continue,
        };
        return Err(ConfigError::new(name, format!("{problem}: see listeners and listener.security.protocol.map")));
    }
    Ok(())
}
