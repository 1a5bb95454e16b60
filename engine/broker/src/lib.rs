//! The broker: its config, its connections, a handler for each API, and the shards that own the partitions.
//! Internal to Logwheel.

mod api;
mod catalog;
mod config;
mod connection;
mod data_folder;
mod descriptors;
mod endpoints;
mod following;
mod groups;
mod metrics;
mod partition;
mod serve;
mod shard;
mod steward;

pub use config::{BrokerConfig, ConfigError};
pub use logwheel_runtime::{Features, allowed_cpus};
pub use serve::{ServeError, serve};

fn now_ms() -> i64 {
    logwheel_protocol::timestamp_ms(std::time::SystemTime::now())
}
