//! The counts of a run, and how they add up.

use std::collections::BTreeMap;

use hdrhistogram::Histogram;
use logwheel_client::{BatchSample, Completion, EndedTransaction};
use logwheel_protocol::error_name;
use serde::{Deserialize, Serialize};

use crate::{
    histogram::{self, latency_histogram, record_latency},
    transaction_counts::TransactionCounts,
};

/// Counts over a stretch of time. A record counts at its acknowledgement; histograms hold microseconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Counts {
    pub records: u64,
    /// The bytes of values alone, as Kafka's tools count.
    pub payload_bytes: u64,
    pub batches: u64,
    pub requests: u64,
    /// The bytes of whole batches as sent. `uncompressed_bytes` is their size before compression.
    pub wire_bytes: u64,
    pub uncompressed_bytes: u64,
    pub retries: u64,
    /// The number of failed records, by Kafka's name for the error.
    pub errors: BTreeMap<String, u64>,
    #[serde(with = "histogram")]
    pub ack_latency: Histogram<u64>,
    /// This sum over records and the next two add up to the total ack latency. They are zero if the producer does not
    /// report its batches.
    pub schedule_lag_ns: u128,
    pub batch_wait_ns: u128,
    pub round_trip_ns: u128,
    /// The number of batches, indexed by `SendReason`.
    pub send_reasons: [u64; 5],
    /// The number of records, by topic and partition.
    pub partition_records: Vec<Vec<u64>>,
    pub consumed_records: u64,
    pub consumed_payload_bytes: u64,
    #[serde(with = "histogram")]
    pub end_to_end_latency: Histogram<u64>,
    /// Present once a transaction has ended.
    pub transactions: Option<TransactionCounts>,
}

impl Default for Counts {
    fn default() -> Self {
        Self {
            records: 0,
            payload_bytes: 0,
            batches: 0,
            requests: 0,
            wire_bytes: 0,
            uncompressed_bytes: 0,
            retries: 0,
            errors: BTreeMap::new(),
            ack_latency: latency_histogram(),
            schedule_lag_ns: 0,
            batch_wait_ns: 0,
            round_trip_ns: 0,
            send_reasons: [0; 5],
            partition_records: Vec::new(),
            consumed_records: 0,
            consumed_payload_bytes: 0,
            end_to_end_latency: latency_histogram(),
            transactions: None,
        }
    }
}

pub(crate) fn add_errors(sum: &mut BTreeMap<String, u64>, more: &BTreeMap<String, u64>) {
    for (name, count) in more {
        *sum.entry(name.clone()).or_default() += count;
    }
}

impl Counts {
    /// Returns empty counts for topics with these numbers of partitions.
    pub(crate) fn for_partitions(counts: &[usize]) -> Self {
        Self { partition_records: counts.iter().map(|count| vec![0; *count]).collect(), ..Self::default() }
    }

    pub fn on_completion(&mut self, topic: usize, completion: &Completion<'_>) {
        let contents = completion.contents;
        if let Err(error) = completion.result {
            *self.errors.entry(error_name(error)).or_default() += contents.records;
            return;
        }
        self.records += contents.records;
        self.payload_bytes += contents.payload_bytes;
        self.count_in_partition(topic, completion.partition, contents.records);
        let mut latency_ns = 0;
        for &(intended, records) in &contents.intended {
            record_latency(&mut self.ack_latency, completion.now - intended, records);
            latency_ns += u128::from(completion.now - intended) * u128::from(records);
        }
        if let Some(sent_batch) = completion.sent_batch {
            self.batches += 1;
            self.wire_bytes += sent_batch.wire_bytes as u64;
            self.uncompressed_bytes += sent_batch.uncompressed_bytes as u64;
            self.send_reasons[sent_batch.send_reason as usize] += 1;
            let round_trip_ns = u128::from(completion.now - sent_batch.sent) * u128::from(contents.records);
            self.round_trip_ns += round_trip_ns;
            self.schedule_lag_ns += contents.schedule_lag_ns;
            self.batch_wait_ns += latency_ns.saturating_sub(round_trip_ns + contents.schedule_lag_ns);
        }
    }

    pub(crate) fn on_transaction_end(&mut self, transaction: &EndedTransaction) {
        self.transactions.get_or_insert_with(|| TransactionCounts::new(transaction.protocol)).on_end(transaction);
    }

    pub(crate) fn count_in_partition(&mut self, topic: usize, partition: usize, records: u64) {
        if let Some(count) = self.partition_records.get_mut(topic).and_then(|counts| counts.get_mut(partition)) {
            *count += records;
        }
    }

    /// Estimates the batch counts from a sample. The sample covers a slightly different time, so only its proportions
    /// are used.
    pub(crate) fn infer_batches(&mut self, sample: BatchSample) {
        if sample.records > 0 {
            let scaled = |count: u64| (count as f64 * self.records as f64 / sample.records as f64).round() as u64;
            self.batches = scaled(sample.batches);
            self.wire_bytes = scaled(sample.wire_bytes);
            self.requests = self.batches;
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.records += other.records;
        self.payload_bytes += other.payload_bytes;
        self.batches += other.batches;
        self.requests += other.requests;
        self.wire_bytes += other.wire_bytes;
        self.uncompressed_bytes += other.uncompressed_bytes;
        self.retries += other.retries;
        add_errors(&mut self.errors, &other.errors);
        self.ack_latency += &other.ack_latency;
        self.schedule_lag_ns += other.schedule_lag_ns;
        self.batch_wait_ns += other.batch_wait_ns;
        self.round_trip_ns += other.round_trip_ns;
        self.send_reasons.iter_mut().zip(other.send_reasons).for_each(|(sum, more)| *sum += more);
        let counts = self.partition_records.iter_mut().flatten().zip(other.partition_records.iter().flatten());
        counts.for_each(|(sum, more)| *sum += more);
        self.consumed_records += other.consumed_records;
        self.consumed_payload_bytes += other.consumed_payload_bytes;
        self.end_to_end_latency += &other.end_to_end_latency;
        if let Some(more) = &other.transactions {
            self.transactions.get_or_insert_with(|| TransactionCounts::new(more.protocol)).add(more);
        }
    }
}
