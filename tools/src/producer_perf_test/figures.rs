//! Counts what is settled, and words it as Kafka's tool does.

use logwheel_load::{Contents, Nanos, Settled, Sink, Tally};

const MIB: f64 = (1 << 20) as f64;

#[derive(Default)]
pub struct Figures {
    /// Since the last progress line.
    pub window: Tally,
    /// Up to the last progress line.
    pub total: Tally,
    /// The records that were intended at `steady_since` or later.
    pub steady: Tally,
    pub steady_since: Option<Nanos>,
}

impl Sink for Figures {
    fn settled(&mut self, settled: &Settled<'_>) {
        self.window.settled(0, settled);
        let Some(since) = self.steady_since else { return };
        let all = settled.contents;
        match all.intended.partition_point(|(intended, _)| *intended < since) {
            0 => self.steady.settled(0, settled),
            warmup => {
                let mut rest = Contents::default();
                rest.intended = all.intended[warmup..].to_vec();
                rest.records = rest.intended.iter().map(|(_, records)| records).sum();
                rest.payload_bytes = all.payload_bytes * rest.records / all.records;
                self.steady.settled(0, &Settled { contents: &rest, ..*settled });
            }
        }
    }

    fn request_answered(&mut self) {
        self.window.requests += 1;
    }

    fn batch_retried(&mut self) {
        self.window.retries += 1;
    }
}

impl Figures {
    pub fn close_window(&mut self) -> Tally {
        self.total.add(&self.window);
        std::mem::take(&mut self.window)
    }
}

/// Records and MiB a second, then the mean and the highest latency in milliseconds.
fn rates_and_latencies(tally: &Tally, elapsed: Nanos) -> [f64; 4] {
    let (secs, latency) = (elapsed.max(1) as f64 / 1e9, &tally.ack_latency);
    let mib = tally.payload_bytes as f64 / MIB;
    [tally.records as f64 / secs, mib / secs, latency.mean() / 1e3, latency.max() as f64 / 1e3]
}

pub fn progress_line(tally: &Tally, elapsed: Nanos) -> String {
    let [rate, mib, mean, max] = rates_and_latencies(tally, elapsed);
    format!(
        "{} records sent, {rate:.1} records/sec ({mib:.2} MB/sec), {mean:.1} ms avg latency, {max:.1} ms max latency.",
        tally.records
    )
}

pub fn summary_line(tally: &Tally, what: &str, elapsed: Nanos) -> String {
    let [rate, mib, mean, max] = rates_and_latencies(tally, elapsed);
    let [p50, p95, p99, p999] =
        [0.5, 0.95, 0.99, 0.999].map(|share| (tally.ack_latency.value_at_quantile(share) + 500) / 1000);
    format!(
        "{} {what} sent, {rate:.6} records/sec ({mib:.2} MB/sec), {mean:.2} ms avg latency, {max:.2} ms max latency, \
         {p50} ms 50th, {p95} ms 95th, {p99} ms 99th, {p999} ms 99.9th.",
        tally.records
    )
}

/// Those of the Java producer's metrics that mean the same here, over the whole run.
pub fn metrics_table(tally: &Tally, client_id: &str) -> String {
    let failed = tally.errors.values().sum::<u64>();
    let metrics = [
        ("batch-size-avg", tally.wire_bytes as f64 / tally.batches as f64),
        ("compression-rate-avg", tally.wire_bytes as f64 / tally.uncompressed_bytes as f64),
        ("record-error-total", failed as f64),
        ("record-queue-time-avg", tally.batch_wait_ns as f64 / 1e6 / tally.records as f64),
        ("record-send-total", (tally.records + failed) as f64),
        ("records-per-request-avg", tally.records as f64 / tally.requests as f64),
        ("request-latency-avg", tally.round_trip_ns as f64 / 1e6 / tally.records as f64),
        ("request-total", tally.requests as f64),
    ];
    crate::output::metrics_table("producer-metrics", client_id, &metrics)
}
