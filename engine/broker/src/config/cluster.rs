//! The settings by which nodes form a cluster and replicate.

use std::{collections::BTreeMap, time::Duration};

use logwheel_cluster::{Address, NodeId};

use super::{
    ConfigError,
    kind::{Checked, items},
    listeners::parse_address,
};

const VOTERS: &str = "controller.quorum.voters";
const BOOTSTRAP_SERVERS: &str = "controller.quorum.bootstrap.servers";
const MAX_RACK_BYTES: usize = 255;

#[derive(Debug)]
pub(crate) struct ClusterConfig {
    /// A single node lists neither voters nor bootstrap servers, and no node goes by both.
    pub voters: BTreeMap<NodeId, Address>,
    pub(super) bootstrap_servers: Vec<Address>,
    pub rack: Option<String>,
    /// A leader sends consumers to a follower in their rack (KIP-392).
    pub selects_replica_by_rack: bool,
    /// This is false for a node that only votes.
    pub is_broker: bool,
    pub heartbeat_interval: Duration,
    pub(super) session_timeout: Duration,
    pub(super) rebalance_interval: Option<Duration>,
    pub max_lag: Duration,
    pub fetch_wait: Duration,
    pub fetch_socket_timeout: Duration,
    pub fetch_partition_bytes: i32,
    pub fetch_response_bytes: i32,
}

impl ClusterConfig {
    pub(super) fn new<'a>(
        node: NodeId,
        controller_port: Option<u16>,
        get: impl Fn(&str) -> Checked<'a>,
    ) -> Result<Self, ConfigError> {
        let mut voters = parse_voters(get(VOTERS).0)?;
        let mut bootstrap_servers =
            if voters.is_empty() { parse_servers(get(BOOTSTRAP_SERVERS).0)? } else { Vec::new() };
        let roles = get("process.roles");
        let milliseconds = |name| Duration::from_millis(get(name).number() as u64);
        let is_broker = roles.lists("broker") || items(roles.0).next().is_none();
        // Kafka's sample file names the node itself as its only bootstrap server.
        if let [only] = &bootstrap_servers[..]
            && only.is_loopback()
            && roles.lists("controller")
            && controller_port.is_none_or(|port| port == only.port)
        {
            voters.extend(bootstrap_servers.pop().map(|address| (node, address)));
        }
        if !is_broker && voters.is_empty() && bootstrap_servers.is_empty() {
            return Err(ConfigError::new("process.roles", format!("is controller alone, and {VOTERS} is not set")));
        }
        if !is_broker && !voters.contains_key(&node) && controller_port.is_none_or(|port| port == 0) {
            let problem =
                format!("node.id {node} is not in {VOTERS}, so it needs a listener such as CONTROLLER://:9093");
            return Err(ConfigError::new("listeners", problem));
        }
        let rack = get("broker.rack").0;
        if rack.len() > MAX_RACK_BYTES {
            return Err(ConfigError::new("broker.rack", format!("is longer than {MAX_RACK_BYTES} bytes")));
        }
        let session_timeout = milliseconds("broker.session.timeout.ms");
        let max_lag = milliseconds("replica.lag.time.max.ms");
        let rebalance_interval = Duration::from_secs(get("leader.imbalance.check.interval.seconds").number() as u64);
        Ok(Self {
            voters,
            bootstrap_servers,
            rack: (!rack.is_empty()).then(|| rack.to_owned()),
            selects_replica_by_rack: !get("replica.selector.class").0.is_empty(),
            is_broker,
            heartbeat_interval: milliseconds("broker.heartbeat.interval.ms"),
            // The wait follows the lag time, so that lowering that alone is safe.
            fetch_wait: milliseconds("replica.fetch.wait.max.ms").min(max_lag / 4),
            session_timeout,
            rebalance_interval: get("auto.leader.rebalance.enable").is_true().then_some(rebalance_interval),
            max_lag,
            fetch_socket_timeout: milliseconds("replica.socket.timeout.ms"),
            fetch_partition_bytes: get("replica.fetch.max.bytes").number() as i32,
            fetch_response_bytes: get("replica.fetch.response.max.bytes").number() as i32,
        })
    }

    pub fn is_single_node(&self) -> bool {
        self.voters.is_empty() && self.bootstrap_servers.is_empty()
    }
}

fn parse_servers(list: &str) -> Result<Vec<Address>, ConfigError> {
    let invalid = |item| ConfigError::new(BOOTSTRAP_SERVERS, format!("{item:?} is not of the form HOST:PORT"));
    items(list)
        .map(|item| parse_address(item).filter(|address| !address.host.is_empty()).ok_or_else(|| invalid(item)))
        .collect()
}

fn parse_voters(list: &str) -> Result<BTreeMap<NodeId, Address>, ConfigError> {
    let mut voters = BTreeMap::new();
    for item in items(list) {
        let parse = |(node, address): (&str, &str)| {
            Some((node.parse().ok().filter(|node| *node >= 0)?, parse_address(address)?))
        };
        let voter = item.split_once('@').and_then(parse).filter(|(_, address)| !address.host.is_empty());
        let (node, address) =
            voter.ok_or_else(|| ConfigError::new(VOTERS, format!("{item:?} is not of the form ID@HOST:PORT")))?;
        if voters.values().any(|other| *other == address) || voters.insert(node, address).is_some() {
            return Err(ConfigError::new(VOTERS, format!("{item:?} repeats an id or an address")));
        }
    }
    Ok(voters)
}
