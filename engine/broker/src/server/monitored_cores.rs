//! What the probes and a scrape ask of the cores.

use futures_util::{FutureExt, future::BoxFuture};
use logwheel_runtime::PerCore;

use crate::{
    clock::monotonic_ms,
    coordinator::GroupLagCollector,
    metadata::MetadataCache,
    metrics::{BrokerSnapshot, CoreSnapshot, MonitoredCores, TopicBytes, TopicTotals, thread_cpu_time},
    network::Processor,
};

#[derive(Clone, Copy)]
pub(super) struct BrokerCores {
    pub processors: PerCore<Processor>,
    pub lag_collectors: PerCore<GroupLagCollector>,
}

impl MonitoredCores for BrokerCores {
    fn ping(&self) -> BoxFuture<'static, ()> {
        on_first_core(*self, async |cores| drop(cores.processors.call_all(async |_| ()).await))
    }

    fn snapshot(&self) -> BoxFuture<'static, BrokerSnapshot> {
        on_first_core(*self, async |BrokerCores { processors, lag_collectors }| {
            let lags = lag_collectors.call(0, async |collector| collector.collect().await).await;
            let cores = processors.call_all(async |processor| snapshot_core(processor)).await;
            let cache = processors.call(0, async |first| first.services.metadata.cache()).await;
            let topics = topic_totals(&cache, &cores);
            let offline_log_directories =
                processors.call(0, async |first| first.services.replicas.log_dirs.offline_count()).await;
            BrokerSnapshot { cores, topics, lags, offline_log_directories }
        })
    }
}

/// The cores end before the process does, and a job that they have dropped then never returns.
fn on_first_core<T: Send + 'static>(
    cores: BrokerCores,
    job: impl AsyncFnOnce(BrokerCores) -> T + Send + 'static,
) -> BoxFuture<'static, T> {
    let (done, result) = futures_channel::oneshot::channel();
    cores.processors.send(0, move |_| logwheel_runtime::spawn(async move { drop(done.send(job(cores).await)) }));
    async {
        match result.await {
            Ok(output) => output,
            Err(_) => std::future::pending().await,
        }
    }
    .boxed()
}

fn snapshot_core(Processor { services, memory }: &Processor) -> CoreSnapshot {
    let unfinished = services.transactions.inspect_active(|transactions| transactions.unfinished());
    let oldest_start_ms = unfinished.iter().filter_map(|(_, start_ms)| *start_ms).min();
    CoreSnapshot {
        open_transactions: unfinished.iter().map(|(count, _)| count).sum(),
        oldest_transaction_age_ms: oldest_start_ms.map_or(0, |start_ms| monotonic_ms() - start_ms),
        metrics: services.metrics.clone(),
        cpu: thread_cpu_time(),
        io_bytes: logwheel_runtime::io_bytes(),
        queued_request_bytes: memory.used(),
        partitions: services.replicas.partition_counts(),
        journals: services.replicas.journal_usage(),
        tail_memory_bytes: services.replicas.tail_memory_bytes(),
        logs: services.replicas.log_snapshots(),
    }
}

/// Returns the traffic of each topic that has a replica on this broker, or has had traffic here.
fn topic_totals(cache: &MetadataCache, cores: &[CoreSnapshot]) -> Vec<TopicTotals> {
    let sums = TopicBytes::sum(cores.iter().map(|core| &core.metrics.topic_bytes));
    let mut totals = Vec::new();
    for cached in cache.topics() {
        let traffic = sums.get(&cached.topic.id).copied();
        if traffic.is_some() || cached.local_replicas().next().is_some() {
            totals.push(TopicTotals { topic: cached.topic.name.clone(), traffic: traffic.unwrap_or_default() });
        }
    }
    totals
}
