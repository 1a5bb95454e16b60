//! The metrics' names and meanings.

use std::{collections::BTreeMap, fmt, sync::Mutex};

use logwheel_protocol::{ErrorCode, api::ApiKey, error_name};
use logwheel_security::audit;
use logwheel_storage::JournalUsage;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet, text},
    metrics::MetricType::{self, Counter, Gauge, Histogram},
    registry::Registry,
};

use super::{
    counters::{LATENCY_BOUNDS_US, Latencies},
    snapshot::{BrokerSnapshot, CoreSnapshot, LogSnapshot, NodeSnapshot, process_cpu_time},
};

/// The encoder escapes the values, of which a group's id may hold any character.
type Labels = Vec<(&'static str, String)>;
type PerCoreMetric = (&'static str, MetricType, &'static str, fn(&CoreSnapshot) -> f64);
type PerNodeMetric = (&'static str, MetricType, &'static str, fn(&NodeSnapshot) -> f64);

#[rustfmt::skip]
const PER_NODE: &[PerNodeMetric] = &[
    ("process_cpu_seconds", Counter, "CPU time of all threads", |_| process_cpu_time().as_secs_f64()),
    ("logwheel_ready", Gauge, "1 once the node serves and until it begins to stop", |node| node.is_ready.into()),
    ("logwheel_quorum_has_leader", Gauge, "1 if the node reaches a leader of the quorum that most voters answer", |node| node.quorum_has_leader.into()),
    ("logwheel_offline_partitions", Gauge, "The cluster's partitions without a leader, on the quorum's leader, and 0 elsewhere", |node| node.offline_partitions as f64),
    ("logwheel_under_min_isr_partitions", Gauge, "Led partitions whose ISR is smaller than min.insync.replicas", |node| node.broker.cores.iter().map(|core| core.partitions.under_min_isr).sum::<usize>() as f64),
    ("logwheel_offline_log_directories", Gauge, "Directories of log.dirs that have failed", |node| node.broker.offline_log_directories as f64),
    ("logwheel_consumer_groups_omitted", Gauge, "Groups whose lag is left out for metrics.max.lag.series", |node| node.broker.lags.omitted_groups as f64),
    ("logwheel_failed_logins", Counter, "Logins that failed, on any listener", |_| audit::failed_logins() as f64),
    ("logwheel_acl_refusals", Counter, "Operations that the ACLs refused", |_| audit::refusals() as f64),
];

#[rustfmt::skip]
const PER_CORE: &[PerCoreMetric] = &[
    ("logwheel_core_cpu_seconds", Counter, "CPU time of the core's thread, without its workers", |core| core.cpu.as_secs_f64()),
    ("logwheel_connections", Gauge, "Open connections", |core| core.metrics.connections.get() as f64),
    ("logwheel_queued_request_bytes", Gauge, "Bytes received and not yet answered", |core| core.queued_request_bytes as f64),
    ("logwheel_partitions", Gauge, "Partitions online", |core| core.logs.len() as f64),
    ("logwheel_led_partitions", Gauge, "Partitions that this broker leads", |core| core.partitions.led as f64),
    ("logwheel_under_replicated_partitions", Gauge, "Led partitions with a replica outside the ISR", |core| core.partitions.under_replicated as f64),
    ("logwheel_offline_replicas", Gauge, "Replicas whose log did not open or has failed a sync", |core| core.partitions.offline as f64),
    ("logwheel_damaged_partitions", Gauge, "Partitions whose log is damaged, or is being copied again", |core| core.partitions.damaged as f64),
    ("logwheel_damaged_logs", Counter, "Logs in which damage has been found", |core| core.metrics.damaged_logs.get() as f64),
    ("logwheel_scrubbed_bytes", Counter, "Bytes of batches that the scrub has checked", |core| core.metrics.scrubbed_bytes.get() as f64),
    ("logwheel_scrub_rounds", Counter, "Rounds of the scrub over all of the core's logs", |core| core.metrics.scrub_rounds.get() as f64),
    ("logwheel_appended_batches", Counter, "Batches given to the logs that this broker leads", |core| core.metrics.appended_batches.get() as f64),
    ("logwheel_appends", Counter, "Appends, each of all the batches that waited", |core| core.metrics.appends.get() as f64),
    ("logwheel_syncs", Counter, "Syncs of a partition's own segments, and of the journal for its flush.messages", |core| core.metrics.syncs.get() as f64),
    ("logwheel_journal_bytes", Counter, "Bytes written to the journals", |core| core.metrics.journal_bytes.get() as f64),
    ("logwheel_journal_syncs", Counter, "Synced writes of the journal", |core| core.metrics.journal_syncs.borrow().count() as f64),
    ("logwheel_journal_used_bytes", Gauge, "Bytes of the journals that wait for a checkpoint", |core| of_journals(core, |usage| usage.used_bytes)),
    ("logwheel_journal_size_bytes", Gauge, "Size of the journals' files", |core| of_journals(core, |usage| usage.size_bytes)),
    ("logwheel_journal_full_ratio", Gauge, "Share of its limit that the fuller journal uses", |core| core.journals.iter().map(full_ratio).fold(0.0, f64::max)),
    ("logwheel_journal_push_back_seconds", Counter, "Time in which appends waited for room in a journal", |core| core.metrics.journal_push_back.get().as_secs_f64()),
    ("logwheel_write_behind_bytes", Gauge, "Memory for records that are not yet in their segments", |core| core.tail_memory_bytes as f64),
    ("logwheel_open_transactions", Gauge, "Transactions that the core coordinates, and that have begun and are not complete", |core| core.open_transactions as f64),
    ("logwheel_oldest_transaction_age_seconds", Gauge, "Age of the oldest of those, or 0", |core| core.oldest_transaction_age_ms as f64 / 1e3),
    ("logwheel_throttled_seconds", Counter, "Pauses that quotas have imposed on connections", |core| core.metrics.throttled.get().as_secs_f64()),
    ("logwheel_local_batches", Counter, "Batches received for the core's own partitions", |core| core.metrics.local_batches.get() as f64),
    ("logwheel_remote_batches", Counter, "Batches received for another core's partitions", |core| core.metrics.remote_batches.get() as f64),
];

fn of_journals(core: &CoreSnapshot, bytes: fn(&JournalUsage) -> u64) -> f64 {
    core.journals.iter().map(bytes).sum::<u64>() as f64
}

fn full_ratio(usage: &JournalUsage) -> f64 {
    (usage.used_bytes as f64 / usage.limit_bytes.max(1) as f64).min(1.0)
}

/// The library wants a collector that can be shared, though only one thread sees this one.
struct Scrape(Mutex<NodeSnapshot>);

impl fmt::Debug for Scrape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Scrape")
    }
}

