//! From start to stop.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs},
    sync::{Arc, Mutex},
    thread,
};

use futures_channel::oneshot;
use futures_util::FutureExt;
use logwheel_cluster::{CommandLogError, Controller};
use logwheel_runtime::{Features, Listener, Queue, SocketOptions, StartError, raise_limits, run_cores, spawn};

use crate::{
    BrokerConfig,
    config::Address,
    connection::accept_connections,
    data_folder::{DataFolder, FolderError},
    shard::Shard,
    steward,
};

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("cannot listen on {address}: {cause}\n  {}", listen_hint(.cause))]
    Listen { address: String, cause: io::Error },
    #[error(transparent)]
    Folder(#[from] FolderError),
    #[error(transparent)]
    Metadata(#[from] CommandLogError),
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
    let max_descriptors = raise_limits();
    let listeners = config.listeners.iter().map(|listener| bind(&listener.bind, &config.socket));
    let listeners = listeners.collect::<Result<Vec<_>, _>>()?;
    let folder = DataFolder::open(&config.data_directory)?;
    config.data_directory.clone_from(&folder.path);
    let (controller, deleted_topics) = Controller::open(&folder.metadata_log())?;
    folder.tidy(&controller.image(), &deleted_topics)?;

    let (stop, stop_requested) = oneshot::channel();
    thread::spawn(move || {
        until_stop();
        stop.send(())
    });
    let (stopped, all_stopped) = oneshot::channel::<()>();
    let all_stopped = all_stopped.shared();
    let lead = Mutex::new(Some(async move |shard: &'static Shard| {
        steward::start(shard, Arc::new(Mutex::new(controller))).await;
        for (number, (listener, _)) in listeners.iter().enumerate() {
            spawn(accept_connections(shard, listener.clone(), number));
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
            let shard = Shard::install(index, cores, config, max_descriptors);
            shard.start_upkeep();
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

fn bind(address: &Address, options: &SocketOptions) -> Result<(Listener, SocketAddr), ServeError> {
    let bind = || {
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
    };
    let (listener, bound) = bind().map_err(|cause| ServeError::Listen { address: address.to_string(), cause })?;
    if !bound.ip().is_loopback() {
        tracing::warn!(
            "{bound} is open to the network without authentication: anyone there can read, write and delete"
        );
    }
    Ok((listener, bound))
}
