//! `listeners` and the keys around it.

use std::fmt;

use super::{ConfigError, keys::items};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ListenerConfig {
    /// An empty host means every interface.
    pub bind: Address,
    /// What clients are told. Where a part is empty or 0, they are told what they connected to.
    pub advertised: Address,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(formatter, "[{host}]:{port}") } else { write!(formatter, "{host}:{port}") }
    }
}

fn parse_address(text: &str) -> Option<Address> {
    let (host, port) = text.rsplit_once(':')?;
    let host = host.trim_start_matches('[').trim_end_matches(']');
    let is_host = host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:%".contains(&byte));
    Some(Address { host: host.to_owned(), port: port.parse().ok()? }).filter(|_| is_host)
}

pub(super) fn metrics_address(text: &str) -> Result<Option<Address>, ConfigError> {
    let invalid = || ConfigError::new("metrics.listen", format!("{text:?} is not of the form HOST:PORT"));
    (!text.is_empty()).then(|| parse_address(text).ok_or_else(invalid)).transpose()
}

fn parse_list(key: &str, list: &str) -> Result<Vec<(String, Address)>, ConfigError> {
    let parse = |item: &str| {
        let (name, address) = item.split_once("://")?;
        Some((name.to_ascii_uppercase(), parse_address(address)?))
    };
    let explain = |item| ConfigError::new(key, format!("{item:?} is not of the form PLAINTEXT://HOST:PORT"));
    items(list).map(|item| parse(item).ok_or_else(|| explain(item))).collect()
}

/// The listeners for clients. A controller's is left out, since a single node has no one to talk to over it.
pub(super) fn client_listeners<'a>(
    get: impl Fn(&str) -> &'a str,
    warnings: &mut Vec<String>,
) -> Result<Vec<ListenerConfig>, ConfigError> {
    let advertised = parse_list("advertised.listeners", get("advertised.listeners"))?;
    let (bound, mut listeners) = (parse_list("listeners", get("listeners"))?, Vec::new());
    for (name, _) in advertised.iter().filter(|(name, _)| bound.iter().all(|(listener, _)| listener != name)) {
        warnings.push(format!("advertised.listeners names {}, which is not in listeners", name.escape_debug()));
    }
    for (name, bind) in bound {
        let mut protocols = items(get("listener.security.protocol.map")).filter_map(|entry| entry.split_once(':'));
        let mapped = protocols.find(|(listener, _)| listener.trim().eq_ignore_ascii_case(&name));
        let protocol = mapped.map_or(name.clone(), |(_, protocol)| protocol.trim().to_ascii_uppercase());
        if protocol.contains("SSL") || protocol.contains("SASL") {
            let problem = format!("{name} asks for {protocol}, and Logwheel has no TLS or SASL: use PLAINTEXT");
            return Err(ConfigError::new("listeners", problem));
        }
        if !items(get("controller.listener.names")).any(|controller| controller.eq_ignore_ascii_case(&name)) {
            let named = advertised.iter().find(|(advertised, _)| *advertised == name).map(|(_, address)| address);
            let mut advertised = named.unwrap_or(&bind).clone();
            if advertised.host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_unspecified()) {
                advertised.host.clear();
            }
            listeners.push(ListenerConfig { bind, advertised });
        }
    }
    if listeners.is_empty() {
        return Err(ConfigError::new("listeners", "none is for clients: add one such as PLAINTEXT://127.0.0.1:9092"));
    }
    Ok(listeners)
}