pub(super) fn render(node: NodeSnapshot) -> String {
    let mut registry = Registry::default();
    let mut page = String::new();
    registry.register_collector(Box::new(Scrape(Mutex::new(node))));
    text::encode(&mut page, &registry).expect("a string takes any text");
    page
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let node = self.0.lock().unwrap();
        let cores = &node.broker.cores;
        let encoder = &mut encoder;
        for (name, kind, help, value) in PER_NODE {
            family(encoder, name, *kind, help, std::iter::once((Vec::new(), value(&node))))?;
        }
        let by_core = || cores.iter().enumerate().map(|(index, core)| (vec![("core", index.to_string())], core));
        for (name, kind, help, value) in PER_CORE {
            family(encoder, name, *kind, help, by_core().map(|(labels, core)| (labels, value(core))))?;
        }

        let io_bytes = by_core().flat_map(|(labels, core)| {
            core.io_bytes
                .by_path()
                .map(|(path, bytes)| ([&labels[..], &[("path", path.to_owned())]].concat(), bytes as f64))
        });
        family(encoder, "logwheel_file_bytes", Counter, "Bytes to and from files, by I/O path", io_bytes)?;

        // An alert sees a counter rise only if it was there before, so this one starts at 0.
        let mut rejected = BTreeMap::from([(error_name(ErrorCode::KafkaStorageError), 0.0)]);
        for (code, count) in cores.iter().flat_map(|core| core.metrics.rejected_batches_by_code.take()) {
            *rejected.entry(ErrorCode::try_from_code(code).map(error_name).unwrap_or_default()).or_insert(0.0) +=
                count as f64;
        }
        let rejected = rejected.into_iter().map(|(name, count)| (vec![("error", name)], count));
        family(encoder, "logwheel_refused_batches", Counter, "Produced batches that got an error", rejected)?;

        let by_log = |value: fn(&LogSnapshot) -> f64| {
            let logs = cores.iter().flat_map(|core| &core.logs);
            logs.map(move |log| {
                (vec![("topic", log.topic.to_string()), ("partition", log.partition.to_string())], value(log))
            })
        };
        family(encoder, "logwheel_log_bytes", Gauge, "Size of a partition's batches", by_log(|log| log.bytes as f64))?;
        family(
            encoder,
            "logwheel_high_watermark",
            Gauge,
            "End of what consumers see",
            by_log(|log| log.high_watermark as f64),
        )?;
        let last_stable_offsets = by_log(|log| log.last_stable_offset as f64);
        family(
            encoder,
            "logwheel_last_stable_offset",
            Gauge,
            "End of what read_committed consumers see",
            last_stable_offsets,
        )?;
        let syncs = by_core().map(|(labels, core)| (labels, core.metrics.journal_syncs.take()));
        histograms(encoder, "logwheel_journal_sync_seconds", "Time that a synced write of the journal takes", syncs)?;
        request_latencies(encoder, cores)?;
        client_traffic(encoder, &node.broker)
    }
}

