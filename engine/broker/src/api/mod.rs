//! Kafka's APIs. Each has a file here and a row in `table`. A handler gets a [`RequestContext`] and returns a response, and
//! it reaches logs, groups and the controller only through the context's [`Services`].

mod acls;
mod admin;
mod alter_configs;
mod api_versions;
mod authorization;
mod auto_topic_creation;
mod cluster;
mod config_changes;
mod config_resource;
mod context;
mod create_partitions;
mod create_topics;
mod delete_records;
mod delete_topics;
mod describe_configs;
mod describe_topic_partitions;
mod fetch;
mod fetch_sessions;
mod fields;
mod find_coordinator;
mod groups;
mod incremental_alter_configs;
mod list_offsets;
mod metadata;
mod offset_for_leader_epoch;
mod produce;
mod quotas;
mod response;
mod sasl;
mod table;
mod topic_creation;
mod transactions;

pub(crate) use api_versions::unsupported_api_versions;
pub(crate) use context::{ClientConnection, RequestContext, Services};
pub(crate) use fetch_sessions::FetchSessionCache;
pub(crate) use produce::{PendingProduce, RejectedWithoutAcks};
pub(crate) use response::{FileRange, Response};
pub(crate) use table::ApiRow;
