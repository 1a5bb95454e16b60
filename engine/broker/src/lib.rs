//! The broker. Internal to Logwheel.
//!
//! Each module imports only from those below it:
//!
//! | Module | Job |
//! |---|---|
//! | `server` | Starting and stopping, and the wiring of one core |
//! | `network` | Connections: accepting them, reading frames, writing responses |
//! | `api` | A file and a table row for each of Kafka's APIs |
//! | `lifecycle` | Registration, heartbeats, AlterPartition, and publishing each metadata image to the cores |
//! | `coordinator` | The runtime that runs the group and transaction coordinators, and the calls between them and partitions |
//! | `replicas` | The replica manager, its append scheduler, fetchers and cleaner, and the log directories |
//! | `peers` | Connections to other brokers |
//! | `security` | A connection's login and quotas, and the renewal of certificates and key sets |
//! | `metadata` | The metadata cache, the placement of partitions on cores, and the controller's client |
//! | `config`, `metrics`, `transport` | Settings, counters, and a socket with or without TLS |

mod api;
mod clock;
mod concurrency;
mod config;
mod coordinator;
mod file_limits;
mod lifecycle;
mod metadata;
mod metrics;
mod network;
mod peers;
mod replicas;
mod resolver;
mod security;
mod server;
mod transport;

pub use config::{BrokerConfig, ConfigError};
pub use logwheel_runtime::{Features, allowed_cpus, default_cpus};
pub use server::{Ending, ServeError, inspect_metadata_log, recover_quorum, serve};
