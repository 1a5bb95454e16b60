//! A node as the controller knows it.

use std::{collections::BTreeMap, fmt, net::IpAddr, sync::Arc};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::version::MetadataVersion;

pub type NodeId = i32;
/// The epoch rises with every registration, so it tells a broker's process from its earlier ones (KIP-380).
pub type BrokerEpoch = i64;
pub type Configs = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Broker {
    pub epoch: BrokerEpoch,
    /// A fenced broker leads nothing, is in no ISR, and is not shown to clients.
    pub is_fenced: bool,
    pub registration: Arc<Registration>,
}

/// What a broker's process says of itself when it starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Registration {
    /// Each process has an id of its own, so that a repeated registration is recognised.
    pub incarnation_id: Uuid,
    pub directory_id: Uuid,
    /// The broker last shut down cleanly, with everything on disk, in this epoch (KIP-966).
    pub clean_shutdown_epoch: Option<BrokerEpoch>,
    /// The broker last ran in this epoch and did not shut down cleanly, but its directory still holds what it had synced.
    pub crash_epoch: Option<BrokerEpoch>,
    pub max_metadata_version: MetadataVersion,
    /// Clients reach the broker at these addresses, by listener name.
    pub listeners: BTreeMap<String, Address>,
    /// Followers fetch from this address. A single node has none.
    pub replication_address: Option<Address>,
    /// The quorum reaches the broker at this address. A single node has none.
    pub quorum_address: Option<Address>,
    /// Only a node whose quorum port is the same at every start may become a voter.
    #[serde(default)]
    pub has_fixed_quorum_port: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rack: Option<String>,
    /// These are the values that the broker's config file gives the keys that elections go by.
    pub static_configs: Configs,
}

/// What the process of a node that is no broker says of itself (KIP-919).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ControllerRegistration {
    pub incarnation_id: Uuid,
    pub directory_id: Uuid,
    pub quorum_address: Address,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(formatter, "[{host}]:{port}") } else { write!(formatter, "{host}:{port}") }
    }
}
