//! Builds one core's services, each from those below it.

use std::{cell::RefCell, sync::Arc};

use logwheel_cluster::Quorum;
use logwheel_runtime::{Cores, PerCore};
use logwheel_security::quota::Allowances;
use tokio::sync::Notify;

use crate::{
    api::{FetchSessionCache, Services},
    config::BrokerConfig,
    coordinator::{
        GroupLagCollector, MarkerWriter, TransactionVerifier, start_group_runtime, start_transaction_runtime,
    },
    file_limits::FileLimits,
    metadata::{AutoCreations, ControllerClient, MetadataView, ProducerIdBlock},
    metrics::CoreMetrics,
    network::{MemoryPool, Processor},
    replicas::{LogDirs, ReplicaManager, ReplicaManagerSetup},
};

/// What every core is built from.
#[derive(Clone)]
pub(super) struct SharedByCores {
    pub config: &'static BrokerConfig,
    pub quorum: Quorum,
    pub log_dirs: Arc<LogDirs>,
    pub file_limits: FileLimits,
    pub producer_ids: ProducerIdBlock,
    pub command_ready: Arc<Notify>,
    pub allowances: Arc<Allowances>,
    pub fetch_sessions: Arc<FetchSessionCache>,
}

/// The services live as long as their core, which is until the process ends.
pub(super) fn set_up_core(shared: &SharedByCores, cores: Cores, core: usize) -> &'static Processor {
    let SharedByCores {
        config,
        quorum,
        log_dirs,
        file_limits,
        producer_ids,
        command_ready,
        allowances,
        fetch_sessions,
    } = shared.clone();
    let metrics: &CoreMetrics = Box::leak(Box::default());
    let metadata = PerCore::new(cores).install(MetadataView::new(quorum.clone()));
    let replicas = ReplicaManager::start(ReplicaManagerSetup {
        core,
        all_cores: PerCore::new(cores),
        config,
        metadata,
        metrics,
        log_dirs,
        file_limits,
        command_ready,
    });
    let groups = start_group_runtime(PerCore::new(cores), &config.groups, metadata, replicas);
    PerCore::new(cores).install(GroupLagCollector::new(config, metadata, replicas, groups));
    let markers = &*Box::leak(Box::new(MarkerWriter::new(config, metadata, replicas, groups)));
    let transactions =
        start_transaction_runtime(PerCore::new(cores), &config.transactions, metadata, replicas, markers);
    let controller = ControllerClient::new(quorum, metadata, producer_ids);
    let services = Services {
        config,
        metrics,
        metadata,
        controller,
        auto_creations: AutoCreations::default(),
        replicas,
        groups,
        transactions,
        markers,
        verifier: TransactionVerifier::new(config, metadata, replicas, transactions),
        allowances,
        fetch_sessions,
        validator: RefCell::default(),
    };
    PerCore::new(cores)
        .install(Processor { services, memory: MemoryPool::new(config.max_queued_bytes / cores.count()) })
}
