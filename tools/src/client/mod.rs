//! What Kafka's tools share: the flags that name a cluster, calls to its brokers, and a consumer.

mod cluster;
mod configs;
mod consumer;
mod flags;
mod groups;
pub mod headers;
pub mod membership;
mod observer;
mod options;
mod topics;

pub use cluster::{Cluster, To, check, refusal_code, text};
pub use configs::{Resource, source};
pub use consumer::{Consumer, ConsumerSettings, Selection};
pub use flags::{ConnectionFlags, Pairs, configure, key_values, size};
pub use groups::ListedGroup;
pub use options::Options;
pub use topics::{EARLIEST, LATEST, Partition, TopicPattern, missing_topic, require_partitions};
