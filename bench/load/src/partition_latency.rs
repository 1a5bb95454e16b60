//! Latencies by partition, which show a partition that is far worse off than the whole.

use std::collections::BTreeMap;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::histogram::{self, quantile};

/// A run with more partitions keeps no latencies by partition, since each takes some 20 kB in every load thread.
pub(crate) const MAX_PARTITIONS: usize = 2000;
const SIGNIFICANT_DIGITS: u8 = 2;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct PartitionLatencies(BTreeMap<(usize, usize), PartitionLatency>);

#[derive(Serialize, Deserialize)]
pub(crate) struct PartitionLatency {
    #[serde(with = "histogram")]
    pub ack: Histogram<u64>,
    #[serde(with = "histogram")]
    pub end_to_end: Histogram<u64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct PartitionP99 {
    pub ack_us: Option<u64>,
    pub end_to_end_us: Option<u64>,
}

impl PartitionLatencies {
    pub fn of(&mut self, topic: usize, partition: usize) -> &mut PartitionLatency {
        let empty = || Histogram::new(SIGNIFICANT_DIGITS).expect("two digits are allowed");
        self.0.entry((topic, partition)).or_insert_with(|| PartitionLatency { ack: empty(), end_to_end: empty() })
    }

    pub fn merge(&mut self, other: Self) {
        for ((topic, partition), more) in other.0 {
            let sum = self.of(topic, partition);
            sum.ack += more.ack;
            sum.end_to_end += more.end_to_end;
        }
    }

    /// Returns the 99th percentiles by topic and partition.
    pub fn p99s(&self) -> BTreeMap<(usize, usize), PartitionP99> {
        let p99 = |latency: &PartitionLatency| PartitionP99 {
            ack_us: quantile(&latency.ack, 0.99),
            end_to_end_us: quantile(&latency.end_to_end, 0.99),
        };
        self.0.iter().map(|(partition, latency)| (*partition, p99(latency))).collect()
    }
}
