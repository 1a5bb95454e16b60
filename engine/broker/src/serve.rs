//! From start to stop.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs},
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use futures_channel::oneshot;
use futures_util::FutureExt;
use logwheel_cluster::{Command, CommandLogError, Controller, NodeId};
use logwheel_runtime::{Features, Listener, Queue, SocketOptions, StartError, raise_limits, run_cores, spawn};

use crate::{
    BrokerConfig,
    config::{Address, ListenerConfig},
    connection::{Doorway, accept_connections},
    data_folder::{DataFolder, FolderError},
    descriptors::Descriptors,
    metrics::serve_metrics,
    shard::Shard,
    steward,
};

const BIND_PATIENCE: Duration = Duration::from_secs(1);
const BIND_PAUSE: Duration = Duration::from_millis(5);

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("cannot listen on {address}: {cause}\n  {}", listen_hint(.cause))]
    Listen { address: String, cause: io::Error },
    #[error("cannot serve metrics on {address}: {cause}\n  Choose another address in metrics.listen.")]
    Metrics { address: String, cause: io::Error },
    #[error(transparent)]
    Folder(#[from] FolderError),
    #[error(
        "the data folder's topics belong to node {owner}, and this is node {asked}\n  Set node.id={owner}, or choose another folder with --data-dir."
    )]
    OtherNode { owner: NodeId, asked: NodeId },
    #[error("{0}\n  Check that this user owns the data folder and that its disk has space.")]
    Metadata(CommandLogError),
    #[error(transparent)]
    Cores(#[from] StartError),
    #[error("{0} partitions did not close cleanly, and will be recovered at the next start")]
    Unclean(usize),
}

fn listen_hint(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::AddrInUse => "Stop what is using the port, or choose another with --listen HOST:PORT.",
        _ => "Choose an address of this machine with --listen HOST:PORT, and check the socket.* keys.",
    }
}

/// Serves on one core for each entry of `cpus`. `ready` is told the first listener's address once every partition is
/// open. `until_stop` gets a thread of its own, and its return stops the broker.
pub fn serve(
    mut config: BrokerConfig,
    cpus: &[usize],
    features: Features,
    ready: impl FnOnce(SocketAddr) + Send + 'static,
    until_stop: impl FnOnce() + Send + 'static,
) -> Result<(), ServeError> {
    let descriptors = Descriptors::share(raise_limits(), cpus.len());
    let listeners = config.listeners.iter().map(|ListenerConfig { bind: address, .. }| {
        bind(address, &config.socket).map_err(|cause| ServeError::Listen { address: address.to_string(), cause })
    });
    let listeners = listeners.collect::<Result<Vec<_>, _>>()?;
    for (_, address) in listeners.iter().filter(|(_, address)| !address.ip().is_loopback()) {
        tracing::warn!(%address, "open to the network without authentication: anyone there can read, write and delete");
    }
    let metrics = config.metrics_address.as_ref().map(bind_metrics).transpose()?;
    let folder = DataFolder::open(&config.data_directory)?;
    config.data_directory.clone_from(&folder.path);
    let (mut controller, deleted_topics) = Controller::open(&folder.metadata_log()).map_err(ServeError::Metadata)?;
    let image = controller.image();
    let mut replicas =
        image.topics.values().flat_map(|topic| &topic.partitions).flat_map(|partition| &partition.replicas);
    if let Some(&owner) = replicas.find(|node| **node != config.node_id) {
        return Err(ServeError::OtherNode { owner, asked: config.node_id });
    }
    folder.tidy(&image, &deleted_topics)?;
    if !image.topics.is_empty()
        && let Err(error) = controller.propose(&[Command::Restart { node: config.node_id }])
    {
        // On a full disk the broker must still start, to be told what to delete.
        tracing::warn!(%error, "the partitions keep their leader epochs");
    }

    let (stop, stop_requested) = oneshot::channel();
    thread::spawn(move || {
        until_stop();
        stop.send(())
    });
    let (stopped, all_stopped) = oneshot::channel::<()>();
    let all_stopped = all_stopped.shared();
    let lead = Mutex::new(Some(async move |shard: &'static Shard| {
        steward::start(shard, Arc::new(Mutex::new(controller))).await;
        let doorway = Doorway::new(
            shard.config.max_connections.min(descriptors.connections),
            shard.config.max_connections_per_address,
        );
        metrics.into_iter().for_each(|listener| serve_metrics(listener, shard.cores));
        for (number, (listener, _)) in listeners.iter().enumerate() {
            spawn(accept_connections(shard, listener.clone(), number, doorway.clone()));
        }
        ready(listeners[0].1);
        let _ = stop_requested.await;
        steward::stop().await;
        let failures = shard.call_all(Queue::Requests, async |shard| shard.close_partitions().await).await;
        drop(stopped);
        failures.into_iter().sum()
    }));

    let config = Arc::new(config);
    let failures = run_cores(cpus, features, |cores, index| {
        let (config, all_stopped) = (config.clone(), all_stopped.clone());
        let lead = lead.lock().unwrap().take_if(|_| index == 0);
        async move {
            let shard = Shard::install(index, cores, config, descriptors);
            shard.start_upkeep();
            shard.start_offset_expiry();
            match lead {
                Some(lead) => lead(shard).await,
                None => all_stopped.map(|_| 0).await,
            }
        }
    })?;
    match failures[0] {
        0 => Ok(()),
        count => Err(ServeError::Unclean(count)),
    }
}

/// The kernel closes a dead broker's ring, and with it the listener, some milliseconds after the process has gone.
fn bind(address: &Address, options: &SocketOptions) -> io::Result<(Listener, SocketAddr)> {
    let start = Instant::now();
    loop {
        match try_bind(address, options) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse && start.elapsed() < BIND_PATIENCE => {
                thread::sleep(BIND_PAUSE)
            }
            result => return result,
        }
    }
}

fn try_bind(address: &Address, options: &SocketOptions) -> io::Result<(Listener, SocketAddr)> {
    let listener = if address.host.is_empty() {
        match Listener::bind((Ipv6Addr::UNSPECIFIED, address.port).into(), options) {
            Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
                Listener::bind((Ipv4Addr::UNSPECIFIED, address.port).into(), options)
            }
            bound => bound,
        }
    } else {
        // IPv4 first, as Java has it, so that `localhost` serves 127.0.0.1.
        let found = (address.host.as_str(), address.port).to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
        Listener::bind(found.ok_or(io::ErrorKind::AddrNotAvailable)?, options)
    }?;
    listener.address().map(|bound| (listener, bound))
}

fn bind_metrics(address: &Address) -> Result<TcpListener, ServeError> {
    let listener =
        bind(address, &SocketOptions { backlog: 16, ..SocketOptions::default() }).and_then(|(listener, bound)| {
            tracing::info!("metrics on http://{bound}/metrics");
            listener.into_blocking()
        });
    listener.map_err(|cause| ServeError::Metrics { address: address.to_string(), cause })
}
