//! Settings, under Kafka's keys.

mod broker;
mod cluster;
mod groups;
mod keys;
mod layers;
mod listeners;
#[cfg(test)]
mod tests;
mod topic;

pub use broker::BrokerConfig;
pub(crate) use broker::IoMode;
pub(crate) use keys::{Kind, items};
pub(crate) use layers::{Described, Layers, Source, Value, accept_value, broker_kind, check_together, topic_kind};
pub(crate) use listeners::ListenerConfig;
pub(crate) use logwheel_cluster::{Address, Settings};
pub(crate) use topic::TopicConfig;

/// A setting that the broker cannot start with.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{key}: {problem}")]
pub struct ConfigError {
    key: String,
    problem: String,
}

impl ConfigError {
    fn new(key: &str, problem: impl Into<String>) -> Self {
        Self { key: key.to_owned(), problem: problem.into() }
    }
}
