//! The sockets that a node listens on, and what it tells the cluster of them.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
    thread,
    time::{Duration, Instant},
};

use logwheel_cluster::{Address, Quorum, Registration};
use logwheel_runtime::{Listener, SocketOptions};
use logwheel_security::ListenerSecurity;

use super::error::ServeError;
use crate::{
    config::BrokerConfig,
    metrics::{MAX_ENDPOINT_CONNECTIONS, Monitor, serve_metrics},
    resolver::resolve,
};

const BIND_TIMEOUT: Duration = Duration::from_secs(1);
const BIND_BACKOFF: Duration = Duration::from_millis(5);
const SMALL_BACKLOG: i32 = 128;

pub(super) struct Endpoints {
    /// The clients' listeners are in the config's order.
    pub clients: Vec<(Listener, SocketAddr)>,
    pub quorum: Option<(TcpListener, SocketAddr)>,
    metrics: Option<(TcpListener, SocketAddr)>,
}

impl Endpoints {
    pub fn bind(config: &mut BrokerConfig) -> Result<Self, ServeError> {
        let clients = config.listeners.iter().map(|listener| {
            let address = &listener.bind;
            bind(address, &config.socket).map_err(|cause| ServeError::Listen { address: address.to_string(), cause })
        });
        let clients = clients.collect::<Result<Vec<_>, _>>()?;
        let quorum = match bind_quorum(config) {
            // Kafka's sample file makes a node the only voter, and most who use it want no more than one node.
            Err(error) if config.cluster.is_broker && config.cluster.voters.keys().eq([&config.node_id]) => {
                tracing::warn!(
                    "no other broker can join this one: {}",
                    error.to_string().lines().next().unwrap_or_default()
                );
                config.cluster.voters.clear();
                None
            }
            bound => bound?,
        };
        let of_clients =
            clients.iter().zip(&config.listeners).map(|((_, address), listener)| (address, &listener.security));
        let addresses = of_clients.chain(quorum.iter().map(|(_, address)| (address, &config.controller_security)));
        let is_open = |security: &ListenerSecurity| security.admits_anonymous() && config.security.authorizer.is_none();
        for (address, _) in addresses.filter(|(address, security)| !address.ip().is_loopback() && is_open(security)) {
            tracing::warn!(%address, "open to the network without authentication: anyone there can read, write and delete");
        }
        let metrics = config.metrics_address.as_ref().map(|address| {
            let (listener, bound) =
                bind_blocking(address).map_err(|cause| ServeError::Metrics { address: address.to_string(), cause })?;
            tracing::info!("metrics on http://{bound}/metrics");
            Ok::<_, ServeError>((listener, bound))
        });
        Ok(Self { clients, quorum, metrics: metrics.transpose()? })
    }

    /// Returns how many open files are kept from clients and logs, so that a busy broker still answers its probes.
    pub fn files_for_metrics(&self) -> u64 {
        if self.metrics.is_some() { MAX_ENDPOINT_CONNECTIONS as u64 } else { 0 }
    }

