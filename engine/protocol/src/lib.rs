//! This crate reads and writes Kafka's wire format and record batches. It does no I/O, and is internal to Logwheel.
//!
//! Most messages come from the `kafka-protocol` crate, behind the [`guard`]. Produce and Fetch are the hot paths,
//! and are read and written here without copying records.

pub mod api;
pub mod batch;
pub mod client;
pub mod consumer_protocol;
pub mod fetch;
pub mod frame;
pub mod guard;
mod layout;
pub mod produce;
mod text;
mod topic;
mod types;
pub mod wire;

pub use batch::Codec;
pub use kafka_protocol::{
    messages,
    protocol::{Encodable, Request, StrBytes},
};
pub use text::{MAX_STRING_BYTES, decode_string};
pub use topic::{FIRST_VERSION_WITH_IDS, TopicRef, group_by_topic};
pub use types::{ErrorCode, Offset, error_name, timestamp_ms};
pub use wire::Malformed;
