//! The task that takes the broker from its registration to its clean shutdown.

use std::{cell::OnceCell, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use futures_channel::oneshot;
use futures_util::{
    FutureExt,
    future::{Shared, select_all},
};
use logwheel_cluster::{BrokerEpoch, MetadataImage, Registration};
use logwheel_runtime::{Cores, PerCore, spawn, timeout, unblock};
use logwheel_storage::CloseOutcome;

use super::{core_setup::SharedByCores, endpoints::Endpoints, error::ServeError, monitored_cores::BrokerCores};
use crate::{
    api::Services,
    lifecycle::{BrokerLifecycle, CoreServices, RegistrationEnd, register, set_up_scram},
    metrics::Monitor,
    network::Acceptor,
    security::load_stores,
};

/// Whoever starts a cluster's nodes one after another must not have to wait for the first to be ready.
const QUORUM_WARNING_DELAY: Duration = Duration::from_secs(3);
const QUORUM_WARNING_INTERVAL: Duration = Duration::from_secs(15);

pub(super) struct MainTask {
    pub endpoints: Endpoints,
    pub monitor: &'static Monitor,
    pub registration: Registration,
    pub ready: Box<dyn FnOnce(SocketAddr) + Send>,
    pub stop_requested: Shared<oneshot::Receiver<()>>,
}

impl MainTask {
    pub async fn run(self, shared: SharedByCores, cores: Cores, services: &'static Services) -> Result<(), ServeError> {
        let Self { endpoints, monitor, registration, ready, stop_requested } = self;
        monitor.add_cores(BrokerCores { processors: PerCore::new(cores), lag_collectors: PerCore::new(cores) });
        let address = endpoints.clients[0].1;
        let mut ready = Some(ready);
        let mut announce = || {
            if let Some(ready) = ready.take() {
                ready(address);
            }
        };
        let lifecycle = OnceCell::new();
        let serve = async {
            let (epoch, image) = join_cluster(&shared, registration, &mut announce).await;
            prepare_log_dirs(services, &image, epoch).await?;
            let lifecycle =
                *lifecycle.get_or_init(|| BrokerLifecycle::new(core_services(&shared, cores, services), epoch));
            set_up_scram(&shared.quorum, shared.config).await;
            lifecycle.start(image).await;
            let config = shared.config;
            let image = services.metadata.cache().image.clone();
            unblock(move || load_stores(config, &image)).await;
            start_listening(&shared, cores, services, endpoints);
            monitor.mark_serving();
            announce();
            match lifecycle.until_registration_ends().await {
                RegistrationEnd::Superseded => Err(ServeError::Superseded(shared.config.node_id)),
                RegistrationEnd::Unregistered => Ok(()),
            }
        };
        let endings = [
            serve.boxed_local(),
            shared.quorum.failure().map(|error| Err(error.into())).boxed_local(),
            stop_requested.map(|_| Ok(())).boxed_local(),
        ];
        let served = select_all(endings).map(|(ending, ..)| ending).await;
        monitor.mark_stopping();

        let epoch = match lifecycle.get() {
            Some(lifecycle) => lifecycle.stop(served.is_ok()).await,
            None => shared.quorum.step_down().map(|()| None).await,
        };
        let closed = services.replicas.all_cores.call_all(async |replicas| replicas.close_all().await).await;
        served?;
        let (outcomes, errors): (Vec<_>, Vec<_>) = closed.into_iter().flatten().partition(Result::is_ok);
        let is_clean = outcomes.iter().all(|outcome| matches!(outcome, Ok(CloseOutcome::Clean)));
        match (errors.len(), epoch) {
            (0, Some(epoch)) if is_clean => mark_clean_shutdown(&shared, epoch).await,
            (0, _) => {}
            (count, _) => return Err(ServeError::Unclean(count)),
        }
        Ok(())
    }
}

/// Registers, and explains the wait if it is a long one.
async fn join_cluster(
    shared: &SharedByCores,
    registration: Registration,
    announce: &mut impl FnMut(),
) -> (BrokerEpoch, Arc<MetadataImage>) {
    let mut registering = pin!(register(&shared.quorum, shared.config.node_id, registration));
    let mut delay = if shared.config.cluster.is_single_node() { Duration::MAX } else { QUORUM_WARNING_DELAY };
    loop {
        if let Some(registered) = timeout(delay, registering.as_mut()).await {
            return registered;
        }
        announce();
        tracing::warn!("clients must wait until this node has joined its cluster. {}", shared.quorum.diagnose().await);
        delay = QUORUM_WARNING_INTERVAL;
    }
}

async fn prepare_log_dirs(
    services: &'static Services,
    image: &Arc<MetadataImage>,
    epoch: BrokerEpoch,
) -> Result<(), ServeError> {
    let log_dirs = &*services.replicas.log_dirs;
    let [for_epoch, for_replay, for_search] = [(); 3].map(|()| image.clone());
    unblock(move || log_dirs.begin_epoch(&for_epoch, epoch)).await?;
    let replayed =
        services.replicas.all_cores.call_all(async move |replicas| replicas.replay_journals(&for_replay).await);
    let bytes: u64 = replayed.await.into_iter().sum::<Result<_, _>>().map_err(ServeError::Replay)?;
    if bytes > 0 {
        tracing::info!(bytes, "replayed the journal");
    }
    unblock(move || log_dirs.find_partitions(&for_search)).await?;
    services.replicas.start_probing_log_dirs();
    Ok(())
}

fn core_services(shared: &SharedByCores, cores: Cores, services: &Services) -> CoreServices {
    CoreServices {
        config: shared.config,
        quorum: shared.quorum.clone(),
        metadata: services.metadata,
        all_metadata: PerCore::new(cores),
        replicas: services.replicas,
        groups: services.groups,
        transactions: services.transactions,
        command_ready: shared.command_ready.clone(),
    }
}

fn start_listening(shared: &SharedByCores, cores: Cores, services: &'static Services, endpoints: Endpoints) {
    let config = shared.config;
    let processors = PerCore::new(cores);
    let max_connections = config.max_connections.min(shared.file_limits.connections);
    let acceptor = Acceptor::new(services, processors, max_connections);
    for ((listener, _), listener_config) in endpoints.clients.into_iter().zip(&config.listeners) {
        spawn(acceptor.clone().accept_connections(listener, listener_config));
    }
}

async fn mark_clean_shutdown(shared: &SharedByCores, epoch: BrokerEpoch) {
    let log_dirs = shared.log_dirs.clone();
    if let Err(error) = unblock(move || log_dirs.mark_clean_shutdown(epoch)).await {
        tracing::warn!(%error, "cannot record the clean stop, so the cluster will take it for a crash");
    }
}
