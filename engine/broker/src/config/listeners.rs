//! `listeners` and the keys around it.

use std::sync::Arc;

use logwheel_cluster::Address;
use logwheel_security::ListenerSecurity;

use super::{ConfigError, kind::items};

type NamedAddress = (String, Address);

#[derive(Debug)]
pub(crate) struct ListenerConfig {
    pub name: String,
    /// An empty host means every interface.
    pub bind: Address,
    /// Clients are told this address. Where a part is empty or 0, they are told what they connected to.
    pub advertised: Address,
    pub security: Arc<ListenerSecurity>,
}

impl ListenerConfig {
    /// Returns the advertised address, with this host or port where it leaves one open.
    pub fn advertised_or(&self, host: impl FnOnce() -> String, port: u16) -> Address {
        let given = self.advertised.clone();
        Address {
            host: if given.host.is_empty() { host() } else { given.host },
            port: if given.port == 0 { port } else { given.port },
        }
    }
}

pub(super) fn parse_address(text: &str) -> Option<Address> {
    let (host, port) = text.rsplit_once(':')?;
    let host = host.trim_start_matches('[').trim_end_matches(']');
    let is_host = host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:%".contains(&byte));
    is_host.then_some(Address { host: host.to_owned(), port: port.parse().ok()? })
}

pub(super) fn metrics_address(text: &str) -> Result<Option<Address>, ConfigError> {
    let invalid = || ConfigError::new("metrics.listen", format!("{text:?} is not of the form HOST:PORT"));
    (!text.is_empty()).then(|| parse_address(text).ok_or_else(invalid)).transpose()
}

fn parse_list(key: &str, list: &str) -> Result<Vec<NamedAddress>, ConfigError> {
    let parse = |item: &str| {
        let (name, address) = item.split_once("://")?;
        Some((name.to_ascii_uppercase(), parse_address(address)?))
    };
    let explain = |item| ConfigError::new(key, format!("{item:?} is not of the form PLAINTEXT://HOST:PORT"));
    let mut listeners: Vec<(String, Address)> = Vec::new();
    for item in items(list) {
        let (name, address) = parse(item).ok_or_else(|| explain(item))?;
        if listeners.iter().any(|(earlier, _)| *earlier == name) {
            let problem = format!("two are named {}: give each a name of its own", name.escape_debug());
            return Err(ConfigError::new(key, problem));
        }
        listeners.push((name, address));
    }
    Ok(listeners)
}

/// Returns the listeners for clients and the controller listener, none of which is secured yet.
pub(super) fn parse_listeners<'a>(
    get: impl Fn(&str) -> &'a str,
    warnings: &mut Vec<String>,
) -> Result<(Vec<ListenerConfig>, Option<ListenerConfig>), ConfigError> {
    let mut controllers = Vec::new();
    let advertised = parse_list("advertised.listeners", get("advertised.listeners"))?;
    let bound = parse_list("listeners", get("listeners"))?;
    let mut listeners = Vec::new();
    for (name, _) in advertised.iter().filter(|(name, _)| bound.iter().all(|(listener, _)| listener != name)) {
        warnings.push(format!("advertised.listeners names {}, which is not in listeners", name.escape_debug()));
    }
    for (name, bind) in bound {
        let named = advertised.iter().find(|(advertised, _)| *advertised == name).map(|(_, address)| address);
        let mut advertised = named.unwrap_or(&bind).clone();
        if advertised.host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_unspecified()) {
            advertised.host.clear();
        }
        let mut of_controller = items(get("controller.listener.names")).chain(["CONTROLLER"]);
        let rank = of_controller.position(|controller| controller.eq_ignore_ascii_case(&name));
        let listener = ListenerConfig { name, bind, advertised, security: Arc::default() };
        match rank {
            Some(rank) => controllers.push((rank, listener)),
            None => listeners.push(listener),
        }
    }
    controllers.sort_by_key(|(rank, _)| *rank);
    for (_, listener) in controllers.iter().skip(1) {
        warnings.push(format!("{} is not opened: the quorum has one listener", listener.name.escape_debug()));
    }
    Ok((listeners, controllers.into_iter().next().map(|(_, listener)| listener)))
}

/// Returns the place of the listener that followers fetch from.
pub(super) fn replication_listener(listeners: &[ListenerConfig], name: &str) -> Result<usize, ConfigError> {
    if listeners.is_empty() {
        return Err(ConfigError::new("listeners", "none is for clients: add one such as PLAINTEXT://127.0.0.1:9092"));
    }
    let find = |name: &str| listeners.iter().position(|listener| listener.name.eq_ignore_ascii_case(name));
    // With one listener there is no choice, whatever a file says whose listeners --listen has replaced.
    let by_default = (name.is_empty() || listeners.len() == 1).then(|| find("PLAINTEXT").unwrap_or(0));
    let unknown = || ConfigError::new("inter.broker.listener.name", format!("{name:?} is not in listeners"));
    find(name).or(by_default).ok_or_else(unknown)
}
