//! Settings, under Kafka's keys.

mod broker;
mod cluster;
mod cluster_id;
mod error;
mod groups;
mod internal_topic;
mod keys;
mod kind;
mod layers;
mod listener_security;
mod listeners;
mod security;
#[cfg(test)]
mod tests;
mod topic;
mod transactions;
mod validation;

pub use broker::BrokerConfig;
pub(crate) use broker::IoMode;
pub use error::ConfigError;
pub(crate) use groups::GroupsConfig;
pub(crate) use internal_topic::InternalTopicConfig;
pub(crate) use keys::{
    FOLLOWER_THROTTLED_RATE, FOLLOWER_THROTTLED_REPLICAS, LEADER_THROTTLED_RATE, LEADER_THROTTLED_REPLICAS,
    LOG_DIRS_THROTTLED_RATE,
};
pub(crate) use kind::{Kind, items, parse_replica};
pub(crate) use layers::{Described, Layers, Source, Value, accept_value, broker_key, topic_key};
pub(crate) use listeners::ListenerConfig;
pub(crate) use security::is_store_key;
pub(crate) use topic::TopicConfig;
pub(crate) use transactions::TransactionsConfig;
