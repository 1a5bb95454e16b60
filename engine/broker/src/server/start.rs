//! What happens before the cores start: binding, locking the data directory, and starting the quorum.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
    thread,
};

use futures_channel::oneshot;
use futures_util::FutureExt;
use logwheel_cluster::{METADATA_VERSION, MetadataLog, Quorum, Registration};
use logwheel_runtime::{Features, raise_limits, run_cores};
use uuid::Uuid;

use super::{
    core_setup::{SharedByCores, set_up_core},
    endpoints::Endpoints,
    error::ServeError,
    main_task::MainTask,
};
use crate::{
    api::FetchSessionCache, config::BrokerConfig, file_limits::FileLimits, replicas::LogDirs, security::start_renewing,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Stopped,
    /// The node's broker has been unregistered. The quorum must not lose a voter by that, so the node should start again as one
    /// that is no broker.
    UnregisteredVoter,
}

/// Serves on one core for each entry of `cpus`. `ready` is told the first listener's address once the broker serves, or
/// has waited a while for its quorum. `until_stop` gets a thread of its own, and its return stops the broker.
pub fn serve(
    mut config: BrokerConfig,
    cpus: &[usize],
    features: Features,
    ready: impl FnOnce(SocketAddr) + Send + 'static,
    until_stop: impl FnOnce() + Send + 'static,
) -> Result<Ending, ServeError> {
    let max_files = raise_limits();
    let mut endpoints = Endpoints::bind(&mut config)?;
    let file_limits = FileLimits::share(max_files.saturating_sub(endpoints.files_for_metrics()), cpus.len());
    let log_dirs = Arc::new(LogDirs::open(&config)?);
    let addresses = config.cluster.is_broker.then(|| endpoints.advertise(&config));
    if let Some(addresses) = &addresses {
        check_not_at_other_voters_address(&config, addresses)?;
    }
    let incarnation_id = Uuid::new_v4();
    let quorum_config = config.for_quorum(incarnation_id, endpoints.quorum_address(&config));
    let (quorum_listener, quorum_address) = endpoints.quorum.take().unzip();
    let metadata_log = MetadataLog::open(quorum_config, &log_dirs.metadata_log(), log_dirs.has_served()?)?;
    // The format comes first, so that an older release never opens a metadata log that has been migrated.
    log_dirs.upgrade_format()?;
    let quorum = Quorum::start(metadata_log, quorum_listener)?;
    let config: &'static BrokerConfig = Box::leak(Box::new(config));
    start_renewing(config, quorum.images());
    let monitor = endpoints.start_monitor(config, &quorum)?;

    let (stop, stop_requested) = oneshot::channel();
    let stop_requested = stop_requested.shared();
    thread::spawn(move || {
        until_stop();
        monitor.mark_stopping();
        stop.send(())
    });
    let Some(addresses) = addresses else {
        ready(quorum_address.expect("a node that is no broker is a voter"));
        quorum.vote_until(stop_requested.map(drop))?;
        return Ok(Ending::Stopped);
    };
    let registration = Registration {
        incarnation_id,
        directory_id: quorum.directory_id(),
        clean_shutdown_epoch: log_dirs.clean_shutdown_epoch(),
        crash_epoch: log_dirs.crash_epoch(),
        max_metadata_version: METADATA_VERSION,
        static_configs: config.election_configs(),
        ..addresses
    };
    let shared = SharedByCores {
        config,
        quorum: quorum.clone(),
        log_dirs: log_dirs.clone(),
        file_limits,
        producer_ids: Arc::default(),
        command_ready: Arc::default(),
        allowances: Arc::default(),
        fetch_sessions: Arc::new(FetchSessionCache::new(config.max_fetch_sessions)),
    };
    let main_task =
        MainTask { endpoints, monitor, registration, ready: Box::new(ready), stop_requested: stop_requested.clone() };
    run(shared, cpus, features, main_task)?;
    let must_keep_voting =
        stop_requested.now_or_never().is_none() && quorum.is_voter() && !config.cluster.is_single_node();
    Ok(if must_keep_voting { Ending::UnregisteredVoter } else { Ending::Stopped })
}

fn check_not_at_other_voters_address(config: &BrokerConfig, addresses: &Registration) -> Result<(), ServeError> {
    match config.cluster.voters.iter().find(|(_, address)| Some(*address) == addresses.quorum_address.as_ref()) {
        Some((&voter, _)) if voter != config.node_id => {
            Err(ServeError::AtVotersAddress { node: config.node_id, voter })
        }
        _ => Ok(()),
    }
}

/// The first core runs the main task, and the others serve until that has ended.
fn run(shared: SharedByCores, cpus: &[usize], features: Features, main_task: MainTask) -> Result<(), ServeError> {
    let (running, ended) = oneshot::channel::<()>();
    let ended = ended.shared();
    let main_task = Mutex::new(Some((main_task, running)));
    let results = run_cores(cpus, features, |cores, core| {
        let shared = shared.clone();
        let ended = ended.clone();
        let main_task = if core == 0 { main_task.lock().unwrap().take() } else { None };
        async move {
            let processor = set_up_core(&shared, cores, core);
            match main_task {
                Some((main_task, _running)) => main_task.run(shared, cores, &processor.services).await,
                None => ended.map(|_| Ok(())).await,
            }
        }
    })?;
    results.into_iter().collect()
}
