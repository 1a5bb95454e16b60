//! A listener's `ssl.` keys.

use logwheel_security::{
    Secret,
    tls::{ClientAuth, ListenerTls, PrincipalMapping, Protocols, StoreSettings, Stores},
};

use super::{listener::ListenerKeys, protocol::Protocol};
use crate::config::{error::ConfigError, kind::items};

const CLIENT_AUTH: &str = "ssl.client.auth";

pub(in crate::config) fn listener_tls(
    keys: ListenerKeys<'_>,
    protocol: Protocol,
    is_between_nodes: bool,
) -> Result<ListenerTls, ConfigError> {
    let list = |key| Vec::from_iter(items(keys.get(key).0));
    let suites = list("ssl.cipher.suites");
    let protocols = Protocols::new(&list("ssl.enabled.protocols"), &suites).map_err(|problem| {
        keys.error(if suites.is_empty() { "ssl.enabled.protocols" } else { "ssl.cipher.suites" }, problem)
    })?;
    // As in Kafka, a SASL listener asks for certificates only if its own key says so (KIP-684).
    let is_ignored = protocol.has_sasl && !keys.settings.contains_key(&keys.prefixed(CLIENT_AUTH));
    let client_auth = match &*keys.get(CLIENT_AUTH).0.to_ascii_lowercase() {
        "required" if !is_ignored => ClientAuth::Required,
        "requested" if !is_ignored => ClientAuth::Requested,
        _ => ClientAuth::None,
    };
    let checks_host_name = is_between_nodes.then(|| !keys.get("ssl.endpoint.identification.algorithm").0.is_empty());
    let rules = "ssl.principal.mapping.rules";
    let mapping = PrincipalMapping::parse(keys.get(rules).0).map_err(|problem| keys.error(rules, problem))?;
    let tls = ListenerTls::new(protocols, client_auth, checks_host_name, mapping);
    tls.load(stores(keys)?).map_err(|problem| ConfigError::new(&format!("the listener {}", keys.listener), problem))?;
    Ok(tls)
}

pub(in crate::config) fn stores(keys: ListenerKeys<'_>) -> Result<Stores, ConfigError> {
    let key_store = store(keys, "ssl.keystore", &["ssl.keystore.key", "ssl.keystore.certificate.chain"])?;
    let missing = || {
        keys.error("ssl.keystore.location", format!("the listener {} has TLS, and needs a key store", keys.listener))
    };
    Ok(Stores {
        key_store: key_store.ok_or_else(missing)?,
        key_password: Secret::new(keys.get("ssl.key.password").0),
        trust_store: store(keys, "ssl.truststore", &["ssl.truststore.certificates"])?,
    })
}

/// A store is in a file, or in the values of `pem_keys`.
fn store(keys: ListenerKeys<'_>, name: &str, pem_keys: &[&str]) -> Result<Option<StoreSettings>, ConfigError> {
    let location_key = format!("{name}.location");
    let password_key = format!("{name}.password");
    let location = keys.get(&location_key).0;
    let password = keys.get(&password_key).0;
    let pem = Vec::from_iter(pem_keys.iter().map(|key| keys.get(key).0)).concat();
    match (location, &*pem) {
        // The system's authorities would count in its place, which is not what such a file means.
        ("", "") if !password.is_empty() => Err(keys.error(&password_key, format!("{location_key} is not set"))),
        ("", "") => Ok(None),
        ("", _) => Ok(Some(StoreSettings::Pem(Secret::new(pem)))),
        // The value is not shown, since it would then hold a key.
        (_, "") if location.contains("-----") => {
            Err(keys.error(&location_key, format!("PEM text belongs in {}", pem_keys[0])))
        }
        (_, "") => Ok(Some(StoreSettings::File { path: location.into(), password: Secret::new(password) })),
        _ => Err(keys.error(&location_key, format!("{} is set too: give the store in one way", pem_keys.join(" or ")))),
    }
}