fn client_traffic(encoder: &mut DescriptorEncoder<'_>, broker: &BrokerSnapshot) -> fmt::Result {
    let by_topic = || broker.topics.iter().map(|totals| (vec![("topic", totals.topic.to_string())], totals));
    let bytes_in = by_topic().map(|(labels, totals)| (labels, totals.traffic.bytes_in as f64));
    family(encoder, "logwheel_topic_bytes_in", Counter, "Bytes of the batches accepted from producers", bytes_in)?;
    let bytes_out = by_topic().map(|(labels, totals)| (labels, totals.traffic.bytes_out as f64));
    family(encoder, "logwheel_topic_bytes_out", Counter, "Bytes of the batches sent to consumers", bytes_out)?;
    let lags = broker.lags.lags.iter().map(|one| {
        let labels = vec![
            ("group", one.group.to_string()),
            ("topic", one.topic.to_string()),
            ("partition", one.partition.to_string()),
        ];
        (labels, one.lag as f64)
    });
    family(encoder, "logwheel_consumer_group_lag", Gauge, "The high watermark less the committed offset", lags)
}

fn family(
    encoder: &mut DescriptorEncoder<'_>,
    name: &str,
    kind: MetricType,
    help: &str,
    samples: impl Iterator<Item = (Labels, f64)>,
) -> fmt::Result {
    let mut metric = encoder.encode_descriptor(name, help, None, kind)?;
    for (labels, value) in samples {
        let mut sample = metric.encode_family(&labels)?;
        match kind {
            Counter => sample.encode_counter::<NoLabelSet, _, u64>(&value, None)?,
            _ => sample.encode_gauge(&value)?,
        }
    }
    Ok(())
}

fn request_latencies(encoder: &mut DescriptorEncoder<'_>, cores: &[CoreSnapshot]) -> fmt::Result {
    let mut by_api = BTreeMap::<_, Latencies>::new();
    for (key, latencies) in cores.iter().flat_map(|core| core.metrics.latencies_by_api.take()) {
        by_api.entry(key).or_default().add(&latencies);
    }
    let labels = |key| vec![("api", format!("{:?}", ApiKey::try_from(key).expect("it was served")))];
    let help = "From a request's arrival until its reply is ready, long polls included";
    histograms(encoder, "logwheel_request_seconds", help, by_api.into_iter().map(|(key, all)| (labels(key), all)))
}

fn histograms(
    encoder: &mut DescriptorEncoder<'_>,
    name: &str,
    help: &str,
    samples: impl Iterator<Item = (Labels, Latencies)>,
) -> fmt::Result {
    let mut metric = encoder.encode_descriptor(name, help, None, Histogram)?;
    for (labels, latencies) in samples {
        let bounds = LATENCY_BOUNDS_US.iter().map(|bound| f64::from(*bound) / 1e6).chain([f64::INFINITY]);
        let buckets: Vec<_> = bounds.zip(latencies.buckets).collect();
        let seconds = latencies.sum.as_secs_f64();
        metric.encode_family(&labels)?.encode_histogram::<NoLabelSet>(seconds, latencies.count(), &buckets, None)?;
    }
    Ok(())
}