    /// Probes and scrapes are answered from here on, and so also while the node recovers or waits for its quorum.
    pub fn start_monitor(&mut self, config: &BrokerConfig, quorum: &Quorum) -> Result<&'static Monitor, ServeError> {
        let monitor = Monitor::new(config.node_id, quorum.clone());
        if let Some((listener, address)) = self.metrics.take() {
            serve_metrics(listener, monitor, config.cluster.is_broker)
                .map_err(|cause| ServeError::Metrics { address: address.to_string(), cause })?;
        }
        Ok(monitor)
    }

    /// Returns a registration with this node's addresses and nothing else.
    pub fn advertise(&self, config: &BrokerConfig) -> Registration {
        let own_host = || own_host(config);
        let listeners = config.listeners.iter().zip(&self.clients);
        let addresses: Vec<_> =
            listeners.map(|(listener, (_, bound))| listener.advertised_or(own_host, bound.port())).collect();
        let between_brokers = &addresses[config.replication_listener];
        let voters = &config.cluster.voters;
        if between_brokers.is_loopback() && !voters.values().all(Address::is_loopback) && voters.len() > 1 {
            tracing::warn!(
                "other hosts cannot reach this broker at {between_brokers}: set listeners and advertised.listeners"
            );
        }
        let quorum_address = self.quorum_address(config);
        Registration {
            replication_address: quorum_address.as_ref().map(|_| between_brokers.clone()),
            quorum_address,
            has_fixed_quorum_port: config.has_fixed_quorum_port(),
            rack: config.cluster.rack.clone(),
            listeners: config.listeners.iter().map(|listener| listener.name.clone()).zip(addresses).collect(),
            ..Registration::default()
        }
    }

    /// Returns where the other nodes reach this one's part in the quorum. A single node has no such address.
    pub fn quorum_address(&self, config: &BrokerConfig) -> Option<Address> {
        let port = self.quorum.as_ref()?.1.port();
        let host = || match config.listeners.get(config.replication_listener) {
            Some(between_brokers) => between_brokers.advertised_or(|| own_host(config), port).host,
            None => own_host(config),
        };
        Some(match (config.cluster.voters.get(&config.node_id), &config.controller_listener) {
            (Some(listed), _) => listed.clone(),
            (None, Some(listener)) => listener.advertised_or(host, port),
            (None, None) => Address { host: host(), port },
        })
    }
}

fn own_host(config: &BrokerConfig) -> String {
    match config.cluster.voters.get(&config.node_id) {
        Some(voter) => voter.host.clone(),
        None => rustix::system::uname().nodename().to_string_lossy().into_owned(),
    }
}

/// Without a controller listener, a voter takes its address in the list, and any other node a free port.
fn bind_quorum(config: &BrokerConfig) -> Result<Option<(TcpListener, SocketAddr)>, ServeError> {
    if config.cluster.is_single_node() {
        return Ok(None);
    }
    let named = config
        .controller_listener
        .as_ref()
        .map(|listener| &listener.bind)
        .or(config.cluster.voters.get(&config.node_id))
        .cloned();
    let address =
        named.unwrap_or_else(|| Address { port: 0, ..config.listeners[config.replication_listener].bind.clone() });
    bind_blocking(&address).map(Some).map_err(|cause| ServeError::Controller { address: address.to_string(), cause })
}

fn bind_blocking(address: &Address) -> io::Result<(TcpListener, SocketAddr)> {
    let (listener, bound) = bind(address, &SocketOptions { backlog: SMALL_BACKLOG, ..SocketOptions::default() })?;
    Ok((listener.into_blocking()?, bound))
}

/// The kernel closes a dead broker's ring, and with it the listener, some milliseconds after the process has gone.
fn bind(address: &Address, options: &SocketOptions) -> io::Result<(Listener, SocketAddr)> {
    let start = Instant::now();
    loop {
        match try_bind(address, options) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse && start.elapsed() < BIND_TIMEOUT => {
                thread::sleep(BIND_BACKOFF)
            }
            result => return result,
        }
    }
}

fn try_bind(address: &Address, options: &SocketOptions) -> io::Result<(Listener, SocketAddr)> {
    if address.host.is_empty() {
        let listener = bind_every_interface(address.port, options)?;
        return listener.address().map(|bound| (listener, bound));
    }
    let mut named = resolve(address)?;
    let listener = if named.ip().is_unspecified() {
        bind_every_interface(named.port(), options)?
    } else {
        Listener::bind(named, options)?
    };
    named.set_port(listener.address()?.port());
    Ok((listener, named))
}

/// As in Kafka, the listener takes both IPv4 and IPv6 clients, even for `0.0.0.0`, unless the host has no IPv6.
fn bind_every_interface(port: u16, options: &SocketOptions) -> io::Result<Listener> {
    match Listener::bind((Ipv6Addr::UNSPECIFIED, port).into(), options) {
        Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
            Listener::bind((Ipv4Addr::UNSPECIFIED, port).into(), options)
        }
        bound => bound,
    }
}
