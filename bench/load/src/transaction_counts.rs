//! The counts of a run's transactions, and how they add up.

use hdrhistogram::Histogram;
use logwheel_client::{EndedTransaction, TransactionProtocol};
use logwheel_protocol::batch::TransactionResult;
use serde::{Deserialize, Serialize};

use crate::histogram::{self, latency_histogram, record_latency};

/// A transaction counts when its end is acknowledged. The histograms hold microseconds, and only commits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TransactionCounts {
    pub protocol: TransactionProtocol,
    pub committed: u64,
    pub aborted: u64,
    /// `records` and `partitions` are sums over all transactions, the aborted ones too.
    pub records: u64,
    pub partitions: u64,
    #[serde(with = "histogram")]
    pub commit_latency: Histogram<u64>,
    #[serde(with = "histogram")]
    pub end_txn_latency: Histogram<u64>,
}

impl TransactionCounts {
    pub(crate) fn new(protocol: TransactionProtocol) -> Self {
        Self {
            protocol,
            committed: 0,
            aborted: 0,
            records: 0,
            partitions: 0,
            commit_latency: latency_histogram(),
            end_txn_latency: latency_histogram(),
        }
    }

    pub(crate) fn on_end(&mut self, transaction: &EndedTransaction) {
        self.records += transaction.records;
        self.partitions += transaction.partitions as u64;
        match transaction.result {
            TransactionResult::Abort => self.aborted += 1,
            TransactionResult::Commit => {
                self.committed += 1;
                record_latency(&mut self.commit_latency, transaction.latency, 1);
                record_latency(&mut self.end_txn_latency, transaction.end_txn_latency, 1);
            }
        }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.committed += other.committed;
        self.aborted += other.aborted;
        self.records += other.records;
        self.partitions += other.partitions;
        self.commit_latency += &other.commit_latency;
        self.end_txn_latency += &other.end_txn_latency;
    }
}
