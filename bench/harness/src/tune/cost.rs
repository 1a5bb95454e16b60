//! What a record costs: CPU on the brokers and in the clients, and bytes on the wire and on disk.

use logwheel_report::{Measurement, Params};

use crate::setup::RECORD_OVERHEAD_BYTES;

/// A byte that is moved or stored costs as much as this much CPU, as on a machine with a core for each 100 MB/s.
pub const NANOS_PER_BYTE: f64 = 10.0;
/// This stands in for a broker's CPU time for a request, where its process is unknown.
const NANOS_PER_REQUEST: f64 = 30_000.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub cpu_ns: f64,
    /// Each replica receives a record and stores it, and each set of consumers fetches it.
    pub bytes: f64,
}

impl Cost {
    pub fn of(params: &Params, figures: &Measurement) -> Self {
        let for_requests = requests_per_record(figures).map(|requests| requests * NANOS_PER_REQUEST);
        let broker_ns = figures.broker_cpu_ns_per_record.or(for_requests).unwrap_or(0.0);
        let sets = if params.consumers > 0 { params.consumer_sets } else { 0 };
        let copies = 2.0 * f64::from(params.replication_factor) + f64::from(sets);
        // Compression must not win by what it saves on a sample that repeats.
        let is_repeated = figures.warnings.iter().any(|warning| warning.code == "payload_repeats");
        let sent = bytes_per_record(figures).unwrap_or(0.0);
        let estimate = params.record_size as f64 + RECORD_OVERHEAD_BYTES as f64;
        let uncompressed = figures.detail.compression_ratio.map_or(estimate.max(sent), |ratio| sent / ratio);
        let bytes = if is_repeated || sent == 0.0 { uncompressed.max(sent) } else { sent };
        Self { cpu_ns: broker_ns + figures.client_cpu_ns_per_record.unwrap_or(0.0), bytes: bytes * copies }
    }

    /// Only the bytes above the fewest of any setting count, so that what all must carry does not hide a difference in
    /// CPU.
    pub fn in_nanos(self, fewest_bytes: f64) -> f64 {
        self.cpu_ns + (self.bytes - fewest_bytes) * NANOS_PER_BYTE
    }
}

pub fn requests_per_record(figures: &Measurement) -> Option<f64> {
    Some(figures.detail.requests_per_sec? / figures.records_per_sec)
}

/// Returns a record's share of its batch as it was sent.
pub fn bytes_per_record(figures: &Measurement) -> Option<f64> {
    Some(figures.detail.bytes_per_batch? / figures.records_per_batch?)
}

#[cfg(test)]
mod tests {
    use logwheel_report::{Detail, Warning};

    use super::*;

    #[test]
    fn bytes_count_for_each_copy_and_a_sample_that_repeats_saves_none() {
        let params =
            Params { record_size: 100, replication_factor: 3, consumers: 2, consumer_sets: 1, ..Params::default() };
        let detail = Detail { bytes_per_batch: Some(300.0), compression_ratio: Some(0.2), ..Detail::default() };
        let mut figures = Measurement { records_per_batch: Some(10.0), detail, ..Measurement::default() };
        assert_eq!(Cost::of(&params, &figures).bytes, 30.0 * 7.0);
        figures.warnings.push(Warning { code: "payload_repeats".into(), ..Warning::default() });
        assert_eq!(Cost::of(&params, &figures).bytes, 150.0 * 7.0);
    }
}
