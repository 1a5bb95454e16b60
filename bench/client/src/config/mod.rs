//! The settings of producers and consumers.

mod consumer;
mod producer;

pub use consumer::{ConsumerConfig, GroupConfig, GroupProtocol, IsolationLevel};
pub use producer::{Acks, ClientKind, ProducerConfig, TransactionConfig};
