//! Turns a histogram into a report's latency figures, and back, so that those of several runs can be merged.

use std::io::Read;

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::read::ZlibDecoder;
use hdrhistogram::{
    Histogram,
    serialization::{Deserializer, Serializer, V2DeflateSerializer},
};

use crate::Latency;

/// This size holds every bucket at four significant digits.
const MAX_HISTOGRAM_BYTES: u64 = 8 << 20;

impl Latency {
    /// Returns `None` when nothing was recorded.
    pub fn from_histogram(histogram: &Histogram<u64>) -> Option<Latency> {
        if histogram.is_empty() {
            return None;
        }
        let mut encoded = Vec::new();
        V2DeflateSerializer::new().serialize(histogram, &mut encoded).ok()?;
        Some(Latency {
            count: histogram.len(),
            mean: histogram.mean(),
            p50: histogram.value_at_quantile(0.5),
            p95: histogram.value_at_quantile(0.95),
            p99: histogram.value_at_quantile(0.99),
            p999: histogram.value_at_quantile(0.999),
            max: histogram.max(),
            histogram: STANDARD.encode(encoded),
        })
    }

    /// Merges the histograms. Returns `None` if there are none, or if one is damaged.
    pub(crate) fn merged<'a>(all: impl Iterator<Item = &'a Latency>) -> Option<Latency> {
        let mut histograms = all.map(Latency::to_histogram);
        let mut merged = histograms.next()??;
        merged.auto(true);
        for histogram in histograms {
            merged.add(histogram?).ok()?;
        }
        Latency::from_histogram(&merged)
    }

    /// Returns `None` when the encoded histogram is damaged.
    pub fn to_histogram(&self) -> Option<Histogram<u64>> {
        let encoded = STANDARD.decode(&self.histogram).ok()?;
        // The data is inflated here, because hdrhistogram would allocate whatever length the header claims, and never
        // reach zlib's checksum.
        let mut plain = Vec::new();
        ZlibDecoder::new(encoded.get(8..)?).take(MAX_HISTOGRAM_BYTES).read_to_end(&mut plain).ok()?;
        let claimed_bytes = u32::from_be_bytes(*plain.get(4..)?.first_chunk()?);
        if claimed_bytes as usize > plain.len() {
            return None;
        }
        Deserializer::new().deserialize(&mut plain.as_slice()).ok()
    }
}
