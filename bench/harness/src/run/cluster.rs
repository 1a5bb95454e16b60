//! The brokers that the harness starts for a run: a lone one, or a cluster on loopback.

use std::{
    collections::BTreeMap,
    io,
    net::{Ipv4Addr, SocketAddrV4},
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    sync::OnceLock,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use rustix::{
    net::{self, AddressFamily, SocketFlags, SocketType, sockopt},
    process::Signal,
};

use super::broker::OwnBroker;
use crate::machine::{cpus, process::Process};

const NODE_ID: &str = "node.id";
const VOTERS: &str = "controller.quorum.voters";
/// The harness decides these for a cluster.
pub const CLUSTER_KEYS: [&str; 4] = [NODE_ID, VOTERS, "broker.id", "process.roles"];
pub const MOST_VOTERS: usize = 3;
const START_TIMEOUT: Duration = Duration::from_secs(30);

pub struct OwnCluster {
    /// Their ids count from 1.
    nodes: Vec<OwnBroker>,
    /// The place of the node that was stopped on purpose, and how.
    stopped: OnceLock<(usize, Signal)>,
    _ports: Vec<Reservation>,
}

/// A port that is bound but not listened on. The kernel gives it to nobody who asks for a free one, before a broker
/// listens there or after it has died.
struct Reservation {
    port: u16,
    _socket: OwnedFd,
}

impl Reservation {
    fn new() -> io::Result<Self> {
        let socket = net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        sockopt::set_socket_reuseaddr(&socket, true)?;
        net::bind(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0))?;
        Ok(Self { port: SocketAddrV4::try_from(net::getsockname(&socket)?)?.port(), _socket: socket })
    }
}

impl OwnCluster {
    /// Waits for none of them, since none serves before most voters are up.
    pub fn start(
        binary: &Path,
        count: usize,
        cpus: &[usize],
        config: &BTreeMap<String, String>,
        parent: &Path,
    ) -> Result<Self> {
        let stopped = OnceLock::new();
        if count == 1 {
            return Ok(Self {
                nodes: vec![OwnBroker::start(binary, 0, cpus, config, parent)?],
                stopped,
                _ports: Vec::new(),
            });
        }
        let ports = (0..count + count.min(MOST_VOTERS)).map(|_| Reservation::new()).collect::<io::Result<Vec<_>>>();
        let ports = ports.context("cannot reserve ports on loopback")?;
        let (for_clients, for_voters) = ports.split_at(count);
        let voters: Vec<_> =
            for_voters.iter().zip(1..).map(|(held, id)| format!("{id}@127.0.0.1:{}", held.port)).collect();
        let start = |(place, held): (usize, &Reservation)| {
            let mut config = config.clone();
            config.extend([(NODE_ID.into(), (place + 1).to_string()), (VOTERS.into(), voters.join(","))]);
            OwnBroker::start(binary, held.port, cpus::share(cpus, place, count), &config, parent)
        };
        let nodes = for_clients.iter().enumerate().map(start).collect::<Result<_>>()?;
        Ok(Self { nodes, stopped, _ports: ports })
    }

    /// Waits until each listens and knows of all the others, and returns their addresses.
    pub fn await_ready(
        &self,
        count_brokers_at: impl Fn(&str) -> Option<usize>,
        should_stop: impl Fn() -> bool,
    ) -> Result<Vec<String>> {
        let deadline = Instant::now() + START_TIMEOUT;
        let is_ready = |address: &String| self.nodes.len() == 1 || count_brokers_at(address) == Some(self.nodes.len());
        let mut addresses = Vec::new();
        while let Some(node) = self.nodes.get(addresses.len()) {
            ensure!(!should_stop(), "interrupted");
            if let Some((name, ending)) = self.casualty() {
                bail!("{name} did not start: it {ending}");
            }
            let name = self.name(addresses.len());
            ensure!(Instant::now() < deadline, "{name} was not ready within {START_TIMEOUT:?}{}", node.last_words());
            match node.address().filter(is_ready) {
                Some(address) => addresses.push(address),
                None => thread::sleep(Duration::from_millis(2)),
            }
        }
        Ok(addresses)
    }

    pub fn stop_node(&self, id: i32, signal: Signal) -> Result<()> {
        let place = (id as usize).wrapping_sub(1);
        let node = self.nodes.get(place).with_context(|| format!("the harness started no broker {id}"))?;
        self.stopped.get_or_init(|| (place, signal));
        Ok(node.signal(signal)?)
    }

    /// Fails if a node has ended in a way that it was not told to.
    pub fn check(&self) -> Result<()> {
        self.casualty().map_or(Ok(()), |(name, ending)| bail!("{name} {ending}"))
    }

    fn casualty(&self) -> Option<(String, String)> {
        self.nodes.iter().enumerate().find_map(|(place, node)| {
            let ending = node.ending()?;
            let signal = self.stopped.get().filter(|(stopped, _)| *stopped == place).map(|(_, signal)| *signal);
            let was_meant = signal.is_some_and(|signal| signal == Signal::KILL || node.has_exited_cleanly());
            (!was_meant).then(|| (self.name(place), ending))
        })
    }

    fn name(&self, place: usize) -> String {
        if self.nodes.len() == 1 { "the broker".into() } else { format!("broker {}", place + 1) }
    }

    pub fn processes(&self) -> Vec<Process> {
        self.nodes.iter().map(OwnBroker::process).collect()
    }

    pub fn data_dirs(&self) -> Vec<PathBuf> {
        self.nodes.iter().map(OwnBroker::data_dir).collect()
    }

    pub fn logs(&self) -> String {
        self.nodes.iter().map(OwnBroker::log).collect()
    }
}

impl Drop for OwnCluster {
    /// All at once, so that none sets about replacing another.
    fn drop(&mut self) {
        for node in &self.nodes {
            let _ = node.signal(Signal::KILL);
        }
    }
}
