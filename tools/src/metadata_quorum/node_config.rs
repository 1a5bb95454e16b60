//! What `add-controller` reads from the new node's own config file, which Kafka's tool takes as `--command-config`.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use logwheel_client::QuorumListener;

use crate::common::{Pairs, broker_id};

pub struct NodeConfig {
    pub id: i32,
    /// The list is empty unless the file names an address that other nodes can connect to.
    pub listeners: Vec<QuorumListener>,
}

impl NodeConfig {
    /// Returns `None` if the properties are a client's.
    pub fn read(pairs: &Pairs) -> Result<Option<Self>> {
        let values: BTreeMap<_, _> = pairs.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
        let Some(id) = values.get("node.id").or(values.get("broker.id")) else { return Ok(None) };
        let list = |key: &str| values.get(key).into_iter().flat_map(|list| list.split(',')).map(str::trim);
        let mut listeners = Vec::new();
        for name in list("controller.listener.names").map(str::to_uppercase) {
            let mut entries =
                list("advertised.listeners").chain(list("listeners")).filter_map(|entry| entry.split_once("://"));
            let Some((_, address)) = entries.find(|(listed, _)| listed.eq_ignore_ascii_case(&name)) else { continue };
            let parts = address.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
            let (host, port) =
                parts.with_context(|| format!("the listener {name} is at {address:?}, which is not HOST:PORT"))?;
            let host = host.trim_matches(['[', ']']);
            if !["", "0.0.0.0", "::"].contains(&host) {
                listeners.push(QuorumListener { name, host: host.to_owned(), port });
            }
        }
        Ok(Some(Self { id: broker_id(id).context("node.id")?, listeners }))
    }
}

/// Returns whether a client reads this key of a node's file. Others, such as `compression.type`, mean something else
/// there.
pub fn is_for_client(key: &str) -> bool {
    ["bootstrap.servers", "client.id", "security.protocol"].contains(&key)
        || key.starts_with("ssl.")
        || key.starts_with("sasl.")
}

#[cfg(test)]
mod tests {
    use logwheel_client::parse_properties;

    use super::*;

    fn listeners(text: &str) -> Vec<String> {
        let text = format!("node.id=4\ncontroller.listener.names=CONTROLLER\n{text}");
        let config = NodeConfig::read(&parse_properties(&text).unwrap()).unwrap().unwrap();
        assert_eq!(config.id, 4);
        config.listeners.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn an_advertised_listener_wins_and_a_wildcard_is_no_address() {
        assert_eq!(listeners("listeners=PLAINTEXT://a:1, controller://[::1]:2"), ["CONTROLLER://[::1]:2"]);
        assert_eq!(listeners("listeners=CONTROLLER://:2\nadvertised.listeners=CONTROLLER://b:3"), ["CONTROLLER://b:3"]);
        assert!(listeners("listeners=CONTROLLER://0.0.0.0:2").is_empty());
    }
}
