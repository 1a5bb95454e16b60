//! Runs coordinators. Each partition of a coordinator's internal topic has one state machine, on the core that leads it.
//!
//! [`CoordinatorRuntime`] loads the state machine from its partition, applies requests to it, writes the records that it
//! returns, and replies once those are committed. Groups and transactions both run on it. A transaction's coordinator
//! reaches partitions through the [`MarkerWriter`], and they reach it through the [`TransactionVerifier`].

mod group_lag;
mod groups;
mod instance;
mod markers;
mod records;
mod runtime;
mod state_machine;
mod transactions;
mod verifier;

pub(crate) use group_lag::GroupLagCollector;
pub(crate) use groups::{GroupRuntime, start_group_runtime};
pub(crate) use markers::{MarkerWriter, TRANSACTION_VERSION_TAG};
pub(crate) use runtime::coordinator_partition;
pub(crate) use transactions::{TransactionRuntime, start_transaction_runtime};
pub(crate) use verifier::{COORDINATOR_EPOCH_TAG, TransactionVerifier};
