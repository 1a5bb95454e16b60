//! The metrics' names and meanings.

use std::{collections::BTreeMap, fmt, sync::Mutex};

use logwheel_protocol::{ErrorCode, api::ApiKey, error_name};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet, text},
    metrics::MetricType::{self, Counter, Gauge, Histogram},
    registry::Registry,
};
use rustix::time::ClockId;

use super::{LATENCY_BOUNDS_US, Latencies, LogSize, Snapshot, cpu_time};

/// Label values are numbers, fixed words and topic names, none of which can hold a character that needs escaping.
type Labels = Vec<(&'static str, String)>;
type PerCore = (&'static str, MetricType, &'static str, fn(&Snapshot) -> f64);

#[rustfmt::skip]
const PER_CORE: &[PerCore] = &[
    ("logwheel_core_cpu_seconds", Counter, "CPU time of the core's thread, without its workers", |core| core.cpu.as_secs_f64()),
    ("logwheel_connections", Gauge, "Open connections", |core| core.counters.connections.get() as f64),
    ("logwheel_queued_request_bytes", Gauge, "Bytes received and not yet answered", |core| core.queued_request_bytes as f64),
    ("logwheel_partitions", Gauge, "Partitions online", |core| core.logs.len() as f64),
    ("logwheel_led_partitions", Gauge, "Partitions that this broker leads", |core| core.led_partitions as f64),
    ("logwheel_under_replicated_partitions", Gauge, "Led partitions with a replica out of sync", |core| core.under_replicated_partitions as f64),
    ("logwheel_offline_partitions", Gauge, "Partitions whose log did not open, or has failed a sync", |core| core.offline_partitions as f64),
    ("logwheel_appended_batches", Counter, "Batches given to the logs that this broker leads", |core| core.counters.batches_appended.get() as f64),
    ("logwheel_appends", Counter, "Appends, each of all the batches that waited", |core| core.counters.appends.get() as f64),
    ("logwheel_syncs", Counter, "Syncs for flush.messages and flush.ms", |core| core.counters.syncs.get() as f64),
    ("logwheel_local_batches", Counter, "Batches received for the core's own partitions", |core| core.counters.local_batches.get() as f64),
    ("logwheel_remote_batches", Counter, "Batches received for another core's partitions", |core| core.counters.remote_batches.get() as f64),
];

/// The library wants a collector that can be shared, though only one thread sees this one.
struct Scrape(Mutex<Vec<Snapshot>>);

impl fmt::Debug for Scrape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Scrape")
    }
}

pub(super) fn render(cores: Vec<Snapshot>) -> String {
    let (mut registry, mut page) = (Registry::default(), String::new());
    registry.register_collector(Box::new(Scrape(Mutex::new(cores))));
    text::encode(&mut page, &registry).expect("a string takes any text");
    page
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (cores, encoder) = (self.0.lock().unwrap(), &mut encoder);
        let by_core = || cores.iter().enumerate().map(|(index, core)| (vec![("core", index.to_string())], core));
        for (name, kind, help, value) in PER_CORE {
            family(encoder, name, *kind, help, by_core().map(|(labels, core)| (labels, value(core))))?;
        }
        let cpu = std::iter::once((Vec::new(), cpu_time(ClockId::ProcessCPUTime).as_secs_f64()));
        family(encoder, "process_cpu_seconds", Counter, "CPU time of all threads", cpu)?;

        let io_bytes = by_core().flat_map(|(labels, core)| {
            core.io_bytes
                .by_path()
                .map(|(path, bytes)| ([&labels[..], &[("path", path.to_owned())]].concat(), bytes as f64))
        });
        family(encoder, "logwheel_file_bytes", Counter, "Bytes to and from files, by I/O path", io_bytes)?;

        let mut refused = BTreeMap::new();
        for (code, count) in cores.iter().flat_map(|core| core.counters.refused_batches.take()) {
            *refused.entry(ErrorCode::try_from_code(code).map(error_name).unwrap_or_default()).or_insert(0.0) +=
                count as f64;
        }
        let refused = refused.into_iter().map(|(name, count)| (vec![("error", name)], count));
        family(encoder, "logwheel_refused_batches", Counter, "Produced batches that got an error", refused)?;

        let by_log = |value: fn(&LogSize) -> f64| {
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
        latencies(encoder, &cores)
    }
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

fn latencies(encoder: &mut DescriptorEncoder<'_>, cores: &[Snapshot]) -> fmt::Result {
    let mut by_api = BTreeMap::<_, Latencies>::new();
    for (key, latencies) in cores.iter().flat_map(|core| core.counters.latencies.take()) {
        let all = by_api.entry(key).or_default();
        all.sum += latencies.sum;
        all.buckets.iter_mut().zip(latencies.buckets).for_each(|(sum, count)| *sum += count);
    }
    let help = "From a request's arrival until its reply is ready, long polls included";
    let mut metric = encoder.encode_descriptor("logwheel_request_seconds", help, None, Histogram)?;
    for (key, Latencies { buckets, sum }) in by_api {
        let bounds = LATENCY_BOUNDS_US.iter().map(|bound| f64::from(*bound) / 1e6).chain([f64::INFINITY]);
        let labels = [("api", format!("{:?}", ApiKey::try_from(key).expect("it was served")))];
        let (count, buckets): (_, Vec<_>) = (buckets.iter().sum(), bounds.zip(buckets).collect());
        metric.encode_family(&labels)?.encode_histogram::<NoLabelSet>(sum.as_secs_f64(), count, &buckets, None)?;
    }
    Ok(())
}
