//! What Kafka's tools share: the flags that name a cluster, the choice of topics, JSON files, tables, and a consumer.

mod consumer;
mod consumer_settings;
mod flags;
pub mod json_file;
mod options;
pub mod tabbed_table;
pub mod throttle_configs;
mod topics;
mod warnings;

pub use consumer::{Consumer, Selection};
pub use consumer_settings::ConsumerSettings;
pub use flags::{ConnectionFlags, Pairs, broker_id, configure, connect, key_values, size};
pub use options::Options;
pub use topics::{TopicPattern, require_partitions};
